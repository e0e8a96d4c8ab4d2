"""The boards as Markdown and as CSV."""

import csv
import io

from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.boards import Board
from fairdisco_hub.reports.boards.entries import Entry
from fairdisco_hub.reports.cards.figures import TitledTable, markdown_table, markdown_text, span
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.tables import spreadsheet_text

METRICS = {
    "balanced_accuracy": "Balanced",
    "accuracy": "Accuracy",
    "pqd": "PQD",
    "dpm": "DPM",
    "eom": "EOM",
    "auc": "AUC",
}
ORDER = (
    "Entries are in order of their worst balanced accuracy over the skin-type bands 1-2, 3-4 and 5-6 (on "
    "other data, over the groups), so that none can win by being equally bad for everyone. A rank is one "
    "plus the number of entries that a paired test, corrected for their number, finds better: none is "
    "shown to beat an entry of rank 1. Folds are pooled and seeds averaged; ± is the standard "
    "deviation between seeds."
)


def with_spread(value: float | None, spread: float | None) -> str:
    return fraction(value) + ("" if spread is None else f" ±{spread:.3f}")


def group_title(board: Board, group: str) -> str:
    return f"T{group}" if board.entries[0].audit.attribute == "skin type" else group


def parameters(entry: Entry) -> str:
    count = entry.record.model.parameters
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k"


def board_table(board: Board) -> TitledTable:
    header = ["Rank", "Entry", "Worst band", "95% interval", *METRICS.values()]
    header += [group_title(board, group) for group in board.groups]
    rows = [
        [
            str(entry.standing.rank or "none"),
            entry.name,
            with_spread(entry.standing.score, entry.standing.spread),
            span(entry.standing.low, entry.standing.high),
            *(with_spread(entry.value(metric), entry.spread.get(metric)) for metric in METRICS),
            *(fraction(entry.audit.groups[group].accuracy.value) for group in board.groups),
            fraction(entry.probe.linear if entry.probe else None),
            parameters(entry),
            str(len(entry.repeats)),
            ", ".join(entry.flags),
        ]
        for entry in board.entries
    ]
    note = " ".join([f"{board.n:,} test images.", *board.caveats])
    return TitledTable(board.title, [*header, "Probe", "Parameters", "Seeds", "Flags"], rows, note)


def paper_tables() -> list[TitledTable]:
    tables = []
    for table in paper.TABLES:
        columns = list(next(iter(table.rows.values())))
        rows = [
            [method, *(fraction(figures[column], 2 if column == "auc" else 4) for column in columns)]
            for method, figures in table.rows.items()
        ]
        header = ["Method", *(METRICS.get(column, f"T{column}") for column in columns)]
        tables.append(
            TitledTable(f"{table.title}: {table.dataset}, {table.protocol}", header, rows, paper.REPORTED)
        )
    return tables


def as_markdown(boards: list[Board]) -> str:
    def section(table: TitledTable, level: str) -> str:
        return (
            f"{level} {markdown_text(table.title)}\n\n{markdown_text(table.note)}\n\n{markdown_table(table)}"
        )

    parts = ["# Leaderboard", ORDER]
    parts += [section(board_table(board), "##") for board in boards]
    parts += ["## The paper's figures", *(section(table, "###") for table in paper_tables())]
    return "\n\n".join([*parts, "Research software, not a medical device.\n"])


def as_csv(boards: list[Board]) -> str:
    """Measured results only, one row for each entry of each board."""
    rows = [_csv_row(board, entry) for board in boards for entry in board.entries]
    columns = dict.fromkeys(["board", "rank", "name", *(column for row in rows for column in row)])
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _cell(value) for column, value in row.items()})
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.4f}"
    return spreadsheet_text(value) if isinstance(value, str) else value


def _csv_row(board: Board, entry: Entry) -> dict[str, object]:
    return (
        {"board": board.title, "test_digest": board.digest, "n": board.n}
        | entry_fields(entry)
        | {"caveats": " ".join(board.caveats)}
    )


def entry_fields(entry: Entry) -> dict[str, object]:
    """An entry as flat names and values, for the CSV and for `--json`."""
    standing, model, probe = entry.standing, entry.record.model, entry.probe
    fields: dict[str, object] = {"rank": standing.rank, "name": entry.name, "seeds": len(entry.repeats)}
    fields |= {"score": standing.score, "score_low": standing.low, "score_high": standing.high}
    fields["score_sd"] = standing.spread
    for metric in METRICS:
        fields |= {metric: entry.value(metric), f"{metric}_sd": entry.spread.get(metric)}
    chance = entry.audit.metrics["eom"].chance
    fields |= {"eom_chance_low": chance and chance.low, "eom_chance_high": chance and chance.high}
    fields |= {"probe_linear": probe and probe.linear, "probe_nonlinear": probe and probe.nonlinear}
    fields |= {"parameters": model.parameters, "hub_id": model.hub_id, "revision": model.revision}
    fields["flags"] = ", ".join(entry.flags)
    return fields | {
        f"accuracy_group_{name}": group.accuracy.value for name, group in entry.audit.groups.items()
    }
