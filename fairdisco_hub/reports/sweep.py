"""A sweep ends with its tables in three formats, its plots and its leaderboard."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fairdisco_hub.auditing.boards import Board, Leaders, Values, read_boards
from fairdisco_hub.files import check_output, write_file
from fairdisco_hub.metrics.registry import METRICS, RATIOS
from fairdisco_hub.records.settings import PlannedRun
from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.build import check_site, write_site
from fairdisco_hub.reports.boards.findings import (
    count_missed_cancers,
    count_missed_kind,
    find_diagnosed_audit,
    list_kinds,
    quantify,
)
from fairdisco_hub.reports.boards.folders import find_folders
from fairdisco_hub.reports.boards.views import Leaderboard
from fairdisco_hub.reports.caveats import describe_precancerous, describe_settings, explain_group_titles
from fairdisco_hub.reports.labels import fit_row, wrap_labels
from fairdisco_hub.reports.pages import PLOT_MARK, encode_plot, start_plot
from fairdisco_hub.reports.plots import draw_intervals, split_ends
from fairdisco_hub.reports.sections import MISSED_MELANOMAS, WITHOUT_PRECANCEROUS
from fairdisco_hub.reports.table import (
    LATEX_MARK,
    Cell,
    Quantity,
    ReportTable,
    escape_markdown,
    format_csv,
    format_latex,
    format_markdown,
)
from fairdisco_hub.tables.diagnoses import MELANOMA

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

SITE = "leaderboard"
MARKS = {
    "tables.md": rb"(?s)\A## .* test images\..*\| Method \| Source \|",
    "tables.csv": rb"\ATable,Method,Source,",
    "tables.tex": rb"(?s)\A\\begin\{table\}.* test images\..*Method & Source &|" + LATEX_MARK,
}
_FORMS = ("png", "pdf", "svg")
_PLOT_MARK = rb"Software\x00Matplotlib|" + PLOT_MARK
_BOLD = "Bold marks an entry that beats every other in a paired test at 5%"

Columns = dict[str, Mapping[str, Cell]]
"""Each column's cells by entry, under its title."""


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
    files: dict[str, str | bytes] = {**format_tables(in_suite_order, notes)}
    for board in in_suite_order:
        for leak in board.leaks:
            log.warning("%s: %s", board.title, leak)
        plots = {board.slug: _plot(board, {entry.name: entry.marked_name for entry in board.entries})}
        on_board = {entry.name for entry in board.entries}
        for setting, line in _find_lines([run for run in runs if run.name in on_board]).items():
            labels = {name: f"{line[name]:g}" for name in sorted(line, key=line.__getitem__)}
            plots[f"{board.slug}-{setting}"] = _plot(board, labels, setting)
        for name, figure in plots.items():
            files |= {f"plots/{name}.{form}": encode_plot(figure, form) for form in _FORMS}
    for name in files:
        check_output(out / name, MARKS.get(name, _PLOT_MARK))
    index = write_site(Leaderboard(boards, find_folders(out)), out / SITE)
    for name, contents in files.items():
        write_file(out / name, contents)
    return [*(out / name for name in files), index]


