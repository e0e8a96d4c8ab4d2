"""The boards are set as text here: for a terminal, and as Markdown, which reads on a Git host."""

from collections.abc import Iterable, Iterator

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.reports.boards import methods, overview, paper
from fairdisco_hub.reports.boards.across import describe_across, lay_out_across
from fairdisco_hub.reports.boards.board_sheet import LEADING_MISSES, lay_out_board
from fairdisco_hub.reports.boards.findings import describe_board, list_kinds
from fairdisco_hub.reports.boards.glossary import RANKS, SCORE_MEANINGS, explain_metric, explain_protocol
from fairdisco_hub.reports.boards.links import Links
from fairdisco_hub.reports.boards.models import Model
from fairdisco_hub.reports.boards.views import Leaderboard
from fairdisco_hub.reports.caveats import explain_group_titles
from fairdisco_hub.reports.sections import MISS_METRICS, name_metric
from fairdisco_hub.reports.table import ReportTable, escape_markdown, format_markdown, format_text

_MADE_BY = "<!-- Made by fairdisco leaderboard. -->"
MARKDOWN_MARK = rb"\A# Leaderboard\s+(Entries are in order of their worst|<!-- Made by fairdisco leaderboard)"
_FIGURES = (
    "Folds are pooled and seeds averaged. Brackets hold 95% intervals, and ± is the standard deviation "
    "between seeds or, at another clinic, between the folds' models."
)


def summarise_boards(shown: Leaderboard) -> str:
    first, opening = (
        shown.models[0],
        [*overview.list_warnings(shown.models), overview.give_answer(shown.models)],
    )
    parts: list[str | ReportTable] = ["\n".join([*opening, *filter(None, [first.loading])])]
    for board in shown.boards:
        lines = dict.fromkeys([*board.leaks, board.title, *board.caveats, *describe_board(board)])
        keys = [*LEADING_MISSES, "sensitivity", "specificity"] if board.positive else ["accuracy", "eom"]
        table = lay_out_board(board, Links()).tabulate(["score", *keys])
        parts += ["\n".join(lines), table.restyle(low=None, spread=None)]
    if shown.across:
        parts.append("\n".join(["Across datasets", *describe_across(shown.across)]))
    return format_text(parts)


def write_overview(models: list[Model], listed: list[Model], links: Links) -> list[str]:
    """Write the answer, a table of the `listed` models and its notes, as paragraphs of Markdown."""
    sheet = overview.lay_out_models(listed, links)
    table = sheet.tabulate([column.key for column in sheet.columns], notes=True)
    notes = [overview.FROM_THE_WORST, *overview.list_scope(listed)]
    return [
        *map(escape_markdown, overview.list_warnings(listed)),
        f"**{escape_markdown(overview.give_answer(models))}**",
        format_markdown(table),
        escape_markdown(" ".join(notes)),
    ]


def write_markdown(shown: Leaderboard) -> str:
    parts = [
        "# Leaderboard",
        _MADE_BY,
        *write_overview(shown.models, shown.models, shown.links),
        overview.ORDER,
    ]
    if shown.methods:
        parts += [f"## {methods.TITLE}", _list_bullets(methods.describe_methods(shown.methods))]
        parts.append(escape_markdown(methods.EXPLANATION))
    for board_title, tables in methods.tabulate_methods(shown.methods).items():
        parts.append(f"### Methods on {escape_markdown(board_title)}")
        for table in tables:
            parts += filter(
                None, [escape_markdown(table.title), format_markdown(table), escape_markdown(table.note)]
            )
    terms = [
        *(
            ": ".join(SCORE_MEANINGS[name])
            for name in dict.fromkeys(board.ranked_by for board in shown.boards)
        ),
        *(f"{name_metric(name, None)}: {explain_metric(name)}" for name in MISS_METRICS),
    ]
    parts += ["## Reading the boards", f"The first column of figures ranks each board. {RANKS} {_FIGURES}"]
    parts.append(_list_bullets(terms))
    if view := shown.across:
        parts += ["## Across datasets", _list_bullets(describe_across(view))]
        parts.append(escape_markdown(" ".join([view.order, *view.caveats])))
        sheet = lay_out_across(view, Links())
        for name, title in view.metrics.items():
            table = sheet.tabulate_views(name).restyle(digits=2)
            parts += [f"### {escape_markdown(title)}", format_markdown(table)]
    for board in shown.boards:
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
