"""What a method is. As it stands, the class is the paper's BASE."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.records.model import Head
from fairdisco_hub.records.strict import Strict

Sampling = Literal["class", "cell", "uniform"]


@dataclass(frozen=True)
class Batch:
    """The whole batch, over all processes: z (B, width), logits (B, classes), and (B,) integer codes."""

    z: Tensor
    logits: Tensor
    labels: Tensor
    groups: Tensor


class Method(nn.Module):
    """Cross-entropy on class-balanced batches. A subclass overrides what differs.

    Buffers are its state, which is saved for a resume. Every process sees the same batch, so their
    states agree. Only the trainer steps the optimiser.
    """

    heads: ClassVar[tuple[Head, ...]] = ()
    sampling: ClassVar[Sampling] = "class"
    """Draw each class equally often, each class-by-group cell equally often, or each image once."""
    defaults: ClassVar[dict[str, Any]] = {}
    """Settings that replace the recipe's."""
    refits_classifier: ClassVar[bool] = False

    class Options(Strict):
        """The method's own settings, given as `method_options`."""

    cells: Tensor

    def __init__(self, cells: Tensor, alpha: float, beta: float, options: dict[str, Any]) -> None:
        """`cells` (classes, groups) counts the training rows."""
        super().__init__()
        self.register_buffer("cells", cells.float(), persistent=False)
        self.alpha, self.beta = alpha, beta
        self.options: Any = self.Options(**options)

    def losses(self, model: FairDisCo, batch: Batch, progress: float) -> dict[str, Tensor]:
        """The named terms, unweighted. `progress` runs from 0 to 1 over training."""
        return {"diagnosis": functional.cross_entropy(batch.logits, batch.labels)}

    def loss_weights(self, progress: float) -> dict[str, float]:
        """The weight of each term that does not weigh 1."""
        return {}

    def rate_scales(self) -> dict[str, float]:
        """A factor on the learning rate of each head that needs its own."""
        return {}

    def finish(self, classifier: nn.Linear, train: Batch) -> Callable[[Tensor], Tensor]:
        """A last step on the trained features, where `refits_classifier` is set.

        It changes the classifier in place, and returns the map from z to what the classifier now reads.
        """
        return lambda z: z

    def cell_weights(self, batch: Batch) -> Tensor:
        """(B,) weights, 1 on average, under which every cell of a sample drawn like `batch` counts alike."""
        cell = batch.labels * self.cells.shape[1] + batch.groups
        counts = torch.bincount(cell).double()
        return len(cell) / (counts > 0).sum() / counts[cell]
