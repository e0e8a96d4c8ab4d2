"""A dataset's groups: from the columns that are asked for, or from its own column of skin colour."""

import pandas as pd

from fairdisco_hub.data.catalog import Entry
from fairdisco_hub.data.columns import ID_ALIASES, IMAGE_ALIASES, LABEL_ALIASES, NO_COLUMN, Columns
from fairdisco_hub.data.likeness import looks_like_skin_types
from fairdisco_hub.data.source import About, Source
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import GROUP_ALIASES, Grouping, header_key, read_groups, read_table
from fairdisco_hub.tables.group_values import group_values


def dataset_groups(columns: Columns, entry: Entry | None, about: About) -> Grouping:
    table, chosen = columns.table, group_columns(columns, entry)
    if not chosen:
        notes = _on_no_groups(columns, entry, about)
        return Grouping(pd.Series([None] * len(table), dtype=object), "group", "categories", {}, None, notes)
    if entry is None:
        return read_groups(table, chosen)
    for column in chosen if entry.unknown_groups else []:
        text = table.text(column)
        table = table.with_column(column, text.mask(text.str.upper().isin(entry.unknown_groups), ""))
    scales = {header_key(header): scale for header, scale in entry.scales.items()}
    grouping = read_groups(table, chosen, scales.get(header_key(chosen[0])))
    if entry.group_note and about.licence and set(chosen) & set(table.matching(entry.group)):
        grouping.notes.append(entry.group_note)
    return grouping


def group_columns(columns: Columns, entry: Entry | None) -> list[str]:
    table, options = columns.table, columns.options
    if _declines_groups(columns):
        return []
    if given := options.group_columns:
        return [table.require("skin type", [], given=name, flag="--group-column") for name in given]
    own = [header for header in entry.group if columns.has(header)] if entry else []
    column = table.find("skin type", own[:1] or GROUP_ALIASES, flag="--group-column", required=False)
    return [column] if column else []


def _declines_groups(columns: Columns) -> bool:
    return [name.lower() for name in columns.options.group_columns] == [NO_COLUMN]


def _on_no_groups(columns: Columns, entry: Entry | None, about: About) -> list[str]:
    """Refuse a table that may have skin types under another header, and say so of one that has none."""
    table, options = columns.table, columns.options
    if _declines_groups(columns):
        return []
    likely = _likely_skin_columns(columns)
    # Whoever asks to keep rows with no group, in a table with no such column, asks to go without groups.
    if likely and not (options.keep_unknown_groups and "keep_unknown_groups" in options.model_fields_set):
        raise FairDiscoError(
            f"{table.name} has no column with a usual name for skin types, but {listing(map(repr, likely))} "
            f"may hold them. Give --group-column {likely[0]!r}, or --group-column {NO_COLUMN} for no groups."
        )
    offered = listing([*likely, *table.matching(entry.attributes if entry else ())])
    remedy = "Choose another attribute with --group-column" + (
        f" (these could serve: {offered})" if offered else ""
    )
    if not options.keep_unknown_groups:
        raise FairDiscoError(
            f"{about.name} has no skin types. Its columns are: {listing(table.columns, 30)}. {remedy}, "
            "or go without groups with --keep-unknown-groups."
        )
    return [f"No skin types were read, so there are no figures by group. {remedy}."]


def _likely_skin_columns(columns: Columns) -> list[str]:
    table, options = columns.table, columns.options
    named = filter(None, (options.label_column, options.image_column, options.patient_column))
    taken = table.matching([*named, *LABEL_ALIASES, *ID_ALIASES, *IMAGE_ALIASES])
    free = [name for name in table.columns if name and name not in taken and table.columns.count(name) == 1]
    return [name for name in free if looks_like_skin_types(name, table.text(name))]


def regroup(joined: Source, parts: list[Source]) -> None:
    """Give the groups of several tables, which each chose their own, one spelling and one scale."""
    grouped = [part for part in parts if part.rows["group"].notna().any()] or parts
    # One table's few values may pass for skin types, which the others' show that they are not.
    leading = next((part for part in grouped if part.scale == "categories"), grouped[0])
    joined.scale, joined.attribute = leading.scale, leading.attribute
    joined.group_names = {group: name for part in parts for group, name in part.group_names.items()}
    if joined.scale == "categories":
        joined.rows["group"] = group_values(read_table(joined.rows[["id", "group"]]), "group", "categories")
