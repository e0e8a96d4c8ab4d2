"""`fairdisco leaderboard`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairdisco_hub.cli.options import Json
from fairdisco_hub.cli.output import print_json

if TYPE_CHECKING:
    from fairdisco_hub.reports.boards.boards import Board


def leaderboard(
    results: Annotated[Path, typer.Argument(help="A folder of benchmark records or runs, at any depth.")],
    out: Annotated[Path, typer.Option(help="The folder for the site, the Markdown table and the CSV.")],
    json: Json = False,
) -> None:
    """Rank result records, one board for each test set, as a static site."""
    from fairdisco_hub.reports.boards.build import boards_or_refusal, write_site
    from fairdisco_hub.reports.boards.tabular import entry_fields

    boards = boards_or_refusal(results)
    index = write_site(boards, out)
    if json:
        described = [
            {"title": board.title, "test_digest": board.digest, "n": board.n, "caveats": board.caveats}
            | {"entries": [entry_fields(entry) for entry in board.entries]}
            for board in boards
        ]
        print_json({"index": str(index), "boards": described})
    else:
        for board in boards:
            print_board(board)
        print(f"Open {index.resolve().as_uri()}")


def print_board(board: "Board") -> None:
    from fairdisco_hub.reports.pages import fraction

    print(board.title, *board.caveats, sep="\n")
    print(f"{'Rank':>4}{'Worst band':>12}{'Accuracy':>10}{'EOM':>7}  Entry")
    for entry in board.entries:
        score, accuracy, eom = map(
            fraction, (entry.standing.score, entry.value("accuracy"), entry.value("eom"))
        )
        flags = "".join(f" [{flag}]" for flag in entry.flags if flag != "partial data")
        print(f"{entry.standing.rank or 'none':>4}{score:>12}{accuracy:>10}{eom:>7}  {entry.name}{flags}")
    print()
