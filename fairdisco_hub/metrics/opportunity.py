"""Eopp0, Eopp1 and Eodd: how far two sets of groups differ in their error rates, averaged over the classes.

With each class c taken against the rest, and d the first set's rate less the second's:

    Eopp0 = mean_c |d TNR_c|      Eopp1 = mean_c |d TPR_c|      Eodd = mean_c (|d TPR_c| + |d FPR_c|) / 2

Papers differ in these details: some sum over the classes, or leave out the half. A class is skipped where
either set has no rows for a rate that the metric needs, and with no class left the metric is NaN.
"""

from collections.abc import Sequence

import numpy as np

from fairdisco_hub.metrics.counts import Counts, divide, odds, recalls, specificities
from fairdisco_hub.metrics.resampling import Resampled
from fairdisco_hub.metrics.statistics import Statistic


def merge_into_sets(model: Resampled, first: Sequence[int], second: Sequence[int]) -> Resampled:
    """Merge the groups into two, given the codes of each. Rows of any other group become unknown.

    The resamples are the same ones, so models that were paired stay paired.
    """
    others = [code for code in range(len(model.counts.actual)) if code not in (*first, *second)]

    def merge(table: np.ndarray) -> np.ndarray:
        sets = [table[..., list(codes), :].sum(axis=-2) for codes in (first, second, others)]
        return np.stack(sets, axis=-2)

    return model._replace(counts=Counts(*map(merge, model.counts)), draws=Counts(*map(merge, model.draws)))


def average_gaps(rates: np.ndarray) -> np.ndarray:
    """Return mean_c |r[c, 0] - r[c, 1]| from rates [..., classes, 2]."""
    return _average_present(_measure_gaps(rates))


def average_odds_gaps(rates: np.ndarray) -> np.ndarray:
    """Return Eodd from each class's recall and then each class's specificity, as |d FPR| = |d TNR|."""
    in_recall, in_specificity = np.split(_measure_gaps(rates), 2, axis=-1)
    return _average_present((in_recall + in_specificity) / 2)


def _measure_gaps(rates: np.ndarray) -> np.ndarray:
    if rates.shape[-1] != 2:
        raise ValueError("Eopp0, Eopp1 and Eodd compare two groups: call merge_into_sets first.")
    return np.abs(rates[..., 0] - rates[..., 1])


def _average_present(gaps: np.ndarray) -> np.ndarray:
    present = ~np.isnan(gaps)
    return divide(np.where(present, gaps, 0).sum(axis=-1), present.sum(axis=-1))


OPPORTUNITY_STATISTICS = {
    "eopp0": Statistic(specificities, average_gaps, "gap"),
    "eopp1": Statistic(recalls, average_gaps, "gap"),
    "eodd": Statistic(odds, average_odds_gaps, "gap"),
}
