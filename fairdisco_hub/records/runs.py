"""The records under a folder, each with its outcomes."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.identity import Identities, is_unseen_namesake
from fairdisco_hub.records.leaks import is_contaminated
from fairdisco_hub.records.outcomes import Outcomes, outcomes_path, read_outcomes
from fairdisco_hub.records.result import Record, read_record

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    record: Record
    outcomes: Outcomes
    identities: Identities = field(default_factory=lambda: Identities([]))
    """Of the records that were found with it."""

    @property
    def test_set(self) -> str:
        return self.identities.of_test_set(self.record.data)

    @property
    def pool(self) -> str:
        return self.identities.of_pool(self.record.data)

    @property
    def seed(self) -> int | None:
        return self.record.training.seed if self.record.training else None

    @property
    def trained_fold(self) -> int | None:
        """For a benchmark of a model from another test set, the fold that the model was trained for."""
        origin = self.record.origin
        return origin.fold if origin and self.record.data.fold is None else None

    @property
    def trained_on(self) -> list[str]:
        """The names of the datasets that the weights learnt from; none where the record does not say."""
        record, named = self.record, self.record.settings.get("trained_on")
        names = {str(name) for name in (named if isinstance(named, list) else [named]) if name}
        if record.origin:
            return sorted(record.origin.datasets)
        if record.kind == "training":
            names |= {record.data.name, *(data.name for data in record.model.lineage.data)}
        return sorted(names)

    @property
    def external(self) -> bool:
        """Whether the test set is known to be of no dataset that the weights learnt from."""
        record = self.record
        if record.kind == "training" or not self.trained_on:
            return False
        if record.data.name in self.trained_on and is_unseen_namesake(record.data, record.overlap):
            return True
        return record.origin.external if record.origin else record.data.name not in self.trained_on


def find_runs(folders: Iterable[Path]) -> list[Run]:
    """Find every record of one test set under `folders`, with its outcomes."""
    paths = []
    for folder in folders:
        if not folder.is_dir():
            raise FairDiscoError(f"There is no folder {folder}. Give the folder that holds runs or records.")
        paths += sorted(folder.rglob("*.json"))
    records = {path: read_record(path) for path in paths if _is_record(path)}
    # A run on several datasets also has a record for each, and only those are of one test set.
    records = {path: record for path, record in records.items() if not record.datasets}
    identities = Identities(record.data for record in records.values())
    return [_with_outcomes(path, record, identities) for path, record in records.items()]


def read_runs(folders: Iterable[Path]) -> list[Run]:
    """Find the runs, and count once any weights that were scored twice in one way on one test set."""
    runs: dict[tuple[object, ...], Run] = {}
    # A run's own record comes first, since it has the probe.
    for run in sorted(find_runs(folders), key=lambda run: run.record.kind != "training"):
        record = run.record
        key: tuple[object, ...] = (
            record.name,
            record.model.weights_digest,
            record.data.protocol,
            run.test_set,
            run.seed,
            record.settings.get("threshold"),
        )
        if key in runs and _read_otherwise(runs[key].record, record):
            key += (_describe_reading(record),)
        if (first := runs.setdefault(key, run)) is not run:
            log.info("%s repeats %s, and is counted once.", run.path, first.path)
            if first.outcomes.score is None and first.record.audit.positive == record.audit.positive:
                first = replace(first, outcomes=replace(first.outcomes, score=run.outcomes.score))
            if first.outcomes.diagnosis is None:
                names, codes = run.outcomes.diagnoses, run.outcomes.diagnosis
                first = replace(first, outcomes=replace(first.outcomes, diagnoses=names, diagnosis=codes))
            if first.outcomes.no_answer is None:
                first = replace(first, outcomes=replace(first.outcomes, no_answer=run.outcomes.no_answer))
            if is_contaminated(record) and not is_contaminated(first.record):
                first = replace(first, record=first.record.model_copy(update={"overlap": record.overlap}))
            runs[key] = first
    return list(runs.values())


def _read_otherwise(first: Record, second: Record) -> bool:
    """Tell whether two benchmarks gave the same weights other labels or other preprocessing."""
    return first.kind == "benchmark" and _describe_reading(first) != _describe_reading(second)


def _describe_reading(record: Record) -> str:
    # The config of one of our runs changes as it is saved again, with the same answers.
    config = None if record.training else record.settings.get("config_digest")
    return json.dumps([config, record.settings.get("label_map") or {}], sort_keys=True)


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


def _with_outcomes(path: Path, record: Record, identities: Identities) -> Run:
    outcomes = read_outcomes(path)
    stated = record.audit.metrics["accuracy"].value if "accuracy" in record.audit.metrics else None
    counted = (outcomes.label == outcomes.prediction).mean()
    if len(outcomes) != record.audit.n or stated is None or abs(counted - stated) > 1e-4:
        raise FairDiscoError(
            f"{path} does not agree with its outcomes, which hold {len(outcomes):,} images at an accuracy "
            f"of {counted:.4f}. Score the model again."
        )
    return Run(path, record, outcomes, identities)
