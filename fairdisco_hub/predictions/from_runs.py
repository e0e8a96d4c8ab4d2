"""What runs and benchmarks leave on disk, as one set of predictions for each seed."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.answers import VERDICT, holds_answers, read_answers
from fairdisco_hub.predictions.classes import name_classes
from fairdisco_hub.predictions.columns import NO_COLUMN, PredictionsInput, TableOptions
from fairdisco_hub.predictions.from_table import guess_predictions, open_table
from fairdisco_hub.predictions.own_table import STATED_COLUMNS, is_own_table, read_own_table
from fairdisco_hub.predictions.pooling import group_by_seed, list_differing_settings, pool
from fairdisco_hub.predictions.positives import join_positives, with_positive
from fairdisco_hub.predictions.predictions import Predictions, name_score_column
from fairdisco_hub.records.identity import Identities, differ_in_pictures
from fairdisco_hub.records.leaks import count_rows_left_out, describe_left_out
from fairdisco_hub.records.operating_point import OPERATING_POINT, OperatingPoint, read_operating_point
from fairdisco_hub.records.outcomes import OUTCOMES_SUFFIX, Outcomes, outcomes_path, read_outcomes
from fairdisco_hub.records.result import Record, read_record
from fairdisco_hub.tables import label_key
from fairdisco_hub.tables.groups import get_scale, tell_scale

log = logging.getLogger(__name__)


STORED = "stored"
"""As a threshold, the operating point of the model that made the predictions."""
_PREDICTIONS, _RECORD, _EACH_DATASET = "predictions.csv", "result.json", "datasets"


def find_files(path: Path) -> list[Path]:
    """Find the files of predictions in a table, a record, a run, a benchmark or a folder of them."""
    if not path.is_dir():
        is_record = path.suffix == ".json" and outcomes_path(path).is_file()
        table = path.with_name(_PREDICTIONS) if path.name == _RECORD else path.with_suffix(f".{_PREDICTIONS}")
        return [path if not is_record else table if table.is_file() else outcomes_path(path)]
    if (path / _PREDICTIONS).is_file():
        return [path / _PREDICTIONS]
    for pattern in (_PREDICTIONS, f"*.{_PREDICTIONS}", f"*{OUTCOMES_SUFFIX}"):
        # A run on several datasets holds each one's rows again, below its combined table.
        if files := [file for file in sorted(path.rglob(pattern)) if not _is_in_a_run_below(file, path)]:
            return files
    raise FairDiscoError(
        f"{path} holds no {_PREDICTIONS}. "
        "Give a table, a finished run, a benchmark's folder or a folder of runs."
    )


def _find_run(file: Path) -> Path:
    outer = file.absolute().parent.parent
    is_part = outer.name == _EACH_DATASET and (outer.parent / _PREDICTIONS).is_file()
    return outer.parent if is_part else file.absolute().parent


def _is_in_a_run_below(file: Path, folder: Path) -> bool:
    run = _find_run(file)
    return run != file.absolute().parent and run.is_relative_to(folder.absolute())


def read_record_beside(file: Path) -> Record | None:
    if file.name == _PREDICTIONS:
        path = file.with_name(_RECORD)
    elif file.name.endswith((f".{_PREDICTIONS}", OUTCOMES_SUFFIX)):
        path = file.with_name(
            file.name.removesuffix(f".{_PREDICTIONS}").removesuffix(OUTCOMES_SUFFIX) + ".json"
        )
    else:
        return None
    try:
        return read_record(path) if path.is_file() else None
    except FairDiscoError as error:
        if outcomes_path(path).is_file():
            raise FairDiscoError(
                f"{error} Only that record says whether the model trained on these images. Restore it, or "
                f"copy {file.name} to another folder to audit it alone."
            ) from error
        log.warning("%s The predictions are read without it.", error)
        return None


def read_predictions(
    source: PredictionsInput, options: TableOptions, record: Record | None = None
) -> list[Predictions]:
    """Read a table of ours or a stranger's, or a file of outcomes, with the record that lies beside it."""
    if isinstance(source, Path) and source.suffix == OUTCOMES_SUFFIX:
        seeds = [_read_outcomes_file(source, options, record)]
    else:
        table, options = open_table(source, options, (*STATED_COLUMNS, VERDICT))
        if is_own_table(table, record):
            seeds = read_own_table(table, options, record)
        else:
            seeds = (
                read_answers(table, options) if holds_answers(table) else guess_predictions(table, options)
            )
    if record is None:
        return seeds
    return [replace(read.with_notes(*describe_left_out(record.overlap)), records=(record,)) for read in seeds]


