"""One row of a board: an experiment's folds pooled and its seeds averaged."""

from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np

from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.records.pooling import pooled
from fairdisco_hub.records.result import Probe, Record
from fairdisco_hub.records.runs import Run
from fairdisco_hub.reports.api import audit
from fairdisco_hub.reports.boards.ranking import Standing
from fairdisco_hub.reports.cards import caveats

FLAGS = {
    "test-selected": caveats.TEST_SELECTED,
    "contaminated": "It trained on some of these test images, so it is not ranked.",
    "overlap unknown": "It does not say what it trained on, which may include these test images.",
    "partial data": "Some of the dataset's images were absent.",
    "needs skin type": caveats.NEEDS_GROUP,
}

Repeats = list[list[Run]]
"""An experiment's runs, by seed and then by fold."""


@dataclass(frozen=True)
class Entry:
    name: str
    repeats: Repeats
    audit: Audit
    """The mean over seeds of each figure and each end of its interval; a p-value is the largest."""
    spread: dict[str, float]
    """Each metric's standard deviation between seeds; empty for one seed."""
    probe: Probe | None
    flags: list[str]
    standing: Standing

    @property
    def record(self) -> Record:
        """The first run's, for what all the runs share."""
        return self.repeats[0][0].record

    @property
    def seeds(self) -> list[int]:
        return [folds[0].seed for folds in self.repeats if folds[0].seed is not None]

    def value(self, metric: str) -> float | None:
        return self.audit.metrics.get(metric, Estimate()).value


def summarise_entry(name: str, repeats: Repeats, standing: Standing) -> Entry:
    audits = [folds[0].record.audit if len(folds) == 1 else _pooled_audit(folds) for folds in repeats]
    mean, spread = audits[0], {}
    if len(audits) > 1:
        mean = Audit.model_validate(_mean([each.model_dump(exclude={"findings"}) for each in audits]))
        for metric, estimate in mean.metrics.items():
            if estimate.value is not None:
                spread[metric] = stdev(each.metrics[metric].value or 0.0 for each in audits)
    probes = [run.record.probe and run.record.probe.model_dump() for folds in repeats for run in folds]
    probe = _mean(probes)
    return Entry(name, repeats, mean, spread, probe and Probe(**probe), flags(repeats), standing)


def flags(repeats: Repeats) -> list[str]:
    records = [run.record for folds in repeats for run in folds]
    raised = {
        "test-selected": any(map(caveats.chosen_on_test, records)),
        "contaminated": any(record.overlap and record.overlap.images for record in records),
        "overlap unknown": any(record.kind == "benchmark" and not record.overlap for record in records),
        "partial data": any(record.data.partial for record in records),
        "needs skin type": any(record.model.needs_group for record in records),
    }
    return [flag for flag in FLAGS if raised[flag]]


def _pooled_audit(folds: list[Run]) -> Audit:
    rows = pooled(folds)
    classes, groups = np.array(rows.classes), np.array([*rows.groups, None])
    result = audit(
        labels=classes[rows.label],
        predictions=classes[rows.prediction],
        groups=groups[rows.group],
        classes=rows.classes,
        patients=rows.patient,
    ).audit
    # Outcomes hold no probabilities, so these two are the mean over the folds, with no interval.
    for metric in ("auc", "calibration_error"):
        each = [run.record.audit.metrics.get(metric, Estimate()) for run in folds]
        result.metrics[metric] = Estimate(**_mean([e.model_dump(include={"value", "reason"}) for e in each]))
    return result


def _mean(items: list[Any], name: str = "") -> Any:
    """Average like-shaped JSON, leaf by leaf. A figure that one item lacks is undefined in the mean."""
    present = [item for item in items if item is not None]
    if present and isinstance(present[0], str | list):
        return present[0]
    if len(present) < len(items):
        return None
    if isinstance(items[0], dict):
        keys = dict.fromkeys(key for item in items for key in item)
        named = name in ("recall", "precision", "support", "metrics", "groups", "left_out")
        keys = {key: None for key in keys if not named or all(key in item for item in items)}
        return {key: _mean([item.get(key) for item in items], key) for key in keys}
    if isinstance(items[0], float):
        return max(items) if name.endswith("p_value") else fmean(items)
    return items[0]
