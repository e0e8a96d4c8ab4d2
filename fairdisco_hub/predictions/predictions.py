"""One model's predictions on one test set, and the table in which we store them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.files import whole_file
from fairdisco_hub.metrics.counts import Counts, Shape, decide, tally
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.records.result import Record
from fairdisco_hub.tables import ScaleName, band_of, header_key, label_key, recoded, spreadsheet_text
from fairdisco_hub.tables.groups import scale_named

PROBABILITY_PREFIX = "prob_"
PREDICTIONS_MARK = rb"\Aid,label,(group,)?prediction,"
UNITS = ("patient", "lesion", "case")
"""What may link rows. The first that a table has is resampled whole."""
SCALE, ATTRIBUTE, GROUP_NAME = "group_scale", "group_attribute", "group_name"
POSITIVE, THRESHOLD = "positive_class", "decision_threshold"
STATED_COLUMNS = (SCALE, ATTRIBUTE, GROUP_NAME, POSITIVE, THRESHOLD)
"""In these a table of ours states what a reader would otherwise have to guess."""
LEADING_COLUMNS = ("id", "label", "group", "prediction")


class Ranking(NamedTuple):
    """[rows, classes] in the order of the scores as given, which making probabilities of them would blur."""

    values: np.ndarray
    kind: str
    """Their units. Only rankings of one kind can be put end to end."""


@dataclass(frozen=True)
class Predictions:
    name: str
    attribute: str
    classes: list[str]
    rows: pd.DataFrame
    """label, prediction and group; where known, id, patient, source and the prediction's confidence."""
    probabilities: np.ndarray | None = None
    """[rows, classes]. Where `rows` has no confidence, they only rank the rows."""
    why_no_probabilities: str = "the table has no probabilities"
    scale: ScaleName = "fitzpatrick"
    group_names: dict[str, str] = field(default_factory=dict)
    """How pages show the groups whose stored form is not the table's spelling."""
    bands: dict[str, str] | None = None
    """What each group becomes when skin types are merged; None if there are no skin types."""
    unit: str = "patient"
    """What the column `patient` holds: one of `UNITS`."""
    positive: str | None = None
    """The positive class, where the caller or the table named one."""
    threshold: float | None = None
    """At or above this probability a row was decided as positive. None where no threshold is known."""
    model: str | None = None
    data: str | None = None
    """The model's and the data's names, from a record beside the table."""
    records: tuple[Record, ...] = ()
    """That record, for each fold."""
    origin: str = ""
    """A sentence on which rows and columns were read. It may hold a path."""
    notes: tuple[str, ...] = ()
    """Sentences on what was guessed, left out or not used. They hold no path and no id."""
    sure_of_ids: bool = True
    """False where `id` may name files in a way of its own, so that another table's need not match."""

    one_seed: str = ""
    """Where this is one of a table's several seeds, the flags that choose the first."""
    ranking: Ranking | None = None
    """None where `probabilities` are the scores as given."""
    from_counts: bool = False
    """The rows were made from a table of counts, so their order means nothing."""

    def noting(self, *notes: str) -> "Predictions":
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def taking(self, positions: np.ndarray) -> "Predictions":
        probabilities = None if self.probabilities is None else self.probabilities[positions]
        ranking = self.ranking._replace(values=self.ranking.values[positions]) if self.ranking else None
        rows = self.rows.iloc[positions].reset_index(drop=True)
        return replace(self, rows=rows, probabilities=probabilities, ranking=ranking)


