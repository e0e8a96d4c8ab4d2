"""What `fairdisco data` says about a dataset, as one JSON document."""

from pydantic import BaseModel

from fairdisco_hub.records.data import CellCounts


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
    largest_cluster: int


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
    groups: list[str]
    table: CellCounts
    """Every row with a known group, with or without an image: the paper's Table 1."""
    usable: CellCounts
    splits: dict[str, CellCounts]
    left_out: dict[str, CellCounts]
    unreadable: dict[str, str]
    small_cells: list[SmallCell]
    associations: list[Association]
    crossing: dict[str, list[list[str]]]
    duplicates: DuplicateSearch | None = None
    notes: list[str]
    obstacles: list[str]
    """Why training would not start."""
