"""What a sweep ends with: its tables in three formats, its plots and its leaderboard."""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fairdisco_hub.auditing.boards import Board, Leaders, Values, read_boards
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.files import check_output, write_file
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.settings import PlannedRun
from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.build import check_site, write_site
from fairdisco_hub.reports.boards.tabular import with_spread
from fairdisco_hub.reports.pages import FIGURE_MARK, figure_bytes, new_figure
from fairdisco_hub.reports.table import (
    LATEX_MARK,
    Cell,
    LatexTable,
    how_trained,
    latex_file,
    markdown_text,
    span,
)
from fairdisco_hub.tables import spreadsheet_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)


MARKS = {
    "tables.md": rb"(?s)\A## .* test images\..*\| Method \| Source \|",
    "tables.csv": rb"\ATable,Method,Source,",
    "tables.tex": rb"(?s)\A\\begin\{table\}.* test images\..*Method & Source &|" + LATEX_MARK,
}
MISSES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "sensitivity_gap": "Sensitivity gap"}
OVERALL = {"balanced_accuracy": "Balanced", "pqd": "PQD", "dpm": "DPM", "eom": "EOM", "auc": "AUC"}
TITLES = MISSES | {"accuracy": "Accuracy"} | OVERALL
_OWN_COLUMNS = {"Table", "Method", "Source", "Note", *TITLES.values()}
_BOLD = "Bold marks an entry that beats every other in a paired test at 5%"

Row = tuple[str, str]
"""An entry's name, and whether the figures are ours or the paper's."""


@dataclass(frozen=True)
class _Value:
    estimate: Estimate
    spread: float | None = None
    best: bool = False
    printed: bool = False
    """As the paper prints it, with no rounding of ours."""

    @property
    def text(self) -> str:
        return f"{self.estimate.value:g}" if self.printed else with_spread(self.estimate.value, self.spread)

    @property
    def interval(self) -> str:
        return span(self.estimate.low, self.estimate.high)


@dataclass
class _Results:
    board: Board
    label: str
    title: str
    note: str = ""
    columns: dict[str, dict[Row, _Value]] = field(default_factory=dict)

    @property
    def rows(self) -> list[Row]:
        """The paper's row follows ours."""
        filled = {row for column in self.columns.values() for row in column}
        rows = ((entry.name, source) for entry in self.board.entries for source in ("ours", "paper"))
        return [row for row in rows if row in filled]

    def heading(self, row: Row) -> Row:
        """Name a row, with a mark where our figures are contaminated."""
        name, source = row
        marked = next(entry.marked_name for entry in self.board.entries if entry.name == name)
        return (marked, source) if source == "ours" else row

    def add(
        self,
        title: str,
        figure: Callable[[Entry], Estimate],
        leader: Callable[[Values], str | None],
        spread_of: str = "",
    ) -> None:
        estimates = {entry.name: figure(entry) for entry in self.board.entries}
        best = leader({name: estimate.value for name, estimate in estimates.items()})
        self.columns[title] = {
            (entry.name, "ours"): _Value(
                estimates[entry.name], entry.spread.get(spread_of), entry.name == best
            )
            for entry in self.board.entries
        }

    def add_overall(self, metrics: Iterable[str], leaders: Leaders) -> None:
        for name in metrics:
            # An entry's spread is of the gap between single groups, and this gap is between bands.
            spread_of = "" if name == "sensitivity_gap" else name
            self.add(
                TITLES[name], partial(estimate_of, metric=name), partial(leaders.overall, name), spread_of
            )


def table_files(boards: list[Board], notes: list[str]) -> dict[str, str]:
    """The three files' contents, by name. `notes` go under every table."""
    by_board = [_tables(board, notes) for board in boards]
    tables = [table for own in by_board for table in own]
    return {
        "tables.md": "\n".join(map(_markdown, tables)),
        "tables.csv": _csv(by_board),
        "tables.tex": latex_file(map(_latex, tables)),
    }


def estimate_of(entry: Entry, metric: str) -> Estimate:
    """The figure as the leaderboard has it, where the gap in sensitivity is between bands."""
    if metric in MISSES and (found := entry.screening):
        return found.gap if metric == "sensitivity_gap" else getattr(found.overall, metric)
    return entry.audit.metrics.get(metric, Estimate())


def _tables(board: Board, notes: list[str]) -> list[_Results]:
    leaders, said = Leaders(board), [*_notes(board), *notes]
    tables = [_misses_table(board, leaders)] if board.positive else []
    tables.append(_accuracy_table(board, leaders))
    for table in tables:
        table.note = " ".join([*said, table.note])
    return tables


