"""Exact copies by digest and near-copies by embedding, as the pairs of a `duplicates.csv`.

The embedding gives each image its nearest neighbours. A neighbour is a near-copy if it is very near (the
same lesion photographed again, or a look-alike), or if it lines up with a window of the image (a crop).
"""

import numpy as np
import pandas as pd

from fairdisco_hub.duplicates import alignment
from fairdisco_hub.duplicates.embedding import WholePicture, embed
from fairdisco_hub.images.cache import ImageCache, on_every_core

NEIGHBOURS = 10
LEAST_COSINE = 0.94
LEAST_ALIGNMENT = 0.85
COLUMNS = ["a", "b", "cosine", "alignment", "match", "labels_differ", "groups_differ"]
COLUMNS += ["label_a", "label_b", "group_a", "group_b"]


def find_duplicates(
    rows: pd.DataFrame, *, exact_only: bool = False, device: str | None = None
) -> pd.DataFrame:
    """The pairs among a source's readable images, nearest first.

    Identical files are each paired with the first of them, which stands for them among the near-copies.
    """
    cache = ImageCache(None if exact_only else WholePicture())
    rows = rows[rows["path"].notna()].sort_values("id")
    rows = rows.assign(content=[image.content for image in cache.fill(rows["path"].tolist())])
    rows = rows[rows["content"] != ""].reset_index(drop=True)
    first = rows.index.to_series().groupby(rows["content"]).transform("first").to_numpy()
    copies, originals = np.flatnonzero(first != rows.index), np.unique(first)
    found = [
        pd.DataFrame({"a": first[copies], "b": copies, "cosine": 1.0, "alignment": 1.0, "match": "exact"})
    ]
    if not exact_only and len(originals) > 1:
        near = _near_copies(cache, rows["content"][originals].tolist(), device)
        found.append(near.assign(a=originals[near["a"]], b=originals[near["b"]], match="model-labelled"))
    pairs = pd.concat(found).round(3).sort_values("cosine", ascending=False, kind="stable", ignore_index=True)
    for side in "ab":
        named = rows.iloc[pairs[side]].reset_index(drop=True)
        pairs[[side, f"label_{side}", f"group_{side}"]] = named[["id", "label", "group"]]
    both_known = pairs["group_a"].notna() & pairs["group_b"].notna()
    pairs["labels_differ"] = pairs["label_a"] != pairs["label_b"]
    pairs["groups_differ"] = both_known & (pairs["group_a"] != pairs["group_b"])
    return pairs[COLUMNS]


def nearest(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions and cosines, each [n, count], of the nearest others of unit `vectors` [n, d].

    scikit-learn takes the distances a block at a time, so memory does not grow with n squared.
    """
    from sklearn.neighbors import NearestNeighbors  # Here, since every `fairdisco data` imports this file.

    distances, positions = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(vectors).kneighbors()
    return positions, 1 - distances.astype(float) ** 2 / 2


def _near_copies(cache: ImageCache, contents: list[str], device: str | None) -> pd.DataFrame:
    """Columns `a` < `b` (positions in `contents`), `cosine` and `alignment`."""
    neighbours, cosines = nearest(embed(cache, contents, device), min(NEIGHBOURS, len(contents) - 1))
    images = np.arange(len(contents)).repeat(neighbours.shape[1])
    links = pd.DataFrame({"a": images, "b": neighbours.ravel(), "cosine": cosines.ravel()})
    # Either may be the crop, so every link is tried both ways.
    links = pd.concat([links, links.rename(columns={"a": "b", "b": "a"})])
    links = links.drop_duplicates(["a", "b"]).sort_values("a", ignore_index=True)
    partners = np.split(links["b"].to_numpy(), np.flatnonzero(np.diff(links["a"])) + 1)
    wholes = np.array([alignment.whole_pattern(cache.read([content])[0]) for content in contents])

    def align(image: int) -> np.ndarray:
        return alignment.best_correlations(cache.read([contents[image]])[0], wholes[partners[image]])

    links["alignment"] = np.concatenate(
        list(on_every_core("Aligning", align, range(len(contents)))), dtype=float
    )
    links[["a", "b"]] = np.sort(links[["a", "b"]], axis=1)
    pairs = links.groupby(["a", "b"], as_index=False).max()
    return pairs[(pairs["cosine"] > LEAST_COSINE) | (pairs["alignment"] > LEAST_ALIGNMENT)]
