"""One model's predictions on one test set, in integer codes."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.metrics.counts import Counts, Shape, decide, tally
from fairdisco_hub.records.outcomes import NO_ANSWER, encode_patients
from fairdisco_hub.records.result import Record
from fairdisco_hub.tables import Grouping, ScaleName, band_of, label_key
from fairdisco_hub.tables.groups import sort_groups

PROBABILITY_PREFIX = "prob_"
MELANOMA_PROBABILITY = "melanoma_probability"
"""The column of the probability of the kind melanoma, which may have a threshold of its own."""
UNITS = ("patient", "lesion", "case")
"""What may link rows. The first that a table has is resampled whole."""


class Ranks(NamedTuple):
    """[rows, classes] in the order of the scores as given, which making probabilities of them would blur."""

    values: np.ndarray
    kind: str
    """Their units. Only ranks of one kind can be put end to end."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """`label`, `prediction` and `group` have a code for each row, into `classes` and `groups`."""

    name: str
    classes: list[str]
    label: np.ndarray
    prediction: np.ndarray
    """All -1 while a reader has yet to decide the rows."""
    groups: list[str]
    """Those that have a row, in natural order."""
    group: np.ndarray
    """-1 where it is unknown."""
    columns: Mapping[str, pd.Series] = field(default_factory=dict)
    """Whatever else is known of each row: `id`, `patient`, `lesion`, `source`, `diagnosis` ("" where it is
    unknown), the prediction's `confidence`, and under `name_score_column` one class's probability where the
    others' are lacking."""
    probabilities: np.ndarray | None = None
    """[rows, classes]. Where there is no `confidence`, they only rank the rows."""
    ranks: Ranks | None = None
    """None where `probabilities` are the scores as given."""
    why_no_probabilities: str = "the table has no probabilities"
    positive: str | None = None
    """The positive class, where the caller or the table named one."""
    threshold: float | None = None
    """At or above this probability a row was decided as positive. None where no threshold is known."""
    melanoma_threshold: float | None = None
    """Beside `threshold`, a row is also positive where its `MELANOMA_PROBABILITY` reaches this."""

    attribute: str = "group"
    scale: ScaleName = "categories"
    group_names: dict[str, str] = field(default_factory=dict)
    """How pages show the groups whose stored form is not the table's spelling."""
    bands: dict[str, str] | None = None
    """Each group's band, where the scale does not tell it."""
    unit: str = "patient"
    """What the column `patient` holds: one of `UNITS`."""

    records: tuple[Record, ...] = ()
    """The record beside the table, for each fold."""
    origin: str = ""
    """A sentence on which rows and columns were read. It may hold a path."""
    notes: tuple[str, ...] = ()
    """Sentences on what was guessed, left out or not used. They hold no path and no id."""
    sure_of_ids: bool = True
    """False where `id` may name files in a way of its own, so that another table's need not match."""
    one_seed: str = ""
    """Where this is one of a table's several seeds, the flags that choose the first."""
    from_counts: bool = False
    """The rows were made from a table of counts, so their order means nothing."""

    @classmethod
    def of(
        cls, name: str, classes: list[str], label: np.ndarray, prediction: np.ndarray | None = None
    ) -> "Predictions":
        """Begin with the classes alone: every group is unknown, and without `prediction` none is decided."""
        blank = np.broadcast_to(-1, len(label))
        return cls(name, classes, label, blank if prediction is None else prediction, [], blank)

    def __len__(self) -> int:
        return len(self.label)

    @property
    def model(self) -> str | None:
        return self.records[0].name if self.records else None

    @property
    def data(self) -> str | None:
        return self.records[0].data.name if self.records else None

    @property
    def shape(self) -> Shape:
        return len(self.groups), len(self.classes)

    @property
    def is_decided(self) -> bool:
        return bool(self.prediction[0] >= 0)

    @property
    def correct(self) -> np.ndarray:
        return self.label == self.prediction

    @cached_property
    def counts(self) -> Counts:
        return tally(self.label, self.prediction, self.group, self.shape)

    @cached_property
    def patient(self) -> np.ndarray | None:
        return encode_patients(self.columns["patient"]) if "patient" in self.columns else None

    @property
    def confidence(self) -> np.ndarray | None:
        return self.columns["confidence"].to_numpy() if "confidence" in self.columns else None

    @property
    def unanswered(self) -> np.ndarray | None:
        """Whether the model declined each row. None where it cannot decline, or that is not recorded."""
        return self.columns[NO_ANSWER].to_numpy() == 1 if NO_ANSWER in self.columns else None

    @property
    def ranking(self) -> np.ndarray | None:
        """[rows, classes]: what an AUC or a ROC curve ranks."""
        return self.ranks.values if self.ranks else self.probabilities

    @cached_property
    def positive_class(self) -> str | None:
        """The class that must not be missed: as named, or else the usual one."""
        return choose_positive(self.classes, self.positive)

    @property
    def positive_code(self) -> int:
        return self.classes.index(str(self.positive_class))

    @property
    def positive_score(self) -> np.ndarray | None:
        """What ranks the rows for the positive class."""
        if self.ranking is not None:
            return self.ranking[:, self.positive_code]
        score = self.columns.get(name_score_column(self.positive_class))
        return None if score is None else score.to_numpy()

    def with_notes(self, *notes: str) -> "Predictions":
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def with_columns(self, **columns: pd.Series | np.ndarray | None) -> "Predictions":
        """Add or replace columns. None removes one."""
        kept = {name: one for name, one in {**self.columns, **columns}.items() if one is not None}
        return replace(self, columns={name: pd.Series(one, copy=False) for name, one in kept.items()})

    def with_diagnoses(self, names: pd.Series | None) -> "Predictions":
        """Add each row's diagnosis, as `name_diagnoses` gives it. If none is known, there is no column."""
        known = None if names is None else names.fillna("")
        return self.with_columns(diagnosis=known if known is not None and (known != "").any() else None)

    def without_scores(self, why: str) -> "Predictions":
        bare = self.with_columns(confidence=None)
        return replace(bare, probabilities=None, ranks=None, threshold=None, why_no_probabilities=why)

    def with_grouping(self, grouping: Grouping) -> "Predictions":
        codes, names = pd.factorize(grouping.groups)
        grouped = replace(
            self,
            groups=list(names),
            group=codes,
            attribute=grouping.attribute,
            scale=grouping.scale,
            group_names=grouping.names,
            bands=grouping.bands,
        )
        return grouped.regroup().with_notes(*grouping.notes)

    def take(self, positions: np.ndarray) -> "Predictions":
        return replace(
            self,
            label=self.label[positions],
            prediction=self.prediction[positions],
            group=self.group[positions],
            columns={name: one.iloc[positions].reset_index(drop=True) for name, one in self.columns.items()},
            probabilities=None if self.probabilities is None else self.probabilities[positions],
            ranks=self.ranks._replace(values=self.ranks.values[positions]) if self.ranks else None,
        ).regroup()

    def regroup(self, rename: Callable[[str], str] = str) -> "Predictions":
        """Put the groups in order under their new names, and drop those that have no row."""
        names = list(map(rename, self.groups))
        sizes = np.bincount(self.group + 1, minlength=len(names) + 1)[1:]
        groups = sort_groups({name for name, size in zip(names, sizes, strict=True) if size})
        return replace(self, groups=groups, group=recode(self.group, names, groups))

    def in_bands(self) -> "Predictions":
        """Join neighbouring skin types or tones, and refuse groups that are neither."""
        if self.scale != "categories":
            return self.regroup(lambda group: band_of(group, self.scale) or group)
        if self.bands is None:
            could_be = all(map(band_of, self.groups))
            raise FairDiscoError(
                f"Only skin types can be merged, and the groups in {self.name} are by {self.attribute}: "
                f"{listing(self.groups, 4)}. "
                "Leave out --merge-skin-types, or name the skin types' column with --group-column."
                + (" If these are Fitzpatrick types, give --group-scale fitzpatrick." if could_be else "")
            )
        banded = self.regroup(self.bands.__getitem__)
        if not all(map(band_of, banded.groups)):
            return replace(banded, bands={band: band for band in banded.groups})
        note = f"The column {self.attribute!r} is taken to hold Fitzpatrick skin types."
        return replace(banded.with_notes(note), scale="fitzpatrick", group_names={}, bands=None)

    def in_classes(self, classes: list[str]) -> "Predictions":
        """Code the rows by `classes`, which hold all of its own in any spelling, and perhaps more."""
        if classes == self.classes:
            return self
        places = find_classes(self.classes, classes)

        def spread(values: np.ndarray) -> np.ndarray:
            wide = np.zeros((len(self), len(classes)))
            wide[:, places] = values
            return wide

        return replace(
            self,
            classes=classes,
            label=places[self.label],
            prediction=places[self.prediction],
            probabilities=None if self.probabilities is None else spread(self.probabilities),
            ranks=self.ranks._replace(values=spread(self.ranks.values)) if self.ranks else None,
        )

    def against_the_rest(self) -> "Predictions":
        """Make two classes, of which the positive one is the second."""
        positive = str(self.positive_class)
        is_positive = (np.arange(len(self.classes)) == self.positive_code).astype(np.int64)
        return replace(
            self.without_scores(self.why_no_probabilities),
            classes=[f"not {positive}", positive],
            positive=positive,
            label=is_positive[self.label],
            prediction=is_positive[self.prediction],
        ).with_columns(**{name_score_column(positive): self.positive_score})

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> "Predictions":
        """Predict each row anew, and note how many predictions that changes."""
        if threshold is not None and self.positive_class is None:
            raise FairDiscoError(
                f"A threshold is for one class. Name one of {listing(self.classes)} with --positive."
            )
        new = decide(probabilities, None if threshold is None else self.positive_code, threshold)
        also = ""
        if threshold is not None and self.melanoma_threshold is not None:
            new[self.columns[MELANOMA_PROBABILITY].to_numpy() >= self.melanoma_threshold] = self.positive_code
            also = f" and of {self.melanoma_threshold:g} for melanoma"
        decided = replace(self, prediction=new, threshold=threshold)
        if not self.is_decided:
            return decided
        return decided.with_notes(
            f"The rows are decided anew at a threshold of {threshold:g}{also}, "
            f"which changes {(self.prediction != new).sum():,} of {len(new):,} predictions."
        )


