"""Misses and false alarms in subsets of the rows, such as a diagnosis or a band, with exact intervals."""

import numpy as np

from fairdisco_hub.auditing.misses import why_one_sided
from fairdisco_hub.metrics.clinic import bound_rate
from fairdisco_hub.metrics.intervals import count_effective_rows
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Cases, Estimate, Subset
from fairdisco_hub.tables.groups import Banding


def join_into_bands(read: Predictions) -> Predictions:
    """Make each band a group. Where the scale has no bands, each group stands for itself."""
    return read.regroup(Banding(read.scale, read.attribute, read.group_names).band_of)


class Subsets:
    """The rows dealt into `count` subsets by their `codes`. A row with the code -1 is in none."""

    def __init__(self, read: Predictions, codes: np.ndarray, count: int) -> None:
        self._read = read
        is_positive = read.label == read.positive_code
        right = (read.prediction == read.positive_code) == is_positive

        def count_side(side: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rows = side & (codes >= 0)
            patients = None if read.patient is None else read.patient[rows]
            trials, errors = (np.bincount(codes[one], minlength=count) for one in (rows, rows & ~right))
            return trials, errors, count_effective_rows(right[rows], codes[rows], count, patients)

        self.positives, self.missed, self.effective_positives = count_side(is_positive)
        self.negatives, self.false_alarms, self.effective_negatives = count_side(~is_positive)

    def measure(self, code: int) -> Subset:
        cases = Cases(**{name: getattr(self, name)[code] for name in Cases.model_fields})

        def estimate(rate: str, errors: int, trials: int, sizes: np.ndarray) -> Estimate:
            if not trials:
                return Estimate(reason=why_one_sided(self._read, rate))
            return Estimate.of(*bound_rate((trials - errors) / trials, sizes[code]))

        return Subset(
            cases=cases,
            sensitivity=estimate("sensitivity", cases.missed, cases.positives, self.effective_positives),
            specificity=estimate(
                "specificity", cases.false_alarms, cases.negatives, self.effective_negatives
            ),
        )
