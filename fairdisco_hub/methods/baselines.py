"""The baselines that the paper compares with: RESM, REWT, ATRB and GROH."""

from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional

from fairdisco_hub.losses import independence_weights
from fairdisco_hub.methods.base import Batch, Method


class Resampling(Method):
    """Draws each class and group equally often."""

    sampling = "cell"


class Reweighting(Method):
    """Weighs rare pairs of class and group more.

    Equation 4's weights assume the observed distribution, and so uniform sampling.
    """

    sampling = "uniform"

    def diagnosis_loss(self, batch: Batch) -> Tensor:
        weights = independence_weights(self.cells)[batch.labels, batch.groups].where(batch.has_group, 1)
        return (functional.cross_entropy(batch.logits, batch.labels, reduction="none") * weights).mean()


class AttributeAware(Method):
    """Is told the group of each image.

    A learnt vector for the group is added to z.
    """

    heads = ("group_input",)


class Groh(Method):
    """A linear classifier on a frozen backbone."""

    defaults: ClassVar[dict[str, Any]] = {"backbone": "vgg16.tv_in1k", "trainable_blocks": 0, "neck_width": 0}