def _notes(board: Board) -> list[str]:
    notes = [*board.leaks, f"{board.n:,} test images."]
    notes += [f"The split is {board.data.split}."] if board.data.split else []
    notes += board.caveats
    notes.append(how_trained({entry.name: (run.record for run in entry.runs) for entry in board.entries}))
    fewest, most = (pick(len(entry.repeats) for entry in board.entries) for pick in (min, max))
    if most > 1:
        seeds = most if fewest == most else f"{fewest} to {most}"
        notes.append(f"Means over {seeds} seeds; ± is the standard deviation between seeds.")
    else:
        notes.append("One seed, so the luck of training is not counted.")
    return [*filter(None, notes), "Ranges are 95% intervals for the test set."]


def _column(title: str) -> str:
    return f"{title} (group)" if title in _OWN_COLUMNS else title


def _misses_table(board: Board, leaders: Leaders) -> _Results:
    table = _Results(board, f"{board.slug}-misses", f"{board.title}: sensitivity for {board.positive}")
    table.add_overall(MISSES, leaders)
    for band in board.bands:
        figure = partial(_band_sensitivity, band=band)
        table.add(_column(board.banding.heading(band)), figure, partial(leaders.band_sensitivity, band))
    table.note = (
        f"Each {board.banding.unit}'s column is its sensitivity, and the gap is the highest less the lowest. "
        f"{_BOLD}."
    )
    return table


def _band_sensitivity(entry: Entry, band: str) -> Estimate:
    return entry.screening.by_group[band].sensitivity if entry.screening else Estimate()


def _group_accuracy(entry: Entry, group: str) -> Estimate:
    return entry.audit.groups[group].accuracy


def _accuracy_table(board: Board, leaders: Leaders) -> _Results:
    """The paper's columns. Under one of its protocols, its own row follows each of ours."""
    table = _Results(board, board.slug, board.title, f"{_BOLD}; DPM and AUC are never marked.")
    groups = {group: _column(board.banding.group_title(group)) for group in board.groups}
    table.add_overall(["accuracy"], leaders)
    for group, title in groups.items():
        table.add(title, partial(_group_accuracy, group=group), partial(leaders.group_accuracy, group))
    table.add_overall(OVERALL, leaders)
    for theirs in paper.TABLES:
        names = [entry.name for entry in board.entries if entry.name in theirs.rows]
        same_groups = [f"T{group}" for group in theirs.groups] == list(groups.values())
        if theirs.protocol == board.protocol and same_groups and names:
            for name in names:
                for key, value in theirs.rows[name].items():
                    printed = _Value(Estimate(value=value), printed=True)
                    table.columns[(groups | TITLES)[key]][name, "paper"] = printed
            table.note += f" Rows marked paper are its {theirs.title}, on {theirs.dataset}. {paper.REPORTED}"
    return table


def _markdown(table: _Results) -> str:
    def cell(value: _Value | None) -> str:
        if value is None:
            return ""
        text = f"**{value.text}**" if value.best else value.text
        return f"{text} ({value.interval})" if value.interval else text

    header = ["Method", "Source", *map(markdown_text, table.columns)]
    lines = [header, ["---"] * len(header)]
    lines += [
        [
            *map(markdown_text, table.heading(row)),
            *(cell(column.get(row)) for column in table.columns.values()),
        ]
        for row in table.rows
    ]
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return f"## {markdown_text(table.title)}\n\n{markdown_text(table.note)}\n\n{grid}\n"


def _csv(by_board: list[list[_Results]]) -> str:
    """A board's two tables share their rows here. The intervals' ends come last."""
    rows = []
    for *leading, main in by_board:
        columns = {
            title if title in _OWN_COLUMNS else f"Sensitivity {title}": column
            for table in leading
            for title, column in table.columns.items()
        } | main.columns
        for row in main.rows:
            cells, ends = {"Table": main.title, "Method": main.heading(row)[0], "Source": row[1]}, {}
            for title, value in ((title, one[row]) for title, one in columns.items() if row in one):
                cells[title], _, spread = value.text.replace("n/a", "").partition(" ±")
                cells |= {f"{title} sd": spread} if spread else {}
                ends[f"{title} low"], _, ends[f"{title} high"] = value.interval.partition(" to ")
            rows.append(cells | {"Note": main.note} | ends)
    text = pd.DataFrame(rows).fillna("").map(spreadsheet_text).rename(columns=spreadsheet_text)
    return text.to_csv(index=False, lineterminator="\n")


def _latex(table: _Results) -> LatexTable:
    def cell(value: _Value | None) -> Cell:
        return Cell(value.text, value.interval.replace(" to ", "--"), value.best) if value else Cell("")

    rows = [
        [*map(Cell, table.heading(row)), *(cell(column.get(row)) for column in table.columns.values())]
        for row in table.rows
    ]
    return LatexTable(
        table.label, f"{table.title}. {table.note}", ["Method", "Source", *table.columns], rows, 2
    )


