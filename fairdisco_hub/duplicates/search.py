"""Exact copies by digest and near-copies by embedding, as the pairs of a `duplicates.csv`.

The embedding gives each image its nearest neighbours. A neighbour is a near-copy if it is very near (the
same lesion photographed again, or a look-alike), or if it lines up with a window of the image (a crop).
"""

from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub.duplicates import alignment
from fairdisco_hub.duplicates.embedding import WholePicture, embed
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import write_file
from fairdisco_hub.images.cache import ImageCache, on_every_core
from fairdisco_hub.tables import spreadsheet_text

NEIGHBOURS = 10
LEAST_COSINE = 0.94
LEAST_ALIGNMENT = 0.85
COLUMNS = ["a", "b", "cosine", "alignment", "match", "labels_differ", "groups_differ"]
COLUMNS += ["label_a", "label_b", "group_a", "group_b"]
_COSINES_AT_ONCE = 2**25


def find_duplicates(rows: pd.DataFrame, *, exact_only: bool = False) -> pd.DataFrame:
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
        near = _near_copies(cache, rows["content"][originals].tolist())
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

    The n x n cosines are taken a few rows at a time, so memory does not grow with n squared.
    """
    positions = np.empty((len(vectors), count), dtype=int)
    cosines = np.empty((len(vectors), count))
    step = max(1, _COSINES_AT_ONCE // len(vectors))
    for top in range(0, len(vectors), step):
        for row, block_row in enumerate(vectors[top : top + step] @ vectors.T, top):
            block_row[row] = -np.inf
            for rank in range(count):  # For so few, this is several times faster than a partition.
                positions[row, rank] = best = block_row.argmax()
                cosines[row, rank] = block_row[best]
                block_row[best] = -np.inf
    return positions, cosines


def check_replaceable(path: Path) -> None:
    """Only an earlier search's file is written over."""
    if path.exists():
        with path.open("rb") as file:
            if file.readline(1000).strip() not in (",".join(COLUMNS).encode(), b""):
                raise FairDiscoError(
                    f"{path} exists and is not from an earlier search. Give another name, or remove it."
                )


def write_duplicates(pairs: pd.DataFrame, path: Path) -> None:
    cells = pairs.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    write_file(path, cells.to_csv(index=False, lineterminator="\n"))


def _near_copies(cache: ImageCache, contents: list[str]) -> pd.DataFrame:
    """Columns `a` < `b` (positions in `contents`), `cosine` and `alignment`."""
    neighbours, cosines = nearest(embed(cache, contents), min(NEIGHBOURS, len(contents) - 1))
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
