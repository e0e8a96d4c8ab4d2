"""`fairdisco leaderboard`."""

from pathlib import Path
from typing import Annotated

import typer

from fairdisco_hub.cli.options import Json
from fairdisco_hub.cli.output import print_json


def leaderboard(
    results: Annotated[Path, typer.Argument(help="A folder of benchmark records or runs, at any depth.")],
    out: Annotated[Path, typer.Option(help="The folder for the site, the Markdown table and the CSV.")],
    json: Json = False,
) -> None:
    """Rank results as a web page, with a board for each test set and a view across them."""
    from fairdisco_hub.reports.boards.across import look_across
    from fairdisco_hub.reports.boards.build import check_site, require_boards, write_site
    from fairdisco_hub.reports.boards.fields import flatten_boards
    from fairdisco_hub.reports.boards.text import summarise_boards

    check_site(out)
    boards = require_boards(results)
    index, view = write_site(boards, out), look_across(boards)
    if json:
        print_json({"index": str(index), **flatten_boards(boards, view)})
    else:
        print(f"{summarise_boards(boards, view)}\n\nOpen {index.resolve().as_uri()}")
