"""A known dataset's tables found beside one another, and joined into one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fairdisco_hub import limits
from fairdisco_hub.data.catalog import CATALOG, Entry, entry_of
from fairdisco_hub.data.catalog.entry import Companion, has_headers
from fairdisco_hub.data.columns import LABEL_ALIASES
from fairdisco_hub.data.layouts import read_data_table
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.tables import Table

# No table of a known dataset comes near this, and a larger neighbour is not worth reading to find out.
_LARGEST_KNOWN_TABLE = 16 * limits.MEBIBYTE


class Neighbours:
    """Tables that may belong to a known dataset. They are read once, and only if they are asked for."""

    def __init__(self, paths: Sequence[Path], options: DataOptions) -> None:
        self._paths, self._options = paths, options

    @cached_property
    def tables(self) -> dict[Path, Table]:
        tables = {}
        for path in self._paths:
            with suppress(FairDiscoError, OSError):  # One that is needed is then reported as not found.
                if path.stat().st_size <= _LARGEST_KNOWN_TABLE:
                    tables[path] = read_data_table(path, self._options)
        return tables


def recognise(table: Table, neighbours: Neighbours, options: DataOptions) -> tuple[Entry | None, Table]:
    """The dataset that `table` belongs to and its joined table, or None and `table` as it is."""
    entry = entry_of(table)
    has_classes = bool(options.label_column or table.matching(LABEL_ALIASES))
    if entry is None:
        return (None, table) if has_classes else _from_companion(table, neighbours, options)
    for companion in entry.companions:
        if has_headers(table, companion.marks):
            continue
        if others := [other for other in neighbours.tables.values() if _is(companion, other)]:
            other = max(others, key=lambda other: _common_keys(table, other, companion.key))
            if companion.required or _common_keys(table, other, companion.key):
                table = _join(table, other, companion)
        elif companion.required and has_classes:
            return None, table  # A user's own table, made from the dataset's.
        elif companion.required:
            raise _lacks(table, entry, companion.file)
    return entry, table


def _from_companion(table: Table, neighbours: Neighbours, options: DataOptions) -> tuple[Entry | None, Table]:
    """Any of a dataset's tables may be given as the data."""
    for entry in CATALOG:
        for companion in (companion for companion in entry.companions if _is(companion, table)):
            if mains := [other for other in neighbours.tables.values() if entry_of(other) is entry]:
                main = max(mains, key=lambda main: _common_keys(main, table, companion.key))
                return recognise(main, neighbours, options)
            if companion.required:
                raise _lacks(table, entry, entry.file)
    return None, table


def _lacks(table: Table, entry: Entry, file: str) -> FairDiscoError:
    return FairDiscoError(
        f"{table.name} is a table of {entry.about.name}, which also needs {file}. "
        f"No readable table beside it has those columns. Put it there; it is at {entry.about.url}."
    )


def _is(companion: Companion, table: Table) -> bool:
    return has_headers(table, (companion.key, *companion.marks))


def _common_keys(table: Table, other: Table, key: str) -> int:
    mine, theirs = (one.identifiers(one.require(key, [key], flag="")) for one in (table, other))
    return int(mine.isin(theirs).sum())


def _join(table: Table, other: Table, companion: Companion) -> Table:
    mine, theirs = (one.require(companion.key, [companion.key], flag="") for one in (table, other))
    keys, other_keys = table.identifiers(mine), other.ids(theirs)
    if companion.required:
        table.refuse(
            ~keys.isin(other_keys),
            mine,
            f"{{value}} has no row in {other.name}, which has {listing(other_keys, 2)}. "
            "Use tables of one release, or remove the row.",
        )
    for column in other.columns:
        if column and not table.matching([column]):
            table = table.with_column(column, keys.map(other.text(column).set_axis(other_keys)).fillna(""))
    return table
