"""Counting each lesion or patient once, however many photographs it has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.metrics.resampling import encode_jointly
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.outcomes import encode_patients
from fairdisco_hub.tables import diagnoses

PHOTOGRAPH, LESION, PATIENT = COUNTED_UNITS = ("photograph", "lesion", "patient")

_CANCERS_BY_GRAVITY = (
    diagnoses.MELANOMA,
    diagnoses.OTHER_CANCER,
    diagnoses.SQUAMOUS_CELL_CARCINOMA,
    diagnoses.BASAL_CELL_CARCINOMA,
)


def check_per(per: str) -> None:
    if per not in COUNTED_UNITS:
        raise unknown("value of --per", per, COUNTED_UNITS)


def count_per(runs: Sequence[Predictions], per: str) -> list[Predictions]:
    """Give each lesion or patient one row. `runs` have the same rows, and one may name the units for all."""
    if per == PHOTOGRAPH:
        return list(runs)
    first = runs[0]
    if first.positive_class is None:
        raise FairDiscoError(
            f"--per {per} goes by the highest score of one class. "
            f"Name one of {listing(first.classes)} with --positive."
        )
    found = [units for run in runs if (units := _find_units(run, per)) is not None]
    if not found:
        remedy = "Name it with --patient-column" if per == PATIENT else "Head it lesion_id"
        kept = " `benchmark --keep-columns` copies a dataset's columns." if first.records else ""
        raise FairDiscoError(
            f"--per {per} needs a column of {per}s, and {first.name} has none. {remedy}.{kept}"
        )
    if any(not np.array_equal(found[0], other) for other in found):
        raise FairDiscoError(f"The tables disagree on which rows are one {per}. Give them the same column.")
    return [_count_once(run, found[0], per) for run in runs]


def _find_units(read: Predictions, per: str) -> np.ndarray | None:
    """Number the units in the order of their first rows. A row that names none is one of its own."""
    if per == LESION and LESION in read.columns:
        lesions = encode_patients(read.columns[LESION])
        if read.patient is not None:
            named = (read.columns[PATIENT] != "").to_numpy()
            # Each patient's lesions may be numbered from 1.
            if pd.Series(read.patient[named]).groupby(lesions[named]).nunique().max() > 1:
                lesions = encode_jointly([read.patient, lesions])
        return pd.factorize(lesions)[0]
    return pd.factorize(read.patient)[0] if read.unit == per and read.patient is not None else None


def _count_once(read: Predictions, units: np.ndarray, per: str) -> Predictions:
    """Take each unit's truth from its gravest row, and the model's answer from its highest score."""
    if len(read.classes) > 2 and _lack_one_class(read, units):
        read = read.against_the_rest().with_notes(
            f"Some {per}s have rows of several classes, so all but {read.positive_class!r} count as one."
        )

    def pick_rows(*keys: np.ndarray) -> np.ndarray:
        """Find each unit's row that is least by the first key, then by the second, and so on."""
        order = np.lexsort((*keys[::-1], units))
        return order[np.flatnonzero(np.diff(units[order], prepend=-1))]

    score, passed = read.positive_score, read.prediction != read.positive_code
    keys = (passed if score is None else -score.astype(float), passed, read.prediction)
    # The threshold for melanoma may flag a row that has not the highest score.
    highest = pick_rows(*keys) if read.melanoma_threshold is None else pick_rows(passed, *keys)
    gravest = pick_rows(read.label != read.positive_code, _rank_by_gravity(read))
    columns: dict[str, pd.Series | None] = {PATIENT: None, LESION: None}
    if "diagnosis" in read.columns:
        columns["diagnosis"] = read.columns["diagnosis"].iloc[gravest].reset_index(drop=True)
    if "id" in read.columns:
        columns["id"] = read.columns["id"].groupby(units).min()
    if read.patient is not None and per == LESION and read.unit != LESION:
        columns[PATIENT] = read.columns[PATIENT].groupby(units).max()  # Any name comes after a blank.

    groups = pd.Series(read.group).where(read.group >= 0).groupby(units)
    disagree = (groups.nunique() > 1).to_numpy()
    group = np.where(disagree, -1, groups.first().fillna(-1)).astype(np.int64)
    how = "as flagged if any of its rows is" if score is None else "by its highest score"
    notes = [f"Each {per} counts once, {how}: {len(read):,} rows make {len(group):,} {per}s."]
    if disagree.any():
        notes.append(
            f"The rows of {disagree.sum():,} {per}s disagree in {read.attribute}, so theirs is unknown."
        )
    counted = replace(read.take(highest), label=read.label[gravest], groups=read.groups, group=group)
    return counted.regroup().with_columns(**columns).with_notes(*notes)


def _lack_one_class(read: Predictions, units: np.ndarray) -> bool:
    """Say whether a unit with no positive row has rows of two classes, so that neither answer is wrong."""
    is_positive = pd.Series(read.label == read.positive_code).groupby(units).any()
    return bool((pd.Series(read.label).groupby(units).nunique()[~is_positive] > 1).any())


def _rank_by_gravity(read: Predictions) -> np.ndarray:
    """A name of the user's own comes after the cancers, and an unknown diagnosis last."""
    if "diagnosis" not in read.columns:
        return np.zeros(len(read))
    names = read.columns["diagnosis"]
    own = sorted(set(names.unique()) - {*diagnoses.KINDS, ""})
    return pd.Index([*_CANCERS_BY_GRAVITY, *own, *diagnoses.KINDS, ""]).unique().get_indexer(names)
