"""Each row's split: by a protocol, a named split, a split file or the data's own.

`split_rows` goes by a table alone. `split_linked` then keeps together the rows that show one patient or one
photograph, in one dataset or in several.
"""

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
from fairdisco_hub.duplicates.by_hash import find_copies
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.records.data import UNKNOWN_GROUP
from fairdisco_hub.records.settings import SPLITS, DataOptions
from fairdisco_hub.tables import Table, label_key, read_table
from fairdisco_hub.tables.columns import SPLIT_ALIASES, SPLIT_FILE_ID_ALIASES

log = logging.getLogger(__name__)

NOT_IN_SPLIT = "not in the split"
NEW_SPLIT = "new"
"""What --split is given to set aside the split that the data comes with."""
_PATIENT = "patient:"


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
    name = _choose_named_split(source, options)
    named = _read_named(name) if name else None
    has_clusters = named is not None and (named["cluster"] != "").any()
    links = protocols.link(named["id"], named["cluster"]) if named is not None and has_clusters else []
    pairs = None if has_clusters else read_duplicate_pairs(source)
    links += pairs or []
    rows["cluster"] = protocols.find_clusters(rows["id"], links)
    patients = protocols.link(rows["id"], rows["patient"]) if "patient" in rows else []
    rows["unit"] = protocols.find_clusters(rows["id"], [*links, *patients, *linked])
    result = Splitting(rows, name, has_folds=options.protocol == "in-domain", pairs=pairs)
    result.fixed = named is not None or options.protocol.startswith("paper-")
    result.knows_duplicates = has_clusters or source.duplicates is not None
    reasons = _find_reasons_to_leave_out(result, source, options)
    known = rows[reasons == ""]
    if named is not None:
        splits = _split_by_name(result, known, named, source, options)
    elif options.split not in (None, NEW_SPLIT) or "given" in rows:
        splits = _split_as_given(result, known, source, options)
    else:
        stratify = source.about.stratify_paper
        splits = protocols.assign(known, options.protocol, options.fold, stratify_paper=stratify)
    rows["split"] = reasons
    rows.loc[known.index, "split"] = splits
    return result


def list_named_splits(split: str | None) -> list[str]:
    """List the named splits that --split gives, and none if it gives a file."""
    names = [name.strip() for name in (split or "").split(",")]
    return names if all(name in NAMED_SPLITS for name in names) else []


def _choose_named_split(source: Source, options: DataOptions) -> str | None:
    """Choose, of several, the dataset's own. One that is not its own is refused later, for its ids."""
    names = list_named_splits(options.split)
    own = [name for name in names if source.about.name in NAMED_SPLITS[name].datasets]
    return next(iter(own or names), None)


def _find_reasons_to_leave_out(result: Splitting, source: Source, options: DataOptions) -> pd.Series:
    """Say for each row why no split may have it, and '' for the others."""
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
    """Read the file, and give it with its column of ids and each row's split."""
    if not Path(str(options.split)).is_file():
        raise FairDiscoError(
            f"--split {options.split} is neither a file nor a named split ({listing(NAMED_SPLITS)})."
        )
    if options.protocol not in ("in-domain", "all"):
        raise FairDiscoError(
            f"A split file takes the place of the in-domain rule. Leave out --protocol {options.protocol}."
        )
    table = read_table(str(options.split), expected=("id", *SPLIT_ALIASES))
    id_column = table.require("id", SPLIT_FILE_ID_ALIASES, flag="")
    return table, id_column, read_split_names(table, table.require("split", SPLIT_ALIASES, flag=""))


def read_split_names(table: Table, column: str) -> pd.Series:
    text = table.text(column)
    names = text.map({value: SPLIT_SPELLINGS.get(label_key(value)) for value in text.unique()})
    table.refuse(
        names.isna(), column, "{value} is not a split. Write train, validation or test, or rename the column."
    )
    return names


def _read_named(name: str) -> pd.DataFrame:
    path = Path(__file__).with_name("named_splits") / f"{name}.csv"
    named = pd.read_csv(path, comment="#", dtype={"id": str, "cluster": str})
    return named.fillna({"cluster": "", "validates": -1})


