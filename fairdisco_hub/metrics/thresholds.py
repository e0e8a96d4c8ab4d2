"""The highest threshold that keeps a sensitivity. A row is called positive when its score reaches it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom


def count_allowed_misses(positives: int, sensitivity: float, confidence: float | None = None) -> int:
    """Count the positives that may score below the threshold; -1 if there are too few to set one.

    With a confidence, this is a tolerance bound (Wilks). The k+1-th lowest of n scores has a true
    sensitivity below s only if at most k fall in the lowest 1 - s of their distribution, and the
    chance of that is P(Binomial(n, 1 - s) <= k), whatever the distribution.
    """
    # The slack keeps 10 * (1 - 0.9) from rounding down to 0.
    observed = min(math.floor(positives * (1 - sensitivity) + 1e-9), positives - 1)
    if confidence is None:
        return observed
    risks = binom.cdf(np.arange(observed + 1), positives, 1 - sensitivity)
    return int((risks <= 1 - confidence).sum()) - 1


def count_positives_needed(sensitivity: float, confidence: float | None) -> int:
    """Count the fewest positives that can bound a sensitivity s: the least n with s^n <= 1 - confidence.

    With no confidence, they are the fewest of which one may be missed, but at least 5. A sensitivity of 1
    then takes as many as 0.99.
    """
    if confidence is None:
        return max(5, math.ceil(1 / ((1 - sensitivity) or 0.01) - 1e-9))
    estimate = max(1, math.floor(math.log(1 - confidence) / math.log(sensitivity)))
    return estimate if count_allowed_misses(estimate, sensitivity, confidence) >= 0 else estimate + 1


def find_lowest_kept(
    positive_scores: np.ndarray, sensitivity: float, confidence: float | None = None
) -> float:
    """Find the lowest score that must still be called positive."""
    misses = count_allowed_misses(len(positive_scores), sensitivity, confidence)
    if misses < 0:
        raise ValueError(f"{len(positive_scores)} positives are too few")
    return float(np.sort(positive_scores)[misses])


def take_lowest_of_each(scores: np.ndarray, patients: Sequence[object] | np.ndarray) -> np.ndarray:
    """Take one score a patient, since a bound needs independent rows. The lowest errs on the safe side."""
    return pd.Series(scores, dtype=float).groupby(np.asarray(patients)).min().to_numpy()


def choose_threshold_under(kept: float, scores: np.ndarray) -> float:
    """Choose a short decimal about halfway from `kept` to the next lower score, which calls the same rows.

    A threshold equal to a score would lose that row to the last bit of another machine's arithmetic.
    """
    below = float(scores[scores < kept].max(initial=0))
    middle, room = (below + kept) / 2, (kept - below) / 4
    for digits in range(1, 18):
        short = float(f"{middle:.{digits}g}")
        if abs(short - middle) <= room and below < short <= kept:
            return short
    return kept


class Pair(NamedTuple):
    """Two thresholds. A row is flagged when either of its scores reaches its own."""

    cancer: float
    melanoma: float


class Quota:
    """Some cases, of whose patients at most `misses` may be missed.

    `scores` is [cases, 2], in the order of a `Pair`. A patient is missed if any of their rows is.
    """

    def __init__(self, scores: np.ndarray, patients: np.ndarray, misses: int) -> None:
        order = np.argsort(patients, kind="stable")
        self.scores, self._misses = scores[order], misses
        self._starts = np.unique(patients[order], return_index=True)[1]

    def find_highest_melanoma_threshold(self, cancer: float) -> float:
        """Find the highest that meets the quota beside the threshold `cancer`; infinite if none is needed."""
        needed = np.where(self.scores[:, 0] >= cancer, np.inf, self.scores[:, 1])
        return float(np.partition(np.minimum.reduceat(needed, self._starts), self._misses)[self._misses])


SEARCH_RISK = 2
"""A pair that was searched for fits its cases' luck, and fails its bound more often than one threshold would.
So its risk is divided by this. The figure comes from simulation, and is no theorem."""
_MOST_CANDIDATES = 200


def list_cancer_thresholds(quotas: Sequence[Quota]) -> np.ndarray:
    """List the thresholds to try: the cases' scores, thinned evenly, from the highest that suffices alone."""
    scores = np.unique(np.concatenate([quota.scores[:, 0] for quota in quotas]))

    def needs_help(cancer: float) -> bool:
        return any(quota.find_highest_melanoma_threshold(cancer) < np.inf for quota in quotas)

    scores = scores[max(bisect_left(scores, True, key=needs_help) - 1, 0) :]
    # Closer together at the low end, where the best pair usually lies.
    places = np.linspace(0, 1, _MOST_CANDIDATES) ** 2 * (len(scores) - 1)
    return scores[np.unique(places.round().astype(int))]


def find_best_pair(
    quotas: Sequence[Quota],
    negatives: Sequence[np.ndarray],
    candidates: np.ndarray,
    floor: Pair | None = None,
    ceiling: Pair | None = None,
) -> Pair:
    """Find the pair that meets every quota with the best mean specificity; of equals, the lowest.

    Args:
        negatives: The scores [rows, 2] of each dataset's other rows.
        candidates: The thresholds for cancer to try.
        floor: A pair for a higher sensitivity. The result flags no row that this does not.
        ceiling: A pair for a lower sensitivity. The result flags every row that this does.
    """
    low, high = floor or Pair(0, 0), ceiling or Pair(1, 1)
    pairs = [floor] if floor else []
    for cancer in np.unique(np.clip([*candidates, *(floor or ())[:1]], low.cancer, high.cancer)).tolist():
        # A melanoma is a cancer, so a threshold for it above that for cancer would change nothing.
        melanoma = min(
            cancer, high.melanoma, *(one.find_highest_melanoma_threshold(cancer) for one in quotas)
        )
        if melanoma >= low.melanoma:
            pairs.append(Pair(cancer, melanoma))

    def sum_specificities(pair: Pair) -> float:
        cleared = (
            (rows[:, 0] < pair.cancer) & (rows[:, 1] < pair.melanoma) for rows in negatives if len(rows)
        )
        return float(sum(map(np.mean, cleared)))

    return max(pairs, key=sum_specificities)
