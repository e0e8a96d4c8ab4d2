"""The one table type of all reports. Its cells hold numbers, which become text only in the form asked for.

The forms are text, Markdown, LaTeX and CSV, below, and HTML, in templates/table.html.
"""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd
import rich.table
from rich import box
from rich.console import Console

from fairdisco_hub.auditing.wording import format_count, format_p_number
from fairdisco_hub.records.audit import Change, Estimate
from fairdisco_hub.tables import spreadsheet_text


@dataclass(frozen=True)
class Quantity:
    """A number, perhaps with its 95% interval and its standard deviation between seeds."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    spread: float | None = None
    digits: int = 3
    signed: bool = False
    bold: bool = False
    remark: str = ""

    @classmethod
    def of(cls, estimate: Estimate | Change | None, **style: Any) -> Self:
        return cls(estimate.value, estimate.low, estimate.high, **style) if estimate else cls(**style)

    def format_number(self, number: float | None) -> str:
        return "n/a" if number is None else f"{number:{'+' if self.signed else ''}.{self.digits}f}"

    def format_value(self) -> str:
        spread = "" if self.spread is None else f" ±{self.spread:.{self.digits}f}"
        return self.format_number(self.value) + spread

    def format_interval(self, pattern: str = "{} to {}") -> str:
        if self.value is None or self.low is None or self.high is None:
            return ""
        return pattern.format(self.format_number(self.low), self.format_number(self.high))

    def __str__(self) -> str:
        return f"{self.format_value()}{self.format_interval(' [{}, {}]')} {self.remark}".rstrip()


@dataclass(frozen=True)
class Count:
    """So many cases of so many. Over several seeds, `value` is their mean."""

    value: float
    whole: int

    def __str__(self) -> str:
        return f"{format_count(self.value)} of {self.whole:,}" if self.whole else "no cases"


@dataclass(frozen=True)
class PValue:
    value: float | None = None
    floor: float | None = None
    """The smallest that its simulation can give."""

    def __str__(self) -> str:
        return format_p_number(self.value, self.floor)


class Code(str):
    """Text to be copied as it is."""


Cell = str | int | Quantity | Count | PValue


def format_cell(cell: Cell) -> str:
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """A line of explanation for the rows that start with these texts."""
    explained_in_text: bool = True
    """A page always gives the meanings; the terminal keeps to those of the unfamiliar metrics."""
    folded: bool = False
    """Closed on a page until asked for, left out of LaTeX, and elsewhere left out when it is long."""

    @classmethod
    def from_rows(
        cls, title: str, corner: str, rows: Sequence[tuple[str, Mapping[str, Cell]]], **options: Any
    ) -> Self:
        """Build a table from named rows, each with its cells by their column's title."""
        titles = list(dict.fromkeys(title for _, cells in rows for title in cells))
        filled = [[name, *(cells.get(title, "") for title in titles)] for name, cells in rows]
        return cls(title, [corner, *titles], filled, **options)

    @property
    def explanation(self) -> str:
        """What stands under the table where its rows have no room for their meanings."""
        lines = [f"{name}: {text}" for name, text in self.meanings.items() if self.explained_in_text]
        return "\n".join([*lines, self.note]).strip()

    @property
    def too_long(self) -> bool:
        return self.folded and len(self.rows) > 72

    def drop_empty_columns(self) -> Self:
        """Drop each column of nothing but n/a and blanks, such as AUC for predictions with no scores."""
        kept = [
            place
            for place, column in enumerate(zip(*self.rows, strict=True))
            if any(cell != "" if isinstance(cell, str | int) else cell.value is not None for cell in column)
        ]
        rows = [[row[place] for place in kept] for row in self.rows]
        return replace(self, header=[self.header[place] for place in kept], rows=rows)

    def restyle(self, **style: Any) -> Self:
        """Change every quantity alike, as with `digits=2`, or with `low=None` to leave out the intervals."""
        rows = [
            [replace(cell, **style) if isinstance(cell, Quantity) else cell for cell in row]
            for row in self.rows
        ]
        return replace(self, rows=rows)


def format_text(parts: Iterable[str | ReportTable]) -> str:
    """Set paragraphs and tables for a terminal, which is left to wrap the sentences."""
    blocks = []
    for part in parts:
        if isinstance(part, str):
            blocks.append(_make_printable(part))
        elif part.rows and not part.too_long:
            blocks += [_make_printable(part.title), _align(part), _make_printable(part.explanation)]
    return "\n\n".join(filter(None, blocks))


