"""The worst-case AUC: the lowest AUC of one stratum's positives against all negatives (Borkan et al., 2019).

The lowest of several noisy areas is biased low, most of all where they are truly equal, so a percentile
bootstrap misses the truth. The intervals here are put together from bounds on the single strata instead.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from fairdisco_hub.metrics.counts import divide
from fairdisco_hub.metrics.intervals import TAIL, Difference, Interval
from fairdisco_hub.metrics.scores import score_class_auc

FEWEST_CASES = 30
SMALLEST_P = 1e-6
# A stratum this many standard errors above another is not the lowest.
_CLEARLY_ABOVE = 3


class Stratum(NamedTuple):
    by: Literal["band", "diagnosis"]
    code: int
    cases: int


class WorstCase(NamedTuple):
    interval: Interval
    stratum: Stratum
    """Its observed area is the lowest. Of equals it is the first, and bands come before diagnoses."""
    areas: dict[Stratum, float]


class Strata:
    """The bands and diagnoses of one test set that have `FEWEST_CASES` positives or more.

    A positive of unknown band or diagnosis is in no stratum of that sort, and every negative counts. With no
    negatives there are no strata, and with no strata there is no worst case.
    """

    def __init__(
        self,
        positive: np.ndarray,
        bands: np.ndarray | None,
        diagnoses: np.ndarray | None,
        patients: np.ndarray | None = None,
    ) -> None:
        self.positive = positive.astype(bool)
        self.negatives = np.flatnonzero(~self.positive)
        self.patients = np.arange(len(positive))
        if patients is not None:
            self.patients = np.unique(patients, return_inverse=True)[1]
        self.rows: dict[Stratum, np.ndarray] = {}
        if len(self.negatives):
            self._add("band", bands)
            self._add("diagnosis", diagnoses)

    def _add(self, by: Literal["band", "diagnosis"], codes: np.ndarray | None) -> None:
        if codes is None:
            return
        cases = np.bincount(codes[self.positive & (codes >= 0)])
        for code in np.flatnonzero(cases >= FEWEST_CASES):
            self.rows[Stratum(by, int(code), int(cases[code]))] = np.flatnonzero(
                self.positive & (codes == code)
            )

    def count_companions(self, rows: np.ndarray) -> float:
        """Count how many of these rows share a row's patient on average, itself included."""
        return float((np.bincount(self.patients[rows]) ** 2).sum() / len(rows))

    def count_patients(self) -> np.ndarray:
        """Count the equal-sized patients that each stratum, or the negatives if fewer, amount to."""
        sides = [self.negatives, *self.rows.values()]
        negatives, *positives = (len(rows) / self.count_companions(rows) for rows in sides)
        return np.maximum(np.minimum(positives, negatives), 2)

    def measure(self, scores: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each stratum's area, and each patient's share in its error."""
        for own in self.rows.values():
            rows = np.concatenate([own, self.negatives])
            area, influence = _measure_area(self.positive[rows], scores[rows])
            yield area, np.bincount(self.patients[rows], influence, self.patients.max() + 1)


def _measure_area(positive: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    scored = score_class_auc(positive, scores)
    return scored.value, scored.influence @ np.ones(1)


class _Areas:
    """One model's area in each stratum, averaged over its runs, with what its bounds need."""

    def __init__(
        self, strata: Strata, runs: Sequence[np.ndarray], areas: np.ndarray, variances: np.ndarray
    ) -> None:
        self.areas, self.patients = areas, strata.count_patients()
        self.errors = np.sqrt(variances * self.patients / (self.patients - 1))
        self._sizes = np.mean([_count_independent_rows(strata, scores) for scores in runs], axis=0)

    def bound(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each stratum's lower and upper bound, each the wider of two.

        One is Student's on the logit scale, with DeLong's variance summed by patient. The other is Newcombe's
        (2006), which takes the variance that each supposed area implies, and so still holds where few cases
        are out of order.
        """
        by_logit = _bound_by_logit(self.areas, -stdtrit(self.patients - 1, tail) * self.errors)
        by_newcombe = _bound_by_newcombe(self.areas, self._sizes[1:], self._sizes[0], -ndtri(tail))
        return np.minimum(by_logit[0], by_newcombe[0]), np.maximum(by_logit[1], by_newcombe[1])

    def estimate_unseen_variances(self) -> np.ndarray:
        """Return the variance that each lower bound implies beyond the observed one."""
        implied = (self.areas - self.bound(TAIL)[0]) / stdtrit(self.patients - 1, TAIL)
        return np.maximum(implied**2 - self.errors**2, 0)


def worst_case_auc(strata: Strata, scores: np.ndarray) -> WorstCase | None:
    """Measure min_s P(a positive of stratum s outscores a negative), ties counting half, with its interval.

    The lower end is the lowest of the strata's one-sided 97.5% lower bounds: it can exceed the true minimum
    only if the truly worst stratum's own bound fails. The upper end is the lowest of their upper bounds, any
    of which may fail, so the strata that could be the lowest share the 2.5% (Bonferroni).
    """
    if not strata.rows:
        return None
    areas, variances = np.array([(area, shares @ shares) for area, shares in strata.measure(scores)]).T
    measured = _Areas(strata, [scores], areas, variances)
    contenders = _find_contenders(areas, np.hypot(measured.errors[:, None], measured.errors))
    low = measured.bound(TAIL)[0].min()
    high = measured.bound(TAIL / contenders.sum())[1][contenders].min()
    value, named = float(areas.min()), list(strata.rows)
    interval = Interval(value, min(float(low), value), max(float(high), value))
    return WorstCase(interval, named[areas.round(12).argmin()], dict(zip(named, areas.tolist(), strict=True)))


def _find_contenders(areas: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Mark the strata that could be the lowest, given the standard `errors` of each pair's difference."""
    return (areas[:, None] - areas <= _CLEARLY_ABOVE * errors + 1e-12).all(axis=1)


def _count_independent_rows(strata: Strata, scores: np.ndarray) -> np.ndarray:
    """Count what the negatives and then each stratum are worth: n / (1 + rho (m - 1)), after Kish.

    rho is the correlation of a patient's influences on the overall AUC, since a stratum is too small to show
    its own. Where there are no errors to show it, it is 1.
    """
    influence = _measure_area(strata.positive, scores)[1]

    def count(side: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        alone = (influence[side] ** 2).sum()
        together = (np.bincount(strata.patients[side], influence[side]) ** 2).sum()
        room = alone * (strata.count_companions(side) - 1)
        rho = np.clip((together - alone) / room, 0, 1) if room > 1e-24 else 1
        return np.array([len(rows) / (1 + rho * (strata.count_companions(rows) - 1)) for rows in parts])

    positives = count(np.flatnonzero(strata.positive), list(strata.rows.values()))
    return np.append(count(strata.negatives, [strata.negatives]), positives)


def _bound_by_logit(areas: np.ndarray, margins: np.ndarray) -> np.ndarray:
    inside = np.clip(areas, 1e-9, 1 - 1e-9)
    return expit(logit(inside) + np.array([[-1], [1]]) * margins / (inside * (1 - inside)))


def _bound_by_newcombe(areas: np.ndarray, positives: np.ndarray, negatives: float, z: float) -> np.ndarray:
    """Return [2, strata]: the true areas from which the observed ones lie z standard errors away."""
    others = (positives + negatives) / 2 - 1
    near, far = np.array([areas, areas]), np.array([[0.0], [1.0]])
    for _ in range(24):
        middle = (near + far) / 2
        shared = (1 - middle) / (2 - middle) + middle / (1 + middle)
        variance = middle * (1 - middle) * (1 + others * shared) / (positives * negatives)
        allowed = (middle - areas) ** 2 <= z**2 * variance
        near, far = np.where(allowed, middle, near), np.where(allowed, far, middle)
    return near


def worst_case_difference(
    strata: Strata, a_scores: Sequence[np.ndarray], b_scores: Sequence[np.ndarray]
) -> Difference | None:
    """Measure B's worst-case AUC less A's on the same rows, each the mean over its runs' scores.

    The two need not be worst in the same stratum. As min_t B_t - min_s A_s = min_t max_s (B_t - A_s), the
    lower end is min_t max_s of the lower bounds on the paired differences B_t - A_s, whose variances come
    from the patients' influences. The strata s that could be A's lowest share the 2.5%. The upper end is the
    same with the models exchanged, and the p-value is the level at which an end reaches 0, or `SMALLEST_P`.

    An area that is high by luck also shows too little variance. So each bound adds the variance that B_t's
    own lower bound implies beyond the observed one, times 1 - r^2 for its correlation r with A_s.

    With several runs, A_s and B_t are means over them, and Student's margin for the mean of each side's worst
    cases is added in quadrature. A mean of minima lies below the minimum of the means where the runs are
    worst in different strata; each end takes whichever of the two moves it outward.
    """
    if not strata.rows:
        return None
    pair = _PairedAreas(strata.count_patients(), _Runs(strata, a_scores), _Runs(strata, b_scores))
    a, b, value = 0, 1, float(pair.worst[1].mean() - pair.worst[0].mean())
    worse, better = (a, b) if value > 0 else (b, a)
    # Bisection starts at the interval's own level, so that the two always agree.
    rejected, accepted, level = 1.0, SMALLEST_P, 2 * TAIL
    for _ in range(16):
        if pair.bound_gain(worse, better, level / 2) > 1e-12:
            rejected = level
        else:
            accepted = level
        level = float(np.sqrt(rejected * accepted))
    p_value = 1.0 if rejected == 1 else accepted
    low, high = pair.bound_gain(a, b, TAIL), -pair.bound_gain(b, a, TAIL)
    return Difference(value, max(min(low, value), -1.0), min(max(high, value), 1.0), p_value)


def find_worst_case_leads(strata: Strata, models: Mapping[str, Sequence[np.ndarray]]) -> set[tuple[str, str]]:
    """Find the pairs of models for which `worst_case_difference` puts the first ahead, beyond noise."""
    measured, patients = {name: _Runs(strata, runs) for name, runs in models.items()}, strata.count_patients()
    return {
        (better, worse)
        for worse, better in combinations(sorted(models, key=lambda name: measured[name].worst.mean()), 2)
        if _PairedAreas(patients, measured[worse], measured[better]).bound_gain(0, 1, TAIL) > 1e-12
    }


class _Runs:
    """One model's areas, and its patients' shares in their errors, which serve for any number of rivals."""

    def __init__(self, strata: Strata, runs: Sequence[np.ndarray]) -> None:
        by_run, self.shares = _average_runs(strata, runs)
        self.worst, self.areas = by_run.min(axis=1), by_run.mean(axis=0)
        self.unseen = _Areas(
            strata, runs, self.areas, (self.shares**2).sum(axis=1)
        ).estimate_unseen_variances()


class _PairedAreas:
    """Two models' areas on the same rows, with the standard error of the difference between any two."""

    def __init__(self, patients: np.ndarray, *models: _Runs) -> None:
        self.worst = [model.worst for model in models]
        self._areas = [model.areas for model in models]
        self._patients = patients
        stacked = np.concatenate([model.shares for model in models])
        covariance = stacked @ stacked.T
        own = covariance.diagonal()
        fewer = np.tile(np.minimum.outer(self._patients, self._patients), (2, 2))
        variances = np.maximum(own[:, None] + own - 2 * covariance, 0) * fewer / (fewer - 1)
        unseen = np.concatenate([model.unseen for model in models])
        unshared = np.maximum(1 - np.nan_to_num(divide(covariance**2, np.outer(own, own))), 0)
        by_model = 2, len(patients), 2, len(patients)
        self._errors = np.sqrt(variances).reshape(by_model)
        self._downward_errors = np.sqrt(variances + unseen[:, None] * unshared).reshape(by_model)

    def bound_gain(self, old: int, new: int, tail: float) -> float:
        """Return the lower bound on the `new` model's worst case less the `old` one's."""
        before = self._areas[old]
        after = self._areas[new] - self._areas[new].min() + self.worst[new].mean()
        contenders = _find_contenders(before, self._errors[old, :, old])
        reach = -stdtrit(self._patients - 1, tail / contenders.sum())
        from_rows = (np.maximum.outer(reach, reach) * self._downward_errors[new, :, old]) ** 2
        from_seeds = sum(
            stdtrit(len(runs) - 1, tail) ** 2 * runs.var(ddof=1) / len(runs)
            for runs in self.worst
            if len(runs) > 1
        )
        bounds = after[:, None] - before - np.sqrt(from_rows + from_seeds)
        return float(bounds[:, contenders].max(axis=1).min())


def _average_runs(strata: Strata, runs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the areas [runs, strata], and the shares [strata, patients] in the errors of their means."""
    areas = np.zeros((len(runs), len(strata.rows)))
    shares = np.zeros((len(strata.rows), strata.patients.max() + 1))
    for run, scores in enumerate(runs):
        for stratum, (area, own) in enumerate(strata.measure(scores)):
            areas[run, stratum] = area
            shares[stratum] += own / len(runs)
    return areas, shares
