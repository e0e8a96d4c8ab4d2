"""The static site: no server, no CDN, and the same bytes from the same records."""

from collections.abc import Mapping
from pathlib import Path

from fairdisco_hub.auditing.boards import Board, read_boards
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import check_output, is_ours, write_file
from fairdisco_hub.records.identity import SHOWN_DIGITS
from fairdisco_hub.reports.boards import findings, glossary, markdown, scatter, tabular
from fairdisco_hub.reports.boards.across_sheet import Across, across, across_sheet, answer
from fairdisco_hub.reports.boards.board_sheet import board_sheet
from fairdisco_hub.reports.boards.entry_tables import entry_tables
from fairdisco_hub.reports.boards.links import AUDITS, Links, entry_page, scoring_command
from fairdisco_hub.reports.pages import render

INDEX, MARKDOWN, CSV, README = "index.html", "leaderboard.md", "leaderboard.csv", "README.md"
# On every page that we make, so that a rebuild replaces and removes only those.
MARK = 'data-made-by="fairdisco leaderboard"'
_MARKS = {INDEX: MARK.encode(), MARKDOWN: markdown.MARK, CSV: tabular.CSV_MARK}
SPACE_SETTINGS = """---
title: FairDisCo leaderboard
sdk: static
---

Open [index.html](index.html) in a browser, or read [leaderboard.md](leaderboard.md).
`fairdisco leaderboard` generates this folder. The lines above let it serve as a static Space.
"""


def build_leaderboard(results: str | Path, out: str | Path) -> Path:
    """Write the site of the records under `results`, and return its first page."""
    check_site(Path(out))
    return write_site(boards_or_refusal(Path(results)), Path(out))


def boards_or_refusal(results: Path) -> list[Board]:
    if boards := read_boards(results):
        return boards
    raise FairDiscoError(
        f"There is no result record under {results}. Run `fairdisco benchmark` or `fairdisco train`."
    )


def check_site(out: Path) -> None:
    """Refuse a folder in which the site would replace a file that is not an earlier site's."""
    for name, mark in _MARKS.items():
        check_output(out / name, mark)


def write_site(boards: list[Board], out: Path, published: Mapping[str, str] | None = None) -> Path:
    """`published` gives the address of weights that are not on the Hub, by their digest."""
    check_site(out)
    for page in (entry_page(board, entry) for board in boards for entry in board.entries):
        check_output(out / page, MARK.encode())
    files = _site_files(boards, Links.of(boards, published or {}))
    if not (out / README).exists():
        files[README] = SPACE_SETTINGS
    for name, text in files.items():
        write_file(out / name, text, durable=False)
    for old in (out / AUDITS).glob("*.html"):
        if f"{AUDITS}/{old.name}" not in files and is_ours(old, MARK.encode()):
            old.unlink()
    return out / INDEX


def _site_files(boards: list[Board], links: Links) -> dict[str, str]:
    view = across(boards)
    pages = {
        entry_page(board, entry): _entry_html(board, entry, view, links)
        for board in boards
        for entry in board.entries
    }
    index = render(
        "boards/index.html",
        mark=MARK,
        boards=boards,
        view=view,
        links=links,
        label=_label,
        across_answer=answer,
        across_sheet=across_sheet,
        board_sheet=board_sheet,
        findings=findings.board_findings,
        protocol_meaning=glossary.protocol_meaning,
        entry_page=entry_page,
        scatter=scatter.scatter,
        letters=scatter.letters,
        label_radius=scatter.LABEL_RADIUS,
        paper_tables=markdown.paper_tables(),
    )
    return pages | {MARKDOWN: markdown.as_markdown(boards), CSV: tabular.as_csv(boards), INDEX: index}


def _entry_html(board: Board, entry: Entry, view: Across | None, links: Links) -> str:
    trials = [list(traveller.trials.values()) for traveller in view.travellers] if view else []
    its_own = next((some for some in trials if any(trial.entry is entry for trial in some)), [])
    weights = links.weights(entry)
    return render(
        "boards/entry.html",
        mark=MARK,
        board=board,
        entry=entry,
        links=links,
        flags=glossary.FLAGS,
        findings=findings.entry_findings(board, entry),
        tables=list(entry_tables(board, entry)),
        protocol=glossary.protocol_meaning(board.protocol, board.folds),
        method=glossary.method_meaning(entry.record),
        # A relative address is from the first page, one folder up.
        weights=weights and (weights if "://" in weights else f"../{weights}"),
        scoring=scoring_command(entry),
        elsewhere=[trial for trial in its_own if trial.entry is not entry],
        entry_page=entry_page,
    )


def _label(board: Board, family: list[Board]) -> str:
    """A board among its dataset's: as little as tells them apart."""

    def plain(one: Board) -> str:
        protocol = (
            [] if one.protocol == "in-domain" and one.folds else [glossary.protocol_label(one.protocol)]
        )
        several = len({len(other.data.classes) for other in family if other.protocol == one.protocol}) > 1
        return ", ".join([*([f"{len(one.data.classes)} classes"] if several else []), *protocol, *one.part])

    alike = sum(plain(other) == plain(board) for other in family)
    return plain(board) if alike == 1 else f"{plain(board)}, test set {board.identity[:SHOWN_DIGITS]}"
