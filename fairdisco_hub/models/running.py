"""Running the network in torch, outside training."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from fairdisco_hub.models.network import Network
from fairdisco_hub.models.precision import memory_format


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients, leaving each submodule's mode as it was found."""
    training = [part for part in module.modules() if part.training]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


def network_input(model: Network, squares: np.ndarray) -> Tensor:
    pixels = model.normalise(model.framing.test_view(torch.from_numpy(squares).to(model.device)))
    return pixels.to(next(model.parameters()).dtype).contiguous(memory_format=memory_format(model.device))


def group_input(model: Network, codes: np.ndarray | None) -> Tensor | None:
    return None if codes is None else torch.from_numpy(codes).to(model.device)
