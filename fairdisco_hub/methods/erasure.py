"""Least-squares linear erasure of the group from z (LEACE; Belrose et al., 2023)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.methods.base import Batch, Method


class Erasure(Method):
    """Erases the group from the features, linearly.

    BASE, then the smallest affine change of z that gives every group the same mean.

    Cells are weighted alike. Otherwise the link between class and group would be erased too, and the
    diagnosis with it. With covariances C = Cov(z) and S = Cov(z, group), the change is
    z - S (S' C^+ S)^+ S' C^+ (z - mean), which folds into the classifier.
    """

    refits_classifier = True

    def finish(self, classifier: nn.Linear, train: Batch) -> Callable[[Tensor], Tensor]:
        known = train.has_group
        if not known.any():
            return super().finish(classifier, train)
        shares, features = (self.cell_weights(train)[known] / known.sum())[:, None], train.z[known].double()
        mean = (shares * features).sum(dim=0)
        centred = features - mean
        cross = (shares * centred).T @ functional.one_hot(train.groups[known]).double()
        regression = torch.linalg.pinv((shares * centred).T @ centred, rtol=1e-10, hermitian=True) @ cross
        removal = cross @ torch.linalg.pinv(cross.T @ regression, rtol=1e-8, hermitian=True) @ regression.T
        weight, bias = (tensor.detach().cpu().double() for tensor in (classifier.weight, classifier.bias))
        classifier.load_state_dict(
            {"weight": weight - weight @ removal, "bias": bias + weight @ removal @ mean}
        )
        return lambda z: (z.double() - (z.double() - mean) @ removal.T).float()
