"""The layers above the backbone."""

from typing import Any

import torch
from torch import nn

from fairdisco_hub.records.model import Spec

PROJECTION_HIDDEN = 512
PROJECTION_OUT = 128


def linear_head(width: int, num_classes: int) -> nn.Module:
    return nn.Linear(width, num_classes) if num_classes else nn.Identity()


def build_heads(spec: Spec, pooled_width: int) -> Any:
    width = spec.neck_width or pooled_width
    heads = nn.ModuleDict()
    if spec.neck_width:
        heads["neck"] = nn.Sequential(nn.Linear(pooled_width, width), nn.ReLU())
    if not spec.stock_form:
        heads["diagnosis"] = linear_head(width, len(spec.label_names))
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
