"""Score models on one test set, one at a time, and write a record for each."""

import gc
import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import JsonValue

from fairdisco_hub.auditing.subsets import measure_performances
from fairdisco_hub.data.dataset import Prepared, digest_pictures
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import check_output, is_ours, slug
from fairdisco_hub.models import storage
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.precision import precision_used
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_runs import read_predictions
from fairdisco_hub.predictions.own_table import PREDICTIONS_MARK
from fairdisco_hub.records.migrations import migrate_settings
from fairdisco_hub.records.operating_point import Level, OperatingPoint
from fairdisco_hub.records.outcomes import OUTCOMES_MARK, outcomes_path
from fairdisco_hub.records.result import Overlap, Record, read_library_versions, read_record, write_record
from fairdisco_hub.scoring import labels, unseen
from fairdisco_hub.scoring.checkpoint import (
    Checkpoint,
    CheckpointError,
    blaming_the_checkpoint,
    describe_exposure,
    describe_origin,
    is_onnx,
    list_tagged_models,
    list_training_data,
    load_checkpoint,
    load_onnx,
    name_function,
    wrap_function,
)
from fairdisco_hub.scoring.foreign.function import Function, FunctionClassifier
from fairdisco_hub.scoring.foreign.onnx_file import OnnxClassifier
from fairdisco_hub.scoring.foreign.onnx_inputs import Numbers, OnnxOptions
from fairdisco_hub.scoring.inference import Compute, learn_classes, score_split
from fairdisco_hub.scoring.labels import STORED, Rule, parse_threshold
from fairdisco_hub.scoring.levels import decide_at
from fairdisco_hub.scoring.own_split import ModelData
from fairdisco_hub.scoring.results import gather_probabilities, write_test_results
from fairdisco_hub.scoring.robustness import (
    DEFAULT_SAMPLE,
    Tested,
    check_sample,
    find_missable_class,
    measure_robustness,
)

log = logging.getLogger(__name__)


Model = str | Path | Function

_RECORD_MARK = rb'"kind":\s*"benchmark"'
_DECISION = ("positive", "threshold", "threshold_target")
_SCORING_SETTINGS = (*_DECISION, "config_digest", "label_map", "scoring_precision", "sigmoid")


def name_record(out: Path, fields: dict[str, Any], prepared: Prepared) -> Path:
    """Name the record by all that decides the figures, so that one result never replaces another."""
    data, test = fields["data"], prepared.rows[prepared.rows["split"] == "test"]
    identity = [
        fields["model"].weights_digest,
        {name: fields["settings"].get(name) for name in _SCORING_SETTINGS}
        | {name: value for name, value in fields["settings"].items() if name == "melanoma_threshold"},
        data.model_dump(include={"name", "protocol", "fold", "split", "test_digest", "attribute", "scale"}),
        digest_pictures(test),
        test["patient"].tolist() if "patient" in test else None,
    ]
    return _name_file(out, fields["name"], json.dumps(identity, sort_keys=True))


def _name_earlier_record(out: Path, fields: dict[str, Any]) -> Path:
    """Find where releases up to record format 2 put the result."""
    data, settings = fields["data"], fields["settings"]
    decided = [settings[name] for name in _DECISION if name in settings]
    return _name_file(
        out, fields["name"], fields["model"].weights_digest, data.protocol, data.test_digest, *decided
    )


def _name_file(out: Path, name: str, *identity: object) -> Path:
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


def find_same_work(out: Path, fields: dict[str, Any], prepared: Prepared) -> tuple[Path, Record] | None:
    """Find the record of this very work, under today's name or an earlier release's."""
    path = name_record(out, fields, prepared)
    if record := _read_same_work(path, fields):
        return path, record
    path = _name_earlier_record(out, fields)
    if record := _read_same_work(path, fields):
        # That name does not tell whether the intervals took rows or patients as independent.
        with predictions_path(path).open("rb") as table:
            by_patient = b"patient" in table.readline().strip().split(b",")
        if by_patient == ("patient" in prepared.rows):
            return path, record
    return None


def _read_same_work(path: Path, fields: dict[str, Any]) -> Record | None:
    """Read the record of this very work, if it is there with its two companions."""
    with suppress(FairDiscoError):
        record = read_record(path)
        whole = outcomes_path(path).is_file() and predictions_path(path).is_file()
        if whole and _identify_work(vars(record)) == _identify_work(fields):
            return record
    return None


