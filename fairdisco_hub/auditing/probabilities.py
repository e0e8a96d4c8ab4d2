"""From a table's scores, whatever their kind, to probabilities."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from fairdisco_hub.auditing.columns import is_ours
from fairdisco_hub.auditing.deciding import ROUNDING, place_of, with_probabilities
from fairdisco_hub.auditing.one_hot import one_hot_codes
from fairdisco_hub.auditing.predictions import Predictions
from fairdisco_hub.auditing.score_columns import ScoreColumns
from fairdisco_hub.auditing.single_score import with_single_score
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import Table


def with_scores(
    read: Predictions, table: Table, scores: ScoreColumns, threshold: float | None
) -> Predictions:
    """`read` with probabilities, and with predictions if it had none or `threshold` is given."""
    values, read, logits = _values(read, table, scores)
    hard = not logits and not is_ours(table) and bool(((values == 0) | (values == 1)).all())
    why = f"{scores.title} holds decisions of 0 and 1, not probabilities"
    if hard and "prediction" in read.rows and threshold is None:
        return replace(read, why_no_probabilities=why)
    # Under the classes' own names, 0s and 1s are more likely the truth than the decisions.
    if hard and (
        threshold is not None or scores.bare or (values.shape[1] > 1 and one_hot_codes(values) is None)
    ):
        raise FairDiscoError(
            f"In {read.name}, {why}. "
            "Name the scores with --score-column, or the decisions with --prediction-column."
        )
    if threshold is not None and (logits or values.max() <= 1):
        _check_threshold(threshold, logits)
    if values.shape[1] == 1:
        read = with_single_score(read, scores, expit(values[:, 0]) if logits else values[:, 0], threshold)
    else:
        read = _with_each_class(read, scores, softmax(values, axis=1) if logits else values, threshold)
    if hard:
        rows = read.rows.drop(columns="confidence")
        return replace(read, rows=rows, probabilities=None, threshold=None, why_no_probabilities=why)
    return read


def _check_threshold(threshold: float, logits: bool) -> None:
    if not (0 < threshold < 1 if logits else 0 <= threshold <= 1):
        zero = " A logit of 0 is a probability of 0.5." if logits else ""
        raise FairDiscoError(f"--threshold is a probability, and {threshold:g} is not between 0 and 1.{zero}")


def _values(read: Predictions, table: Table, scores: ScoreColumns) -> tuple[np.ndarray, Predictions, bool]:
    """[rows, columns], and whether they are logits. Only a single score may be on a scale of its own."""
    table.load(scores.columns)
    values = np.empty((len(table), len(scores.columns)))
    for place, column in enumerate(scores.columns):
        values[:, place] = numbers = table.numbers(column)
        if scores.probabilities:
            table.refuse(
                (numbers < 0) | (numbers > 1 + 1e-6),
                column,
                "{value} is not a probability. Give fractions from 0 to 1 (softmax, for logits), "
                "or name the columns with --score-column.",
            )
        table.release(column)
    if scores.logits:
        return values, read, True
    if values.min() < 0:
        return values, read.noting(f"The scores in {scores.title} go below 0, and are read as logits."), True
    if values.max() <= 1 + 1e-6:
        return np.minimum(values, 1, out=values), read, False
    if values.shape[1] == 1:
        return values, read, False
    if np.allclose(values.sum(axis=1), 100, atol=values.shape[1] / 2):
        return values / 100, read.noting(f"The scores in {scores.title} are read as percentages."), False
    return values, read.noting(f"The scores in {scores.title} go above 1, and are read as logits."), True


def _with_each_class(
    read: Predictions, scores: ScoreColumns, values: np.ndarray, threshold: float | None
) -> Predictions:
    order = np.argsort([place_of(read.classes, name) for name in scores.classes or ()])
    if len(order) != len(read.classes):
        raise FairDiscoError(
            f"In {read.name}, {scores.title} lack a score for one of {listing(read.classes)}. "
            "Give --score-column for each."
        )
    probabilities = values if (np.diff(order) > 0).all() else values[:, order]
    sums = probabilities.sum(axis=1)
    if off := int((abs(sums - 1) > max(0.011, ROUNDING * min(len(order), 10))).sum()):
        read = read.noting(
            f"In {off:,} of {len(sums):,} rows the probabilities do not sum to 1 (sums run from "
            f"{sums.min():.2f} to "
            f"{sums.max():.2f}). They are used as they are, so read the calibration with care."
        )
    return with_probabilities(read, probabilities, threshold)
