"""The public `audit` and `compare`: read the predictions, measure them, and return a report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import pandas as pd

from fairdisco_hub.auditing.audit import audit_predictions
from fairdisco_hub.auditing.compare import Pair, compare_pair, pair_up
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.predictions.columns import NO_COLUMN, PredictionsInput, TableOptions
from fairdisco_hub.predictions.from_arrays import as_classes, from_arrays
from fairdisco_hub.predictions.from_runs import keep_shared_rows, read_seeds, with_threshold
from fairdisco_hub.predictions.positives import as_positive, join_positives
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.predictions.rows import narrow_rows
from fairdisco_hub.predictions.units import LESION, check_per, count_per
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.reports.audit import ComparisonReport, Report

Per: TypeAlias = Literal["photograph", "lesion", "patient"]
ClassMap: TypeAlias = Mapping[Any, Any] | str | os.PathLike[str] | list[str]


def audit(
    table: PredictionsInput | None = None,
    *,
    labels: Any = None,
    predictions: Any = None,
    groups: Any = None,
    probabilities: Any = None,
    logits: Any = None,
    classes: Sequence[Any] | None = None,
    patients: Any = None,
    lesions: Any = None,
    sources: Any = None,
    diagnoses: Any = None,
    ids: Any = None,
    truth: PredictionsInput | None = None,
    class_map: ClassMap | None = None,
    per: Per = "photograph",
    merge_skin_types: bool = False,
    positive: object = None,
    threshold: float | str | os.PathLike[str] | None = None,
    min_group_size: int | None = None,
    prevalence: float | None = None,
    min_sensitivity: float | None = None,
    detect_gap: float | None = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    score_column: str | Sequence[str] | None = None,
    group_column: str | Sequence[str] | None = None,
    group_scale: str | None = None,
    diagnosis_column: str | None = None,
    patient_column: str | None = None,
    id_column: str | None = None,
    count_column: str | None = None,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
) -> Report:
    """Say whom a classifier fails, and whether the gap between groups is beyond chance.

    Give either `table` (a DataFrame, a file, a run, a benchmark's folder, or a folder of one seed's folds),
    with the `*_column` names where its headers are unusual, or arrays with one value for each row. Series
    and dicts are matched by their index. Whatever had to be guessed is in the report's notes.

    Args:
        labels, predictions: Classes, as names, numbers or one-hot rows. Predictions default to the
            likeliest class.
        groups: Skin types in any usual spelling, or another attribute. None and "" are unknown, and so is
            -1 among skin types. A DataFrame's columns are crossed, as are several in `group_column`.
        probabilities, logits: [rows, classes], or [rows] for `positive`.
        classes: The class of each number and of each column of probabilities. Sorted by default.
        patients: With these, patients are resampled in place of rows.
        lesions: For `per="lesion"`.
        sources: Where each image came from, for the page's plot by source.
        diagnoses: Each row's disease, by which misses and false alarms are counted too.
        ids: For pairing rows when the report is passed to `compare`.
        truth: A second table, joined by id, with the labels and perhaps groups, patients and diagnoses.
        class_map: What each class counts as, as in `{"mel": "malignant"}`; None leaves its rows out. Also
            "mel=malignant", a YAML file, or a list of those. Merged classes' probabilities add up.
        per: Count each lesion or patient once, by its highest score.
        merge_skin_types: Audit the scale's bands, which for skin types are 1-2, 3-4 and 5-6.
        positive: The class for sensitivity and specificity; malignant by default, where there is one.
            The classes in a list count as one.
        threshold: Decide each row anew: `positive` from this probability on. A model's folder stands for
            its operating point, and "stored" for that of the run that is audited.
        min_group_size: Compare only groups with this many rows; for the sensitivity gap, positive cases.
        prevalence: The share of positive cases where the model will be used, for the predictive values.
        min_sensitivity: The report's `gate` passes if sensitivity is shown to reach this, in every band too.
        detect_gap: Say how many cases it takes to find this gap in sensitivity.
        group_scale: "fitzpatrick", "monk", "milk10k" or "categories", where the header does not tell.
        count_column: The column that says how many cases each row stands for, or "none".
        where: Read only some rows, as in `{"split": "val", "seed": 0}`. A list allows several values.
        encoding: The file's text encoding, in place of a guess.
    """
    options = _gather_options(locals())
    arrays = {"labels": labels, "predictions": predictions, "groups": groups, "ids": ids}
    arrays |= {"probabilities": probabilities, "logits": logits, "patients": patients, "sources": sources}
    arrays |= {"diagnoses": diagnoses, "lesions": lesions}
    if table is None:
        options, notes = with_threshold(options, threshold)
        read = from_arrays(arrays, options).with_notes(*notes)
    elif any(values is not None for values in arrays.values()):
        raise FairDiscoError(
            "Give a table or arrays, not both. Name a table's columns with label_column= and so on."
        )
    else:
        read, *other_seeds = read_seeds(table, options, threshold)
        if other_seeds:
            raise FairDiscoError(
                f"{read.name} holds {len(other_seeds) + 1} runs on each test set; an audit is of one. "
                f"Give {read.one_seed or 'one run'}, or use `fairdisco compare`, "
                "which counts the spread between seeds."
            )
    read = read.in_bands() if merge_skin_types else read
    (read,) = _count_per([read], per, options)
    measured = audit_predictions(
        read,
        min_group_size=min_group_size,
        detect_gap=detect_gap,
        prevalence=prevalence,
        min_sensitivity=min_sensitivity,
    )
    return Report(measured, read)


def compare(
    a: PredictionsInput | Report,
    b: PredictionsInput | Report,
    *,
    classes: Sequence[Any] | None = None,
    truth: PredictionsInput | None = None,
    class_map: ClassMap | None = None,
    per: Per = "photograph",
    merge_skin_types: bool = False,
    positive: object = None,
    threshold: float | str | os.PathLike[str] | None = None,
    min_group_size: int | None = None,
    prevalence: float | None = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    score_column: str | Sequence[str] | None = None,
    group_column: str | Sequence[str] | None = None,
    group_scale: str | None = None,
    diagnosis_column: str | None = None,
    patient_column: str | None = None,
    id_column: str | None = None,
    count_column: str | None = None,
    where: Mapping[str, Any] | None = None,
    where_a: Mapping[str, Any] | None = None,
    where_b: Mapping[str, Any] | None = None,
    encoding: str | None = None,
) -> ComparisonReport:
    """Give each metric's difference, B minus A, with a 95% interval and a p-value. Rows pair by id.

    `a` and `b` are each a DataFrame, a file, a run, a report from `audit`, or a folder of runs or of a
    benchmark. Folds are pooled, and the spread between seeds counts toward the intervals. Different test
    sets are refused. `where_a` and `where_b` choose rows on one side, so that two models in one table can
    be compared. The other arguments are as for `audit`.
    """
    options = _gather_options(locals())

    def read_side(side: PredictionsInput | Report, own_rows: Mapping[str, Any] | None) -> list[Predictions]:
        if not isinstance(side, Report):
            rows = narrow_rows(options.where, _as_choice_of_rows(own_rows))
            return read_seeds(side, replace(options, where=rows), threshold)
        if threshold is not None or own_rows or options.where or options.class_map or truth is not None:
            raise FairDiscoError(
                "A report's rows are already chosen and decided. "
                "Pass threshold= and where= to audit(), and so truth= and class_map=."
            )
        read = side._coded.with_diagnoses(None) if options.diagnosis == NO_COLUMN else side._coded
        return [join_positives(read, options.positive) if isinstance(options.positive, list) else read]

    first, second = keep_shared_rows(read_side(a, where_a), read_side(b, where_b))
    if merge_skin_types:
        first, second = ([read.in_bands() for read in side] for side in (first, second))
    positive = None if isinstance(options.positive, list) else options.positive
    pair = pair_up(first, second, positive, min_group_size)
    runs = _count_per(pair.runs, per, options)
    pair = Pair(runs[: len(first)], runs[len(first) :], min_group_size)
    return ComparisonReport(compare_pair(pair, prevalence), pair.a, pair.b)


def _count_per(runs: list[Predictions], per: str, options: TableOptions) -> list[Predictions]:
    if per == "patient" and options.patient:  # Whatever its header, the caller says that it holds patients.
        runs = [replace(run, unit=per) for run in runs]
    return count_per(runs, per)


def _gather_options(given: Mapping[str, Any]) -> TableOptions:
    """Check and gather the arguments that `audit` and `compare` share, before any file is read."""
    check_per(given["per"])
    for name in ("prevalence", "min_sensitivity"):
        if (share := given.get(name)) is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
            raise FairDiscoError(
                f"--{name.replace('_', '-')} must be above 0 and below 1, such as 0.5 for 50%; "
                f"it is {share!r}."
            )
    if not isinstance(given["truth"], str | os.PathLike | pd.DataFrame | None):
        raise FairDiscoError("truth= takes a file or a DataFrame. An array of classes goes in labels=.")
    return TableOptions(
        label=given["label_column"],
        prediction=given["prediction_column"],
        groups=_as_names(given["group_column"]),
        patient=given["patient_column"],
        id=given["id_column"],
        scores=_as_names(given["score_column"]),
        classes=as_classes(given["classes"]),
        positive=as_positive(given["positive"]),
        scale=given["group_scale"],
        where=_as_choice_of_rows(given["where"]),
        encoding=given["encoding"],
        diagnosis=given["diagnosis_column"],
        count=given["count_column"],
        truth=given["truth"],
        class_map=DataOptions(class_map=given["class_map"]).class_map,
        reads_lesions=given["per"] == LESION,
    )


def _as_names(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(map(str, names))


def _as_choice_of_rows(where: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(where, Mapping | None):
        raise FairDiscoError(
            f"where= takes columns and their values, as in {{'split': 'test'}}, not {where!r}."
        )
    return dict(where or {})
