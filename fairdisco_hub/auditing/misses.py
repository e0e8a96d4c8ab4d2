"""Missed cases and false alarms: their counts, their intervals, and the gap between groups."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics.clinic import compute_predictive_values
from fairdisco_hub.metrics.intervals import estimate_effective_sizes, wilson
from fairdisco_hub.metrics.registry import METRICS, score_positive_auc
from fairdisco_hub.metrics.resampling import Resampled, resample
from fairdisco_hub.metrics.sensitivity import (
    count_cases_needed,
    estimate_gap_interval,
    find_detectable_gaps,
    run_equal_sensitivity_test,
)
from fairdisco_hub.predictions.positives import with_positive
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Cases, Estimate, Misses, Power

RATES: dict[str, table.RateReader] = {"sensitivity": table.recalls, "specificity": table.specificities}
UNANSWERED = {"ppv": "no row is flagged", "npv": "every row is flagged"}
"""Why a predictive value can be 0/0."""


def count_misses(positive: Any, flagged: Any, patients: Any = None) -> Misses:
    """Count the misses and false alarms of a rule, with their intervals, as an audit would.

    Each array has a value for each row: whether it is positive, whether the rule flags it, and its patient.
    """
    if not len(positive):
        none = Estimate(reason="there are no rows")
        return Misses(positives=0, missed=0, negatives=0, false_alarms=0, sensitivity=none, specificity=none)
    labels, said = (np.asarray(one, np.int64) for one in (positive, flagged))
    read = Predictions.of("the rows", ["negative", "positive"], labels, said)
    read = with_positive(read, "positive").with_columns(
        patient=None if patients is None else pd.Series(patients)
    )
    counter = MissCounter(read)
    sensitivity, specificity = map(counter.estimate_rate, RATES)
    return Misses(**dict(counter.count_cases()), sensitivity=sensitivity, specificity=specificity)


def resample_together(runs: Sequence[Predictions]) -> list[Resampled]:
    """Draw the same resamples, of patients where they are known, for runs on the same rows."""
    truth = runs[0]
    shape = len(truth.groups), max(len(run.classes) for run in runs)
    return resample(truth.label, [run.prediction for run in runs], truth.group, shape, find_patients(runs))


def find_patients(runs: Sequence[Predictions]) -> np.ndarray | None:
    return next((run.patient for run in runs if run.patient is not None), None)


def find_groups_in_gap(read: Predictions, min_group_size: int | None) -> np.ndarray:
    """Find the codes of the groups whose sensitivities are compared."""
    return np.flatnonzero(read.counts.actual[:-1, read.positive_code] >= (min_group_size or 1))


def why_no_gap(read: Predictions, min_group_size: int | None) -> str:
    rows = f"{min_group_size:,} rows" if min_group_size else "a row"
    return f"fewer than two groups have {rows} of {read.positive_class!r}"


def why_one_sided(read: Predictions, rate: str) -> str:
    """Say why some rows have no sensitivity, or no specificity."""
    return f"{'no' if rate == 'sensitivity' else 'every'} row is {read.positive_class!r}"


class MissCounter:
    """The positive class's metrics, whose intervals hold for a handful of cases.

    A `group` is a group's code, or None for all rows. `model` saves resampling the rows again.
    """

    def __init__(
        self, read: Predictions, model: Resampled | None = None, min_group_size: int | None = None
    ) -> None:
        self._read, self._code, self._min_group_size = read, read.positive_code, min_group_size
        self._model = model or resample_together([read])[0]
        self._compared = find_groups_in_gap(read, min_group_size)

    def estimate_metrics(self) -> dict[str, Estimate]:
        rates = {name: self.estimate_rate(name) for name in RATES}
        return rates | {"sensitivity_gap": self.estimate_gap(), "positive_auc": self.estimate_auc()}

    def count_cases(self, group: int | None = None) -> Cases:
        picked = slice(None) if group is None else [group]
        correct, actual, predicted = (part[picked].sum(axis=0) for part in self._read.counts)
        found, positives = int(correct[self._code]), int(actual[self._code])
        return Cases(
            positives=positives,
            missed=positives - found,
            negatives=int(actual.sum()) - positives,
            false_alarms=int(predicted[self._code]) - found,
        )

    def estimate_rate(self, name: str, group: int | None = None) -> Estimate:
        """Estimate sensitivity or specificity, with Wilson's interval."""
        read, cases = self._read, self.count_cases(group)
        if name == "sensitivity":
            errors, trials, lacks = cases.missed, cases.positives, "of"
        else:
            errors, trials, lacks = cases.false_alarms, cases.negatives, "other than"
        if trials:
            rate = (trials - errors) / trials
            low, high = wilson(np.array(rate), self._sizes[name][-1 if group is None else group])
            return Estimate.of(rate, float(low), float(high))
        if group is None:
            return Estimate(reason=why_one_sided(read, name))
        return Estimate(reason=why_no_rate(read, group, lacks, self._code))

    def estimate_auc(self, group: int | None = None) -> Estimate:
        read = self._read
        rows = slice(None) if group is None else read.group == group
        if isinstance(area := score_positive_auc(read, rows), str):
            return Estimate(reason=area)
        patients = None if read.patient is None else read.patient[rows]
        sizes = (self._sizes[name][-1 if group is None else group] for name in RATES)
        return Estimate.of(*area.estimate_class_interval(patients, *sizes))

    def estimate_gap(self) -> Estimate:
        read = self._read
        if len(self._compared) < 2:
            return Estimate(reason=why_no_gap(read, self._min_group_size))
        rows = (read.label == self._code) & np.isin(read.group, self._compared)
        patients = None if read.patient is None else read.patient[rows]
        p_value = run_equal_sensitivity_test(read.correct[rows], read.group[rows], patients)
        rates = table.recalls(read.counts).values[self._code, self._compared]
        gap = Estimate.of(*estimate_gap_interval(rates, self._sizes["sensitivity"][self._compared], p_value))
        return gap.model_copy(update={"p_value": p_value})

    def estimate_predictive_values(self, prevalence: float) -> dict[str, Estimate]:
        sensitivity, specificity = map(self.estimate_rate, RATES)
        if sensitivity.value is None or specificity.value is None:
            return {name: Estimate(reason=sensitivity.reason or specificity.reason) for name in UNANSWERED}
        positives, negatives = (self._sizes[name][-1] for name in RATES)
        found = compute_predictive_values(
            sensitivity.value, positives, specificity.value, negatives, prevalence
        )
        return {
            name: Estimate.of(*interval) if interval else Estimate(reason=UNANSWERED[name])
            for name, interval in found._asdict().items()
        }

    def estimate_power(self, gap: float) -> Power | None:
        if len(self._compared) < 2:
            return None
        hits, trials = (part[self._compared, self._code].sum() for part in self._read.counts[:2])
        sensitivity = float(hits / trials)
        gaps = find_detectable_gaps(sensitivity, self._sizes["sensitivity"][self._compared])
        return Power(
            sensitivity=sensitivity,
            gap=gap,
            cases_needed=count_cases_needed(sensitivity, gap),
            detectable_gap={
                self._read.groups[group]: one for group, one in zip(self._compared, gaps, strict=True)
            },
        )

    @cached_property
    def _sizes(self) -> dict[str, np.ndarray]:
        """For each rate, what the rows of each group, and then all rows, are worth in independent rows."""
        return {
            name: np.append(
                estimate_effective_sizes(rates, self._model)[self._code],
                estimate_effective_sizes(METRICS[name].define(self._read).rates, self._model),
            )
            for name, rates in RATES.items()
        }


def why_no_rate(read: Predictions, group: int, lacks: str, code: int) -> str:
    name = read.groups[group]
    return f"{read.attribute} {read.group_names.get(name, name)} has no row {lacks} {read.classes[code]!r}"
