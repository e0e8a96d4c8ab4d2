"""Gradient reversal: the other road to a z that is blind to skin type."""

from torch import Tensor

from fairdisco_hub.losses import scale_gradient
from fairdisco_hub.methods.base import Batch
from fairdisco_hub.methods.fairdisco import GroupHeadMethod
from fairdisco_hub.models.classifier import FairDisCo


class Adversarial(GroupHeadMethod):
    """Trains against a head that guesses the group.

    The skin-type head lowers its cross-entropy, and the backbone gets that gradient times -alpha.
    """

    def losses(self, model: FairDisCo, batch: Batch, progress: float) -> dict[str, Tensor]:
        z = scale_gradient(batch.z, -self.alpha_at(progress))
        return super().losses(model, batch, progress) | {"skin_type": self.group_loss(model, z, batch)}
