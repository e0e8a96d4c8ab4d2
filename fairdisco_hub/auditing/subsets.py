"""Misses and false alarms in subsets of the rows, such as a diagnosis or a band, with exact intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.misses import MissCounter, why_one_sided
from fairdisco_hub.metrics.clinic import bound_rate
from fairdisco_hub.metrics.intervals import count_effective_rows
from fairdisco_hub.predictions.predictions import Predictions, recode
from fairdisco_hub.records.audit import Cases, Estimate, Misses, Subset
from fairdisco_hub.records.operating_point import Performance
from fairdisco_hub.tables.diagnoses import MELANOMA, sort_diagnoses
from fairdisco_hub.tables.groups import Banding


def join_into_bands(read: Predictions) -> Predictions:
    """Make each band a group. Where the scale has no bands, each group stands for itself."""
    return read.regroup(Banding(read.scale, read.attribute, read.group_names).band_of)


def encode_diagnoses(read: Predictions) -> tuple[list[str], np.ndarray]:
    """Give the diagnoses that have a row, melanoma first, and each row's code: -1 where it is unknown."""
    if "diagnosis" not in read.columns:
        return [], np.full(len(read), -1)
    codes, found = pd.factorize(read.columns["diagnosis"])
    names = sort_diagnoses(filter(None, found))
    return names, recode(codes, list(found), names)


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


def measure_performances(
    decided: Sequence[Predictions], *, synthetic: bool, caveats: Sequence[str] = ()
) -> list[Performance]:
    """Count what each of several rules finds and flags. `decided` has one dataset's rows, once for each."""
    first = decided[0]
    names, codes = encode_diagnoses(first)
    banded, area = join_into_bands(first), MissCounter(first).estimate_auc()
    is_melanoma = codes == names.index(MELANOMA) if MELANOMA in names else np.zeros(len(first), bool)
    cancers = np.where(first.label == first.positive_code, 1 - is_melanoma, -1)

    def count(read: Predictions, codes: np.ndarray, titles: list[str]) -> dict[str, Misses]:
        subsets = Subsets(read, codes, len(titles))
        found = map(subsets.measure, range(len(titles)))
        return {
            title: Misses(**dict(one.cases), sensitivity=one.sensitivity, specificity=one.specificity)
            for title, one in zip(titles, found, strict=True)
        }

    return [
        Performance(
            name=first.name,
            synthetic=synthetic,
            attribute=first.attribute,
            scale=first.scale,
            **count(read, np.zeros(len(read), int), ["overall"]),
            **(count(read, cancers, ["melanoma", "other_cancers"]) if names else {}),
            kinds=count(read, codes, names) if names else {},
            bands=count(read, banded.group, banded.groups) if banded.groups else {},
            positive_auc=area,
            caveats=list(caveats),
        )
        for read in decided
    ]
