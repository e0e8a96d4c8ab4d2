"""Generate benchmark/leaderboard/ and model_cards/ from benchmark/results/.

With --check, write nothing: validate the entries and records, and fail if a generated file is stale.
"""

import argparse
import sys
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import slug, write_file
from fairdisco_hub.records.result import read_record
from fairdisco_hub.records.submissions import SUFFIXES, read_submission
from fairdisco_hub.reports.boards.boards import Board, read_boards
from fairdisco_hub.reports.boards.build import site_files
from fairdisco_hub.reports.boards.entries import Entry
from fairdisco_hub.reports.cards.card import CARD, PLOT, ModelFacts, Runs, card_files, own_notes

Files = dict[Path, bytes]


def check_entries(folder: Path, boards: list[Board]) -> None:
    """Each entry is valid and listed once, and each result from the Hub has its entry."""
    submitted: dict[tuple[str | None, str | None], Path] = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "README.md"):
        if path.suffix not in SUFFIXES:
            raise FairDiscoError(f"{path} is not an entry. Entries are YAML files; see docs/benchmark.md.")
        entry = read_submission(path)
        if (first := submitted.setdefault((entry.hub_id, entry.revision), path)) != path:
            raise FairDiscoError(f"{first} and {path} submit the same checkpoint. Remove one.")
    runs = [run for board in boards for entry in board.entries for folds in entry.repeats for run in folds]
    scored = {(run.record.model.hub_id, run.record.model.revision): run.path for run in runs}
    for checkpoint, path in scored.items():
        if checkpoint[0] and checkpoint not in submitted:
            raise FairDiscoError(f"{path} scores {checkpoint[0]} at a revision that no entry names. Add one.")
    for checkpoint, path in submitted.items():
        if checkpoint not in scored:
            print(f"{path.name} is valid, and waits to be scored.")


def entry_card(board: Board, entry: Entry) -> dict[str, bytes]:
    first = entry.record
    model, settings = first.model, first.settings
    has_neck = settings.get("trainable_blocks") == 0 and bool(settings.get("neck_width"))
    about = ModelFacts(
        backbone=model.backbone,
        method=model.method or model.library,
        classes=first.data.classes,
        stock_form=not (model.needs_group or has_neck),
        needs_group=model.needs_group,
        pretrained_from=model.pretrained_from,
        backbone_licence=model.backbone_licence,
    )
    data = first.data.model_copy(update={"fold": None}) if board.pooled else first.data
    record = first.model_copy(
        update={"name": entry.name, "audit": entry.audit, "probe": entry.probe, "data": data}
    )
    return card_files(record, about, folder="RUN/model", runs=Runs(board.folds, entry.seeds, entry.spread))


def shipped_card(folder: Path) -> dict[str, bytes]:
    from fairdisco_hub.models import storage
    from fairdisco_hub.models.classifier import FairDisCo

    model = storage.load(FairDisCo, folder)
    if model.record is None:
        raise FairDiscoError(
            f"{folder} has no {storage.RECORD} of these very weights. Copy the run's model/ whole."
        )
    files = card_files(model.record, storage.about(model), folder=f"{folder.parent.name}/{folder.name}")
    return files | {CARD: files[CARD] + own_notes(model.attachments.get(CARD, b""))}


def cards(folder: Path, boards: list[Board]) -> Files:
    """A card for each folder of weights, and each other in-domain entry, from its pooled board if any."""
    found = {path.parent.name: shipped_card(path.parent) for path in sorted(folder.glob("*/config.json"))}
    shipped = {read_record(path).model.weights_digest for path in folder.glob("*/fairdisco/result.json")}
    described = set()
    for board in (board for board in boards if board.protocol == "in-domain"):
        for entry in sorted(board.entries, key=lambda entry: entry.name):
            identity = (entry.name, entry.record.data.pool_digest or board.digest)
            is_shipped = {
                run.record.model.weights_digest for folds in entry.repeats for run in folds
            } <= shipped
            if entry.record.kind == "training" and identity not in described and not is_shipped:
                described.add(identity)
                name = slug(entry.name)
                while name in found:
                    name += "-runs"
                found[name] = entry_card(board, entry)
    return {
        folder / name / file: contents for name, files in found.items() for file, contents in files.items()
    }


def refresh(root: Path, *, check: bool) -> list[Path]:
    """The generated files that are missing, different or no longer called for. Mends them unless `check`."""
    results, site, model_cards = (
        root / "benchmark/results",
        root / "benchmark/leaderboard",
        root / "model_cards",
    )
    boards = read_boards(results) if results.is_dir() else []
    check_entries(root / "benchmark/entries", boards)
    wanted = cards(model_cards, boards)
    if boards:
        wanted |= {site / name: text.encode() for name, text in site_files(boards).items()}
    candidates = [*site.rglob("*"), *model_cards.glob(f"*/{CARD}"), *model_cards.glob(f"*/{PLOT}")]
    present = {path: path.read_bytes() for path in candidates if path.is_file()}
    stale = sorted(path for path in {*wanted, *present} if wanted.get(path) != present.get(path))
    for path in [] if check else stale:
        if path in wanted:
            write_file(path, wanted[path], durable=False)
        else:
            path.unlink()
    return stale


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if anything is stale")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1], help="the checkout")
    arguments = parser.parse_args()
    try:
        stale = refresh(arguments.root, check=arguments.check)
    except FairDiscoError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    if stale and arguments.check:
        names = listing(path.relative_to(arguments.root) for path in stale)
        print(f"Stale: {names}. Run `python benchmark/refresh.py` and commit the result.", file=sys.stderr)
        return 1
    print(f"Updated {len(stale)} files." if stale else "The leaderboard and the cards are up to date.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
