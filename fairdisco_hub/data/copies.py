"""Copies of one photograph, found with no model: identical files, and re-saved or resized ones."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fairdisco_hub.images import fingerprints
from fairdisco_hub.images.cache import ImageCache, on_every_core
from fairdisco_hub.images.hashing import MOST_FLIPPED_BITS, look_of

_NEIGHBOURS = 3
_MOST_FLIPPED_OF_64 = 12
_SIDE = 16
# Among millions of pairs, looks agree by chance. A copy also has nearly the same thumbnail.
_MOST_DIFFERENCE = 4.0


def find_copies(contents: Sequence[str], cache: ImageCache) -> pd.DataFrame:
    """Pair the positions `a` < `b` in `contents` that show one photograph, and say which are `exact`.

    The pairs join every set of copies, and need not list each two of a set. `cache` must have been filled
    with these contents. The sets depend neither on its scaler nor on the order of the contents.
    """
    distinct, first, which = np.unique(np.array(contents, dtype=str), return_index=True, return_inverse=True)
    identical = np.column_stack([first[which], np.arange(len(which))])
    identical = identical[identical[:, 0] != identical[:, 1]]
    thumbnails, owners = cache.read_thumbnails(distinct.tolist())
    points = fingerprints.locate(thumbnails)
    shown = ~fingerprints.is_blank(points)
    alike = np.sort(first[owners[shown]][_pair_near_points(points[shown])], axis=1)
    alike = np.unique(alike[alike[:, 0] != alike[:, 1]], axis=0)
    pairs = pd.DataFrame(np.vstack([identical, alike]), columns=["a", "b"])
    pairs["exact"] = pairs.index < len(identical)
    return pairs.sort_values(["a", "b"], ignore_index=True)


def _pair_near_points(points: np.ndarray) -> np.ndarray:
    """Confirm each candidate by its distance, unless earlier pairs have joined the two already."""
    count = len(points)
    pairs, sets = np.empty((0, 2), dtype=int), np.arange(count)
    for one, other in _propose_pairs(fingerprints.take_fingerprints(points)):
        apart = sets[one] != sets[other]
        one, other = one[apart], other[apart]
        near = np.linalg.norm(points[one] - points[other], axis=1) <= fingerprints.COPY_DISTANCE
        if near.any():
            pairs = np.vstack([pairs, np.column_stack([one[near], other[near]])])
            links = coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
            _, sets = connected_components(links, directed=False)
    return pairs


def _propose_pairs(hashes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sort the fingerprints from each of their bytes in turn, and propose neighbours that are much alike.

    Copies share long runs of bits, so some order puts them side by side. A picture gets a fixed number of
    candidates, however many resemble it.
    """
    wrapped = np.hstack([hashes, hashes[:, :8]])
    for start in range(hashes.shape[1]):
        keys = wrapped[:, start : start + 8].copy().view(">u8").ravel().astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for step in range(1, _NEIGHBOURS + 1):
            alike = np.flatnonzero(np.bitwise_count(keys[:-step] ^ keys[step:]) <= _MOST_FLIPPED_OF_64)
            yield order[alike], order[alike + step]


def copies_across(rows: pd.DataFrame, cache: ImageCache) -> pd.DataFrame:
    """Pairs of positions `a` and `b` in `rows` (`dataset`, `content`), and whether each is `exact`."""
    contents = rows["content"].to_numpy()

    def describe(content: str) -> tuple[int, np.ndarray]:
        pixels = cache.read([content])[0]
        thumbnail = Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BOX)
        return int(look_of(pixels), 16), np.asarray(thumbnail, dtype=np.int16).ravel()

    described = list(on_every_core("Looking for copies", describe, contents.tolist()))
    looks = np.array([look for look, _ in described], dtype=np.uint64)
    thumbnails = np.array([thumbnail for _, thumbnail in described])
    pairs = []
    for one, other in combinations(rows.groupby("dataset", sort=False).indices.values(), 2):
        other_looks = looks[other]
        for a in one:
            near = other[np.bitwise_count(other_looks ^ looks[a]) <= MOST_FLIPPED_BITS]
            if len(near):
                same = np.abs(thumbnails[near] - thumbnails[a]).mean(axis=1) <= _MOST_DIFFERENCE
                pairs += [(a, b, contents[a] == contents[b]) for b in near[same]]
    return pd.DataFrame(pairs, columns=["a", "b", "exact"]).astype({"a": int, "b": int, "exact": bool})


def on_copies(rows: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    """A note for each two datasets whose copies lie in different splits."""
    one, other = (rows.iloc[pairs[side]].reset_index(drop=True) for side in "ab")
    crossing = pairs.assign(one=one["dataset"], other=other["dataset"])[one["split"] != other["split"]]
    return [
        f"Pairs of copies in {first} and {second} that cross the split: {len(found):,} "
        f"({found['exact'].sum():,} of identical files; the rest look the same). Scores may be too high."
        for (first, second), found in crossing.groupby(["one", "other"])
    ]