def _identify_work(fields: dict[str, Any]) -> tuple[object, ...]:
    """Pick what decides the figures: a field that a later release adds is no reason to score again."""
    model, data = fields["model"], fields["data"]
    return (
        (fields["name"], fields["training"], fields["overlap"], migrate_settings(fields["settings"])),
        (model.weights_digest, model.hub_id, model.revision),
        (data.name, data.digest, data.protocol, data.fold, data.split, data.sizes, data.table_rows),
    )


@dataclass(frozen=True)
class BenchmarkResult:
    """What became of one model: its record and the record's path, or the cause of its failure."""

    model: str
    record: Record | None = None
    path: Path | None = None
    reused: bool = False
    error: str | None = None


@dataclass(frozen=True)
class _Job:
    data: ModelData
    out: Path
    name: str | None
    label_map: Mapping[str, str] | None
    compute: Compute
    positive: str | None
    threshold: float | str | None
    keep_columns: bool
    add_to_card: bool
    robustness_sample: int | None
    """None for no test of robustness."""
    onnx: OnnxOptions


def run_benchmark(
    models: Model | Iterable[Model] = (),
    *,
    data: Any,
    out: str | Path,
    from_hub: bool = False,
    name: str | None = None,
    label_map: Mapping[str, str] | None = None,
    positive: str | None = None,
    threshold: float | str | None = None,
    keep_columns: bool = False,
    add_to_card: bool = False,
    robustness: bool = False,
    robustness_sample: int = DEFAULT_SAMPLE,
    onnx_classes: str | Sequence[str] | None = None,
    onnx_size: int | None = None,
    onnx_resize: int | None = None,
    onnx_mean: Numbers | None = None,
    onnx_std: Numbers | None = None,
    device: str | None = None,
    precision: str = "auto",
    batch_size: int = 32,
    **data_options: Any,
) -> list[BenchmarkResult]:
    """Score each model on the test split, and write its record, outcomes and predictions into `out`.

    Photographs that a model or its ancestors trained on are left out of its figures, and counted.

    Args:
        models: Folders, runs, entry files, Hub ids with an optional `@revision`, ONNX files, or functions.
            A function takes a list of RGB PIL images, and returns for each `{class: probability}`, or None
            for no answer, which counts as a wrong one.
        from_hub: Also score every model on the Hub that carries our tag.
        name: One name for all the models, so that a board pools their folds and seeds.
        label_map: From a model's label to a class of the data, where the names differ.
        positive: The class that misses and the threshold are about; `malignant` unless given.
        threshold: The probability from which a row counts as positive, or `"stored"` for each model's own.
        keep_columns: Copy the columns of the data's table into the predictions.
        add_to_card: Also store the result with the model, and show it on its card. Ours only. A model with
            an operating point is then tested at it, unless `threshold` or `positive` is given.
        robustness: Score the photographs again darker, brighter, warmer, cooler, blurred, compressed and
            off-centre. `record.robustness` then has the misses and changed verdicts by band.
        robustness_sample: The most positive cases, and the most other cases, that it takes from a band.
        onnx_classes: For an ONNX file that is not ours, the class of each output, in order.
        onnx_size: The side of its input, where the file does not fix it.
        onnx_resize: Scale the short side to this, and crop the centre. Otherwise the whole frame is squeezed.
        onnx_mean: What is subtracted from pixels of 0 to 1: one number, or one each for red, green and blue.
        onnx_std: What they are then divided by.
        precision: `fp32`, `bf16`, `fp16`, or `auto` for the fastest on this device. The record says which.
        data_options: `protocol`, `class_map`, `keep_unknown_groups` and the others that `load_dataset` takes.
            On a model's own data, the defaults are its run's.
    """
    check_sample(robustness_sample)
    if robustness_sample != DEFAULT_SAMPLE and not robustness:
        raise FairDiscoError("--robustness-sample is for --robustness. Give both, or neither.")
    job = _Job(
        ModelData(data, data_options),
        Path(out),
        None if name is None else str(name),
        label_map,
        Compute(device, precision, batch_size),
        positive,
        parse_threshold(threshold),
        keep_columns,
        add_to_card,
        robustness_sample if robustness else None,
        OnnxOptions(onnx_classes, onnx_size, onnx_resize, onnx_mean, onnx_std),
    )
    given = _list_models(models, list_tagged_models() if from_hub else [])
    if job.onnx.given and not any(map(is_onnx, given)):
        raise FairDiscoError(f"No model is an ONNX file. Leave out {listing(job.onnx.given)}.")
    if not given:
        remedy = (
            "The Hub shows none with our tag."
            if from_hub
            else "Name a folder or a Hub id, or use --from-hub."
        )
        raise FairDiscoError(f"There is no model to score. {remedy}")
    if job.out.is_file():
        raise FairDiscoError(f"{out} is a file. Give --out a folder.")
    job.out.mkdir(parents=True, exist_ok=True)

    results: list[BenchmarkResult] = []
    for model in given:
        if results and results[-1].record:
            gc.collect()  # A network may hold cycles, and must go before the next one loads.
        title = name_function(model) if callable(model) else str(model)
        try:
            results.append(_score(title, _open(model, job), job))
        except CheckpointError as failure:
            log.warning("%s was not scored. %s", title, failure)
            results.append(BenchmarkResult(title, error=str(failure)))
    return results


