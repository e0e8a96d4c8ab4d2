"""Copies of one photograph, found with no model: identical files, and re-saved or resized ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.images.hashing import COPY_DISTANCE, take_fingerprints

_NEIGHBOURS = 3
_BATCH = 512
# Copies at the greatest distance differ in 41 bits on average.
_MOST_FLIPPED = 56
_MOST_FLIPPED_OF_64 = 12


def find_copies(contents: Sequence[str], cache: ImageCache) -> pd.DataFrame:
    """Pair the positions `a` < `b` in `contents` that show one photograph, and say which are `exact`.

    The pairs join every set of copies, and need not list each two of a set. `cache` must have been filled
    with these contents. The sets depend neither on its scaler nor on the order of the contents.
    """
    distinct, first, which = np.unique(np.array(contents, dtype=str), return_index=True, return_inverse=True)
    identical = np.column_stack([first[which], np.arange(len(which))])
    identical = identical[identical[:, 0] != identical[:, 1]]
    points, owners = cache.read_points(distinct.tolist())
    alike = np.sort(first[owners][_pair_near_points(points)], axis=1)
    alike = np.unique(alike[alike[:, 0] != alike[:, 1]], axis=0)
    pairs = pd.DataFrame(np.vstack([identical, alike]), columns=["a", "b"])
    pairs["exact"] = pairs.index < len(identical)
    return pairs.sort_values(["a", "b"], ignore_index=True)


def _pair_near_points(points: np.ndarray) -> np.ndarray:
    """Confirm each candidate by its distance, unless earlier pairs have joined the two already."""
    count = len(points)
    pairs, sets = np.empty((0, 2), dtype=int), np.arange(count)
    for one, other in _propose_pairs(take_fingerprints(points)):
        apart = sets[one] != sets[other]
        one, other = one[apart], other[apart]
        near = _are_near(points, one, other)
        if near.any():
            pairs = np.vstack([pairs, np.column_stack([one[near], other[near]])])
            links = coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
            _, sets = connected_components(links, directed=False)
    return pairs


def _are_near(points: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    near = np.empty(len(one), dtype=bool)
    for start in range(0, len(one), _BATCH):
        batch = slice(start, start + _BATCH)
        steps = points[one[batch]] - points[other[batch]]
        near[batch] = np.vecdot(steps, steps) <= COPY_DISTANCE**2
    return near


def _propose_pairs(hashes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sort the fingerprints from each of their bytes in turn, and propose neighbours that are much alike.

    Copies share long runs of bits, so some order puts them side by side. A picture gets a fixed number of
    candidates, however many resemble it.
    """
    wrapped, words = np.hstack([hashes, hashes[:, :8]]), hashes.view(np.uint64)
    for start in range(hashes.shape[1]):
        keys = wrapped[:, start : start + 8].copy().view(">u8").ravel().astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for step in range(1, _NEIGHBOURS + 1):
            alike = np.flatnonzero(np.bitwise_count(keys[:-step] ^ keys[step:]) <= _MOST_FLIPPED_OF_64)
            one, other = order[alike], order[alike + step]
            flipped = np.bitwise_count(words.take(one, axis=0) ^ words.take(other, axis=0)).sum(axis=1)
            yield one[flipped <= _MOST_FLIPPED], other[flipped <= _MOST_FLIPPED]
