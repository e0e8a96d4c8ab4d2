"""What a sweep ends with: its tables in three formats, its plots and its leaderboard."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fairdisco_hub.files import check_output, write_file
from fairdisco_hub.records.suite import PlannedRun
from fairdisco_hub.reports.boards.boards import Board, read_boards
from fairdisco_hub.reports.boards.build import check_site, write_site
from fairdisco_hub.reports.pages import FIGURE_MARK, figure_bytes, new_figure
from fairdisco_hub.reports.sweep_tables import MARKS, TITLES, estimate_of, table_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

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
