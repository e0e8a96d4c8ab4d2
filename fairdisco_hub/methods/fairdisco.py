"""FairDisCo, with and without its contrastive loss: Equation 3."""

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fairdisco_hub.losses import confusion_loss, contrastive_loss
from fairdisco_hub.methods.base import Batch, Method
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.records.strict import Strict


class GroupHeadMethod(Method):
    """What the methods with a skin-type head share. The defaults are the paper's."""

    heads = ("group",)

    class Options(Strict):
        alpha_ramp: float = Field(0.0, ge=0, le=1)
        """The share of training over which alpha rises from 0."""
        group_head_rate: float = Field(1.0, gt=0)
        """The skin-type head's learning rate, as a multiple of the other heads'."""
        balance_groups: bool = False
        """Weigh the skin-type losses so that, within each class, every skin type counts alike."""

    def alpha_at(self, progress: float) -> float:
        ramp = self.options.alpha_ramp
        return self.alpha * min(1.0, progress / ramp) if ramp else self.alpha

    def rate_scales(self) -> dict[str, float]:
        return {"group": self.options.group_head_rate}

    def group_weights(self, batch: Batch) -> Tensor:
        """Compute (B,) weights under which a mean over the batch is one over the rows that have a group."""
        weights = batch.has_group * len(batch.groups) / batch.has_group.sum().clamp(min=1)
        if not self.options.balance_groups:
            return weights
        # This evens out the groups within each class, and leaves the classes' shares as they are drawn.
        per_cell = self.cells.sum(dim=1, keepdim=True) / (self.cells > 0).sum(dim=1, keepdim=True)
        return weights * (per_cell / self.cells)[batch.labels, batch.groups].where(batch.has_group, 0)

    def group_loss(self, model: FairDisCo, z: Tensor, batch: Batch) -> Tensor:
        guesses = model.heads.group(z)
        per_image = functional.cross_entropy(guesses, batch.groups, ignore_index=-1, reduction="none")
        return (per_image * self.group_weights(batch)).mean()


class Disentangling(GroupHeadMethod):
    """FairDisCo without its contrastive loss.

    L_s trains the skin-type head alone; L_conf trains the backbone and that head.
    """

    class Options(GroupHeadMethod.Options):
        confuse_head: bool = True
        """As in the paper. A head that is itself pushed to be unsure weakens as alpha grows."""

    def losses(self, model: FairDisCo, batch: Batch, progress: float) -> dict[str, Tensor]:
        head = [
            part if self.options.confuse_head else part.detach() for part in model.heads.group.parameters()
        ]
        guesses = functional.linear(batch.z, *head)
        return super().losses(model, batch, progress) | {
            "confusion": confusion_loss(guesses, self.group_weights(batch)),
            "skin_type": self.group_loss(model, batch.z.detach(), batch),
        }

    def loss_weights(self, progress: float) -> dict[str, float]:
        return {"confusion": self.alpha_at(progress), "contrastive": self.beta}


class DisentanglingContrastive(Disentangling):
    """Hides the group, and draws each class together.

    It adds L_contr, which trains the backbone and the projection head.
    """

    heads = ("group", "projection")  # type: ignore[assignment]

    class Options(Disentangling.Options):
        temperature: float = Field(0.1, gt=0)

    def losses(self, model: FairDisCo, batch: Batch, progress: float) -> dict[str, Tensor]:
        contrast = contrastive_loss(model.heads.projection(batch.z), batch.labels, self.options.temperature)
        return super().losses(model, batch, progress) | {"contrastive": contrast}
