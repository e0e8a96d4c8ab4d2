"""The command that a record gives for repeating its run."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training.settings import resolve

FLAGS = {
    *DataOptions.model_fields,
    *("method", "recipe", "seed", "backbone", "image_size", "epochs", "batch_size", "lr", "alpha", "beta"),
    "init_from",
}
_OPPOSITES = {
    "pretrained": "--no-pretrained",
    "keep_unknown_groups": "--drop-unknown-groups",
    "find_duplicates": "--no-find-duplicates",
}


def command_line(settings: Settings, sources: Sequence[object], dataset: str) -> str:
    """Every setting that the recipe and the method, on this `dataset` or on any other, do not give."""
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
            words += _words(name, value)
    return shlex.join(words)


def _words(name: str, value: Any) -> Iterator[str]:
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