def _list_models(models: Model | Iterable[Model], tagged: list[str]) -> list[Model]:
    """List each model once."""
    found: dict[object, Model] = {}
    for model in [*([models] if isinstance(models, str | Path) or callable(models) else models), *tagged]:
        if isinstance(model, torch.nn.Module) or not (isinstance(model, str | Path) or callable(model)):
            raise FairDiscoError(
                f"A {type(model).__name__} cannot be scored as it is. Give its folder or file, or a function "
                "from PIL images to {class: probability} for each, such as our models' `predict`."
            )
        key = (name_function(model),) if callable(model) else model
        if found.setdefault(key, model) != model and callable(model):
            raise FairDiscoError(
                f"Two functions are both called {name_function(model)!r}, so one's result would replace the "
                "other's. Score each in a call of its own, with another name=."
            )
    return list(found.values())


def _open(model: Model, job: _Job) -> Checkpoint:
    if callable(model):
        return wrap_function(model, job.label_map, job.name)
    if is_onnx(model):
        return load_onnx(model, job.label_map, job.onnx, job.compute.device_asked)
    return load_checkpoint(model, job.label_map)


def _score(model: str, checkpoint: Checkpoint, job: _Job) -> BenchmarkResult:
    network = checkpoint.classifier
    if job.add_to_card and (checkpoint.info.hub_id or not isinstance(network, FairDisCo)):
        raise CheckpointError("--add-to-card needs one of our models, in a folder on this computer.")
    if not (job.add_to_card and isinstance(network, FairDisCo)):
        return _score_checkpoint(model, checkpoint, job)
    point = network.operating_point
    if point and job.threshold is None and job.positive is None:
        job = replace(job, threshold=STORED)  # A card shows the rule that `assess` follows.
    result = _score_checkpoint(model, checkpoint, job)
    assert result.record and result.path
    levels = _measure_levels(point, result.record, result.path) if point and job.threshold == STORED else []
    storage.store_later_test(network, checkpoint.folder, result.record, levels)
    log.info("The result is on the card in %s.", checkpoint.folder)
    return result


def _measure_levels(point: OperatingPoint, record: Record, path: Path) -> list[Level]:
    """Count what each stored level finds and flags among the predictions beside a record."""
    (read,) = read_predictions(predictions_path(path), TableOptions(), record)
    levels, read = point.list_levels(), replace(read, name=record.data.name)
    found = measure_performances(
        [decide_at(level, read) for level in levels], synthetic=record.data.synthetic
    )
    return [level.model_copy(update={"datasets": [one]}) for level, one in zip(levels, found, strict=True)]


