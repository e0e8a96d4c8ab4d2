"""What shows that a table's rows are a public dataset's. Its headers show only how to read them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from fairdisco_hub.data.locating import file_stem
from fairdisco_hub.tables import Table

DIGESTS = Path(__file__).with_name("id_digests")


def digest_ids(ids: Iterable[str]) -> np.ndarray:
    """Give each id 32 bits of its SHA-256, whatever its case, folder or extension."""
    digests = b"".join(hashlib.sha256(file_stem(name).encode()).digest()[:4] for name in ids)
    return np.frombuffer(digests, dtype="<u4")


def _text(table: Table, header: str) -> pd.Series:
    return table.identifiers(table.require(header, [header], flag=""))


@dataclass(frozen=True)
class ListedIds:
    """The ids under `header` are among those whose digests are in `id_digests/<file>.npy`."""

    header: str
    file: str
    whole: ClassVar[None] = None

    def mark_rows(self, table: Table) -> np.ndarray:
        listed = np.load(DIGESTS / f"{self.file}.npy", allow_pickle=False)
        return np.isin(digest_ids(_text(table, self.header)), listed)


@dataclass(frozen=True)
class IdForms:
    """The ids under each header have the form that the dataset's publisher gives out."""

    patterns: Mapping[str, str]
    whole: int | None = None
    """Where anyone might number rows in that form: how many the dataset has, all of which must be there."""

    def mark_rows(self, table: Table) -> np.ndarray:
        fits = [
            _text(table, header).map(file_stem).str.fullmatch(pattern, case=False)
            for header, pattern in self.patterns.items()
        ]
        return np.asarray(np.all(fits, axis=0))
