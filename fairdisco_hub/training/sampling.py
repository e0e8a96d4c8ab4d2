"""Which rows each step sees: one seeded draw for all processes."""

import numpy as np

from fairdisco_hub.methods.base import Sampling


def draw_epoch(
    rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray, sampling: Sampling, batch_size: int
) -> np.ndarray:
    """(steps, batch_size) positions. An epoch is as many draws as rows, rounded up to whole batches."""
    shape = (-(-len(labels) // batch_size), batch_size)
    if sampling == "uniform":
        return np.resize(rng.permutation(len(labels)), shape)
    strata = labels if sampling == "class" else labels * (groups.max() + 1) + groups
    weights = 1 / np.bincount(strata)[strata]
    return rng.choice(len(labels), shape, p=weights / weights.sum())
