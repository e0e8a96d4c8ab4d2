"""Thresholds chosen for a sensitivity, stored beside the weights that they were chosen for."""

import logging
import math
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.audit import Estimate, Misses
from fairdisco_hub.records.strict import Strict

log = logging.getLogger(__name__)

OPERATING_POINT = "fairdisco/operating-point.json"
"""Its place in a model's folder."""
USUAL_SENSITIVITIES = (0.8, 0.9, 0.95)
"""Thresholds for these are stored beside the one asked for, so that a user with no data can choose."""
MELANOMA = "melanoma"
"""The kind that has a threshold of its own. `tables` names it too, but would load pandas for a prediction."""


class ValidationSet(Strict):
    """One dataset's validation rows, at the chosen threshold."""

    name: str
    synthetic: bool = False
    protocol: str
    fold: int | None = None
    split: str | None = None
    digest: str
    """Of the rows' ids, labels and groups."""
    attribute: str
    scale: str | None = None
    overall: Misses
    groups: dict[str, Misses]


class Performance(Strict):
    """What one level finds and flags in one dataset."""

    name: str
    synthetic: bool = False
    attribute: str
    scale: str | None = None
    overall: Misses
    melanoma: Misses | None = None
    other_cancers: Misses | None = None
    """Every positive case that is not known to be a melanoma. Both are None where no row has a diagnosis."""
    kinds: dict[str, Misses] = {}
    bands: dict[str, Misses] = {}
    """Where the scale has no bands, each group is one."""
    positive_auc: Estimate | None = None
    caveats: list[str] = []
    """What a reader must know of these rows, such as that the data is partial."""


class Level(Strict):
    """The thresholds for one sensitivity. A case is flagged when it reaches either."""

    sensitivity: float = Field(gt=0, le=1)
    threshold: float = Field(ge=0, le=1)
    melanoma_threshold: float | None = Field(default=None, ge=0, le=1)
    datasets: list[Performance] = []
    """On the rows that chose it. With `folds`, each fold is judged by thresholds chosen without it."""


class OperatingPoint(Strict):
    format: Literal[1, 2, 3] = 1
    """Format 2 adds `sigmoid`. Format 3 adds `melanoma_threshold`, `levels` and `folds`."""
    weights_digest: str
    positive: str
    """The class that is looked for."""
    outputs: list[NonNegativeInt] = Field(min_length=1)
    """The positions of the model's outputs whose probabilities add up to that class's score."""
    sigmoid: bool = False
    """Whether each output has a sigmoid of its own. The score is then the largest of `outputs`."""
    threshold: float = Field(ge=0, le=1)
    melanoma_threshold: float | None = Field(None, ge=0, le=1)
    """Where set, a case is also flagged when the probability of the kind melanoma reaches this."""
    target_sensitivity: float = Field(gt=0, le=1)
    confidence: float | None = Field(None, gt=0, lt=1)
    """Where set, the true sensitivity reaches the target with this confidence."""
    every_group: bool = False
    at_threshold: Misses
    most_probable: Misses
    """The same rows with no threshold. The fall in specificity from here is what the threshold costs."""
    chosen_on: list[ValidationSet]
    levels: list[Level] = []
    """Every stored sensitivity, the lowest first. `target_sensitivity` is one of them."""
    folds: int | None = None
    """How many folds' out-of-fold scores chose it. None where validation rows did."""
    notes: list[str] = []

    def list_levels(self) -> list[Level]:
        """List the stored levels. An older format has one, with its figures by group."""
        datasets = [
            Performance(
                **data.model_dump(include={"name", "synthetic", "attribute", "scale"}),
                overall=data.overall,
                bands=data.groups,
            )
            for data in ([] if self.levels else self.chosen_on)
        ]
        only = Level(
            sensitivity=self.target_sensitivity,
            threshold=self.threshold,
            melanoma_threshold=self.melanoma_threshold,
            datasets=datasets,
        )
        return self.levels or [only]

    def get_level(self, sensitivity: float | None = None) -> Level:
        """Get the level for a stored sensitivity; by default, the one that was asked for.

        Raises:
            FairDiscoError: No thresholds are stored for that sensitivity.
        """
        levels, wanted = self.list_levels(), self.target_sensitivity if sensitivity is None else sensitivity
        for level in levels:
            if math.isclose(level.sensitivity, wanted):
                return level
        raise FairDiscoError(
            f"This model has no threshold for a sensitivity of {wanted:g}. Choose a stored one "
            f"({listing(f'{level.sensitivity:g}' for level in levels)}), or run `fairdisco threshold`."
        )

    def score(self, probabilities: ArrayLike) -> np.ndarray:
        """Give each row's score for the positive class, from the model's probabilities [..., outputs]."""
        own = np.asarray(probabilities, dtype=float)[..., self.outputs]
        return own.max(axis=-1) if self.sigmoid else own.sum(axis=-1)

    def above(
        self, probabilities: np.ndarray, melanoma: np.ndarray | None = None, sensitivity: float | None = None
    ) -> np.ndarray:
        """Tell whether each row is flagged.

        Args:
            probabilities: The model's, [..., outputs].
            melanoma: Each row's probability of the kind melanoma, where that has a threshold.
            sensitivity: One of the stored levels.
        """
        level = self.get_level(sensitivity)
        reached = self.score(probabilities) >= level.threshold
        if level.melanoma_threshold is None:
            return reached
        if melanoma is None:
            raise FairDiscoError(
                "This operating point has a threshold for melanoma, and there is no probability of melanoma "
                "to apply it to. Use the `assess` of the model that it was chosen for."
            )
        return reached | (np.asarray(melanoma) >= level.melanoma_threshold)

    def text(self) -> str:
        """Give the contents of its file, with only the fields of its format."""
        later = {"sigmoid": 2, "melanoma_threshold": 3, "levels": 3, "folds": 3}
        unused = {name for name, since in later.items() if self.format < since and not getattr(self, name)}
        return self.model_dump_json(indent=1, exclude=unused) + "\n"


def read_operating_point(folder: Path, weights_digest: str) -> OperatingPoint | None:
    """Read the one in a model's or a run's folder; None if there is none for these weights.

    Without torch, the digest is `record.model.weights_digest`.
    """
    path = (folder / "model" if (folder / "model").is_dir() else folder) / OPERATING_POINT
    if not path.is_file():
        return None
    remedy = "Delete it, and run `fairdisco threshold` again."
    point = OperatingPoint.read_file(path, "operating point", remedy)
    if point.weights_digest != weights_digest:
        log.warning("%s was chosen for other weights, and is not used. %s", path, remedy)
        return None
    return point
