"""What runs and benchmarks leave on disk, as one set of predictions for each seed."""

import json
import logging
import os
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.columns import Asked
from fairdisco_hub.predictions.from_table import PredictionsInput, read_predictions
from fairdisco_hub.predictions.pooling import by_seed, differing_settings
from fairdisco_hub.predictions.predictions import ATTRIBUTE, SCALE, Predictions, pooled
from fairdisco_hub.records.identity import Identities, differ_in_pictures
from fairdisco_hub.records.leaks import count_rows_left_out, describe_left_out
from fairdisco_hub.records.operating_point import OPERATING_POINT, OperatingPoint, read_operating_point
from fairdisco_hub.records.outcomes import OUTCOMES_SUFFIX, outcomes_path, read_outcomes
from fairdisco_hub.records.result import Record, read_record
from fairdisco_hub.tables import label_key

log = logging.getLogger(__name__)


STORED = "stored"
"""As a threshold, the operating point of the model that made the predictions."""
_PREDICTIONS, _RECORD, _EACH_DATASET = "predictions.csv", "result.json", "datasets"


def files_in(path: Path) -> list[Path]:
    """The files of predictions that a table, a record, a run, a benchmark or a folder of them stands for."""
    if not path.is_dir():
        is_record = path.suffix == ".json" and outcomes_path(path).is_file()
        table = path.with_name(_PREDICTIONS) if path.name == _RECORD else path.with_suffix(f".{_PREDICTIONS}")
        return [path if not is_record else table if table.is_file() else outcomes_path(path)]
    if (path / _PREDICTIONS).is_file():
        return [path / _PREDICTIONS]
    for pattern in (_PREDICTIONS, f"*.{_PREDICTIONS}", f"*{OUTCOMES_SUFFIX}"):
        # A run on several datasets holds each one's rows again, below its combined table.
        if files := [file for file in sorted(path.rglob(pattern)) if not _in_a_run_below(file, path)]:
            return files
    raise FairDiscoError(
        f"{path} holds no {_PREDICTIONS}. "
        "Give a table, a finished run, a benchmark's folder or a folder of runs."
    )


def _run_of(file: Path) -> Path:
    outer = file.absolute().parent.parent
    return (
        outer.parent
        if outer.name == _EACH_DATASET and (outer.parent / _PREDICTIONS).is_file()
        else file.absolute().parent
    )


def _in_a_run_below(file: Path, folder: Path) -> bool:
    run = _run_of(file)
    return run != file.absolute().parent and run.is_relative_to(folder.absolute())


def record_beside(file: Path) -> Record | None:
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


def read_file(file: Path, record: Record | None, asked: Asked) -> list[Predictions]:
    """A table or a file of outcomes, with the names and the scale that its record gives."""
    if file.suffix == OUTCOMES_SUFFIX:
        seeds = [_from_outcomes(file, record, asked)]
    else:
        seeds = read_predictions(file, asked)
    if record is None:
        return seeds
    seeds = [read.noting(*describe_left_out(record.overlap)) for read in seeds]
    named = [replace(read, model=record.name, data=record.data.name, records=(record,)) for read in seeds]
    if asked.groups or asked.scale or record.data.scale == "fitzpatrick":
        return named
    audit = record.audit
    titles = {name: group.title for name, group in audit.groups.items() if group.title}
    return [
        replace(
            read,
            scale=record.data.scale,
            attribute=audit.attribute,
            bands=None,
            group_names=titles,
        )
        for read in named
    ]


def _from_outcomes(file: Path, record: Record | None, asked: Asked) -> Predictions:
    if asked.threshold is not None or asked.columns:
        raise FairDiscoError(
            f"{file} holds each image's class, group and prediction, and no scores or other columns. "
            f"For those, give the {_PREDICTIONS} of the same run or benchmark."
        )
    limits.check_size(file, limits.RECORD_BYTES, "file of outcomes")
    outcomes = read_outcomes(file)
    classes = np.array(outcomes.classes, dtype=object)
    frame = pd.DataFrame(
        {
            "label": classes[outcomes.label],
            "group": np.array([*outcomes.groups, None], dtype=object)[outcomes.group],
            "prediction": classes[outcomes.prediction],
            SCALE: record.data.scale if record else "",
        }
    )
    if outcomes.patient is not None:
        frame["patient"] = outcomes.patient
    if record:
        # Rows are stored in the order of their ids, so equal test sets line up.
        test_set = record.data.test_digest[:12]
        frame["id"] = [f"{test_set}-{row}" for row in range(len(frame))]
        frame[ATTRIBUTE] = record.audit.attribute
        if outcomes.patient is not None:
            frame["patient"] = test_set + "-" + frame["patient"].astype(str)
        if asked.positive is None:
            asked = replace(asked, positive=record.audit.positive)
    (read,) = read_predictions(frame, replace(asked, classes=asked.classes or outcomes.classes))
    return replace(
        read,
        name=str(file),
        origin=f"Read {len(read.rows):,} rows of {file}.",
        why_no_probabilities="a file of outcomes holds no probabilities",
        threshold=record.audit.threshold if record else None,
        sure_of_ids=False,
    )


