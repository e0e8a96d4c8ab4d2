"""Which rows of a table of predictions are audited, how often each counts, and which are repeats."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.resampling import encode_jointly
from fairdisco_hub.predictions.columns import NO_COLUMN, WEIGHT, TableOptions, find_named, is_row_count
from fairdisco_hub.predictions.pooling import group_by_seed, pool
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.tables import Table, header_key, label_key

UNLABELLED = frozenset({"-1", "unknown", "unk", "unlabelled", "unlabeled"})
SPLIT_HEADER = re.compile(
    r"(data|dataset|eval|traintest)?"
    r"(split|partition|subset|set|phase|stage|mode|usage|fold|cohort)(name|type)?"
    r"|dataset|is(?P<side>train(ing)?|val(id(ation)?)?|test)"
)
_SEEN = re.compile(
    r"(?<![a-z])(train(ing)?|trainval|val(id(ation|ate)?)?|dev(elopment)?|tun(e|ing))(set)?(?![a-z])"
)
_TEST = re.compile(r"(?<![a-z])(test(ing)?|hold-?out|held-?out|external)(set)?(?![a-z])")


def _read_keys(table: Table, column: str) -> tuple[pd.Series, dict[str, str]]:
    """Read a column's text, and the `label_key` of each of its distinct values."""
    text = table.text(column)
    return text, {value: label_key(value) for value in text.unique()}


def _find_rows(text: pd.Series, keys: Mapping[str, str], wanted: Collection[str]) -> pd.Series:
    return text.isin([value for value, key in keys.items() if key in wanted])


