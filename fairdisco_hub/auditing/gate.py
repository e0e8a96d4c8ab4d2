"""The gate on sensitivity, which asks for evidence: a band with too few cases does not pass."""

import numpy as np

from fairdisco_hub.auditing.subsets import Subsets, join_into_bands
from fairdisco_hub.metrics.clinic import bound_rate
from fairdisco_hub.predictions.predictions import Predictions, recode
from fairdisco_hub.records.audit import Bound, Gate
from fairdisco_hub.records.leaks import is_contaminated
from fairdisco_hub.tables.groups import get_scale


def apply_gate(read: Predictions, min_sensitivity: float) -> Gate:
    """Pass only if the exact lower bound on sensitivity reaches the minimum, overall and in every band."""

    def judge(subsets: Subsets, code: int) -> Bound:
        positives, missed = int(subsets.positives[code]), int(subsets.missed[code])
        if not positives:
            return Bound(positives=0, missed=0, low=None, passed=False)
        low = bound_rate(1 - missed / positives, subsets.effective_positives[code]).low
        return Bound(positives=positives, missed=missed, low=low, passed=low >= min_sensitivity)

    banded = join_into_bands(read)
    names = list(dict.fromkeys([*get_scale(read.scale).bands, *banded.groups]))
    by_band = Subsets(read, recode(banded.group, banded.groups, names), len(names))
    overall = judge(Subsets(read, np.zeros(len(read), np.int64), 1), 0)
    bands = {name: judge(by_band, code) for code, name in enumerate(names)}
    contaminated = any(map(is_contaminated, read.records))
    return Gate(
        min_sensitivity=min_sensitivity,
        passed=not contaminated and all(one.passed for one in (overall, *bands.values())),
        overall=overall,
        bands=bands,
        contaminated=contaminated,
    )
