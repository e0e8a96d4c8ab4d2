"""All that is needed to build a network again: the `fairdisco` key of config.json."""

from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from fairdisco_hub import limits
from fairdisco_hub.records.lineage import Lineage
from fairdisco_hub.records.strict import Strict

MODEL_FORMAT = 3
"""Later formats add fields, whose defaults say what the earlier ones meant."""
SKIN_TYPES = ("1", "2", "3", "4", "5", "6")
LOCAL_WEIGHTS = "a local folder"
"""What `pretrained_from` says in place of a path."""

Head = Literal["group", "projection", "group_input"]


class Spec(Strict):
    format: int = MODEL_FORMAT
    backbone: str
    architecture: str | None = None
    """timm's name for a backbone that came from the Hub or a folder, so that loading needs neither."""
    model_args: dict[str, JsonValue] = Field(default_factory=dict)
    image_size: int = Field(ge=8, le=2048)
    mean: tuple[float, ...]
    std: tuple[float, ...]
    method: str
    label_names: list[str] = Field(max_length=limits.CLASSES)
    group_names: list[str] = Field(min_length=1, max_length=limits.GROUPS)
    heads: list[Head]
    neck_width: int = Field(0, ge=0, le=16384)
    """The width of a non-linear layer between the backbone and z; 0 for none."""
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

    @property
    def needs_group(self) -> bool:
        return "group_input" in self.heads

    @property
    def stock_form(self) -> bool:
        """Whether the backbone with its own classifier is the whole diagnosis path."""
        return not (self.needs_group or self.neck_width)


def backbone_folder(name: str) -> Path | None:
    """The folder that a backbone's name means: `local-dir:FOLDER`, or a path with a slash in it."""
    path = Path(name.removeprefix("local-dir:")).expanduser()
    is_path = path.is_absolute() or name.startswith((".", "~")) or (path.name != name and path.is_dir())
    return path if name.startswith("local-dir:") or is_path else None


def hub_origin(pretrained_from: str | None) -> str | None:
    """The Hub id of a backbone's weights, if they came from the Hub."""
    return None if pretrained_from == LOCAL_WEIGHTS or "://" in (pretrained_from or "") else pretrained_from


def published_backbone(name: str) -> str:
    """A backbone's name with a placeholder for a local path."""
    return "local-dir:BACKBONE" if backbone_folder(name) else name
