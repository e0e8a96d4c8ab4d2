"""Scored validation rows in; the threshold that meets a sensitivity, and how it fares, out."""

import math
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
            raise FairDiscoError("No number of cases can bound a sensitivity of 1. Lower --sensitivity.")


def threshold_for(target: Target, datasets: Sequence[ScoredRows], positive: str) -> tuple[float, list[str]]:
    """The highest threshold that meets the target in each dataset, or in each group too, and notes on it."""
    everywhere = dict(_parts(datasets, target.every_group))
    if empty := [data.name for data in datasets if not data.rows["positive"].any()]:
        raise FairDiscoError(
            f"No validation row of {listing(empty)} is {positive}, so no sensitivity can be measured there. "
            "Give more data, or a --split file with more validation rows."
        )
    parts = {name: cases for name, cases in everywhere.items() if len(cases)}
    kept = {
        name: operating_points.lowest_kept(cases["score"], target.sensitivity)
        for name, cases in parts.items()
    }
    if target.confidence:
        bounds = _bounds(parts, target.sensitivity, target.confidence, positive)
        kept = {name: min(kept[name], bounds[name]) for name in parts}
    decisive = min(kept, key=kept.__getitem__)
    scores = np.concatenate([data.rows["score"] for data in datasets])

    notes = [f"The threshold is set by {decisive}, which needs the lowest."] if len(parts) > 1 else []
    if without := [name for name in everywhere if name not in parts]:
        notes.append(f"No validation row is {positive} in {listing(without)}, so nothing is promised there.")
    if not target.confidence and target.sensitivity < 1:
        enough = math.ceil(1 / (1 - target.sensitivity) - 1e-9)
        if few := [f"{name} ({len(cases)})" for name, cases in parts.items() if len(cases) < enough]:
            notes.append(
                f"There are too few {positive} rows in {listing(few)} to measure a sensitivity of "
                f"{target.sensitivity:g}, which takes {enough}. None of them is missed, but new cases may be "
                "missed more often than asked. Give more validation rows."
            )
    return operating_points.threshold_under(kept[decisive], scores), notes


def _parts(datasets: Sequence[ScoredRows], every_group: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """The positive rows of each set in which the target must be met."""
    for data in datasets:
        yield data.name, data.rows[data.rows["positive"]]
        for group, rows in data.rows.groupby("group") if every_group else ():
            within = f" of {data.name}" if len(datasets) > 1 else ""
            yield f"{data.attribute} {group}{within}", rows[rows["positive"]]


def _bounds(
    parts: dict[str, pd.DataFrame], sensitivity: float, confidence: float, positive: str
) -> dict[str, float]:
    each = 1 - (1 - confidence) / len(parts)  # Bonferroni's, so that all the bounds hold at once.
    needed = operating_points.positives_needed(sensitivity, each)
    scores = {
        name: operating_points.lowest_of_each(cases["score"].to_numpy(), cases["patient"].to_numpy())
        for name, cases in parts.items()
    }
    if few := [f"{name} has {len(found)}" for name, found in scores.items() if len(found) < needed]:
        where = " in each part" if len(parts) > 1 else ""
        raise FairDiscoError(
            f"There are too few {positive} cases among the validation rows. A sensitivity of "
            f"{sensitivity:g} with confidence {confidence:g} takes {needed}{where}, counting a patient once, "
            f"and {listing(few)}. Give more validation rows, lower --sensitivity, or leave out --confidence."
        )
    return {name: operating_points.lowest_kept(found, sensitivity, each) for name, found in scores.items()}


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
