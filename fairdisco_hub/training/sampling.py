"""Which rows each step sees: one seeded draw for all processes."""

import numpy as np
import torch

from fairdisco_hub.methods.base import Sampling, balancing_weights


def draw_epoch(
    rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray, sampling: Sampling, batch_size: int
) -> np.ndarray:
    """(steps, batch_size) positions. An epoch is as many draws as rows, rounded up to whole batches."""
    shape = (-(-len(labels) // batch_size), batch_size)
    if sampling == "uniform":
        return np.resize(rng.permutation(len(labels)), shape)
    cells = groups if sampling == "cell" else np.zeros_like(groups)
    weights = balancing_weights(torch.from_numpy(labels), torch.from_numpy(cells)).numpy()
    return rng.choice(len(labels), shape, p=weights / weights.sum())
