"""One row of a board: an experiment's folds pooled and its seeds averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from fairdisco_hub.auditing.audit import Detection, estimate, measure
from fairdisco_hub.auditing.bands import Banding
from fairdisco_hub.auditing.ranking import Standing
from fairdisco_hub.auditing.wording import missed
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics.intervals import effective_sizes, wilson
from fairdisco_hub.metrics.resampling import resample
from fairdisco_hub.predictions.pooling import pooled
from fairdisco_hub.predictions.predictions import coded_outcomes, one_against_rest
from fairdisco_hub.records.audit import Audit, Cases, Estimate
from fairdisco_hub.records.leaks import chosen_on_test, describe_leaks, is_contaminated, sum_overlaps
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.records.result import Overlap, Probe, Record
from fairdisco_hub.records.runs import Run
from fairdisco_hub.records.strict import Strict
from fairdisco_hub.reports.boards.glossary import FLAGS

Stored = TypeVar("Stored", bound=BaseModel)

# In these, a key is a class, a group or a metric, and one that a repeat lacks has no mean.
_BY_NAME = ("recall", "precision", "support", "metrics", "groups", "left_out")


def mean_of(repeats: Sequence[Stored]) -> Stored:
    """The mean of each figure and each end of its interval. A count is rounded; a p-value is the largest."""
    return type(repeats[0]).model_validate(_mean([each.model_dump() for each in repeats]))


def _mean(items: list[Any], name: str = "") -> Any:
    """Average like-shaped JSON, leaf by leaf. A figure that one item lacks is undefined in the mean."""
    present = [item for item in items if item is not None]
    if present and isinstance(present[0], str | list):
        return present[0]
    if len(present) < len(items):
        return None
    if isinstance(items[0], dict):
        keys = dict.fromkeys(key for item in items for key in item)
        keys = {key: None for key in keys if name not in _BY_NAME or all(key in item for item in items)}
        return {key: _mean([item.get(key) for item in items], key) for key in keys}
    if isinstance(items[0], float):
        return max(items) if name.endswith("p_value") else fmean(items)
    return round(fmean(items))


class Finds(Strict):
    """For some of the rows."""

    cases: Cases
    sensitivity: Estimate
    specificity: Estimate
    positive_auc: Estimate

    @property
    def missed(self) -> str:
        return missed(self.cases)


@dataclass(frozen=True)
class Screening:
    """Means over the seeds."""

    overall: Finds
    by_group: dict[str, Finds]
    gap: Estimate
    """The highest group's sensitivity less the lowest's."""
    gap_p_values: list[float]
    missed_by_seed: list[int]

    @property
    def sensitivities(self) -> dict[str, float]:
        values = {name: finds.sensitivity.value for name, finds in self.by_group.items()}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def most_missed(self) -> list[str]:
        """The group of the lowest sensitivity, or all that tie for it; none unless another does better."""
        values = {name: round(value, 9) for name, value in self.sensitivities.items()}
        lowest = [name for name in values if values[name] == min(values.values())]
        return lowest if len(lowest) < len(values) else []

    @property
    def lowest(self) -> Finds:
        """The group of the lowest sensitivity; all the rows where no group has a case."""
        values = self.sensitivities
        return self.by_group[min(values, key=values.__getitem__)] if values else self.overall


def screen(seeds: list[Outcomes], positive: str) -> Screening:
    overall, by_group, gaps = zip(*(_screen_once(outcomes, positive) for outcomes in seeds), strict=True)
    return Screening(
        mean_of(overall),
        {name: mean_of([groups[name] for groups in by_group]) for name in by_group[0]},
        mean_of(gaps),
        [gap.p_value for gap in gaps if gap.p_value is not None],
        [finds.cases.missed for finds in overall],
    )


def _screen_once(outcomes: Outcomes, positive: str) -> tuple[Finds, dict[str, Finds], Estimate]:
    coded = one_against_rest(outcomes, positive)
    (model,) = resample(coded.label, [coded.prediction], coded.group, coded.shape, coded.patient)
    detection = Detection(coded, model, positive, None)
    metrics = detection.metrics()
    gap = metrics.pop("sensitivity_gap")
    # With two classes, the recall of the first is the specificity.
    recalls = table.recalls(model.counts).values
    ends = np.stack([recalls, *wilson(recalls, effective_sizes(table.recalls, model))]).T
    by_group = {}
    for code, name in enumerate(coded.groups):
        specificity, sensitivity = (Estimate() if np.isnan(one[0]) else estimate(*one) for one in ends[code])
        by_group[name] = Finds(
            cases=detection.cases(code),
            sensitivity=sensitivity,
            specificity=specificity,
            positive_auc=detection.auc(code),
        )
    return Finds(cases=detection.cases(), **metrics), by_group, gap


Repeats = list[list[Run]]
"""An experiment's runs, by seed and then by fold."""


