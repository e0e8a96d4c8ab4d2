"""Classes that no column names: those of a folder for each class, and those of a one-hot table."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fairdisco_hub.data.catalog import SHARED_CLASSES
from fairdisco_hub.data.columns import Columns, list_distinct_columns, list_flagged_columns
from fairdisco_hub.data.locating import count_common_folders, holds_derived_pictures
from fairdisco_hub.data.sources.held_out import find_split_columns, name_splits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.decoding import list_image_files
from fairdisco_hub.tables import Table, header_key, label_key, read_table
from fairdisco_hub.tables.columns import (
    GROUP_ALIASES,
    ID_ALIASES,
    IMAGE_ALIASES,
    LABEL_ALIASES,
    SPLIT_ALIASES,
    link_kind,
)
from fairdisco_hub.tables.diagnoses import find_kind

# Folders that differ only by a number hold patients or batches, unless this is what they share.
_NUMBERED_CLASS = re.compile(r"(?:class|label|category|grade|stage)?")
_MOST_NUMBERED_CLASSES = 12
_LEAST_IMAGES_PER_CLASS = 3
_LABEL_PREFIX = re.compile(rf"^(?:{'|'.join(LABEL_ALIASES)})[_:. -]+", re.IGNORECASE)
_LEAST_SHARE_MARKED = 0.8


def tabulate_class_folders(folder: Path, shown: Path) -> Table:
    """Make the table of a folder that has none. An image's class is its first folder that names no split."""
    found = [path.relative_to(folder) for path in list_image_files(folder)]
    images = [path for path in found if not any(map(holds_derived_pictures, path.parts[:-1]))]
    splits = name_splits({name for path in images for name in path.parts[:-1]})
    places = [[name for name in path.parts[:-1] if name not in splits] for path in images]
    depth = count_common_folders([place for place in places if place])
    rows = pd.DataFrame(
        {
            "image": [path.as_posix() for path in images],
            "label": ["".join(place[depth : depth + 1]) for place in places],
            # Many folders inside a class are patients' or lesions', and such a header keeps each together.
            "case_key": ["".join(place[depth + 1 : depth + 2]) for place in places],
        }
    )
    sizes = Counter(label_key(name) for name in rows["label"] if name)
    if not _may_be_classes(sizes):
        folders = f" Its folders ({listing(sorted(sizes), 3)}) do not look like classes." if sizes else ""
        raise FairDiscoError(
            f"{shown} holds no table (CSV, TSV, Excel, Parquet or JSON Lines) of images, classes and skin "
            f"types, and no folder for each of several classes.{folders} If it holds only the images, give "
            f"the table as the data and add --images {shown}."
        )
    table = read_table(rows if any(rows["case_key"]) else rows.drop(columns="case_key"))
    table.name = str(shown)
    table.notes.append("There is no table, so each image's class is the name of its folder.")
    if any(rows["case_key"]):
        table.notes.append(
            "A folder inside a class is read as 'case_key', which may keep its images together."
        )
    if passed_over := len(found) - len(images):
        table.notes.append(
            f"Files in folders of masks, thumbnails or the like are not used: {passed_over:,}."
        )
    return table


def _may_be_classes(sizes: Counter[str]) -> bool:
    if len(sizes) < 2:
        return False
    stems = {re.sub(r"\d+", "", header_key(name)) for name in sizes}
    if len(stems) == 1:
        return bool(_NUMBERED_CLASS.fullmatch(stems.pop())) and len(sizes) <= _MOST_NUMBERED_CLASSES
    names_disease = any(find_kind(name) or name in SHARED_CLASSES for name in sizes)
    return names_disease or sizes.total() >= _LEAST_IMAGES_PER_CLASS * len(sizes)


def find_one_hot_columns(columns: Columns) -> list[str]:
    """Find the columns of 0 and 1 that give the classes, in a table with no column of them.

    Sex or site may be coded so too. So one of them must name a disease, or the table have nothing else.
    """
    table = columns.table
    flagged = list_flagged_columns(columns.options)
    roles = [*IMAGE_ALIASES, *ID_ALIASES, *GROUP_ALIASES, *SPLIT_ALIASES, *flagged]
    taken = {"", *table.matching(roles), *filter(link_kind, table.columns), *find_split_columns(table)}
    free = [name for name in list_distinct_columns(table) if name not in taken]
    cells = pd.DataFrame({name: columns.read_marks(name) for name in free})
    binary = [name for name in free if cells[name].notna().mean() >= _LEAST_SHARE_MARKED]
    marks = cells[binary] == 1
    chosen = (
        [name for name in binary if _LABEL_PREFIX.match(name) or find_kind(name)]
        or [name for name in binary if label_key(name) in SHARED_CLASSES]
        or (binary if binary == free else [])
    )
    if not chosen:
        return []
    # Another class is marked in other rows, and a flag such as `biopsied` in the same ones.
    for name in [name for name in binary if name not in chosen]:
        if 2 * (marks[name] & marks[chosen].any(axis="columns")).sum() < marks[name].sum():
            chosen.append(name)
    is_one_hot = (marks[chosen].sum(axis="columns") == 1).mean() >= _LEAST_SHARE_MARKED
    return [name for name in binary if name in chosen] if len(chosen) > 1 and is_one_hot else []


def read_one_hot_classes(columns: Columns, headers: Sequence[str]) -> pd.Series:
    """Name each row's class after the column of its 1, or '' if it has none."""
    marks = pd.DataFrame({name: columns.read_marks(name) for name in headers})
    for name in headers:
        columns.table.refuse(
            marks[name].isna(), name, "{value} is neither 0 nor 1. Mend it or remove the row."
        )
    message = "the row has a 1 under several classes, and an image has one. Mend the row or remove it."
    columns.table.refuse(marks.sum(axis="columns") > 1, headers[0], message)
    names = columns.read_marked_names(headers).str.replace(_LABEL_PREFIX, "", regex=True)
    return names.mask(names.str.fullmatch("unlabell?ed", case=False), "")
