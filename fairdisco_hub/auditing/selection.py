"""Which rows of a table of predictions are audited. Each step says what it left out."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.columns import named
from fairdisco_hub.errors import FairDiscoError, listing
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


def keys_of(table: Table, column: str) -> tuple[pd.Series, dict[str, str]]:
    """A column's text, and the `label_key` of each of its distinct values."""
    text = table.text(column)
    return text, {value: label_key(value) for value in text.unique()}


def _rows_with(text: pd.Series, keys: Mapping[str, str], wanted: Collection[str]) -> pd.Series:
    return text.isin([value for value, key in keys.items() if key in wanted])


def _listed(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def narrow_rows(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The rows for one side of a comparison, whose `own` choice must lie within that for both."""
    for column in shared.keys() & own.keys():
        both, one = _listed(shared[column]), _listed(own[column])
        if not set(map(label_key, one)) <= set(map(label_key, both)):
            raise FairDiscoError(
                f"--where asks for the rows whose {column!r} is {listing(both)}, and --where-a or --where-b "
                f"for {listing(one)}. Give that column with --where-a and --where-b alone."
            )
    return {**shared, **own}


def asked_rows(table: Table, where: Mapping[str, Any]) -> tuple[Table, list[str]]:
    """The rows that have, in every column of `where`, the value given or one of those listed."""
    notes = []
    for name, given in where.items():
        column = named(table, "", name, flag="--where")
        values = _listed(given)
        text, keys = keys_of(table, column)
        absent = [repr(value) for value in values if label_key(value) not in keys.values()]
        if absent or not values:
            raise FairDiscoError(
                f"No row of {table.name} has {listing(absent) if values else 'an empty list'} in the column "
                f"{column!r}. "
                f"Give --where one of: {listing(keys, 20)}."
            )
        table = table.taking(_rows_with(text, keys, set(map(label_key, values))))
        notes.append(
            f"Only the rows whose {column!r} is {listing(values)} are read: {len(table):,} of {len(text):,}."
        )
    return table, notes


def held_out_rows(table: Table, asked_for: Collection[str]) -> tuple[Table, list[str]]:
    """Without training and validation rows, unless the column that marks them is one of `asked_for`."""
    columns = [column for column in table.columns if SPLIT_HEADER.fullmatch(header_key(column))]
    notes = []
    for column in columns:
        text, keys = keys_of(table, column)
        if side := SPLIT_HEADER.fullmatch(header_key(column))["side"]:  # type: ignore[index]
            other = "train" if side == "test" else ""
            keys = {value: side if key in ("1", "true", "yes") else other for value, key in keys.items()}
        tests = {key for key in keys.values() if _TEST.search(key)}
        seen = {key for key in keys.values() if _SEEN.search(key)} - tests
        if not seen or header_key(column) in map(header_key, asked_for):
            continue
        kept = _rows_with(text, keys, tests or set(keys.values()) - seen)
        if not kept.any():
            raise FairDiscoError(
                f"{table.name} has no test rows: the column {column!r} holds {listing(map(repr, keys))}. "
                f"To audit training or validation rows all the same, give --where {column}={list(keys)[-1]}."
            )
        counts = listing(f"{count:,} {value!r}" for value, count in text[~kept].value_counts().items())
        notes.append(
            f"Rows that the column {column!r} does not mark as test rows are left out: {counts}. "
            "--where chooses others."
        )
        table = table.taking(kept)
    return table, notes


def labelled_rows(table: Table, column: str, classes: Collection[str]) -> tuple[Table, list[str]]:
    """Without the rows marked as unlabelled. `classes` are the keys that the model is known to use."""
    text, keys = keys_of(table, column)
    marks = (set(keys.values()) & UNLABELLED) - set(classes)
    others = set(keys.values()) - marks
    if marks == {"-1"} and len(others) == 1 and min(others).isdigit():
        if set(classes) <= others:
            return table, [f"In the column {column!r}, -1 is read as one of the two classes."]
        raise FairDiscoError(
            f"In {table.name}, the labels are -1 and {min(others)}, and the model's classes are "
            f"{listing(sorted(classes), 4)}. Write both the same way. If -1 marks unlabelled rows, "
            f"give --where {column}={min(others)}."
        )
    if not marks:
        return table, []
    unlabelled = _rows_with(text, keys, marks)
    if unlabelled.all():
        raise FairDiscoError(f"Every row of {table.name} is unlabelled in {column!r}. Check --label-column.")
    note = (
        f"Unlabelled rows, marked {listing(map(repr, sorted(marks)))}, are left out: "
        f"{unlabelled.sum():,} of {len(text):,}."
    )
    return table.taking(~unlabelled), [note]


def chosen_rows(pairs: list[str] | None) -> dict[str, list[str]]:
    """From texts such as `split=test`."""
    where: dict[str, list[str]] = {}
    for pair in pairs or ():
        column, equals, value = pair.partition("=")
        if not (column and equals):
            raise FairDiscoError(f"--where takes COLUMN=VALUE, as in split=test, not {pair!r}.")
        where.setdefault(column.strip(), []).append(value.strip())
    return where