def name_score_column(name: str | None) -> str:
    return PROBABILITY_PREFIX + label_key(name)


def recode(codes: np.ndarray, old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    """Turn codes into `old` to codes into `new`. -1 stays, and a name that `new` lacks becomes -1."""
    place = {name: code for code, name in enumerate(new)}
    return np.array([*(place.get(name, -1) for name in old), -1])[codes]


def find_classes(names: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """Find each name among `classes`, as it is written or else in another spelling; -1 if it is absent."""
    exact = {name: code for code, name in enumerate(classes)}
    by_key = {label_key(name): code for code, name in enumerate(classes)}
    return np.array([exact.get(name, by_key.get(label_key(name), -1)) for name in names], np.int64)


def sort_naturally(names: Iterable[str]) -> list[str]:
    """Sort with 2 before 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def choose_positive(classes: Sequence[str], asked: object) -> str | None:
    """Choose the positive class: as asked, else malignant, else the 1 of 0 and 1."""
    by_key = {label_key(name): name for name in classes}
    binary = (
        by_key.get("1") or by_key.get("true") if set(by_key) <= {"0", "1", "-1", "false", "true"} else None
    )
    if asked is None:
        return by_key.get("malignant", binary if len(by_key) <= 2 else None)
    if label_key(asked) in by_key:
        return by_key[label_key(asked)]
    if binary and label_key(asked) in ("1", "true"):
        return binary
    raise unknown("class", asked, classes)
