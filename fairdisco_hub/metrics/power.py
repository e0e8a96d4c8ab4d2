"""What a test set can show of a gap in sensitivity, by the normal approximation for two proportions."""

import math

import numpy as np
from scipy.special import ndtri

from fairdisco_hub.metrics.intervals import TAIL

POWER = 0.8
DEFAULT_GAP = 0.1


def cases_needed(sensitivity: float, gap: float) -> int | None:
    """Independent positive cases in each of two groups, to tell `sensitivity` from `gap` less."""
    if gap > sensitivity:
        return None
    return math.ceil((float(_gap_needed(sensitivity, np.array(gap), 1, 1, TAIL)) / gap) ** 2)


def detectable_gaps(sensitivity: float, sizes: np.ndarray) -> list[float | None]:
    """For each group, the smallest shortfall from the others' `sensitivity` that the audit's test would find.

    That test looks at every group and is exact, hence the shared level and the continuity correction.
    """
    tail = TAIL / len(sizes) if len(sizes) > 2 else TAIL
    gaps = np.arange(1, int(sensitivity * 1000) + 1) / 1000
    smallest: list[float | None] = []
    for own, rest in zip(sizes, sizes.sum() - sizes, strict=True):
        shown = gaps[gaps - (1 / own + 1 / rest) / 2 >= _gap_needed(sensitivity, gaps, own, rest, tail)]
        smallest.append(float(shown[0]) if len(shown) else None)
    return smallest


def _gap_needed(sensitivity: float, gap: np.ndarray, own: float, rest: float, tail: float) -> np.ndarray:
    """The test's critical difference, plus the margin that the observed one keeps with chance `POWER`."""
    lower = np.maximum(sensitivity - gap, 0)
    pooled = (own * lower + rest * sensitivity) / (own + rest)
    if_equal = np.sqrt(pooled * (1 - pooled) * (1 / own + 1 / rest))
    if_apart = np.sqrt(lower * (1 - lower) / own + sensitivity * (1 - sensitivity) / rest)
    return ndtri(1 - tail) * if_equal + ndtri(POWER) * if_apart
