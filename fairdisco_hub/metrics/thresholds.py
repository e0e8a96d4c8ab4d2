"""The highest threshold that keeps a sensitivity. A row is called positive when its score reaches it."""

import math
from collections.abc import Sequence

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
