"""From whatever `DATA` is to a `Source`."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pandas as pd

from fairdisco_hub.data.archives import unpack
from fairdisco_hub.data.catalog import Entry
from fairdisco_hub.data.columns import NO_COLUMN, Columns
from fairdisco_hub.data.locating import ImageFinder
from fairdisco_hub.data.source import Source
from fairdisco_hub.data.sources import arrow_datasets
from fairdisco_hub.data.sources.folders import Neighbours, recognise, tables_at, tables_in
from fairdisco_hub.data.sources.layouts import Provenance, establish, read_data_table, read_source, regroup
from fairdisco_hub.data.sources.synthetic import synthetic_source
from fairdisco_hub.data.splits import NEW_SPLIT, SPLIT_SPELLINGS
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import TABLE_SUFFIXES, Table, read_table

if TYPE_CHECKING:
    import datasets

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | datasets.Dataset | datasets.DatasetDict"

DUPLICATES = "duplicates.csv"


class _Sheet(NamedTuple):
    entry: Entry | None
    table: Table
    folder: Path | None
    """Where its images are, unless --images says otherwise."""
    split: str = ""
    path: Path | None = None


@dataclass
class Located:
    """A dataset whose tables are read and recognised, and whose columns are still to be chosen."""

    name: str
    sheets: list[_Sheet] = field(default_factory=list)
    """One table, one for each split, or none for synthetic data."""
    searched: str = ""
    duplicates: Path | None = None

    @property
    def entry(self) -> Entry | None:
        return self.sheets[0].entry if self.sheets else None

    @cached_property
    def origin(self) -> Provenance:
        return establish(self.name, [(sheet.entry, sheet.table) for sheet in self.sheets])

    @property
    def is_own(self) -> bool:
        """Tell whether this is a table of the user's own, whichever reader its headers chose."""
        return bool(self.sheets) and not self.origin.about.public

    def has(self, column: str) -> bool:
        """Tell whether a column flag with this value can be meant for this dataset."""
        return any(column.lower() == NO_COLUMN or sheet.table.matching([column]) for sheet in self.sheets)

    def read(self, options: DataOptions) -> Source:
        if not self.sheets:
            return synthetic_source(self.name, options)
        # Where each split has its table, no other split is looked for.
        own = options if len(self.sheets) == 1 else options.model_copy(update={"split": NEW_SPLIT})
        parts = [
            read_source(
                Columns(sheet.table, own, _finder(options, sheet)), sheet.entry, self.origin, sheet.path
            )
            for sheet in self.sheets
        ]
        splits = [sheet.split for sheet in self.sheets]
        source = _join_splits(parts, splits, options) if len(parts) > 1 else parts[0]
        return replace(source, duplicates=self.duplicates, searched=options.images or self.searched)


def open_source(data: Data, options: DataOptions) -> Source:
    return locate(data, options).read(options)


def locate(data: Data, options: DataOptions) -> Located:
    if isinstance(data, pd.DataFrame):
        return _from_frame(arrow_datasets.store_images(data), "DataFrame", options, Path())
    if not isinstance(data, str | os.PathLike):
        return _from_frame(arrow_datasets.as_frame(data), "Dataset", options, Path())
    text = os.fspath(data)
    path = Path(text).expanduser()
    if text == "synthetic" or text.startswith("synthetic:"):
        return Located(text)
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


def _from_path(path: Path, options: DataOptions) -> Located:
    name = path.resolve().name if path.is_dir() else path.stem
    place = unpack(path) if _is_zip(path) else path
    folder = place if place.is_dir() else place.parent
    if (saved := arrow_datasets.read_saved(place)) is not None:
        sheets = _from_frame(saved, name, options, folder).sheets
        beside = [folder]
    else:
        tables, neighbours = (
            tables_in(place, path, options)
            if place.is_dir()
            else ({place: ""}, Neighbours(tables_at(folder), options))
        )
        sheets = [
            _Sheet(
                *recognise(read_data_table(table, options), neighbours, options),
                _images_of(table, split, folder),
                split,
                table,
            )
            for table, split in tables.items()
        ]
        beside = [next(iter(tables)).parent, folder]
    # A user cannot put a file beside a table that is inside a ZIP.
    beside += [path.parent] if place != path else []
    duplicates = next((near / DUPLICATES for near in beside if (near / DUPLICATES).is_file()), None)
    return Located(name, sheets, str(path if place != path else folder), duplicates)


def _images_of(table: Path, split: str, folder: Path) -> Path:
    """The table of a split has the folder of that split to itself, where there is one."""
    return table.parent if split and table.parent.name == split else folder


def _from_frame(frame: pd.DataFrame, name: str, options: DataOptions, folder: Path | None) -> Located:
    sheet = _Sheet(*recognise(read_table(frame), Neighbours([], options), options), folder)
    return Located(name, [sheet], str(folder.absolute() if folder else name))


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _finder(options: DataOptions, sheet: _Sheet) -> ImageFinder:
    if options.images is None:
        return ImageFinder(sheet.folder, sheet.split)
    images = Path(options.images).expanduser()
    if not (images.is_dir() or _is_zip(images)):
        raise FairDiscoError(f"--images {images} is neither a folder nor a ZIP. Check the path.")
    return ImageFinder(unpack(images) if _is_zip(images) else images, sheet.split)


def _join_splits(parts: list[Source], splits: list[str], options: DataOptions) -> Source:
    """`train.csv` and `test.csv`, or an imagefolder's `train/metadata.csv` and so on, as one table."""
    rows = pd.concat([part.rows for part in parts], keys=splits)
    written = rows.index.get_level_values(0).to_numpy()
    rows = rows.reset_index(drop=True).fillna({"patient": "", "source": "", "excluded": ""})
    if rows["id"].duplicated().any():  # Each split may number its files afresh.
        rows["id"] = written + "/" + rows["id"]
    if options.protocol == "in-domain" and options.split is None:
        rows["given"] = [SPLIT_SPELLINGS[split.lower()] for split in written]
    # Each table chose its own spellings.
    labelled = rows["label"].notna()
    rows.loc[labelled, "label"] = read_table(rows.loc[labelled, ["label", "id"]]).labels("label").to_numpy()
    table = pd.concat([part.table for part in parts], ignore_index=True).fillna("")
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    joined = replace(parts[0], rows=rows, table=table, notes=notes)
    joined.unplaced = set().union(*(part.unplaced for part in parts))
    regroup(joined, parts)
    return joined