def _split_by_name(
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


def _split_as_given(
    result: Splitting, known: pd.DataFrame, source: Source, options: DataOptions
) -> np.ndarray:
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


def read_duplicate_pairs(source: Source) -> list[tuple[str, str]]:
    if source.duplicates is None:
        return []
    table = read_table(source.duplicates, expected=("a", "b"), may_be_empty=True)
    ends = []
    for name in "ab":
        column = table.require(repr(name), [name], flag="")
        ids = table.identifiers(column)
        table.refuse(ids == "", column, "the id is blank. Fill it in or remove the row.")
        ends.append(_resolve(ids, source.rows))
    if strangers := (~ends[0].isin(source.rows["id"]) | ~ends[1].isin(source.rows["id"])).sum():
        message = "%s: %d of its %d pairs name an id that is not in the table."
        log.warning(message, table.name, strangers, len(table))
    return list(zip(ends[0].tolist(), ends[1].tolist(), strict=True))


def _resolve(names: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Give the table's id for a name that differs by case, folder or extension and fits only one row."""
    strangers = ~names.isin(rows["id"])
    if not strangers.any():
        return names
    spellings = pd.concat([rows["id"].set_axis(rows[column].map(file_stem)) for column in ("id", "image")])
    owners = spellings.groupby(level=0).agg(["first", "nunique"]).query("nunique == 1")["first"]
    return names.mask(strangers, names.map(file_stem).map(owners)).fillna(names)


def split_linked(
    opened: Sequence[tuple[Source, DataOptions]], checked: Sequence[Splitting], cache: ImageCache
) -> list[Splitting]:
    """Split the datasets so that no patient and no photograph is on two sides.

    `checked` has each as its table alone splits it, with `content`. The rows gain `copy` (equal for copies
    of a photograph) and `shared_patient`, and their `unit` holds across the datasets.
    """
    sources = [source for source, _ in opened]
    rows = pd.concat(map(_prefix_names, sources, checked), keys=range(len(opened)))
    ids = rows["id"]
    copies = _link_copies(rows, cache) if opened[0][1].find_duplicates else []
    patients = protocols.link(ids, rows["patient"])
    patients += _link_tables(sources, rows) if len(sources) > 1 else []
    rows["copy"] = protocols.find_clusters(ids, copies)
    rows["shared_patient"] = rows.set_index("id")["patient"][
        protocols.find_clusters(ids, patients)
    ].to_numpy()
    rows["unit"] = protocols.find_clusters(ids, [*protocols.link(ids, rows["unit"]), *copies, *patients])

    splittings = []
    for number, ((source, options), alone) in enumerate(zip(opened, checked, strict=True)):
        own, splitting = rows.loc[number], alone
        if not alone.fixed and own["unit"].nunique() < alone.rows["unit"].nunique():
            splitting = split_rows(source, options, protocols.link(alone.rows["id"], own["unit"]))
        joined = own[["unit", "copy", "shared_patient"]]
        splitting.rows = alone.rows.assign(split=splitting.rows["split"], **joined)
        splittings.append(splitting)
    _follow_shared_units(splittings)
    _leave_out_crossing(splittings)
    return splittings


def _prefix_names(source: Source, splitting: Splitting) -> pd.DataFrame:
    """Name the rows, units and patients so that no other dataset's have the same names."""
    prefix = source.about.prefix
    rows = splitting.rows.reindex(columns=["id", "unit", "patient", "content"], fill_value="")
    return rows.assign(
        id=prefix + rows["id"],
        unit=prefix + rows["unit"],
        patient=(prefix + rows["patient"]).mask(rows["patient"] == "", ""),
    )


def _link_copies(rows: pd.DataFrame, cache: ImageCache) -> list[tuple[str, str]]:
    present = rows[rows["content"] != ""].sort_values("id")
    if present.empty:
        return []
    pairs, ids = find_copies(present["content"].tolist(), cache), present["id"].tolist()
    return [(ids[a], ids[b]) for a, b in zip(pairs["a"], pairs["b"], strict=True)]


def _link_tables(sources: Sequence[Source], rows: pd.DataFrame) -> list[tuple[str, str]]:
    """Join the rows that have the same id of a patient, lesion or case.

    A user's own tables draw on one stock of ids, and each public dataset on its own. Two exports may number
    their lesions afresh, so such an id joins nothing if every row that has it also names its patient.
    """
    keyed = []
    for number, source in enumerate(sources):
        stock = (source.about.credit or source.about.name) if source.about.public else ""
        for name, keys in zip(rows.loc[number]["id"], _list_keys(source.rows), strict=True):
            has_patient = any(key.startswith(_PATIENT) for key in keys)
            keyed += [(name, f"{stock}/{key}", key.startswith(_PATIENT) or not has_patient) for key in keys]
    table = pd.DataFrame(keyed, columns=["id", "key", "joins"]).astype({"joins": bool})
    joining = table[table["key"].isin(table["key"][table["joins"]])]
    return protocols.link(joining["id"], joining["key"])


def _list_keys(rows: pd.DataFrame) -> list[tuple[str, ...]]:
    if "links" in rows:
        return [keys if isinstance(keys, tuple) else () for keys in rows["links"]]
    return [(_PATIENT + name,) if name else () for name in rows.get("patient", [""] * len(rows))]


def _follow_shared_units(splittings: Sequence[Splitting]) -> None:
    """Among datasets with folds, put a unit where a named split has it, or else the first that has it."""
    placed: dict[str, str] = {}
    for splitting in sorted((one for one in splittings if one.has_folds), key=lambda one: not one.fixed):
        dealt = splitting.rows[splitting.rows["split"].isin(SPLITS)].sort_values("id")
        splits = [placed.setdefault(*row) for row in zip(dealt["unit"], dealt["split"], strict=True)]
        if not splitting.fixed:
            splitting.rows.loc[dealt.index, "split"] = splits


def _leave_out_crossing(splittings: Sequence[Splitting]) -> None:
    rows = pd.concat([one.rows[["unit", "split"]] for one in splittings], keys=range(len(splittings)))
    rows["split"] = protocols.keep_apart(rows, rows["split"].to_numpy(dtype=object))
    for number, splitting in enumerate(splittings):
        if not splitting.fixed:
            splitting.rows["split"] = rows.loc[number]["split"]
