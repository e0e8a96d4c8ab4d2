"""What a single score for each row is the score of."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.deciding import ROUNDING, place_of, saying_what_changed, with_probabilities
from fairdisco_hub.auditing.predictions import Predictions, Ranking, decided, positive_class
from fairdisco_hub.auditing.score_columns import ScoreColumns
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import header_key, label_key

DEFAULT_THRESHOLD = 0.5
_OF_THE_PREDICTION = ("predictionprobability", "confidence", "conf", "maxprob")
_OF_ONE_CLASS = ("yscore", "yscores", "yprob", "yproba", "yprobs")
_FINDING = re.compile(r"yes|pos|positive|(malignant-)?melanoma|mel|(skin-)?cancer|malignancy|bcc|scc")


def with_single_score(
    read: Predictions, scores: ScoreColumns, score: np.ndarray, given: Ranking, threshold: float | None
) -> Predictions:
    """The predicted class's probability or, with two classes, one class's score, made from `given`."""
    deciding, fractions = threshold is not None or "prediction" not in read.rows, score.max() <= 1
    may_be_confidence = fractions and score.min() >= 1 / len(read.classes) - ROUNDING
    if len(read.classes) != 2:
        if deciding:
            raise FairDiscoError(
                f"The single score in {scores.title} can decide between two classes, and {read.name} has "
                f"{listing(read.classes)}. "
                "Give --score-column for each class, or list two with --class-names."
            )
        if may_be_confidence and not scores.classes:
            why = "the table has the predicted class's probability only"
            return replace(read, rows=read.rows.assign(confidence=score), why_no_probabilities=why)
        return _without_probabilities(read, scores, fractions)
    if (
        "prediction" in read.rows
        and not scores.classes
        and may_be_confidence
        and _is_confidence(read, scores, score)
    ):
        second = (read.rows["prediction"] == read.classes[1]).to_numpy()
        read = read.noting(f"The score in {scores.title} is read as the probability of the predicted class.")
        return with_probabilities(read, _two_classes(np.where(second, score, 1 - score), 1), threshold)
    place, read = _class_of_score(read, scores, score, given.values)
    if place is None:
        return _without_probabilities(read, scores, fractions)
    name = read.classes[place]
    both = np.column_stack([-given.values, given.values] if place else [given.values, -given.values])
    read = replace(read, ranking=given._replace(values=both))
    if (
        deciding
        and positive_class(read.classes, read.positive) is None
        and (threshold is not None or not scores.is_array)
    ):
        if not _is_plainly_positive(read.classes, place):
            raise FairDiscoError(
                f"In {read.name}, it is unclear which of {listing(map(repr, read.classes))} must not be "
                f"missed. Name that class with {_flag(scores)}."
            )
        read = replace(read, positive=name)
    if not fractions:
        return _with_ranks(read, scores, score, place, threshold)
    if deciding and threshold is None:
        read = read.noting(
            f"The rows are decided at a threshold of {DEFAULT_THRESHOLD}; --threshold sets another."
        )
        # An array's ties go to the first class, as they do in scikit-learn's `predict`.
        threshold = None if scores.is_array else DEFAULT_THRESHOLD
    return with_probabilities(read, _two_classes(score, place), threshold)


def _is_plainly_positive(classes: list[str], place: int) -> bool:
    """Whether, of two classes, a reader would take this one for what the model looks for."""
    if usual := positive_class(classes, None):
        return usual == classes[place]
    findings = [name for name in classes if _FINDING.fullmatch(label_key(name))]
    return findings == [classes[place]]


def _flag(scores: ScoreColumns) -> str:
    return "positive=" if scores.is_array else "--positive"


def _without_probabilities(read: Predictions, scores: ScoreColumns, fractions: bool) -> Predictions:
    why = (
        f"it is unclear which class {scores.title} is for; head it prob_<class>, "
        "or give --score-column and --positive"
    )
    return replace(
        read, why_no_probabilities=why if fractions else f"{scores.title} is not a probability in every row"
    )


def _class_above(read: Predictions, score: np.ndarray, given: np.ndarray) -> int | None:
    """The class that is predicted wherever the score is high, if some threshold gives the predictions."""
    second = (read.rows["prediction"] == read.classes[1]).to_numpy()
    if second.all() or not second.any():
        return int(not second[0]) if score.max() <= DEFAULT_THRESHOLD else None
    sides = ((1, second), (0, ~second))
    return next(
        (place for place, rows in sides if np.ptp(given) and given[rows].min() >= given[~rows].max()), None
    )


def _is_confidence(read: Predictions, scores: ScoreColumns, score: np.ndarray) -> bool:
    """Scores that are all 0.5 or more may also be one class's, decided at a high threshold."""
    header = header_key(scores.columns[0])
    if scores.is_array or scores.logits:
        return False
    if _class_above(read, score, score) is None:
        return header not in _OF_ONE_CLASS or read.rows["prediction"].nunique() > 1
    rows, second = len(score), int((read.rows["prediction"] == read.classes[1]).sum())
    # Confidences sort the two predictions apart like this in 2 of so many orders.
    could_be_luck = (rows < 200 and math.comb(rows, second) < 200) or min(second, rows - second) == 1
    return (
        could_be_luck and header not in _OF_ONE_CLASS and (header in _OF_THE_PREDICTION or not scores.asked)
    )