def _align(table: ReportTable) -> str:
    grid = rich.table.Table(
        *map(_make_printable, table.header),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    for row in table.rows:
        grid.add_row(*(_make_printable(format_cell(cell)) for cell in row))
    text = io.StringIO()
    plain: dict[str, Any] = dict.fromkeys(("markup", "highlight", "emoji", "force_jupyter"), False)
    Console(file=text, width=10_000, color_system=None, **plain).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().replace("─", "-").splitlines())


def _make_printable(text: str) -> str:
    """Keep a label from recolouring or rewriting the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def escape_markdown(text: object) -> str:
    """Turn anyone's text into one line of Markdown that shows it as it is."""
    line = re.sub(r"([\\`*\[\]|~$#]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def format_markdown(table: ReportTable) -> str:
    """Set the header and the rows. The title and the note are for the document to place."""

    def format_one(cell: Cell) -> str:
        if isinstance(cell, Code) and not re.search(r"[`|<\n\r]", cell):
            return f"`{cell}`"
        if not isinstance(cell, Quantity):
            return escape_markdown(format_cell(cell))
        value = f"**{cell.format_value()}**" if cell.bold else cell.format_value()
        return f"{value}{cell.format_interval(' ({} to {})')} {escape_markdown(cell.remark)}".rstrip()

    lines = [table.header, ["---"] * len(table.header), *table.rows]
    return "\n".join(f"| {' | '.join(map(format_one, cells))} |" for cells in lines)


def format_csv(tables: Iterable[ReportTable]) -> str:
    """Write the rows of all the tables under one header, with the intervals' ends in the last columns."""
    rows = []
    for table in tables:
        for row in table.rows:
            values: dict[str, str] = {}
            ends: dict[str, str] = {}
            for title, cell in zip(map(spreadsheet_text, table.header), row, strict=True):
                if not isinstance(cell, Quantity):
                    values[title] = spreadsheet_text(str(cell))
                    continue
                values[title], spread, ends[f"{title} low"], ends[f"{title} high"] = (
                    "" if number is None else cell.format_number(number)
                    for number in (cell.value, cell.spread, cell.low, cell.high)
                )
                if spread:
                    values[f"{title} sd"] = spread
            rows.append(values | ends)
    return pd.DataFrame(rows).to_csv(index=False, lineterminator="\n")


LATEX_MARK = rb"\A% Made by fairdisco-hub"
_OPENING = "% Made by fairdisco-hub. It needs \\usepackage{booktabs,graphicx}.\n"
# pandas escapes what would be markup. These would print as other signs, or be read as a row's options.
_SIGNS = str.maketrans(
    {"±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}"}
)
_NO_WIDER_THAN_THE_TEXT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
# In a wider table, intervals go in small print on a line of their own.
_MOST_COLUMNS_WITH_INTERVALS = 6


def format_latex(tables: Mapping[str, ReportTable]) -> str:
    """Write a file of the tables, which are given by their labels. A caption is the title and the note."""
    return _OPENING + "\n".join(_format_latex_table(label, table) for label, table in tables.items())


def _escape_latex(texts: Iterable[str]) -> list[str]:
    lines = pd.DataFrame([" ".join(text.split()) for text in texts]).style.format(escape="latex")
    return lines.hide().hide(axis="columns").to_string().translate(_SIGNS).split("\n")[:-1]


def _format_latex_row(row: Sequence[Cell]) -> list[list[str]]:
    beneath = [""] * len(row)
    if len(row) > _MOST_COLUMNS_WITH_INTERVALS:
        beneath = [cell.format_interval("{}--{}") if isinstance(cell, Quantity) else "" for cell in row]
        row = [replace(cell, low=None) if isinstance(cell, Quantity) else cell for cell in row]
    line = [
        rf"\textbf{{{text}}}" if isinstance(cell, Quantity) and cell.bold else text
        for cell, text in zip(row, _escape_latex(map(format_cell, row)), strict=True)
    ]
    return [line, [text and rf"{{\scriptsize {text}}}" for text in beneath]] if any(beneath) else [line]


def _format_latex_table(label: str, table: ReportTable) -> str:
    lines = [line for row in table.rows for line in _format_latex_row(row)]
    styled = pd.DataFrame(lines, columns=_escape_latex(table.header)).style.hide()
    text = styled.to_latex(
        hrules=True,
        position_float="centering",
        caption=_escape_latex([f"{table.title}. {table.note}"])[0],
        label=f"tab:{label}",
        column_format="".join("l" if isinstance(cell, str) else "c" for cell in table.rows[0]),
    )
    text = text.replace(r"\begin{tabular}", f"{_NO_WIDER_THAN_THE_TEXT}\n\\begin{{tabular}}")
    return text.replace(r"\end{tabular}", r"\end{tabular}}")
