"""The layers between a backbone's pooled features and the logits, and the heads that only train."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.records.model import Spec

PROJECTION_HIDDEN = 512
PROJECTION_OUT = 128


class Standardiser(nn.Module):
    """This gives each feature the mean 0 and the variance 1 over the training rows."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def is_fitted(self) -> bool:
        return bool(self.mean.any())

    @torch.no_grad()
    def fit(self, features: Tensor) -> None:
        spread = features.std(dim=0, correction=0)
        self.mean.copy_(features.mean(dim=0))
        # A feature that hardly varies in training must not turn a new picture's into a huge number.
        self.spread.copy_(spread.clamp(min=max(0.01 * float(spread.mean()), 1e-4)))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.spread


def sum_kinds(kind_logits: Tensor, membership: Tensor) -> Tensor:
    """Compute (B, classes) logits whose probabilities are the sums of their kinds'.

    `membership` (classes, kinds) says which kinds each class holds.
    """
    return kind_logits[:, None].masked_fill(~membership, float("-inf")).logsumexp(dim=2)


class KindsHead(nn.Linear):
    """This has a row for each kind of diagnosis, and gives the logits of the classes that they add up to."""

    membership: Tensor

    def __init__(self, width: int, classes_of_kinds: Sequence[str], classes: Sequence[str]) -> None:
        super().__init__(width, len(classes_of_kinds))
        membership = [[own == name for own in classes_of_kinds] for name in classes]
        self.register_buffer("membership", torch.tensor(membership), persistent=False)

    def classify_kinds(self, z: Tensor) -> Tensor:
        return functional.linear(z, self.weight, self.bias)

    def forward(self, z: Tensor) -> Tensor:
        return sum_kinds(self.classify_kinds(z), self.membership)


def build_linear_head(width: int, num_classes: int) -> nn.Module:
    return nn.Linear(width, num_classes) if num_classes else nn.Identity()


def build_heads(spec: Spec, pooled_width: int) -> Any:
    width = spec.neck_width or pooled_width
    heads = nn.ModuleDict()
    if spec.standardise:
        heads["standardiser"] = Standardiser(pooled_width)
    if spec.neck_width:
        activation = nn.GELU() if spec.neck_activation == "gelu" else nn.ReLU()
        heads["neck"] = nn.Sequential(nn.Linear(pooled_width, width), activation)
    if spec.kinds:
        heads["diagnosis"] = KindsHead(width, list(spec.kinds.values()), spec.label_names)
    elif not spec.stock_form:
        heads["diagnosis"] = build_linear_head(width, len(spec.label_names))
    if spec.needs_group:
        # A linear map of the one-hot group. From zero, so that a group unseen in training adds nothing.
        zeros = torch.zeros(len(spec.group_names), width)
        heads["group_input"] = nn.Embedding.from_pretrained(zeros, freeze=False)
    if "group" in spec.heads:
        heads["group"] = nn.Linear(width, len(spec.group_names))
    if "projection" in spec.heads:
        heads["projection"] = nn.Sequential(
            nn.Linear(width, PROJECTION_HIDDEN, bias=False),  # BatchNorm would cancel a bias.
            nn.BatchNorm1d(PROJECTION_HIDDEN),
            nn.ReLU(),
            nn.Linear(PROJECTION_HIDDEN, PROJECTION_OUT),
        )
    return heads
