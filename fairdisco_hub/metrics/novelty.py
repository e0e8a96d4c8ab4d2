"""How far a picture's representation lies from those of the training photographs."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FLAGGED = 0.02
"""The share of unseen photographs of the training kind that lies beyond the limit, on average. Photographs
from elsewhere do so about twice as often, and must still stay under 5%."""
FEWEST_HELD_OUT = 33
_FEWEST_IN_A_PART = 40
_MOST_AXES = 64
_ROWS_AN_AXIS = 4


class Cloud(NamedTuple):
    """A Gaussian with a few long axes, and one variance for all other directions (probabilistic PCA)."""

    centre: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    def distances(self, z: np.ndarray) -> np.ndarray:
        """Give the Mahalanobis distance of each row's direction."""
        offsets = _normalise(z) - self.centre
        along = offsets @ self.axes.T
        rest = np.square(offsets - along @ self.axes).sum(axis=1)
        return np.sqrt((along**2 / self.variances[:-1]).sum(axis=1) + rest / self.variances[-1])


def _normalise(z: np.ndarray) -> np.ndarray:
    """Drop the lengths, with which the darkest skin type was flagged twice as often as the others."""
    return z / np.maximum(np.linalg.norm(z.astype(float), axis=1, keepdims=True), 1e-30)


def fit_cloud(z: np.ndarray, groups: np.ndarray) -> Cloud:
    """Every group weighs the same, so that a rare skin type is no stranger than a common one."""
    from sklearn.utils.extmath import randomized_svd  # Slow to import, and prediction does not need it.

    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = 1 / (sizes[members] * len(sizes))
    z = _normalise(z)
    centre = weights @ z
    offsets = (z - centre) * np.sqrt(weights)[:, None]
    count = max(1, min(_MOST_AXES, len(z) // _ROWS_AN_AXIS, z.shape[1] // 2))
    _, lengths, axes = randomized_svd(offsets, count, random_state=0)
    total = np.square(offsets).sum()
    rest = (total - np.square(lengths).sum()) / max(z.shape[1] - count, 1)
    return Cloud(centre, axes, np.maximum([*lengths**2, rest], 1e-12))


def find_limit(distances: np.ndarray) -> float:
    """Find the held-out distance that a new one exceeds with chance at most `FLAGGED` (split conformal).

    Of too few distances for that, it is the largest.
    """
    return float(np.sort(distances)[min(math.ceil((len(distances) + 1) * (1 - FLAGGED)), len(distances)) - 1])


def find_limit_for_parts(distances: np.ndarray, parts: Iterable[np.ndarray]) -> float:
    """Find a limit that holds over all rows, and in each part that has enough. `parts` list their rows."""
    apart = [np.sort(distances[rows]) for rows in parts if len(rows) >= _FEWEST_IN_A_PART]
    # Never a part's largest: one picture there that shows no skin would let all such pictures pass.
    return max([find_limit(distances), *(min(find_limit(own), float(own[-2])) for own in apart)])
