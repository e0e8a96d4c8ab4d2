"""On a board's page, a reader can sort a sheet, filter it and pick rows from it.

Markdown and the terminal get some of the same columns as a plain table.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from fairdisco_hub.reports.boards.glossary import FLAG_MEANINGS
from fairdisco_hub.reports.table import Cell, Code, Quantity, ReportTable, format_cell

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class SheetCell:
    content: Cell
    notes: Sequence[str] = ()
    marked: bool = False
    page: str | None = None
    order: float | None = None
    """What it sorts by, where its content is text."""

    @property
    def number(self) -> float | None:
        if isinstance(self.content, str):
            return self.order
        return self.content if isinstance(self.content, int) else self.content.value

    @property
    def text(self) -> str:
        content = self.content
        return content.format_number(content.value) if isinstance(content, Quantity) else format_cell(content)

    @property
    def is_code(self) -> bool:
        return isinstance(self.content, Code)

    @property
    def with_notes(self) -> Cell:
        """Its content, with its notes on the same line."""
        notes = ", ".join(self.notes)
        if isinstance(self.content, Quantity):
            return replace(self.content, remark=notes and f"in {notes}")
        return f"{self.text} ({notes})" if notes else self.content

    @property
    def small_print(self) -> list[str]:
        if not isinstance(content := self.content, Quantity):
            return list(self.notes)
        interval = Quantity(content.value, content.low, content.high, digits=2).format_interval()
        return [interval, *self.notes, "" if content.spread is None else f"±{content.spread:.3f}"]


@dataclass(frozen=True)
class Column(Generic[Subject]):
    key: str
    """Its name in the page's address."""
    title: str
    meaning: str
    views: Sequence[str]
    fill: Callable[[Subject], SheetCell]
    term: str | None = None
    """The name under which the meaning stands below the table. Of like columns, only the first has one."""
    ascending: bool = False
    full_title: str | None = None
    """Given where the title needs its view to be understood."""


@dataclass(frozen=True)
class SheetRow(Generic[Subject]):
    subject: Subject
    name: str
    about: str
    page: str
    weights: str | None
    flags: Sequence[str]
    rank: str | None = None
    point: str | None = None
    keywords: Sequence[str] = ()
    """What the filter finds it by, beside its name and flags."""
    stands_for: Mapping[str, str] = field(default_factory=dict)
    """By a board's slug, the entry there whose paired tests give the verdicts on this row."""
    facts: Mapping[str, str | None] = field(default_factory=dict)
    """The page's script words those verdicts from these attributes, and from the sheet's."""

    @property
    def flagged_name(self) -> str:
        """Partial data is left to the caveats above the table."""
        flags = [flag for flag in self.flags if flag != "partial data"]
        return f"{self.name} ({', '.join(flags)})" if flags else self.name


@dataclass(frozen=True)
class Sheet(Generic[Subject]):
    views: dict[str, str]
    """The title of each set of columns, by its name in the page's address. The first is shown first."""
    columns: Sequence[Column[Subject]]
    rows: Sequence[SheetRow[Subject]]
    order: str
    """Says what the default order is."""
    noun: str = "Entry"
    facts: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def comparable(self) -> bool:
        return len(self.rows) > 1 and any(row.stands_for for row in self.rows)

    @property
    def ranked(self) -> bool:
        return any(row.rank for row in self.rows)

    @property
    def flags(self) -> dict[str, str]:
        present = {flag for row in self.rows for flag in row.flags}
        return {flag: meaning for flag, meaning in FLAG_MEANINGS.items() if flag in present}

    @property
    def filters(self) -> list[str]:
        """The flags that tell rows apart. Hiding another would leave nothing."""
        return [flag for flag in self.flags if not all(flag in row.flags for row in self.rows)]

    @property
    def shared_flags(self) -> list[str]:
        """Those that the notice above the table has already said of every row."""
        return [flag for flag in self.flags if flag == "partial data" and flag not in self.filters]

    def tabulate(self, keys: Sequence[str], *, notes: bool = False) -> ReportTable:
        """Give the columns of these keys, where it has them, as a plain table."""
        columns = [column for key in keys for column in self.columns if column.key == key]
        header = ["Rank", self.noun, *(column.title for column in columns)]
        rows: list[list[Cell]] = []
        for row in self.rows:
            cells = (column.fill(row.subject) for column in columns)
            rows.append(
                [
                    row.rank or "",
                    row.flagged_name,
                    *(one.with_notes if notes else one.content for one in cells),
                ]
            )
        first = 0 if self.ranked else 1
        return ReportTable("", header[first:], [row[first:] for row in rows])

    def tabulate_views(self, *views: str) -> ReportTable:
        return self.tabulate([column.key for column in self.columns if set(column.views) & set(views)])
