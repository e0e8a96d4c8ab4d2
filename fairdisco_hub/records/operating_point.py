"""A threshold chosen for a sensitivity, stored beside the weights that it was chosen for."""

import logging
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from fairdisco_hub.records.audit import Misses
from fairdisco_hub.records.strict import Strict

log = logging.getLogger(__name__)

OPERATING_POINT = "fairdisco/operating-point.json"
"""Its place in a model's folder."""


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


class OperatingPoint(Strict):
    format: Literal[1, 2] = 1
    """Format 2 adds `sigmoid`, and is written only where that is set."""
    weights_digest: str
    positive: str
    """The class that is looked for."""
    outputs: list[NonNegativeInt] = Field(min_length=1)
    """The positions of the model's outputs whose probabilities add up to that class's score."""
    sigmoid: bool = False
    """Whether each output has a sigmoid of its own. The score is then the largest of `outputs`."""
    threshold: float = Field(ge=0, le=1)
    target_sensitivity: float = Field(gt=0, le=1)
    confidence: float | None = Field(None, gt=0, lt=1)
    """Where set, the true sensitivity reaches the target with this confidence."""
    every_group: bool = False
    at_threshold: Misses
    most_probable: Misses
    """The same rows with no threshold. The fall in specificity from here is what the threshold costs."""
    chosen_on: list[ValidationSet]
    notes: list[str] = []

    def above(self, probabilities: np.ndarray) -> np.ndarray:
        """Tell from the model's probabilities [..., outputs] whether each row reaches the threshold."""
        own = np.asarray(probabilities, dtype=float)[..., self.outputs]
        return (own.max(axis=-1) if self.sigmoid else own.sum(axis=-1)) >= self.threshold

    def text(self) -> str:
        """Give the contents of its file."""
        return self.model_dump_json(indent=1, exclude=None if self.sigmoid else {"sigmoid"}) + "\n"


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
