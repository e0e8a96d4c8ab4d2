"""`fairdisco leaderboard`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairdisco_hub.cli.options import Json
from fairdisco_hub.cli.output import print_json

if TYPE_CHECKING:
    from fairdisco_hub.auditing.boards import Board
    from fairdisco_hub.reports.table import Grid


def leaderboard(
    results: Annotated[Path, typer.Argument(help="A folder of benchmark records or runs, at any depth.")],
    out: Annotated[Path, typer.Option(help="The folder for the site, the Markdown table and the CSV.")],
    json: Json = False,
) -> None:
    """Rank results as a web page, with a board for each test set and a view across them."""
    from fairdisco_hub.reports.boards.across_sheet import across, answer
    from fairdisco_hub.reports.boards.build import boards_or_refusal, check_site, write_site
    from fairdisco_hub.reports.boards.findings import board_findings
    from fairdisco_hub.reports.boards.tabular import entry_fields, traveller_fields
    from fairdisco_hub.reports.table import as_text

    check_site(out)
    boards = boards_or_refusal(results)
    index, view = write_site(boards, out), across(boards)
    if json:
        described = [
            {"title": board.title, "test_digest": board.digest, "n": board.n, "caveats": board.caveats}
            | {"scale": board.data.scale, "findings": board_findings(board), "test_set": board.identity}
            | {"entries": [entry_fields(entry) for entry in board.entries]}
            for board in boards
        ]
        models = [traveller_fields(one, list(view.figures)) for one in view.travellers] if view else []
        print_json({"index": str(index), "boards": described, "across": models})
        return
    parts: list[str | Grid] = []
    for board in boards:
        parts += [
            "\n".join(
                list(dict.fromkeys([*board.leaks, board.title, *board.caveats, *board_findings(board)]))
            ),
            board_grid(board),
        ]
    if view:
        parts.append("\n".join(["Across datasets", *answer(view)]))
    print(as_text([*parts, f"Open {index.resolve().as_uri()}"]))


def board_grid(board: "Board") -> "Grid":
    from fairdisco_hub.reports.pages import fraction
    from fairdisco_hub.reports.table import Grid

    rows = []
    for entry in board.entries:
        if found := entry.screening:
            rates = found.overall.sensitivity.value, found.overall.specificity.value
            figures = [found.overall.missed, *map(fraction, rates)]
        else:
            figures = [fraction(entry.value(metric)) for metric in ("accuracy", "eom")]
        flags = "".join(f" [{flag}]" for flag in entry.flags if flag != "partial data")
        rows.append([board.rank_text(entry), *figures, fraction(entry.standing.score), entry.name + flags])
    header = ["Missed", "Sensitivity", "Specificity"] if board.positive else ["Accuracy", "EOM"]
    return Grid(["Rank", *header, "Ranking score", "Entry"], rows)
