"""What the catalogue says of one dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fairdisco_hub.data.catalog.published import IdForms, ListedIds
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import About, Source
from fairdisco_hub.tables import Table

SHARED_CLASSES = BENIGN, MALIGNANT, NON_NEOPLASTIC = ("benign", "malignant", "non-neoplastic")
"""The classes in which datasets meet. As in Fitzpatrick17k, actinic keratosis counts as malignant."""
NON_MALIGNANT = "non-malignant"


def has_headers(table: Table, headers: Sequence[str]) -> bool:
    return all(table.matching([header]) for header in headers)


def taxonomy_of(
    *, benign: Sequence[str] = (), malignant: Sequence[str] = (), non_neoplastic: Sequence[str] = ()
) -> dict[str, list[str]]:
    members = zip(SHARED_CLASSES, (benign, malignant, non_neoplastic), strict=True)
    return {name: [shared] for shared, names in members for name in names}


@dataclass(frozen=True)
class Companion:
    """Another of a dataset's tables, joined to the main one on the column `key`."""

    file: str
    """Its name as downloaded, for messages. It is recognised by its headers."""
    key: str
    marks: tuple[str, ...]
    required: bool = True


@dataclass(frozen=True)
class Entry:
    about: About
    file: str
    marks: tuple[str, ...]
    """The headers by which its main table is recognised, and this reader chosen."""
    published: ListedIds | IdForms
    """Which rows are the dataset's. Only a table of such rows gets `about`."""
    read: Callable[[Columns], Source]
    """Gives the ids, labels and images, in rows indexed by their position in the table.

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