def with_threshold(
    asked: Asked,
    threshold: float | str | os.PathLike[str] | None,
    file: Path | None = None,
    record: Record | None = None,
) -> tuple[Asked, list[str]]:
    """`asked` with a number as its threshold, and notes on where that came from.

    `threshold` is a number, a model's or a run's folder, or `STORED` for the run that `file` lies in.
    """
    if threshold is None:
        return asked, []
    with suppress(TypeError, ValueError):
        if np.isfinite(number := float(threshold)):  # type: ignore[arg-type]
            return replace(asked, threshold=number), []
    if threshold == STORED:
        if file is None or not (_run_of(file) / "model").is_dir():
            raise FairDiscoError(
                "These predictions lie in no run with a model. Give --threshold the model's folder."
            )
        folder = _run_of(file)
    elif not isinstance(threshold, str | os.PathLike) or not (folder := Path(threshold)).is_dir():
        raise FairDiscoError(
            f"Give --threshold a number, a model's folder or {STORED!r}; {str(threshold)!r} is none of them."
        )
    point = _operating_point(folder)
    if asked.positive is not None and label_key(asked.positive) != label_key(point.positive):
        raise FairDiscoError(f"The threshold in {folder} is for {point.positive!r}. Leave out --positive.")
    notes = [
        "The threshold is the model's operating point, "
        f"chosen for a sensitivity of {point.target_sensitivity:g}."
    ]
    if record and record.model.weights_digest != point.weights_digest:
        notes.append("That threshold was chosen for other weights than those that made these predictions.")
    return replace(asked, threshold=point.threshold, positive=point.positive), notes


def _operating_point(folder: Path) -> OperatingPoint:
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
    source: PredictionsInput, asked: Asked, threshold: float | str | os.PathLike[str] | None = None
) -> list[Predictions]:
    """Runs with the same test ids are seeds, and runs with none in common are folds."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise FairDiscoError(
            f"Expected a path or a DataFrame, not {type(source).__name__}. "
            "Arrays go by name: audit(labels=..., predictions=..., groups=...)."
        )
    if isinstance(source, pd.DataFrame):
        asked, notes = with_threshold(asked, threshold)
        return [read.noting(*notes) for read in read_predictions(source, asked)]
    files = files_in(Path(source))
    records = {str(file): record for file in files if (record := record_beside(file))}
    _check_one_model_and_dataset(source, records)
    _check_one_pool(source, records)
    runs = []
    for file in files:
        own, notes = with_threshold(asked, threshold, file, records.get(str(file)))
        runs += [read.noting(*notes) for read in read_file(file, records.get(str(file)), own)]
    if len(files) == 1:
        return [replace(run, name=str(source)) for run in runs]
    folds: dict[frozenset[str], list[Predictions]] = {}
    for run in runs:
        if "id" not in run.rows:
            raise FairDiscoError(
                f"{run.name} has no id column, so it cannot be pooled. Name it with --id-column."
            )
        folds.setdefault(frozenset(run.rows["id"]), []).append(run)
    examples = listing((f"{len(seeds)} like {seeds[0].name}" for seeds in folds.values()), 5)
    if sum(map(len, folds)) > len(frozenset().union(*folds)):
        raise FairDiscoError(
            f"The runs in {source} have test sets that overlap without being equal ({examples}). "
            "Give a folder whose runs share one protocol."
        )
    seeds = {name: record.training.seed for name, record in records.items() if record.training}
    repeats, left_over = by_seed(runs, lambda run: frozenset(run.rows["id"]), lambda run: seeds.get(run.name))
    notes = _check_one_recipe(source, list(records.values()), several_seeds=len(repeats) > 1)
    if left_over:
        raise FairDiscoError(
            f"The folds in {source} have different numbers of runs ({examples}). Finish the missing runs, "
            "or move the extra ones away."
        )
    origin = f"Read {len(files)} tables in {source}, such as this. {runs[0].origin}"
    return [
        replace(
            pooled(str(source), parts).noting(*notes),
            origin=origin,
            records=sum((one.records for one in parts), ()),
        )
        for parts in repeats
    ]


def _check_one_model_and_dataset(folder: object, records: dict[str, Record]) -> None:
    """Test sets of different datasets share no id, and are no folds for all that."""
    for what, names in (
        ("models", {record.name: file for file, record in records.items()}),
        (
            "datasets or protocols",
            {f"{one.data.name}, {one.data.protocol}": file for file, one in records.items()},
        ),
    ):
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
    if not all("id" in seed.rows and seed.sure_of_ids for seed in seeds):
        raise FairDiscoError(
            f"{names} are different test sets, since the images that each model trained on are left out. "
            "To compare them on the rest, give each one's predictions.csv, which has the ids."
        )
    ids = [set(seed.rows["id"]) for seed in seeds]
    shared, everything = set.intersection(*ids), set.union(*ids)
    if not shared or any(len(everything) - len(own) > most for own, most in zip(ids, left_out, strict=True)):
        return a, b  # More differs than was left out, and pairing says what.
    note = f"Of {len(everything):,} rows, the {len(shared):,} that neither model had seen are compared."
    kept = [seed.taking(np.flatnonzero(seed.rows["id"].isin(shared))).noting(note) for seed in seeds]
    return kept[: len(a)], kept[len(a) :]


def _check_one_recipe(folder: object, records: list[Record], *, several_seeds: bool) -> list[str]:
    """Refuse seeds that differ in their settings. Folds may, as when each is tuned alone, and get a note."""
    if differing := differing_settings(records):
        if several_seeds:
            raise FairDiscoError(
                f"The runs in {folder} differ in {listing(differing)}, so they are not seeds of one model. "
                "Give the folder of one."
            )
        return [f"The folds differ in {listing(differing)}, and are pooled."]
    return []
