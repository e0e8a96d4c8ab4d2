"""The boards are set as text here: for a terminal, and as Markdown, which reads on a Git host."""

from collections.abc import Iterable, Iterator

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.across import Across, describe_across, lay_out_across
from fairdisco_hub.reports.boards.board_sheet import LEADING_MISSES, lay_out_board
from fairdisco_hub.reports.boards.findings import describe_board, list_kinds
from fairdisco_hub.reports.boards.glossary import explain_metric, explain_protocol
from fairdisco_hub.reports.boards.links import Links
from fairdisco_hub.reports.caveats import explain_group_titles
from fairdisco_hub.reports.sections import MISS_METRICS, name_metric
from fairdisco_hub.reports.table import ReportTable, escape_markdown, format_markdown, format_text

MARKDOWN_MARK = rb"\A# Leaderboard\s+Entries are in order of their worst"
_ORDER = (
    "Entries are in order of their worst balanced accuracy over the bands of skin colour (on other data, "
    "over the groups), so that none can win by being equally bad for everyone. Entries share a rank (=) "
    "until a paired test, corrected for their number, finds one beaten by one of them. Folds are pooled and "
    "seeds averaged. Brackets hold 95% intervals, and ± is the standard deviation between seeds."
)


def summarise_boards(boards: list[Board], view: Across | None) -> str:
    parts: list[str | ReportTable] = []
    for board in boards:
        lines = dict.fromkeys([*board.leaks, board.title, *board.caveats, *describe_board(board)])
        keys = [*LEADING_MISSES, "sensitivity", "specificity"] if board.positive else ["accuracy", "eom"]
        table = lay_out_board(board, Links()).tabulate([*keys, "score"])
        parts += ["\n".join(lines), table.restyle(low=None, spread=None)]
    if view:
        parts.append("\n".join(["Across datasets", *describe_across(view)]))
    return format_text(parts)


def write_markdown(boards: list[Board], view: Across | None) -> str:
    terms = (
        f"{name_metric(name, None)}: {explain_metric(name)}" for name in (*MISS_METRICS, "worst_case_auc")
    )
    parts = ["# Leaderboard", _ORDER, _list_bullets(terms)]
    if view:
        parts += ["## Across datasets", _list_bullets(describe_across(view))]
        parts.append(escape_markdown(" ".join([view.order, *view.caveats])))
        sheet = lay_out_across(view, Links())
        for name, title in view.metrics.items():
            table = sheet.tabulate_views(name).restyle(digits=2)
            parts += [f"### {escape_markdown(title)}", format_markdown(table)]
    for board in boards:
        parts += _write_section(board)
    parts.append("## The paper's figures")
    for table in map(paper.PaperTable.tabulate, paper.TABLES):
        parts += [f"### {table.title}", escape_markdown(table.note), format_markdown(table)]
    return "\n\n".join([*parts, "Research software, not a medical device.\n"])


def _list_bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(sentence)}" for sentence in sentences)


def _write_section(board: Board) -> Iterator[str]:
    about = [f"{board.n:,} test images.", explain_protocol(board.protocol, board.folds)]
    sheet = lay_out_board(board, Links())
    yield f"## {escape_markdown(board.title)}"
    yield escape_markdown(" ".join([*about, board.banding.explanation, *board.caveats]))
    yield _list_bullets(describe_board(board))
    if board.positive:
        yield format_markdown(sheet.tabulate_views(*MISS_METRICS).restyle(digits=2, spread=None))
    if list_kinds(board):
        yield format_markdown(sheet.tabulate_views("diagnoses").restyle(digits=2, spread=None))
    yield format_markdown(sheet.tabulate_views("accuracy"))
    yield format_markdown(sheet.tabulate_views("ratios", "groups").restyle(low=None))
    if titles := explain_group_titles(board.data.scale):
        yield escape_markdown(titles)
