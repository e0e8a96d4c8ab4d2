"""What an audit's report and a comparison's both do: print, plot, save and show in a notebook."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from fairdisco_hub.errors import FairDiscoError, unknown
from fairdisco_hub.files import PAGE_MARK, check_output, write_file
from fairdisco_hub.records.audit import Audit, Comparison
from fairdisco_hub.reports.audits.panels import Plot
from fairdisco_hub.reports.latex import LATEX_MARK, LatexTable, latex_file
from fairdisco_hub.reports.pages import FIGURE_MARK, figure_bytes, render
from fairdisco_hub.reports.text import DISCLAIMER, Grid, as_text, framed
from fairdisco_hub.tables import SCALES, spreadsheet_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_FOLDED_ROWS = 72
_MARKS = {
    ".html": PAGE_MARK,
    ".htm": PAGE_MARK,
    ".json": rb'\A\{\s*"format":\s*1,\s*"n":\s*\d+,\s*"(unknown_group|patients)":',
    ".tex": LATEX_MARK,
    ".csv": rb"\Ametric,(a,b,)?value,low,high,p_value,",
} | dict.fromkeys((".png", ".svg", ".pdf"), FIGURE_MARK)


class Section(NamedTuple):
    title: str
    grid: Grid
    caption: str = ""
    meanings: Mapping[str, str] = {}
    """A line of explanation for the rows that start with these texts."""
    explained_in_text: bool = True
    """The page always gives the meanings; the terminal keeps to those of the unfamiliar figures."""
    folded: bool = False
    """On the page, closed until asked for; left out of the text when it is long."""


class Layout(NamedTuple):
    """A report's words and tables, in the order in which the terminal and the page both give them."""

    title: str
    summary: list[str]
    headline: list[str]
    notes: list[str]
    leading: list[Section]
    findings: list[str]
    sections: list[Section]
    origin: list[str]


class Shown(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def to_frame(self, table: str = "metrics") -> pd.DataFrame: ...

    @property
    @abstractmethod
    def leaks(self) -> list[str]:
        """Why the figures are too good, by the records beside the predictions. Every form opens with it."""

    @abstractmethod
    def _layout(self) -> Layout: ...

    @abstractmethod
    def _plots(self) -> dict[str, Plot]:
        """By name, starting with `overview`."""

    @abstractmethod
    def _latex_tables(self) -> Iterable[LatexTable]: ...

    def plot(self, name: str = "overview") -> "Figure":
        """One of the page's plots as a Matplotlib figure. An unknown name is refused with those there are."""
        plots = self._plots()
        if name not in plots:
            raise unknown("plot", name, plots)
        return plots[name].figure(self.leaks)

    def html(self) -> str:
        """One self-contained page with plots."""
        overview, *plots = self._plots().values()
        layout = self._layout()._asdict()
        return render("audits/page.html", **layout, leaks=self.leaks, overview=overview, plots=plots)

    def latex(self) -> str:
        """Tables for a paper, with booktabs, a label, and a caption that names the data and the settings."""
        return latex_file(
            replace(table, caption=" ".join([*self.leaks, table.caption])) for table in self._latex_tables()
        )

    def _with_leaks(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(caveat=spreadsheet_text(" ".join(self.leaks))) if self.leaks else frame

    def save(self, path: str | os.PathLike[str], plot: str = "overview") -> Path:
        """Write the form that the name's suffix asks for. Only an earlier file of the same kind is replaced.

        `.html` is the page, `.tex` is `latex()`, `.json` is `to_dict()`, `.csv` is `to_frame()`, and `.pdf`,
        `.svg` and `.png` are the plot of this name.
        """
        path = Path(path).expanduser()
        check_output(path, mark_of(path))
        write_file(path, self._contents(path.suffix.lower(), plot))
        return path

    def _contents(self, suffix: str, plot: str) -> str | bytes:
        if suffix in (".html", ".htm"):
            return self.html()
        if suffix == ".json":
            return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"
        if suffix == ".csv":
            return self.to_frame().to_csv(lineterminator="\n")
        if suffix == ".tex":
            return self.latex()
        return figure_bytes(self.plot(plot), suffix[1:])

    def __str__(self) -> str:
        layout = self._layout()
        return as_text(
            [
                "\n".join(self.leaks),
                "\n".join([layout.title, *layout.summary, *layout.origin]),
                "\n".join(f"Note: {note}" for note in layout.notes),
                "\n".join(layout.headline),
                *_parts(layout.leading),
                "\n".join(layout.findings),
                *_parts(layout.sections),
                DISCLAIMER,
            ]
        )

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return framed(self.html())


def mark_of(path: Path) -> bytes:
    """By which an earlier report under this name is known."""
    if (suffix := path.suffix.lower()) not in _MARKS:
        raise FairDiscoError(
            f"A report cannot be saved as {path}. End the name in one of {', '.join(_MARKS)}."
        )
    return _MARKS[suffix]


def _parts(sections: Sequence[Section]) -> list[str | Grid]:
    parts: list[str | Grid] = []
    for section in sections:
        if section.grid.rows and not (section.folded and len(section.grid.rows) > _MOST_FOLDED_ROWS):
            lines = [f"{name}: {meaning}" for name, meaning in section.meanings.items()]
            lines *= section.explained_in_text
            parts += [section.title, section.grid, "\n".join(filter(None, [*lines, section.caption]))]
    return parts


def extent(measured: Audit | Comparison, rows: str) -> str:
    """How large the test set is, and what its groups are."""
    units = f" from {measured.patients:,} {measured.unit}s" if measured.patients else ""
    classes, groups = len(measured.classes), len(measured.groups)
    direction = SCALES[measured.scale or "categories"].direction
    return (
        f"{measured.n:,} {rows}{units}, in {classes} class{'es' * (classes != 1)} and {groups} "
        f"group{'s' * (groups != 1)} by {measured.attribute}. {direction}"
    ).strip()


def without_empty_columns(grid: Grid) -> Grid:
    """A column of nothing but n/a, such as AUC for a table with no scores, is explained once elsewhere."""
    kept = [
        place
        for place in range(len(grid.header))
        if not place or any(row[place] != "n/a" for row in grid.rows)
    ]
    return Grid([grid.header[place] for place in kept], [[row[place] for place in kept] for row in grid.rows])
