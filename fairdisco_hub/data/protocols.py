"""The rules that put each row in `train`, `validation` or `test`, and the digest that names a test set.

They work on the table alone, before any image is looked for. Apart from the `paper-*` protocols they
use no random generator, so a split depends neither on the order of the rows nor on a library's version.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.settings import FOLDS, TRAINING_BANDS
from fairdisco_hub.tables import band_of, label_key

# A row that a protocol leaves out has its reason in place of a split.
ONE_SIDED = "condition on one side only"
REACHES_TEST = "patient or duplicate on the test side"
REACHES_VALIDATION = "patient or duplicate on the validation side"


def digest_rows(ids: Iterable[object], labels: Iterable[object], groups: Iterable[object]) -> str:
    """Take the SHA-256 of the rows, whatever their order and however the labels are spelt."""
    key = cache(label_key)
    rows = sorted(
        (str(name), key(label), key(group)) for name, label, group in zip(ids, labels, groups, strict=True)
    )
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def find_clusters(ids: Iterable[str], pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Name each id's cluster by the least id that a chain of pairs joins it to."""
    ids, ends = list(ids), [name for pair in pairs for name in pair]
    codes, names = pd.factorize(np.array([*ids, *ends], dtype=object), sort=True)
    edges = codes[len(ids) :].reshape(-1, 2).T
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(names), len(names)))
    _, components = connected_components(graph, directed=False)
    _, least = np.unique(components, return_index=True)
    return names[least[components[codes[: len(ids)]]]].tolist()


def link(ids: pd.Series, *keys: pd.Series) -> list[tuple[str, str]]:
    """Pair each id with the first that has the same value under one of `keys`. A blank pairs nothing."""
    first: dict[tuple[int, str], str] = {}
    return [
        (first.setdefault((number, key), name), name)
        for number, column in enumerate(keys)
        for name, key in zip(ids.tolist(), column.tolist(), strict=True)
        if key
    ]


def assign(rows: pd.DataFrame, protocol: str, fold: int = 0, *, stratify_paper: bool = True) -> np.ndarray:
    """Give each row its split, or the reason that it has none.

    `rows` has the columns `id`, `group` (unknown is dealt as one more), `stratum` (the class to balance),
    `condition` (the finest label) and `unit` (equal for rows that must stay on one side).
    """
    if protocol == "all":
        return np.full(len(rows), "test", dtype=object)
    if protocol == "in-domain":
        return rotate(*deal_folds(rows), fold)
    if protocol == "paper-in-domain":
        return _split_as_paper(rows, stratify_paper)
    return _split_by_band(rows, protocol)


def deal_folds(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Give each row the fold that tests it, and the fold that validates on it (-1 for none).

    Half of each fifth validates the fold before it, which makes 70/10/20.
    """
    tested = deal(rows, FOLDS)
    validated = np.full(len(rows), -1)
    for fold in range(FOLDS):
        fifth = np.flatnonzero(tested == fold)
        validated[fifth[deal(rows.iloc[fifth], 2) == 0]] = (fold - 1) % FOLDS
    return tested, validated


def rotate(tested: np.ndarray, validated: np.ndarray, fold: int) -> np.ndarray:
    return np.select([tested == fold, validated == fold], ["test", "validation"], "train").astype(object)


def hold_out_validation(rows: pd.DataFrame, splits: np.ndarray) -> np.ndarray:
    """Move an eighth of the training rows to validation: the in-domain protocol's 10 to 70."""
    training = np.flatnonzero(splits == "train")
    moved = splits.copy()
    moved[training[deal(rows.iloc[training], 8) == 1]] = "validation"  # Part 0 gets the largest unit.
    return moved


def keep_apart(rows: pd.DataFrame, splits: np.ndarray) -> np.ndarray:
    """Of a unit in several splits, keep the test rows, or else the validation rows. No row moves."""
    kept = splits.copy()
    for side, reason in (("test", REACHES_TEST), ("validation", REACHES_VALIDATION)):
        reaches = rows["unit"].isin(rows["unit"][kept == side]).to_numpy()
        kept[reaches & (kept != side) & ((kept == "train") | (kept == "validation"))] = reason
    return kept


def deal(rows: pd.DataFrame, parts: int) -> np.ndarray:
    """Deal whole units into parts that are alike in class and group.

    Large units go first, then cell by cell in the order of the SHA-256 of their least id. Each goes to the
    part that has fewest rows of its class-by-group cells; ties go to the smallest part, then the first.
    """
    key = cache(label_key)
    ids = rows["id"].tolist()
    cells = [
        (key(label), key(group))
        for label, group in zip(rows["stratum"].tolist(), rows["group"].tolist(), strict=True)
    ]
    units = defaultdict(list)
    for position, unit in enumerate(rows["unit"].tolist()):
        units[unit].append(position)

    def turn(unit: list[int]) -> tuple[int, tuple[str, str], bytes]:
        first = min(unit, key=ids.__getitem__)
        return -len(unit), cells[first], hashlib.sha256(ids[first].encode()).digest()

    held: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * parts)
    sizes = [0] * parts
    dealt = [0] * len(ids)
    for unit in sorted(units.values(), key=turn):
        crowding = map(sum, zip(*(held[cells[position]] for position in unit), strict=True))
        *_, part = min(zip(crowding, sizes, range(parts), strict=True))
        sizes[part] += len(unit)
        for position in unit:
            held[cells[position]][part] += 1
            dealt[position] = part
    return np.array(dealt, dtype=int)


def _split_as_paper(rows: pd.DataFrame, stratify: bool) -> np.ndarray:
    from sklearn.model_selection import train_test_split

    conditions = rows["condition"].tolist()
    try:
        _, test = train_test_split(
            np.arange(len(rows)), test_size=0.2, random_state=64, stratify=conditions if stratify else None
        )
    except ValueError as error:
        rarest = [f"{name} ({count})" for name, count in Counter(conditions).most_common()[::-1]]
        raise FairDiscoError(
            "paper-in-domain needs two rows of every condition, and a test fifth with room for each. "
            f"The rarest are {listing(rarest, 3)}. Use --protocol in-domain."
        ) from error
    splits = np.full(len(rows), "train", dtype=object)
    splits[test] = "test"
    return splits


def _split_by_band(rows: pd.DataFrame, protocol: str) -> np.ndarray:
    bands = {group: band_of(group) for group in sorted(set(rows["group"]))}
    if None in bands.values():
        raise FairDiscoError(
            f"{protocol} splits by skin type, and the groups are {listing(bands)}. "
            "Name a column of skin types with --group-column, or use --protocol in-domain."
        )
    training = (rows["group"].map(bands) == TRAINING_BANDS[protocol[-1]]).to_numpy()
    splits = np.where(training, "train", "test").astype(object)
    shared = set(rows["condition"][training]) & set(rows["condition"][~training])
    splits[~rows["condition"].isin(shared).to_numpy()] = ONE_SIDED
    if protocol.startswith("paper-"):
        return splits
    return hold_out_validation(rows, keep_apart(rows, splits))
