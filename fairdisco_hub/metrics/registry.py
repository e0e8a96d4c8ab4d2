"""Each figure is a table of rates and a function that sums it up.

The rule for gaps in the table: a cell with no rows is skipped, and a class that fewer than two groups have
is skipped by the figures that compare groups. A ratio of 0/0 makes its figure undefined.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairdisco_hub.errors import listing
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics.counts import Counts, RateReader, divide, overall

Kind = Literal["mean", "worst", "ratio", "gap"]


@dataclass(frozen=True)
class Metric:
    title: str
    rates: RateReader
    summary: Callable[[np.ndarray], np.ndarray]
    """From rates [..., kinds, groups], NaN where a cell is empty, to [...]."""
    kind: Kind
    """Tells the interval which changes to the rates raise the figure and which lower it."""

    def __call__(self, counts: Counts) -> np.ndarray:
        """The figure for each table in `counts`. It skips 0/0; `why_undefined` says when that happened."""
        return self.summary(self.rates(counts).values)


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    present = ~np.isnan(values)
    return divide(np.where(present, values, 0).sum(axis=axis), present.sum(axis=axis))


def _extremes(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest over the groups; the highest is NaN unless there are two to compare."""
    comparable = (~np.isnan(rates)).sum(axis=-1) > 1
    return np.fmin.reduce(rates, axis=-1), np.where(comparable, np.fmax.reduce(rates, axis=-1), np.nan)


def mean_ratio(rates: np.ndarray) -> np.ndarray:
    """mean_c (min_g r[c, g] / max_g r[c, g]): Equations 5 to 7 of the paper."""
    return _mean(divide(*_extremes(rates)), axis=-1)


def largest_gap(rates: np.ndarray) -> np.ndarray:
    """max_c (max_g r[c, g] - min_g r[c, g])"""
    lowest, highest = _extremes(rates)
    return np.fmax.reduce(highest - lowest, axis=-1)


def lowest_mean(rates: np.ndarray) -> np.ndarray:
    """min_g mean_c r[c, g], which for one group is its mean."""
    return np.fmin.reduce(_mean(rates, axis=-2), axis=-1)


def _mean_f1(overlaps: np.ndarray) -> np.ndarray:
    return lowest_mean(2 * overlaps / (1 + overlaps))


FIGURES = {
    "accuracy": Metric("Accuracy", lambda counts: table.accuracies(overall(counts)), lowest_mean, "mean"),
    "balanced_accuracy": Metric(
        "Balanced accuracy", lambda counts: table.recalls(overall(counts)), lowest_mean, "mean"
    ),
    "macro_f1": Metric("Macro F1", lambda counts: table.overlaps(overall(counts)), _mean_f1, "mean"),
    "worst_group_accuracy": Metric("Worst-group accuracy", table.accuracies, lowest_mean, "worst"),
    "worst_group_balanced_accuracy": Metric(
        "Worst-group balanced accuracy", table.recalls, lowest_mean, "worst"
    ),
    "equalized_odds_gap": Metric("Equalised-odds gap", table.odds, largest_gap, "gap"),
    "pqd": Metric("PQD", table.accuracies, mean_ratio, "ratio"),
    "dpm": Metric("DPM", table.prediction_rates, mean_ratio, "ratio"),
    "eom": Metric("EOM", table.recalls, mean_ratio, "ratio"),
}
RATIOS = tuple(name for name, figure in FIGURES.items() if figure.kind == "ratio")


def within(group: int, rates: RateReader) -> Metric:
    """One group's accuracy (from `accuracies`) or balanced accuracy (from `recalls`)."""
    return Metric("", lambda counts: rates(table.only(counts, group)), lowest_mean, "mean")


def of_class(code: int, rates: RateReader) -> RateReader:
    """The same table of rates with one class left."""
    return lambda counts: table.Rates(*(part[..., [code], :] for part in rates(counts)))


def detection_figures(positive: int) -> dict[str, Metric]:
    """The figures for the class that must not be missed."""
    found, cleared = of_class(positive, table.recalls), of_class(positive, table.specificities)
    return {
        "sensitivity": Metric("Sensitivity", lambda counts: found(overall(counts)), lowest_mean, "mean"),
        "specificity": Metric("Specificity", lambda counts: cleared(overall(counts)), lowest_mean, "mean"),
        "sensitivity_gap": Metric("Sensitivity gap", found, largest_gap, "gap"),
    }


def why_undefined(figure: Metric, counts: Counts, classes: Sequence[str]) -> str | None:
    """None if the figure has a value for this one table."""
    sizes = counts.actual[:-1].sum(axis=1)
    if figure.kind == "mean":
        return None
    if not sizes.any():
        return "no row has a known group"
    if figure.kind == "worst":
        return None
    if np.count_nonzero(sizes) < 2:
        return "there is only one group"
    highest = _extremes(figure.rates(counts).values)[1]
    if np.isnan(highest).all():
        return "no class has rows in two groups"
    if figure.kind == "gap":
        return None
    if figure.rates is table.accuracies:
        return "accuracy is 0 in every group, so the ratio is 0/0" if highest[0] == 0 else None
    never = [
        repr(classes[int(code)]) for code in np.flatnonzero((highest == 0) & counts.actual[:-1].any(axis=0))
    ]
    rate = "recall" if figure.rates is table.recalls else "prediction rate"
    return f"the {rate} of {listing(never, 4)} is 0 in every group, so the ratio is 0/0" if never else None


def levels_down(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the best group's rate fell and the worst group's did not rise, averaged over runs and classes.

    Both are rates [runs, kinds, groups].
    """
    (worst_before, best_before), (worst_after, best_after) = (
        (lowest[~np.isnan(highest)].mean(), np.nanmean(highest))
        for lowest, highest in map(_extremes, (before, after))
    )
    return bool(best_after < best_before and worst_after <= worst_before + 1e-12)
