"""Lining up two models' rows, or saying how their test sets differ."""

import logging

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.predictions import Predictions
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import label_key

log = logging.getLogger(__name__)

_REMEDY = "Score both models on one test set, or audit each alone."


def in_order_of(first: Predictions, other: Predictions) -> Predictions:
    """`other` with its rows in the order of `first`'s, which must be the same images, labels and groups."""
    if counted := [read.name for read in (first, other) if read.from_counts]:
        raise FairDiscoError(
            f"{counted[0]} is a table of counts, which does not say which cases both models missed. "
            "Give tables with a row for each image, or audit each alone."
        )
    apart = f"{first.name} and {other.name} are different test sets"
    if first.scale != other.scale and "categories" not in (first.scale, other.scale):
        raise FairDiscoError(
            f"{apart}: their groups are on the scales {first.scale} and {other.scale}. {_REMEDY}"
        )
    by_id = "id" in first.rows and "id" in other.rows
    if by_id and not (first.sure_of_ids and other.sure_of_ids):  # Such as paths on two machines.
        by_id = first.rows["id"].isin(other.rows["id"]).any()
    if by_id:
        ours, theirs = first.rows["id"], other.rows["id"]
        order = pd.Index(theirs).get_indexer(ours)
        if len(ours) != len(theirs) or (order < 0).any():
            alone = {"first": ours[order < 0], "second": theirs[~theirs.isin(ours)]}
            ways = [
                f"{len(ids):,} only in the {side} ({listing(ids, 2)})"
                for side, ids in alone.items()
                if len(ids)
            ]
            raise FairDiscoError(
                f"{apart}: {(order >= 0).sum():,} ids are in both, {', '.join(ways)}. {_REMEDY}"
            )
        other = other.taking(order)
        names, remedy = ours, _REMEDY
    else:
        remedy = "With no ids, rows are paired by position. Name the ids' column with --id-column."
        if len(first.rows) != len(other.rows):
            raise FairDiscoError(
                f"{apart}: they have {len(first.rows):,} and {len(other.rows):,} rows. {remedy}"
            )
        names = "row " + pd.Series(np.arange(len(first.rows)) + 1).astype(str)
    for column in ("label", "group"):
        left, right = (read.rows[column].fillna("unknown") for read in (first, other))
        if len(changed := np.flatnonzero(_keys(left) != _keys(right))):
            row = changed[0]
            raise FairDiscoError(
                f"{apart}: the {column} differs in {len(changed):,} of {len(left):,} rows, such as "
                f"{names[row]} ({left[row]!r} and {right[row]!r}). {remedy}"
            )
    if not by_id:
        log.warning("There are no ids to pair by, so rows are paired by position.")
    return other


def _keys(values: pd.Series) -> pd.Series:
    return values.map({value: label_key(value) for value in values.unique()})