def format_tables(boards: list[Board], notes: list[str]) -> dict[str, str]:
    """Give the three files' contents, by name. `notes` go under every table."""
    tables, for_csv = {}, []
    for board in boards:
        leaders, said = Leaders(board), " ".join([*_list_notes(board), *notes])
        misses, by_band = _list_miss_columns(board, leaders) if board.positive else ({}, {})
        by_kind = _list_diagnosis_columns(board)
        if MISSED_MELANOMAS in by_kind:
            misses[MISSED_MELANOMAS] = by_kind[MISSED_MELANOMAS]
        if misses:
            note = (
                f"{said} Each {board.banding.unit}'s column is its sensitivity, and the gap is the highest "
                f"less the lowest. {_BOLD}."
            )
            title = f"{board.title}: sensitivity for {board.positive}"
            tables[f"{board.slug}-misses"] = _tabulate(board, title, misses | by_band, note)
        if audit := find_diagnosed_audit(board):
            note, title = (
                " ".join([said, *describe_precancerous(audit)]),
                f"{board.title}: misses by diagnosis",
            )
            tables[f"{board.slug}-diagnoses"] = _tabulate(board, title, by_kind, note)
        columns, reported = _list_paper_columns(board, leaders), _find_paper_table(board)
        note = f"{said} {explain_group_titles(board.data.scale)}".strip()
        note += f" {_BOLD}; DPM and Macro AUC are never marked."
        if reported:
            note += f" Rows marked paper are its {reported.title}, on {reported.dataset}. {paper.REPORTED}"
        tables[board.slug] = _tabulate(board, board.title, columns, note, reported)
        # In the CSV a board's tables share their rows.
        misses |= {f"Sensitivity {title}": cells for title, cells in by_band.items()}
        both = _tabulate(board, "", misses | by_kind | columns, "", reported)
        rows = [[board.title, *row, note] for row in both.rows]
        for_csv.append(ReportTable("", ["Table", *both.header, "Note"], rows))
    markdown = (
        f"## {escape_markdown(table.title)}\n\n{escape_markdown(table.note)}\n\n{format_markdown(table)}\n"
        for table in tables.values()
    )
    return {
        "tables.md": "\n".join(markdown),
        "tables.csv": format_csv(for_csv),
        "tables.tex": format_latex(tables),
    }


def _list_notes(board: Board) -> list[str]:
    notes = [*board.leaks, f"{board.n:,} test images."]
    notes += [f"The split is {board.data.split}."] if board.data.split else []
    notes += board.caveats
    notes.append(
        describe_settings({entry.name: (run.record for run in entry.runs) for entry in board.entries})
    )
    fewest, most = (pick(len(entry.repeats) for entry in board.entries) for pick in (min, max))
    if most > 1:
        seeds = most if fewest == most else f"{fewest} to {most}"
        notes.append(f"Means over {seeds} seeds; ± is the standard deviation between seeds.")
    else:
        notes.append("One seed, so the luck of training is not counted.")
    return [*filter(None, notes), "Ranges are 95% intervals for the test set."]


def _tabulate(
    board: Board, title: str, columns: Columns, note: str, reported: paper.PaperTable | None = None
) -> ReportTable:
    """Give each entry a row, followed by the paper's where that has one."""
    rows: list[list[Cell]] = []
    for entry in board.entries:
        rows.append([entry.marked_name, "ours", *(cells[entry.name] for cells in columns.values())])
        if reported and entry.name in reported.printed:
            theirs = reported.list_cells(entry.name)
            rows.append([entry.name, "paper", *(theirs.get(heading, "") for heading in columns)])
    return ReportTable(title, ["Method", "Source", *columns], rows, note)


def _find_paper_table(board: Board) -> paper.PaperTable | None:
    groups = list(map(board.banding.group_title, board.groups))
    for table in paper.TABLES:
        same_test = table.protocol == board.protocol and [f"T{group}" for group in table.groups] == groups
        if same_test and any(entry.name in table.printed for entry in board.entries):
            return table
    return None


def _mark_leader(cells: dict[str, Quantity], find: Callable[[Values], str | None]) -> dict[str, Quantity]:
    best = find({name: cell.value for name, cell in cells.items()})
    return {name: replace(cell, bold=name == best) for name, cell in cells.items()}


def _title_group(title: str) -> str:
    taken = {"Table", "Method", "Source", "Note", *(metric.title for metric in METRICS.values())}
    return f"{title} (group)" if title in taken else title


def _list_metric_columns(board: Board, leaders: Leaders, names: Iterable[str]) -> Columns:
    return {
        METRICS[name].title: _mark_leader(
            {entry.name: quantify(entry, name) for entry in board.entries}, partial(leaders.overall, name)
        )
        for name in names
    }


