"""A source's rows split by a protocol, a named split, a split file or the table's own column."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.data import protocols
from fairdisco_hub.data.locating import file_stem
from fairdisco_hub.data.source import Source
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.data import UNKNOWN_GROUP
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import Table, label_key, read_table

log = logging.getLogger(__name__)

NOT_IN_SPLIT = "not in the split"
NEW_SPLIT = "new"
"""What --split is given to set aside the split that the data comes with."""
SPLIT_ALIASES = ("split", "partition")


class NamedSplit(NamedTuple):
    datasets: tuple[str, ...]
    note: str
    """What every result on it must say."""
    partial: bool


NAMED_SPLITS = {
    "fitz-third-v1": NamedSplit(
        ("Fitzpatrick17k", "Fitzpatrick17k-C"),
        "The split fitz-third-v1 is a third of Fitzpatrick17k and no random sample of it. "
        "Results on it are not comparable with the paper's.",
        partial=True,
    ),
    "milk10k-v1": NamedSplit(
        ("MILK10k",),
        "The split milk10k-v1 has MILK10k's clinical close-ups, and none of its dermoscopic images.",
        partial=False,
    ),
}
"""Each is a file in `named_splits/` that never changes."""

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
    fixed: bool = False
    """A named or `paper-*` split keeps every row where it is, whatever crosses it."""
    knows_duplicates: bool = False
    pairs: list[tuple[str, str]] | None = None
    """Those of `duplicates.csv`; None if a named split's clusters took their place."""
    partial: bool = False
    notes: list[str] = field(default_factory=list)


def split_rows(source: Source, options: DataOptions, linked: Sequence[tuple[str, str]] = ()) -> Splitting:
    """Split the table. `linked` has pairs of ids that stay together, beside those that the table gives."""
    rows = source.rows.copy()
    name = _named_split(source, options)
    named = _read_named(name) if name else None
    has_clusters = named is not None and (named["cluster"] != "").any()
    links = protocols.links(named["id"], named["cluster"]) if named is not None and has_clusters else []
    pairs = None if has_clusters else duplicate_pairs(source)
    links += pairs or []
    ids = rows["id"].tolist()
    rows["cluster"] = protocols.clusters(ids, links)
    patients = protocols.links(rows["id"], rows["patient"]) if "patient" in rows else []
    rows["unit"] = protocols.clusters(ids, [*links, *patients, *linked])
    result = Splitting(rows, name, has_folds=options.protocol == "in-domain", pairs=pairs)
    result.fixed = named is not None or options.protocol.startswith("paper-")
    result.knows_duplicates = has_clusters or source.duplicates is not None
    reasons = _reasons_to_leave_out(result, source, options)
    known = rows[reasons == ""]
    if named is not None:
        splits = _by_name(result, known, named, source, options)
    elif options.split not in (None, NEW_SPLIT) or "given" in rows:
        splits = _as_given(result, known, source, options)
    else:
        splits = protocols.assign(
            known, options.protocol, options.fold, stratify_paper=source.about.stratify_paper
        )
    rows["split"] = reasons
    rows.loc[known.index, "split"] = splits
    return result


def named_splits_in(split: str | None) -> list[str]:
    """The named splits that --split lists; none if it gives a file."""
    names = [name.strip() for name in (split or "").split(",")]
    return names if all(name in NAMED_SPLITS for name in names) else []


def _named_split(source: Source, options: DataOptions) -> str | None:
    """Of several, the dataset's own. One that is not its own is refused later, for its ids."""
    names = named_splits_in(options.split)
    own = [name for name in names if source.about.name in NAMED_SPLITS[name].datasets]
    return next(iter(own or names), None)


