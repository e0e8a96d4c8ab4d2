"""Copies of one photograph in two datasets, found with no model: by digest, and by look."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from PIL import Image

from fairdisco_hub.images.cache import ImageCache, on_every_core
from fairdisco_hub.images.hashing import MOST_FLIPPED_BITS, look_of

_SIDE = 16
# Among millions of pairs, looks agree by chance. A copy also has nearly the same thumbnail.
_MOST_DIFFERENCE = 4.0


def find_copies(contents: Sequence[str], cache: ImageCache) -> pd.DataFrame:
    """Pair the positions `a` < `b` in `contents` that show one photograph, and say which are `exact`.

    The pairs join every set of copies, and need not list each two of a set.
    """
    first = pd.Series(range(len(contents))).groupby(list(contents)).transform("first")
    pairs = pd.DataFrame({"a": first, "b": first.index, "exact": True})
    return pairs[pairs["a"] != pairs["b"]]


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
