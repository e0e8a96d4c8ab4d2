"""Score checkpoints on one test set, one at a time, and write a record for each."""

import gc
import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import JsonValue, ValidationError

from fairdisco_hub.auditing.predictions import write_predictions
from fairdisco_hub.auditing.single import audit_scored
from fairdisco_hub.data.hashes import count_overlap
from fairdisco_hub.data.prepare import Prepared, prepare
from fairdisco_hub.errors import FairDiscoError, cause_of, invalid
from fairdisco_hub.files import slug
from fairdisco_hub.models.precision import autocast, best_device
from fairdisco_hub.progress import progress
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.records.outcomes import outcomes_path, write_outcomes
from fairdisco_hub.records.result import Overlap, Record, library_versions, read_record, write_record
from fairdisco_hub.scoring.checkpoints import Checkpoint, load_checkpoint, parse_address, tagged_models
from fairdisco_hub.scoring.labels import Matching, match_labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BenchmarkResult:
    """What became of one checkpoint: its record and the record's path, or the cause of its failure."""

    model: str
    record: Record | None = None
    path: Path | None = None
    reused: bool = False
    error: str | None = None


@dataclass(frozen=True)
class _Job:
    data: Any
    options: DataOptions
    out: Path
    name: str | None
    label_map: Mapping[str, str]
    precision: str
    batch_size: int


class _CheckpointError(Exception):
    """A fault of one checkpoint, which must not stop the others. A fault of the data does stop them."""


def run_benchmark(
    models: str | Path | Iterable[str | Path] = (),
    *,
    data: Any,
    out: str | Path,
    from_hub: bool = False,
    name: str | None = None,
    label_map: Mapping[str, str] | None = None,
    precision: str = "fp32",
    batch_size: int = 32,
    **data_options: Any,
) -> list[BenchmarkResult]:
    """Score each model on the test split, and write its record, outcomes and predictions into `out`.

    Args:
        models: Folders, runs, entry files, or Hub ids with an optional `@revision`.
        from_hub: Also score every model on the Hub that carries our tag.
        name: One name for all the models, so that a board pools their folds and seeds.
        label_map: From a model's label to a class of the data, where the names differ.
        data_options: `protocol`, `fold`, `split` and the others that `load_dataset` takes.
    """
    try:
        options = DataOptions(**data_options)
    except ValidationError as error:
        raise invalid("A data option", error) from error
    autocast(best_device(), precision)  # Refuses an unknown precision before any work.
    if batch_size < 1:
        raise FairDiscoError("The batch size must be at least 1.")
    given = [models] if isinstance(models, str | Path) else list(models)
    given = list(dict.fromkeys([*given, *(tagged_models() if from_hub else [])]))
    if not given:
        remedy = (
            "The Hub shows none with our tag."
            if from_hub
            else "Name a folder or a Hub id, or use --from-hub."
        )
        raise FairDiscoError(f"There is no model to score. {remedy}")
    Path(out).mkdir(parents=True, exist_ok=True)

    job = _Job(data, options, Path(out), name, label_map or {}, precision, batch_size)
    results: list[BenchmarkResult] = []
    with _data_reported_once():
        for model in given:
            if results and results[-1].record:
                gc.collect()  # A network may hold cycles, and must go before the next one loads.
            try:
                results.append(_score(model, job))
            except _CheckpointError as failure:
                log.warning("%s was not scored. %s", model, failure)
                results.append(BenchmarkResult(str(model), error=str(failure)))
    return results


@contextmanager
def _data_reported_once() -> Iterator[None]:
    """The data is framed anew for each model, and has the same things to say each time."""
    data_log, said = logging.getLogger(prepare.__module__), set()

    def is_new(line: logging.LogRecord) -> bool:
        new = line.getMessage() not in said
        said.add(line.getMessage())
        return new

    data_log.addFilter(is_new)
    try:
        yield
    finally:
        data_log.removeFilter(is_new)


@contextmanager
def _blaming_the_checkpoint() -> Iterator[None]:
    try:
        yield
    except FairDiscoError as error:
        raise _CheckpointError(str(error)) from error
    except Exception as error:  # A stranger's config can make its library raise anything.
        cause = cause_of(error)
        raise _CheckpointError(
            f"It is damaged or unsupported ({type(error).__name__}: {cause}). Copy or download it again."
        ) from error


