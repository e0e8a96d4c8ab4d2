"""The site is static: it needs no server and no CDN, and the same records give the same bytes."""

from dataclasses import replace
from pathlib import Path

from fairdisco_hub.auditing.boards import Board, read_boards
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import check_output, is_ours, write_file
from fairdisco_hub.records.identity import SHOWN_DIGITS
from fairdisco_hub.reports import sections
from fairdisco_hub.reports.boards import findings, glossary, methods, overview, paper, scatter
from fairdisco_hub.reports.boards.across import describe_across, lay_out_across
from fairdisco_hub.reports.boards.board_sheet import add_verdicts, lay_out_board
from fairdisco_hub.reports.boards.fields import CSV_MARK, write_csv
from fairdisco_hub.reports.boards.folders import find_folders
from fairdisco_hub.reports.boards.links import (
    AUDITS,
    explain_placeholders,
    locate_page,
    write_scoring_command,
)
from fairdisco_hub.reports.boards.text import MARKDOWN_MARK, write_markdown
from fairdisco_hub.reports.boards.views import Leaderboard
from fairdisco_hub.reports.pages import render
from fairdisco_hub.reports.table import ReportTable

INDEX, MARKDOWN, CSV, README = "index.html", "leaderboard.md", "leaderboard.csv", "README.md"
# On every page that we make, so that a rebuild replaces and removes only those.
MARK = 'data-made-by="fairdisco leaderboard"'
_MARKS = {INDEX: MARK.encode(), MARKDOWN: MARKDOWN_MARK, CSV: CSV_MARK}
# Past this a sheet outgrows a screen. It still names the worst, and an entry's page has them all.
_MOST_GROUPS_SHOWN = 6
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
    return write_site(read_leaderboard(Path(results)), Path(out))


def read_leaderboard(results: Path) -> Leaderboard:
    return Leaderboard(require_boards(results), find_folders(results))


def require_boards(results: Path) -> list[Board]:
    if boards := read_boards(results):
        return boards
    raise FairDiscoError(
        f"There is no result record under {results}. Run `fairdisco benchmark` or `fairdisco train`."
    )


def check_site(out: Path) -> None:
    """Refuse a folder in which the site would replace a file that is not an earlier site's."""
    for name, mark in _MARKS.items():
        check_output(out / name, mark)


def write_site(shown: Leaderboard, out: Path) -> Path:
    check_site(out)
    for page in (locate_page(board, entry) for board in shown.boards for entry in board.entries):
        check_output(out / page, MARK.encode())
    files = _render_site(shown)
    if not (out / README).exists():
        files[README] = SPACE_SETTINGS
    for name, text in files.items():
        write_file(out / name, text, durable=False)
    for old in (out / AUDITS).glob("*.html"):
        if f"{AUDITS}/{old.name}" not in files and is_ours(old, MARK.encode()):
            old.unlink()
    return out / INDEX


def _render_site(shown: Leaderboard) -> dict[str, str]:
    boards, view, links = shown.boards, shown.across, shown.links
    pages = {
        locate_page(board, entry): _render_entry(board, entry, shown)
        for board in boards
        for entry in board.entries
    }
    index = render(
        "board.html",
        mark=MARK,
        boards=boards,
        models=shown.models,
        overview=overview,
        trials=shown.methods,
        methods=methods,
        view=view,
        links=links,
        label=_label,
        describe_across=describe_across,
        across_sheet=view and lay_out_across(view, links),
        sheets=[add_verdicts(lay_out_board(board, links, _MOST_GROUPS_SHOWN), board) for board in boards],
        ranks=glossary.RANKS,
        describe_board=findings.describe_board,
        explain_protocol=glossary.explain_protocol,
        locate_page=locate_page,
        scatter=scatter,
        paper_tables=[table.tabulate() for table in paper.TABLES],
    )
    return pages | {MARKDOWN: write_markdown(shown), CSV: write_csv(boards), INDEX: index}


def _render_entry(board: Board, entry: Entry, shown: Leaderboard) -> str:
    links, record, scoring = shown.links, entry.record, write_scoring_command(entry)
    trials = [[test.trial for test in model.tests] for model in shown.models]
    trials += [list(one.trials.values()) for one in shown.across.travellers] if shown.across else []
    its_own = next((some for some in trials if any(trial.entry is entry for trial in some)), [])
    # The settings keep the order of the command's datasets.
    named = record.settings.get("trained_on") or board.data.name
    datasets = [str(name) for name in (named if isinstance(named, list) else [named])]
    folder, loading = links.find_folder(entry.runs), links.write_loading(entry.runs)

    def from_here(address: str | None) -> str | None:
        """A relative address is from the first page, one folder up."""
        return address and (address if "://" in address else f"../{address}")

    return render(
        "entry.html",
        mark=MARK,
        board=board,
        entry=entry,
        links=links,
        flags=glossary.FLAG_MEANINGS,
        findings=findings.describe_entry(board, entry),
        tables=_tabulate_entry(board, entry),
        protocol=glossary.explain_protocol(board.protocol, board.folds),
        method=glossary.explain_method(entry.record),
        weights=from_here(links.find_weights(entry.runs)),
        manual=from_here(links.manual),
        merged_into=folder if folder and record.model.weights_digest in folder.spec.member_digests else None,
        loading=loading,
        loading_terms=explain_placeholders(loading or "", []),
        training_terms=explain_placeholders(record.training.command if record.training else "", datasets),
        scoring=scoring,
        scoring_terms=explain_placeholders(scoring or "", [board.data.name]),
        elsewhere=[trial for trial in its_own if trial.entry is not entry],
        locate_page=locate_page,
    )


def _tabulate_entry(board: Board, entry: Entry) -> list[ReportTable]:
    leading, by_diagnosis, further = sections.tabulate_audit(entry.audit, entry.spread)
    if entry.band_audit and board.groups != board.bands:
        about = f"{board.banding.explanation} The board's sensitivity gap is between these."
        table = sections.tabulate_misses(entry.band_audit)
        by_band = replace(table, title=f"{table.title}, in bands", note=f"{about} {table.note}")
        # The single groups follow the diagnoses.
        leading = [by_band, *leading[1:], *leading[:1]]
    return [*leading, *by_diagnosis, *further, *sections.tabulate_probe(entry.probe, board.banding.attribute)]


def _label(board: Board, family: list[Board]) -> str:
    """Label a board with as little as tells it from its dataset's others."""

    def name_briefly(one: Board) -> str:
        usual = one.protocol == "in-domain" and one.folds
        protocol = [] if usual else [glossary.label_protocol(one.protocol)]
        several = len({len(other.data.classes) for other in family if other.protocol == one.protocol}) > 1
        return ", ".join([*([f"{len(one.data.classes)} classes"] if several else []), *protocol, *one.part])

    label = name_briefly(board)
    alike = sum(name_briefly(other) == label for other in family)
    return label if alike == 1 else f"{label}, test set {board.identity[:SHOWN_DIGITS]}"
