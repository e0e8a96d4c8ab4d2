"""Figures that need probabilities: AUC and calibration error, with their curves.

Resampling would sort the rows a thousand times. Each row's influence on the figure gives the same
variance in one pass: summed by patient, it is the limit of the bootstrap (DeLong; Obuchowski).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, logsumexp

from fairdisco_hub.metrics.counts import divide
from fairdisco_hub.metrics.intervals import (
    Z_95,
    Difference,
    Interval,
    difference_from_errors,
    find_central_range,
    wilson,
)
from fairdisco_hub.metrics.resampling import DRAWS

BINS = 10


@dataclass(frozen=True)
class Scored:
    """A metric's value, as the sum of the absolute values of `terms`."""

    terms: np.ndarray
    influence: sparse.csr_array
    """[rows, terms]: each row's share in the error of each term."""

    @property
    def value(self) -> float:
        return min(float(np.abs(self.terms).sum()), 1.0)

    def estimate_interval(self, patients: np.ndarray | None) -> Interval:
        return estimate_calibration_interval(self, patients)


@dataclass(frozen=True)
class Area(Scored):
    """An area under a ROC curve, or a mean of several."""

    rarest: int
    """The rows of the smallest class."""

    def estimate_interval(self, patients: np.ndarray | None) -> Interval:
        """Take it as normal on the logit scale. With no variance, give Wilson's for the rarest class."""
        low, high = self._find_logit_ends(patients) or wilson(np.array(self.value), np.array(self.rarest))
        return Interval(self.value, float(low), float(high))

    def estimate_class_interval(
        self, patients: np.ndarray | None, positives: float, negatives: float
    ) -> Interval:
        """Give one class's interval against the rest, from how many independent rows each side is worth.

        A handful of cases cannot show their own variance, so the interval also spans Newcombe's (2006),
        which takes the variance that each supposed area implies.
        """
        areas, others = np.linspace(0, 1, 2001), max((positives + negatives) / 2 - 1, 0)
        shared = (1 - areas) / (2 - areas) + areas / (1 + areas)
        variance = areas * (1 - areas) * (1 + others * shared) / (positives * negatives)
        plausible = areas[(areas - self.value) ** 2 <= Z_95**2 * variance]
        ends = [self.value, *plausible, *self._find_logit_ends(patients)]
        return Interval(self.value, float(min(ends)), float(max(ends)))

    def _find_logit_ends(self, patients: np.ndarray | None) -> list[float]:
        value, error = self.value, float(np.sqrt(_estimate_covariance([self], patients)[0, 0]))
        if error < 1e-12 or not 0 < value < 1:
            return []
        return list(expit(logit(value) + np.array([-1, 1]) * Z_95 * error / (value * (1 - value))))


def score_class_auc(positive: np.ndarray, scores: np.ndarray) -> Area:
    """Score P(a positive row has a higher score than another row), ties counting half."""
    return _average_areas([(positive, scores)])


def score_macro_auc(labels: np.ndarray, scores: np.ndarray) -> Area:
    """Average `score_class_auc` over the classes that have rows, of which there must be two."""
    return _average_areas((labels == code, scores[:, code]) for code in np.unique(labels))


def _average_areas(classes: Iterable[tuple[np.ndarray, np.ndarray]]) -> Area:
    total, influence, sizes = 0.0, np.zeros(1), []
    for positive, scores in classes:
        ranks = np.unique(scores, return_inverse=True)[1]
        positives, negatives = (np.bincount(ranks, side) / side.sum() for side in (positive, ~positive))
        beaten = np.cumsum(negatives) - negatives / 2
        beating = 1 - np.cumsum(positives) + positives / 2
        area = float(positives @ beaten)
        total += area
        influence = influence + np.where(
            positive, (beaten[ranks] - area) / positive.sum(), (beating[ranks] - area) / (~positive).sum()
        )
        sizes.append(int(min(positive.sum(), (~positive).sum())))
    return Area(np.array([total / len(sizes)]), sparse.csr_array(influence[:, None] / len(sizes)), min(sizes))


def compute_log_odds(logits: np.ndarray) -> np.ndarray:
    """Give log(p / (1 - p)) of the softmax of [rows, classes]: the same order, with no ties at 0 or 1."""
    if logits.shape[1] == 2:
        return logits - logits[:, ::-1]
    top = np.arange(len(logits)), logits.argmax(axis=1)
    below = logits - logits[top][:, None]
    below[top] = -np.inf
    shares = np.exp(below)
    odds = below - np.log1p(shares.sum(axis=1, keepdims=True) - shares)
    odds[top] = -logsumexp(below, axis=1)
    return odds


