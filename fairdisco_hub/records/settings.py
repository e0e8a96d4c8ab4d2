"""Every setting of a run, with its default."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue, field_validator

from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.records.model import published_backbone


class Settings(DataOptions):
    """The defaults are the recipe `default`. docs/training.md explains each."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    method: str = "fairdisco"
    recipe: str = "default"
    seed: int = Field(default=0, ge=0, lt=2**32)
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    init_from: str | None = None
    image_size: int = Field(default=224, ge=8, le=2048)
    trainable_blocks: int | None = Field(default=None, ge=0)
    cache_features: bool = True
    neck_width: int = Field(default=512, ge=0, le=16384)
    epochs: int = Field(default=20, ge=1)
    batch_size: int = Field(default=64, ge=2)
    lr: float = Field(default=1e-3, gt=0)
    schedule: Literal["cosine", "step"] = "cosine"
    warmup: float = Field(default=0.05, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    head_rate: float = Field(default=1.0, gt=0)
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    feature_dropout: float = Field(default=0.0, ge=0, lt=1)
    averaging: float = Field(default=0.0, ge=0, lt=1)
    alpha: float = Field(default=1.0, ge=0)
    beta: float = Field(default=0.8, ge=0)
    condition_weight: float = Field(default=0.0, ge=0)
    method_options: dict[str, JsonValue] = {}
    keep: Literal["best", "last"] = "best"
    calibrate: bool = False
    half_weights: bool = False
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False

    @field_validator("init_from", "backbone", mode="before")
    @classmethod
    def _folder_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value

    def published(self) -> dict[str, Any]:
        """The settings with placeholders for local paths. The data's digest stands for what they held."""
        values = self.model_dump(mode="json")
        if self.images:
            values["images"] = "IMAGES"
        if self.split and Path(self.split).is_file():
            values["split"] = "SPLIT_FILE"
        if self.init_from and Path(self.init_from).expanduser().exists():
            values["init_from"] = "MODEL"
        return values | {"backbone": published_backbone(self.backbone)}
