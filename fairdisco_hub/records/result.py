"""The versioned result record that a run or a benchmark writes, and cards and boards read."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from fairdisco_hub.files import write_file
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.migrations import Json, migrate_record
from fairdisco_hub.records.model import Lineage
from fairdisco_hub.records.robustness import Robustness
from fairdisco_hub.records.strict import Strict


class Origin(Strict):
    name: str
    """The training record's name, whatever the benchmark called the model."""
    datasets: list[str]
    """The names of all that these weights were trained on, an ancestor's data included."""
    protocol: str
    fold: int | None = None
    """With the seed, it tells apart the models of one name that are scored on one test set."""
    external: bool
    """The data shares no image with `datasets` that the hashes can find. Public data, or data that the
    hashes cannot vouch for, also has none of their names."""


RECORD_FORMAT = 3
"""Later formats add fields, whose defaults say what the earlier ones meant."""


class ModelInfo(Strict):
    library: Literal["fairdisco", "timm", "transformers", "onnx", "function"] = "fairdisco"
    method: str | None = None
    method_description: str | None = None
    """What the method does, in one line."""
    backbone: str
    pretrained_from: str | None = None
    """The Hub id of the weights that training began with; None for random weights or when unknown."""
    backbone_licence: str | None = None
    parameters: int | None
    """None for a function."""
    weights_digest: str
    """For a function, whose weights cannot be seen, a digest of its name."""
    needs_group: bool = False
    lineage: Lineage = Lineage()
    """The trainings that the weights had been through before this record's."""
    hub_id: str | None = None
    revision: str | None = None


class TrainingInfo(Strict):
    seed: int
    recipe: str
    command: str
    """Reproduces the run, with placeholders for local paths."""
    selected_on: Literal["validation", "test", "last epoch"]
    kept_epoch: int
    augmentation: bool
    precision: str
    device: str
    processes: int
    seconds: float
    images_per_second: float


class Probe(Strict):
    """How well the group can be read from z within each class: balanced accuracy, or None with a reason."""

    linear: float | None = None
    nonlinear: float | None = None
    chance: float | None = None
    reason: str | None = None


class Overlap(Strict):
    """How many test images the model trained on."""

    images: int
    """Those that are in the figures, which are then too good."""
    left_out: int = 0
    """Those that were left out of the figures."""


class DatasetResult(Strict):
    """One of several datasets that a run trained on, with the audit of its own test rows."""

    data: DataInfo
    audit: Audit


class Record(Strict):
    format: int = RECORD_FORMAT
    resumed_from_epoch: int | None = None
    kind: Literal["training", "benchmark"]
    name: str
    """Records that share a name on a board are one entry: its folds are pooled and its seeds averaged."""
    model: ModelInfo
    data: DataInfo
    training: TrainingInfo | None = None
    """For a benchmark record, how the checkpoint was trained, where it says."""
    settings: dict[str, JsonValue] = {}
    find_duplicates: bool | None = None
    """Whether a benchmark kept copies on one side of its split. `settings` tells of the training."""
    overlap: Overlap | None = None
    """None is unknown."""
    probe: Probe | None = None
    audit: Audit
    datasets: list[DatasetResult] = []
    """Each apart, where a run trained on several."""
    origin: Origin | None = None
    robustness: Robustness | None = None
    notes: list[str] = []
    """Sentences on how this model met this test set, such as a class map or absent classes."""
    versions: dict[str, str]

    @classmethod
    def migrate(cls, stored: Json) -> Json:
        return migrate_record(stored) | {"format": RECORD_FORMAT}


def read_library_versions() -> dict[str, str]:
    names = ("fairdisco-hub", "torch", "timm", "accelerate", "datasets", "numpy", "pillow")
    return {"python": platform.python_version()} | {name: version(name) for name in names}


def serialise_record(record: Record) -> str:
    omitted = {"resumed_from_epoch"} if record.resumed_from_epoch is None else None
    return record.model_dump_json(indent=1, exclude=omitted) + "\n"


def write_record(record: Record, path: Path) -> None:
    write_file(path, serialise_record(record))


def read_record(path: Path) -> Record:
    return Record.read_file(path, "result record", "Check that it is a result record, or copy it again.")
