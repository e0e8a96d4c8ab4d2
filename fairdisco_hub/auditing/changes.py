"""One figure's paired difference between two models."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.rounding import outward
from fairdisco_hub.metrics.figures import Metric
from fairdisco_hub.metrics.intervals import LEVEL, Difference, Measured, difference
from fairdisco_hub.metrics.misses import paired_difference, paired_misses_p
from fairdisco_hub.metrics.resampling import Resampled, resample
from fairdisco_hub.metrics.scores import Scored, auc, score_difference
from fairdisco_hub.records.audit import Change, PairedMisses

# With fewer rows on either side, the rows cannot show the variance of an AUC.
FEWEST_FOR_AUC = 20


class Pair:
    """The runs of A and of B, with their rows in one order. `rows` is always a mask over them."""

    def __init__(self, a: list[Coded], b: list[Coded]) -> None:
        self.a, self.b, self.shared = a, b, a[0]
        self.patients = next((run.patient for run in (*a, *b) if run.patient is not None), None)

    @cached_property
    def _resampled(self) -> list[Resampled]:
        shared, predictions = self.shared, [run.prediction for run in (*self.a, *self.b)]
        return resample(shared.label, predictions, shared.group, shared.shape, self.patients)

    def undefined(self, why: Callable[[Coded], str | None]) -> Change | None:
        """The first run's reason for having no value, if any has one."""
        reasons = [why(run) for run in (*self.a, *self.b)]
        for place, reason in enumerate(reasons):
            if reason:
                side = "both" if len(set(reasons)) == 1 else "A" if place < len(self.a) else "B"
                return Change(reason=f"for {side}, {reason}")
        return None

    def by_counts(self, figure: Metric) -> Change:
        return _change(*self._simulated(figure))

    def _simulated(self, figure: Metric) -> tuple[float, float, Difference]:
        runs, of_a = self._resampled, len(self.a)
        first, second = Measured(figure, runs[:of_a]), Measured(figure, runs[of_a:])
        return first.value, second.value, difference(first, second)

    def by_scores(self, score: Callable[[Coded], Scored], rows: np.ndarray | slice = slice(None)) -> Change:
        first, second = ([score(run) for run in side] for side in (self.a, self.b))
        means = [float(np.mean([run.value for run in side])) for side in (first, second)]
        patients = None if self.patients is None else self.patients[rows]
        return _change(means[0], means[1], score_difference(first, second, patients))

    def detection_rate(self, figure: Metric, positive: int, rows: np.ndarray) -> Change:
        """Sensitivity or specificity on `rows`. For single runs on independent rows, the test is exact."""
        a, b, found = self._simulated(figure)
        if all(np.array_equal(run.prediction, self.shared.prediction) for run in (*self.a, *self.b)):
            return _change(a, b, found)
        by_a, by_b = (
            np.mean(
                [(run.prediction[rows] == positive) == (run.label[rows] == positive) for run in side], axis=0
            )
            for side in (self.a, self.b)
        )
        # The simulation allows for patients and seeds, and the formula for having few cases.
        least = paired_difference(by_b - by_a)
        low, high, p_value = (
            min(found.low, least.low),
            max(found.high, least.high),
            max(found.p_value, least.p_value),
        )
        linked = self.patients is not None and len(np.unique(self.patients[rows])) < rows.sum()
        if not linked and len(self.a) == len(self.b) == 1:
            p_value = paired_misses_p(int((by_a > by_b).sum()), int((by_b > by_a).sum()))
            # At the margin, the interval yields to the exact test.
            if (low <= 0 <= high) == (p_value < LEVEL):
                low, high = (0.0, high) if found.value > 0 else (low, 0.0)
        return _change(a, b, Difference(found.value, low, high, p_value))

    def positive_auc(self, positive: int, rows: np.ndarray) -> Change:
        if undefined := self.undefined(
            lambda run: run.read.why_no_probabilities if run.probabilities is None else None
        ):
            return undefined
        labels = self.shared.label[rows]
        change = self.by_scores(lambda run: auc(labels, run.ranking[rows], positive), rows)
        if np.bincount(labels == positive).min() < FEWEST_FOR_AUC:
            reason = f"under {FEWEST_FOR_AUC} rows are positive, or under {FEWEST_FOR_AUC} are not"
            return Change(a=change.a, b=change.b, reason=reason)
        return change

    def misses(self, rows: np.ndarray) -> PairedMisses:
        """`rows` are positive cases. Each seed of A is set against each seed of B."""
        by_a, by_b = (np.mean([~run.correct[rows] for run in side], axis=0) for side in (self.a, self.b))
        return PairedMisses(positives=int(rows.sum()), a=by_a.sum(), b=by_b.sum(), both=by_a @ by_b)


def _change(a: float, b: float, found: Difference) -> Change:
    return Change.model_validate({"a": a, "b": b} | found._asdict() | outward(found.low, found.high))
