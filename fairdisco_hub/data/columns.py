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
from fairdisco_hub.tables import Table
from fairdisco_hub.tables.columns import link_kind

IMAGE_ALIASES = (
    "image",
    "file_name",
    "file",
    "path",
    "file_path",
    "image_path",
    "image_file",
    "image_name",
    "img",
)
ID_ALIASES = ("id", "image_id", "img_id", "isic_id", "md5hash", "DDI_ID")
LABEL_ALIASES = ("label", "labels", "class", "diagnosis", "diagnostic", "dx", "target")
NO_COLUMN = "none"
"""What --patient-column or --group-column is given to go without one."""


@dataclass(frozen=True)
class Columns:
    table: Table
    options: DataOptions
    finder: ImageFinder

    def has(self, header: str) -> bool:
        return bool(self.table.matching([header]))

    def named(self, header: str) -> str:
        return self.table.require(header, [header], flag="")

    def label_column(self, aliases: Sequence[str]) -> str:
        return self.table.require("label", aliases, given=self.options.label_column, flag="--label-column")

    def image_column(self, aliases: Sequence[str]) -> str:
        return self.table.require("image", aliases, given=self.options.image_column, flag="--image-column")

    def labels(self, *aliases: str) -> pd.Series:
        return self.table.labels(self.label_column(aliases))

    def one_hot_labels(self, classes: Sequence[str]) -> pd.Series:
        """The name of the column that holds a row's 1, unless --label-column names other classes."""
        if self.options.label_column:
            return self.labels()
        present = [name for name in classes if self.has(name)]
        marks = np.column_stack([self.table.numbers(self.named(name)) for name in present])
        self.table.refuse(
            ((marks == 1).sum(axis=1) != 1) | ((marks != 0).sum(axis=1) != 1),
            self.named(present[0]),
            "the ground truth needs a 1 under one class and 0 under the others. Mend the row or remove it.",
        )
        return pd.Series(np.array(present)[marks.argmax(axis=1)], dtype=str)

    def identified_images(self, id_header: str) -> dict[str, pd.Series]:
        """The ids and images of a table whose files are named by one of its columns."""
        ids = self.table.ids(self.named(id_header))
        return {"id": ids, **self.images([self.image_column([id_header])])}

    def images(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        """Each row's image under the first of `columns` that names a file."""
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
            return self._without_other_patients(self.finder.find_all(names), names)
        except AmbiguousNameError as error:
            raise FairDiscoError(f"{self.table.where(error.position, column)}: {error}") from error

    def _without_other_patients(self, paths: list[Path | None], names: Sequence[str]) -> list[Path | None]:
        """Where files lie in their patients' folders, a bare name does not take a file from another's."""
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
