"""Train, audit, publish and rank skin-lesion classifiers across skin types.

The names in `__all__` and the module `losses` are the public surface; every other submodule is private.
The names load on first use, so that an audit never pays for torch.
"""

import importlib
import os
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import wrapt

from fairdisco_hub.errors import FairDiscoError

if TYPE_CHECKING:
    from fairdisco_hub.app.interface import build_app
    from fairdisco_hub.data.loading import load_dataset
    from fairdisco_hub.evaluate_modules import load_metric
    from fairdisco_hub.images.cache import CacheContents, clear_cache, list_cache
    from fairdisco_hub.methods.base import Method
    from fairdisco_hub.methods.registry import register_method
    from fairdisco_hub.models.classifier import FairDisCo
    from fairdisco_hub.models.onnx_model import OnnxModel
    from fairdisco_hub.publishing.export import export_model
    from fairdisco_hub.reports.api import audit, compare
    from fairdisco_hub.reports.boards.build import build_leaderboard
    from fairdisco_hub.reports.runs import load_run
    from fairdisco_hub.scoring.benchmark import run_benchmark
    from fairdisco_hub.scoring.threshold import choose_threshold, restore_threshold
    from fairdisco_hub.training.run import train_model

__version__ = version("fairdisco-hub")
__all__ = [
    "CacheContents",
    "FairDisCo",
    "FairDiscoError",
    "Method",
    "OnnxModel",
    "audit",
    "build_app",
    "build_leaderboard",
    "choose_threshold",
    "clear_cache",
    "compare",
    "export_model",
    "list_cache",
    "load_dataset",
    "load_metric",
    "load_run",
    "register_method",
    "restore_threshold",
    "run_benchmark",
    "train_model",
]

_HOMES = {
    "CacheContents": "images.cache",
    "clear_cache": "images.cache",
    "list_cache": "images.cache",
    "FairDisCo": "models.classifier",
    "Method": "methods.base",
    "OnnxModel": "models.onnx_model",
    "build_app": "app.interface",
    "export_model": "publishing.export",
    "register_method": "methods.registry",
    "audit": "reports.api",
    "build_leaderboard": "reports.boards.build",
    "choose_threshold": "scoring.threshold",
    "compare": "reports.api",
    "load_dataset": "data.loading",
    "load_metric": "evaluate_modules",
    "load_run": "reports.runs",
    "restore_threshold": "scoring.threshold",
    "run_benchmark": "scoring.benchmark",
    "train_model": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# These libraries report their use unless told otherwise before they load, which another library may cause.
for _name, _value in {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}.items():
    os.environ.setdefault(_name, _value)

# timm has no plugin discovery. This registers our models whichever of the two is imported first.
wrapt.register_post_import_hook(lambda _: importlib.import_module(f"{__name__}.models.registry"), "timm")
