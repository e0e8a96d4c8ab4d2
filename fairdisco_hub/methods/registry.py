"""Methods by name: ours, those registered in this process, and those of installed packages.

Names are known without importing torch, so that a typing mistake is refused at once.
"""

import logging
import re
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, TypeVar

from fairdisco_hub.errors import FairDiscoError, cause_of, unknown

log = logging.getLogger(__name__)

Class = TypeVar("Class", bound=type)

ENTRY_POINT_GROUP = "fairdisco_hub.methods"
BUILT_IN_METHODS = {
    "base": "base:Method",
    "resm": "baselines:Resampling",
    "rewt": "baselines:Reweighting",
    "atrb": "baselines:AttributeAware",
    "groh": "baselines:Groh",
    "adversarial": "adversarial:Adversarial",
    "fairdisco-no-contrast": "fairdisco:Disentangling",
    "fairdisco": "fairdisco:DisentanglingContrastive",
    "groupdro": "groupdro:GroupDRO",
    "dfr": "dfr:LastLayerRefit",
    "erasure": "erasure:Erasure",
    "adjusted": "adjusted:Adjusted",
    "fairdisco-adjusted": "adjusted:AdjustedFairDisCo",
}
_registered: dict[str, type] = {}


def register_method(name: str) -> Callable[[Class], Class]:
    """Make the subclass of `Method` that this decorates trainable as `method=name`.

    Registering a name again replaces its class, as when a notebook's cell runs twice. For the command
    line, also list the module under the entry-point group `fairdisco_hub.methods`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]*", name):
        raise FairDiscoError(
            f'{name!r} is no name for a method. Use letters, digits and hyphens: @register_method("mine").'
        )
    if name in BUILT_IN_METHODS:
        raise FairDiscoError(f"The method {name!r} is built in. Give yours another name.")

    def register(kind: Class) -> Class:
        if not (isinstance(kind, type) and issubclass(kind, method_class("base"))):
            raise FairDiscoError(f"The method {name!r} must be a subclass of fairdisco_hub.Method.")
        _registered[name] = kind
        return kind

    return register


def check_method(name: str) -> None:
    """Refuse a name that is no method's."""
    if name in BUILT_IN_METHODS or name in _registered:
        return
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    # One module may register several methods, so any package could hold this one.
    for plugin in plugins.select(name=name) or plugins:
        try:
            _load(plugin)
        except Exception as error:  # Another package's import can raise anything.
            failure = f"The method {plugin.name!r} ({plugin.value}) did not load: {cause_of(error)}."
            if plugin.name == name:
                raise FairDiscoError(f"{failure} Mend or reinstall its package.") from error
            log.warning("%s", failure)
    if name not in _registered:
        raise unknown("method", name, [*BUILT_IN_METHODS, *_registered])


def method_class(name: str) -> Any:
    check_method(name)
    return _registered.get(name) or resolve_name(f"{__package__}.{BUILT_IN_METHODS[name]}")


def describe_method(name: str) -> str | None:
    """Return the first line of the method's own docstring, which no subclass inherits."""
    return (method_class(name).__doc__ or "").strip().partition("\n")[0] or None


def _load(plugin: EntryPoint) -> None:
    loaded = plugin.load()
    if isinstance(loaded, type) and plugin.name not in _registered:
        register_method(plugin.name)(loaded)