def from_outcomes(name: str, outcomes: Outcomes, record: Record | None) -> Predictions:
    """Take stored outcomes as predictions. Only the record says which class their score is for."""
    read = Predictions(
        name,
        outcomes.classes,
        outcomes.label,
        outcomes.prediction,
        outcomes.groups,
        outcomes.group,
        why_no_probabilities="a file of outcomes holds at most the positive class's score",
    )
    read = read.regroup().with_columns(patient=outcomes.patient, no_answer=outcomes.no_answer)
    read = read.with_diagnoses(outcomes.name_diagnoses())
    if record is None:
        scale = get_scale(tell_scale("group", read.groups))
        return replace(read, scale=scale.name, attribute=scale.attribute)
    audit = record.audit
    return replace(
        read.with_columns(**{name_score_column(audit.positive): outcomes.score}),
        positive=audit.positive,
        threshold=audit.threshold,
        melanoma_threshold=audit.melanoma_threshold,
        attribute=audit.attribute,
        scale=record.data.scale,
        group_names={name: group.title for name, group in audit.groups.items() if group.title},
        unit=audit.unit,
    )


def _read_outcomes_file(file: Path, options: TableOptions, record: Record | None) -> Predictions:
    if options.threshold is not None or options.columns or options.class_map or options.truth is not None:
        raise FairDiscoError(
            f"{file} holds each image's class, group and prediction, and not all its scores or other "
            f"columns. For those, give the {_PREDICTIONS} of the same run or benchmark."
        )
    read = from_outcomes(str(file), read_outcomes(file), record)
    if record:
        # Rows are stored in the order of their ids, so their places tell folds from seeds and pair them.
        places = pd.Series(np.arange(len(read))).astype(str)
        read = read.with_columns(id=f"{record.data.test_digest[:12]}-" + places)
    if options.classes:
        read = _with_class_names(read, options.classes)
    if options.scale:
        scale = get_scale(options.scale)
        read = replace(read, scale=scale.name, attribute=scale.attribute)
    if isinstance(options.positive, list):
        read = join_positives(read, options.positive)
    elif (named := with_positive(read, options.positive)).positive != read.positive:
        read = replace(named, threshold=None)
    if options.diagnosis == NO_COLUMN:
        read = read.with_diagnoses(None)
    if options.patient == NO_COLUMN:
        read = read.with_columns(patient=None)
    if options.groups:
        read = replace(read, groups=[], group=np.full(len(read), -1))
    return replace(read, origin=f"Read {len(read):,} rows of {file}.", sure_of_ids=False)


def _with_class_names(read: Predictions, given: Sequence[Any]) -> Predictions:
    """Respell or reorder the classes, or name them where they are numbers."""
    own = pd.DataFrame({"label": read.classes})
    classes = name_classes(read.name, own, given, ())
    new = dict(zip(read.classes, own["label"], strict=True))
    score = {name_score_column(new[read.positive]): read.positive_score} if read.positive else {}
    named = replace(
        read.with_columns(**score), classes=list(new.values()), positive=new.get(read.positive or "")
    )
    return named.in_classes(classes)


