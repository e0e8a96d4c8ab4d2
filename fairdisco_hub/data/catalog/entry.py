"""What the catalogue says of one dataset. Its headers show how to read a table, and its ids whose it is."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from fairdisco_hub.data.columns import Columns, require_header
from fairdisco_hub.data.locating import file_stem
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.tables import Table
from fairdisco_hub.tables.diagnoses import KINDS, NOT_NEOPLASTIC, OTHER_BENIGN, OTHER_CANCER, name_diagnoses

SHARED_CLASSES = BENIGN, MALIGNANT, NON_NEOPLASTIC = ("benign", "malignant", "non-neoplastic")
"""The classes that datasets share. As in Fitzpatrick17k, actinic keratosis counts as malignant."""
NON_MALIGNANT = "non-malignant"
DIGESTS = Path(__file__).with_name("id_digests")


def build_taxonomy(
    *, benign: Sequence[str] = (), malignant: Sequence[str] = (), non_neoplastic: Sequence[str] = ()
) -> dict[str, list[str]]:
    members = zip(SHARED_CLASSES, (benign, malignant, non_neoplastic), strict=True)
    return {name: [shared] for shared, names in members for name in names}


def assign_kinds(diagnoses: pd.Series, classes: pd.Series) -> pd.Series:
    """Give each diagnosis the kind that it names, or else that of the rest of its shared class."""
    rest = classes.map({MALIGNANT: OTHER_CANCER, BENIGN: OTHER_BENIGN, NON_NEOPLASTIC: NOT_NEOPLASTIC})
    names = name_diagnoses(diagnoses)
    return names.where(names.isin([*KINDS, ""]), rest.fillna(""))


def digest_ids(ids: Iterable[str]) -> np.ndarray:
    """Give each id 32 bits of its SHA-256, whatever its case, folder or extension."""
    digests = b"".join(hashlib.sha256(file_stem(name).encode()).digest()[:4] for name in ids)
    return np.frombuffer(digests, dtype="<u4")


@dataclass(frozen=True)
class ListedIds:
    """The ids under `header` are among those whose digests are in `id_digests/<file>.npy`."""

    header: str
    file: str
    whole: ClassVar[None] = None

    def mark_rows(self, table: Table) -> np.ndarray:
        listed = np.load(DIGESTS / f"{self.file}.npy", allow_pickle=False)
        return np.isin(digest_ids(table.identifiers(require_header(table, self.header))), listed)


@dataclass(frozen=True)
class IdForms:
    """The ids under each header have the form that the dataset's publisher gives out."""

    patterns: Mapping[str, str]
    whole: int | None = None
    """Where anyone might number rows in that form: how many the dataset has, all of which must be there."""

    def mark_rows(self, table: Table) -> np.ndarray:
        fits = []
        for header, pattern in self.patterns.items():
            stems = table.identifiers(require_header(table, header)).map(file_stem)
            fits.append(stems.str.fullmatch(pattern, case=False))
        return np.asarray(np.all(fits, axis=0))


@dataclass(frozen=True)
class Companion:
    """A companion is another of a dataset's tables, joined to the main one on the column `key`."""

    file: str
    """Its name as downloaded, for messages. It is recognised by its headers."""
    key: str
    marks: tuple[str, ...]
    required: bool = True

    def fits(self, table: Table) -> bool:
        return all(table.matching([header]) for header in (self.key, *self.marks))


@dataclass(frozen=True)
class CatalogEntry:
    about: DatasetIdentity
    file: str
    marks: tuple[str, ...]
    """The headers by which its main table is recognised, and this reader chosen."""
    published: ListedIds | IdForms
    """Which rows are the dataset's. Only a table of such rows gets `about`."""
    read: Callable[[Columns], Source]
    """Gives the ids, labels, diagnoses and images, in rows indexed by their position in the table.

    A diagnosis is any usual spelling of a shared kind; `assign_kinds` places other names.
    Rows with the same `link`, if it gives that column, stay together too.
    """
    taxonomy: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each of its own classes with the coarser ones, finest first, ending in one of `SHARED_CLASSES`."""
    class_counts: tuple[int, ...] = ()
    """What --classes may be."""
    companions: tuple[Companion, ...] = ()
    group: tuple[str, ...] = ()
    """Headers of its column of skin colour; the first that is there counts."""
    group_note: str = ""
    """What every result must say when that column is used."""
    scales: Mapping[str, str] = field(default_factory=dict)
    """The scale of each column of skin colour."""
    unknown_groups: tuple[str, ...] = ()
    """Its own words for a group that is not known."""
    attributes: tuple[str, ...] = ()
    """Columns that could serve as the group."""
    links: tuple[tuple[str, ...], ...] = ()
    """Besides a patient: sets of columns whose equal values keep rows together."""

    def fits(self, table: Table) -> bool:
        return all(table.matching([header]) for header in self.marks)
