"""The table of counts behind every figure, and the tables of rates that are read from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Shape = tuple[int, int]
"""How many groups, and how many classes."""


class Counts(NamedTuple):
    """The diagonal and the margins of the counts by group, true class and predicted class.

    Each is [..., groups + 1, classes], with the rows of unknown group last. No figure needs more of the
    table, and this much stays small for a thousand resamples of 114 classes.
    """

    correct: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray


class Rates(NamedTuple):
    """Successes and trials, each [..., kinds of rate, groups]."""

    hits: np.ndarray
    trials: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return divide(self.hits, self.trials)


RateReader = Callable[[Counts], Rates]


def divide(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Divide, with NaN for 0/0 and no warning."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(above, below)


def find_cells(groups: np.ndarray, classes: np.ndarray, shape: Shape) -> np.ndarray:
    """Find each row's position in a flattened [groups + 1, classes] table."""
    return np.mod(groups, shape[0] + 1, dtype=np.int64) * shape[1] + classes


def tally(labels: np.ndarray, predictions: np.ndarray, groups: np.ndarray, shape: Shape) -> Counts:
    def count(cells: np.ndarray) -> np.ndarray:
        return np.bincount(cells, minlength=(shape[0] + 1) * shape[1]).reshape(-1, shape[1])

    actual = find_cells(groups, labels, shape)
    return Counts(
        count(actual[labels == predictions]), count(actual), count(find_cells(groups, predictions, shape))
    )


def join_groups(counts: Counts) -> Counts:
    """Take every row, those of unknown group too, as one group."""
    totals = (part.sum(axis=-2, keepdims=True) for part in counts)
    return Counts(*(np.concatenate([total, np.zeros_like(total)], axis=-2) for total in totals))


def keep_group(counts: Counts, group: int) -> Counts:
    """Give the same table with one group left."""
    return Counts(*(part[..., [group, -1], :] for part in counts))


def _turn_by_class(counts: Counts) -> Counts:
    return Counts(*(part[..., :-1, :].swapaxes(-1, -2) for part in counts))


def accuracies(counts: Counts) -> Rates:
    """Read P(prediction = label | group), as [..., 1, groups]."""
    correct, actual, _ = _turn_by_class(counts)
    return Rates(correct.sum(axis=-2, keepdims=True), actual.sum(axis=-2, keepdims=True))


def recalls(counts: Counts) -> Rates:
    """Read P(prediction = c | label = c, group)."""
    correct, actual, _ = _turn_by_class(counts)
    return Rates(correct, actual)


def precisions(counts: Counts) -> Rates:
    """Read P(label = c | prediction = c, group)."""
    correct, _, predicted = _turn_by_class(counts)
    return Rates(correct, predicted)


def specificities(counts: Counts) -> Rates:
    """Read P(prediction != c | label != c, group)."""
    correct, actual, predicted = _turn_by_class(counts)
    negatives = actual.sum(axis=-2, keepdims=True) - actual
    return Rates(negatives - predicted + correct, negatives)


def prediction_rates(counts: Counts) -> Rates:
    """Read P(prediction = c | group)."""
    predicted = _turn_by_class(counts).predicted
    return Rates(predicted, np.broadcast_to(predicted.sum(axis=-2, keepdims=True), predicted.shape))


def overlaps(counts: Counts) -> Rates:
    """Read Jaccard's J = P(label = c and prediction = c | either is c, group). F1 is 2J / (1 + J)."""
    correct, actual, predicted = _turn_by_class(counts)
    return Rates(correct, actual + predicted - correct)


def odds(counts: Counts) -> Rates:
    """Read each class's recall, then each class's specificity."""
    pairs = zip(recalls(counts), specificities(counts), strict=True)
    return Rates(*(np.concatenate(pair, axis=-2) for pair in pairs))


def decide(scores: np.ndarray, positive: int | None = None, threshold: float | None = None) -> np.ndarray:
    """Give each row of [rows, classes] its class: the likeliest, and of equals the first.

    With a threshold, a row is of the class `positive` exactly when its probability for that class reaches
    the threshold, and is otherwise of the likeliest other class.
    """
    if positive is None or threshold is None:
        return scores.argmax(axis=1)
    others = np.where(np.arange(scores.shape[1]) == positive, -np.inf, scores)
    return np.where(scores[:, positive] >= threshold, positive, others.argmax(axis=1))
