"""A dataset once it is read, whatever form it came in."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from fairdisco_hub.files import slug
from fairdisco_hub.records.data import HubDataset
from fairdisco_hub.tables import ScaleName


@dataclass(frozen=True)
class DatasetIdentity:
    """This says which dataset it is, and under what terms it comes."""

    name: str
    licence: str | None = None
    credit: str | None = None
    url: str | None = None
    public: bool = False
    synthetic: bool = False
    obtain: str = ""
    """A sentence on where its images come from."""
    stratify_paper: bool = True
    notes: tuple[str, ...] = ()
    """What every result must say of it."""
    remark: str = ""
    """What only the user is told, so that no record names a dataset that played no part."""
    hub: HubDataset | None = None

    @property
    def prefix(self) -> str:
        """Among several datasets, each of its ids starts with this."""
        return f"{slug(self.name)}/"


@dataclass
class Source:
    rows: pd.DataFrame
    """Every image of the table, in its order.

    Always: `id`, `label` (None if unknown), `group` (None if unknown), `stratum` (the class that splits
    balance), `condition` (the finest label that protocols use), `image` (as the table names it) and `path`
    (None if there is no such file). Where the data has them: `patient` (equal for the rows of a patient,
    lesion or case), `source`, `image_type`, `diagnosis` (a shared kind, or its own name) and
    `finer_condition` (which only the auxiliary loss uses), each '' if unknown; `given` (the user's own
    split); `excluded` (why a row cannot be used); and, unless the dataset is public, `links` (a tuple of keys
    such as `patient:abc`, which another table may share).
    """
    about: DatasetIdentity = field(default_factory=lambda: DatasetIdentity(""))
    taxonomy: dict[str, list[str]] = field(default_factory=dict)
    unplaced: set[str] = field(default_factory=set)
    """A known dataset's classes that have no place among the shared ones."""
    scale: ScaleName = "fitzpatrick"
    attribute: str = "skin type"
    group_names: dict[str, str] = field(default_factory=dict)
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The table's columns as text, row for row with `rows`."""
    notes: list[str] = field(default_factory=list)
    read_as: str = ""
    """Which columns of a user's own table were taken for what. It is printed, and kept out of records."""
    given_by: str = "split column"
    duplicates: Path | None = None
    searched: str = ""
    """Where images were looked for."""

    @property
    def labels(self) -> list[str]:
        return self.rows["label"].dropna().unique().tolist()
