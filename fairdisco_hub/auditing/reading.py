"""A table of predictions, ours or anyone's, with its classes and groups in one spelling."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.auditing.predictions import Predictions, natural_order
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.decisions import decide
from fairdisco_hub.tables import GROUP_ALIASES, PATIENT_ALIASES, Table, band_of, label_key, read_table

log = logging.getLogger(__name__)

PredictionsInput: TypeAlias = str | os.PathLike[str] | pd.DataFrame

SKIN_TYPE = "skin type"
_LABELS = (
    *("label", "labels", "true_label", "true_class", "y_true", "true", "truth", "ground_truth", "gt"),
    *("target", "reference", "references", "actual", "diagnosis", "class"),
)
_PREDICTIONS = (
    *("prediction", "predictions", "predicted", "predicted_label", "predicted_class", "predicted_diagnosis"),
    *("pred", "preds", "pred_label", "pred_class", "y_pred", "y_hat"),
)
_GROUPS = (*GROUP_ALIASES, "groups")
# Several of each may be present, and any will do, so the first counts.
_IDS = (
    "id",
    "hasher",
    "md5hash",
    "image_id",
    "isic_id",
    "ddi_id",
    "image",
    "image_name",
    "file_name",
    "file",
)
_SOURCES = ("source", "atlas")
_SCORES = ("prediction_probability", "confidence", "probability", "prob", "y_prob", "y_score", "score")
_CLASS_PROBABILITY = re.compile(r"(?:probability|proba|prob|score|p)[ _.:-](.+)", re.IGNORECASE)

_AUTHORS_COLUMNS = ("hasher", "label", "fitzpatrick", "prediction_probability", "prediction")
_AUTHORS_CLASSES = ("benign", "malignant", "non-neoplastic")


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. The others are found by their usual headers."""

    label: str | None = None
    prediction: str | None = None
    group: str | None = None
    patient: str | None = None
    id: str | None = None


def read_predictions(
    source: PredictionsInput, columns: Columns, classes: Sequence[Any] | None = None
) -> Predictions:
    given = filter(None, vars(columns).values())
    table = read_table(source, expected=[*_LABELS, *_PREDICTIONS, *_GROUPS, *_IDS, *given])
    label = _required(table, "label", _LABELS, columns.label, {columns.prediction, columns.group})
    group = _required(table, "group", _GROUPS, columns.group, {columns.label, columns.prediction})
    rows = pd.DataFrame({"label": table.labels(label), "group": table.groups(group)})

    scores = {match[1]: column for column in table.columns if (match := _CLASS_PROBABILITY.fullmatch(column))}
    ours = {label_key(name): name for name, column in scores.items() if column.lower().startswith("prob")}
    # With a probability for every class, the likeliest class is the prediction.
    implied = len(ours) > 1 and set(ours) >= set(map(label_key, classes or rows["label"].unique()))
    if columns.prediction or table.matching(_PREDICTIONS) or not implied:
        prediction = _required(table, "prediction", _PREDICTIONS, columns.prediction, {label, group})
        if prediction == label:
            raise FairDiscoError(f"{label!r} is named as both label and prediction. Name two columns.")
        rows["prediction"] = table.labels(prediction)
    else:
        likeliest = decide(np.column_stack([_probability(table, scores[name]) for name in ours.values()]))
        rows["prediction"] = pd.Series(list(ours.values())).str.lower().to_numpy()[likeliest]

    patient = table.find(
        "patient", PATIENT_ALIASES, given=columns.patient, flag="--patient-column", required=False
    )
    if patient:
        rows["patient"] = table.identifiers(patient)
    if identifier := table.find("id", (), given=columns.id, flag="--id-column", required=False) or _first(
        table, _IDS
    ):
        rows["id"] = table.ids(identifier)
    if origin := _first(table, _SOURCES):
        rows["source"] = table.text(origin)

    if classes is None and len(table.matching(_AUTHORS_COLUMNS)) == 5 and set(rows["label"]) == set("012"):
        classes = _AUTHORS_CLASSES
        log.info("%s is in the format of FairDisCo's authors: 0, 1, 2 are %s.", table.name, listing(classes))
    names = _name_classes(table, rows, classes, ours.values())
    skin = group in table.matching(_GROUPS) and all(map(band_of, rows["group"].dropna().unique()))
    read = Predictions(table.name, SKIN_TYPE if skin else group, names, rows)
    return _with_scores(read, table, scores, ordered=classes is not None)


def _required(
    table: Table, role: str, aliases: Sequence[str], given: str | None, taken: set[str | None]
) -> str:
    free = [column for column in table.matching(aliases) if column not in taken]
    return str(table.find(role, free or aliases, given=given, flag=f"--{role}-column"))


def _first(table: Table, aliases: Sequence[str]) -> str | None:
    return next((column for alias in aliases for column in table.matching([alias])), None)


