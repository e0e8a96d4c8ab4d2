"""The check for pictures unlike the training photographs, stored beside the weights that it was fitted to."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, PositiveInt, model_validator

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.metrics.novelty import Cloud
from fairdisco_hub.records.strict import Strict

FAMILIARITY = "fairdisco/familiarity.json"
"""Its place in a model's folder."""


class Familiarity(Strict):
    format: Literal[1] = 1
    weights_digest: str
    limit: FiniteFloat
    """The distance beyond which a picture is unfamiliar."""
    held_out: PositiveInt
    """How many photographs the limit was set on."""
    centre: list[FiniteFloat] = Field(min_length=1)
    axes: list[list[FiniteFloat]]
    variances: list[float]
    """Along each axis, and last along every other direction."""

    @model_validator(mode="after")
    def _shapes_fit(self) -> Self:
        if len(self.variances) != len(self.axes) + 1 or not all(one > 0 for one in self.variances):
            raise ValueError("it needs a positive variance for each axis, and one more")
        if any(len(axis) != len(self.centre) for axis in self.axes):
            raise ValueError("an axis is not as long as the centre")
        return self

    def is_unfamiliar(self, z: np.ndarray) -> np.ndarray:
        if z.shape[1] != len(self.centre):
            raise FairDiscoError(f"{FAMILIARITY} does not fit the model. Delete it, or copy the model again.")
        axes = np.array(self.axes).reshape(len(self.axes), len(self.centre))
        return Cloud(np.array(self.centre), axes, np.array(self.variances)).distances(z) > self.limit

    def text(self) -> str:
        return self.model_dump_json() + "\n"
