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
    """Rank results as a web page: which model to use, whether a method helps, and each test set's board."""
    from fairdisco_hub.reports.boards.build import check_site, read_leaderboard, write_site
    from fairdisco_hub.reports.boards.fields import flatten_boards
    from fairdisco_hub.reports.boards.text import summarise_boards

    check_site(out)
    shown = read_leaderboard(results)
    index = write_site(shown, out)
    if json:
        print_json({"index": str(index), **flatten_boards(shown)})
    else:
        print(f"{summarise_boards(shown)}\n\nOpen {index.resolve().as_uri()}")
