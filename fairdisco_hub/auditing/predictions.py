"""One model's predictions on one test set, and the table in which we store them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.files import whole_file
from fairdisco_hub.metrics.decisions import decide
from fairdisco_hub.records.result import Record
from fairdisco_hub.tables import ScaleName, header_key, label_key, spreadsheet_text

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
