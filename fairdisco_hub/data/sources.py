"""From whatever `DATA` is to a `Source`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from fairdisco_hub.data import arrow_datasets
from fairdisco_hub.data.archives import unpack
from fairdisco_hub.data.layouts import expected_columns, read_source
from fairdisco_hub.data.locating import ImageFinder
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.splitting import SPLIT_SPELLINGS
from fairdisco_hub.data.synthetic import synthetic_source
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.tables import TABLE_SUFFIXES, read_table

if TYPE_CHECKING:
    import datasets

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | datasets.Dataset | datasets.DatasetDict"

DUPLICATES = "duplicates.csv"
_USUAL_TABLE = re.compile(r"fitzpatrick17k.*|(ddi_)?metadata")
_TABLE_DEPTH = 3


def open_source(data: Data, options: DataOptions) -> Source:
    if isinstance(data, pd.DataFrame):
        return _from_frame(arrow_datasets.store_images(data), "DataFrame", options, Path())
    if not isinstance(data, str | os.PathLike):
        return _from_frame(arrow_datasets.as_frame(data), "Dataset", options, Path())
    text = os.fspath(data)
    path = Path(text).expanduser()
    if text == "synthetic" or text.startswith("synthetic:"):
        return synthetic_source(text, options)
    if text and path.exists():
        return _from_path(path, options)
    if _may_be_hub_id(text):
        return _from_frame(arrow_datasets.as_frame(arrow_datasets.download(text)), text, options, None)
    raise FairDiscoError(
        f"There is no folder or file at {text!r}. "
        "Give a folder, a ZIP, a table, a Hub dataset id or 'synthetic'."
    )


def _may_be_hub_id(text: str) -> bool:
    """A mistyped path below a folder that exists is not sent to the Hub."""
    is_file_name = Path(text).suffix.lower() in (*TABLE_SUFFIXES, ".zip")
    return (
        bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text))
        and not is_file_name
        and not Path(text).parent.is_dir()
    )


def _from_path(path: Path, options: DataOptions) -> Source:
    name = path.resolve().name if path.is_dir() else path.stem
    place = unpack(path) if _is_zip(path) else path
    folder = place if place.is_dir() else place.parent
    if (saved := arrow_datasets.read_saved(place)) is not None:
        source = _from_frame(arrow_datasets.as_frame(saved), name, options, folder)
        beside = [folder]
    else:
        tables = _tables_in(place, path) if place.is_dir() else [place]
        several = len(tables) > 1
        source = (
            _join_splits(tables, name, options) if several else _from_table(tables[0], name, options, folder)
        )
        beside = [tables[0].parent, folder]
    # A user cannot put a file beside a table that is inside a ZIP.
    beside += [path.parent] if place != path else []
    source.duplicates = next((near / DUPLICATES for near in beside if (near / DUPLICATES).is_file()), None)
    source.searched = options.images or str(path if place != path else folder)
    return source


def _from_table(path: Path, name: str, options: DataOptions, folder: Path) -> Source:
    return read_source(
        read_table(path, expected=expected_columns(options)), name, options, _finder(options, folder)
    )


def _from_frame(frame: pd.DataFrame, name: str, options: DataOptions, folder: Path | None) -> Source:
    source = read_source(read_table(frame), name, options, _finder(options, folder))
    source.searched = options.images or str(folder.absolute() if folder else name)
    return source


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _finder(options: DataOptions, folder: Path | None) -> ImageFinder:
    if options.images is None:
        return ImageFinder(folder)
    images = Path(options.images).expanduser()
    if not (images.is_dir() or _is_zip(images)):
        raise FairDiscoError(f"--images {images} is neither a folder nor a ZIP. Check the path.")
    return ImageFinder(unpack(images) if _is_zip(images) else images)


def _tables_in(folder: Path, shown: Path) -> list[Path]:
    """The one table that lies least deep, or the `metadata` of each split of an imagefolder."""
    for depth in range(_TABLE_DEPTH):
        tables = sorted(
            path
            for path in folder.glob("*/" * depth + "*.*")
            if path.suffix.lower() in TABLE_SUFFIXES
            and path.stem.lower() not in ("duplicates", "split")
            and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
        )
        tables = [path for path in tables if _USUAL_TABLE.fullmatch(path.stem.lower())] or tables
        splits = [path.parent.name.lower() for path in tables]
        if len(tables) == 1 or (tables and len(set(splits) & set(SPLIT_SPELLINGS)) == len(tables)):
            return tables
        if tables:
            raise FairDiscoError(
                f"{shown} holds several tables: {listing(path.relative_to(folder) for path in tables)}. "
                f"Give the right one as the data, with --images {shown} if the images are not beside it."
            )
    raise FairDiscoError(
        f"{shown} holds no table (CSV, TSV, Excel, Parquet or JSON Lines) of images, classes and skin types. "
        f"If it holds only the images, give the table as the data and add --images {shown}."
    )


def _join_splits(tables: list[Path], name: str, options: DataOptions) -> Source:
    """An imagefolder with `train/metadata.csv`, `test/metadata.csv` and so on."""
    parts = [_from_table(table, name, options, table.parent) for table in tables]
    rows = pd.concat([part.rows for part in parts], keys=[table.parent.name for table in tables])
    folders = rows.index.get_level_values(0).to_numpy()
    rows = rows.reset_index(drop=True)
    if rows["id"].duplicated().any():  # Each folder may number its files afresh.
        rows["id"] = folders + "/" + rows["id"]
    if options.protocol == "in-domain" and options.split is None:
        rows["given"] = [SPLIT_SPELLINGS[folder.lower()] for folder in folders]
    # Each table chose its own spellings.
    joined = read_table(rows[["label", "group"]])
    rows["label"], rows["group"] = joined.labels("label"), joined.groups("group")
    return replace(parts[0], rows=rows.fillna({"patient": "", "source": ""}))
