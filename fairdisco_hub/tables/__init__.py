"""The one reader of users' tables: data, predictions, splits and duplicates."""

from fairdisco_hub.tables.groups import SCALES, Grouping, ScaleName, band_of, read_groups, shown_group
from fairdisco_hub.tables.read import TABLE_SUFFIXES, read_table
from fairdisco_hub.tables.spellings import (
    BANDS,
    BLANKS,
    header_key,
    header_words,
    label_key,
    parse_group,
    spreadsheet_text,
)
from fairdisco_hub.tables.table import Table, map_values

__all__ = [
    "BANDS",
    "BLANKS",
    "SCALES",
    "TABLE_SUFFIXES",
    "Grouping",
    "ScaleName",
    "Table",
    "band_of",
    "header_key",
    "header_words",
    "label_key",
    "map_values",
    "parse_group",
    "read_groups",
    "read_table",
    "shown_group",
    "spreadsheet_text",
]