def pooled(name: str, folds: Sequence[Predictions]) -> Predictions:
    """The folds end to end."""
    if len(scales := {fold.scale for fold in folds}) > 1:
        raise FairDiscoError(
            f"The groups in {name} are on different scales: {listing(sorted(scales))}. "
            "Give one dataset's runs."
        )
    classes = list(dict.fromkeys(label for fold in folds for label in fold.classes))
    rows = pd.concat([fold.rows for fold in folds], join="inner", ignore_index=True)
    scores = [
        fold.probabilities for fold in folds if fold.probabilities is not None and fold.classes == classes
    ]
    notes = [
        note if all(note in other.notes for other in folds) else f"In fold {number} of {len(folds)}: {note}"
        for number, fold in enumerate(folds, 1)
        for note in fold.notes
    ]
    thresholds = {fold.threshold for fold in folds}
    unscored = next((fold for fold in folds if fold.probabilities is None), None)
    return replace(
        folds[0],
        name=name,
        classes=classes,
        rows=rows,
        probabilities=np.concatenate(scores) if len(scores) == len(folds) else None,
        ranking=_pool_rankings(folds) if len(scores) == len(folds) else None,
        why_no_probabilities=unscored.why_no_probabilities if unscored else "the folds' scores are not alike",
        group_names={key: spelt for fold in folds for key, spelt in fold.group_names.items()},
        bands=None
        if any(fold.bands is None for fold in folds)
        else {key: band for fold in folds for key, band in (fold.bands or {}).items()},
        threshold=thresholds.pop() if len(thresholds) == 1 else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _pool_rankings(folds: Sequence[Predictions]) -> Ranking | None:
    rankings = [fold.ranking for fold in folds if fold.ranking]
    if len(rankings) < len(folds) or len({one.kind for one in rankings}) > 1:
        return None
    return Ranking(np.concatenate([one.values for one in rankings]), rankings[0].kind)


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorted, with 2 before 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def positive_class(classes: Sequence[str], asked: object) -> str | None:
    """The class that sensitivity and specificity are for: as asked, else malignant, else the 1 of 0 and 1."""
    by_key = {label_key(name): name for name in classes}
    binary = (
        by_key.get("1") or by_key.get("true") if set(by_key) <= {"0", "1", "-1", "false", "true"} else None
    )
    if asked is None:
        return by_key.get("malignant", binary if len(by_key) <= 2 else None)
    if label_key(asked) in by_key:
        return by_key[label_key(asked)]
    if binary and label_key(asked) in ("1", "true"):
        return binary
    raise unknown("class", asked, classes)


def decided(
    probabilities: np.ndarray, classes: Sequence[str], positive: object, threshold: float | None
) -> np.ndarray:
    """Each row's class, by name."""
    name = positive_class(classes, positive)
    if threshold is not None and name is None:
        raise FairDiscoError(f"A threshold is for one class. Name one of {listing(classes)} with --positive.")
    codes = decide(probabilities, None if name is None else list(classes).index(name), threshold)
    return np.array(classes, dtype=object)[codes]


def predictions_table(
    rows: pd.DataFrame,
    probabilities: np.ndarray,
    classes: Sequence[str],
    *,
    attribute: str | None = None,
    scale: str | None = None,
    group_names: Mapping[str, str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    extra: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """`rows` has id, label, group and perhaps source and one of `UNITS`; `probabilities` is [rows, classes].

    `extra` holds other columns to keep, with its rows in the same order.
    """
    rows = rows.reset_index(drop=True).assign(prediction=decided(probabilities, classes, positive, threshold))
    # Every digit is kept: rounding would tie confident rows and change the AUC.
    numbers = pd.DataFrame(probabilities, columns=[PROBABILITY_PREFIX + name for name in classes])
    table = pd.concat(
        [rows.filter(LEADING_COLUMNS), numbers, rows.filter([*UNITS, "source"])], axis="columns"
    )
    stated: dict[str, Any] = {
        ATTRIBUTE: None if attribute == "skin type" else attribute,
        GROUP_NAME: rows["group"].map(lambda one: group_names.get(one, one)) if group_names else None,
        POSITIVE: positive,
        THRESHOLD: threshold,
    }
    stated = {name: value for name, value in stated.items() if value is not None}
    kept = {} if extra is None else dict(extra.reset_index(drop=True).items())
    guessable = scale is None or (
        scale == "fitzpatrick" and list(classes) == natural_order(map(str.lower, classes))
    )
    if stated or kept or not guessable or {"lesion", "case"} & set(table.columns):
        table = table.assign(**{SCALE: scale or ""}, **stated)
    for name, column in kept.items():
        taken = map(header_key, (*table.columns, *LEADING_COLUMNS, *STATED_COLUMNS, *UNITS, "source"))
        clashes = header_key(name) in taken or str(name).startswith(PROBABILITY_PREFIX)
        table[f"data_{name}" if clashes else str(name)] = column
    return table


def write_predictions(
    path: Path, rows: pd.DataFrame, probabilities: np.ndarray, classes: Sequence[str], **facts: Any
) -> None:
    """Store `predictions_table`, with its keywords. Auditing the file gives `audit_scored`'s audit."""
    table = predictions_table(rows, probabilities, classes, **facts)
    text = table.select_dtypes(exclude="number").columns
    # A leading quote keeps a spreadsheet from running text as a formula. The table reader takes it off.
    table[text] = table[text].astype("string").replace(r"^('*[=+\-@])", r"'\1", regex=True)
    with whole_file(path) as scratch:
        table.rename(columns=spreadsheet_text).to_csv(scratch, index=False, lineterminator="\n")


@dataclass(frozen=True)
class Coded:
    """Arrays of [rows]. Codes index `classes` and `groups`; an unknown group is -1."""

    read: Predictions
    classes: list[str]
    groups: list[str]
    label: np.ndarray
    prediction: np.ndarray
    group: np.ndarray
    patient: np.ndarray | None
    probabilities: np.ndarray | None
    confidence: np.ndarray | None

    @property
    def shape(self) -> Shape:
        return len(self.groups), len(self.classes)

    @property
    def correct(self) -> np.ndarray:
        return self.label == self.prediction

    @cached_property
    def ranking(self) -> np.ndarray:
        """[rows, classes]: what an AUC or a ROC curve ranks. It needs `probabilities`."""
        read = self.read
        if read.ranking is None:
            return np.asarray(self.probabilities)
        if self.classes == read.classes:
            return read.ranking.values
        values = np.zeros((len(self.label), len(self.classes)))
        values[:, _places(read.classes, self.classes)] = read.ranking.values
        return values

    @cached_property
    def counts(self) -> Counts:
        return tally(self.label, self.prediction, self.group, self.shape)


def merged_skin_types(read: Predictions) -> Predictions:
    if read.bands is None:
        groups = natural_order(read.rows["group"].dropna().unique())
        could_be = read.scale == "categories" and all(map(band_of, groups))
        raise FairDiscoError(
            f"Only skin types can be merged, and the groups in {read.name} are by {read.attribute}: "
            f"{listing(groups, 4)}. "
            "Leave out --merge-skin-types, or name the skin types' column with --group-column."
            + " If these are Fitzpatrick types, give --group-scale fitzpatrick."
            * could_be
        )
    rows = read.rows.assign(group=recoded(read.rows["group"], read.bands))
    bands = {band: band for band in read.bands.values()}
    if read.scale != "fitzpatrick" and all(map(band_of, bands)):
        note = f"The column {read.attribute!r} is taken to hold Fitzpatrick skin types."
        read = replace(read.noting(note), scale="fitzpatrick", group_names={})
    return replace(read, rows=rows, bands=bands)


def encode(read: Predictions, classes: Sequence[str] | None = None) -> Coded:
    """`classes` may add to the table's own, in any spelling, so that two models share their codes."""
    rows, names = read.rows, list(classes or read.classes)
    own = _places(read.classes, names)
    groups = natural_order(rows["group"].dropna().unique())
    probabilities = read.probabilities
    if probabilities is not None and names != read.classes:
        probabilities = np.zeros((len(rows), len(names)))
        probabilities[:, own] = read.probabilities
    return Coded(
        read,
        names,
        groups,
        label=own[pd.Index(read.classes).get_indexer(rows["label"])],
        prediction=own[pd.Index(read.classes).get_indexer(rows["prediction"])],
        group=pd.Index(groups, dtype=object).get_indexer(rows["group"]),
        patient=_patient_codes(rows["patient"]) if "patient" in rows else None,
        probabilities=probabilities,
        confidence=rows["confidence"].to_numpy() if "confidence" in rows else None,
    )


def _places(own: Sequence[str], names: Sequence[str]) -> np.ndarray:
    return pd.Index(map(label_key, names)).get_indexer([label_key(name) for name in own])


def _patient_codes(patients: pd.Series) -> np.ndarray:
    """A row with no patient is a patient of its own."""
    codes, named = pd.factorize(patients.mask(patients == ""))
    return np.where(codes < 0, len(named) + np.cumsum(codes < 0) - 1, codes)


def coded_outcomes(outcomes: Outcomes, data: DataInfo) -> Coded:
    coded = _coded(outcomes, None)
    return replace(
        coded, read=replace(coded.read, attribute=data.attribute, scale=scale_named(data.scale).name)
    )


def one_against_rest(outcomes: Outcomes, positive: str) -> Coded:
    """Two classes, of which `positive` is the second, with its score where the outcomes hold one."""
    is_positive = (np.array(outcomes.classes) == positive).astype(np.int64)
    both = replace(
        outcomes,
        classes=[f"not {positive}", positive],
        label=is_positive[outcomes.label],
        prediction=is_positive[outcomes.prediction],
    )
    return _coded(both, outcomes.score)


def _coded(outcomes: Outcomes, score: np.ndarray | None) -> Coded:
    probabilities = None if score is None else np.column_stack([1 - score, score])
    classes, groups = np.array(outcomes.classes), np.array([*outcomes.groups, None])
    rows = {"label": classes[outcomes.label], "prediction": classes[outcomes.prediction]}
    read = Predictions(
        name="the outcomes",
        attribute="group",
        classes=outcomes.classes,
        rows=pd.DataFrame(rows | {"group": groups[outcomes.group]}),
        probabilities=probabilities,
        ranking=None if score is None else Ranking(np.column_stack([-score, score]), "one score"),
        why_no_probabilities="the outcomes hold no scores",
        scale="categories",
    )
    return Coded(
        read,
        outcomes.classes,
        outcomes.groups,
        label=outcomes.label,
        prediction=outcomes.prediction,
        group=outcomes.group,
        # Pooling leaves gaps in the codes, and an audit counts patients by the largest.
        patient=None if outcomes.patient is None else np.unique(outcomes.patient, return_inverse=True)[1],
        probabilities=probabilities,
        confidence=None,
    )
