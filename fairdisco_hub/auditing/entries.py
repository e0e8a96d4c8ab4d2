"""One row of a board: an experiment's folds pooled and its seeds averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, stdev
from typing import Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel

from fairdisco_hub.auditing.audit import complete_audit, measure
from fairdisco_hub.auditing.compare import resample_models
from fairdisco_hub.metrics.counts import divide
from fairdisco_hub.metrics.intervals import Simulation
from fairdisco_hub.metrics.registry import METRICS, list_statistics
from fairdisco_hub.predictions.from_runs import from_outcomes
from fairdisco_hub.predictions.pooling import pool
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.records.leaks import chosen_on_test, describe_leaks, is_contaminated, sum_overlaps
from fairdisco_hub.records.result import Overlap, Probe, Record
from fairdisco_hub.records.runs import Run
from fairdisco_hub.tables.groups import Banding

Stored = TypeVar("Stored", bound=BaseModel)

# In these, a key is a class, a group, a diagnosis or a metric, and one that a repeat lacks has no mean.
_BY_NAME = ("recall", "precision", "support", "metrics", "groups", "left_out", "diagnoses", "bands")


def average(repeats: Sequence[Stored]) -> Stored:
    """Average each value and each end of its interval. A count is rounded; a p-value is the largest."""
    if len(repeats) == 1:
        return repeats[0]
    return type(repeats[0]).model_validate(_average_leaves([each.model_dump() for each in repeats]))


def _average_leaves(items: list[Any], name: str = "") -> Any:
    """Average like-shaped JSON, leaf by leaf. A figure that one item lacks is undefined in the mean."""
    present = [item for item in items if item is not None]
    if name == "stratum" and present:
        return " or ".join(dict.fromkeys(present))
    if present and isinstance(present[0], str | list):
        return present[0]
    if len(present) < len(items):
        return None
    if isinstance(items[0], dict):
        keys = dict.fromkeys(key for item in items for key in item)
        keys = {key: None for key in keys if name not in _BY_NAME or all(key in item for item in items)}
        return {key: _average_leaves([item.get(key) for item in items], key) for key in keys}
    if isinstance(items[0], float):
        return max(items) if name.endswith(("p_value", "p_floor")) else fmean(items)
    return round(fmean(items))


Repeats = list[list[Run]]
"""An experiment's runs, by seed and then by fold."""
Unranked = Literal["contaminated", "too few cases", "no probabilities", "could be chance"]


@dataclass(frozen=True)
class Standing:
    score: Estimate
    """In the metric that ranks its board, averaged over seeds."""
    spread: float | None
    """The standard deviation between seeds."""
    beaten_by: frozenset[str] | None
    """The entries that are better beyond noise; None for one that is tested against none."""
    rank: int | None
    why_unranked: Unranked | None


@dataclass(frozen=True)
class WorstBand:
    """The balanced accuracy in the band where it is lowest, averaged over seeds."""

    simulation: Simulation
    bands: list[str]

    @classmethod
    def measure(cls, models: list[list[Predictions]]) -> list[Self]:
        """Measure models on the same resamples. With no bands, all rows are one."""
        if not models[0][0].groups:
            models = [
                [replace(run, groups=["all"], group=np.zeros_like(run.group)) for run in one]
                for one in models
            ]
        statistic = list_statistics()["worst_group_balanced_accuracy"]
        return [cls(Simulation(statistic, draws), models[0][0].groups) for draws in resample_models(models)]

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate(**self.simulation.interval._asdict())

    @property
    def spread(self) -> float | None:
        by_run = self.simulation.by_run
        return float(by_run.std(ddof=1)) if len(by_run) > 1 else None

    @property
    def band(self) -> str | None:
        """Where it is lowest on average; None where all the bands are alike."""
        recalls = self.simulation.cells.rates
        means = divide(np.nansum(recalls, axis=(0, 1)), (~np.isnan(recalls)).sum(axis=(0, 1)))
        return self.bands[int(np.nanargmin(means))] if np.nanmax(means) - np.nanmin(means) > 1e-9 else None


