"""From a batch of rows to the loss: the encoder, the method's terms and their weights."""

import torch
from torch import Tensor, nn

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.methods.base import Batch, Method
from fairdisco_hub.methods.finer import FinerDiagnosis
from fairdisco_hub.models.precision import autocast
from fairdisco_hub.training.encoders import EndToEnd
from fairdisco_hub.training.processes import gather_with_gradient


class Objective(nn.Module):
    """Everything with a gradient runs inside this forward, or DDP would not synchronise it."""

    def __init__(
        self, encoder: EndToEnd, method: Method, conditions: int, precision: str, process_count: int
    ) -> None:
        """`conditions` is the number of finer diagnoses to learn beside the classes; 0 for none."""
        super().__init__()
        self.encoder, self.method = encoder, method
        self.finer = FinerDiagnosis(encoder.model.head_hidden_size, conditions) if conditions else None
        self.precision, self.process_count = precision, process_count
        self.encode = torch.compile(encoder.forward) if encoder.settings.compile else encoder.forward

    def training_only(self) -> dict[str, nn.Module]:
        """What is trained and resumed, and is no part of the saved model."""
        return {"method": self.method} | ({"finer": self.finer} if self.finer else {})

    def forward(
        self, rows: Tensor, warps: Tensor | None, codes: Tensor, own: slice, progress: float
    ) -> dict[str, Tensor]:
        """`codes` (4, B) are the whole batch's labels, groups, datasets and conditions."""
        labels, groups, datasets, conditions = codes
        with autocast(rows.device, self.precision):
            outputs = self.encode(rows, groups[own], warps)
        # The heads then see the whole batch, so the contrastive loss and its BatchNorm are one process's.
        z, logits = (gather_with_gradient(output.float(), self.process_count) for output in outputs)
        batch = Batch(z, logits, labels, groups, datasets, conditions)
        terms = self._checked(self.method.losses(self.encoder.model, batch, progress))
        weights = self.method.loss_weights(progress)
        if self.finer:
            terms |= {"condition": self.finer(batch)}
            weights = weights | {"condition": self.encoder.settings.condition_weight}
        total = torch.stack([term * weights.get(name, 1.0) for name, term in terms.items()]).sum()
        return {"loss": total} | {f"loss_{name}": term.detach() for name, term in terms.items()}

    def _checked(self, terms: object) -> dict[str, Tensor]:
        method = self.encoder.settings.method
        if not (isinstance(terms, dict) and terms):
            raise FairDiscoError(f'The losses of {method} must be a dict, such as {{"diagnosis": loss}}.')
        for name, term in terms.items():
            if not (isinstance(term, Tensor) and term.numel() == 1):
                raise FairDiscoError(
                    f"The term {name!r} of {method} must be a tensor of one number. Take its mean."
                )
        return {name: term.reshape(()) for name, term in terms.items()}
