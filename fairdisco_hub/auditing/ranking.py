"""The score that orders a board, and the rank that says which differences are beyond noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from fairdisco_hub.auditing.compare import resample_models
from fairdisco_hub.metrics.counts import divide
from fairdisco_hub.metrics.intervals import LEVEL, Simulation
from fairdisco_hub.metrics.registry import list_statistics
from fairdisco_hub.predictions.predictions import Predictions

_SCORE = list_statistics()["worst_group_balanced_accuracy"]


@dataclass(frozen=True)
class Standing:
    score: float
    """The worst band's balanced accuracy, averaged over seeds."""
    low: float
    high: float
    spread: float | None
    """The standard deviation between seeds."""
    band: str | None
    """Where the balanced accuracy is lowest on average; None where all the bands are alike."""
    beaten_by: frozenset[str]
    """The entries that are better beyond noise."""
    rank: int | None
    """None for an entry left unranked."""


def rank_entries(entries: dict[str, list[Predictions]], unranked: set[str]) -> dict[str, Standing]:
    """Score and rank entries, each given as its seeds by band on the same rows. The best comes first."""
    models = list(entries.values())
    if not models[0][0].groups:
        models = [
            [replace(run, groups=["all"], group=np.zeros_like(run.group)) for run in one] for one in models
        ]

    scores, errors, intervals, bands = {}, {}, {}, {}
    for name, draws in zip(entries, resample_models(models), strict=True):
        measured = Simulation(_SCORE, draws)
        scores[name], intervals[name] = measured.by_run, measured.interval
        errors[name] = measured.errors(measured.cells.rates)
        bands[name] = _find_worst_band(measured.cells.rates, models[0][0].groups)

    order = sorted(entries, key=lambda name: (name in unranked, -round(intervals[name].value, 9), name))
    ranked = [name for name in order if name not in unranked]
    beaten_by = {
        name: _reject_by_holm(
            {
                rival: _test_lead(scores[name], scores[rival], errors[rival] - errors[name])
                for rival in ranked
                if rival != name
            }
        )
        for name in ranked
    }
    ranks = share_ranks(beaten_by)
    return {
        name: Standing(
            *intervals[name],
            spread=float(scores[name].std(ddof=1)) if len(scores[name]) > 1 else None,
            band=bands[name],
            beaten_by=beaten_by.get(name, frozenset()),
            rank=ranks.get(name),
        )
        for name in order
    }


def share_ranks(beaten_by: dict[str, frozenset[str]]) -> dict[str, int]:
    """Down the order, entries share a rank until one is beaten by one of them. Its place is the next rank.

    Counting the entries that beat each would not follow the order, as a noisy entry is beaten by fewer.
    """
    ranks: dict[str, int] = {}
    rank = 1
    for place, (name, better) in enumerate(beaten_by.items(), 1):
        if any(ranks.get(rival) == rank for rival in better):
            rank = place
        ranks[name] = rank
    return ranks


def _find_worst_band(recalls: np.ndarray, bands: list[str]) -> str | None:
    """Find the worst band from recalls [runs, classes, bands]."""
    means = divide(np.nansum(recalls, axis=(0, 1)), (~np.isnan(recalls)).sum(axis=(0, 1)))
    return bands[int(np.nanargmin(means))] if np.nanmax(means) - np.nanmin(means) > 1e-9 else None


def _test_lead(own: np.ndarray, rival: np.ndarray, errors: np.ndarray) -> float:
    """Give a two-sided p-value if the rival leads, else 1. `errors` [draws] is the test set's noise.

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


def _reject_by_holm(p_values: dict[str, float]) -> frozenset[str]:
    """Find the hypotheses that Holm's step-down procedure rejects."""
    ordered = sorted(p_values, key=p_values.__getitem__)
    for rejected, name in enumerate(ordered):
        if p_values[name] > LEVEL / (len(ordered) - rejected):
            return frozenset(ordered[:rejected])
    return frozenset(ordered)
