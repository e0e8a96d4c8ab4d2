"""One model's three files in a benchmark: their names, whether they may be written, and if they are done."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairdisco_hub.auditing.predictions import PREDICTIONS_MARK
from fairdisco_hub.data.prepare import Prepared, digest_pictures
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import check_output, is_ours, slug
from fairdisco_hub.records.migrations import migrate_settings
from fairdisco_hub.records.outcomes import OUTCOMES_MARK, outcomes_path
from fairdisco_hub.records.result import Record, read_record

_RECORD_MARK = rb'"kind":\s*"benchmark"'
_DECISION = ("positive", "threshold", "threshold_target")
_SCORING_SETTINGS = (*_DECISION, "config_digest", "label_map", "scoring_precision", "sigmoid")


def record_path(out: Path, facts: dict[str, Any], prepared: Prepared) -> Path:
    """The name follows all that decides the figures, so that one result never replaces another."""
    data, test = facts["data"], prepared.rows[prepared.rows["split"] == "test"]
    identity = [
        facts["model"].weights_digest,
        {name: facts["settings"].get(name) for name in _SCORING_SETTINGS},
        data.model_dump(include={"name", "protocol", "fold", "split", "test_digest", "attribute", "scale"}),
        digest_pictures(test),
        test["patient"].tolist() if "patient" in test else None,
    ]
    return _named(out, facts["name"], json.dumps(identity, sort_keys=True))


def _earlier_record_path(out: Path, facts: dict[str, Any]) -> Path:
    """Where releases up to record format 2 put the result."""
    data, settings = facts["data"], facts["settings"]
    decided = [settings[name] for name in _DECISION if name in settings]
    return _named(
        out, facts["name"], facts["model"].weights_digest, data.protocol, data.test_digest, *decided
    )


def _named(out: Path, name: str, *identity: object) -> Path:
    digest = hashlib.sha256(" ".join(map(str, (name, *identity))).encode()).hexdigest()
    return out / f"{slug(name)}-{digest[:8]}.json"


def predictions_path(record: Path) -> Path:
    return record.with_suffix(".predictions.csv")


def check_outputs(record: Path, inputs: Iterable[object]) -> None:
    """A record or outcomes that are damaged past knowing are still ours, where the other of the two is."""
    inputs, marks = list(inputs), {record: _RECORD_MARK, outcomes_path(record): OUTCOMES_MARK}
    vouched = any(is_ours(path, mark) for path, mark in marks.items())
    for path, mark in marks.items():
        check_output(path, b"" if vouched else mark, inputs=inputs)
    check_output(predictions_path(record), PREDICTIONS_MARK, inputs=inputs)


def find_finished(out: Path, facts: dict[str, Any], prepared: Prepared) -> tuple[Path, Record] | None:
    """Find the record of this very work, under today's name or an earlier release's."""
    path = record_path(out, facts, prepared)
    if record := _finished(path, facts):
        return path, record
    path = _earlier_record_path(out, facts)
    if record := _finished(path, facts):
        # That name does not tell whether the intervals took rows or patients as independent.
        with predictions_path(path).open("rb") as table:
            by_patient = b"patient" in table.readline().strip().split(b",")
        if by_patient == ("patient" in prepared.rows):
            return path, record
    return None


def _finished(path: Path, facts: dict[str, Any]) -> Record | None:
    """The record of this very work, if it is there with its two companions."""
    with suppress(FairDiscoError):
        record = read_record(path)
        whole = outcomes_path(path).is_file() and predictions_path(path).is_file()
        if whole and _work(vars(record)) == _work(facts):
            return record
    return None


def _work(facts: dict[str, Any]) -> tuple[object, ...]:
    """Only what decides the figures: a field that a later release adds is no reason to score again."""
    model, data = facts["model"], facts["data"]
    return (
        (facts["name"], facts["training"], facts["overlap"], migrate_settings(facts["settings"])),
        (model.weights_digest, model.hub_id, model.revision),
        (data.name, data.digest, data.protocol, data.fold, data.split, data.sizes, data.table_rows),
    )
