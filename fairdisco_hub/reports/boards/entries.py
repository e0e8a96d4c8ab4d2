"""One row of a board: an experiment's folds pooled and its seeds averaged."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import stdev

from fairdisco_hub.auditing.estimates import measure
from fairdisco_hub.auditing.outcomes import coded_outcomes
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.records.leaks import chosen_on_test, describe_leaks, is_contaminated, sum_overlaps
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.records.pooling import pooled
from fairdisco_hub.records.result import Overlap, Probe, Record
from fairdisco_hub.records.runs import Run
from fairdisco_hub.reports.boards.averaging import mean_of
from fairdisco_hub.reports.boards.bands import Banding
from fairdisco_hub.reports.boards.glossary import FLAGS
from fairdisco_hub.reports.boards.ranking import Standing
from fairdisco_hub.reports.boards.screening import Screening, screen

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
