"""Statistics of the counts: each is a table of rates and a function that sums it up.

A cell with no rows is skipped, and a class that fewer than two groups have is skipped by the statistics
that compare groups. A ratio of 0/0 makes its statistic undefined.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairdisco_hub.errors import listing
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics.counts import Counts, RateReader, divide

Kind = Literal["mean", "worst", "ratio", "gap"]
Summary = Callable[[np.ndarray], np.ndarray]
"""From rates [..., kinds, groups], NaN where a cell is empty, to [...]."""


@dataclass(frozen=True)
class Statistic:
    rates: RateReader
    summary: Summary
    kind: Kind
    """Tells the interval which changes to the rates raise the statistic and which lower it."""
    ceiling: "Statistic | None" = None
    """For a worst group's statistic, the same over all rows, whose interval caps its own."""

    def __call__(self, counts: Counts) -> np.ndarray:
        """Compute it for each table in `counts`. It skips 0/0; `why_undefined` says when that happened."""
        return self.summary(self.rates(counts).values)


def _average(values: np.ndarray, axis: int) -> np.ndarray:
    present = ~np.isnan(values)
    return divide(np.where(present, values, 0).sum(axis=axis), present.sum(axis=axis))


def _find_extremes(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the lowest and highest over the groups; the highest is NaN unless there are two to compare."""
    comparable = (~np.isnan(rates)).sum(axis=-1) > 1
    return np.fmin.reduce(rates, axis=-1), np.where(comparable, np.fmax.reduce(rates, axis=-1), np.nan)


def average_ratios(rates: np.ndarray) -> np.ndarray:
    """Compute mean_c (min_g r[c, g] / max_g r[c, g]): Equations 5 to 7 of the paper."""
    return _average(divide(*_find_extremes(rates)), axis=-1)


def find_largest_gap(rates: np.ndarray) -> np.ndarray:
    """Compute max_c (max_g r[c, g] - min_g r[c, g])."""
    lowest, highest = _find_extremes(rates)
    return np.fmax.reduce(highest - lowest, axis=-1)


def find_lowest_mean(rates: np.ndarray) -> np.ndarray:
    """Compute min_g mean_c r[c, g], which for one group is its mean."""
    return np.fmin.reduce(_average(rates, axis=-2), axis=-1)


def average_f1(overlaps: np.ndarray) -> np.ndarray:
    return find_lowest_mean(2 * overlaps / (1 + overlaps))


def over_all_rows(rates: RateReader, summary: Summary = find_lowest_mean) -> Statistic:
    """Define the mean of some rates with all rows as one group."""
    return Statistic(lambda counts: rates(table.join_groups(counts)), summary, "mean")


def within(group: int, rates: RateReader) -> Statistic:
    """Define one group's accuracy (from `accuracies`) or balanced accuracy (from `recalls`)."""
    return Statistic(lambda counts: rates(table.keep_group(counts, group)), find_lowest_mean, "mean")


def of_class(code: int, rates: RateReader) -> RateReader:
    """Narrow a table of rates to one class."""
    return lambda counts: table.Rates(*(part[..., [code], :] for part in rates(counts)))


def why_undefined(statistic: Statistic, counts: Counts, classes: Sequence[str]) -> str | None:
    """Say why the statistic has no value for this one table, or give None."""
    sizes = counts.actual[:-1].sum(axis=1)
    if statistic.kind == "mean":
        return None
    if not sizes.any():
        return "no row has a known group"
    if statistic.kind == "worst":
        return None
    if np.count_nonzero(sizes) < 2:
        return "there is only one group"
    highest = _find_extremes(statistic.rates(counts).values)[1]
    if np.isnan(highest).all():
        return "no class has rows in two groups"
    if statistic.kind == "gap":
        return "its rates are 0/0" if np.isnan(statistic(counts)) else None
    if statistic.rates is table.accuracies:
        return "accuracy is 0 in every group, so the ratio is 0/0" if highest[0] == 0 else None
    never = [
        repr(classes[int(code)]) for code in np.flatnonzero((highest == 0) & counts.actual[:-1].any(axis=0))
    ]
    rate = "recall" if statistic.rates is table.recalls else "prediction rate"
    return f"the {rate} of {listing(never, 4)} is 0 in every group, so the ratio is 0/0" if never else None


def levels_down(before: np.ndarray, after: np.ndarray) -> bool:
    """Say whether the best group's rate fell and the worst group's did not rise.

    Both are rates [runs, kinds, groups], and the extremes are averaged over runs and kinds.
    """
    (worst_before, best_before), (worst_after, best_after) = (
        (lowest[~np.isnan(highest)].mean(), np.nanmean(highest))
        for lowest, highest in map(_find_extremes, (before, after))
    )
    return bool(best_after < best_before and worst_after <= worst_before + 1e-12)