@dataclass(frozen=True)
class Entry:
    name: str
    repeats: Repeats
    standing: Standing
    positive: str | None
    """The board's class that must not be missed."""
    banding: Banding

    @property
    def record(self) -> Record:
        """The first run's, for what all the runs share."""
        return self.repeats[0][0].record

    @property
    def runs(self) -> list[Run]:
        return [run for folds in self.repeats for run in folds]

    @property
    def seeds(self) -> list[int]:
        return [folds[0].seed for folds in self.repeats if folds[0].seed is not None]

    @property
    def flags(self) -> list[str]:
        return flags(self.repeats)

    @property
    def overlap(self) -> Overlap | None:
        return sum_overlaps(run.record for run in self.runs)

    @property
    def leaks(self) -> list[str]:
        return describe_leaks([run.record for run in self.runs])

    @property
    def marked_name(self) -> str:
        """Its name in a table or a plot that has no place for flags."""
        return f"{self.name} (contaminated)" if "contaminated" in self.flags else self.name

    @cached_property
    def outcomes(self) -> list[Outcomes]:
        """For each seed. A score for another class than the board's is left out."""
        seeds = [pooled(folds) for folds in self.repeats]
        return (
            seeds if self.record.audit.positive == self.positive else [replace(s, score=None) for s in seeds]
        )

    @cached_property
    def audit(self) -> Audit:
        """The mean over the seeds. Its sentences would be one seed's, so it has none."""
        return mean_of(self._audits).model_copy(update={"findings": []})

    @cached_property
    def spread(self) -> dict[str, float]:
        """Each metric's standard deviation between seeds; empty for one seed."""
        return {
            metric: stdev(each.metrics[metric].value or 0.0 for each in self._audits)
            for metric, estimate in self.audit.metrics.items()
            if estimate.value is not None and len(self.repeats) > 1
        }

    @property
    def probe(self) -> Probe | None:
        probes = [run.record.probe for run in self.runs if run.record.probe]
        return mean_of(probes) if len(probes) == len(self.runs) else None

    @cached_property
    def screening(self) -> Screening | None:
        """By band; None where there is no positive class."""
        return screen(list(map(self.banding.merged, self.outcomes)), self.positive) if self.positive else None

    def value(self, metric: str) -> float | None:
        return self.audit.metrics.get(metric, Estimate()).value

    @cached_property
    def _audits(self) -> list[Audit]:
        return [folds[0].record.audit if len(folds) == 1 else _pooled_audit(folds) for folds in self.repeats]


def flags(repeats: Repeats) -> list[str]:
    records = [run.record for folds in repeats for run in folds]
    raised = {
        "test-selected": any(map(chosen_on_test, records)),
        "contaminated": any(map(is_contaminated, records)),
        "overlap unknown": any(record.kind == "benchmark" and not record.overlap for record in records),
        "partial data": any(record.data.partial for record in records),
        "needs skin type": any(record.model.needs_group for record in records),
    }
    return [flag for flag in FLAGS if raised[flag]]


def _pooled_audit(folds: list[Run]) -> Audit:
    first = folds[0].record
    result = measure(coded_outcomes(pooled(folds), first.data), first.audit.positive)
    # Outcomes do not hold every class's probability, so these are the mean over the folds, with no interval.
    for metric in ("auc", "calibration_error"):
        mean = mean_of([run.record.audit.metrics.get(metric, Estimate()) for run in folds])
        result.metrics[metric] = Estimate(value=mean.value, reason=mean.reason)
    return result
