"""Logit adjustment by group (Menon et al., ICLR 2021; Liu et al., ICLR 2023)."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fairdisco_hub.methods.base import Batch, Method, TrainingRows
from fairdisco_hub.methods.fairdisco import DisentanglingContrastive
from fairdisco_hub.models.classifier import FairDisCo


def _log_shares(counts: Tensor) -> Tensor:
    """log P(class | column) as (columns, classes), from (classes, columns) counts plus one."""
    return ((counts + 1) / (counts + 1).sum(dim=0)).log().T


class Adjusted(Method):
    """Discounts how common each class is in each group.

    Cross-entropy of logits + log P(class | group), so that the logits need not learn any group's prior.

    The offset is added in training only, and the saved model is a plain classifier. Rows are drawn
    uniformly, since balancing the classes as well would correct twice. A row with no group takes its
    dataset's P(class).
    """

    sampling = "uniform"

    class Options(Method.Options):
        offset_scale: float = Field(1.0, ge=0)
        """Above 1, a class gains more where it is rare."""

    by_dataset: Tensor

    def __init__(self, cells: Tensor, *args: Any, **kwargs: Any) -> None:
        super().__init__(cells, *args, **kwargs)
        self.register_buffer("by_dataset", self.cells.sum(dim=1, keepdim=True), persistent=False)

    def setup(self, model: FairDisCo, train: TrainingRows) -> None:
        super().setup(model, train)
        counts = torch.zeros(len(self.cells), int(train.datasets.max()) + 1)
        self.by_dataset = counts.index_put((train.labels, train.datasets), torch.ones(1), accumulate=True)

    def diagnosis_loss(self, batch: Batch) -> Tensor:
        of_dataset = _log_shares(self.by_dataset)[0 if batch.datasets is None else batch.datasets]
        offsets = torch.where(batch.has_group[:, None], _log_shares(self.cells)[batch.groups], of_dataset)
        return functional.cross_entropy(batch.logits + self.options.offset_scale * offsets, batch.labels)


class AdjustedFairDisCo(Adjusted, DisentanglingContrastive):
    """FairDisCo, discounting how common each class is in each group."""

    class Options(Adjusted.Options, DisentanglingContrastive.Options):
        pass
