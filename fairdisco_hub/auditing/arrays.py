"""Predictions given as arrays. They go through the table reader, so that the same rules hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.reading import (
    Columns,
    Predictions,
    natural_order,
    read_predictions,
    two_classes,
    with_probabilities,
)
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.decisions import decide
from fairdisco_hub.tables import label_key


def as_column(name: str, values: Any) -> list[Any]:
    """A list, Series, array or tensor as plain Python values."""
    if isinstance(values, str) or not np.iterable(values):
        raise FairDiscoError(f"{name} must hold one value for each row; it is {values!r}.")
    plain = values.tolist() if hasattr(values, "tolist") else list(values)
    if plain and (isinstance(values, pd.DataFrame) or np.ndim(plain[0]) > 0):
        raise FairDiscoError(
            f"{name} must hold one value for each row, and has several. If these are probabilities, "
            "pass their argmax."
        )
    return [value.item() if hasattr(value, "item") else value for value in plain]


def from_arrays(
    arrays: dict[str, Any], probabilities: Any = None, classes: Sequence[Any] | None = None
) -> Predictions:
    """`arrays` has labels and groups, and may have predictions, patients, sources and ids."""
    columns = {name: as_column(name, values) for name, values in arrays.items() if values is not None}
    if not {"labels", "groups"} <= set(columns) or ("predictions" not in columns and probabilities is None):
        raise FairDiscoError("Give a table, or labels=, groups= and either predictions= or probabilities=.")
    scores = None
    if probabilities is not None:
        if classes is None and isinstance(probabilities, pd.DataFrame):
            classes = [str(name).removeprefix("prob_") for name in probabilities.columns]
        scores = _checked(probabilities)
        classes = _classes_of(columns, scores.shape[1], classes)
        if "predictions" not in columns:
            columns["predictions"] = [classes[code] for code in decide(scores)]
    lengths = {name: len(values) for name, values in columns.items()}
    lengths |= {} if scores is None else {"probabilities": len(scores)}
    if len(set(lengths.values())) > 1:
        sizes = listing(f"{name} {length:,}" for name, length in lengths.items())
        raise FairDiscoError(f"The arrays differ in length: {sizes}. Give one value for each row.")
    frame = pd.DataFrame({name.removesuffix("s"): values for name, values in columns.items()}, dtype=object)
    # A row that lacks everything is an error here, not an empty line to skip.
    frame["label"] = frame["label"].where(frame["label"].notna(), "")
    read = read_predictions(frame, Columns(), classes)
    return read if scores is None else with_probabilities(read, scores)


def _checked(probabilities: Any) -> np.ndarray:
    try:
        scores = np.asarray(
            probabilities.tolist() if hasattr(probabilities, "detach") else probabilities, float
        )
    except (TypeError, ValueError) as error:
        raise FairDiscoError(f"probabilities must be numbers of shape [rows, classes]: {error}.") from error
    if scores.ndim not in (1, 2) or not ((scores >= 0) & (scores <= 1 + 1e-6)).all():
        raise FairDiscoError(
            "probabilities must have shape [rows, classes] and lie between 0 and 1. Apply softmax to logits."
        )
    return two_classes(scores.ravel()) if scores.ndim == 1 or scores.shape[1] == 1 else scores


def _classes_of(columns: dict[str, list[Any]], count: int, given: Sequence[Any] | None) -> list[Any]:
    """The class of each column of probabilities: as given, else by number, else in sorted order."""
    if given is None:
        values = {*columns["labels"], *columns.get("predictions", ())}
        keys = natural_order({label_key(value) for value in values})
        numbers = [str(code) for code in range(count)]
        given = numbers if set(keys) <= set(numbers) else keys
    if len(given) != count:
        raise FairDiscoError(
            f"probabilities has {count} columns, and the classes are {listing(given)}. "
            "Pass classes= with the class of each column, in order."
        )
    return list(given)
