"""A run's settings: flags override a config file, which overrides the method's and the recipe's."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, JsonValue, ValidationError

from fairdisco_hub.errors import FairDiscoError, invalid, unknown
from fairdisco_hub.files import read_mapping
from fairdisco_hub.methods import method_class
from fairdisco_hub.records.data_options import DataOptions


class Settings(DataOptions):
    """The defaults are the recipe `default`. docs/training.md explains each."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    method: str = "fairdisco"
    recipe: str = "default"
    seed: int = Field(0, ge=0, lt=2**32)
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    image_size: int = Field(224, ge=8, le=2048)
    trainable_blocks: int | None = Field(None, ge=0)
    neck_width: int = Field(512, ge=0, le=16384)
    epochs: int = Field(20, ge=1)
    batch_size: int = Field(64, ge=2)
    lr: float = Field(1e-3, gt=0)
    schedule: Literal["cosine", "step"] = "cosine"
    warmup: float = Field(0.05, ge=0, lt=1)
    weight_decay: float = Field(0.0, ge=0)
    head_rate: float = Field(1.0, gt=0)
    layer_decay: float = Field(1.0, gt=0, le=1)
    feature_dropout: float = Field(0.0, ge=0, lt=1)
    averaging: float = Field(0.0, ge=0, lt=1)
    alpha: float = Field(1.0, ge=0)
    beta: float = Field(0.8, ge=0)
    method_options: dict[str, JsonValue] = {}
    keep: Literal["best", "last"] = "best"
    calibrate: bool = False
    half_weights: bool = False
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False

    def published(self) -> dict[str, Any]:
        """The settings with placeholders for local paths. The data's digest stands for what they held."""
        values = self.model_dump(mode="json")
        if self.images:
            values["images"] = "IMAGES"
        if self.split and Path(self.split).is_file():
            values["split"] = "SPLIT_FILE"
        return values


RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"backbone": "resnet18.tv_in1k", "lr": 1e-4, "schedule": "step", "warmup": 0.0},
    "frozen": {"backbone": "facebook/dinov2-small", "trainable_blocks": 0, "epochs": 12},
    "best": {
        "backbone": "facebook/dinov2-small",
        "trainable_blocks": 3,
        "epochs": 6,
        "lr": 2e-4,
        "head_rate": 5.0,
        "layer_decay": 0.7,
        "weight_decay": 0.05,
        "feature_dropout": 0.6,
        "averaging": 0.98,
        "calibrate": True,
        "half_weights": True,
    },
}
_PAPER_EPOCHS_ON_DDI = 15

FLAGS = {
    *DataOptions.model_fields,
    *("method", "recipe", "seed", "backbone", "image_size", "epochs", "batch_size", "lr", "alpha", "beta"),
}


def chosen_settings(config: str | Path | None, overrides: dict[str, Any]) -> dict[str, Any]:
    """What the user asked for, in a config file and over it."""
    from_file = read_mapping(Path(config), "config file") if config else {}
    return merged({name.replace("-", "_"): value for name, value in from_file.items()}, overrides)


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win, and `method_options` merges option by option."""
    values: dict[str, Any] = {}
    for layer in layers:
        earlier, later = values.get("method_options"), layer.get("method_options")
        values |= layer
        if isinstance(earlier, dict) and isinstance(later, dict):
            values["method_options"] = earlier | later
    return values


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in Settings.model_fields:
            raise unknown("setting", name, Settings.model_fields)


def resolve(chosen: dict[str, Any], dataset: str = "") -> Settings:
    check_names(chosen)
    recipe = str(chosen.get("recipe", "default"))
    if recipe not in RECIPES:
        raise unknown("recipe", recipe, RECIPES)
    method = method_class(str(chosen.get("method", "fairdisco")))
    for_data = {"epochs": _PAPER_EPOCHS_ON_DDI} if (recipe, dataset.lower()) == ("paper", "ddi") else {}
    try:
        settings = Settings(**merged(RECIPES[recipe], for_data, method.defaults, chosen))
        options = method.Options.model_validate(settings.method_options).model_dump()
    except ValidationError as error:
        raise invalid("A setting", error) from error
    if settings.feature_dropout and settings.trainable_blocks is None:
        raise FairDiscoError("feature_dropout acts on cached features. Set trainable_blocks too, or drop it.")
    return settings.model_copy(update={"method_options": options})


def command_line(settings: Settings, data: object) -> str:
    """The command that repeats a run: every setting that its recipe and method do not already give."""
    implied = resolve({"recipe": settings.recipe, "method": settings.method}).published()
    synthetic = isinstance(data, str) and data.partition(":")[0] == "synthetic"
    words = ["fairdisco", "train", "--data", str(data) if synthetic else "DATA", "--out", "RUN"]
    for name, value in settings.published().items():
        flag = "--" + name.replace("_", "-")
        if value == implied[name] and name not in ("method", "recipe", "seed"):
            continue
        if name == "method_options":
            for option in (option for option in value if value[option] != implied[name][option]):
                words += ["--set", f"{name}.{option}={json.dumps(value[option])}"]
        elif name == "pretrained":
            words.append("--no-pretrained")
        elif name in FLAGS:
            words += [flag] if value is True else [flag, str(value)]
        else:
            words += ["--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    return shlex.join(words)
