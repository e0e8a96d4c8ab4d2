"""The check for pictures unlike the training photographs, stored beside the weights that it was fitted to."""

import json
from typing import Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, PositiveInt, ValidationError, model_validator

from fairdisco_hub.errors import FairDiscoError, invalid
from fairdisco_hub.metrics.novelty import Cloud
from fairdisco_hub.records.strict import Strict

FAMILIARITY = "fairdisco/familiarity.json"
"""Its place in a model's folder."""
FAMILIARITY_FORMAT = 1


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


def read_familiarity(contents: str | bytes, place: object) -> Familiarity:
    remedy = "Copy the model again."
    try:
        fields = json.loads(contents)
    except (ValueError, RecursionError) as error:
        raise FairDiscoError(f"{place} is not valid JSON ({error}). {remedy}") from error
    found = fields.get("format") if isinstance(fields, dict) else None
    if found != FAMILIARITY_FORMAT:
        raise FairDiscoError(
            f"{place} has format {found!r}, and this version reads format {FAMILIARITY_FORMAT}. "
            "Upgrade fairdisco-hub."
        )
    try:
        return Familiarity.model_validate(fields)
    except ValidationError as error:
        raise FairDiscoError(f"{invalid(place, error)} {remedy}") from error
