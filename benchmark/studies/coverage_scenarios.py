"""Simulated classifiers with known true figures, on test sets of realistic cell sizes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fairdisco_hub.metrics.counts import Counts


class TestSet(NamedTuple):
    sizes: np.ndarray
    """[groups, classes]"""
    recalls: np.ndarray
    """[classes], before any gap; or [groups, classes]."""
    patients: bool = False


def _many_classes() -> TestSet:
    """114 classes of 11 to 130 rows, in Fitzpatrick17k's shares of skin types. Many cells are empty."""
    random = np.random.default_rng(0)
    rows = np.maximum(11, 130 / np.arange(1, 115) ** 0.41).astype(int)
    shares = FITZPATRICK.sizes.sum(axis=1) / FITZPATRICK.sizes.sum()
    return TestSet(random.multinomial(rows, shares).T, random.uniform(0.5, 0.9, 114))


FITZPATRICK = TestSet(
    np.array([[89, 91, 410], [134, 148, 679], [95, 91, 475], [73, 60, 423], [32, 29, 245], [11, 7, 106]]),
    np.array([0.58, 0.75, 0.92]),
)
_TINY = np.array([[16, 65, 53], [36, 114, 143], [35, 69, 150], [28, 48, 157], [12, 2, 99], [3, 0, 35]])
TEST_SETS = {
    "Fitzpatrick17k": FITZPATRICK,
    "DDI, all": TestSet(np.array([[159, 49], [167, 74], [159, 48]]), np.array([0.9, 0.6])),
    "DDI, a fifth": TestSet(np.array([[32, 10], [33, 15], [32, 10]]), np.array([0.9, 0.6])),
    "Patients": FITZPATRICK._replace(patients=True),
    "Tiny cells": FITZPATRICK._replace(sizes=_TINY),
    "114 classes": _many_classes(),
}


def _two_classes(positives: list[int], sensitivities: list[float], patients: bool = False) -> TestSet:
    """Every group also has 200 benign rows, of which nine in ten are cleared."""
    sizes, recalls = (
        np.column_stack([[usual] * len(own), own]) for usual, own in ((200, positives), (0.9, sensitivities))
    )
    return TestSet(sizes, recalls, patients)


# The last group is small, and often has every malignancy found. The names give cases and sensitivities.
SMALL_GROUPS = {
    "100 at 0.98, 10 at 0.82": _two_classes([100, 10], [0.98, 0.82]),
    "100 at 0.95, 5 at 0.70": _two_classes([100, 5], [0.95, 0.7]),
    "100 at 0.80, 5 at 1.00": _two_classes([100, 5], [0.8, 1.0]),
    "100 at 0.85, 10 at 0.97": _two_classes([100, 10], [0.85, 0.97]),
    "100 at 0.90, 60 at 0.55, 3 at 0.95": _two_classes([100, 60, 3], [0.9, 0.55, 0.95]),
    "100 at 0.85, 1 at 0.85": _two_classes([100, 1], [0.85, 0.85]),
    "Patients: 150 at 0.97, 15 at 0.80": _two_classes([150, 15], [0.97, 0.8], patients=True),
}

# What each group's recalls are multiplied by, for six groups and for three.
GAPS = {
    "equal": ((1, 1, 1, 1, 1, 1), (1, 1, 1)),
    "mild": ((1, 1, 1, 0.97, 0.92, 0.88), (1, 0.97, 0.88)),
    "severe": ((1, 1, 1, 0.9, 0.6, 0.5), (1, 0.9, 0.5)),
    "darkest only": ((1, 1, 1, 1, 1, 0.6), (1, 1, 0.6)),
    "equal, weaker": ((0.8,) * 6, (0.8,) * 3),
}
WITHIN_PATIENT = 0.6


@dataclass(frozen=True)
class Model:
    test_set: TestSet
    gap: str
    darker_factor: float = 1.0
    """One seed's luck: multiplies the recalls of the darker half of the groups."""

    @property
    def confusion(self) -> np.ndarray:
        """P(prediction | group, label). Mistakes fall on the other classes by their prevalence."""
        sizes = self.test_set.sizes
        factors = np.array(GAPS[self.gap][len(sizes) == 3], float)[: len(sizes)]
        factors[len(sizes) // 2 :] *= self.darker_factor
        recalls = np.minimum(factors[:, None] * self.test_set.recalls, 1)[..., None]
        same = np.eye(sizes.shape[1])
        others = sizes.sum(axis=0) * (1 - same)
        return recalls * same + (1 - recalls) * others / others.sum(axis=1, keepdims=True)

    @property
    def truth(self) -> Counts:
        """The expected counts, from which any figure's true value follows."""
        table = self.test_set.sizes[..., None] * self.confusion
        parts = table.diagonal(axis1=1, axis2=2), table.sum(axis=2), table.sum(axis=1)
        return Counts(*(np.pad(part, ((0, 1), (0, 0))) for part in parts))


class Sample:
    """One test set. A row's difficulty is partly shared with its patient's other rows, and by all models."""

    def __init__(self, test_set: TestSet, random: np.random.Generator) -> None:
        self.random, self.shape = random, test_set.sizes.shape
        cells = np.repeat(np.arange(test_set.sizes.size), test_set.sizes.ravel())
        self.groups, self.labels = np.divmod(cells, self.shape[1])
        self.patients = self._patients() if test_set.patients else None
        self._difficulty = self._noise()

    def _patients(self) -> np.ndarray:
        """Three rows each on average, of one skin type. About a fifth of rows are of another class."""
        rows = len(self.labels)
        strayed = np.where(
            self.random.random(rows) < 0.2, self.random.integers(rows, size=rows), np.arange(rows)
        )
        order = np.lexsort((strayed, self.groups))
        starts = (self.random.random(rows) < 1 / 3) | (np.diff(self.groups[order], prepend=-1) != 0)
        patients = np.empty(rows, np.int64)
        patients[order] = np.cumsum(starts) - 1
        return patients

    def _noise(self) -> np.ndarray:
        own = self.random.standard_normal(len(self.labels))
        if self.patients is None:
            return own
        return _blend(self.random.standard_normal(len(own))[self.patients], own, WITHIN_PATIENT)

    def predict(self, model: Model, agreement: float = 0.7) -> np.ndarray:
        """`agreement` is the correlation between the difficulties that two models see."""
        chances = model.confusion[self.groups, self.labels]
        rows = np.arange(len(chances))
        correct = ndtr(_blend(self._difficulty, self._noise(), agreement)) < chances[rows, self.labels]
        chances[rows, self.labels] = 0
        running = chances.cumsum(axis=1)
        choice = ndtr(self._noise()) * running[:, -1]
        return np.where(correct, self.labels, (running < choice[:, None]).sum(axis=1))


def _blend(shared: np.ndarray, own: np.ndarray, correlation: float) -> np.ndarray:
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