def _list_miss_columns(board: Board, leaders: Leaders) -> tuple[Columns, Columns]:
    """Give the overall columns, and each band's sensitivity."""
    audits = {entry.name: entry.band_audit for entry in board.entries if entry.band_audit}
    by_band: Columns = {
        _title_group(board.banding.heading(band)): _mark_leader(
            {name: Quantity.of(audit.groups[band].sensitivity) for name, audit in audits.items()},
            partial(leaders.band_sensitivity, band),
        )
        for band in board.bands
    }
    return _list_metric_columns(board, leaders, ("sensitivity", "specificity", "sensitivity_gap")), by_band


def _list_diagnosis_columns(board: Board) -> Columns:
    if not (audit := find_diagnosed_audit(board)):
        return {}
    columns: Columns = {}
    for kind in list_kinds(board):
        title = MISSED_MELANOMAS if kind == MELANOMA else f"Missed, {kind}"
        columns[title] = {entry.name: count_missed_kind(entry, kind) for entry in board.entries}
    if audit.without_precancerous:
        columns[f"Missed, {WITHOUT_PRECANCEROUS}"] = {
            one.name: count_missed_cancers(one) for one in board.entries
        }
    worst = {entry.name: quantify(entry, "worst_case_auc") for entry in board.entries}
    return columns | {METRICS["worst_case_auc"].title: worst}


def _list_paper_columns(board: Board, leaders: Leaders) -> Columns:
    columns = _list_metric_columns(board, leaders, ["accuracy"])
    for group in board.groups:
        cells = {entry.name: Quantity.of(entry.audit.groups[group].accuracy) for entry in board.entries}
        title = _title_group(board.banding.group_title(group))
        columns[title] = _mark_leader(cells, partial(leaders.group_accuracy, group))
    return columns | _list_metric_columns(board, leaders, ("balanced_accuracy", *RATIOS, "auc"))


def _find_lines(runs: list[PlannedRun]) -> dict[str, dict[str, float]]:
    """Give each numeric setting's value by entry, along the longest line on which nothing else moves."""
    lines: dict[str, dict[str, dict[str, float]]] = {}
    for run in runs:
        for setting, value in run.varied.items():
            if type(value) in (int, float):
                rest = repr((run.settings["method"], run.varied | {setting: None}))
                lines.setdefault(setting, {}).setdefault(rest, {})[run.name] = value
    longest = {setting: max(found.values(), key=len) for setting, found in lines.items()}
    return {setting: line for setting, line in longest.items() if len(line) > 1}


def _plot(board: Board, labels: dict[str, str], setting: str = "") -> "Figure":
    """Plot the main metrics of the entries in `labels`, joined by a line where they differ in a setting."""
    entries = {entry.name: entry for entry in board.entries}
    shown = list(labels)
    places, ticks = range(len(shown)), wrap_labels((labels[name] for name in shown), 36)
    metrics = [*(("sensitivity", "sensitivity_gap") if board.positive else ()), "accuracy", *RATIOS]
    with start_plot(
        3 + 2 * len(metrics), 3.6 if setting else 1.8 + (0.04 + fit_row(ticks)) * len(shown)
    ) as figure:
        for axes, metric in zip(figure.subplots(1, len(metrics), sharey=not setting), metrics, strict=True):
            estimates = [quantify(entries[name], metric) for name in shown]
            if setting:
                value, low, high = split_ends(estimates)
                axes.plot(places, value, marker="o")
                axes.fill_between(places, low, high, alpha=0.15)
                axes.set(xticks=places, xticklabels=ticks, xlabel=setting)
            else:
                draw_intervals(axes, ticks, estimates)
            axes.set_title(METRICS[metric].title)
        figure.suptitle("\n".join([*board.leaks, f"{board.title}, with 95% intervals"]), wrap=True)
        figure.supxlabel(" ".join(board.caveats), fontsize=8, wrap=True)
    return figure