def with_threshold(
    options: TableOptions,
    threshold: float | str | os.PathLike[str] | None,
    file: Path | None = None,
    record: Record | None = None,
) -> tuple[TableOptions, list[str]]:
    """Give `options` a number as its threshold, with notes on where that came from.

    `threshold` is a number, a model's or a run's folder, or `STORED` for the run that `file` lies in.
    """
    if threshold is None:
        return options, []
    with suppress(TypeError, ValueError):
        if np.isfinite(number := float(threshold)):  # type: ignore[arg-type]
            return replace(options, threshold=number), []
    if threshold == STORED:
        if file is None or not (_find_run(file) / "model").is_dir():
            raise FairDiscoError(
                "These predictions lie in no run with a model. Give --threshold the model's folder."
            )
        folder = _find_run(file)
    elif not isinstance(threshold, str | os.PathLike) or not (folder := Path(threshold)).is_dir():
        raise FairDiscoError(
            f"Give --threshold a number, a model's folder or {STORED!r}; {str(threshold)!r} is none of them."
        )
    point = _read_operating_point(folder)
    if options.positive is not None and label_key(options.positive) != label_key(point.positive):
        raise FairDiscoError(f"The threshold in {folder} is for {point.positive!r}. Leave out --positive.")
    notes = [
        "The threshold is the model's operating point, "
        f"chosen for a sensitivity of {point.target_sensitivity:g}."
    ]
    if record and record.model.weights_digest != point.weights_digest:
        notes.append("That threshold was chosen for other weights than those that made these predictions.")
    return replace(
        options,
        threshold=point.threshold,
        melanoma_threshold=point.melanoma_threshold,
        positive=point.positive,
    ), notes


def _read_operating_point(folder: Path) -> OperatingPoint:
    model = folder / "model" if (folder / "model").is_dir() else folder
    file, record = model / OPERATING_POINT, model / "fairdisco" / _RECORD
    point = None
    if file.is_file():
        limits.check_size(file, limits.RECORD_BYTES, "operating point")
        digest = read_record(record).model.weights_digest if record.is_file() else ""
        with suppress(ValueError, RecursionError, KeyError, TypeError):
            # Only a record tells the weights' digest without torch.
            digest = digest or json.loads(file.read_bytes())["weights_digest"]
        point = read_operating_point(folder, digest)
    if point is None:
        raise FairDiscoError(
            f"{folder} has no operating point. "
            "Choose one with `fairdisco threshold`, or give --threshold a number."
        )
    return point