def score_calibration(correct: np.ndarray, confidence: np.ndarray) -> Scored:
    """Score sum_b (n_b / n) |accuracy_b - confidence_b| over ten equal bins of confidence."""
    entries = (correct - confidence) / len(correct), (np.arange(len(correct)), _find_bins(confidence))
    # Left uncentred, which keeps it sparse and can only widen the interval.
    shares = sparse.csr_array(entries, shape=(len(correct), BINS))
    return Scored(shares.sum(axis=0), shares)


def estimate_calibration_interval(
    scored: Scored, patients: np.ndarray | None, confidence: np.ndarray | None = None
) -> Interval:
    """Noise inflates a sum of absolute values, most when they are all 0. The lower end allows for that.

    A small group that is all right shows no noise. Given its `confidence`, each bin has at least the noise
    of a calibrated model, with one doubtful row more.
    """
    (noise,) = _draw_noise([scored], patients)
    if confidence is not None:
        spread = np.bincount(_find_bins(confidence), confidence * (1 - confidence), BINS)
        least = (spread + (spread > 0) / 4) / len(confidence) ** 2
        lacking = np.sqrt(np.maximum(least - noise.var(axis=0), 0))
        noise = noise + lacking * np.random.default_rng(4).standard_normal(noise.shape)
    low = scored.value - find_central_range(np.abs(noise).sum(axis=1))[1]
    high = scored.value - find_central_range(noise @ np.where(scored.terms < 0, -1, 1))[0]
    return Interval(scored.value, max(low, 0.0), min(high, 1.0))


def estimate_score_difference(
    a: Sequence[Scored], b: Sequence[Scored], patients: np.ndarray | None
) -> Difference:
    """Estimate the paired difference, simulating errors at the observed terms and with either side's at 0."""
    noise = _draw_noise([*a, *b], patients)

    def errors(runs: Sequence[Scored], noises: list[np.ndarray], shift: np.ndarray | float) -> np.ndarray:
        truths = [run.terms - shift for run in runs]
        drawn = [np.abs(truth + one) - np.abs(truth) for truth, one in zip(truths, noises, strict=True)]
        return np.mean(drawn, axis=0).sum(axis=1)

    shifts: list[np.ndarray | float] = [0.0]
    if len(a[0].terms) > 1:
        shifts += [np.mean([run.terms for run in runs], axis=0) for runs in (a, b)]
    both = [errors(b, noise[len(a) :], shift) - errors(a, noise[: len(a)], shift) for shift in shifts]
    by_run = (np.array([run.value for run in runs]) for runs in (a, b))
    return difference_from_errors(next(by_run), next(by_run), np.array(both))


def trace_roc(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give false and true positive rates, thinned to the points that a plot can show."""
    from sklearn import metrics  # Slow to import, and only plots need it.

    false, true, _ = metrics.roc_curve(positive, scores)
    kept = np.unique(np.rint((false + true) * 150), return_index=True)[1]
    return np.append(false[kept], 1), np.append(true[kept], 1)


def trace_reliability(
    correct: np.ndarray, confidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each bin's mean confidence, accuracy and rows."""
    bins = _find_bins(confidence)
    rows = np.bincount(bins, minlength=BINS)
    means = [divide(np.bincount(bins, values, BINS), rows) for values in (confidence, correct)]
    return means[0], means[1], rows


def _find_bins(confidence: np.ndarray) -> np.ndarray:
    return np.clip(np.ceil(confidence * BINS - 1e-6).astype(np.int64) - 1, 0, BINS - 1)


def _estimate_covariance(scored: Sequence[Scored], patients: np.ndarray | None) -> np.ndarray:
    influence = sparse.hstack([one.influence for one in scored], format="csr")
    if patients is not None:
        rows = np.arange(len(patients))
        influence = sparse.csr_array((np.ones(len(rows)), (patients, rows))) @ influence
    return (influence.T @ influence).toarray()


def _draw_noise(scored: Sequence[Scored], patients: np.ndarray | None) -> list[np.ndarray]:
    """Draw joint normal errors [draws, terms] for each metric."""
    variances, axes = np.linalg.eigh(_estimate_covariance(scored, patients))
    root = axes * np.sqrt(np.maximum(variances, 0)) @ axes.T
    return np.split(np.random.default_rng(3).standard_normal((DRAWS, len(root))) @ root, len(scored), axis=1)
