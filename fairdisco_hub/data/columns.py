"""A table's columns by their part in a dataset, as the flags or the usual headers choose them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub.data.locating import AmbiguousNameError, ImageFinder
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.cache import is_stored
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import BLANKS, Table
from fairdisco_hub.tables.columns import DIAGNOSIS_ALIASES, LABEL_ALIASES, link_kind
from fairdisco_hub.tables.spellings import parse_number, tidy_label

NO_COLUMN = "none"
"""A column's flag is given this to go without one."""

COLUMN_OPTIONS = ("image_column", "label_column", "diagnosis_column", "group_column", "patient_column")
_MARKS = {"true": 1, "false": 0, **dict.fromkeys(BLANKS, 0)}


def require_header(table: Table, header: str) -> str:
    """Find the column that has this header in any spelling, and that no flag can replace."""
    return table.require(header, [header], flag="")


def list_distinct_columns(table: Table) -> list[str]:
    """List the columns that can be read, since no other has their name."""
    return [column for column in table.columns if table.columns.count(column) == 1]


def list_flagged_columns(options: DataOptions) -> list[str]:
    """List the headers that the column flags give."""
    single = (options.image_column, options.label_column, options.diagnosis_column, options.patient_column)
    return [*filter(None, single), *options.group_columns]


def declines_diagnoses(options: DataOptions) -> bool:
    return (options.diagnosis_column or "").lower() == NO_COLUMN


@dataclass(frozen=True)
class Columns:
    table: Table
    options: DataOptions
    finder: ImageFinder

    def has(self, header: str) -> bool:
        return bool(self.table.matching([header]))

    def require(self, header: str) -> str:
        return require_header(self.table, header)

    def read_text(self, header: str) -> pd.Series:
        return self.table.text(self.require(header))

    @property
    def label_columns(self) -> list[str]:
        """These may hold the classes: the column that --label-column names, or else those of a usual name."""
        if self.options.label_column:
            return [self.options.label_column]
        found = self.table.matching(LABEL_ALIASES)
        # Of `label` and `diagnosis`, the first holds the classes.
        for aliases in ([self.options.diagnosis_column or NO_COLUMN], DIAGNOSIS_ALIASES):
            found = [column for column in found if column not in self.table.matching(aliases)] or found
        return found

    @property
    def declines_groups(self) -> bool:
        return [name.lower() for name in self.options.group_columns] == [NO_COLUMN]

    @property
    def declines_links(self) -> bool:
        return (self.options.patient_column or "").lower() == NO_COLUMN

    def require_label_column(self, aliases: Sequence[str]) -> str:
        return self.table.require("label", aliases, given=self.options.label_column, flag="--label-column")

    def require_image_column(self, aliases: Sequence[str]) -> str:
        return self.table.require("image", aliases, given=self.options.image_column, flag="--image-column")

    def read_labels(self, *aliases: str) -> pd.Series:
        return self.read_classes(self.require_label_column(aliases))

    def read_classes(self, column: str) -> pd.Series:
        """Read a column of classes, in which a blank cell is None."""
        text = self.table.text(column)
        is_filled = ~text.isin([value for value in text.unique() if tidy_label(value) in BLANKS])
        labels = pd.Series(None, index=text.index, dtype=object)
        labels[is_filled] = self.table.taking(is_filled).labels(column).to_numpy()
        return labels

    def read_marks(self, column: str) -> pd.Series:
        """Read a column of 0 and 1, however written. A blank is 0, and any other cell NaN."""
        text = self.table.text(column)
        tidy = {cell: tidy_label(cell) for cell in text.unique()}
        numbers = text.map({cell: _MARKS.get(word, parse_number(word)) for cell, word in tidy.items()})
        return numbers.where(numbers.isin([0, 1])).astype(float)

    def read_marked_names(self, headers: Sequence[str]) -> pd.Series:
        """Give each row that one of `headers` under which it has a 1, or '' unless there is just one."""
        marks = pd.DataFrame(
            {name: self.read_marks(self.require(name)) == 1 for name in headers if self.has(name)}
        )
        return marks.idxmax(axis="columns").astype(str).where(marks.sum(axis="columns") == 1, "")

    def read_one_hot_labels(self, classes: Sequence[str]) -> dict[str, pd.Series]:
        """Read a published ground truth as diagnoses and, unless --label-column names others, as labels."""
        names = self.read_marked_names(classes)
        if self.options.label_column:
            return {"label": self.read_labels(), "diagnosis": names}
        present = [self.require(name) for name in classes if self.has(name)]
        numbers = np.column_stack([self.table.numbers(column) for column in present])
        self.table.refuse(
            (names == "") | ((numbers != 0).sum(axis=1) != 1),
            present[0],
            "the ground truth needs a 1 under one class and 0 under the others. Mend the row or remove it.",
        )
        return {"label": names, "diagnosis": names}

    def read_ids_and_images(self, id_header: str) -> dict[str, pd.Series]:
        """Read the ids and images of a table whose files are named by one of its columns."""
        ids = self.table.ids(self.require(id_header))
        return {"id": ids, **self.find_images([self.require_image_column([id_header])])}

    def find_images(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        """Find each row's image under the first of `columns` that names a file."""
        paths: list[Path | None] = [None] * len(self.table)
        for column in columns:
            names = self.table.identifiers(column).mask([path is not None for path in paths], "")
            found = self.find(names.tolist(), column)
            paths = [path or other for path, other in zip(paths, found, strict=True)]
        # Images from inside a dataset share a file when they are identical, which is reported later.
        own_files = [None if path is None or is_stored(path) else str(path) for path in paths]
        self.table.refuse_repeats(pd.Series(own_files), columns[0], "image")
        return {"image": self.table.identifiers(columns[0]), "path": pd.Series(paths, dtype=object)}

    def find(self, names: Sequence[str], column: str) -> list[Path | None]:
        """Find the file of each row's name, which `column` gave."""
        try:
            return self._drop_other_patients(self.finder.find_all(names), names)
        except AmbiguousNameError as error:
            raise FairDiscoError(f"{self.table.where(error.position, column)}: {error}") from error

    def _drop_other_patients(self, paths: list[Path | None], names: Sequence[str]) -> list[Path | None]:
        """Where files lie in their patients' folders, keep a bare name from taking a file from another's."""
        asked = self.table.matching([self.options.patient_column or NO_COLUMN])
        for column in dict.fromkeys([*asked, *filter(link_kind, self.table.columns)]):
            owners = self.table.text(column).str.casefold().tolist()
            is_at_home = {
                row: owners[row] in map(str.casefold, path.parts[-4:-1])
                for row, path in enumerate(paths)
                if path and owners[row] and not re.search(r"[/\\]", names[row])
            }
            if sum(is_at_home.values()) > 0.8 * len(is_at_home):
                paths = [path if is_at_home.get(row, True) else None for row, path in enumerate(paths)]
        return paths
