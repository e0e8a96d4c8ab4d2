"""Fitting a finished model's check for unfamiliar pictures."""

import logging

import numpy as np

from fairdisco_hub.metrics.novelty import FEWEST_HELD_OUT, fit_cloud, limit_of
from fairdisco_hub.records.familiarity import Familiarity

log = logging.getLogger(__name__)

_WANTED_HELD_OUT = 100


def fit_familiarity(
    train: np.ndarray, groups: np.ndarray, validation: np.ndarray, weights_digest: str
) -> Familiarity | None:
    """From z of the training rows, with their groups, and of the validation rows, which set the limit."""
    # A small validation split is topped up with training rows, which the fit then does not see.
    lacking = min(max(_WANTED_HELD_OUT - len(validation), 0), len(train) // 2)
    lent, kept = np.split(np.random.default_rng(0).permutation(len(train)), [lacking])
    held_out = np.concatenate([validation, train[lent]])
    if len(held_out) < FEWEST_HELD_OUT:
        log.info("There are too few photographs to fit the check for unfamiliar pictures.")
        return None
    cloud = fit_cloud(train[kept], groups[kept])
    return Familiarity(
        weights_digest=weights_digest,
        limit=limit_of(cloud.distances(held_out)),
        held_out=len(held_out),
        centre=cloud.centre.tolist(),
        axes=cloud.axes.round(6).tolist(),
        variances=cloud.variances.tolist(),
    )
