"""Predictions given as arrays. They go through the table reader, so that the same rules hold."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.columns import NO_COLUMN, TableOptions
from fairdisco_hub.predictions.from_table import guess_predictions
from fairdisco_hub.predictions.predictions import PROBABILITY_PREFIX, Predictions, sort_naturally
from fairdisco_hub.predictions.rows import UNLABELLED
from fairdisco_hub.predictions.score_columns import ScoreColumns, decode_one_hot
from fairdisco_hub.tables import header_key, label_key, read_table

_SCORES = ("probabilities", "logits")
_HEADERS = {name + "s": name for name in ("label", "prediction", "id", "patient", "lesion", "source")}
_HEADERS["diagnoses"] = "diagnosis"
_TELLING_NAME = re.compile(
    "^(fitzpatrick|fst|skintype|skintoneclass)$|monk|site|hospital|clinic(?!al)|cent(er|re)|^age"
)


def as_column(name: str, values: Any) -> list[Any]:
    """Turn a list, Series, array or tensor into plain values. One-hot truth becomes the classes' numbers."""
    if isinstance(values, str | set | frozenset | Mapping) or not np.iterable(values):
        raise FairDiscoError(
            f"{name} must hold one value for each row, in order; it is {str(values)[:80]!r}."
        )
    array = values.to_numpy() if isinstance(values, pd.DataFrame) else values
    plain = [_as_plain(value) for value in (array.tolist() if hasattr(array, "tolist") else array)]
    if not (plain and isinstance(plain[0], list | tuple)):
        return plain
    widths = {len(row) if isinstance(row, list | tuple) else 0 for row in plain}
    if widths == {1}:
        return [row[0] for row in plain]
    codes = (
        decode_one_hot(np.array(plain))
        if len(widths) == 1 and name in ("labels", "references", "predictions")
        else None
    )
    if codes is None:
        raise FairDiscoError(
            f"{name} must hold one value for each row, and has several. If these are probabilities, "
            "pass their argmax."
        )
    return (values.columns.to_numpy()[codes] if isinstance(values, pd.DataFrame) else codes).tolist()


def as_classes(classes: Any) -> list[Any] | None:
    """Turn a list, or a dict between classes and their numbers, into the classes in order."""
    if isinstance(classes, Mapping):
        numbers = set(range(len(classes)))
        if set(classes) == numbers:
            return [classes[number] for number in sorted(numbers)]
        return sorted(classes, key=classes.__getitem__) if set(classes.values()) == numbers else list(classes)
    if isinstance(classes, set | frozenset):
        names = sort_naturally(map(str, classes))
        if all(isinstance(name, str) for name in classes) and names != sorted(classes):
            raise FairDiscoError("classes= is a set, whose order is in doubt. Give a list.")
        return names
    return None if classes is None else as_column("classes", classes)


