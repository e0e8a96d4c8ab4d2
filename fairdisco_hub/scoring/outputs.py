"""One model's three files in a benchmark: their names, whether they may be written, and if they are done."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairdisco_hub.auditing.predictions import PREDICTIONS_MARK
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import check_output, is_ours, slug
from fairdisco_hub.records.migrations import migrate_settings
from fairdisco_hub.records.outcomes import OUTCOMES_MARK, outcomes_path
from fairdisco_hub.records.result import Record, read_record

_RECORD_MARK = rb'"kind":\s*"benchmark"'


def record_path(out: Path, name: str, *identity: object) -> Path:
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


def finished(path: Path, facts: dict[str, Any]) -> Record | None:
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
