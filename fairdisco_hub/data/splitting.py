"""A source's rows split by a protocol, a named split, a split file or the table's own column."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub.data import protocols
from fairdisco_hub.data.locating import file_stem
from fairdisco_hub.data.source import Source
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.data import UNKNOWN_GROUP
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.tables import Table, label_key, read_table

log = logging.getLogger(__name__)

NOT_IN_SPLIT = "not in the split"
SPLIT_ALIASES = ("split", "partition")
NAMED_SPLITS = {
    "fitz-third-v1": "The split fitz-third-v1 is a third of Fitzpatrick17k and no random sample of it. "
    "Results on it are not comparable with the paper's.",
}
"""Each is a file in `named_splits/` that never changes, with what every result on it must say."""

SPLIT_SPELLINGS = {
    "": NOT_IN_SPLIT,
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "validate", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass
class Splitting:
    rows: pd.DataFrame
    """The source's rows with `split` (or the reason for having none) and `cluster` (equal for duplicates)."""
    name: str | None = None
    has_folds: bool = False
    knows_duplicates: bool = False
    partial: bool = False
    notes: list[str] = field(default_factory=list)


def split_rows(source: Source, options: DataOptions) -> Splitting:
    rows = source.rows.copy()
    named = _read_named(options.split) if options.split in NAMED_SPLITS else None
    links = _links(named["id"], named["cluster"]) if named is not None else _duplicate_pairs(source)
    ids = rows["id"].tolist()
    rows["cluster"] = protocols.clusters(ids, links)
    rows["unit"] = (
        protocols.clusters(ids, links + _links(rows["id"], rows["patient"]))
        if "patient" in rows
        else rows["cluster"]
    )
    keeps_unknown = options.keep_unknown_groups and "out-domain" not in options.protocol
    known = rows if keeps_unknown else rows[rows["group"].notna()]
    if known.empty:
        raise FairDiscoError(
            f"No row of {source.about.name} has a known skin type. Name the column with --group-column, "
            "or keep such rows with --keep-unknown-groups under a protocol that needs no skin types."
        )

    result = Splitting(rows, has_folds=options.protocol == "in-domain")
    result.knows_duplicates = named is not None or source.duplicates is not None
    if named is not None:
        splits = _by_name(result, known, named, source, options)
    elif options.split is not None or "given" in rows:
        splits = _as_given(result, known, options)
    else:
        splits = protocols.assign(
            known, options.protocol, options.fold, stratify_paper=source.about.stratify_paper
        )
    rows["split"] = pd.Series(splits, index=known.index, dtype=object).reindex(
        rows.index, fill_value=UNKNOWN_GROUP
    )
    return result


def split_names(table: Table, column: str) -> pd.Series:
    text = table.text(column)
    names = text.map({value: SPLIT_SPELLINGS.get(label_key(value)) for value in text.unique()})
    table.refuse(
        names.isna(), column, "{value} is not a split. Write train, validation or test, or rename the column."
    )
    return names


def _read_named(name: str) -> pd.DataFrame:
    path = Path(__file__).with_name("named_splits") / f"{name}.csv"
    return pd.read_csv(path, comment="#", dtype={"id": str, "cluster": str}).fillna(
        {"cluster": "", "validates": -1}
    )


def _by_name(
    result: Splitting, known: pd.DataFrame, named: pd.DataFrame, source: Source, options: DataOptions
) -> np.ndarray:
    result.name, result.partial = options.split, True
    result.notes.append(NAMED_SPLITS[str(options.split)])
    _check_listed(result, known, named["id"])
    listed = named.set_index("id").reindex(known["id"])
    if options.protocol == "in-domain":
        splits = protocols.rotate(listed["fold"].to_numpy(), listed["validates"].to_numpy(), options.fold)
    else:
        # As everywhere, the rule sees the whole table, and its result is then reduced to these rows.
        splits = protocols.assign(known, options.protocol, stratify_paper=source.about.stratify_paper)
    splits[listed["fold"].isna().to_numpy()] = NOT_IN_SPLIT
    return splits


