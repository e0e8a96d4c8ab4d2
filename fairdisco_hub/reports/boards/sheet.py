"""A table that a reader can sort, filter and pick rows from, as the page's template takes it."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.boards.glossary import FLAGS
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.table import span


@dataclass(frozen=True)
class Cell:
    text: str
    number: float | None = None
    """What it sorts by."""
    notes: Sequence[str] = ()
    marked: bool = False
    page: str | None = None


def estimate_cell(estimate: Estimate, *notes: str, marked: bool = False, page: str | None = None) -> Cell:
    interval = span(estimate.low, estimate.high, 2)
    return Cell(fraction(estimate.value), estimate.value, (interval, *notes), marked, page)


@dataclass(frozen=True)
class Column:
    key: str
    """Its name in the page's address."""
    title: str
    meaning: str
    views: Sequence[str]
    term: str | None = None
    """The name under which the meaning stands below the table. Of like columns, only the first has one."""
    ascending: bool = False
    full_title: str | None = None
    """Where the title needs its view to be understood."""


@dataclass(frozen=True)
class Row:
    name: str
    about: str
    page: str
    weights: str | None
    flags: Sequence[str]
    cells: Sequence[Cell]
    rank: str | None = None
    beaten_by: Sequence[int] | None = None
    """The places, from 1, of the rows that are better beyond noise; None for a row that is not tested."""
    point: str | None = None


@dataclass(frozen=True)
class Sheet:
    views: dict[str, str]
    """The title of each set of columns, by its name in the page's address. The first is shown first."""
    columns: Sequence[Column]
    rows: Sequence[Row]
    order: str
    """Says what the default order is."""

    @property
    def ranked(self) -> bool:
        return any(row.rank for row in self.rows)

    @property
    def flags(self) -> dict[str, str]:
        return {flag: FLAGS[flag] for flag in FLAGS if any(flag in row.flags for row in self.rows)}

    @property
    def filters(self) -> list[str]:
        """The flags that tell rows apart. Hiding another would leave nothing."""
        return [flag for flag in self.flags if not all(flag in row.flags for row in self.rows)]

    @property
    def shared_flags(self) -> list[str]:
        """Those that the notice above the table has already said of every row."""
        return [flag for flag in self.flags if flag == "partial data" and flag not in self.filters]
