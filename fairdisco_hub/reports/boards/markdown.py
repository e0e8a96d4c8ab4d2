"""The boards as Markdown, which reads on a Git host."""

from collections.abc import Iterator

from fairdisco_hub.auditing.across import lowest
from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.across_sheet import Across, across, answer
from fairdisco_hub.reports.boards.board_sheet import parameters
from fairdisco_hub.reports.boards.findings import auc_title, board_findings
from fairdisco_hub.reports.boards.glossary import FIGURES, METRICS, protocol_meaning
from fairdisco_hub.reports.boards.tabular import group_title, with_spread
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.table import TitledTable, markdown_table, markdown_text, span, with_span

MARK = rb"\A# Leaderboard\s+Entries are in order of their worst"
ORDER = (
    "Entries are in order of their worst balanced accuracy over the bands of skin colour (on other data, "
    "over the groups), so that none can win by being equally bad for everyone. Entries share a rank (=) "
    "until a paired test, corrected for their number, finds one beaten by one of them. Folds are pooled and "
    "seeds averaged. Brackets hold 95% intervals, and ± is the standard deviation between seeds."
)


def as_markdown(boards: list[Board]) -> str:
    terms = {"Sensitivity": "sensitivity", "Specificity": "specificity", "AUC for a class": "positive_auc"}
    parts = ["# Leaderboard", ORDER, "\n".join(f"- {term}: {FIGURES[key]}" for term, key in terms.items())]
    if view := across(boards):
        parts += ["## Across datasets", _bullets(list(answer(view)))]
        parts.append(markdown_text(" ".join([view.order, *view.caveats])))
        for name, title in view.figures.items():
            parts += [f"### {markdown_text(title)}", markdown_table(across_table(view, name))]
    for board in boards:
        parts += _section(board)
    parts.append("## The paper's figures")
    for table in paper_tables():
        parts += [f"### {table.title}", markdown_text(table.note), markdown_table(table)]
    return "\n\n".join([*parts, "Research software, not a medical device.\n"])


def across_table(view: Across, name: str) -> TitledTable:
    rows = []
    for one in view.travellers:
        elsewhere = lowest(one.external, name)
        rows.append(
            [
                one.home.entry.name,
                " and ".join(one.trained_on) or "unknown",
                *(
                    with_span(one.trials[dataset].figure(name), 2) if dataset in one.trials else "not tested"
                    for dataset in view.datasets
                ),
                fraction(one.own_figure(name).value, 2),
                fraction(elsewhere.figure(name).value if elsewhere else None, 2),
                with_span(one.drop(name, elsewhere) if elsewhere else None, 2),
            ]
        )
    header = ["Entry", "Trained on", *view.datasets, "Own data", "Lowest external", "Drop"]
    return TitledTable(view.figures[name], header, rows)


def misses_table(board: Board, *, brief: bool = False) -> TitledTable:
    """For a board with a positive class. `brief` keeps only the sensitivities by band."""
    bands, rows = [board.banding.short(band) for band in board.bands], []
    for entry in board.entries:
        if found := entry.screening:
            by_band = found.by_group.values()
            figures = [found.overall.specificity, *(finds.sensitivity for finds in by_band)]
            if not brief:
                figures = [found.overall.sensitivity, *figures, *(finds.specificity for finds in by_band)]
                if board.has_scores:
                    figures += [finds.positive_auc for finds in (found.overall, *by_band)]
            shown = [with_span(figure, 2) for figure in figures]
            rows.append([board.rank_text(entry), entry.marked_name, found.overall.missed, *shown])
    header = ["Specificity", *(f"Sensitivity, {band}" for band in bands)]
    if not brief:
        header = ["Sensitivity", *header, *(f"Specificity, {band}" for band in bands)]
        if board.has_scores:
            header += [auc_title(board.positive), *(f"AUC, {band}" for band in bands)]
    return TitledTable(board.title, ["Rank", "Entry", "Missed", *header], rows)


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


def _bullets(sentences: list[str]) -> str:
    return "\n".join(f"- {markdown_text(sentence)}" for sentence in sentences)


def _section(board: Board) -> Iterator[str]:
    about = [f"{board.n:,} test images.", protocol_meaning(board.protocol, board.folds)]
    yield f"## {markdown_text(board.title)}"
    yield markdown_text(" ".join([*about, board.banding.explanation, *board.caveats]))
    yield _bullets(board_findings(board))
    if board.positive:
        yield markdown_table(misses_table(board))
    yield markdown_table(_accuracy_table(board))


def _accuracy_table(board: Board) -> TitledTable:
    header = ["Rank", "Entry", "Worst band", "95% interval", *METRICS.values()]
    header += [f"Accuracy, {group_title(board, group)}" for group in board.groups]
    rows = [
        [
            board.rank_text(entry),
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
    return TitledTable(board.title, [*header, "Probe", "Parameters", "Seeds", "Flags"], rows)
