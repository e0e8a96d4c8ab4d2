"""What a method is. As it stands, the class is the paper's BASE."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.records.model import Head
from fairdisco_hub.records.strict import Strict

Sampling = Literal["class", "cell", "uniform"]


@dataclass(frozen=True)
class Batch:
    """The whole batch, over all processes: z (B, width), logits (B, classes), and (B,) integer codes.

    An unknown group is -1, and so is the condition of a row that has no finer diagnosis.
    """

    z: Tensor
    logits: Tensor
    labels: Tensor
    groups: Tensor
    datasets: Tensor | None = None
    conditions: Tensor | None = None
    kinds: Tensor | None = None
    """Positions in `model.kinds`, or -1."""
    kind_logits: Tensor | None = None
    """(B, kinds), for a model that has kinds."""

    @property
    def has_group(self) -> Tensor:
        return self.groups >= 0


class TrainingRows(NamedTuple):
    """The codes of every training row, each (rows,), on the CPU."""

    labels: Tensor
    groups: Tensor
    datasets: Tensor
    conditions: Tensor
    kinds: Tensor | None = None


def balance_cells(labels: Tensor, groups: Tensor) -> Tensor:
    """Compute (rows,) weights, 1 on average, under which every class-by-group cell counts alike.

    Rows with no group are no cell: they keep their share of the whole, spread evenly over their classes.
    """
    weights = torch.zeros(len(labels), dtype=torch.float64)
    cells = labels * (groups.max() + 2) + groups + 1
    for part in (groups >= 0, groups < 0):
        _, cell, counts = cells[part].unique(return_inverse=True, return_counts=True)
        weights[part] = len(cell) / max(len(counts), 1) / counts[cell].double()
    return weights


class Method(nn.Module):
    """Ordinary training, with the classes balanced.

    A subclass overrides what differs. The first line of its docstring describes it on leaderboards.

    Its parameters are trained, and they and its buffers are saved for a resume. None is part of the saved
    model. Every process sees the same batch, so their states agree. Only the trainer steps the optimiser.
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
        """`cells` (classes, groups) counts the training rows that have a group."""
        super().__init__()
        self.register_buffer("cells", cells.float(), persistent=False)
        self.alpha, self.beta = alpha, beta
        self.options: Any = self.Options(**options)

    def setup(self, model: FairDisCo, train: TrainingRows) -> None:
        """Called once before training, for layers that need z's width, `model.head_hidden_size`."""

    def diagnosis_loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(batch.logits, batch.labels)

    def kind_loss(self, batch: Batch) -> Tensor:
        """Compute -log P(kind | class), 0 for a row with no kind. The trainer adds it where there are kinds.

        With the cross-entropy of the classes, it adds up to that of the kinds.
        """
        assert batch.kinds is not None and batch.kind_logits is not None
        of_class = batch.logits.gather(1, batch.labels[:, None])
        of_kind = batch.kind_logits.gather(1, batch.kinds.clamp(min=0)[:, None])
        return ((of_class - of_kind)[:, 0] * (batch.kinds >= 0)).mean()

    def losses(self, model: FairDisCo, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Return the named terms, unweighted, each a scalar. `progress` runs from 0 to 1 over training."""
        return {"diagnosis": self.diagnosis_loss(batch)}

    def loss_weights(self, progress: float) -> dict[str, float]:
        """Return the weight of each term that does not weigh 1."""
        return {}

    def rate_scales(self) -> dict[str, float]:
        """Return a factor on the learning rate of each head, or attribute of the method, that needs one."""
        return {}

    def finish(self, classifier: nn.Linear, train: Batch) -> Callable[[Tensor], Tensor]:
        """Take a last step on the trained features, where `refits_classifier` is set.

        It changes the classifier in place, and returns the map from z to what the classifier now reads.
        """
        return lambda z: z

    def cell_weights(self, batch: Batch) -> Tensor:
        """Compute (B,) weights, 1 on average, under which all cells count alike in batches like this."""
        return balance_cells(batch.labels.cpu(), batch.groups.cpu()).to(batch.labels.device)
