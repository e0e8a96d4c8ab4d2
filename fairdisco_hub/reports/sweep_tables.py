"""A sweep's tables, as Markdown, CSV and LaTeX."""

from collections.abc import Iterable

import pandas as pd

from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.boards import Board
from fairdisco_hub.reports.boards.entries import Entry
from fairdisco_hub.reports.boards.tabular import with_spread
from fairdisco_hub.reports.cards import caveats
from fairdisco_hub.reports.cards.figures import TitledTable, markdown_table, markdown_text
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.tables import spreadsheet_text

MARKS = {
    "tables.md": rb"(?s)\A## .* test images\..*\| Method \| Source \|",
    "tables.csv": rb"\ATable,Method,Source,",
    "tables.tex": rb"(?s)\A\\begin\{table\}.* test images\..*Method & Source &",
}
_SHARES = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
MISSES = _SHARES | {"sensitivity_gap": "Sensitivity gap"}
OVERALL = {"balanced_accuracy": "Balanced", "pqd": "PQD", "dpm": "DPM", "eom": "EOM", "auc": "AUC"}
TITLES = MISSES | {"accuracy": "Accuracy"} | OVERALL
_OWN_COLUMNS = {"Table", "Method", "Source", "Note", *TITLES.values()}
# pandas escapes what would be markup. These would print as other signs in LaTeX's default font.
_LATEX_SIGNS = str.maketrans({"±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$"})


def table_files(boards: list[Board], notes: list[str]) -> dict[str, str]:
    """The three files' contents, by name. `notes` go under every table."""
    pairs = [(_misses_table(board, notes), _accuracy_table(board, notes)) for board in boards]
    tables = [table for pair in pairs for table in pair if table]
    return {
        "tables.md": "\n".join(map(_markdown, tables)),
        "tables.csv": _csv(pairs),
        "tables.tex": "\n".join(map(_latex, tables)),
    }


def estimate_of(entry: Entry, metric: str) -> Estimate:
    """The figure as the leaderboard has it, where the gap in sensitivity is between bands."""
    if metric in MISSES and (found := entry.screening):
        return found.gap if metric == "sensitivity_gap" else getattr(found.overall, metric)
    return entry.audit.metrics.get(metric, Estimate())


def _columns(titles: Iterable[str]) -> list[str]:
    return [f"{title} (group)" if title in _OWN_COLUMNS else title for title in titles]


def _notes(board: Board) -> list[str]:
    notes = [f"{board.n:,} test images.", *board.caveats]
    if any("test-selected" in entry.flags for entry in board.entries):
        notes.append(caveats.TEST_SELECTED)
    if any(entry.spread for entry in board.entries):
        notes.append("± is the standard deviation between seeds.")
    return notes


def _misses_table(board: Board, notes: list[str]) -> TitledTable | None:
    rows = [
        [entry.name, "ours"]
        + [with_spread(estimate_of(entry, name).value, entry.spread.get(name)) for name in _SHARES]
        + [fraction(found.gap.value), *(fraction(found.sensitivities.get(band)) for band in board.bands)]
        for entry in board.entries
        if (found := entry.screening)
    ]
    if not rows:
        return None
    meaning = (
        f"Each {board.banding.unit}'s column is its sensitivity, and the gap is the highest less the lowest."
    )
    return TitledTable(
        f"{board.title}: sensitivity for {board.positive}",
        ["Method", "Source", *MISSES.values(), *_columns(map(board.banding.heading, board.bands))],
        rows,
        " ".join([*_notes(board), meaning, *notes]),
    )


def _accuracy_table(board: Board, notes: list[str]) -> TitledTable:
    """The paper's columns. Under one of its protocols, its own row follows each of ours."""
    titles = _columns(map(board.banding.group_title, board.groups))
    same = [
        table
        for table in paper.TABLES
        if table.protocol == board.protocol and [f"T{group}" for group in table.groups] == titles
    ]
    rows = []
    for entry in board.entries:
        overall = [with_spread(entry.value(name), entry.spread.get(name)) for name in ("accuracy", *OVERALL)]
        by_group = [fraction(entry.audit.groups[group].accuracy.value) for group in board.groups]
        rows.append([entry.name, "ours", overall[0], *by_group, *overall[1:]])
        for printed in (table.rows[entry.name] for table in same if entry.name in table.rows):
            columns = ["accuracy", *board.groups, *OVERALL]
            rows.append(
                [entry.name, "paper", *(f"{printed[key]:g}" if key in printed else "" for key in columns)]
            )
    said = [*_notes(board), *notes]
    if any(row[1] == "paper" for row in rows):
        said.append(f"Rows marked paper are its {same[0].title}, on {same[0].dataset}. {paper.REPORTED}")
    header = ["Method", "Source", "Accuracy", *titles, *OVERALL.values()]
    return TitledTable(board.title, header, rows, " ".join(said))


def _markdown(table: TitledTable) -> str:
    return f"## {markdown_text(table.title)}\n\n{markdown_text(table.note)}\n\n{markdown_table(table)}\n"


def _csv(pairs: list[tuple[TitledTable | None, TitledTable]]) -> str:
    """A board's two tables share their rows here."""
    rows = []
    for misses, table in pairs:
        leading = {}
        if misses:
            header = [name if name in _OWN_COLUMNS else f"Sensitivity {name}" for name in misses.header]
            leading = {(cells[0], cells[1]): _numbers(header, cells) for cells in misses.rows}
        for cells in table.rows:
            row = {"Table": table.title, "Method": cells[0], "Source": cells[1]}
            row |= leading.get((cells[0], cells[1]), {}) | _numbers(table.header, cells)
            rows.append(row | {"Note": table.note})
    text = pd.DataFrame(rows).fillna("").map(spreadsheet_text).rename(columns=spreadsheet_text)
    return text.to_csv(index=False, lineterminator="\n")


def _numbers(header: list[str], cells: list[str]) -> dict[str, str]:
    """A row's figures by column, each spread in a column of its own."""
    numbers = {}
    for column, cell in zip(header[2:], cells[2:], strict=True):
        numbers[column], _, spread = cell.replace("n/a", "").partition(" ±")
        numbers |= {f"{column} sd": spread} if spread else {}
    return numbers


def _latex(table: TitledTable) -> str:
    caption = pd.DataFrame([f"{table.title}. {table.note}"]).style.format(escape="latex")
    styled = pd.DataFrame(table.rows, columns=table.header).style.hide()
    styled.format(escape="latex").format_index(escape="latex", axis="columns")
    # Plain rules, so that the table needs no package.
    styled.set_table_styles(
        [{"selector": f"{at}rule", "props": ":hline;"} for at in ("top", "mid", "bottom")]
    )
    return styled.to_latex(
        caption=caption.hide().hide(axis="columns").to_string().strip(),
        column_format="ll" + "r" * (len(table.header) - 2),
    ).translate(_LATEX_SIGNS)
