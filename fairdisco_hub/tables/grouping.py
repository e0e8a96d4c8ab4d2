"""One or several columns as the groups of an audit or a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables.group_values import group_values
from fairdisco_hub.tables.scales import SCALES, ScaleName, hints_at_skin, scale_named, scale_of
from fairdisco_hub.tables.spellings import band_of, header_key, is_unknown_group, tidy_label
from fairdisco_hub.tables.table import GROUP_ALIASES, Table

_CROSS = " & "


@dataclass(frozen=True)
class Grouping:
    groups: pd.Series
    """Each row's group as it is stored, in lower case; None where it is unknown."""
    attribute: str
    scale: ScaleName
    names: dict[str, str]
    """The table's own spelling of the groups that it spells otherwise, for pages."""
    bands: dict[str, str] | None
    """What each group becomes when skin types are merged; None if there are no skin types."""
    notes: list[str]


def read_groups(
    table: Table, columns: Sequence[str], scale: str | Mapping[str, str] | None = None
) -> Grouping:
    """Several columns are crossed, and a row is unknown if any of them is.

    `scale` is the first column's, or that of each column named. Other columns' scales are worked out.
    """
    scales = {columns[0]: scale} if isinstance(scale, str) else scale or {}
    if len(set(columns)) < len(columns):
        raise FairDiscoError(f"The group columns {listing(columns)} name one twice. Give each once.")
    parts = [_one_column(table, name, scales.get(name)) for name in columns]
    return parts[0] if len(parts) == 1 else _crossed(table, parts)


def _one_column(table: Table, column: str, given: str | None) -> Grouping:
    groups, text = group_values(table, column, given), table.text(column)
    spellings = text.value_counts().index
    scale = scale_named(given).name if given else scale_of(column, spellings)
    firsts = text.drop_duplicates()
    group_of = dict(zip(firsts, groups[firsts.index], strict=True))
    # The commonest spelling comes last, and so stays.
    spelt = {group_of[spelling]: spelling for spelling in spellings[::-1] if group_of[spelling] is not None}
    names = {
        group: " ".join(spelling.split())
        for group, spelling in sorted(spelt.items())
        if scale == "categories"
        and group != spelling
        and not (group.lstrip("-").isdigit() and tidy_label(spelling) == group)
    }
    usual = header_key(column) in map(header_key, (*GROUP_ALIASES, "groups"))
    attribute = (
        SCALES[scale].attribute if scale != "categories" and (usual or scale != "fitzpatrick") else column
    )

    # Asking to merge skin types settles a doubtful column, but not one of bare numbers, such as sites.
    bare_numbers = all(tidy_label(spelling).isdigit() for spelling in spelt.values())
    doubtful = scale == "categories" and not given and (hints_at_skin(column) or not bare_numbers)
    mergeable = (scale == "fitzpatrick" or doubtful) and all(map(band_of, spelt))
    bands = {group: str(band_of(group)) for group in spelt} if mergeable else None

    notes = []
    if (
        not given
        and scale == "fitzpatrick"
        and header_key(column) == "skintone"
        and bare_numbers
        and any(map(str.isdigit, spelt))
    ):
        notes.append(f"The column {column!r} is taken to hold Fitzpatrick skin types.")
    if not given and (kept := [repr(spelt[one]) for one in spelt if is_unknown_group(one, of_skin=True)]):
        notes.append(
            f"In the column {column!r}, {listing(kept)} counts as a group, since these are not skin types. "
            "Leave a cell blank where the group is unknown."
        )
    return Grouping(groups, attribute, scale, names, bands, notes)


def _crossed(table: Table, parts: list[Grouping]) -> Grouping:
    cells = pd.DataFrame(dict(enumerate(part.groups for part in parts))).dropna()
    attribute = _CROSS.join(part.attribute for part in parts)
    by_cell = cells.groupby(list(cells.columns))
    if by_cell.ngroups > limits.GROUPS:
        raise FairDiscoError(
            f"In {table.name}, {attribute} makes {by_cell.ngroups:,} groups, and the limit is "
            f"{limits.GROUPS:,}. Cross fewer columns, or merge their values."
        )
    groups = np.full(len(table), None, dtype=object)
    names, bands = {}, {}
    for cell, rows in by_cell.groups.items():
        groups[rows] = key = _CROSS.join(cell)
        pairs = list(zip(parts, cell, strict=True))
        merged = [
            (part, part.bands[one] if part.bands and part.scale == "fitzpatrick" else one)
            for part, one in pairs
        ]
        bands[key] = _CROSS.join(one for _, one in merged)
        for stored, spelt in ((key, pairs), (bands[key], merged)):
            if (name := _CROSS.join(part.names.get(one, one) for part, one in spelt)) != stored:
                names[stored] = name
    typed = any(part.scale == "fitzpatrick" for part in parts)
    notes = [note for part in parts for note in part.notes]
    return Grouping(
        pd.Series(groups, dtype=object), attribute, "categories", names, bands if typed else None, notes
    )