@dataclass(frozen=True)
class Entry:
    name: str
    repeats: Repeats
    predictions: list[Predictions]
    """For each seed, its folds pooled."""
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
        """Each once. At another clinic, the models of five folds are five repeats with one seed."""
        return list(dict.fromkeys(folds[0].seed for folds in self.repeats if folds[0].seed is not None))

    @property
    def repeat_unit(self) -> str:
        return "seeds" if len(self.seeds) == len(self.repeats) else "models"

    def describe_repeats(self) -> str:
        """Say what its figures are a mean over, where it has several repeats."""
        text = f"{len(self.repeats)} {self.repeat_unit}"
        if len(folds := {run.trained_fold for run in self.runs} - {None}) < 2:
            return text
        return f"{text} ({len(folds)} folds, {len(self.seeds)} seed{'' if len(self.seeds) == 1 else 's'})"

    @property
    def contaminated(self) -> bool:
        return self.standing.why_unranked == "contaminated"

    @property
    def declines(self) -> bool:
        """Whether it gave no answer for any test image."""
        return bool(self.band_audit and self.band_audit.unanswered and self.band_audit.unanswered.rows)

    @property
    def flags(self) -> list[str]:
        return list_flags(self.repeats)

    @property
    def overlap(self) -> Overlap | None:
        return sum_overlaps(run.record for run in self.runs)

    @property
    def leaks(self) -> list[str]:
        return describe_leaks([run.record for run in self.runs])

    @property
    def marked_name(self) -> str:
        """Its name in a table or a plot that has no place for flags."""
        return f"{self.name} (contaminated)" if self.contaminated else self.name

    @cached_property
    def in_bands(self) -> list[Predictions]:
        return [seed.regroup(self.banding.band_of) for seed in self.predictions]

    @cached_property
    def worst_band(self) -> WorstBand:
        return WorstBand.measure([self.in_bands])[0]

    @cached_property
    def audit(self) -> Audit:
        """By group, the mean over the seeds. Its sentences would be one seed's, so it has none."""
        return average(self._audits).model_copy(update={"findings": []})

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
        return average(probes) if len(probes) == len(self.runs) else None

    @cached_property
    def band_audit(self) -> Audit | None:
        """By band, the mean of `band_audits`; None where there is no positive class."""
        return average(self.band_audits) if self.positive else None

    @cached_property
    def band_audits(self) -> list[Audit]:
        """For each seed, the positive class against the rest, with only the metrics of that class."""
        names = [name for name, metric in METRICS.items() if metric.needs_positive]
        ends = {band: f"{band} (the {shade})" for band, shade in self.banding.bands.items() if shade}
        titles = self.banding.names | ends
        return [
            measure(replace(seed.against_the_rest(), group_names=titles), names) for seed in self.in_bands
        ]

    def value(self, metric: str) -> float | None:
        return self.audit.metrics.get(metric, Estimate()).value

    @cached_property
    def _audits(self) -> list[Audit]:
        return list(map(_audit_seed, self.repeats, self.predictions))


def list_flags(repeats: Repeats) -> list[str]:
    records = [run.record for folds in repeats for run in folds]
    raised = {
        "test-selected": any(map(chosen_on_test, records)),
        "contaminated": any(map(is_contaminated, records)),
        "overlap unknown": any(record.kind == "benchmark" and not record.overlap for record in records),
        "partial data": any(record.data.partial for record in records),
        "needs skin type": any(record.model.needs_group for record in records),
    }
    return [flag for flag, is_raised in raised.items() if is_raised]


def pool_runs(name: str, folds: list[Run], positive: str | None) -> Predictions:
    """Pool one seed's folds, coded by sorted names so that any two entries' codes agree."""
    read = pool(name, [from_outcomes(str(run.path), run.outcomes, run.record) for run in folds])
    labelled = {read.classes[code] for code in np.unique(read.label)}
    classes = sorted({*read.classes, *filter(None, [positive])}, key=lambda one: (one not in labelled, one))
    return replace(read.in_classes(classes), positive=positive, attribute=folds[0].record.data.attribute)


def _audit_seed(folds: list[Run], read: Predictions) -> Audit:
    stored = [run.record.audit for run in folds]
    if len(folds) == 1:
        return complete_audit(stored[0], read)
    audit = measure(read)
    for name, estimate in audit.metrics.items():
        if estimate.reason == read.why_no_probabilities and not METRICS[name].needs_positive:
            # Outcomes lack the other classes' probabilities, so this is the folds' mean, with no interval.
            mean = average([one.metrics.get(name, Estimate()) for one in stored])
            audit.metrics[name] = Estimate(value=mean.value, reason=mean.reason)
    return audit
