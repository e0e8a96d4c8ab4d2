"""From whatever `DATA` is to a `Source`."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pandas as pd

from fairdisco_hub.data.archives import unpack
from fairdisco_hub.data.catalog import CatalogEntry
from fairdisco_hub.data.columns import NO_COLUMN, Columns
from fairdisco_hub.data.locating import ImageFinder
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.data.sources import arrow_datasets
from fairdisco_hub.data.sources.folders import Neighbours, choose_tables, list_tables, recognise
from fairdisco_hub.data.sources.implied_classes import tabulate_class_folders
from fairdisco_hub.data.sources.layouts import identify_dataset, read_data_table, read_source, regroup
from fairdisco_hub.data.sources.synthetic import make_synthetic_source
from fairdisco_hub.data.splits import NEW_SPLIT, SPLIT_SPELLINGS
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.data import HubDataset
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import TABLE_SUFFIXES, Table, read_table
from fairdisco_hub.tables.diagnoses import name_diagnoses

if TYPE_CHECKING:
    import datasets

Data: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | datasets.Dataset | datasets.DatasetDict"

DUPLICATES = "duplicates.csv"
_FOLDER_ADDRESS = re.compile(r"(?P<path>.+):(?P<configuration>[^:@/\\]+)")
_HUB_ADDRESS = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(:(?P<configuration>[^:@]+))?(@(?P<revision>[^:]+))?")


class _Sheet(NamedTuple):
    entry: CatalogEntry | None
    table: Table
    folder: Path | None
    """Where its images are, unless --images says otherwise."""
    split: str = ""
    path: Path | None = None


@dataclass
class DatasetTables:
    """A dataset's tables are read and recognised here, and their columns are still to be chosen."""

    name: str
    sheets: list[_Sheet] = field(default_factory=list)
    """One table, one for each split, or none for synthetic data."""
    searched: str = ""
    duplicates: Path | None = None
    hub: HubDataset | None = None

    @property
    def entry(self) -> CatalogEntry | None:
        return self.sheets[0].entry if self.sheets else None

    @cached_property
    def about(self) -> DatasetIdentity:
        known = identify_dataset(self.name, [(sheet.entry, sheet.table) for sheet in self.sheets])
        return replace(known, hub=self.hub)

    @property
    def is_own(self) -> bool:
        """Tell whether this is a table of the user's own, whichever reader its headers chose."""
        return bool(self.sheets) and not self.about.public

    def has(self, column: str) -> bool:
        """Tell whether a column flag with this value can be meant for this dataset."""
        return any(column.lower() == NO_COLUMN or sheet.table.matching([column]) for sheet in self.sheets)

    def read(self, options: DataOptions) -> Source:
        if not self.sheets:
            return make_synthetic_source(self.name, options)
        # Where each split has its table, no other split is looked for.
        own = options if len(self.sheets) == 1 else options.model_copy(update={"split": NEW_SPLIT})
        parts = []
        for sheet in self.sheets:
            columns = Columns(sheet.table, own, _make_finder(options, sheet))
            parts.append(read_source(columns, sheet.entry, self.about, sheet.path))
        splits = [sheet.split for sheet in self.sheets]
        source = _join_splits(parts, splits, options) if len(parts) > 1 else parts[0]
        if hub := self.hub:
            source.read_as = f"Read {hub.id}:{hub.configuration}@{hub.revision}. {source.read_as}".rstrip()
        return replace(source, duplicates=self.duplicates, searched=options.images or self.searched)


def open_source(data: Data, options: DataOptions) -> Source:
    return read_tables(data, options).read(options)


def read_tables(data: Data, options: DataOptions) -> DatasetTables:
    if isinstance(data, pd.DataFrame):
        return _read_frame(arrow_datasets.store_images(data), "DataFrame", options, Path())
    if not isinstance(data, str | os.PathLike):
        return _read_frame(arrow_datasets.convert_to_frame(data), "Dataset", options, Path())
    text = os.fspath(data)
    path = Path(text).expanduser()
    if text == "synthetic" or text.startswith("synthetic:"):
        return DatasetTables(text)
    if text and path.exists():
        return _read_path(path, options)
    if (local := _FOLDER_ADDRESS.fullmatch(text)) and (path := Path(local["path"]).expanduser()).exists():
        return _read_path(path, options, local["configuration"])
    if (address := _HUB_ADDRESS.fullmatch(text)) and not _is_mistyped_path(Path(address["id"])):
        frame, hub = arrow_datasets.download(*address.group("id", "configuration", "revision"))
        name = _name_configuration(hub.id, address["configuration"])
        return replace(_read_frame(frame, name, options, None), hub=hub)
    raise FairDiscoError(
        f"There is no folder or file at {text!r}. Give a folder, a ZIP, a table, 'synthetic', or a Hub "
        "dataset as OWNER/NAME[:CONFIGURATION][@REVISION]."
    )


