"""Which of the files in a run's folder are the run's own."""

from pathlib import Path

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import PARTIAL_SUFFIX, is_ours, may_write
from fairdisco_hub.models import storage
from fairdisco_hub.models.card_edits import is_card, is_sealed, read_edits
from fairdisco_hub.models.unsealed_cards import read_card
from fairdisco_hub.reports.cards.card import CARD

IDENTITY = "run.json"
CHECKPOINT = "checkpoint.safetensors"
RECORD = "result.json"
MODEL = "model"
DATASETS = "datasets"

# Any one of these, beside a run.json, shows that a folder is a run, even if the others are damaged.
_PROOFS = {RECORD: rb'"weights_digest"', CHECKPOINT: rb'"kept_epoch"', IDENTITY: rb'"data_digest"'}
_RESULTS = {
    RECORD: _PROOFS[RECORD],
    "result.outcomes": rb'\A\{"format":',
    "predictions.csv": rb"\Aid,label,[^\n]*prediction",
}
# Names that a user might well give to a file of their own.
_COMMON_NAMES = {
    "predictions.csv": _RESULTS["predictions.csv"],
    "split.csv": rb"\Aid,split\b",
    "history.csv": rb"\Aepoch,[^\n]*images_per_second",
    "history.png": rb"Software\x00Matplotlib",
}
_NETWORK = (storage.CONFIG, storage.WEIGHTS, storage.HEADS)
_TRACKER_LOGS = "logs/fairdisco/events.out.tfevents.*"


def is_run(folder: Path) -> bool:
    return (folder / IDENTITY).is_file() and any(
        is_ours(folder / name, mark) for name, mark in _PROOFS.items()
    )


def has_model(folder: Path) -> bool:
    return all((folder / MODEL / name).is_file() for name in _NETWORK)


def in_the_way(folder: Path, datasets: list[str]) -> list[Path]:
    """What is not a run's own, and lies where a run on `datasets` (their folders' names) would write."""
    if not is_run(folder):
        names = dict.fromkeys([*_PROOFS, *_RESULTS, *_COMMON_NAMES, MODEL])
        names |= {f"{DATASETS}/{dataset}/{name}": None for dataset in datasets for name in _RESULTS}
        return [folder / name for name in names if (folder / name).exists()]
    marks = _COMMON_NAMES | {f"{MODEL}/{storage.CONFIG}": rb'"fairdisco":'}
    marks |= {f"{DATASETS}/{dataset}/{name}": mark for dataset in datasets for name, mark in _RESULTS.items()}
    return [folder / name for name, mark in marks.items() if not may_write(folder / name, mark)]


def written(folder: Path) -> list[Path]:
    """A run's files, but for its run.json.

    The record comes first: once it is gone, a half-cleared run cannot pass for a finished one.
    """
    paths = [folder / name for name in (RECORD, "result.outcomes", CHECKPOINT, *_COMMON_NAMES)]
    paths += [folder / MODEL / name for name in (*storage.ATTACHMENTS, *_NETWORK) if name != CARD]
    if _is_unedited_card(card := folder / MODEL / CARD):
        paths.append(card)
    for part in _dataset_folders(folder):
        paths += [part / name for name, mark in _RESULTS.items() if is_ours(part / name, mark)]
    return [path for path in (*paths, *folder.glob(_TRACKER_LOGS)) if path.is_file()]


def _is_unedited_card(path: Path) -> bool:
    """A card with edits stays, for the next model's card to take them over. If none could, refuse now."""
    card = read_card(path.parent)
    edits = read_edits(card)
    # The edits to a card with no seal are told by its record, which is about to go.
    is_carried = not edits.above_notes or is_sealed(path.read_bytes())
    if edits.removed_lines or edits.removed_entries or not is_carried:
        raise FairDiscoError(
            f"{path} has edits that the next model's card could not keep. Move the file away, "
            "or choose another --out."
        )
    return is_card(card) and not (edits.above_notes or edits.notes.strip())


def leftovers(folder: Path) -> list[Path]:
    """The scratch files of writes that a kill cut short."""
    places = [folder, folder / MODEL, (folder / MODEL / storage.HEADS).parent, *_dataset_folders(folder)]
    return [path for place in places for path in place.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}")]


def _dataset_folders(folder: Path) -> list[Path]:
    """Not one that is a run of its own."""
    return [part for part in folder.glob(f"{DATASETS}/*/") if not (part / IDENTITY).exists()]
