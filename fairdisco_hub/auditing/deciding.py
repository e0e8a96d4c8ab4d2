"""Probabilities joined to the rows, and the rows decided from them where that is called for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.classes import DIGITS
from fairdisco_hub.auditing.predictions import Predictions, decided
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.decisions import decide
from fairdisco_hub.tables import label_key

ROUNDING = 0.005
"""How far a probability written to two decimals may be off."""


def place_of(classes: list[str], name: str) -> int:
    """Of the class that a header names, by its name or its number."""
    keys, key = [label_key(one) for one in classes], label_key(name)
    if key in keys:
        return keys.index(key)
    digits = [DIGITS.get(one, one) for one in keys]
    return digits.index(DIGITS.get(key, key)) if DIGITS.get(key, key) in digits else int(key)


def sums_to_one(probabilities: np.ndarray) -> np.ndarray:
    """For each row, whether it does so within rounding."""
    return abs(probabilities.sum(axis=1) - 1) <= max(0.011, ROUNDING * min(probabilities.shape[1], 10))


def with_probabilities(read: Predictions, probabilities: np.ndarray, threshold: float | None) -> Predictions:
    rows = read.rows
    if threshold is not None or "prediction" not in rows:
        new = decided(probabilities, read.classes, read.positive, threshold)
        read = replace(saying_what_changed(read, new, threshold), threshold=threshold)
        rows = rows.assign(prediction=pd.Series(new, dtype=object))
    predicted = pd.Index(read.classes).get_indexer(rows["prediction"])
    if read.threshold is None and at_odds(probabilities, predicted):
        read = read.noting(
            "Most predictions are not the likeliest class. "
            f"Check that the probabilities are for: {listing(read.classes)}."
        )
    confidence = probabilities[np.arange(len(predicted)), predicted]
    return replace(read, rows=rows.assign(confidence=confidence), probabilities=probabilities)


def at_odds(probabilities: np.ndarray, predicted: np.ndarray) -> bool:
    """Whether most predictions are not the likeliest class, and no threshold would explain that."""
    if np.mean(decide(probabilities) == predicted) >= 0.5:
        return False
    if probabilities.shape[1] > 2 or not np.ptp(predicted):
        return True
    return bool(probabilities[predicted == 1, 1].min() < probabilities[predicted == 0, 1].max())


def saying_what_changed(read: Predictions, new: np.ndarray, threshold: float | None) -> Predictions:
    if "prediction" not in read.rows:
        return read
    changed = (read.rows["prediction"].to_numpy() != new).sum()
    return read.noting(
        f"The rows are decided anew at a threshold of {threshold:g}, "
        f"which changes {changed:,} of {len(new):,} predictions."
    )
