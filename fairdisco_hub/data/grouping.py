"""A dataset's groups: from the columns that are asked for, or from its own column of skin colour."""

import pandas as pd

from fairdisco_hub.data.catalog import Entry
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import Source
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import GROUP_ALIASES, Grouping, header_key, read_groups, read_table
from fairdisco_hub.tables.group_values import group_values


def dataset_groups(columns: Columns, entry: Entry | None) -> Grouping:
    table, chosen = columns.table, group_columns(columns, entry)
    if not chosen:
        return Grouping(pd.Series([None] * len(table), dtype=object), "group", "categories", {}, None, [])
    if entry is None:
        return read_groups(table, chosen)
    for column in chosen if entry.unknown_groups else []:
        text = table.text(column)
        table = table.with_column(column, text.mask(text.str.upper().isin(entry.unknown_groups), ""))
    scales = {header_key(header): scale for header, scale in entry.scales.items()}
    grouping = read_groups(table, chosen, scales.get(header_key(chosen[0])))
    if entry.group_note and set(chosen) & set(table.matching(entry.group)):
        grouping.notes.append(entry.group_note)
    return grouping


def group_columns(columns: Columns, entry: Entry | None) -> list[str]:
    table, options = columns.table, columns.options
    if given := options.group_columns:
        return [table.require("skin type", [], given=name, flag="--group-column") for name in given]
    own = [header for header in entry.group if columns.has(header)] if entry else []
    if column := table.find("skin type", own[:1] or GROUP_ALIASES, flag="--group-column", required=False):
        return [column]
    if options.keep_unknown_groups:
        return []
    keep = "go without groups with --keep-unknown-groups"
    if entry and not entry.group:
        offered = listing(table.matching(entry.attributes))
        raise FairDiscoError(
            f"{entry.about.name} has no skin types. "
            + (
                f"Choose another attribute with --group-column (these could serve: {offered}), or {keep}."
                if offered
                else f"Put its table of metadata beside it and choose a --group-column, or {keep}."
            )
        )
    raise FairDiscoError(
        f"{table.name} has no skin type column. Its columns are: {listing(table.columns, 30)}. "
        f"Name it with --group-column, or {keep}."
    )


def regroup(joined: Source, parts: list[Source]) -> None:
    """Give the groups of several tables, which each chose their own, one spelling and one scale."""
    grouped = [part for part in parts if part.rows["group"].notna().any()] or parts
    # One table's few values may pass for skin types, which the others' show that they are not.
    leading = next((part for part in grouped if part.scale == "categories"), grouped[0])
    joined.scale, joined.attribute = leading.scale, leading.attribute
    joined.group_names = {group: name for part in parts for group, name in part.group_names.items()}
    if joined.scale == "categories":
        joined.rows["group"] = group_values(read_table(joined.rows[["id", "group"]]), "group", "categories")
