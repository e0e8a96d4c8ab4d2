"""The records under a folder, each with its outcomes."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.outcomes import Outcomes, outcomes_path, read_outcomes
from fairdisco_hub.records.result import Record, read_record

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    record: Record
    outcomes: Outcomes

    @property
    def seed(self) -> int | None:
        return self.record.training.seed if self.record.training else None


def read_runs(results: Path) -> list[Run]:
    """Every record under `results`, with its outcomes. Weights scored twice on one test set count once."""
    if not results.is_dir():
        raise FairDiscoError(f"There is no folder {results}. Give the folder that holds runs or records.")
    found = [_read_run(path) for path in sorted(results.rglob("*.json")) if _is_record(path)]
    runs: dict[tuple[object, ...], Run] = {}
    # A run's own record comes first, since it has the probe.
    for run in sorted(found, key=lambda run: run.record.kind != "training"):
        record = run.record
        key = (
            record.name,
            record.model.weights_digest,
            record.data.protocol,
            record.data.test_digest,
            run.seed,
        )
        if runs.setdefault(key, run) is not run:
            log.info("%s repeats %s, and is counted once.", run.path, runs[key].path)
    return list(runs.values())


def _is_record(path: Path) -> bool:
    if outcomes_path(path).is_file():
        return True
    in_a_saved_model = path.parent.name == "fairdisco" and (path.parent.parent / "config.json").is_file()
    if in_a_saved_model or not path.is_file() or path.stat().st_size > limits.RECORD_BYTES:
        return False
    try:
        contents = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        log.warning("%s is not valid JSON, and is left out.", path)
        return False
    return isinstance(contents, dict) and "audit" in contents


def _read_run(path: Path) -> Run:
    record, outcomes = read_record(path), read_outcomes(path)
    stated = record.audit.metrics["accuracy"].value if "accuracy" in record.audit.metrics else None
    counted = (outcomes.label == outcomes.prediction).mean()
    if len(outcomes) != record.audit.n or stated is None or abs(counted - stated) > 1e-4:
        raise FairDiscoError(
            f"{path} does not agree with its outcomes, which hold {len(outcomes):,} images at an accuracy "
            f"of {counted:.4f}. Score the model again."
        )
    return Run(path, record, outcomes)
