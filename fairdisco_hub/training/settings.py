"""A run's settings: flags override a config file, which overrides the method's and the recipe's."""

import json
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fairdisco_hub.errors import FairDiscoError, invalid, unknown
from fairdisco_hub.files import read_mapping
from fairdisco_hub.methods.registry import method_class
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.records.settings import Settings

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
