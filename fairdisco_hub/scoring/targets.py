"""Scored validation rows in; the threshold that meets a sensitivity, and how it fares, out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics import operating_points
from fairdisco_hub.metrics.cells import wilson
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.operating_point import Detection


@dataclass(frozen=True)
class ScoredRows:
    name: str
    attribute: str
    rows: pd.DataFrame
    """score; positive, the truth; likeliest, whether that class is the most probable; group; patient."""


@dataclass(frozen=True)
class Target:
    sensitivity: float
    confidence: float | None = None
    every_group: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity <= 1:
            raise FairDiscoError(f"The sensitivity {self.sensitivity} is no fraction. Give one such as 0.9.")
        if self.confidence is not None and not 0.5 <= self.confidence < 1:
            raise FairDiscoError(
                f"The confidence must be from 0.5 to below 1, such as 0.95, not {self.confidence}."
            )
        if self.confidence is not None and self.sensitivity == 1:
            raise FairDiscoError(
                "No number of cases can bound a sensitivity of 1. Lower --sensitivity, or give --unbounded."
            )


def threshold_for(target: Target, datasets: Sequence[ScoredRows], positive: str) -> tuple[float, list[str]]:
    """The highest threshold that meets the target in each dataset, or in each group too, and notes on it."""
    parts = dict(_parts(datasets, target.every_group))
    # Bonferroni's, so that all the bounds hold at once.
    each = target.confidence and 1 - (1 - target.confidence) / len(parts)
    patients = {
        name: operating_points.lowest_of_each(cases["score"].to_numpy(), cases["patient"].to_numpy())
        for name, cases in parts.items()
    }
    _refuse_too_few({name: len(found) for name, found in patients.items()}, target, each, positive)
    kept = {
        name: operating_points.lowest_kept(cases["score"], target.sensitivity)
        for name, cases in parts.items()
    }
    if each:
        for name, found in patients.items():
            kept[name] = min(kept[name], operating_points.lowest_kept(found, target.sensitivity, each))
    decisive = min(kept, key=kept.__getitem__)
    scores = np.concatenate([data.rows["score"] for data in datasets])
    notes = [f"The threshold is set by {decisive}, which needs the lowest."] if len(parts) > 1 else []
    return operating_points.threshold_under(kept[decisive], scores), notes


def _parts(datasets: Sequence[ScoredRows], every_group: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """The positive rows of each set in which the target must be met."""
    for data in datasets:
        yield data.name, data.rows[data.rows["positive"]]
        for group, rows in data.rows.groupby("group") if every_group else ():
            within = f" of {data.name}" if len(datasets) > 1 else ""
            yield f"{data.attribute} {group}{within}", rows[rows["positive"]]


def _refuse_too_few(cases: dict[str, int], target: Target, each: float | None, positive: str) -> None:
    """`each` is the confidence with which the target must hold in each part."""
    needed = operating_points.positives_needed(target.sensitivity, each)
    few = [f"{name} has {count}" for name, count in cases.items() if count < needed]
    if not few:
        return
    sure = f" with confidence {target.confidence:g}" if target.confidence else ""
    where = " in each part" if len(cases) > 1 else ""
    message = (
        f"There are too few {positive} cases among the validation rows. A sensitivity of "
        f"{target.sensitivity:g}{sure} takes {needed}{where}, counting a patient once, and {listing(few)}. "
        "Give more data or a --split file with more validation rows, or lower --sensitivity."
    )
    if target.every_group:
        message += " --merge-skin-types makes the groups larger."
    if target.confidence:
        message += (
            " --unbounded (in Python, confidence=None) takes "
            f"{operating_points.positives_needed(target.sensitivity, None)}, and gives a threshold that "
            "falls short about half the time."
        )
    raise FairDiscoError(message)


def detection(positive: pd.Series, called: pd.Series) -> Detection:
    """From each row's truth, and whether the rule calls it positive."""
    positives, negatives = int(positive.sum()), int((~positive).sum())
    missed, false_alarms = int((positive & ~called).sum()), int((~positive & called).sum())
    return Detection(
        positives=positives,
        missed=missed,
        negatives=negatives,
        false_alarms=false_alarms,
        sensitivity=_rate(positives - missed, positives, "no row is positive"),
        specificity=_rate(negatives - false_alarms, negatives, "no row is negative"),
    )


def _rate(hits: int, trials: int, why_none: str) -> Estimate:
    if not trials:
        return Estimate(reason=why_none)
    low, high = wilson(np.array(hits / trials), np.array(trials))
    return Estimate(value=hits / trials, low=float(low), high=float(high))
