"""Which of a folder's tables are the dataset's, and a known dataset's tables joined into one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from fairdisco_hub import limits
from fairdisco_hub.data.catalog import CATALOG, CatalogEntry, find_entry
from fairdisco_hub.data.catalog.entry import Companion
from fairdisco_hub.data.columns import require_header
from fairdisco_hub.data.sources.layouts import read_data_table
from fairdisco_hub.data.splits import SPLIT_SPELLINGS
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import TABLE_SUFFIXES, Table
from fairdisco_hub.tables.columns import LABEL_ALIASES

# No table of a known dataset comes near this, and a larger neighbour is not worth reading to find out.
_LARGEST_KNOWN_TABLE = 16 * limits.MEBIBYTE
_USUAL_TABLE = re.compile(r"fitzpatrick17k.*|(ddi_)?metadata")
# Dataverse serves a table with no extension, or as `.tab`.
_BARE_NAMES = ("HAM10000_metadata", "HAM10000_metadata.tab")
_TABLE_DEPTH = 3


class Neighbours:
    """These tables may belong to a known dataset. They are read once, and only if they are asked for."""

    def __init__(self, paths: Sequence[Path], options: DataOptions) -> None:
        self._paths, self.options = paths, options

    @cached_property
    def tables(self) -> dict[Path, Table]:
        tables = {}
        for path in self._paths:
            with suppress(FairDiscoError, OSError):  # One that is needed is then reported as not found.
                if path.stat().st_size <= _LARGEST_KNOWN_TABLE:
                    tables[path] = read_data_table(path, self.options)
        return tables


def recognise(table: Table, neighbours: Neighbours) -> tuple[CatalogEntry | None, Table]:
    """Give the dataset that `table` belongs to and its joined table, or None and `table` as it is."""
    entry = find_entry(table)
    has_classes = bool(neighbours.options.label_column or table.matching(LABEL_ALIASES))
    if entry is None:
        return (None, table) if has_classes else _recognise_companion(table, neighbours)
    for companion in entry.companions:
        if companion.fits(table):
            continue
        if others := [other for other in neighbours.tables.values() if companion.fits(other)]:
            other = max(others, key=lambda other: _count_common_keys(table, other, companion.key))
            if companion.required or _count_common_keys(table, other, companion.key):
                table = _join(table, other, companion)
        elif companion.required and has_classes:
            return None, table  # A user's own table, made from the dataset's.
        elif companion.required:
            raise _explain_lack(table, entry, companion.file)
    return entry, table


def _recognise_companion(table: Table, neighbours: Neighbours) -> tuple[CatalogEntry | None, Table]:
    """Find the main table, since any of a dataset's tables may be given as the data."""
    for entry in CATALOG:
        for companion in (companion for companion in entry.companions if companion.fits(table)):
            if mains := [other for other in neighbours.tables.values() if find_entry(other) is entry]:
                main = max(mains, key=lambda main: _count_common_keys(main, table, companion.key))
                return recognise(main, neighbours)
            if companion.required:
                raise _explain_lack(table, entry, entry.file)
    return None, table


def _explain_lack(table: Table, entry: CatalogEntry, file: str) -> FairDiscoError:
    return FairDiscoError(
        f"{table.name} is a table of {entry.about.name}, which also needs {file}. "
        f"No readable table beside it has those columns. Put it there; it is at {entry.about.url}."
    )


def _count_common_keys(table: Table, other: Table, key: str) -> int:
    mine, theirs = (one.identifiers(require_header(one, key)) for one in (table, other))
    return int(mine.isin(theirs).sum())


def _join(table: Table, other: Table, companion: Companion) -> Table:
    mine, theirs = (require_header(one, companion.key) for one in (table, other))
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


def list_tables(folder: Path, depth: int = 0) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*/" * depth + "*")
        if (path.suffix.lower() in TABLE_SUFFIXES or path.name in _BARE_NAMES)
        and path.stem.lower() not in ("duplicates", "split", "splits")
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def choose_tables(folder: Path, shown: Path, options: DataOptions) -> tuple[dict[Path, str], Neighbours]:
    """Choose the table that lies least deep, if any, or one for each split with its written name."""
    for depth in range(_TABLE_DEPTH):
        if not (tables := list_tables(folder, depth)):
            continue
        neighbours = Neighbours(tables, options)
        tables = [path for path in tables if _USUAL_TABLE.fullmatch(path.stem.lower())] or tables
        if len(tables) > 1:
            known = [path for path, table in neighbours.tables.items() if find_entry(table)]
            tables = [path for path in tables if path in known] or tables
        if len(tables) == 1:
            return {tables[0]: ""}, neighbours
        if splits := _name_splits(tables):
            return splits, neighbours
        raise FairDiscoError(
            f"{shown} holds several tables: {listing(path.relative_to(folder) for path in tables)}. "
            f"Give the right one as the data, with --images {shown} if the images are not beside it."
        )
    return {}, Neighbours([], options)


def _name_splits(tables: list[Path]) -> dict[Path, str]:
    """Name each table's split by its folder, or else its file. Name none unless each has its own."""
    folders = [path.parent.name for path in tables]
    if len({name.lower() for name in folders} & set(SPLIT_SPELLINGS)) == len(tables):
        return dict(zip(tables, folders, strict=True))
    words = [
        [word for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", path.stem) if word.lower() in SPLIT_SPELLINGS]
        for path in tables
    ]
    if len({SPLIT_SPELLINGS[found[0].lower()] for found in words if len(found) == 1}) == len(tables):
        return {path: found[0] for path, found in zip(tables, words, strict=True)}
    return {}
