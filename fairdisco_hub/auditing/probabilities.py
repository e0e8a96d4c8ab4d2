"""From a table's scores, whatever their kind, to probabilities."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fairdisco_hub.auditing.columns import is_ours
from fairdisco_hub.auditing.deciding import at_odds, place_of, sums_to_one, with_probabilities
from fairdisco_hub.auditing.one_hot import one_hot_codes
from fairdisco_hub.auditing.predictions import Predictions, Ranking
from fairdisco_hub.auditing.score_columns import ScoreColumns
from fairdisco_hub.auditing.single_score import with_single_score
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.scores import log_odds
from fairdisco_hub.tables import Table, header_key

_NEARLY_ONE = 1 + 1e-6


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
    if logits or values.max() <= _NEARLY_ONE or values.shape[1] > 1:
        check_threshold(threshold, logits=logits)
    if values.shape[1] == 1:
        given = values[:, 0]
        score = _single_probability(given, scores, logits)
        read = with_single_score(
            read, scores, score, Ranking(given, f"one {'logit' if logits else 'score'}"), threshold
        )
    else:
        read = _with_each_class(read, scores, values, logits, threshold)
    if hard:
        rows = read.rows.drop(columns="confidence")
        return replace(
            read, rows=rows, probabilities=None, ranking=None, threshold=None, why_no_probabilities=why
        )
    return read


def _single_probability(given: np.ndarray, scores: ScoreColumns, logits: bool) -> np.ndarray:
    """A score on a scale of its own stays as it is."""
    if not logits:
        return np.minimum(given, 1) if given.max() <= _NEARLY_ONE else given
    is_logarithm = "logprob" in header_key(scores.columns[0]) and given.max() <= 0
    return np.exp(given) if is_logarithm else expit(given)


def check_threshold(threshold: float | None, *, logits: bool) -> None:
    if threshold is not None and not (0 < threshold < 1 if logits else 0 <= threshold <= 1):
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
                (numbers < 0) | (numbers > _NEARLY_ONE),
                column,
                "{value} is not a probability. Give fractions from 0 to 1 (softmax, for logits), "
                "or name the columns with --score-column.",
            )
        table.release(column)
    if scores.logits:
        return values, read, True
    if values.min() < 0:
        return values, read.noting(f"The scores in {scores.title} go below 0, and are read as logits."), True
    if values.max() <= _NEARLY_ONE or values.shape[1] == 1:
        return values, read, False
    if np.allclose(values.sum(axis=1), 100, atol=values.shape[1] / 2):
        return values, read.noting(f"The scores in {scores.title} are read as percentages."), False
    return values, read.noting(f"The scores in {scores.title} go above 1, and are read as logits."), True


def _with_each_class(
    read: Predictions, scores: ScoreColumns, values: np.ndarray, logits: bool, threshold: float | None
) -> Predictions:
    order = np.argsort([place_of(read.classes, name) for name in scores.classes or ()])
    if len(order) != len(read.classes):
        raise FairDiscoError(
            f"In {read.name}, {scores.title} lack a score for one of {listing(read.classes)}. "
            "Give --score-column for each."
        )
    probabilities = values = values if (np.diff(order) > 0).all() else values[:, order]
    if logits:
        probabilities = softmax(values, axis=1)
        read = replace(read, ranking=Ranking(log_odds(values), "logits"))
    elif values.max() > 1:
        whole = 1 if values.max() <= _NEARLY_ONE else 100
        probabilities = np.minimum(values / whole, 1)
        read = replace(read, ranking=Ranking(values, f"parts of {whole}"))
    if scores.order_guessed and "prediction" in read.rows:
        predicted = pd.Index(read.classes).get_indexer(read.rows["prediction"])
        if at_odds(probabilities, predicted):
            raise FairDiscoError(
                f"In {read.name}, the predictions contradict the scores in {scores.title} in the order "
                f"{listing(read.classes)}. Give the class of each, in order, with classes= or --class-names."
            )
    if off := int((~sums_to_one(probabilities)).sum()):
        sums = probabilities.sum(axis=1)
        read = read.noting(
            f"In {off:,} of {len(sums):,} rows the probabilities do not sum to 1 (sums run from "
            f"{sums.min():.2f} to {sums.max():.2f}). Each is used as it is, as its own class's probability."
        )
    return with_probabilities(read, probabilities, threshold)