def _reasons_to_leave_out(result: Splitting, source: Source, options: DataOptions) -> pd.Series:
    """For each row, why no split may have it; '' for the others."""
    rows, name, by_skin_type = result.rows, source.about.name, "out-domain" in options.protocol
    reasons = pd.Series(rows.get("excluded", ""), index=rows.index, dtype=object)
    if (reasons != "").all():
        raise FairDiscoError(f"No row of {name} has a class. Name another column with --label-column.")
    if by_skin_type and source.scale not in ("fitzpatrick", "categories"):
        raise FairDiscoError(
            f"{options.protocol} splits by Fitzpatrick skin type, and the groups of {name} are on another "
            f"scale ({source.attribute}). Use --protocol in-domain."
        )
    untyped = (reasons == "") & rows["group"].isna()
    if by_skin_type or not options.keep_unknown_groups:
        reasons[untyped] = UNKNOWN_GROUP
    if (reasons != "").all():
        remedy = "use --protocol in-domain" if by_skin_type else "keep such rows with --keep-unknown-groups"
        raise FairDiscoError(
            f"No row of {name} has a known skin type. Name the column with --group-column, or {remedy}."
        )
    if by_skin_type and options.keep_unknown_groups and untyped.any():
        result.notes.append(f"{options.protocol} splits by skin type, so it cannot keep rows that have none.")
    if by_skin_type and source.scale == "categories":
        result.notes.append(f"{options.protocol} takes the values of {source.attribute} for skin types.")
    return reasons


def read_split_file(options: DataOptions) -> tuple[Table, str, pd.Series]:
    """The file, its column of ids, and each row's split."""
    if not Path(str(options.split)).is_file():
        raise FairDiscoError(
            f"--split {options.split} is neither a file nor a named split ({listing(NAMED_SPLITS)})."
        )
    if options.protocol not in ("in-domain", "all"):
        raise FairDiscoError(
            f"A split file takes the place of the in-domain rule. Leave out --protocol {options.protocol}."
        )
    table = read_table(str(options.split), expected=("id", *SPLIT_ALIASES))
    id_column = table.require("id", ("id", "md5hash", "image_id", "image"), flag="")
    return table, id_column, split_names(table, table.require("split", SPLIT_ALIASES, flag=""))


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
    _, note, result.partial = NAMED_SPLITS[str(result.name)]
    result.notes.append(note)
    _check_listed(result, known, named["id"])
    listed = named.set_index("id").reindex(known["id"])
    if options.protocol == "in-domain":
        splits = protocols.rotate(listed["fold"].to_numpy(), listed["validates"].to_numpy(), options.fold)
    else:
        # As everywhere, the rule sees the whole table, and its result is then reduced to these rows.
        splits = protocols.assign(known, options.protocol, stratify_paper=source.about.stratify_paper)
    unlisted = listed["fold"].isna().to_numpy()
    splits[unlisted] = NOT_IN_SPLIT
    splits[unlisted & known["group"].isna().to_numpy()] = UNKNOWN_GROUP
    return splits


def _as_given(result: Splitting, known: pd.DataFrame, source: Source, options: DataOptions) -> np.ndarray:
    result.name, result.has_folds = "split file" if options.split else source.given_by, False
    if options.split is None:
        given = known["given"]
    else:
        table, id_column, listed = read_split_file(options)
        ids = _resolve(table.ids(id_column), result.rows)
        table.refuse_repeats(ids, id_column, "image")
        _check_listed(result, known, ids[listed != NOT_IN_SPLIT])
        given = known["id"].map(listed.set_axis(ids)).fillna(NOT_IN_SPLIT)
    if options.fold:
        raise FairDiscoError(
            f"The {result.name} gives one split, with no folds. Leave out --fold, or remove it."
        )
    splits = given.to_numpy(dtype=object, copy=True)
    if options.protocol == "all":
        splits[splits != NOT_IN_SPLIT] = "test"
    validates = "validation" in splits
    splits = protocols.keep_apart(known, splits)
    if validates or "train" not in splits:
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
            f"{absent:,} of the split's {len(ids):,} ids have no row in the table that can be used."
        )


def duplicate_pairs(source: Source) -> list[tuple[str, str]]:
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