def _as_given(result: Splitting, known: pd.DataFrame, options: DataOptions) -> np.ndarray:
    result.name, result.has_folds = "split file" if options.split else "split column", False
    if options.split is not None and not Path(options.split).is_file():
        raise FairDiscoError(
            f"--split {options.split} is neither a file nor a named split ({listing(NAMED_SPLITS)})."
        )
    if options.protocol not in ("in-domain", "all"):
        raise FairDiscoError(
            f"A split file takes the place of the in-domain rule. Leave out --protocol {options.protocol}."
        )
    if options.fold:
        raise FairDiscoError(
            f"The {result.name} gives one split, with no folds. Leave out --fold, or remove it."
        )
    if options.split is None:
        given = known["given"]
    else:
        table = read_table(options.split, expected=("id", *SPLIT_ALIASES))
        id_column = table.require("id", ("id", "md5hash", "image_id", "image"), flag="")
        ids = _resolve(table.ids(id_column), result.rows)
        table.refuse_repeats(ids, id_column, "image")
        listed = split_names(table, table.require("split", SPLIT_ALIASES, flag="")).set_axis(ids)
        _check_listed(result, known, ids[(listed != NOT_IN_SPLIT).to_numpy()])
        given = known["id"].map(listed).fillna(NOT_IN_SPLIT)
    splits = given.to_numpy(dtype=object, copy=True)
    if options.protocol == "all":
        splits[splits != NOT_IN_SPLIT] = "test"
    if "validation" in splits or "train" not in splits:
        return splits
    result.notes.append(
        f"The {result.name} has no validation rows, so an eighth of its training rows validate."
    )
    return protocols.hold_out_validation(known, splits)


def _check_listed(result: Splitting, known: pd.DataFrame, ids: pd.Series) -> None:
    absent = int((~ids.isin(known["id"])).sum())
    if ids.empty:
        raise FairDiscoError(
            "The split file gives no row a split. Write train, validation or test beside each id."
        )
    if absent == len(ids):
        raise FairDiscoError(
            f"The split and the data have no id in common: the split has {listing(ids, 2)}, and the data "
            f"has {listing(known['id'], 2)}. Check that --split belongs to this dataset."
        )
    if absent:
        result.partial = True
        result.notes.append(
            f"{absent:,} of the split's {len(ids):,} ids have no row with a known group in the table."
        )


def _duplicate_pairs(source: Source) -> list[tuple[str, str]]:
    if source.duplicates is None:
        return []
    table = read_table(source.duplicates, expected=("a", "b"), may_be_empty=True)
    ends = []
    for name in "ab":
        column = table.require(repr(name), [name], flag="")
        ids = table.identifiers(column)
        table.refuse(ids == "", column, "the id is blank. Fill it in or remove the row.")
        ends.append(_resolve(ids, source.rows))
    strangers = ~(ends[0].isin(source.rows["id"]) & ends[1].isin(source.rows["id"]))
    if strangers.any():
        log.warning(
            "%s: %d of its %d pairs name an id that is not in the table.",
            table.name,
            strangers.sum(),
            len(table),
        )
    return list(zip(ends[0].tolist(), ends[1].tolist(), strict=True))


def _resolve(names: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Ids as the table has them, for names that differ by case, folder or extension and fit only one row."""
    strangers = ~names.isin(rows["id"])
    if not strangers.any():
        return names
    spellings = pd.concat([rows["id"].set_axis(rows[column].map(file_stem)) for column in ("id", "image")])
    owners = spellings.groupby(level=0).agg(["first", "nunique"]).query("nunique == 1")["first"]
    return names.mask(strangers, names.map(file_stem).map(owners)).fillna(names)


def _links(ids: pd.Series, keys: pd.Series) -> list[tuple[str, str]]:
    """Join each id to the first that has the same key. A blank key joins nothing."""
    first: dict[str, str] = {}
    return [
        (first.setdefault(key, name), name)
        for name, key in zip(ids.tolist(), keys.tolist(), strict=True)
        if key
    ]