def _name_classes(
    table: Table, rows: pd.DataFrame, given: Sequence[Any] | None, scored: Iterable[str]
) -> list[str]:
    """The list of classes. Labels and predictions in `rows` are rewritten as its entries."""
    found = {
        role: {text: label_key(text) for text in rows[role].unique()} for role in ("label", "prediction")
    }
    if any(set(keys.values()) <= {"0", "1"} for keys in found.values()):
        digits = {"false": "0", "true": "1"}
        found = {
            role: {text: digits.get(key, key) for text, key in keys.items()} for role, keys in found.items()
        }
    truth, predicted = (set(keys.values()) for keys in found.values())
    if given is None:
        name_of = {key: text for keys in reversed(found.values()) for text, key in keys.items()}
        extra = {label_key(name): name.lower() for name in scored}
        if truth <= set(extra):  # The model knows classes that this test set lacks.
            name_of = extra | name_of
        names = natural_order(name_of.values())
        if not truth & predicted and not truth | predicted <= set(extra):
            raise FairDiscoError(
                f"In {table.name}, the labels ({listing(found['label'], 4)}) and the predictions "
                f"({listing(found['prediction'], 4)}) have no value in common. Write both the same way, "
                "or give the classes in the order of their numbers with --class-names."
            )
    else:
        names = [str(name) for name in given]
        name_of = {label_key(name): name for name in names}
        if len(name_of) < len(names):
            raise FairDiscoError(f"The classes {listing(names)} name one class twice. List each once.")
        if not any(key.isdigit() for key in name_of):
            name_of |= {str(code): name for code, name in enumerate(names)}
        if strays := natural_order((truth | predicted) - set(name_of)):
            raise FairDiscoError(
                f"{table.name} has {listing(map(repr, strays))}, and the classes given are {listing(names)}. "
                "List every class."
            )
    if len(names) > limits.CLASSES:
        raise FairDiscoError(
            f"{table.name} has {len(names):,} classes, and the limit is {limits.CLASSES:,}. Merge some."
        )
    for role, keys in found.items():
        rows[role] = rows[role].map({text: name_of[key] for text, key in keys.items()})
    return names


def _probability(table: Table, column: str) -> np.ndarray:
    values = table.numbers(column)
    table.refuse(
        (values < 0) | (values > 1 + 1e-6),
        column,
        "{value} is not a probability. Give fractions from 0 to 1 (softmax, for logits), or drop it.",
    )
    return np.minimum(values, 1)


def _with_scores(read: Predictions, table: Table, scores: dict[str, str], ordered: bool) -> Predictions:
    """`ordered` says that the classes were given, so that prob_0, prob_1... can be matched to them."""
    by_key: dict[str, list[str]] = {}
    for name, column in scores.items():
        by_key.setdefault(label_key(name), []).append(column)
    wanted = [label_key(name) for name in read.classes]
    numbers = [str(code) for code in range(len(wanted))]
    if ordered and not set(wanted) & set(by_key) and set(numbers) <= set(by_key):
        wanted = numbers
    columns = [table.find("probability", by_key[key], flag="") if key in by_key else None for key in wanted]
    if all(columns):
        return with_probabilities(read, np.column_stack([_probability(table, str(one)) for one in columns]))
    if any(columns) and len(columns) == 2:
        one = _probability(table, columns[0] or str(columns[1]))
        return with_probabilities(read, two_classes(1 - one if columns[0] else one))
    if any(columns) or any(column.lower().startswith("prob") for column in scores.values()):
        lacking = [f"prob_{name}" for name, column in zip(read.classes, columns, strict=True) if not column]
        read = replace(read, why_no_probabilities=f"the table has no column {listing(lacking, 3)}")
    if (lone := _first(table, _SCORES)) is None:
        return read
    try:
        score = _probability(table, lone)
    except FairDiscoError as error:  # A header this vague may be something else, and no ratio needs it.
        log.warning("%s The audit goes on without that column.", error)
        return replace(read, why_no_probabilities=f"{lone!r} is not a probability in every row")
    return _with_lone_score(read, lone, score)


def _with_lone_score(read: Predictions, column: str, score: np.ndarray) -> Predictions:
    """The predicted class's probability or, with two classes, one class's. The rows say which."""
    second = (read.rows["prediction"] == read.classes[-1]).to_numpy()
    of_prediction = score.min() >= 1 / len(read.classes) - 0.005
    if len(read.classes) == 2:
        if of_prediction:
            return with_probabilities(read, two_classes(np.where(second, score, 1 - score)))
        for of_second in (score, 1 - score):
            if 0 < second.sum() < len(second) and of_second[second].min() >= of_second[~second].max():
                return with_probabilities(read, two_classes(of_second))
    elif of_prediction:
        why = "the table has the predicted class's probability only"
        return replace(read, rows=read.rows.assign(confidence=score), why_no_probabilities=why)
    return replace(
        read, why_no_probabilities=f"it is unclear which class {column!r} is for; head it prob_<class>"
    )


def two_classes(of_second: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - of_second, of_second])


def with_probabilities(read: Predictions, probabilities: np.ndarray) -> Predictions:
    predicted = pd.Index(read.classes).get_indexer(read.rows["prediction"])
    if np.mean(decide(probabilities) == predicted) < 0.5:
        log.warning(
            "In %s, most predictions are not the likeliest class. Check that the probabilities are for: %s.",
            *(read.name, listing(read.classes)),
        )
    confidence = probabilities[np.arange(len(predicted)), predicted]
    return replace(read, rows=read.rows.assign(confidence=confidence), probabilities=probabilities)
