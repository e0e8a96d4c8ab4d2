"""Group distributionally robust optimisation (Sagawa et al., 2020) over class-by-group cells."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fairdisco_hub.methods.base import Batch, Method
from fairdisco_hub.records.strict import Strict


class GroupDRO(Method):
    """Attends most to its worst class and group.

    The loss is sum_c q_c L_c over cells, and each step multiplies q_c by exp(step_size L_c).

    Rows with no group keep their share of the batch, as plain cross-entropy.
    """

    sampling = "cell"

    class Options(Strict):
        step_size: float = Field(0.01, ge=0)

    log_shares: Tensor

    def __init__(self, cells: Tensor, *args: Any, **kwargs: Any) -> None:
        super().__init__(cells, *args, **kwargs)
        self.register_buffer("log_shares", torch.where(cells.flatten() > 0, 0.0, -torch.inf))

    def diagnosis_loss(self, batch: Batch) -> Tensor:
        per_image = functional.cross_entropy(batch.logits, batch.labels, reduction="none")
        cell = batch.labels * self.cells.shape[1] + batch.groups.clamp(min=0)
        zeros, in_a_cell = torch.zeros_like(self.log_shares), batch.has_group.float()
        counts = zeros.index_add(0, cell, in_a_cell)
        per_cell = zeros.index_add(0, cell, per_image * in_a_cell) / counts.clamp(min=1)
        self.log_shares += self.options.step_size * per_cell.detach()
        robust = self.log_shares.softmax(dim=0).nan_to_num() @ per_cell
        return robust * in_a_cell.mean() + (per_image * (1 - in_a_cell)).mean()
