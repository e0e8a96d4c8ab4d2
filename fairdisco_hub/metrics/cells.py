"""How a table of rates varies from one test set to the next, whatever its true rates are."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtri

from fairdisco_hub.metrics.counts import RateReader, divide
from fairdisco_hub.metrics.resampling import Resampled

Z_95 = float(ndtri(0.975))


def wilson(
    rates: np.ndarray, sizes: np.ndarray, z: float | np.ndarray = Z_95
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval: the true rates from which `rates` lie within z standard errors."""
    centre = rates * sizes + z**2 / 2
    reach = z * np.sqrt(rates * (1 - rates) * sizes + z**2 / 4)
    low, high = divide(centre - reach, sizes + z**2), divide(centre + reach, sizes + z**2)
    return np.clip(low, 0, rates), np.clip(high, rates, 1)


def effective_sizes(read: RateReader, model: Resampled) -> np.ndarray:
    """How many independent rows each cell is worth: n / (1 + rho (m - 1)), after Kish.

    m is the cell's rows per patient, weighted by rows. rho, the correlation within a patient, is pooled
    over the table, because a small cell cannot estimate its own.
    """
    observed = read(model.counts)
    if not model.clustered:
        return observed.trials.astype(float)
    drawn, rates = read(model.draws), np.nan_to_num(observed.values)
    companions = np.maximum(np.nan_to_num(divide(drawn.trials.var(axis=0), observed.trials)) - 1, 0)
    # Residuals from a fitted rate lack one patient's share of the variance.
    patients = observed.trials / (1 + companions)
    variance = (drawn.hits - rates * drawn.trials).var(axis=0) * patients / np.maximum(patients - 1, 1)
    binomial = observed.trials * rates * (1 - rates)
    room = (binomial * companions).sum()
    rho = np.clip((variance - binomial).sum() / room, 0, 1) if room else 1
    return observed.trials / (1 + rho * companions)


class Cells:
    """One table of rates for each of a model's runs, as [runs, kinds, groups].

    The bootstrap says how the cells' errors go together: across classes, within patients and between
    models. Their size is the binomial's at the supposed true rate, which the bootstrap cannot give: it
    finds no error at all in a cell with seven right out of seven.
    """

    def __init__(self, read: RateReader, runs: Sequence[Resampled]) -> None:
        hits, self.trials = np.stack([np.stack(read(run.counts)) for run in runs], axis=1)
        self.rates = divide(hits, self.trials)
        self.pooled = divide(hits.sum(axis=-1, keepdims=True), self.trials.sum(axis=-1, keepdims=True))
        self.sizes = np.stack([effective_sizes(read, run) for run in runs])
        self._scores = np.stack([_normal_scores(read, run) for run in runs])

    def bounds(self, z: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return wilson(self.rates, self.sizes, z)

    def simulate(self, truth: np.ndarray) -> np.ndarray:
        """Observed rates [draws, runs, kinds, groups] if the true ones were `truth`.

        Hits are whole numbers with the binomial's mean, variance and skew (Cornish and Fisher).
        """
        variance = truth * (1 - truth)
        spread = self.trials * np.sqrt(divide(variance, self.sizes))
        bend = spread * np.clip(divide(1 - 2 * truth, np.sqrt(variance * self.sizes)), -1, 1) / 6
        terms = [bend, spread, self.trials * truth - bend, self.trials]
        square, linear, constant, trials = np.array(terms, np.float32)[..., None]
        hits = np.rint((square * self._scores + linear) * self._scores + constant)
        return np.moveaxis(divide(np.clip(hits, 0, trials, out=hits), trials), -1, 0)


def _normal_scores(read: RateReader, model: Resampled) -> np.ndarray:
    """[kinds, groups, draws]: normal quantiles in the order of each cell's bootstrap errors."""
    observed = read(model.counts)
    hits, trials = (np.moveaxis(part, 0, -1) for part in read(model.draws))
    errors = hits - np.nan_to_num(observed.values)[..., None].astype(np.float32) * trials
    # Each cell borrows one row's worth of error from its whole class, taken from another draw, so that
    # a cell with no mistakes still varies, and in step with another model only as far as the class does.
    one_row = errors.sum(axis=1) / np.sqrt(np.maximum(observed.trials.sum(axis=1), 1))[:, None]
    for group in range(errors.shape[1]):
        errors[:, group] += np.roll(one_row, group + 1, axis=-1)
    errors += np.random.default_rng(1).random(errors.shape, np.float32) / 100  # Breaks ties.
    scores = np.empty(errors.shape, np.float32)
    np.put_along_axis(scores, errors.argsort(axis=-1), _normal_quantiles(errors.shape[-1]), axis=-1)
    return scores


@cache
def _normal_quantiles(draws: int) -> np.ndarray:
    return ndtri((np.arange(draws) + 0.5) / draws)