PLOTTED = ("accuracy", "pqd", "dpm", "eom")
SITE = "leaderboard"
_FORMS = ("png", "pdf", "svg")
_PLOT_MARK = rb"Software\x00Matplotlib|" + FIGURE_MARK


def check_report(out: Path) -> None:
    """Refuse, before hours of training, a folder that the report could not be written to."""
    for name, mark in MARKS.items():
        check_output(out / name, mark)
    check_site(out / SITE)


def write_report(runs: list[PlannedRun], out: Path, left_out: Collection[Path] = ()) -> list[Path]:
    """Report on all that is finished, by any shard, and return the files to look at.

    `left_out` are the folders of failed runs, where any record is that of an earlier, different run.
    """
    folders = {record.parent for record in out.glob("runs/*/*/*/result.json")}
    boards = read_boards(sorted(folders - {out / folder for folder in left_out}))
    if not boards:
        return []
    place = {name: position for position, name in enumerate(dict.fromkeys(run.name for run in runs))}
    in_suite_order = [
        replace(board, entries=sorted(board.entries, key=lambda entry: place.get(entry.name, len(place))))
        for board in boards
    ]
    notes = [f"Left out, as failed: {len(left_out)} of the sweep's {len(runs)} runs."] if left_out else []
    files: dict[str, str | bytes] = {**table_files(in_suite_order, notes)}
    for board in in_suite_order:
        for leak in board.leaks:
            log.warning("%s: %s", board.title, leak)
        figures = {board.slug: _plot_entries(board)}
        for setting, line in _lines(runs).items():
            figures[f"{board.slug}-{setting}"] = _plot_setting(board, setting, line)
        for name, figure in figures.items():
            files |= {f"plots/{name}.{form}": figure_bytes(figure, form) for form in _FORMS}
    for name in files:
        check_output(out / name, MARKS.get(name, _PLOT_MARK))
    index = write_site(boards, out / SITE)
    for name, contents in files.items():
        write_file(out / name, contents)
    return [*(out / name for name in files), index]


def _lines(runs: list[PlannedRun]) -> dict[str, dict[str, float]]:
    """For each numeric setting, its value by entry along the longest line on which nothing else moves."""
    lines: dict[str, dict[str, dict[str, float]]] = {}
    for run in runs:
        for setting, value in run.varied.items():
            if type(value) in (int, float):
                rest = repr((run.settings["method"], run.varied | {setting: None}))
                lines.setdefault(setting, {}).setdefault(rest, {})[run.name] = value
    longest = {setting: max(found.values(), key=len) for setting, found in lines.items()}
    return {setting: line for setting, line in longest.items() if len(line) > 1}


def _plot(board: Board, labels: dict[str, str], title: str, *, joined: bool) -> "Figure":
    """Panels for sensitivity and the paper's figures: the entries named in `labels`, with 95% intervals."""
    entries = {entry.name: entry for entry in board.entries}
    shown = [name for name in labels if name in entries]
    metrics = ("sensitivity", "sensitivity_gap", *PLOTTED) if board.positive else PLOTTED
    with new_figure(3 + 2 * len(metrics), 3.6 if joined else 1.8 + 0.28 * len(shown)) as figure:
        for axes, metric in zip(figure.subplots(1, len(metrics), sharey=not joined), metrics, strict=True):
            estimates = [estimate_of(entries[name], metric) for name in shown]
            value, low, high = (
                pd.Series([getattr(estimate, end) for estimate in estimates], dtype=float)
                for end in ("value", "low", "high")
            )
            places, ticks = range(len(shown)), [labels[name] for name in shown]
            if joined:
                axes.plot(places, value, marker="o")
                axes.fill_between(places, low, high, alpha=0.15)
                axes.set(xticks=places, xticklabels=ticks, xlabel=title)
            else:
                axes.hlines(places, low, high)
                axes.plot(value, places, "o")
                axes.set(yticks=places, yticklabels=ticks, ylim=(len(shown) - 0.5, -0.5))
            axes.set_title(TITLES[metric])
        figure.suptitle("\n".join([*board.leaks, f"{board.title}, with 95% intervals"]), wrap=True)
        figure.supxlabel(" ".join(board.caveats), fontsize=8, wrap=True)
    return figure


def _plot_entries(board: Board) -> "Figure":
    return _plot(board, {entry.name: entry.marked_name for entry in board.entries}, "", joined=False)


def _plot_setting(board: Board, setting: str, line: dict[str, float]) -> "Figure":
    return _plot(
        board, {name: f"{line[name]:g}" for name in sorted(line, key=line.__getitem__)}, setting, joined=True
    )
