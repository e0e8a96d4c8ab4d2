"""timm's interface, passed on to the backbone. It imports no timm, whose import hook imports this module."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

PREFIX = "net."


def add_prefix(names: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
    """Name a pretrained_cfg's `first_conv` or `classifier` as the wrapper sees it."""
    if isinstance(names, str):
        return PREFIX + names
    return names and tuple(PREFIX + name for name in names)


class TimmWrapper(nn.Module):
    if TYPE_CHECKING:  # TorchScript would take the annotation for an interface.
        net: Any
    __jit_unused_properties__ = ["feature_info"]

    @property
    def feature_info(self) -> Any:
        return self.net.feature_info

    def forward_features(self, x: Tensor) -> Tensor:
        """Turn images (B, 3, H, W) into the backbone's unpooled features."""
        return self.net.forward_features(x)

    def forward_intermediates(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        return self.net.forward_intermediates(x, *args, **kwargs)

    @torch.jit.ignore
    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.net.set_grad_checkpointing(enable)

    def no_weight_decay(self) -> set[str]:
        return {PREFIX + name for name in getattr(self.net, "no_weight_decay", set)()}

    def group_matcher(self, coarse: bool = False) -> Callable[[str], tuple[float, ...]]:
        """Give the backbone's layer order for a parameter's name. Heads come last."""
        inner = self.net.group_matcher(coarse=coarse)
        last = (float("inf"),)

        def position(name: str) -> tuple[float, ...]:
            if not name.startswith(PREFIX):
                return last
            name = name.removeprefix(PREFIX)
            if callable(inner):
                found = inner(name)
                return tuple(found) if isinstance(found, tuple | list) else (found,)
            # The backbone's patterns are anchored and hold alternatives, so they cannot take a prefix.
            for order, patterns in enumerate(inner.values()):
                for pattern, suffix in [(patterns, None)] if isinstance(patterns, str) else patterns or []:
                    if match := re.match(pattern, name):
                        return tuple(map(float, (order, *match.groups(), *(suffix or ()))))
            return last

        return position