def _is_mistyped_path(path: Path) -> bool:
    """A file's name, or a path below a folder that exists, is not sent to the Hub."""
    return path.suffix.lower() in (*TABLE_SUFFIXES, ".zip") or path.parent.is_dir()


def _name_configuration(name: str, configuration: str | None) -> str:
    return name if configuration in (None, "default") else f"{name}:{configuration}"


def _read_path(path: Path, options: DataOptions, configuration: str | None = None) -> DatasetTables:
    name = _name_configuration(path.resolve().name if path.is_dir() else path.stem, configuration)
    place = unpack(path) if _is_zip(path) else path
    folder = place if place.is_dir() else place.parent
    if (saved := arrow_datasets.read_saved(place, path, configuration)) is not None:
        sheets = _read_frame(saved, name, options, folder).sheets
        beside = [folder]
    else:
        if place.is_dir():
            tables, neighbours = choose_tables(place, path, options)
        else:
            tables, neighbours = {place: ""}, Neighbours(list_tables(folder), options)
        sheets = []
        for file, split in tables.items():
            entry, table = recognise(read_data_table(file, options), neighbours)
            # The table of a split has the folder of that split to itself, where there is one.
            images = file.parent if split and file.parent.name == split else folder
            sheets.append(_Sheet(entry, table, images, split, file))
        beside = [*(file.parent for file in list(tables)[:1]), folder]
        if not tables:
            # Lists of splits are looked for beside a table's path, so it has one as if it lay in the folder.
            sheets = [_Sheet(None, tabulate_class_folders(folder, path), folder, path=folder / "folders")]
    # A user cannot put a file beside a table that is inside a ZIP.
    beside += [path.parent] if place != path else []
    duplicates = next((near / DUPLICATES for near in beside if (near / DUPLICATES).is_file()), None)
    return DatasetTables(name, sheets, str(path if place != path else folder), duplicates)


def _read_frame(frame: pd.DataFrame, name: str, options: DataOptions, folder: Path | None) -> DatasetTables:
    sheet = _Sheet(*recognise(read_table(frame), Neighbours([], options)), folder)
    return DatasetTables(name, [sheet], str(folder.absolute() if folder else name))


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _make_finder(options: DataOptions, sheet: _Sheet) -> ImageFinder:
    if options.images is None:
        return ImageFinder(sheet.folder, sheet.split)
    images = Path(options.images).expanduser()
    if not (images.is_dir() or _is_zip(images)):
        raise FairDiscoError(f"--images {images} is neither a folder nor a ZIP. Check the path.")
    return ImageFinder(unpack(images) if _is_zip(images) else images, sheet.split)


def _join_splits(parts: list[Source], splits: list[str], options: DataOptions) -> Source:
    """Join `train.csv` and `test.csv`, or an imagefolder's `train/metadata.csv` and so on."""
    rows = pd.concat([part.rows for part in parts], keys=splits)
    written = rows.index.get_level_values(0).to_numpy()
    rows = rows.reset_index(drop=True).fillna({"patient": "", "source": "", "excluded": "", "diagnosis": ""})
    if rows["id"].duplicated().any():  # Each split may number its files afresh.
        rows["id"] = written + "/" + rows["id"]
    if options.protocol == "in-domain" and options.split is None:
        rows["given"] = [SPLIT_SPELLINGS[split.lower()] for split in written]
    # Each table chose its own spellings.
    if (labelled := rows["label"].notna()).any():
        labels = read_table(rows.loc[labelled, ["label", "id"]]).labels("label")
        rows.loc[labelled, "label"] = labels.to_numpy()
    if "diagnosis" in rows:
        rows["diagnosis"] = name_diagnoses(rows["diagnosis"])
    table = pd.concat([part.table for part in parts], ignore_index=True).fillna("")
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    joined = replace(parts[0], rows=rows, table=table, notes=notes)
    joined.unplaced = set().union(*(part.unplaced for part in parts))
    regroup(joined, parts)
    return joined
