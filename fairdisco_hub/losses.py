"""The paper's losses and weights. Each is computed in at least fp32, with no host synchronisation."""

import torch
from torch import Tensor
from torch.nn import functional

__all__ = ["confusion_loss", "contrastive_loss"]


def _precise(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def confusion_loss(group_logits: Tensor, weights: Tensor | None = None) -> Tensor:
    """Equation 1: -(1/N) sum_i log p_i over N groups, averaged over the batch. Logits are (B, N)."""
    per_image = -functional.log_softmax(_precise(group_logits), dim=1).mean(dim=1)
    return per_image.mean() if weights is None else (per_image * weights).mean()


def contrastive_loss(projections: Tensor, labels: Tensor, temperature: float = 0.1) -> Tensor:
    """Equation 2, averaged over the anchors that have a positive. Projections are (B, D).

    Below the line stand one positive and all the negatives, where SupCon has every other image.
    """
    with torch.autocast(projections.device.type, enabled=False):
        unit = functional.normalize(_precise(projections), dim=1)
        similarity = unit @ unit.T / temperature
    same = labels[:, None] == labels[None, :]
    positive = same & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    # A finite floor, since -inf would give NaN gradients to an anchor with no negative.
    floor = torch.finfo(similarity.dtype).min / 2
    negatives = similarity.masked_fill(same, floor).logsumexp(dim=1, keepdim=True)
    per_pair = functional.softplus(negatives - similarity) * positive
    positives = positive.sum(dim=1)
    return (per_pair.sum(dim=1) / positives.clamp(min=1)).sum() / (positives > 0).sum().clamp(min=1)


def independence_weights(cells: Tensor) -> Tensor:
    """Equation 4: P(class) P(group) / P(class, group) from (classes, groups) counts; 0 for an empty cell."""
    counts = _precise(cells)
    expected = counts.sum(dim=1, keepdim=True) * counts.sum(dim=0, keepdim=True) / counts.sum()
    return torch.where(counts > 0, expected / counts, 0)


def scale_gradient(values: Tensor, factor: float) -> Tensor:
    """Pass the values forward unchanged, and the gradient back times `factor`."""
    return values.detach() + factor * (values - values.detach())
