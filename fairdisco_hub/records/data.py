"""What a record and the data check say of a dataset."""

from typing import Any

from pydantic import BaseModel, model_validator

from fairdisco_hub.records.strict import Strict
from fairdisco_hub.tables import ScaleName, band_of

UNKNOWN_GROUP = "unknown group"
# Why a test row is left out: the model, an ancestor or its threshold has seen the photograph or the patient.
TRAINED_ON = "trained on"
PATIENT_TRAINED_ON = "patient trained on"
CHOSE_THRESHOLD = "chose the threshold"

CellCounts = dict[str, dict[str, int]]
"""Rows by class, then by group."""


class DataInfo(Strict):
    """What was trained and tested on. It holds no path and no id, because it is published."""

    name: str
    licence: str | None = None
    """The Hub's id for it, such as `cc-by-nc-sa-3.0`, or `ddi-research-use`. None is unknown."""
    credit: str | None = None
    url: str | None = None
    """The page of a dataset that the catalogue knows."""
    public: bool = False
    synthetic: bool = False
    partial: bool = False
    """Some rows that the protocol calls for had no usable image."""
    protocol: str
    fold: int | None = None
    split: str | None = None
    """The named split, or the kind of given split, that took the place of the protocol's rule."""
    classes: list[str]
    class_map: dict[str, str] = {}
    """The dataset's own classes that count as another, with that class."""
    groups: list[str]
    scale: ScaleName = "fitzpatrick"
    attribute: str = "skin type"
    """What the groups are called."""
    group_names: dict[str, str] = {}
    """The table's own spelling of the groups that it spells otherwise."""
    sizes: dict[str, int]
    """Rows in `train`, `validation` and `test`."""
    table_rows: int
    left_out: dict[str, CellCounts] = {}
    """By reason, such as `no image`, `unreadable` or `unknown group`."""
    unknown_groups_kept: int = 0
    """Rows in use that have no group. They count overall, and for nothing by group."""
    notes: list[str] = []
    """Sentences for the reader: partial data, classes with no image, duplicates that cross the split."""
    crossings: list[str] = []
    """Those of the notes that tell of patients or copies on two sides of the split."""
    digest: str
    """Of the ids, labels, groups, splits and image contents of all rows used."""
    test_digest: str
    """Of the test rows' ids, labels and groups. A rescaled copy of a public dataset is the same test set."""
    pool_digest: str | None = None
    """The same over all five folds' test rows, where the protocol has folds."""
    pictures_digest: str | None = None
    """Of the test rows' files, which tell private test sets apart. None if public, or stored without it."""
    pool_pictures_digest: str | None = None
    """The same over all five folds' test rows."""

    @property
    def unknown_groups_dropped(self) -> int:
        return sum(sum(groups.values()) for groups in self.left_out.get(UNKNOWN_GROUP, {}).values())

    @model_validator(mode="before")
    @classmethod
    def _scale_of_earlier_releases(cls, stored: Any) -> Any:
        """They stored none, and took any groups that read as skin types for skin types."""
        if not isinstance(stored, dict) or "scale" in stored or not isinstance(stored.get("groups"), list):
            return stored
        if all(band_of(str(group)) for group in stored["groups"]):
            return stored
        return {"scale": "categories", "attribute": "group", **stored}


COPIES = "re-saved or resized copies"
"""Their key in `Summary.crossing`, which has it only if they were looked for."""


class SmallCell(BaseModel):
    label: str
    group: str
    test_images: int


class Association(BaseModel):
    between: tuple[str, str]
    cramers_v: float | None


class DuplicateSearch(BaseModel):
    file: str
    pairs: int
    exact: int
    labels_differ: int
    groups_differ: int
    across_splits: int
    across_datasets: int = 0
    largest_cluster: int


class ListedPairs(BaseModel):
    """The pairs of the `duplicates.csv` beside a table."""

    pairs: int
    images: int
    labels_differ: int
    diagnoses_differ: int
    """In the finest label that the table has."""
    groups_differ: int
    one_group_unknown: int
    across_splits: int


class Share(BaseModel):
    value: str
    lacking: int
    rows: int


class Lopsided(BaseModel):
    """Rows that lack an `image` or a `group`, where they are commonest and where rarest."""

    lacking: str
    by: str
    most: Share
    least: Share


class Summary(BaseModel):
    format: int = 1
    name: str
    synthetic: bool
    credit: str | None
    protocol: str
    fold: int | None
    split: str | None
    partial: bool
    table_rows: int
    usable_rows: int
    classes: list[str]
    class_map: dict[str, str]
    groups: list[str]
    scale: ScaleName
    attribute: str
    group_names: dict[str, str]
    table: CellCounts
    """Every labelled row, with or without an image: the paper's Table 1. Untyped ones only if kept."""
    usable: CellCounts
    splits: dict[str, CellCounts]
    left_out: dict[str, CellCounts]
    unreadable: dict[str, str]
    small_cells: list[SmallCell]
    associations: list[Association]
    crossing: dict[str, list[list[str]]]
    copies: list[list[str]] | None = None
    """The ids of each set of identical, re-saved or resized files in use; None if not looked for."""
    duplicates: DuplicateSearch | None = None
    listed_pairs: ListedPairs | None
    lopsided: list[Lopsided]
    read_as: str = ""
    findings: list[str] = []
    notes: list[str]
    obstacles: list[str]
    """Why training would not start."""


class JointSummary(BaseModel):
    """Several datasets. Its notes and obstacles are those that belong to no one of them."""

    format: int = 1
    name: str
    classes: list[str]
    """Those in which they meet; empty if they do not."""
    datasets: list[Summary]
    duplicates: DuplicateSearch | None = None
    notes: list[str]
    obstacles: list[str]