def _score_checkpoint(model: str, checkpoint: Checkpoint, job: _Job) -> BenchmarkResult:
    rule = Rule.for_model(checkpoint, job.positive, job.threshold)
    function = checkpoint.classifier if isinstance(checkpoint.classifier, FunctionClassifier) else None
    if function:
        learn_classes(function, job.data.prepare_unframed(), job.compute)
    prepared, matching, own = job.data.prepare_for(checkpoint, rule)
    assert prepared.survey
    find_duplicates = prepared.survey.options.find_duplicates
    with blaming_the_checkpoint():
        positive = rule.positive_in(matching)
        if job.robustness_sample:
            find_missable_class(rule, matching)
        prepared, overlap = unseen.leave_out_trained_tests(checkpoint, prepared, own)
        prepared = unseen.leave_out_threshold_rows(checkpoint, rule, job.data, prepared)

    name, info = job.name or checkpoint.name + rule.suffix, prepared.info
    fields: dict[str, Any] = {
        "kind": "benchmark",
        "name": name,
        "model": checkpoint.info,
        "data": info,
        "training": checkpoint.record.training if checkpoint.record else None,
        "settings": _gather_settings(checkpoint, matching, job.compute) | rule.settings(positive),
        "find_duplicates": find_duplicates,
        "overlap": overlap,
        "origin": describe_origin(checkpoint, prepared, overlap),
        "notes": _say_notes(name, checkpoint, prepared, matching, overlap),
    }
    reusable = same_work = find_same_work(job.out, fields, prepared)
    if function:  # Nothing tells whether it still answers as it did.
        reusable = same_work = None
    elif job.compute.precision == "auto":  # It asks for speed, so a finished result in fp32 serves it best.
        in_full = fields["settings"] | {"scoring_precision": precision_used(job.compute.device, "fp32")}
        reusable = find_same_work(job.out, fields | {"settings": in_full}, prepared) or same_work
    for path, record in filter(None, (reusable, same_work)):
        # No digest covers the table's other columns, so a finished table may not hold them as they are now.
        if not job.keep_columns and job.robustness_sample in (
            None,
            record.robustness and record.robustness.sample,
        ):
            log.info("%s is already scored in %s.", name, path)
            return BenchmarkResult(model, record, path, reused=True)
    path = same_work[0] if same_work else name_record(job.out, fields, prepared)
    check_outputs(path, [job.data.data, job.data.options.split])

    if function and path.is_file():
        log.info("This replaces the earlier result of %s, in %s.", name, path)
    if checkpoint.net is None and job.compute.precision not in ("auto", "fp32"):
        log.warning("%s runs in its own precision, and not in %s.", name, job.compute.precision)
    log.info("Scoring %s on %s test images.", name, f"{info.sizes['test']:,}")
    scored = score_split(checkpoint, prepared, "test", job.compute)
    truth = prepared.rows["label"][prepared.rows["split"] == "test"]
    probabilities = gather_probabilities(checkpoint, matching, scored, truth, positive)
    robustness = same_work[1].robustness if same_work else None
    if job.robustness_sample:
        tested = Tested(checkpoint, prepared, matching, scored)
        robustness = measure_robustness([tested], rule, job.compute, job.robustness_sample)
    audit = write_test_results(
        path,
        predictions_path(path),
        prepared,
        probabilities,
        matching.classes,
        positive=positive,
        threshold=rule.threshold,
        melanoma_threshold=rule.melanoma_threshold,
        keep_columns=job.keep_columns,
        melanoma=scored.melanoma,
        unanswered=scored.unanswered,
    )
    record = Record(**fields, audit=audit, robustness=robustness, versions=read_library_versions())
    write_record(record, path)
    return BenchmarkResult(model, record, path)


def _say_notes(
    name: str, checkpoint: Checkpoint, prepared: Prepared, matching: labels.Matching, overlap: Overlap | None
) -> list[str]:
    """Log how this model meets this test set, and give the same sentences for its record."""
    notes = list(filter(None, [labels.describe_map(matching)]))
    notes += checkpoint.classifier.notes if isinstance(checkpoint.classifier, OnnxClassifier) else []
    tested = set(prepared.rows["label"][prepared.rows["split"] == "test"])
    if absent := [one for one in matching.classes if one not in tested]:
        notes.append(
            f"No test image is of the class {listing(absent)}. To predict it counts as an error of accuracy, "
            "and balanced accuracy is the mean over the classes that are there."
        )
    exposure = [
        *unseen.describe_seen(prepared.info, overlap),
        *describe_exposure(checkpoint, prepared.info),
    ]
    warnings = list(filter(None, [labels.describe_unused(matching), *exposure]))
    for level, sentences in ((logging.INFO, notes), (logging.WARNING, warnings)):
        for sentence in sentences:
            log.log(level, "%s: %s", name, sentence)
    return [*notes, *warnings]


def _gather_settings(
    checkpoint: Checkpoint, matching: labels.Matching, compute: Compute
) -> dict[str, JsonValue]:
    """Say how it was trained, where it says, and how it is scored here."""
    settings = dict(checkpoint.record.settings) if checkpoint.record else {}
    if names := list_training_data(checkpoint) or [data.name for data in checkpoint.info.lineage.data]:
        settings.setdefault("trained_on", names[0] if len(names) == 1 else [*names])
    if checkpoint.sigmoid:
        settings["sigmoid"] = True
    settings |= {"config_digest": checkpoint.config_digest[:16], "label_map": dict(matching.renamed)}
    if checkpoint.net is not None:
        settings["scoring_precision"] = precision_used(compute.device, compute.precision)
    return settings
