"""The static site: no server, no CDN, and the same bytes from the same records."""

import hashlib
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import slug, write_file
from fairdisco_hub.reports.boards import tabular
from fairdisco_hub.reports.boards.boards import Board, read_boards
from fairdisco_hub.reports.boards.entries import FLAGS, Entry
from fairdisco_hub.reports.boards.scatter import letters, scatter
from fairdisco_hub.reports.cards.figures import audit_tables, results_plot, span
from fairdisco_hub.reports.pages import render

INDEX = "index.html"
AUDITS = "audits"
# On every page that we make, so that a rebuild replaces and removes only those.
MARK = 'data-made-by="fairdisco leaderboard"'
SPACE_SETTINGS = """---
title: FairDisCo leaderboard
sdk: static
---

Open [index.html](index.html) in a browser, or read [leaderboard.md](leaderboard.md).
`fairdisco leaderboard` generates this folder. The lines above let it serve as a static Space.
"""


def build_leaderboard(results: str | Path, out: str | Path) -> Path:
    """Write the site of the records under `results`, and return its first page."""
    return write_site(boards_or_refusal(Path(results)), Path(out))


def boards_or_refusal(results: Path) -> list[Board]:
    if boards := read_boards(results):
        return boards
    raise FairDiscoError(
        f"There is no result record under {results}. Run `fairdisco benchmark` or `fairdisco train`."
    )


def write_site(boards: list[Board], out: Path) -> Path:
    if (out / INDEX).exists() and not _is_ours(out / INDEX):
        raise FairDiscoError(f"{out / INDEX} exists and is not a leaderboard. Choose another --out.")
    files = site_files(boards)
    for name, text in files.items():
        if not (name == "README.md" and (out / name).exists()):
            write_file(out / name, text, durable=False)
    for page in (out / AUDITS).glob("*.html"):
        if f"{AUDITS}/{page.name}" not in files and _is_ours(page):
            page.unlink()
    return out / INDEX


def site_files(boards: list[Board]) -> dict[str, str]:
    """The whole site, by path."""
    shared = {"mark": MARK, "flags": FLAGS, "span": span, "tabular": tabular}
    files = {}
    for board in boards:
        for entry in board.entries:
            files[audit_page(board, entry)] = render(
                "boards/entry.html",
                board=board,
                entry=entry,
                tables=audit_tables(entry.audit, entry.probe, entry.spread),
                plot=results_plot(entry.audit, board.caveats),
                **shared,
            )
    return files | {
        "leaderboard.md": tabular.as_markdown(boards),
        "leaderboard.csv": tabular.as_csv(boards),
        "README.md": SPACE_SETTINGS,
        INDEX: render(
            "boards/index.html",
            boards=boards,
            audit_page=audit_page,
            scatter=scatter,
            letters=letters,
            **shared,
        ),
    }


def audit_page(board: Board, entry: Entry) -> str:
    identity = hashlib.sha256(f"{board.slug} {entry.name}".encode()).hexdigest()[:8]
    return f"{AUDITS}/{slug(entry.name)}-{identity}.html"


def _is_ours(page: Path) -> bool:
    return MARK.encode() in page.read_bytes()
