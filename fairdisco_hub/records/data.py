"""What a record and the data check say of a dataset."""

from pydantic import BaseModel

from fairdisco_hub.records.strict import Strict
from fairdisco_hub.tables import ScaleName

UNKNOWN_GROUP = "unknown group"
UNLABELLED = "unlabelled"
# Why a test row is left out: the model, an ancestor or its threshold has seen the photograph or the patient.
TRAINED_ON = "trained on"
PATIENT_TRAINED_ON = "patient trained on"
CHOSE_THRESHOLD = "chose the threshold"

COPIES = "re-saved or resized copies"
"""Their key in `Summary.crossing`, which has it only if they were looked for."""

CellCounts = dict[str, dict[str, int]]
"""Rows by class, then by group."""


class DataDescription(Strict):
    """A record and the data check both say this much of a dataset."""

    name: str
    credit: str | None = None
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
    table_rows: int
    left_out: dict[str, CellCounts] = {}
    """By reason, such as `no image`, `unreadable` or `unknown group`."""
    notes: list[str] = []
    """Sentences for the reader: partial data, classes with no image, duplicates that cross the split."""

    def count_left_out(self, reason: str) -> int:
        return sum(sum(groups.values()) for groups in self.left_out.get(reason, {}).values())


class HubDataset(Strict):
    """This says what was read from the Hub."""

    id: str
    configuration: str
    revision: str
    """The commit, whichever branch or tag was asked for."""


class DataInfo(DataDescription):
    """A record names its data so. It holds no path and no id, because it is published."""

    licence: str | None = None
    """The Hub's id for it, such as `cc-by-nc-sa-3.0`, or `ddi-research-use`. None is unknown."""
    url: str | None = None
    """The page of a dataset that the catalogue knows."""
    hub: HubDataset | None = None
    public: bool = False
    sizes: dict[str, int]
    """Rows in `train`, `validation` and `test`."""
    unknown_groups_kept: int = 0
    """Rows in use that have no group. They count overall, and for nothing by group."""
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
        return self.count_left_out(UNKNOWN_GROUP)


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
    """This counts the pairs of the `duplicates.csv` beside a table."""

    pairs: int
    images: int
    labels_differ: int
    diagnoses_differ: int
    """In the finest label that the table has."""
    groups_differ: int
    bands_differ: int | None = None
    """Of those, the pairs that still differ once skin types are merged; None if they cannot be merged."""
    one_group_unknown: int
    across_splits: int


class LossShare(BaseModel):
    value: str
    lacking: int
    rows: int


class LopsidedLoss(BaseModel):
    """This says where rows that lack an `image` or a `group` are commonest, and where rarest."""

    lacking: str
    by: str
    most: LossShare
    least: LossShare


class Summary(DataDescription):
    """The data check gives this for one dataset. Its classes and groups are those of the whole table."""

    format: int = 1
    usable_rows: int
    table: CellCounts
    """Every labelled row, with or without an image: the paper's Table 1. Untyped ones only if kept."""
    usable: CellCounts
    splits: dict[str, CellCounts]
    diagnoses: CellCounts = {}
    """The rows in use that have a diagnosis, by diagnosis and then by group. The shared kinds come first."""
    test_diagnoses: CellCounts = {}
    """The same for the test rows."""
    unreadable: dict[str, str]
    small_cells: list[SmallCell]
    associations: list[Association]
    crossing: dict[str, list[list[str]]]
    copies: list[list[str]] | None = None
    """The ids of each set of identical, re-saved or resized files in use; None if not looked for."""
    duplicates: DuplicateSearch | None = None
    listed_pairs: ListedPairs | None
    lopsided: list[LopsidedLoss]
    read_as: str = ""
    findings: list[str] = []
    obstacles: list[str]
    """Why training would not start."""


class JointSummary(BaseModel):
    """The data check gives this for several datasets. Its notes and obstacles belong to no one of them."""

    format: int = 1
    name: str
    classes: list[str]
    """The classes that they share; empty if there are none."""
    datasets: list[Summary]
    duplicates: DuplicateSearch | None = None
    notes: list[str]
    obstacles: list[str]
