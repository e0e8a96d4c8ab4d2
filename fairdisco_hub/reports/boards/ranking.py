"""The score that orders a board, and the rank that says which differences are beyond noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from fairdisco_hub.metrics.figures import FIGURES
from fairdisco_hub.metrics.intervals import Measured
from fairdisco_hub.metrics.resampling import Resampled, resample
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.records.pooling import in_bands

FALSE_ALARMS = 0.05
_SCORE = FIGURES["worst_group_balanced_accuracy"]


@dataclass(frozen=True)
class Standing:
    score: float
    """The worst band's balanced accuracy, averaged over seeds."""
    low: float
    high: float
    spread: float | None
    """The standard deviation between seeds."""
    rank: int | None
    """One plus the number of entries that are better beyond noise; None for one left unranked."""


def resample_in_bands(runs: list[Outcomes], *, skin_types: bool) -> list[Resampled]:
    """The same resamples, of patients where they are known, for runs on the same rows."""
    truth = in_bands(runs[0]) if skin_types else runs[0]
    band = truth.group if truth.groups else np.zeros_like(truth.group)
    shape = (max(len(truth.groups), 1), max(len(outcomes.classes) for outcomes in runs))
    patients = next((outcomes.patient for outcomes in runs if outcomes.patient is not None), None)
    return list(resample(truth.label, [outcomes.prediction for outcomes in runs], band, shape, patients))


def standings(
    entries: dict[str, list[Outcomes]], unranked: set[str], *, skin_types: bool
) -> dict[str, Standing]:
    """Score and rank entries, each given as its seeds' outcomes on the same rows."""
    runs = [outcomes for seeds in entries.values() for outcomes in seeds]
    drawn = iter(resample_in_bands(runs, skin_types=skin_types))

    scores, errors, intervals = {}, {}, {}
    for name, seeds in entries.items():
        measured = Measured(_SCORE, [next(drawn) for _ in seeds])
        scores[name], intervals[name] = measured.by_run, measured.interval
        errors[name] = measured.errors(measured.cells.rates)

    def rank(name: str) -> int:
        rivals = [rival for rival in entries if rival != name and rival not in unranked]
        return 1 + _holm(
            [_p_value(scores[name], scores[rival], errors[rival] - errors[name]) for rival in rivals]
        )

    return {
        name: Standing(
            *intervals[name],
            spread=float(scores[name].std(ddof=1)) if len(seeds) > 1 else None,
            rank=None if name in unranked else rank(name),
        )
        for name, seeds in entries.items()
    }


def _p_value(own: np.ndarray, rival: np.ndarray, errors: np.ndarray) -> float:
    """Two-sided, for a rival that leads; 1 otherwise. `errors` [draws] is the test set's noise in the lead.

    t = (lead - bias) / sqrt(var(errors) + s_own^2 / k_own + s_rival^2 / k_rival) for k seeds, with
    Satterthwaite's degrees of freedom. Counting draws would give no p-value small enough for a long board.
    """
    lead = rival.mean() - own.mean() - max(errors.mean(), 0)
    if lead <= 1e-9:
        return 1.0
    seeds = [(side.var(ddof=1) / len(side), len(side) - 1) for side in (own, rival) if len(side) > 1]
    parts = [(errors.var(), len(errors) - 1), *seeds]
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return 0.0
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
    return float(2 * stdtr(freedom, -lead / np.sqrt(variance)))


def _holm(p_values: list[float]) -> int:
    """How many hypotheses Holm's step-down procedure rejects."""
    for rejected, p_value in enumerate(sorted(p_values)):
        if p_value > FALSE_ALARMS / (len(p_values) - rejected):
            return rejected
    return len(p_values)
