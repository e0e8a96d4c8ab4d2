"""Logit adjustment by group (Menon et al., ICLR 2021; Liu et al., ICLR 2023)."""

from dataclasses import replace
from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fairdisco_hub.methods.base import Batch, Method, TrainingRows
from fairdisco_hub.methods.fairdisco import DisentanglingContrastive
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.heads import sum_kinds


def _log_shares(counts: Tensor) -> Tensor:
    """log P(class | column) as (columns, classes), from (classes, columns) counts plus one."""
    return ((counts + 1) / (counts + 1).sum(dim=0)).log().T


class Adjusted(Method):
    """Discounts how common each class is in each group.

    Cross-entropy of logits + log P(class | group), so that the logits need not learn any group's prior.

    The offset is added in training only, and the saved model is a plain classifier. Rows are drawn
    uniformly, since balancing the classes as well would correct twice. A row with no group takes its
    dataset's P(class). With a head over kinds, P(kind | group) takes that place.
    """

    sampling = "uniform"

    class Options(Method.Options):
        offset_scale: float = Field(1.0, ge=0)
        """Above 1, a class gains more where it is rare."""

    by_dataset: Tensor
    kinds_by_group: Tensor
    membership: Tensor

    def __init__(self, cells: Tensor, *args: Any, **kwargs: Any) -> None:
        super().__init__(cells, *args, **kwargs)
        self.register_buffer("by_dataset", self.cells.sum(dim=1, keepdim=True), persistent=False)

    def setup(self, model: FairDisCo, train: TrainingRows) -> None:
        super().setup(model, train)
        counts = torch.zeros(len(self.cells), int(train.datasets.max()) + 1)
        self.by_dataset = counts.index_put((train.labels, train.datasets), torch.ones(1), accumulate=True)
        if train.kinds is None or not model.kinds:
            return
        membership = model.get_classifier().membership.cpu()
        # A row with no kind is shared evenly by those of its class.
        shares = (membership / membership.sum(dim=1, keepdim=True))[train.labels]
        shares[train.kinds >= 0] = torch.eye(len(model.kinds))[train.kinds[train.kinds >= 0]]
        in_groups = train.groups[:, None] == torch.arange(self.cells.shape[1])
        self.by_dataset = shares.T @ functional.one_hot(train.datasets).float()
        self.register_buffer("kinds_by_group", shares.T @ in_groups.float(), persistent=False)
        self.register_buffer("membership", membership.clone(), persistent=False)

    def adjust(self, batch: Batch) -> Batch:
        """Add the offsets to the logits."""
        cells = self.cells if batch.kind_logits is None else self.kinds_by_group
        of_dataset = _log_shares(self.by_dataset)[0 if batch.datasets is None else batch.datasets]
        shares = torch.where(batch.has_group[:, None], _log_shares(cells)[batch.groups], of_dataset)
        offsets = self.options.offset_scale * shares
        if batch.kind_logits is None:
            return replace(batch, logits=batch.logits + offsets)
        kind_logits = batch.kind_logits + offsets
        return replace(batch, logits=sum_kinds(kind_logits, self.membership), kind_logits=kind_logits)

    def diagnosis_loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(self.adjust(batch).logits, batch.labels)

    def kind_loss(self, batch: Batch) -> Tensor:
        return super().kind_loss(self.adjust(batch))


class AdjustedFairDisCo(Adjusted, DisentanglingContrastive):
    """FairDisCo, discounting how common each class is in each group."""

    class Options(Adjusted.Options, DisentanglingContrastive.Options):
        pass
