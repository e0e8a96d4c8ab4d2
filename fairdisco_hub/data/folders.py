"""Which of a folder's tables are the dataset's."""

import re
from pathlib import Path

from fairdisco_hub.data.catalog import entry_of
from fairdisco_hub.data.joining import Neighbours
from fairdisco_hub.data.splitting import SPLIT_SPELLINGS
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.tables import TABLE_SUFFIXES

_USUAL_TABLE = re.compile(r"fitzpatrick17k.*|(ddi_)?metadata")
# Dataverse serves a table with no extension, or as `.tab`.
_BARE_NAMES = ("HAM10000_metadata", "HAM10000_metadata.tab")
_TABLE_DEPTH = 3


def tables_at(folder: Path, depth: int = 0) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*/" * depth + "*")
        if (path.suffix.lower() in TABLE_SUFFIXES or path.name in _BARE_NAMES)
        and path.stem.lower() not in ("duplicates", "split", "splits")
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def tables_in(folder: Path, shown: Path, options: DataOptions) -> tuple[dict[Path, str], Neighbours]:
    """The one table that lies least deep, or one for each split with that split's name as it is written."""
    for depth in range(_TABLE_DEPTH):
        if not (tables := tables_at(folder, depth)):
            continue
        neighbours = Neighbours(tables, options)
        tables = [path for path in tables if _USUAL_TABLE.fullmatch(path.stem.lower())] or tables
        if len(tables) > 1:
            tables = [path for path in tables if _is_known(path, neighbours)] or tables
        if len(tables) == 1:
            return {tables[0]: ""}, neighbours
        if splits := _by_split(tables):
            return splits, neighbours
        raise FairDiscoError(
            f"{shown} holds several tables: {listing(path.relative_to(folder) for path in tables)}. "
            f"Give the right one as the data, with --images {shown} if the images are not beside it."
        )
    raise FairDiscoError(
        f"{shown} holds no table (CSV, TSV, Excel, Parquet or JSON Lines) of images, classes and skin types. "
        f"If it holds only the images, give the table as the data and add --images {shown}."
    )


def _is_known(path: Path, neighbours: Neighbours) -> bool:
    return path in neighbours.tables and entry_of(neighbours.tables[path]) is not None


def _by_split(tables: list[Path]) -> dict[Path, str]:
    """The split that each table's folder names, or else its file's name. Empty unless each has its own."""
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