def _class_of_score(
    read: Predictions, scores: ScoreColumns, score: np.ndarray, given: np.ndarray
) -> tuple[int | None, Predictions]:
    if scores.classes:
        return place_of(read.classes, scores.classes[0]), read
    has_predictions, array = "prediction" in read.rows, scores.is_array
    shown = _class_above(read, score, given) if has_predictions and not array else None
    if read.positive is not None and (scores.asked or not has_predictions):
        place = read.classes.index(read.positive)
        if shown in (None, place):
            return place, read
        raise FairDiscoError(
            f"In {read.name}, the score in {scores.title} is high where {read.classes[1 - place]!r} is "
            f"predicted, and --positive is {read.positive!r}. Head the column prob_<class> or "
            "<class>_score, with the class that it is for."
        )
    if shown is not None:
        return shown, read.noting(
            f"The score in {scores.title} is read as that of {read.classes[shown]!r}, "
            "going by the predictions."
        )
    if has_predictions and not scores.asked:
        return None, read
    may_be_confidence = (
        header_key(scores.columns[0]) in _OF_THE_PREDICTION
        and not scores.asked
        and score.min() >= DEFAULT_THRESHOLD
    )
    if may_be_confidence or not _is_plainly_positive(read.classes, 1):
        raise FairDiscoError(
            f"In {read.name}, it is unclear which of {listing(map(repr, read.classes))} the score in "
            f"{scores.title} is for. Name that class with {_flag(scores)}."
        )
    note = (
        f"The score in {scores.title} is read as that of the second class, {read.classes[1]!r}; "
        f"{_flag(scores)} names another."
    )
    return 1, read.noting(note)


def _with_ranks(
    read: Predictions, scores: ScoreColumns, score: np.ndarray, place: int, threshold: float | None
) -> Predictions:
    """A score on a scale of its own, such as 0 to 100, has an AUC and no calibration."""
    if threshold is not None:
        if positive_class(read.classes, read.positive) != read.classes[place]:
            raise FairDiscoError(
                f"The score in {scores.title} is that of {read.classes[place]!r}. "
                "Give that class as --positive."
            )
        new = decided(_two_classes(score, place), read.classes, read.classes[place], threshold)
        read = saying_what_changed(read, new, threshold)
        read = replace(
            read, rows=read.rows.assign(prediction=pd.Series(new, dtype=object)), threshold=threshold
        )
    elif "prediction" not in read.rows:
        raise FairDiscoError(
            f"In {read.name}, {scores.title} runs from {score.min():g} to {score.max():g}, "
            "and is no probability. "
            "Give --threshold in its units."
        )
    why = f"{scores.title} is not a probability in every row"
    return replace(read, probabilities=_two_classes(score / score.max(), place), why_no_probabilities=why)


def _two_classes(score: np.ndarray, place: int) -> np.ndarray:
    """[rows, 2], with `score` at `place`."""
    return np.column_stack([1 - score, score] if place else [score, 1 - score])
