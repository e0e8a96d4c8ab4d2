"""Predictions as the integer codes that the metrics take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.predictions import Predictions, natural_order
from fairdisco_hub.auditing.predictions import positive_class as positive_class
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.counts import Counts, Shape, tally
from fairdisco_hub.tables import band_of, label_key, recoded


@dataclass(frozen=True)
class Coded:
    """Arrays of [rows]. Codes index `classes` and `groups`; an unknown group is -1."""

    read: Predictions
    classes: list[str]
    groups: list[str]
    label: np.ndarray
    prediction: np.ndarray
    group: np.ndarray
    patient: np.ndarray | None
    probabilities: np.ndarray | None
    confidence: np.ndarray | None

    @property
    def shape(self) -> Shape:
        return len(self.groups), len(self.classes)

    @property
    def correct(self) -> np.ndarray:
        return self.label == self.prediction

    @cached_property
    def ranking(self) -> np.ndarray:
        """[rows, classes]: what an AUC or a ROC curve ranks. It needs `probabilities`."""
        read = self.read
        if read.ranking is None:
            return np.asarray(self.probabilities)
        if self.classes == read.classes:
            return read.ranking.values
        values = np.zeros((len(self.label), len(self.classes)))
        values[:, _places(read.classes, self.classes)] = read.ranking.values
        return values

    @cached_property
    def counts(self) -> Counts:
        return tally(self.label, self.prediction, self.group, self.shape)


def merged_skin_types(read: Predictions) -> Predictions:
    if read.bands is None:
        groups = natural_order(read.rows["group"].dropna().unique())
        could_be = read.scale == "categories" and all(map(band_of, groups))
        raise FairDiscoError(
            f"Only skin types can be merged, and the groups in {read.name} are by {read.attribute}: "
            f"{listing(groups, 4)}. "
            "Leave out --merge-skin-types, or name the skin types' column with --group-column."
            + " If these are Fitzpatrick types, give --group-scale fitzpatrick."
            * could_be
        )
    rows = read.rows.assign(group=recoded(read.rows["group"], read.bands))
    bands = {band: band for band in read.bands.values()}
    if read.scale != "fitzpatrick" and all(map(band_of, bands)):
        note = f"The column {read.attribute!r} is taken to hold Fitzpatrick skin types."
        read = replace(read.noting(note), scale="fitzpatrick", group_names={})
    return replace(read, rows=rows, bands=bands)


def encode(read: Predictions, classes: Sequence[str] | None = None) -> Coded:
    """`classes` may add to the table's own, in any spelling, so that two models share their codes."""
    rows, names = read.rows, list(classes or read.classes)
    own = _places(read.classes, names)
    groups = natural_order(rows["group"].dropna().unique())
    probabilities = read.probabilities
    if probabilities is not None and names != read.classes:
        probabilities = np.zeros((len(rows), len(names)))
        probabilities[:, own] = read.probabilities
    return Coded(
        read,
        names,
        groups,
        label=own[pd.Index(read.classes).get_indexer(rows["label"])],
        prediction=own[pd.Index(read.classes).get_indexer(rows["prediction"])],
        group=pd.Index(groups, dtype=object).get_indexer(rows["group"]),
        patient=_patient_codes(rows["patient"]) if "patient" in rows else None,
        probabilities=probabilities,
        confidence=rows["confidence"].to_numpy() if "confidence" in rows else None,
    )


def _places(own: Sequence[str], names: Sequence[str]) -> np.ndarray:
    return pd.Index(map(label_key, names)).get_indexer([label_key(name) for name in own])


def _patient_codes(patients: pd.Series) -> np.ndarray:
    """A row with no patient is a patient of its own."""
    codes, named = pd.factorize(patients.mask(patients == ""))
    return np.where(codes < 0, len(named) + np.cumsum(codes < 0) - 1, codes)
