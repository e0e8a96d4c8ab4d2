"""Deep feature reweighting (Kirichenko et al., 2023): the last layer refitted on balanced data."""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.methods.base import Batch, Method
from fairdisco_hub.records.strict import Strict


class LastLayerRefit(Method):
    """Refits the last layer with all groups alike.

    BASE, then ridge logistic regression on standardised z with every cell weighted alike.

    It refits on the training rows, since a validation split holds one or two images of the rare cells.
    """

    refits_classifier = True

    class Options(Strict):
        penalty: float = Field(0.1, gt=0)

    def finish(self, classifier: nn.Linear, train: Batch) -> Callable[[Tensor], Tensor]:
        mean, spread = train.z.mean(dim=0), train.z.std(dim=0)
        spread = spread.clamp(min=1e-3 * float(spread.max()) + 1e-12)  # Units that are almost never on.
        features, weights = (train.z - mean) / spread, self.cell_weights(train).float()
        slope = torch.zeros(classifier.weight.shape, requires_grad=True)
        bias = torch.zeros(classifier.out_features, requires_grad=True)
        solver = torch.optim.LBFGS([slope, bias], max_iter=200, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            solver.zero_grad()
            per_image = functional.cross_entropy(features @ slope.T + bias, train.labels, reduction="none")
            loss = (per_image * weights).mean() + self.options.penalty / 2 * slope.square().sum()
            loss.backward()
            return loss

        solver.step(objective)
        classifier.load_state_dict({"weight": slope / spread, "bias": bias - (slope / spread) @ mean})
        return super().finish(classifier, train)
