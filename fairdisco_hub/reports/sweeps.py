"""What a sweep ends with: its tables in three formats, its plots and its leaderboard."""

import io
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairdisco_hub.files import write_file
from fairdisco_hub.records.suite import PlannedRun
from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.boards import Board, read_boards
from fairdisco_hub.reports.boards.build import write_site
from fairdisco_hub.reports.boards.tabular import METRICS, group_title, with_spread
from fairdisco_hub.reports.cards import caveats
from fairdisco_hub.reports.cards.figures import TitledTable, markdown_table, markdown_text
from fairdisco_hub.reports.pages import fraction, new_figure
from fairdisco_hub.tables import spreadsheet_text

PLOTTED = ("accuracy", "pqd", "dpm", "eom")
_LATEX = {"\\": r"\textbackslash{}", "±": r"$\pm$", "<": "$<$", ">": "$>$", "~": r"\~{}", "^": r"\^{}"}


def write_report(runs: list[PlannedRun], out: Path) -> list[Path]:
    """Report on all that is finished, by any shard, and return the files to look at."""
    boards = read_boards(out / "runs") if (out / "runs").is_dir() else []
    if not boards:
        return []
    place = {name: position for position, name in enumerate(dict.fromkeys(run.name for run in runs))}
    in_suite_order = [
        replace(board, entries=sorted(board.entries, key=lambda entry: place.get(entry.name, len(place))))
        for board in boards
    ]
    tables = [_table(board) for board in in_suite_order]
    files: dict[str, str | bytes] = {
        "tables.md": "\n".join(map(_markdown, tables)),
        "tables.csv": _csv(tables),
        "tables.tex": "\n".join(map(_latex, tables)),
    }
    for board in in_suite_order:
        files[f"plots/{board.slug}.png"] = _plot_entries(board)
        for setting, line in _lines(runs).items():
            files[f"plots/{board.slug}-{setting}.png"] = _plot_setting(board, setting, line)
    for name, contents in files.items():
        write_file(out / name, contents)
    return [*(out / name for name in files), write_site(boards, out / "leaderboard")]


def _table(board: Board) -> TitledTable:
    """The paper's columns. Under one of its protocols, its own row follows each of ours."""
    metrics = ["balanced_accuracy", "pqd", "dpm", "eom", "auc"]
    same = [
        table for table in paper.TABLES if (table.protocol, table.groups) == (board.protocol, board.groups)
    ]
    rows = []
    for entry in board.entries:
        overall = [with_spread(entry.value(name), entry.spread.get(name)) for name in ("accuracy", *metrics)]
        by_group = [fraction(entry.audit.groups[group].accuracy.value) for group in board.groups]
        rows.append([entry.name, "ours", overall[0], *by_group, *overall[1:]])
        for printed in (table.rows[entry.name] for table in same if entry.name in table.rows):
            columns = ["accuracy", *board.groups, *metrics]
            rows.append(
                [entry.name, "paper", *(f"{printed[key]:g}" if key in printed else "" for key in columns)]
            )
    notes = [f"{board.n:,} test images.", *board.caveats]
    if any("test-selected" in entry.flags for entry in board.entries):
        notes.append(caveats.TEST_SELECTED)
    if any(entry.spread for entry in board.entries):
        notes.append("± is the standard deviation between seeds.")
    if any(row[1] == "paper" for row in rows):
        notes.append(f"Rows marked paper are its {same[0].title}, on {same[0].dataset}. {paper.REPORTED}")
    header = ["Method", "Source", "Accuracy", *(group_title(board, group) for group in board.groups)]
    return TitledTable(board.title, [*header, *(METRICS[name] for name in metrics)], rows, " ".join(notes))


def _markdown(table: TitledTable) -> str:
    return f"## {markdown_text(table.title)}\n\n{markdown_text(table.note)}\n\n{markdown_table(table)}\n"


def _csv(tables: list[TitledTable]) -> str:
    rows = []
    for table in tables:
        for cells in table.rows:
            row = {"Table": table.title, "Method": cells[0], "Source": cells[1]}
            for column, cell in zip(table.header[2:], cells[2:], strict=True):
                row[column], _, spread = cell.replace("n/a", "").partition(" ±")
                row |= {f"{column} sd": spread} if spread else {}
            rows.append(row | {"Note": table.note})
    return pd.DataFrame(rows).fillna("").map(spreadsheet_text).to_csv(index=False, lineterminator="\n")


def _latex(table: TitledTable) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\±<>~^&%$#_{}]", lambda found: _LATEX.get(found[0], "\\" + found[0]), words)

    header, *rows = (" & ".join(map(text, cells)) + r" \\" for cells in [table.header, *table.rows])
    lines = [
        r"\begin{table}",
        rf"\caption{{{text(table.title)}. {text(table.note)}}}",
        rf"\begin{{tabular}}{{ll{'r' * (len(table.header) - 2)}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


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


def _plot(board: Board, labels: dict[str, str], title: str, *, joined: bool) -> bytes:
    """A panel for each of the paper's figures: the entries named in `labels`, with 95% intervals."""
    entries = {entry.name: entry for entry in board.entries}
    shown = [name for name in labels if name in entries]
    picture = io.BytesIO()
    with new_figure(11, 3.6 if joined else 1.8 + 0.28 * len(shown)) as figure:
        for axes, metric in zip(figure.subplots(1, len(PLOTTED), sharey=not joined), PLOTTED, strict=True):
            estimates = [entries[name].audit.metrics[metric] for name in shown]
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
            axes.set_title(METRICS[metric])
        figure.suptitle(f"{board.title}, with 95% intervals")
        figure.supxlabel(" ".join(board.caveats), fontsize=8, wrap=True)
        figure.savefig(picture, format="png")
    return picture.getvalue()


def _plot_entries(board: Board) -> bytes:
    return _plot(board, {entry.name: entry.name for entry in board.entries}, "", joined=False)


def _plot_setting(board: Board, setting: str, line: dict[str, float]) -> bytes:
    return _plot(
        board, {name: f"{line[name]:g}" for name in sorted(line, key=line.__getitem__)}, setting, joined=True
    )
