"""What `fairdisco data` says about a dataset, as one JSON document."""

from pydantic import BaseModel

from fairdisco_hub.records.data import CellCounts
from fairdisco_hub.tables import ScaleName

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
