"""Predictions for changed photographs, paired against those for the originals."""

from typing import Any

import numpy as np

from fairdisco_hub.auditing.compare import Pair
from fairdisco_hub.auditing.misses import RATES
from fairdisco_hub.auditing.subsets import Subsets, join_into_bands
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.robustness import Tally, Trial


def measure_trial(description: str, original: Predictions, changed: Predictions) -> Trial:
    """Count misses and changed verdicts, overall and by band. Both have the same rows in one order."""
    pair = Pair([join_into_bands(original)], [join_into_bands(changed)])
    before, after = pair.runs
    whole, by_band = Subsets(after, np.zeros(len(after), int), 1), Subsets(after, after.group, after.shape[0])
    differs = _code_verdicts(before) != _code_verdicts(after)

    def tally(band: int | None) -> Tally:
        rows = slice(None) if band is None else after.group == band
        missed = pair.count_paired_misses(band)
        figures: dict[str, Any] = dict((whole.measure(0) if band is None else by_band.measure(band)).cases)
        if changed is not original:
            figures |= {rate: pair.compare_rate(rate, band) for rate in RATES}
        return Tally(
            **figures,
            unanswered=int((_code_verdicts(after)[rows] < 0).sum()),
            newly_missed=round(missed.b - missed.both),
            changed_verdicts=int(differs[rows].sum()),
        )

    bands = {band: tally(code) for code, band in enumerate(after.groups)}
    return Trial(description=description, overall=tally(None), bands=bands)


def _code_verdicts(read: Predictions) -> np.ndarray:
    """Give 1 for flagged, 0 for not flagged, and -1 for no answer."""
    flagged = (read.prediction == read.positive_code).astype(int)
    return flagged if read.unanswered is None else np.where(read.unanswered, -1, flagged)
