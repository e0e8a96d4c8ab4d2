"""Several backbones that see one picture, with their pooled features end to end."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.model import BackbonePart

SIDE_BY_SIDE = "side_by_side"


class Branch(nn.Module):
    """One of the backbones. It is given pictures that are normalised for the first."""

    scale: Tensor
    shift: Tensor

    def __init__(self, net: Any, spec: BackbonePart, first: BackbonePart) -> None:
        super().__init__()
        self.net, self.spec = net, spec
        self.last_features = nn.Identity()  # Where a saliency map reads them.
        mean, std, given_mean, given_std = (
            torch.tensor(values)[:, None, None] for values in (spec.mean, spec.std, first.mean, first.std)
        )
        self.register_buffer("scale", given_std / std, persistent=False)
        self.register_buffer("shift", (given_mean - mean) / std, persistent=False)

    def forward_features(self, x: Tensor) -> Tensor:
        return self.last_features(self.net.forward_features(x * self.scale + self.shift))

    def forward(self, x: Tensor) -> Tensor:
        return self.net.forward_head(self.forward_features(x), pre_logits=True)


class SideBySide(nn.Module):
    """This has as much of timm's interface as backbones with different grids can share."""

    def __init__(self, nets: Sequence[Any], specs: Sequence[BackbonePart]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Branch(*pair, specs[0]) for pair in zip(nets, specs, strict=True))
        self.head = nn.Identity()
        self.num_features = self.head_hidden_size = sum(net.head_hidden_size for net in nets)
        first_conv = nets[0].pretrained_cfg.get("first_conv")
        self.pretrained_cfg = {
            "architecture": SIDE_BY_SIDE,
            "first_conv": f"branches.0.net.{first_conv}" if isinstance(first_conv, str) else None,
        }

    def forward_features(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=1)

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        return x

    def get_classifier(self) -> nn.Module:
        return self.head

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        if global_pool is not None:
            raise FairDiscoError("Backbones side by side each keep their own pooling. Leave out global_pool.")

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        branch: Any
        for branch in self.branches:
            branch.net.set_grad_checkpointing(enable)

    def group_matcher(self, coarse: bool = False) -> dict[str, str]:
        """The backbones' depths differ, so all their layers count as one."""
        return {"stem": r"^branches"}
