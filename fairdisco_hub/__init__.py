"""Train, audit, publish and rank skin-lesion classifiers across skin types.

The names in `__init__.pyi` and the module `losses` are the public surface; every other submodule is private.
The names load on first use, so that an audit never pays for torch.
"""

import importlib
import os
from importlib.metadata import version

import lazy_loader
import wrapt

__version__ = version("fairdisco-hub")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# These libraries report their use unless told otherwise before they load, which another library may cause.
for _name, _value in {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}.items():
    os.environ.setdefault(_name, _value)

# timm has no plugin discovery. This registers our models whichever of the two is imported first.
wrapt.register_post_import_hook(lambda _: importlib.import_module(f"{__name__}.models.registry"), "timm")
