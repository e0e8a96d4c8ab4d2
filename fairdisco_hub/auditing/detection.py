"""The figures for the class that must not be missed: counts, sensitivity, its gap, and AUC."""

from functools import cached_property

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.rounding import estimate
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics import scores
from fairdisco_hub.metrics.cells import effective_sizes, wilson
from fairdisco_hub.metrics.figures import detection_figures
from fairdisco_hub.metrics.misses import equal_sensitivity_p, gap_interval
from fairdisco_hub.metrics.power import cases_needed, detectable_gaps
from fairdisco_hub.metrics.resampling import Resampled
from fairdisco_hub.records.audit import Cases, Estimate, Power


def in_the_gap(coded: Coded, positive: int, min_group_size: int | None) -> np.ndarray:
    """The codes of the groups whose sensitivities are compared."""
    return np.flatnonzero(coded.counts.actual[:-1, positive] >= (min_group_size or 1))


def why_no_gap(positive: str, min_group_size: int | None) -> str:
    rows = f"{min_group_size:,} rows" if min_group_size else "a row"
    return f"fewer than two groups have {rows} of {positive!r}"


def why_one_sided(labels: np.ndarray, code: int, positive: str) -> dict[str, str]:
    """The figures that these rows leave undefined by lacking the positive class or all others, and why."""
    if not (labels == code).any():
        return dict.fromkeys(("sensitivity", "positive_auc"), f"no row is {positive!r}")
    if (labels == code).all():
        return dict.fromkeys(("specificity", "positive_auc"), f"every row is {positive!r}")
    return {}


class Detection:
    def __init__(self, coded: Coded, model: Resampled, positive: str, min_group_size: int | None) -> None:
        self._coded, self._model, self._positive = coded, model, positive
        self._code = coded.classes.index(positive)
        self._figures = detection_figures(self._code)
        self._compared = in_the_gap(coded, self._code, min_group_size)
        self._why_no_gap = why_no_gap(positive, min_group_size)

    def metrics(self) -> dict[str, Estimate]:
        reasons = why_one_sided(self._coded.label, self._code, self._positive)
        metrics = {
            name: Estimate(reason=reasons[name]) if name in reasons else self._rate(name)
            for name in ("sensitivity", "specificity")
        }
        return metrics | {"sensitivity_gap": self._gap(), "positive_auc": self.auc()}

    def cases(self, group: int | None = None) -> Cases:
        """In one group, or over all rows."""
        picked = slice(None) if group is None else [group]
        correct, actual, predicted = (part[picked].sum(axis=0) for part in self._coded.counts)
        found, positives = int(correct[self._code]), int(actual[self._code])
        return Cases(
            positives=positives,
            missed=positives - found,
            negatives=int(actual.sum()) - positives,
            false_alarms=int(predicted[self._code]) - found,
        )

    def auc(self, group: int | None = None) -> Estimate:
        coded = self._coded
        if coded.probabilities is None:
            return Estimate(reason=coded.read.why_no_probabilities)
        rows = slice(None) if group is None else coded.group == group
        labels, patients = coded.label[rows], None if coded.patient is None else coded.patient[rows]
        if reason := why_one_sided(labels, self._code, self._positive).get("positive_auc"):
            return Estimate(reason=reason)
        area = scores.auc(labels, coded.ranking[rows], only=self._code)
        sizes = self._sizes[:, -1 if group is None else group]
        return estimate(*scores.class_auc_interval(area, patients, *sizes))

    def power(self, gap: float) -> Power | None:
        if len(self._compared) < 2:
            return None
        hits, trials = (part[self._compared, self._code].sum() for part in self._coded.counts[:2])
        sensitivity = float(hits / trials)
        gaps = detectable_gaps(sensitivity, self._sizes[0, self._compared])
        return Power(
            sensitivity=sensitivity,
            gap=gap,
            cases_needed=cases_needed(sensitivity, gap),
            detectable_gap={
                self._coded.groups[group]: one for group, one in zip(self._compared, gaps, strict=True)
            },
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        """[positives and negatives, each group and then all rows]: their worth in independent rows."""
        readers = {"sensitivity": table.recalls, "specificity": table.specificities}
        return np.array(
            [
                np.append(
                    effective_sizes(read, self._model)[self._code],
                    effective_sizes(self._figures[name].rates, self._model),
                )
                for name, read in readers.items()
            ]
        )

    def _rate(self, name: str) -> Estimate:
        value = self._figures[name](self._coded.counts)
        low, high = wilson(value, self._sizes[int(name == "specificity"), -1])
        return estimate(float(value), float(low), float(high))

    def _gap(self) -> Estimate:
        if len(self._compared) < 2:
            return Estimate(reason=self._why_no_gap)
        coded = self._coded
        rows = (coded.label == self._code) & np.isin(coded.group, self._compared)
        patients = None if coded.patient is None else coded.patient[rows]
        p_value = equal_sensitivity_p(coded.correct[rows], coded.group[rows], patients)
        rates = table.recalls(coded.counts).values[self._code, self._compared]
        gap = estimate(*gap_interval(rates, self._sizes[0, self._compared], p_value))
        return gap.model_copy(update={"p_value": p_value})
