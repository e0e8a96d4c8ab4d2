"""A table in which each row stands for a number of cases."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.auditing.columns import NO_COLUMN, WEIGHT, Asked, is_ours, is_row_count, named
from fairdisco_hub.auditing.predictions import Predictions
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import Table, header_key

_THINGS = "(cases|images|photos|photographs|rows|samples|examples|obs|observations|lesions|patients|records)"
_COUNT = re.compile(
    rf"(case|image|row|sample)?(counts?|cnt)|freq|frequency|tally|occurrences|support"
    rf"|(n|no|nb|num|number|count|total)(of)?{_THINGS}|countof\w+"
)
_COUNT_OR_NUMBERING = re.compile(rf"n|nb|num|number|total|size|len|qty|quantity|{_THINGS}")
_SHARE = re.compile(r"proportion|percent|percentage|pct|share|fraction")


def count_column(table: Table, rows: pd.DataFrame, asked: Asked, used: Collection[str]) -> str | None:
    """The column that says how many cases each of `rows` stands for, if there is one."""
    if asked.count:
        return None if asked.count == NO_COLUMN else named(table, "count", asked.count)
    unused = [] if is_ours(table) else [one for one in table.columns if one not in used]
    kinds = (_COUNT, _COUNT_OR_NUMBERING, WEIGHT, _SHARE)
    headed = [one for one in unused if any(kind.fullmatch(header_key(one)) for kind in kinds)]
    if not headed:
        return None
    # A summary has each combination once. A table of photographs soon repeats one.
    summary = not rows.duplicated(["label", "prediction", "group"]).any()
    has_ids = "id" in rows and not is_row_count(rows["id"])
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


def one_row_a_case(read: Predictions, column: str) -> Predictions:
    """Each row as many times as its `count`, which came from the table's `column`."""
    counts = read.rows["count"].to_numpy()
    read = replace(read, rows=read.rows.drop(columns=["count", "id"], errors="ignore"), from_counts=True)
    note = (
        f"Each row stands for as many cases as its {column!r} says: {counts.sum():,} in all. "
        f"--count-column {NO_COLUMN} reads each row as one."
    )
    return read.taking(np.repeat(np.arange(len(counts)), counts)).noting(note)
