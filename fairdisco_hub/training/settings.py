"""A run's settings: flags override a config file, which overrides the method's and the recipe's."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fairdisco_hub.errors import FairDiscoError, invalid, unknown
from fairdisco_hub.files import read_mapping
from fairdisco_hub.methods.registry import check_method, method_class
from fairdisco_hub.records.settings import DataOptions, Settings

RECIPES: dict[str, dict[str, Any]] = read_mapping(Path(__file__).with_name("recipes.yaml"), "recipes")
_PAPER_EPOCHS_ON_DDI = 15


def choose_settings(config: str | Path | None, overrides: dict[str, Any]) -> dict[str, Any]:
    """Gather what the user asked for, in a config file and over it."""
    from_file = read_mapping(Path(config), "config file") if config else {}
    return merge_settings({name.replace("-", "_"): value for name, value in from_file.items()}, overrides)


def merge_settings(*layers: dict[str, Any]) -> dict[str, Any]:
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


def check_choices(chosen: dict[str, Any]) -> None:
    """Refuse the mistakes that show without torch, which takes seconds to import."""
    check_names(chosen)
    if (recipe := str(chosen.get("recipe", "default"))) not in RECIPES:
        raise unknown("recipe", recipe, RECIPES)
    check_method(str(chosen.get("method", "fairdisco")))
    Settings.validate_fields(chosen, "A setting")


def resolve(chosen: dict[str, Any], dataset: str = "") -> Settings:
    check_choices(chosen)
    recipe, method = chosen.get("recipe", "default"), method_class(chosen.get("method", "fairdisco"))
    for_data = {"epochs": _PAPER_EPOCHS_ON_DDI} if (recipe, dataset.lower()) == ("paper", "ddi") else {}
    merged = merge_settings(RECIPES[recipe], for_data, method.defaults, chosen)
    settings = Settings.validate_fields(merged, "A setting")
    try:  # A user's options need not be `Strict`.
        options = method.Options.model_validate(settings.method_options).model_dump()
    except ValidationError as error:
        raise invalid("A setting", error) from error
    if settings.feature_dropout and settings.trainable_blocks is None:
        raise FairDiscoError(
            "feature_dropout acts on fixed layers' output. Set trainable_blocks too, or drop it."
        )
    return settings.model_copy(update={"method_options": options})


FLAGS = {
    *DataOptions.model_fields,
    *("method", "recipe", "seed", "backbone", "image_size", "epochs", "batch_size", "lr", "alpha", "beta"),
    *("init_from", "gradient_accumulation_steps"),
}
_OPPOSITES = {
    "pretrained": "--no-pretrained",
    "keep_unknown_groups": "--drop-unknown-groups",
    "find_duplicates": "--no-find-duplicates",
}


def spell_command(settings: Settings, sources: Sequence[object], dataset: str) -> str:
    """Spell out every setting that the recipe and the method, on this `dataset` or another, do not give."""
    named = {"recipe": settings.recipe, "method": settings.method}
    implied = [resolve(named, name).published() for name in ("", dataset)]
    words = ["fairdisco", "train"]
    for number, data in enumerate(sources, 1):
        synthetic = isinstance(data, str) and data.partition(":")[0] == "synthetic"
        words += ["--data", str(data) if synthetic else f"DATA{number if len(sources) > 1 else ''}"]
    words += ["--out", "RUN"]
    for name, value in settings.published().items():
        if name == "method_options":
            for option in (option for option in value if value[option] != implied[0][name][option]):
                words += ["--set", f"{name}.{option}={json.dumps(value[option])}"]
        elif name in (*named, "seed") or any(value != one[name] for one in implied):
            words += _spell_setting(name, value)
    return shlex.join(words)


def _spell_setting(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if name in _OPPOSITES:
        yield flag if value else _OPPOSITES[name]
    elif name not in FLAGS or value is None or value is False:
        yield from ("--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}")
    elif value is True:
        yield flag
    else:
        values = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
        for item in values if isinstance(values, list) else [values]:
            yield from (flag, str(item))
