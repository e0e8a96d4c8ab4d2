"""The metrics as `evaluate` modules. Each folder here also loads with `evaluate.load(str(folder))`."""

import importlib
from typing import TYPE_CHECKING, Any

from fairdisco_hub.errors import unknown

if TYPE_CHECKING:
    import evaluate

_NAMES = ("fairness", "pqd", "dpm", "eom", "eopp0", "eopp1", "eodd")


def load_metric(name: str = "fairness", **options: Any) -> "evaluate.Metric":
    """Load an `evaluate.Metric` with no network: "fairness" for every metric, or a single one.

    Those are "pqd", "dpm", "eom", "eopp0", "eopp1" and "eodd".
    Its inputs are `predictions`, `references` and `groups`. `options` go to `evaluate.Metric`.
    """
    if name.lower() not in _NAMES:
        raise unknown("metric", name, _NAMES)
    name = name.lower()
    module = importlib.import_module(f"{__name__}.{name}.{name}")
    # In memory, two live metrics do not wait for each other's lock. Several processes need the files.
    options.setdefault("keep_in_memory", options.get("num_process", 1) == 1)
    return getattr(module, name.capitalize())(**options)
