"""Generate benchmark/leaderboard.md and the README's answer from the records, and the shipped models' cards.

With --check, write nothing: validate the entries and records, and fail if a generated file is stale.
"""

import argparse
import sys
from pathlib import Path

from fairdisco_hub.auditing.boards import Board, read_boards
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import write_file
from fairdisco_hub.records.submissions import SUFFIXES, read_submission
from fairdisco_hub.reports.boards.folders import find_shipped
from fairdisco_hub.reports.boards.text import write_markdown, write_overview
from fairdisco_hub.reports.boards.views import Leaderboard
from fairdisco_hub.reports.card import CARD_FILE, PLOT_FILE

README_START, README_END = "<!-- benchmark/refresh.py writes from here -->", "<!-- to here -->"


def check_entries(folder: Path, boards: list[Board]) -> None:
    """Check that each entry is valid and listed once, and that each result from the Hub has its entry."""
    submitted: dict[tuple[str | None, str | None], Path] = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "README.md"):
        if path.suffix not in SUFFIXES:
            raise FairDiscoError(f"{path} is not an entry. Entries are YAML files; see the README there.")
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


def generate_shipped_card(folder: Path) -> dict[str, bytes]:
    from fairdisco_hub.models import storage
    from fairdisco_hub.models.classifier import FairDisCo

    model = storage.load(FairDisCo, folder)
    if model.record is None:
        raise FairDiscoError(
            f"{folder} has no {storage.RECORD} of these very weights. Copy the run's model/ whole."
        )
    model._probe_familiarity()  # So that the card can say whether it tells skin from other pictures.
    return storage.generate_card(model, model.record, folder=f"{folder.parent.name}/{folder.name}")


def generate_named_card(folder: Path) -> dict[str, bytes]:
    """Generate the card of a model in the package, without fetching its backbones."""
    import torch

    from fairdisco_hub.models import storage
    from fairdisco_hub.models.classifier import FairDisCo

    spec = storage.read_spec(folder)

    class Weightless(FairDisCo):
        def weights_digest(self) -> str:
            return spec.lineage.stages[-1].weights_digest

    with torch.device("meta"):
        model = storage.build(Weightless, spec)
    model.spec = spec
    storage.load_attachments(model, folder)
    return storage.generate_card(model, None, loads_as=folder.name)


def fill_readme(readme: str, shown: Leaderboard) -> str:
    """Put the answer, and the table of the models that can be had, between the README's two marks."""
    before, _, rest = readme.partition(README_START)
    _, end, after = rest.partition(README_END)
    if not end:
        raise FairDiscoError(f"README.md lacks {README_START} or {README_END}. Put them back.")
    listed = [model for model in shown.models if model.loading] or shown.models[:1]
    parts = write_overview(shown.models, listed, shown.links)
    if more := len(shown.models) - len(listed):
        parts[-1] += (
            f" [The leaderboard](benchmark/leaderboard.md) has {more} more, with no published weights."
        )
    return "\n\n".join([before + README_START, *parts, README_END + after])


def refresh(root: Path, *, check: bool) -> list[Path]:
    """List the generated files that are missing or different, and mend them unless `check`."""
    results = root / "benchmark/results"
    boards = read_boards(results) if results.is_dir() else []
    check_entries(root / "benchmark/entries", boards)
    wanted = {
        config.parent / name: contents
        for config in sorted(root.glob("model_cards/*/config.json"))
        for name, contents in generate_shipped_card(config.parent).items()
    }
    for config in sorted(root.glob("fairdisco_hub/weights/*/config.json")):
        # Its card goes with the wheel, and a copy stands with the other cards.
        card, folder = generate_named_card(config.parent)[CARD_FILE], config.parent
        wanted |= {folder / CARD_FILE: card, root / "model_cards" / folder.name / CARD_FILE: card}
    if boards:
        shown = Leaderboard(boards, find_shipped(root, "model_cards"))
        wanted[root / "benchmark/leaderboard.md"] = write_markdown(shown).encode()
        if (readme := root / "README.md").is_file():
            wanted[readme] = fill_readme(readme.read_text(encoding="utf-8"), shown).encode()
    differing = {path for path in wanted if not path.is_file() or path.read_bytes() != wanted[path]}
    # A plot's bytes follow Matplotlib's version and the fonts. Its card holds its figures, and speaks for it.
    current_plots = {
        card.parent / PLOT_FILE
        for card in wanted.keys() - differing
        if card.match(f"model_cards/*/{CARD_FILE}")
    }
    stale = sorted(path for path in differing if not (path in current_plots and path.is_file()))
    for path in [] if check else stale:
        write_file(path, wanted[path], durable=False)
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
