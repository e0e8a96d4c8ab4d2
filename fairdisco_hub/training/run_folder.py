"""A run's folder: which files are its own, who may write to it, and the state from which it resumes."""

import json
import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import PARTIAL_SUFFIX, is_ours, may_write, write_file
from fairdisco_hub.limits import CONFIG_BYTES, check_size
from fairdisco_hub.models import storage
from fairdisco_hub.models.card_edits import is_card, is_sealed, read_card, read_edits
from fairdisco_hub.models.storage import serialise_tensors
from fairdisco_hub.records.migrations import CHANGED_DEFAULTS, Json, migrate_run
from fairdisco_hub.records.strict import Strict
from fairdisco_hub.reports.card import CARD_FILE
from fairdisco_hub.tables import read_table, spreadsheet_text

log = logging.getLogger(__name__)


IDENTITY = "run.json"
CHECKPOINT = "checkpoint.safetensors"
RUN_RECORD = "result.json"
MODEL = "model"
DATASETS = "datasets"

# Any one of these, beside a run.json, shows that a folder is a run, even if the others are damaged.
_PROOFS = {RUN_RECORD: rb'"weights_digest"', CHECKPOINT: rb'"kept_epoch"', IDENTITY: rb'"data_digest"'}
_RESULTS = {
    RUN_RECORD: _PROOFS[RUN_RECORD],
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


def find_in_the_way(folder: Path, datasets: list[str]) -> list[Path]:
    """Find what is not a run's own, and lies where a run on `datasets` (their folders' names) writes."""
    if not is_run(folder):
        names = dict.fromkeys([*_PROOFS, *_RESULTS, *_COMMON_NAMES, MODEL])
        names |= {f"{DATASETS}/{dataset}/{name}": None for dataset in datasets for name in _RESULTS}
        return [folder / name for name in names if (folder / name).exists()]
    marks = _COMMON_NAMES | {f"{MODEL}/{storage.CONFIG}": rb'"fairdisco":'}
    marks |= {f"{DATASETS}/{dataset}/{name}": mark for dataset in datasets for name, mark in _RESULTS.items()}
    return [folder / name for name, mark in marks.items() if not may_write(folder / name, mark)]


def list_run_files(folder: Path) -> list[Path]:
    """List a run's files, but for its run.json.

    The record comes first: once it is gone, a half-cleared run cannot pass for a finished one.
    """
    paths = [folder / name for name in (RUN_RECORD, "result.outcomes", CHECKPOINT, *_COMMON_NAMES)]
    paths += [folder / MODEL / name for name in (*storage.ATTACHMENTS, *_NETWORK) if name != CARD_FILE]
    if _is_unedited_card(card := folder / MODEL / CARD_FILE):
        paths.append(card)
    for part in _list_dataset_folders(folder):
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


def find_leftovers(folder: Path) -> list[Path]:
    """Find the scratch files of writes that a kill cut short."""
    places = [folder, folder / MODEL, (folder / MODEL / storage.HEADS).parent, *_list_dataset_folders(folder)]
    return [path for place in places for path in place.glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}")]


def _list_dataset_folders(folder: Path) -> list[Path]:
    """List them, except one that is a run of its own."""
    return [part for part in folder.glob(f"{DATASETS}/*/") if not (part / IDENTITY).exists()]


RUN_FORMAT = 2
"""Format 1 has the same fields. Its rows were chosen by other rules, so they are read from its split.csv."""
SPLIT = "split.csv"


class ResumeError(FairDiscoError):
    """The run in a folder cannot go on. How to start it again depends on the command that asked."""

    def __str__(self) -> str:
        return self.advise("give --overwrite")

    def advise(self, remedy: str = "delete that run's folder") -> str:
        return f"{self.args[0]} To start it again, {remedy}."


@dataclass
class ResumeState:
    """What the finished epochs have left."""

    history: list[dict[str, Any]] = field(default_factory=list)
    kept_epoch: int = 0
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    def snapshot(self) -> "ResumeState":
        """Make a copy on the CPU, which the next epoch cannot change while it is written."""
        tensors = {
            part: {name: tensor.detach().to("cpu", copy=True) for name, tensor in held.items()}
            for part, held in self.tensors.items()
        }
        return ResumeState(list(self.history), self.kept_epoch, tensors)


class _RunIdentity(Strict):
    format: int = RUN_FORMAT
    settings: dict[str, Any]
    data_digest: str

    @classmethod
    def migrate(cls, stored: Json) -> Json:
        return migrate_run(stored)


@dataclass(frozen=True)
class EarlierRun:
    """How an earlier release chose a run's rows, which the run keeps when it is resumed."""

    settings: dict[str, Any]
    split: pd.Series | None
    """Each id's split. None if the run has no split.csv."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def is_finished(self) -> bool:
        network = [self.path / MODEL / name for name in _NETWORK]
        return all(path.is_file() for path in (self.path / RUN_RECORD, *network))

    def check_free(
        self,
        *,
        resume: bool,
        overwrite: bool,
        inputs: Iterable[object] = (),
        parent: object = None,
        datasets: Iterable[str] = (),
    ) -> None:
        """Refuse a run that would cost the user a file.

        `inputs` are the arguments that may name files, `parent` is the model that the run starts from, and
        `datasets` are the names of the folders that it will write under `datasets/`.
        """
        if resume and overwrite:
            raise FairDiscoError("--resume and --overwrite contradict each other. Give one.")
        if self.path.is_file():
            raise FairDiscoError(f"{self.path} is a file. Give a folder for --out.")
        holds_run = is_run(self.path)
        for path in find_in_the_way(self.path, list(datasets)):
            if holds_run:
                raise FairDiscoError(
                    f"{path} is not the run's own, and would be replaced. Move it, or choose another --out."
                )
            raise FairDiscoError(
                f"{self.path} is not a run, and its {path.relative_to(self.path)} would be replaced. "
                "Choose another --out."
            )
        if holds_run and not (resume or overwrite):
            raise FairDiscoError(
                f"{self.path} already holds a run. Choose another --out, go on with it with --resume, "
                "or replace it with --overwrite."
            )
        if holds_run and overwrite:
            lost = _pick_among(inputs, [self.path / IDENTITY, *list_run_files(self.path)])
            for source in lost + _pick_among([parent], [self.path, self.path / MODEL]):
                raise FairDiscoError(
                    f"{source} is an input, and --overwrite would remove it. Copy it elsewhere, "
                    "or choose another --out."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the operating system's lock, which a kill releases."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout as error:
            raise FairDiscoError(
                f"Another run is using {self.path}. Wait for it, or choose another --out."
            ) from error
        with lock:
            for leftover in find_leftovers(self.path):
                leftover.unlink()
            yield

    def begin(self, settings: dict[str, Any], data_digest: str, *, overwrite: bool) -> None:
        """Start a run, or make sure that the one that is here is the same."""
        if overwrite or not (self.path / IDENTITY).exists():
            self.clear()
            identity = _RunIdentity(settings=settings, data_digest=data_digest)
            write_file(self.path / IDENTITY, identity.model_dump_json(indent=1) + "\n")
            return
        self.check_same(settings, data_digest)
        if (self.path / RUN_RECORD).exists() and not self.is_finished():
            log.warning("The model of %s is gone, so the run is trained again.", self.path)
            self.clear()

    def clear(self) -> None:
        for path in list_run_files(self.path):
            path.unlink()
            with suppress(OSError):  # A folder that holds anything else stays.
                for folder in path.relative_to(self.path).parents[:-1]:
                    (self.path / folder).rmdir()

    def _read_identity(self) -> _RunIdentity:
        path = self.path / IDENTITY
        check_size(path, CONFIG_BYTES, "run description")
        try:
            return _RunIdentity.read_versioned(path.read_bytes(), path, "Copy it again.")
        except FairDiscoError as error:
            raise ResumeError(str(error)) from error

    def earlier_run(self) -> EarlierRun | None:
        """Read this run's rows and the settings whose defaults changed, if an earlier release began it."""
        if not is_run(self.path) or (identity := self._read_identity()).format == RUN_FORMAT:
            return None
        settings = {name: identity.settings[name] for name in CHANGED_DEFAULTS}
        if not (self.path / SPLIT).is_file():
            return EarlierRun(settings, None)
        table = read_table(self.path / SPLIT)
        return EarlierRun(settings, table.text("split").set_axis(table.ids("id")))

    def check_same(self, settings: dict[str, Any], data_digest: str) -> None:
        identity = self._read_identity()
        patient_columns = identity.settings.get("patient_column"), settings.get("patient_column")
        if identity.format == 1 and patient_columns == (None, "none"):
            # A table that such a run read with no question may now need this answer.
            settings = settings | {"patient_column": None}
        changes = [
            f"{name} was {value!r} and is now {settings.get(name)!r}"
            for name, value in identity.settings.items()
            if value != settings.get(name)
        ]
        if identity.data_digest != data_digest and not changes:
            changes.append("the data has changed (its rows, labels, groups, split or image files)")
        if changes:
            raise ResumeError(
                f"Cannot resume {self.path}: {'; '.join(changes)}. Put that back, or choose another --out."
            )

    def write_split(self, prepared: Prepared) -> None:
        table = prepared.rows[["id", "split"]].map(spreadsheet_text)
        write_file(self.path / SPLIT, table.to_csv(index=False, lineterminator="\n"))

    def save(self, checkpoint: ResumeState) -> None:
        """Write one file, replaced whole, so that a kill leaves either this epoch or the one before."""
        flat = {
            f"{part}/{name}": value
            for part, held in checkpoint.tensors.items()
            for name, value in held.items()
        }
        notes = {"history": json.dumps(checkpoint.history), "kept_epoch": str(checkpoint.kept_epoch)}
        notes["checksum"] = _checksum(flat, notes)
        write_file(self.path / CHECKPOINT, serialise_tensors(flat, notes))

    def load(self) -> ResumeState:
        path = self.path / CHECKPOINT
        if not path.exists():
            return ResumeState()
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                flat = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
                notes = dict(file.metadata())
            # The first release wrote no checksum.
            if set(notes) != {"history", "kept_epoch"} and notes.pop("checksum") != _checksum(flat, notes):
                raise ValueError("its checksum does not match")
            for key, tensor in flat.items():
                part, name = key.split("/", 1)
                tensors[part][name] = tensor
            return ResumeState(json.loads(notes["history"]), int(notes["kept_epoch"]), tensors)
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise FairDiscoError(
                f"{path} is damaged ({error}). Delete it to start this run again."
            ) from error


def _checksum(tensors: dict[str, Tensor], notes: dict[str, str]) -> str:
    total = zlib.crc32(json.dumps(notes, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), total)
        total = zlib.crc32(
            tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data, total
        )
    return f"{total:08x}"


def _pick_among(sources: Iterable[object], paths: list[Path]) -> list[object]:
    """Pick those of `sources` that name one of `paths`."""
    real = {os.path.realpath(path) for path in paths}
    return [
        source
        for source in sources
        if isinstance(source, str | os.PathLike) and os.path.realpath(os.path.expanduser(source)) in real  # noqa: PTH111
    ]