def read_seeds(
    source: PredictionsInput, options: TableOptions, threshold: float | str | os.PathLike[str] | None = None
) -> list[Predictions]:
    """Read each seed. Runs with the same test ids are seeds, and runs with none in common are folds."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise FairDiscoError(
            f"Expected a path or a DataFrame, not {type(source).__name__}. "
            "Arrays go by name: audit(labels=..., predictions=..., groups=...)."
        )
    if isinstance(source, pd.DataFrame):
        options, notes = with_threshold(options, threshold)
        return [read.with_notes(*notes) for read in read_predictions(source, options)]
    files = find_files(Path(source))
    records = {str(file): record for file in files if (record := read_record_beside(file))}
    _check_one_model_and_dataset(source, records)
    _check_one_pool(source, records)
    runs = []
    for file in files:
        own, notes = with_threshold(options, threshold, file, records.get(str(file)))
        runs += [read.with_notes(*notes) for read in read_predictions(file, own, records.get(str(file)))]
    if len(files) == 1:
        return [replace(run, name=str(source)) for run in runs]
    folds: dict[frozenset[str], list[Predictions]] = {}
    for run in runs:
        if "id" not in run.columns:
            raise FairDiscoError(
                f"{run.name} has no id column, so it cannot be pooled. Name it with --id-column."
            )
        folds.setdefault(frozenset(run.columns["id"]), []).append(run)
    examples = listing((f"{len(seeds)} like {seeds[0].name}" for seeds in folds.values()), 5)
    if sum(map(len, folds)) > len(frozenset().union(*folds)):
        raise FairDiscoError(
            f"The runs in {source} have test sets that overlap without being equal ({examples}). "
            "Give a folder whose runs share one protocol."
        )
    seeds = {name: record.training.seed for name, record in records.items() if record.training}
    repeats, left_over = group_by_seed(
        runs, lambda run: frozenset(run.columns["id"]), lambda run: seeds.get(run.name)
    )
    # Folds may differ in their settings, as when each is tuned alone.
    differing = listing(list_differing_settings(records.values()))
    if differing and len(repeats) > 1:
        raise FairDiscoError(
            f"The runs in {source} differ in {differing}, so they are not seeds of one model. "
            "Give the folder of one."
        )
    notes = [f"The folds differ in {differing}, and are pooled."] if differing else []
    if left_over:
        raise FairDiscoError(
            f"The folds in {source} have different numbers of runs ({examples}). Finish the missing runs, "
            "or move the extra ones away."
        )
    origin = f"Read {len(files)} tables in {source}, such as this. {runs[0].origin}"
    return [replace(pool(str(source), parts).with_notes(*notes), origin=origin) for parts in repeats]


def _check_one_model_and_dataset(folder: object, records: dict[str, Record]) -> None:
    """Test sets of different datasets share no id, and are no folds for all that."""
    models = {one.name: file for file, one in records.items()}
    datasets = {f"{one.data.name}, {one.data.protocol}": file for file, one in records.items()}
    for what, names in (("models", models), ("datasets or protocols", datasets)):
        if len(names) > 1:
            choices = listing(f"{name} ({file})" for name, file in sorted(names.items()))
            raise FairDiscoError(
                f"{folder} holds runs of several {what}: {choices}. Give the table or the folder of one."
            )


def _check_one_pool(folder: object, records: dict[str, Record]) -> None:
    """Two clinics' tables may have one name, and even the same ids."""
    identities = Identities(record.data for record in records.values())
    for (file, one), (other_file, other) in combinations(records.items(), 2):
        pools = [identities.of_pool(record.data) for record in (one, other)]
        if one.data.test_digest == other.data.test_digest:
            apart = differ_in_pictures(one.data, other.data)
        elif _lacks_a_pool(one) or _lacks_a_pool(other):
            apart = one.data.table_rows != other.data.table_rows or one.data.protocol == "all"
        else:
            apart = pools[0] != pools[1]
        if apart:
            raise FairDiscoError(
                f"{folder} holds runs on different test sets named {one.data.name}, which are not folds of "
                f"one dataset: {file} and {other_file}. Give the table or the folder of one."
            )


def _lacks_a_pool(record: Record) -> bool:
    """A user's own folds are each a given split, and rows left out for one model change its pool's digest."""
    return bool(record.data.split and record.data.fold is None) or count_rows_left_out(record) > 0


def keep_shared_rows(
    a: list[Predictions], b: list[Predictions]
) -> tuple[list[Predictions], list[Predictions]]:
    """Reduce two models' seeds to the rows that neither trained on. Other photographs are refused."""
    seeds, names = [*a, *b], f"{a[0].name} and {b[0].name}"
    for one, other in product(a[0].records, b[0].records):
        if differ_in_pictures(one.data, other.data):
            raise FairDiscoError(
                f"{names} are different test sets: their rows are alike, and their photographs are not. "
                "Score both models on one copy of the data, or audit each alone."
            )
    left_out = [sum(map(count_rows_left_out, seed.records)) for seed in seeds]
    test_sets = {frozenset(record.data.test_digest for record in seed.records) for seed in seeds}
    if not any(left_out) or len(test_sets) == 1:
        return a, b
    if not all("id" in seed.columns and seed.sure_of_ids for seed in seeds):
        raise FairDiscoError(
            f"{names} are different test sets, since the images that each model trained on are left out. "
            "To compare them on the rest, give each one's predictions.csv, which has the ids."
        )
    ids = [set(seed.columns["id"]) for seed in seeds]
    shared, everything = set.intersection(*ids), set.union(*ids)
    if not shared or any(len(everything) - len(own) > most for own, most in zip(ids, left_out, strict=True)):
        return a, b  # More differs than was left out, and pairing says what.
    note = f"Of {len(everything):,} rows, the {len(shared):,} that neither model had seen are compared."
    kept = [seed.take(np.flatnonzero(seed.columns["id"].isin(shared))).with_notes(note) for seed in seeds]
    return kept[: len(a)], kept[len(a) :]
