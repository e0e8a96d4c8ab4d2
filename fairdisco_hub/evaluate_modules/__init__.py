"""The metrics as `evaluate` modules. Each folder here also loads with `evaluate.load(str(folder))`."""

import importlib
from typing import TYPE_CHECKING, Any

from fairdisco_hub.errors import unknown

if TYPE_CHECKING:
    import evaluate

_CLASSES = {"fairness": "Fairness", "pqd": "Pqd", "dpm": "Dpm", "eom": "Eom"}


def load_metric(name: str = "fairness", **options: Any) -> "evaluate.Metric":
    """Load an `evaluate.Metric` with no network: "fairness" for every metric, or "pqd", "dpm" or "eom".

    Its inputs are `predictions`, `references` and `groups`. `options` go to `evaluate.Metric`.
    """
    if name.lower() not in _CLASSES:
        raise unknown("metric", name, _CLASSES)
    name = name.lower()
    module = importlib.import_module(f"{__name__}.{name}.{name}")
    # In memory, two live metrics do not wait for each other's lock. Several processes need the files.
    options.setdefault("keep_in_memory", options.get("num_process", 1) == 1)
    return getattr(module, _CLASSES[name])(**options)
