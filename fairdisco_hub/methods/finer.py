"""An auxiliary loss on a finer diagnosis than the classes, which any method can have beside its own."""

from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.methods.base import Batch


class FinerDiagnosis(nn.Module):
    """A linear head on z. It only trains, and is not saved with the model."""

    def __init__(self, width: int, conditions: int) -> None:
        super().__init__()
        self.head = nn.Linear(width, conditions)

    def forward(self, batch: Batch) -> Tensor:
        """Compute the mean cross-entropy of the rows that have a finer diagnosis."""
        assert batch.conditions is not None
        total = functional.cross_entropy(
            self.head(batch.z), batch.conditions, ignore_index=-1, reduction="sum"
        )
        return total / (batch.conditions >= 0).sum().clamp(min=1)
