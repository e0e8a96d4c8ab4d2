"""What runs and benchmarks leave on disk: where the predictions lie, and what their records add."""

import json
import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.auditing.columns import Asked
from fairdisco_hub.auditing.predictions import ATTRIBUTE, SCALE, Predictions
from fairdisco_hub.auditing.reading import read_predictions
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.leaks import describe_left_out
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
