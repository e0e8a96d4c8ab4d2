"""One table that holds several seeds, runs, models or folds."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.columns import is_ours, is_row_count
from fairdisco_hub.auditing.predictions import Predictions, pooled
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.pooling import by_seed
from fairdisco_hub.tables import Table, header_key

_NUMBER = "(id|idx|index|no|nr|num|number|name)?"
_HEADERS = {
    "seed": re.compile(
        rf"(\w*seed|randomstate|(train|training)?run|repeat|repetition|replicate|rep){_NUMBER}"
    ),
    "model": re.compile(rf"(model|arch|architecture|backbone|checkpoint|ckpt|epoch|classifier){_NUMBER}"),
    "fold": re.compile(rf"(cv|k|test|outer)?fold{_NUMBER}"),
    # These may as well describe the photograph, so they count only where the rows repeat.
    "variant": re.compile(
        r"(method|algorithm|experiment|exp|trial|iteration|iter|step"
        rf"|config|variant|version|setting|split){_NUMBER}"
    ),
}
_FEWEST_ROWS_ALIKE = 10
_IDS_AT_ONCE = 100_000


def kind_of_repeat(column: str) -> str | None:
    return next((kind for kind, header in _HEADERS.items() if header.fullmatch(header_key(column))), None)


def split_repeats(
    read: Predictions, table: Table, id_column: str | None, used: Collection[str], *, trust_ids: bool
) -> list[Predictions]:
    """A set of predictions for each seed, with the folds pooled. `used` columns have another role."""
    marks = pd.DataFrame(
        {
            column: text
            for column in table.columns
            if kind_of_repeat(column)
            and column not in used
            and 1 < (text := table.text(column)).nunique() <= len(table) / 2
        }
    )
    if id_column and _may_repeat(read.rows["id"]) and not read.rows["id"].is_unique:
        by = _telling_ids_apart(read.rows["id"], marks)
        if not by:
            table.refuse_repeats(
                read.rows["id"], id_column, "id", "Keep one row for each image, or choose rows with --where."
            )
        return _by_ids(read, marks[by])
    # The dataset's own columns may have any name, but not these.
    marks = marks.filter(regex="(?i)seed|model") if is_ours(table) and not id_column else marks
    by = (
        []
        if trust_ids or (is_ours(table) and id_column)
        else [one for one in marks if _repeats_rows(read, marks, one)]
    )
    if by:
        # Whatever the ids count, it is not images.
        read = replace(read, rows=read.rows.drop(columns="id", errors="ignore"))
        return _distinct(read, [read.taking(rows) for rows in _parts(marks[by])], marks[by])
    if apart := [repr(one) for one in marks if kind_of_repeat(one) != "variant" and not is_ours(table)]:
        how = "They share no id" if id_column else "With no ids to check, they are taken to share no image"
        read = read.noting(f"The rows of every {listing(apart)} are pooled. {how}.")
    return [read]


def _may_repeat(ids: pd.Series) -> bool:
    """By hashes, since pandas would hold millions of ids twice over to tell."""
    parts = (ids.iloc[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))
    hashes = np.sort(
        np.concatenate([pd.util.hash_pandas_object(part, index=False, categorize=False) for part in parts])
    )
    return bool((hashes[1:] == hashes[:-1]).any())


def _of_kinds(marks: pd.DataFrame, *kinds: str) -> list[str]:
    return [column for column in marks if kind_of_repeat(column) in kinds]


def _parts(marks: pd.DataFrame) -> list[np.ndarray]:
    """The positions of the rows that agree in every column, in the order of their first rows."""
    return sorted(marks.groupby(list(marks.columns)).indices.values(), key=lambda rows: rows[0])


def _telling_ids_apart(ids: pd.Series, marks: pd.DataFrame) -> list[str]:
    for kinds in (("seed", "model"), ("seed", "model", "fold"), tuple(_HEADERS)):
        by = _of_kinds(marks, *kinds)
        if by and not pd.concat([marks[by], ids], axis="columns").duplicated().any():
            return by
    return []


def _repeats_rows(read: Predictions, marks: pd.DataFrame, column: str) -> bool:
    """Whether the column's values stand for the same images, where no id repeats to show it."""
    kind, ids = kind_of_repeat(column), read.rows.get("id")
    cells = read.rows.groupby(["label", "group"], dropna=False).ngroup().to_numpy()
    first, *others = (cells[rows] for rows in _parts(marks[[column]]))
    in_step = len(first) >= _FEWEST_ROWS_ALIKE and all(np.array_equal(first, other) for other in others)
    if kind in ("fold", "variant"):
        return in_step and (ids is None or (kind == "variant" and is_row_count(ids)))
    if ids is None:
        one_for_each_fold = any(
            marks.groupby(fold)[column].nunique().max() == 1
            and marks[fold].nunique() == marks[column].nunique()
            for fold in _of_kinds(marks, "fold")
        )
        return in_step or not one_for_each_fold
    return in_step or (
        is_row_count(ids) and all(np.array_equal(np.sort(first), np.sort(other)) for other in others)
    )


def _by_ids(read: Predictions, marks: pd.DataFrame) -> list[Predictions]:
    parts = [read.taking(rows) for rows in _parts(marks)]
    test_sets = {frozenset(part.rows["id"]) for part in parts}
    repeats, left_over = by_seed(parts, lambda part: frozenset(part.rows["id"]), lambda _: None)
    if left_over or sum(map(len, test_sets)) > len(frozenset().union(*test_sets)):
        raise FairDiscoError(
            f"{_holding(read, marks)}, on test sets that overlap without being equal. "
            f"Choose one with {_choice(marks)}."
        )
    return _distinct(read, [pooled(read.name, folds) for folds in repeats], marks)


def _distinct(read: Predictions, repeats: Sequence[Predictions], marks: pd.DataFrame) -> list[Predictions]:
    names = listing(map(repr, marks.columns))
    if all(_same(repeats[0], other) for other in repeats[1:]):
        note = (
            f"The table repeats the same {len(repeats[0].rows):,} predictions {len(repeats)} times, "
            f"by {names}. They count once."
        )
        return [repeats[0].noting(note)]
    if _of_kinds(marks, "model", "variant") or len({len(one.rows) for one in repeats}) > 1:
        raise FairDiscoError(
            f"{_holding(read, marks)}, which are not independent. Choose one with {_choice(marks)} "
            "(in compare, also --where-a and --where-b). "
            "If they are different images, name their ids with --id-column."
        )
    note = f"The {len(repeats)} sets of rows by {names} are read as seeds of one model."
    return [replace(one.noting(note), one_seed=_choice(marks)) for one in repeats]


def _same(one: Predictions, other: Predictions) -> bool:
    def in_order(read: Predictions) -> Predictions:
        return read.taking(read.rows["id"].argsort().to_numpy()) if "id" in read.rows else read

    one, other = in_order(one), in_order(other)
    return one.rows.equals(other.rows) and (
        one.probabilities is None or np.array_equal(one.probabilities, np.asarray(other.probabilities))
    )


def _holding(read: Predictions, marks: pd.DataFrame) -> str:
    values = (f"{column!r} ({listing(marks[column].unique(), 4)})" for column in marks)
    return f"{read.name} holds rows of several {' and '.join(values)}"


def _choice(marks: pd.DataFrame) -> str:
    return " ".join(f"--where {shlex.quote(f'{column}={marks[column].iloc[0]}')}" for column in marks)