def _as_plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def align(arrays: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Put the arrays' rows in one order, with a note if any moved. Dicts count as Series."""
    arrays = {
        name: _as_series(values) if isinstance(values, Mapping) else values for name, values in arrays.items()
    }
    indexes = {name: one.index for name, one in arrays.items() if isinstance(one, pd.Series | pd.DataFrame)}
    first = next(iter(indexes), "")
    if not (moved := [name for name, index in indexes.items() if not index.equals(indexes[first])]):
        return arrays, []
    index = indexes[first]
    same_keys = index.is_unique and all(
        len(other) == len(index) and other.is_unique and other.isin(index).all() for other in indexes.values()
    )
    if not same_keys or len(indexes) < len(arrays):
        unindexed = listing(name for name in arrays if name not in indexes)
        cause = f"are in different orders, and {unindexed} could follow either" if same_keys else "differ"
        raise FairDiscoError(
            f"The indexes or keys of {first} and {listing(moved)} {cause}. Give all the same index, "
            "or pass .to_numpy() of each to pair rows by position."
        )
    note = f"The rows of {listing(moved)} are matched to those of {first} by index, and not by position."
    return {name: values.reindex(index) for name, values in arrays.items()}, [note]


def _as_series(values: Mapping[Any, Any]) -> pd.Series:
    return pd.Series([_as_plain(value) for value in values.values()], index=list(values), dtype=object)


def from_arrays(arrays: dict[str, Any], options: TableOptions) -> Predictions:
    """Read `arrays`, which has labels and some of `audit`'s other arrays."""
    arrays = {name: values for name, values in arrays.items() if values is not None}
    kinds = [name for name in _SCORES if name in arrays]
    if "labels" not in arrays or not (kinds or "predictions" in arrays) or len(kinds) > 1:
        raise FairDiscoError(
            "Give a table, or labels= and predictions=, "
            "probabilities= or logits= (not the last two together)."
        )
    if options.where:
        raise FairDiscoError("where= chooses rows of a table. With arrays, pass only the rows wanted.")
    if options.truth is not None:
        raise FairDiscoError("truth= is joined to a table. With arrays, pass the truth as labels=.")
    by_key = isinstance(arrays["labels"], Mapping)
    for name in {*kinds, "groups"} & set(arrays):
        arrays[name] = _frame_columns(arrays[name], arrays["labels"])
    arrays, notes = align(arrays)
    if by_key:
        arrays.setdefault("ids", arrays["labels"].index)
    crossed: dict[Any, Any] = {}
    if (groups := arrays.pop("groups", None)) is not None:
        crossed = (
            dict(groups.items()) if isinstance(groups, pd.DataFrame) else {_choose_header(groups): groups}
        )
    columns = {name: as_column(name, values) for name, values in arrays.items() if name not in kinds}
    matrix = _as_matrix(kinds[0], arrays[kinds[0]]) if kinds else None
    group_columns = {str(name): as_column("groups", values) for name, values in crossed.items()}
    lengths = {name: len(values) for name, values in columns.items()}
    lengths |= {"groups": len(next(iter(group_columns.values())))} if group_columns else {}
    lengths |= {} if matrix is None else {kinds[0]: len(matrix)}
    if len(set(lengths.values())) > 1:
        sizes = listing(f"{name} {length:,}" for name, length in lengths.items())
        raise FairDiscoError(f"The arrays differ in length: {sizes}. Give one value for each row.")

    headed_columns = {_HEADERS[name]: values for name, values in columns.items()}
    frame = pd.DataFrame(headed_columns | group_columns, dtype=object)
    # A row that lacks everything is an error here, not an empty line to skip.
    frame["label"] = frame["label"].where(frame["label"].notna(), "")
    scores = None
    if matrix is not None:
        headed = _find_headed_classes(arrays[kinds[0]], columns["labels"], options)
        if headed is None and options.classes is None and (matrix.shape[1] > 1 or options.positive is None):
            _refuse_doubtful_order(kinds[0], [*columns["labels"], *columns.get("predictions", ())])
        if headed and len(headed) > 1 and options.classes is None:
            options = replace(options, classes=headed)
        names = [f"{kinds[0]}[{place}]" for place in range(matrix.shape[1])]
        frame = pd.concat([frame, pd.DataFrame(matrix, columns=names)], axis="columns")
        scores = ScoreColumns(
            names, headed, logits=kinds == ["logits"], named=True, typed_as=f"{kinds[0]}=", is_array=True
        )
    options = TableOptions(
        groups=list(group_columns) or [NO_COLUMN],
        class_map=options.class_map,
        reads_lesions=options.reads_lesions,
        classes=options.classes,
        positive=options.positive,
        threshold=options.threshold,
        melanoma_threshold=options.melanoma_threshold,
        scale=options.scale,
        diagnosis="diagnosis" if "diagnoses" in columns else options.diagnosis,
    )
    (read,) = guess_predictions(read_table(frame), options, scores)
    origin = f"Read {len(read):,} of {len(frame):,} rows from the arrays {listing(lengths)}."
    return replace(read.with_notes(*notes), origin=origin)


def _frame_columns(values: Any, labels: Any) -> Any:
    """Turn a dict of whole columns, such as one for each class, into a DataFrame. Others are keyed by row."""
    row_keys = set(labels.keys() if isinstance(labels, Mapping | pd.Series) else ())
    if not isinstance(values, Mapping) or set(values) == row_keys or set(map(np.ndim, values.values())) - {1}:
        return values
    try:
        frame = pd.DataFrame(dict(values))
    except ValueError as error:
        raise FairDiscoError(
            f"The columns {listing(values)} differ in length. Give one value for each row."
        ) from error
    indexed = any(isinstance(one, pd.Series) for one in values.values())
    follows_labels = not indexed and isinstance(labels, pd.Series) and len(labels) == len(frame)
    return frame.set_axis(labels.index) if follows_labels else frame


def _choose_header(groups: Any) -> str:
    """Keep a Series' name if it may show what numbers from 1 to 6 are, and otherwise use `group`."""
    name = getattr(groups, "name", None)
    return name if isinstance(name, str) and _TELLING_NAME.search(header_key(name)) else "group"


def _as_matrix(name: str, values: Any) -> np.ndarray:
    rows = values.tolist() if hasattr(values, "detach") or isinstance(values, pd.Series) else values
    try:
        scores = np.asarray(rows, float)
    except (TypeError, ValueError) as error:
        raise FairDiscoError(f"{name} must be numbers of shape [rows, classes]: {error}.") from error
    if name == "logits" and (scores.ndim not in (1, 2) or not np.isfinite(scores).all()):
        raise FairDiscoError("logits must be finite, of shape [rows, classes] or [rows].")
    if name != "logits" and (scores.ndim not in (1, 2) or not ((scores >= 0) & (scores <= 1 + 1e-6)).all()):
        raise FairDiscoError(
            "probabilities must have shape [rows, classes] and lie between 0 and 1. "
            "Pass logits as logits=, or apply softmax."
        )
    return scores[:, None] if scores.ndim == 1 else scores


def _find_headed_classes(scores: Any, labels: list[Any], options: TableOptions) -> list[str] | None:
    """Find the classes that a DataFrame's columns name, if they do."""
    if not isinstance(scores, pd.DataFrame) or isinstance(scores.columns, pd.RangeIndex):
        return None
    names = [str(name).removeprefix(PROBABILITY_PREFIX).removeprefix("logit_") for name in scores.columns]
    keys = set(map(label_key, names))
    if options.classes is not None:
        return names if keys <= set(map(label_key, options.classes)) else None
    return names if len(names) > 1 or keys <= set(map(label_key, set(labels))) else None


def _refuse_doubtful_order(name: str, values: list[Any]) -> None:
    """scikit-learn sorts "Melanoma" before "benign", and "10" before "2". We do neither."""
    distinct = {value for value in set(values) if not pd.isna(value) and label_key(value) not in UNLABELLED}
    if len({isinstance(value, str) for value in distinct}) > 1:
        return
    theirs = list(dict.fromkeys(map(label_key, sorted(distinct))))
    if theirs != (ours := sort_naturally(theirs)):
        raise FairDiscoError(
            f"The order of the classes in {name} could be {listing(ours)} or, as in scikit-learn, "
            f"{listing(theirs)}. "
            "Pass classes=, such as the estimator's classes_."
        )
