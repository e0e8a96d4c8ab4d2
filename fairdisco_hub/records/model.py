"""What is stored beside the weights: how to build the network, its lineage, and what it is familiar with."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, JsonValue, PositiveInt, model_validator

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.metrics.novelty import Cloud
from fairdisco_hub.records.strict import Strict


class TrainingData(Strict):
    """What must be known of a dataset for as long as weights remember it."""

    name: str
    licence: str | None = None
    credit: str | None = None
    public: bool = False
    synthetic: bool = False


class Stage(Strict):
    """One training, and the weights that came of it."""

    name: str
    method: str | None = None
    weights_digest: str
    data: list[TrainingData] = []
    """Empty for weights that came with no record."""
    hashed: bool = False
    """Whether its images are in the model's list of training hashes."""
    licence: str | None = Field(default=None, max_length=64)
    """A restrictive licence that a publisher gave these weights."""


class Lineage(Strict):
    stages: list[Stage] = []
    """The oldest first."""

    @property
    def data(self) -> list[TrainingData]:
        """Each dataset once."""
        found = (data for stage in self.stages for data in stage.data)
        return list({data.model_dump_json(): data for data in found}.values())

    @property
    def public(self) -> bool:
        """Whether all the data is known, and public."""
        return bool(self.data) and all(data.public for data in self.data)

    @property
    def fully_hashed(self) -> bool:
        """Whether the list of training hashes is whole. If not, an overlap counted with it may be too low."""
        return bool(self.stages) and all(stage.hashed for stage in self.stages)

    def then(self, stage: Stage) -> "Lineage":
        return Lineage(stages=[*self.stages, stage])


MODEL_FORMAT = 3
"""Later formats add fields, whose defaults say what the earlier ones meant."""
SKIN_TYPES = ("1", "2", "3", "4", "5", "6")
LOCAL_WEIGHTS = "a local folder"
"""What `pretrained_from` says in place of a path."""

Head = Literal["group", "projection", "group_input"]


Activation = Literal["relu", "gelu"]
BESIDE = "+"
"""This joins the names of backbones that stand side by side."""
LAYOUT = {
    *("label_names", "kinds", "group_names", "image_size", "whole_frame"),
    *("method", "heads", "neck_width", "neck_activation", "standardise"),
}
"""The fields of a `Spec` that are arguments of `FairDisCo`."""


class BackbonePart(Strict):
    """One of several backbones side by side."""

    architecture: str
    model_args: dict[str, JsonValue] = Field(default_factory=dict)
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    hub_id: str | None = Field(None, pattern=r"^\w[\w.-]*/[\w.-]+$")
    revision: str | None = Field(None, pattern=r"^[0-9a-f]{40}$")
    """With `hub_id`, where its published weights can be fetched again."""


class Spec(Strict):
    format: int = MODEL_FORMAT
    backbone: str
    architecture: str | None = None
    """timm's name for a backbone that came from the Hub or a folder, so that loading needs neither."""
    model_args: dict[str, JsonValue] = Field(default_factory=dict)
    parts: list[BackbonePart] = Field([], max_length=4)
    """Empty for a single backbone."""
    image_size: int = Field(ge=8, le=2048)
    whole_frame: bool = False
    """Whether it sees the whole photograph, or else its central square."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    method: str
    label_names: list[str] = Field(max_length=limits.CLASSES)
    kinds: dict[str, str] = Field(default_factory=dict, max_length=limits.CLASSES)
    """The kinds of diagnosis that the head predicts, each with the class that it adds to."""
    group_names: list[str] = Field(min_length=1, max_length=limits.GROUPS)
    heads: list[Head]
    neck_width: int = Field(0, ge=0, le=16384)
    """The width of a non-linear layer between the backbone and z; 0 for none."""
    neck_activation: Activation = "relu"
    standardise: bool = False
    """Whether the pooled features are standardised. The check for unfamiliar pictures then reads them."""
    member_digests: list[str] = []
    """The weights of the runs that it is the mean of. Empty for a single run."""
    classifies_z: bool = True
    """Whether the logits are the last linear layer on z, past any other layer of the backbone's head.
    Formats 1 and 2 were trained and tested so."""
    pretrained_from: str | None = None
    """A Hub id, the address of weights outside the Hub, or `LOCAL_WEIGHTS`. None for random weights."""
    backbone_licence: str | None = None
    pretraining_data: list[str] = []
    """The datasets that the backbone's card names. Empty is unknown."""
    lineage: Lineage = Lineage()
    """Every finished training of these weights."""

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return stored | {"format": MODEL_FORMAT}

    @model_validator(mode="after")
    def _check_kinds(self) -> Self:
        if self.kinds and set(self.kinds.values()) != set(self.label_names):
            raise ValueError("each kind must add to one of the classes, and each class needs a kind")
        if self.kinds and not self.neck_width:
            raise ValueError("a head over kinds needs a neck_width")
        return self

    @property
    def members(self) -> int:
        return len(self.member_digests) or 1

    @property
    def needs_group(self) -> bool:
        return "group_input" in self.heads

    @property
    def stock_form(self) -> bool:
        """Whether the backbone with its own classifier is the whole diagnosis path."""
        return not (self.needs_group or self.neck_width or self.parts or self.standardise)


def backbone_folder(name: str) -> Path | None:
    """Find the folder that a backbone's name means: `local-dir:FOLDER`, or a path with a slash in it."""
    path = Path(name.removeprefix("local-dir:")).expanduser()
    is_path = path.is_absolute() or name.startswith((".", "~")) or (path.name != name and path.is_dir())
    return path if name.startswith("local-dir:") or is_path else None


def split_backbones(name: str) -> list[str]:
    """List the backbones that a name joins with a plus. A folder's name may hold one too."""
    folder = backbone_folder(name)
    return [name] if folder and folder.is_dir() else name.split(BESIDE)


def hub_origin(pretrained_from: str | None) -> str | None:
    """Give the Hub id of a backbone's weights, if they came from the Hub."""
    return None if pretrained_from == LOCAL_WEIGHTS or "://" in (pretrained_from or "") else pretrained_from


def published_backbone(name: str) -> str:
    """Give a backbone's name with a placeholder for a local path."""
    parts = split_backbones(name)
    return BESIDE.join("local-dir:BACKBONE" if backbone_folder(part) else part for part in parts)


FAMILIARITY = "fairdisco/familiarity.json"
"""Its place in a model's folder."""


class Familiarity(Strict):
    format: Literal[1, 2] = 2
    """Format 2 adds `tells_skin`."""
    weights_digest: str
    tells_skin: bool | None = None
    """Whether it refused every sample picture that shows no skin. If not, it is not used. None is untried."""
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
