"""The baselines that the paper compares with."""

from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional

from fairdisco_hub.losses import independence_weights
from fairdisco_hub.methods.base import Batch, Method


class Resampling(Method):
    """RESM: every class-by-group cell is drawn equally often."""

    sampling = "cell"


class Reweighting(Method):
    """REWT: Equation 4's weights, which assume the observed distribution and so uniform sampling."""

    sampling = "uniform"

    def diagnosis_loss(self, batch: Batch) -> Tensor:
        weights = independence_weights(self.cells)[batch.labels, batch.groups].where(batch.has_group, 1)
        return (functional.cross_entropy(batch.logits, batch.labels, reduction="none") * weights).mean()


class AttributeAware(Method):
    """ATRB: a learnt vector for the skin type is added to z."""

    heads = ("group_input",)


class Groh(Method):
    """GROH: one linear classifier on a frozen backbone."""

    defaults: ClassVar[dict[str, Any]] = {"backbone": "vgg16.tv_in1k", "trainable_blocks": 0, "neck_width": 0}
