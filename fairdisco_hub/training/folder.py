"""A run's folder: who may write to it, and the state from which it resumes."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import PARTIAL_SUFFIX, write_file
from fairdisco_hub.limits import CONFIG_BYTES, check_size
from fairdisco_hub.models.storage import tensor_bytes
from fairdisco_hub.records.settings import with_defaults
from fairdisco_hub.tables import spreadsheet_text

RUN_FORMAT = 1

IDENTITY = "run.json"
CHECKPOINT = "checkpoint.safetensors"
RECORD = "result.json"
# The record comes first: once it is gone, a half-cleared run cannot pass for a finished one.
_CONTENTS = (
    *(RECORD, "result.outcomes*", CHECKPOINT, "model", "logs", "split.csv", "predictions.csv"),
    *("history.csv", "history.png", IDENTITY),
)


@dataclass
class ResumeState:
    """What the finished epochs have left."""

    history: list[dict[str, Any]] = field(default_factory=list)
    kept_epoch: int = 0
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _contents(self) -> list[Path]:
        return [found for pattern in _CONTENTS for found in self.path.glob(pattern)]

    def check_free(self, *, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise FairDiscoError("--resume and --overwrite contradict each other. Give one.")
        if self.path.is_file():
            raise FairDiscoError(f"{self.path} is a file. Give a folder for --out.")
        found = self._contents()
        if found and not (self.path / IDENTITY).exists():
            raise FairDiscoError(
                f"{self.path} is not a run, and its {found[0].name} would be replaced. Choose another --out."
            )
        if found and not (resume or overwrite):
            raise FairDiscoError(
                f"{self.path} already holds a run. Choose another --out, go on with it with --resume, "
                "or replace it with --overwrite."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system's lock, which a kill releases."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock", timeout=0).acquire()
        except Timeout as error:
            raise FairDiscoError(
                f"Another run is using {self.path}. Wait for it, or choose another --out."
            ) from error
        with lock:
            for leftover in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield

    def begin(self, settings: dict[str, Any], data_digest: str, *, overwrite: bool) -> None:
        """Start a run, or make sure that the one that is here is the same."""
        if overwrite:
            for path in self._contents():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        if (self.path / IDENTITY).exists():
            self.check_same(settings, data_digest)
        else:
            identity = {"format": RUN_FORMAT, "settings": settings, "data_digest": data_digest}
            write_file(self.path / IDENTITY, json.dumps(identity, indent=1) + "\n")

    def check_same(self, settings: dict[str, Any], data_digest: str) -> None:
        path = self.path / IDENTITY
        check_size(path, CONFIG_BYTES, "run description")
        try:
            identity = json.loads(path.read_bytes())
            found_format, before, digest_before = (
                identity[key] for key in ("format", "settings", "data_digest")
            )
        except (ValueError, KeyError, TypeError) as error:
            raise FairDiscoError(f"{path} is damaged. Start again with --overwrite.") from error
        if found_format != RUN_FORMAT:
            raise FairDiscoError(f"{self.path} has run format {found_format!r}. Upgrade fairdisco-hub.")
        changes = [
            f"{name} was {value!r} and is now {settings.get(name)!r}"
            for name, value in with_defaults(before).items()
            if value != settings.get(name)
        ]
        if digest_before != data_digest and not changes:
            changes.append("the data has changed (its rows, labels, groups, split or image files)")
        if changes:
            raise FairDiscoError(
                f"Cannot resume {self.path}: {'; '.join(changes)}. "
                "Put that back, choose another --out, or start again with --overwrite."
            )

    def write_split(self, prepared: Prepared) -> None:
        table = prepared.rows[["id", "split"]].map(spreadsheet_text)
        write_file(self.path / "split.csv", table.to_csv(index=False, lineterminator="\n"))

    def save(self, checkpoint: ResumeState) -> None:
        """One file, replaced whole, so that a kill leaves either this epoch or the one before."""
        flat = {
            f"{part}/{name}": value
            for part, held in checkpoint.tensors.items()
            for name, value in held.items()
        }
        notes = {"history": json.dumps(checkpoint.history), "kept_epoch": str(checkpoint.kept_epoch)}
        write_file(self.path / CHECKPOINT, tensor_bytes(flat, notes))

    def load(self) -> ResumeState:
        path = self.path / CHECKPOINT
        if not path.exists():
            return ResumeState()
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    part, name = key.split("/", 1)
                    tensors[part][name] = file.get_tensor(key).clone()
                notes = file.metadata()
            return ResumeState(json.loads(notes["history"]), int(notes["kept_epoch"]), tensors)
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise FairDiscoError(
                f"{path} is damaged ({error}). Delete it to start this run again."
            ) from error
