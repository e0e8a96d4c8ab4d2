"""What the three ratios would be on this test set if the model treated every group alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdisco_hub.metrics.counts import Counts
from fairdisco_hub.metrics.figures import FIGURES
from fairdisco_hub.metrics.intervals import LEVEL, central, tail_share


class ChanceRange(NamedTuple):
    low: float
    high: float
    p_value: float
    floor: float
    """A score is below this exactly when its p-value is under `LEVEL`."""


def chance_ranges(
    names: Sequence[str], counts: Counts, permuted: Counts
) -> tuple[dict[str, ChanceRange], float]:
    """Each ratio's range under permutation, and one p-value for all of them.

    A ratio's p-value is the share of permutations that score as low. The joint one is the share whose
    smallest p-value is as small as the observed one (Westfall and Young).
    """
    # In the draws' precision, so that a permutation equal to the observed table ties with it.
    tables = Counts(
        *(
            np.concatenate([one[None], many], dtype=many.dtype)
            for one, many in zip(counts, permuted, strict=True)
        )
    )
    ranges, ranks = {}, []
    for name in names:
        scores = np.nan_to_num(FIGURES[name](tables), nan=1).astype(float).round(6)
        ranks.append(np.searchsorted(np.sort(scores), scores, side="right"))
        floor = float(np.sort(scores[1:])[int(np.ceil(LEVEL * len(scores))) - 2])
        ranges[name] = ChanceRange(*central(scores[1:]), float(tail_share(scores[1:] <= scores[0])), floor)
    smallest = np.min(ranks, axis=0)
    return ranges, float(tail_share(smallest[1:] <= smallest[0]))
