"""Fitting a finished model's check for unfamiliar pictures."""

import logging
from collections.abc import Sequence

import numpy as np

from fairdisco_hub.metrics.novelty import FEWEST_HELD_OUT, fit_cloud, limit_of
from fairdisco_hub.records.familiarity import Familiarity

log = logging.getLogger(__name__)

_WANTED_HELD_OUT = 100


def fit_familiarity(
    train: np.ndarray,
    groups: np.ndarray,
    validation: np.ndarray,
    weights_digest: str,
    datasets: Sequence[np.ndarray] = (),
) -> Familiarity | None:
    """From z of the training rows, with their groups, and of the validation rows, which set the limit.

    `datasets` marks the validation rows of each. The limit holds in each, or else the most varied one would
    get nearly all the warnings.
    """
    # A small validation split is topped up with training rows, which the fit then does not see.
    lacking = min(max(_WANTED_HELD_OUT - len(validation), 0), len(train) // 2)
    lent, kept = np.split(np.random.default_rng(0).permutation(len(train)), [lacking])
    held_out = np.concatenate([validation, train[lent]])
    if len(held_out) < FEWEST_HELD_OUT:
        log.info("There are too few photographs to fit the check for unfamiliar pictures.")
        return None
    cloud = fit_cloud(train[kept], groups[kept])
    apart = [validation[rows] for rows in datasets if rows.sum() >= _WANTED_HELD_OUT]
    return Familiarity(
        weights_digest=weights_digest,
        limit=max(limit_of(cloud.distances(z)) for z in (held_out, *apart)),
        held_out=len(held_out),
        centre=cloud.centre.tolist(),
        axes=cloud.axes.round(6).tolist(),
        variances=cloud.variances.tolist(),
    )