def _score(model: str | Path, job: _Job) -> BenchmarkResult:
    with _blaming_the_checkpoint():
        address = parse_address(model)
        checkpoint = load_checkpoint(address)
    prepared = prepare(job.data, job.options, checkpoint.classifier.framing)
    with _blaming_the_checkpoint():
        label_map = {**address.label_map, **job.label_map}
        matching = match_labels(
            checkpoint.classifier.label_names, prepared.classes, label_map, prepared.taxonomy
        )
        overlap = Overlap(images=count_overlap(checkpoint.hashes, prepared)) if checkpoint.hashes else None

    name, info = job.name or checkpoint.name, prepared.info
    identity = f"{name} {checkpoint.info.weights_digest} {info.protocol} {info.test_digest}"
    path = job.out / f"{slug(name)}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}.json"
    facts: dict[str, Any] = {
        "kind": "benchmark",
        "name": name,
        "model": checkpoint.info,
        "data": info,
        "training": checkpoint.record.training if checkpoint.record else None,
        "settings": _settings(checkpoint, matching, job.precision),
        "overlap": overlap,
    }
    if overlap and overlap.images:
        log.warning("%s trained on %s of these test images, so it gets no rank.", name, f"{overlap.images:,}")
    if finished := _finished(path, facts):
        log.info("%s is already scored in %s.", name, path)
        return BenchmarkResult(str(model), finished, path, reused=True)

    log.info("Scoring %s on %s test images.", name, f"{info.sizes['test']:,}")
    if matching.renamed:
        log.info("%s of its labels count toward a class of another name.", len(matching.renamed))
    with _blaming_the_checkpoint():
        probabilities = matching.merge(score_test_split(checkpoint, prepared, job.precision, job.batch_size))
    rows = prepared.rows[prepared.rows["split"] == "test"]
    figures, predictions = audit_scored(rows, probabilities, matching.classes)
    record = Record(**facts, audit=figures, versions=library_versions())
    # The record goes first and comes last, so that a kill leaves none beside other outcomes.
    path.unlink(missing_ok=True)
    write_predictions(_predictions_path(path), rows, probabilities, matching.classes)
    scores = probabilities[:, matching.classes.index(figures.positive)] if figures.positive else None
    write_outcomes(path, rows, predictions, matching.classes, prepared.groups, scores)
    write_record(record, path)
    return BenchmarkResult(str(model), record, path)


def score_test_split(
    checkpoint: Checkpoint, prepared: Prepared, precision: str, batch_size: int
) -> np.ndarray:
    """Probabilities [test rows, the model's labels], from the cache."""
    checkpoint.net.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    positions = np.flatnonzero(prepared.rows["split"] == "test")
    groups = prepared.rows["group"].to_numpy()
    batches = []
    with progress(checkpoint.name, len(positions)) as advance:
        for start in range(0, len(positions), batch_size):
            batch = positions[start : start + batch_size]
            batches.append(
                checkpoint.classifier.probabilities(prepared.read(batch), list(groups[batch]), precision)
            )
            advance(len(batch))
    probabilities = np.concatenate(batches)
    if not np.isfinite(probabilities).all():
        raise FairDiscoError("Its outputs are not finite. Check its weights, or use --precision fp32.")
    return probabilities


def _settings(checkpoint: Checkpoint, matching: Matching, precision: str) -> dict[str, JsonValue]:
    """How it was trained, where it says, and how it is scored here."""
    trained = checkpoint.record
    settings = {**trained.settings, "trained_on": trained.data.name} if trained else {}
    return settings | {
        "config_digest": checkpoint.config_digest[:16],
        "label_map": dict(matching.renamed),
        "scoring_precision": precision,
    }


def _predictions_path(record_path: Path) -> Path:
    return record_path.with_suffix(".predictions.csv")


def _finished(path: Path, facts: dict[str, Any]) -> Record | None:
    """The record of this very work, if it is there with its two companions."""
    with suppress(FairDiscoError):
        record = read_record(path)
        same = all(getattr(record, field) == value for field, value in facts.items())
        if same and outcomes_path(path).is_file() and _predictions_path(path).is_file():
            return record
    return None
