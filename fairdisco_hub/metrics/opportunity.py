"""Eopp0, Eopp1 and Eodd: how far two sets of groups differ in their error rates, averaged over the classes.

With each class c taken against the rest, and d the first set's rate less the second's:

    Eopp0 = mean_c |d TNR_c|      Eopp1 = mean_c |d TPR_c|      Eodd = mean_c (|d TPR_c| + |d FPR_c|) / 2

Papers differ in these details: some sum over the classes, or leave out the half. A class is skipped where
either set has no rows for a rate that the metric needs, and with no class left the metric is NaN.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairdisco_hub.metrics.counts import Counts, divide, odds, recalls, specificities
from fairdisco_hub.metrics.statistics import Statistic

_LIGHTER, _DARKER = {"1", "2", "3", "1-2"}, {"4", "5", "6", "5-6"}


def choose_sets(groups: Sequence[str], scale: str) -> tuple[list[int], list[int]] | str:
    """Choose the codes of types 1-3 and of types 4-6, or else of the only two groups, or say why not."""
    if not groups:
        return "no row has a known group"
    if scale != "fitzpatrick":
        return ([0], [1]) if len(groups) == 2 else "it needs Fitzpatrick skin types, or exactly two groups"
    if straddling := set(groups) - _LIGHTER - _DARKER:
        return f"it sets types 1-3 against 4-6, and types {min(straddling)} are one group here"
    lighter, darker = ([groups.index(one) for one in groups if one in side] for side in (_LIGHTER, _DARKER))
    return (lighter, darker) if lighter and darker else f"no row is of types {'4-6' if lighter else '1-3'}"


def between_sets(statistic: Statistic, first: Sequence[int], second: Sequence[int]) -> Statistic:
    """Apply a statistic of two groups to two sets of groups, given the codes of each."""

    def merge(table: np.ndarray) -> np.ndarray:
        sets = [table[..., list(codes), :].sum(axis=-2) for codes in (first, second, [-1])]
        return np.stack(sets, axis=-2)

    return replace(statistic, rates=lambda counts: statistic.rates(Counts(*map(merge, counts))))


def average_gaps(rates: np.ndarray) -> np.ndarray:
    """Return mean_c |r[c, 0] - r[c, 1]| from rates [..., classes, 2]."""
    return _average_present(_measure_gaps(rates))


def average_odds_gaps(rates: np.ndarray) -> np.ndarray:
    """Return Eodd from each class's recall and then each class's specificity, as |d FPR| = |d TNR|."""
    in_recall, in_specificity = np.split(_measure_gaps(rates), 2, axis=-1)
    return _average_present((in_recall + in_specificity) / 2)


def _measure_gaps(rates: np.ndarray) -> np.ndarray:
    if rates.shape[-1] != 2:
        raise ValueError("Eopp0, Eopp1 and Eodd compare two groups: call between_sets first.")
    return np.abs(rates[..., 0] - rates[..., 1])


def _average_present(gaps: np.ndarray) -> np.ndarray:
    present = ~np.isnan(gaps)
    return divide(np.where(present, gaps, 0).sum(axis=-1), present.sum(axis=-1))


OPPORTUNITY_STATISTICS = {
    "eopp0": Statistic(specificities, average_gaps, "gap"),
    "eopp1": Statistic(recalls, average_gaps, "gap"),
    "eodd": Statistic(odds, average_odds_gaps, "gap"),
}
