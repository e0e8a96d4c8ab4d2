"""Exact copies by digest and near-copies by embedding, as the pairs of a `duplicates.csv`."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.data.cache import ImageCache
from fairdisco_hub.data.embedding import WholePicture, embed
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import write_file
from fairdisco_hub.tables import spreadsheet_text

THRESHOLD = 0.94
COLUMNS = (
    "a",
    "b",
    "cosine",
    "match",
    "labels_differ",
    "groups_differ",
    "label_a",
    "label_b",
    "group_a",
    "group_b",
)
_TILE = 4096


def find_duplicates(rows: pd.DataFrame, threshold: float = THRESHOLD) -> pd.DataFrame:
    """The pairs among a source's readable images, nearest first. At `threshold` 1, exact copies alone.

    Identical files are each paired with the first of them, which stands for them among the near-copies.
    """
    cache = ImageCache(WholePicture() if threshold < 1 else None)
    rows = rows[rows["path"].notna()].sort_values("id")
    rows = rows.assign(content=[image.content for image in cache.fill(rows["path"].tolist())])
    rows = rows[rows["content"] != ""].reset_index(drop=True)
    first = rows.index.to_series().groupby(rows["content"]).transform("first").to_numpy()
    copies, originals = np.flatnonzero(first != rows.index), np.unique(first)
    found = [_pairs(rows, first[copies], copies, np.ones(len(copies)), "exact")]
    if threshold < 1:
        one, other, cosines = near_pairs(embed(cache, rows["content"][originals].tolist()), threshold)
        found.append(_pairs(rows, originals[one], originals[other], cosines, "model-labelled"))
    return pd.concat(found).sort_values(["cosine", "match", "a", "b"], ascending=[False, True, True, True])


def near_pairs(vectors: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(i, j, cosine) with i < j of the unit `vectors` [n, d] whose cosine is above `threshold`.

    The n x n cosines are taken one tile at a time, so memory does not grow with n squared.
    """
    found = [(np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros(0))]
    count = 0
    for top in range(0, len(vectors), _TILE):
        for left in range(top, len(vectors), _TILE):
            cosines = vectors[top : top + _TILE] @ vectors[left : left + _TILE].T
            near = np.triu(cosines > threshold, 1) if left == top else cosines > threshold
            count += int(np.count_nonzero(near))
            if count > limits.DUPLICATE_PAIRS:
                raise FairDiscoError(
                    f"Over {limits.DUPLICATE_PAIRS:,} pairs of images have a cosine above {threshold}, which is "
                    "the limit. These images all look alike to the model: raise --duplicate-threshold."
                )
            one, other = np.nonzero(near)
            found.append((one + top, other + left, cosines[one, other]))
    one, other, cosines = map(np.concatenate, zip(*found, strict=True))
    return one, other, cosines


def check_replaceable(path: Path) -> None:
    """Only an earlier search's file is written over."""
    header = ",".join(COLUMNS).encode()
    if path.exists() and not (path.is_file() and _start(path, len(header)) in (header, b"")):
        raise FairDiscoError(
            f"{path} exists and is not from an earlier search. Give another file, or remove it."
        )


def write_duplicates(pairs: pd.DataFrame, path: Path) -> None:
    cells = pairs.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    write_file(path, cells.to_csv(index=False, float_format="%.3f", lineterminator="\n"))


def _start(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _pairs(
    rows: pd.DataFrame, one: np.ndarray, other: np.ndarray, cosines: np.ndarray, match: str
) -> pd.DataFrame:
    a, b = (rows.iloc[positions].reset_index(drop=True) for positions in (one, other))
    groups_differ = (a["group"] != b["group"]) & a["group"].notna() & b["group"].notna()
    values = (a["id"], b["id"], cosines.round(3), match, a["label"] != b["label"], groups_differ)
    values += (a["label"], b["label"], a["group"], b["group"])
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))
