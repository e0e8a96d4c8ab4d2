"""Which rows of a table stay together: those of one patient, case, visit or lesion."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from fairdisco_hub.data import protocols
from fairdisco_hub.data.columns import NO_COLUMN, Columns
from fairdisco_hub.data.likeness import holds_dates, holds_few_values, holds_words, looks_like_repeated_id
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import BLANKS, Table, header_key
from fairdisco_hub.tables.links import LINK_KINDS, link_kind

# If more of the rows share their lesion or visit with another patient, each patient's are numbered afresh.
_MOST_SHARED = 0.25


class Link(NamedTuple):
    column: str
    kind: str
    keys: pd.Series
    """Equal for the rows that it joins, and blank for a row that it joins to none."""


def catalogued_links(columns: Columns, headers: Sequence[Sequence[str]]) -> list[Link]:
    """Read the links that the catalogue lists for a dataset. Each is a set of columns."""
    if declines_links(columns):
        return []
    links = []
    for names in (names for names in headers if all(map(columns.has, names))):
        keys, *rest = (_keys(columns.table, columns.named(name)) for name in names)
        for part in rest:
            keys = (keys + "/" + part).mask((keys == "") | (part == ""), "")
        links.append(Link(columns.named(names[-1]), link_kind(names[-1]) or "case", keys))
    return links


def declines_links(columns: Columns) -> bool:
    return (columns.options.patient_column or "").lower() == NO_COLUMN


def headed_links(columns: Columns, kinds: Sequence[str], taken: Collection[str]) -> list[Link]:
    """Read --patient-column, then every column that is headed as one of `kinds` and holds such ids."""
    if declines_links(columns):
        return []
    table, links = columns.table, []
    if asked := columns.options.patient_column:
        column = table.require("patient", [], given=asked, flag="--patient-column")
        links.append(Link(column, link_kind(column) or "patient", _keys(table, column)))
    free = [name for name in table.columns if name not in (*taken, *(link.column for link in links))]
    for kind in kinds:
        for column in (name for name in free if link_kind(name) == kind):
            keys = _keys(table, column)
            if (kind == "patient" and not links) or _holds_ids(column, kind, keys, links):
                links.append(Link(column, kind, keys))
    return links


def refuse_unknown_ids(columns: Columns, links: Sequence[Link], taken: Collection[str]) -> None:
    """Stop at a column that may name patients, unless the patients are known or the user has chosen."""
    table = columns.table
    knows_patients = any(link.kind == "patient" and (link.keys != "").mean() > 0.5 for link in links)
    if columns.options.patient_column or knows_patients:
        return
    used = {*taken, *(link.column for link in links)}
    units = _row_units(len(table), links)
    suspects = []
    for column in table.columns:
        if column in used or table.columns.count(column) > 1:
            continue
        values = _without_blanks(table.text(column).str.casefold())
        filled = values[values != ""]
        if (
            looks_like_repeated_id(column, filled)
            and (units[filled.index].groupby(filled).nunique() > 1).any()
        ):
            suspects.append(column)
    if suspects:
        raise FairDiscoError(
            f"{table.name} has ids that repeat under {listing(map(repr, suspects))}. If they name a patient, "
            "lesion, case or visit, such rows must stay on one side of a split: give "
            f"--patient-column {suspects[0]!r}. If they do not, give --patient-column {NO_COLUMN}."
        )


def unit_names(ids: pd.Series, keys: Sequence[pd.Series]) -> pd.Series:
    """Name the rows that any key joins, for the first key that they have. A blank joins nothing."""
    names = keys[0]
    for place, key in enumerate(keys[1:], 2):
        # Lesion 5 of an unnamed patient is not patient 5.
        names = names.mask(names == "", key.mask((key != "") & key.isin(names), f"{place}:" + key))
    joined = protocols.clusters(ids.tolist(), [link for key in keys for link in protocols.links(ids, key)])
    return names.set_axis(ids).loc[joined].reset_index(drop=True)


def shared_keys(links: Sequence[Link], count: int) -> pd.Series:
    """Give each of `count` rows its keys, such as `patient:abc`, as another table would have them too."""
    named: list[pd.Series] = []
    for link in links:
        # A spreadsheet takes the leading zeros off one export's numbers and not off another's.
        bare = link.keys.str.replace(r"^0+(\d+)$", r"\1", regex=True)
        keys = f"{link.kind}:" + bare
        if any(((bare != "") & keys.isin(other) & (keys != other)).any() for other in named):
            keys = f"{header_key(link.column)}:" + bare  # Two numberings of one kind must not be mixed.
        named.append(keys.mask(bare == "", ""))
    rows = zip(*named, strict=True) if named else [()] * count
    return pd.Series([tuple(dict.fromkeys(filter(None, row))) for row in rows], dtype=object)


def _keys(table: Table, column: str) -> pd.Series:
    return _without_blanks(table.identifiers(column).str.normalize("NFKC").str.casefold())


def _without_blanks(values: pd.Series) -> pd.Series:
    return values.mask(values.isin([*BLANKS, "unknown", "none"]), "")


def _holds_ids(column: str, kind: str, keys: pd.Series, wider: Sequence[Link]) -> bool:
    """Tell ids from categories, dates, and numbers that start again for each patient."""
    filled = keys[keys != ""]
    if filled.empty or holds_few_values(filled):
        return False
    if kind == "patient":
        return True
    if holds_dates(filled) or (header_key(column) in LINK_KINDS and holds_words(filled)):
        return False
    for owners in (link.keys[filled.index] for link in wider if link.kind == "patient" or _counts(filled)):
        owned = owners != ""
        if (owners[owned].groupby(filled[owned]).transform("nunique") > 1).mean() > _MOST_SHARED:
            return False
    return True


def _counts(values: pd.Series) -> bool:
    return bool(values.str.fullmatch(r"\D{0,7}\d{1,2}").all())


def _row_units(count: int, links: Sequence[Link]) -> pd.Series:
    rows = pd.Series(range(count)).astype(str)
    pairs = [pair for link in links for pair in protocols.links(rows, link.keys)]
    return pd.Series(protocols.clusters(rows.tolist(), pairs))
