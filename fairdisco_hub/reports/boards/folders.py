"""A saved model's folder tells a board, without torch, how to load it and at what point it decides."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import is_ours
from fairdisco_hub.records.later_tests import LATER_TESTS, LaterTest, LaterTests
from fairdisco_hub.records.model import Spec
from fairdisco_hub.records.operating_point import OperatingPoint, read_operating_point
from fairdisco_hub.records.result import read_record

log = logging.getLogger(__name__)

PACKAGED = Path(__file__).resolve().parents[2] / "weights"
_CONFIG, _RECORD = "config.json", "fairdisco/result.json"
_WEIGHTS = ("model.safetensors", "fairdisco/adapted.safetensors")
_OURS = rb'"fairdisco":\s*\{'
_REMEDY = "Copy the model again."


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    source: str
    """What `from_pretrained` takes."""
    spec: Spec
    digest: str
    point: OperatingPoint | None
    later_tests: list[LaterTest]
    name: str | None = None
    """What users know it by, where that is not its entry's name."""
    address: str | None = None
    """A link to it, from the site's first page."""
    recommended: bool = False

    @property
    def loading(self) -> str:
        return f"FairDisCo.from_pretrained({json.dumps(self.source, ensure_ascii=False)})"


def find_folders(results: Path) -> list[ModelFolder]:
    """Find the package's models and those under `results`. A page gets a placeholder for an absolute path."""
    shown = Path("RESULTS") if results.is_absolute() else results
    return [*_find_named(PACKAGED), *_read_folders(results, shown)]


def find_shipped(checkout: Path, address: str) -> list[ModelFolder]:
    """Find a checkout's models, whose cards lie under `address`. The package's own is the recommended one."""
    named = [replace(one, recommended=True) for one in _find_named(checkout / "fairdisco_hub/weights")]
    return [
        replace(one, name=one.path.name, address=f"{address}/{quote(one.path.name)}")
        for one in (*named, *_read_folders(checkout / "model_cards", Path("model_cards")))
    ]


def _find_named(weights: Path) -> list[ModelFolder]:
    return [replace(one, name=one.source) for one in _read_folders(weights, Path())]


def _read_folders(root: Path, shown: Path) -> Iterator[ModelFolder]:
    for folder in (config.parent for config in sorted(root.rglob(_CONFIG)) if is_ours(config, _OURS)):
        try:
            if found := _read_folder(folder, (shown / folder.relative_to(root)).as_posix()):
                yield found
        except (FairDiscoError, ValueError, TypeError, KeyError) as error:
            log.warning("The model in %s is damaged, so the board shows only its results. %s", folder, error)


def _read_folder(folder: Path, source: str) -> ModelFolder | None:
    """Give None for a folder that has no weights, or nothing that ties them to a result."""
    if not any((folder / name).is_file() for name in _WEIGHTS):
        return None
    limits.check_size(folder / _CONFIG, limits.CONFIG_BYTES, "model config")
    config = json.loads((folder / _CONFIG).read_bytes())
    fields = config["fairdisco"] | {"label_names": config.get("label_names")}
    spec = Spec.read_versioned(fields, folder / _CONFIG, _REMEDY)
    if (folder / _RECORD).is_file():
        digest = read_record(folder / _RECORD).model.weights_digest
    elif spec.member_digests and spec.lineage.stages:
        digest = spec.lineage.stages[-1].weights_digest
    else:
        return None
    point = read_operating_point(folder, digest)
    return ModelFolder(folder, source, spec, digest, point, _read_later_tests(folder, digest))


def _read_later_tests(folder: Path, digest: str) -> list[LaterTest]:
    if not (folder / LATER_TESTS).is_file():
        return []
    tests = LaterTests.read_file(folder / LATER_TESTS, "list of later tests", _REMEDY)
    return tests.results if tests.weights_digest == digest else []