def _as_list(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def narrow_rows(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Choose the rows for one side of a comparison, whose `own` choice must lie within that for both."""
    for column in shared.keys() & own.keys():
        both, one = _as_list(shared[column]), _as_list(own[column])
        if not set(map(label_key, one)) <= set(map(label_key, both)):
            raise FairDiscoError(
                f"--where asks for the rows whose {column!r} is {listing(both)}, and --where-a or --where-b "
                f"for {listing(one)}. Give that column with --where-a and --where-b alone."
            )
    return {**shared, **own}


def keep_asked_rows(table: Table, where: Mapping[str, Any]) -> Table:
    """Keep the rows that have, in every column of `where`, the value given or one of those listed."""
    for name, given in where.items():
        column = find_named(table, "", name, flag="--where")
        values = _as_list(given)
        text, keys = _read_keys(table, column)
        absent = [repr(value) for value in values if label_key(value) not in keys.values()]
        if absent or not values:
            raise FairDiscoError(
                f"No row of {table.name} has {listing(absent) if values else 'an empty list'} in the column "
                f"{column!r}. "
                f"Give --where one of: {listing(keys, 20)}."
            )
        kept = _find_rows(text, keys, set(map(label_key, values)))
        note = (
            f"Only the rows whose {column!r} is {listing(values)} are read: {kept.sum():,} of {len(text):,}."
        )
        table = table.taking(kept, note)
    return table


def keep_held_out_rows(table: Table, asked_for: Collection[str]) -> Table:
    """Drop training and validation rows, unless the column that marks them is one of `asked_for`."""
    columns = [column for column in table.columns if SPLIT_HEADER.fullmatch(header_key(column))]
    for column in columns:
        text, keys = _read_keys(table, column)
        if side := SPLIT_HEADER.fullmatch(header_key(column))["side"]:  # type: ignore[index]
            other = "train" if side == "test" else ""
            keys = {value: side if key in ("1", "true", "yes") else other for value, key in keys.items()}
        tests = {key for key in keys.values() if _TEST.search(key)}
        seen = {key for key in keys.values() if _SEEN.search(key)} - tests
        if not seen or header_key(column) in map(header_key, asked_for):
            continue
        kept = _find_rows(text, keys, tests or set(keys.values()) - seen)
        if not kept.any():
            raise FairDiscoError(
                f"{table.name} has no test rows: the column {column!r} holds {listing(map(repr, keys))}. "
                f"To audit training or validation rows all the same, give --where {column}={list(keys)[-1]}."
            )
        counts = listing(f"{count:,} {value!r}" for value, count in text[~kept].value_counts().items())
        table = table.taking(
            kept,
            f"Rows that the column {column!r} does not mark as test rows are left out: {counts}. "
            "--where chooses others.",
        )
    return table


def keep_labelled_rows(table: Table, column: str, classes: Collection[str]) -> Table:
    """Drop the rows marked as unlabelled. `classes` are the keys that the model is known to use."""
    text, keys = _read_keys(table, column)
    marks = (set(keys.values()) & UNLABELLED) - set(classes)
    others = set(keys.values()) - marks
    if marks == {"-1"} and len(others) == 1 and min(others).isdigit():
        if set(classes) <= others:
            note = f"In the column {column!r}, -1 is read as one of the two classes."
            return table.taking(np.ones(len(table)), note)
        raise FairDiscoError(
            f"In {table.name}, the labels are -1 and {min(others)}, and the model's classes are "
            f"{listing(sorted(classes), 4)}. Write both the same way. If -1 marks unlabelled rows, "
            f"give --where {column}={min(others)}."
        )
    if not marks:
        return table
    unlabelled = _find_rows(text, keys, marks)
    if unlabelled.all():
        raise FairDiscoError(f"Every row of {table.name} is unlabelled in {column!r}. Check --label-column.")
    note = (
        f"Unlabelled rows, marked {listing(map(repr, sorted(marks)))}, are left out: "
        f"{unlabelled.sum():,} of {len(text):,}."
    )
    return table.taking(~unlabelled, note)


def parse_where(pairs: list[str] | None) -> dict[str, list[str]]:
    """Parse texts such as `split=test`."""
    where: dict[str, list[str]] = {}
    for pair in pairs or ():
        column, equals, value = pair.partition("=")
        if not (column and equals):
            raise FairDiscoError(f"--where takes COLUMN=VALUE, as in split=test, not {pair!r}.")
        where.setdefault(column.strip(), []).append(value.strip())
    return where


_THINGS = "(cases|images|photos|photographs|rows|samples|examples|obs|observations|lesions|patients|records)"
_COUNT = re.compile(
    rf"(case|image|row|sample)?(counts?|cnt)|freq|frequency|tally|occurrences|support"
    rf"|(n|no|nb|num|number|count|total)(of)?{_THINGS}|countof\w+"
)
_COUNT_OR_NUMBERING = re.compile(rf"n|nb|num|number|total|size|len|qty|quantity|{_THINGS}")
_SHARE = re.compile(r"proportion|percent|percentage|pct|share|fraction")


def find_count_column(
    table: Table, read: Predictions, options: TableOptions, used: Collection[str]
) -> str | None:
    """Find the column that says how many cases each row stands for, if there is one."""
    if options.count:
        return None if options.count == NO_COLUMN else find_named(table, "count", options.count)
    unused = [one for one in table.columns if one not in used]
    kinds = (_COUNT, _COUNT_OR_NUMBERING, WEIGHT, _SHARE)
    headed = [one for one in unused if any(kind.fullmatch(header_key(one)) for kind in kinds)]
    if not headed:
        return None
    # A summary has each combination once. A table of photographs soon repeats one.
    summary = encode_jointly([read.label, read.prediction, read.group]).max() + 1 == len(read)
    has_ids = "id" in read.columns and not is_row_count(read.columns["id"])
    found = [one for one in headed if _may_hold_counts(table, one, summary=summary)]
    counts = [one for one in found if any(kind.fullmatch(header_key(one)) for kind in kinds[:2])]
    if not found or (not summary and (has_ids or not counts)):
        return None
    if summary and len(counts) == 1 and not has_ids:
        return counts[0]
    raise FairDiscoError(
        f"In {table.name}, {listing(map(repr, counts or found))} may say how many cases each row stands for. "
        f"Name the column of counts with --count-column, or give --count-column {NO_COLUMN} "
        "if each row is one case."
    )


def _may_hold_counts(table: Table, column: str, *, summary: bool) -> bool:
    text = table.text(column)
    numbers = pd.to_numeric(text.str.replace(r"[,%\s]", "", regex=True), errors="coerce").dropna().to_numpy()
    if (numbers == 1).all():
        return False
    if not _COUNT_OR_NUMBERING.fullmatch(header_key(column)):
        return True
    if summary:
        numbering = is_row_count(text)
    else:
        numbering = (np.diff(numbers) > 0).all() or (np.diff(np.sort(numbers)) == 1).all()
    measurements = header_key(column) != "n" and (numbers % 1 != 0).any()
    return not (numbering or measurements)


def read_counts(table: Table, column: str, classes: int) -> np.ndarray:
    # "1,200" and "1.200" are a thousand and more in some countries, and a fraction in others.
    table.refuse(
        ~table.text(column).str.fullmatch(r"[0-9]+([.,]0{1,2})?"),
        column,
        "{value} is not a count. Write a whole number from 0 up, with no separator.",
    )
    counts = table.numbers(column)
    most = min(limits.TABLE_ROWS, limits.TABLE_CELLS // classes)
    if not 0 < counts.sum() <= most:
        raise FairDiscoError(
            f"The counts in {table.name}, column {column!r}, add up to {counts.sum():,.0f}; an audit takes "
            f"from 1 to {most:,} cases. Check the column, or choose rows with --where."
        )
    return counts.astype(np.int64)


def expand_counts(read: Predictions, column: str) -> Predictions:
    """Repeat each row as many times as its `count`, which came from the table's `column`."""
    counts = read.columns["count"].to_numpy()
    read = replace(read.with_columns(count=None, id=None), from_counts=True)
    note = (
        f"Each row stands for as many cases as its {column!r} says: {counts.sum():,} in all. "
        f"--count-column {NO_COLUMN} reads each row as one."
    )
    return read.take(np.repeat(np.arange(len(counts)), counts)).with_notes(note)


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


def tell_kind_of_repeat(column: str) -> str | None:
    return next((kind for kind, header in _HEADERS.items() if header.fullmatch(header_key(column))), None)


def split_repeats(
    read: Predictions, table: Table, id_column: str | None, used: Collection[str], *, trust_ids: bool
) -> list[Predictions]:
    """Split the rows into seeds, with the folds pooled. `used` columns have another role."""
    marks = pd.DataFrame(
        {
            column: text
            for column in table.columns
            if tell_kind_of_repeat(column)
            and column not in used
            and 1 < (text := table.text(column)).nunique() <= len(table) / 2
        }
    )
    if id_column and has_repeats(read.columns["id"]):
        by = _find_telling_marks(read.columns["id"], marks)
        if not by:
            table.refuse_repeats(
                read.columns["id"],
                id_column,
                "id",
                "Keep one row for each image, or choose rows with --where.",
            )
        return _split_by_ids(read, marks[by])
    if not trust_ids and (by := [one for one in marks if _repeats_rows(read, marks, one)]):
        # Whatever the ids count, it is not images.
        read = read.with_columns(id=None)
        return _keep_distinct(read, [read.take(rows) for rows in _find_parts(marks[by])], marks[by])
    if apart := [repr(one) for one in marks if tell_kind_of_repeat(one) != "variant"]:
        how = "They share no id" if id_column else "With no ids to check, they are taken to share no image"
        read = read.with_notes(f"The rows of every {listing(apart)} are pooled. {how}.")
    return [read]


def has_repeats(ids: pd.Series) -> bool:
    """Look at hashes first, since pandas would hold millions of ids twice over to tell."""
    parts = (ids.iloc[start : start + _IDS_AT_ONCE] for start in range(0, len(ids), _IDS_AT_ONCE))
    hashes = np.sort(
        np.concatenate([pd.util.hash_pandas_object(part, index=False, categorize=False) for part in parts])
    )
    return bool((hashes[1:] == hashes[:-1]).any()) and not ids.is_unique


def _pick_kinds(marks: pd.DataFrame, *kinds: str) -> list[str]:
    return [column for column in marks if tell_kind_of_repeat(column) in kinds]


def _find_parts(marks: pd.DataFrame) -> list[np.ndarray]:
    """Find the positions of the rows that agree in every column, in the order of their first rows."""
    return sorted(marks.groupby(list(marks.columns)).indices.values(), key=lambda rows: rows[0])


def _find_telling_marks(ids: pd.Series, marks: pd.DataFrame) -> list[str]:
    for kinds in (("seed", "model"), ("seed", "model", "fold"), tuple(_HEADERS)):
        by = _pick_kinds(marks, *kinds)
        if by and not pd.concat([marks[by], ids], axis="columns").duplicated().any():
            return by
    return []


def _repeats_rows(read: Predictions, marks: pd.DataFrame, column: str) -> bool:
    """Say whether the column's values stand for the same images, where no id repeats to show it."""
    kind, ids = tell_kind_of_repeat(column), read.columns.get("id")
    cells = encode_jointly([read.label, read.group])
    first, *others = (cells[rows] for rows in _find_parts(marks[[column]]))
    in_step = len(first) >= _FEWEST_ROWS_ALIKE and all(np.array_equal(first, other) for other in others)
    if kind in ("fold", "variant"):
        return in_step and (ids is None or (kind == "variant" and is_row_count(ids)))
    if ids is None:
        one_for_each_fold = any(
            marks.groupby(fold)[column].nunique().max() == 1
            and marks[fold].nunique() == marks[column].nunique()
            for fold in _pick_kinds(marks, "fold")
        )
        return in_step or not one_for_each_fold
    return in_step or (
        is_row_count(ids) and all(np.array_equal(np.sort(first), np.sort(other)) for other in others)
    )


def _split_by_ids(read: Predictions, marks: pd.DataFrame) -> list[Predictions]:
    parts = [read.take(rows) for rows in _find_parts(marks)]
    test_sets = {frozenset(part.columns["id"]) for part in parts}
    repeats, left_over = group_by_seed(parts, lambda part: frozenset(part.columns["id"]), lambda _: None)
    if left_over or sum(map(len, test_sets)) > len(frozenset().union(*test_sets)):
        raise FairDiscoError(
            f"{_describe_marks(read, marks)}, on test sets that overlap without being equal. "
            f"Choose one with {_suggest_where(marks)}."
        )
    return _keep_distinct(read, [pool(read.name, folds) for folds in repeats], marks)


def _keep_distinct(
    read: Predictions, repeats: Sequence[Predictions], marks: pd.DataFrame
) -> list[Predictions]:
    names = listing(map(repr, marks.columns))
    if all(_are_same(repeats[0], other) for other in repeats[1:]):
        note = (
            f"The table repeats the same {len(repeats[0]):,} predictions {len(repeats)} times, "
            f"by {names}. They count once."
        )
        return [repeats[0].with_notes(note)]
    if _pick_kinds(marks, "model", "variant") or len({len(one) for one in repeats}) > 1:
        raise FairDiscoError(
            f"{_describe_marks(read, marks)}, which are not independent. "
            f"Choose one with {_suggest_where(marks)} (in compare, also --where-a and --where-b). "
            "If they are different images, name their ids with --id-column."
        )
    note = f"The {len(repeats)} sets of rows by {names} are read as seeds of one model."
    return [replace(one.with_notes(note), one_seed=_suggest_where(marks)) for one in repeats]


def _are_same(one: Predictions, other: Predictions) -> bool:
    def in_order(read: Predictions) -> Predictions:
        return read.take(read.columns["id"].argsort().to_numpy()) if "id" in read.columns else read

    one, other = in_order(one), in_order(other)
    arrays = ("label", "prediction", "group", "probabilities")
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in arrays) and all(
        column.equals(other.columns[name]) for name, column in one.columns.items()
    )


def _describe_marks(read: Predictions, marks: pd.DataFrame) -> str:
    values = (f"{column!r} ({listing(marks[column].unique(), 4)})" for column in marks)
    return f"{read.name} holds rows of several {' and '.join(values)}"


def _suggest_where(marks: pd.DataFrame) -> str:
    return " ".join(f"--where {shlex.quote(f'{column}={marks[column].iloc[0]}')}" for column in marks)
