"""95% intervals for a metric and for the difference between two models, and the range that chance gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fairdisco_hub.metrics.counts import Counts, RateReader, Rates, divide
from fairdisco_hub.metrics.resampling import Resampled, encode_jointly
from fairdisco_hub.metrics.statistics import Kind, Statistic

Z_95 = float(ndtri(0.975))


def wilson(
    rates: np.ndarray, sizes: np.ndarray, z: float | np.ndarray = Z_95
) -> tuple[np.ndarray, np.ndarray]:
    """Give Wilson's score interval: the true rates from which `rates` lie within z standard errors."""
    centre = rates * sizes + z**2 / 2
    reach = z * np.sqrt(rates * (1 - rates) * sizes + z**2 / 4)
    low, high = divide(centre - reach, sizes + z**2), divide(centre + reach, sizes + z**2)
    return np.clip(low, 0, rates), np.clip(high, rates, 1)


def estimate_effective_sizes(read: RateReader, model: Resampled) -> np.ndarray:
    """Say how many independent rows each cell is worth: n / (1 + rho (m - 1)), after Kish.

    m is the cell's rows per patient, weighted by rows. rho, the correlation within a patient, is pooled
    over the table, because a small cell cannot estimate its own.
    """
    observed = read(model.counts)
    if not model.clustered:
        return observed.trials.astype(float)
    drawn, rates = read(model.draws), np.nan_to_num(observed.values)
    return _apply_kish(observed, drawn.trials.var(axis=0), (drawn.hits - rates * drawn.trials).var(axis=0))


def count_effective_rows(
    right: np.ndarray, cells: np.ndarray, count: int, patients: np.ndarray | None
) -> np.ndarray:
    """Give what `estimate_effective_sizes` tends to with endless resamples, from each row's cell."""
    observed = Rates(np.bincount(cells, right, count), np.bincount(cells, minlength=count))
    if patients is None or not len(cells):
        return observed.trials.astype(float)
    members = encode_jointly([patients, cells])
    rows, residuals = np.bincount(members), np.bincount(members, right - observed.values[cells])
    return _apply_kish(
        observed, *(np.bincount(cells, (one**2 / rows)[members], count) for one in (rows, residuals))
    )


def _apply_kish(observed: Rates, squared_rows: np.ndarray, squared_residuals: np.ndarray) -> np.ndarray:
    """Shrink each cell's rows, given the sums over its patients of their rows and residuals squared."""
    rates = np.nan_to_num(observed.values)
    companions = np.maximum(np.nan_to_num(divide(squared_rows, observed.trials)) - 1, 0)
    # Residuals from a fitted rate lack one patient's share of the variance.
    patients = observed.trials / (1 + companions)
    variance = squared_residuals * patients / np.maximum(patients - 1, 1)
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
        self.sizes = np.stack([estimate_effective_sizes(read, run) for run in runs])
        self._scores = np.stack([_draw_normal_scores(read, run) for run in runs])

    def bounds(self, z: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return wilson(self.rates, self.sizes, z)

    def simulate(self, truth: np.ndarray) -> np.ndarray:
        """Draw observed rates [draws, runs, kinds, groups] if the true ones were `truth`.

        Hits are whole numbers with the binomial's mean, variance and skew (Cornish and Fisher).
        """
        variance = truth * (1 - truth)
        spread = self.trials * np.sqrt(divide(variance, self.sizes))
        bend = spread * np.clip(divide(1 - 2 * truth, np.sqrt(variance * self.sizes)), -1, 1) / 6
        terms = [bend, spread, self.trials * truth - bend, self.trials]
        square, linear, constant, trials = np.array(terms, np.float32)[..., None]
        hits = np.rint((square * self._scores + linear) * self._scores + constant)
        return np.moveaxis(divide(np.clip(hits, 0, trials, out=hits), trials), -1, 0)


def _draw_normal_scores(read: RateReader, model: Resampled) -> np.ndarray:
    """Give [kinds, groups, draws]: normal quantiles in the order of each cell's bootstrap errors."""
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
    quantiles = ndtri((np.arange(errors.shape[-1]) + 0.5) / errors.shape[-1])
    np.put_along_axis(scores, errors.argsort(axis=-1), quantiles, axis=-1)
    return scores


# A minimum over a maximum is biased low, most of all where the groups are truly equal, so a percentile
# bootstrap misses the truth. Here the supposed true rates walk away from the observed ones, a few standard
# errors at a time, and the statistic is simulated at each step. The interval ends where the observed
# one leaves the central 95% of the simulated ones.

LEVEL = 0.05
TAIL = LEVEL / 2

Walk = Callable[[Cells, float], np.ndarray]


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Difference(NamedTuple):
    """B minus A. The p-value is two-sided, and under 0.05 when the interval leaves out 0."""

    value: float
    low: float
    high: float
    p_value: float


class _End(NamedTuple):
    bound: float
    truth: np.ndarray
    errors: np.ndarray


def _move_down(cells: Cells, z: float) -> np.ndarray:
    return cells.bounds(z)[0]


def _move_up(cells: Cells, z: float) -> np.ndarray:
    return cells.bounds(z)[1]


def _blur(cells: Cells, rows: float) -> np.ndarray:
    """Add `rows` to each cell at its group's mean rate, since a one-row cell would never vary."""
    present = cells.sizes > 0
    level = divide(np.nansum(cells.rates, axis=-2, keepdims=True), present.sum(axis=-2, keepdims=True))
    return (cells.rates * cells.sizes + level * rows) / (cells.sizes + rows)


def _move_together(cells: Cells, z: float) -> np.ndarray:
    """Move every group up to z standard errors toward its class's pooled rate, and stop there."""
    return np.clip(cells.pooled, *cells.bounds(z))


def _move_smallest_first(cells: Cells, z: float) -> np.ndarray:
    """Move them together in proportion to variance, since a cell of three rows can be far off."""
    smallest = cells.sizes[cells.sizes > 0].min()
    return np.clip(cells.pooled, *cells.bounds(z * np.sqrt(smallest / np.maximum(cells.sizes, smallest))))


def _move_apart(cells: Cells, z: float) -> np.ndarray:
    """Move down, in each class, the group that could be lowest, and up the one that could be highest."""
    low, high = cells.bounds(z)
    groups = np.arange(low.shape[-1])
    lowest = groups == np.nan_to_num(low, nan=2).argmin(axis=-1, keepdims=True)
    highest = groups == np.where(lowest | np.isnan(high), -1, high).argmax(axis=-1, keepdims=True)
    return np.where(lowest, low, np.where(highest, high, cells.rates))


_SPOTLESS_CELLS = 12
_ONCE = (10,)
_SHORT = (0.7, 1.4, 2, 3, 4.5, 7)
_TO_THE_END = (1, 1.5, 2, 2.5, 3, 4, 1e4)
# Ties among the observed rates may be luck, so the lower end takes no credit for their bias.
_FROM_AFAR = (1.5, 2, 3, 4.5, 7)

# A path, +1 if it raises the statistic, and its steps.
_WALKS: dict[Kind, list[tuple[Walk, int, tuple[float, ...]]]] = {
    "mean": [(_move_down, -1, _SHORT), (_move_up, 1, _SHORT), (_blur, -1, _ONCE), (_blur, 1, _ONCE)],
    "worst": [
        (_move_down, -1, _SHORT),
        (_blur, -1, _ONCE),
        (_move_apart, -1, _FROM_AFAR),
        (_move_up, 1, _SHORT),
        (_move_together, 1, _TO_THE_END),
    ],
    "ratio": [
        (_move_apart, -1, _FROM_AFAR),
        (_move_together, 1, _TO_THE_END),
        (_move_smallest_first, 1, _SHORT[1:]),
    ],
    "gap": [
        (_move_apart, 1, _FROM_AFAR),
        (_move_together, -1, _TO_THE_END),
        (_move_smallest_first, -1, _SHORT[1:]),
    ],
}


class Simulation:
    """A statistic for one model, averaged over its runs, with the true rates at the ends of its interval."""

    def __init__(self, statistic: Statistic, runs: Sequence[Resampled]) -> None:
        self._statistic = statistic
        self.cells = Cells(statistic.rates, runs)
        self.by_run = statistic.summary(self.cells.rates)
        self.value = float(self.by_run.mean())
        self.ends = [self._walk(*walk) for walk in _WALKS[statistic.kind]]

    @property
    def interval(self) -> Interval:
        """For the noise of the test set alone; `difference` adds the spread between runs."""
        bounds = [self.value, *(end.bound for end in self.ends)]
        if self._statistic.kind in ("gap", "ratio"):
            bounds += self._move_spotless_cells()
        return Interval(self.value, max(min(bounds), 0.0), min(max(bounds), 1.0))

    def _move_spotless_cells(self) -> list[float]:
        """Move one cell that is all right, or all wrong, to the far end of its interval, and recompute.

        Ten right out of ten allows a rate of 0.72, but a walk can stop short of it where other cells tie.
        """
        rates, (low, high) = self.cells.rates, self.cells.bounds(Z_95)
        moves = np.where(rates == 1, low - 1, np.where(rates == 0, high, 0))
        reach = np.abs(moves).sum(axis=0)
        furthest = np.argsort(-reach, axis=None, kind="stable")[:_SPOTLESS_CELLS]
        cells = np.arange(reach.size).reshape(reach.shape)
        return [float(self._statistic.summary(rates + moves * (cells == one)).mean()) for one in furthest]

    def errors(self, truth: np.ndarray) -> np.ndarray:
        """Give the simulated statistic minus the true one, for each draw."""
        summary = self._statistic.summary
        errors = summary(self.cells.simulate(truth)) - summary(truth)
        return np.where(np.isnan(errors), 0, errors).mean(axis=-1)

    def _walk(self, path: Walk, direction: int, steps: Sequence[float]) -> _End:
        accepted = self.value
        for z in steps:
            truth = path(self.cells, z)
            supposed, errors = float(self._statistic.summary(truth).mean()), self.errors(truth)
            bound = self.value - find_central_range(errors)[direction < 0]
            if direction * (supposed - bound) > 1e-6:
                break
            accepted = supposed
        return _End(direction * max(direction * bound, direction * accepted), truth, errors)


def find_central_range(draws: np.ndarray) -> tuple[float, float]:
    """Find the ends of the central 95%, as order statistics, so that they agree with `count_tail_share`."""
    ordered, beyond = np.sort(draws), int(TAIL * (len(draws) + 1)) - 1
    return float(ordered[beyond]), float(ordered[-1 - beyond])


def count_tail_share(as_extreme: np.ndarray) -> np.ndarray:
    """Give a Monte Carlo p-value along the last axis. The observation counts as a draw, so it is never 0."""
    return (1 + as_extreme.sum(axis=-1)) / (1 + as_extreme.shape[-1])


def estimate_difference(a: Simulation, b: Simulation) -> Difference:
    """Estimate the paired difference. Both must come from one call of `resample`.

    The two biases need not cancel, so the errors are simulated at several truths and the widest counts:
    each model at each end of its interval with the other moved alike, and both at their own ends.
    """
    errors = [b.errors(b.cells.rates) - a.errors(a.cells.rates)]
    for end_a, end_b in zip(a.ends, b.ends, strict=True):
        errors.append(end_b.errors - end_a.errors)
        errors.append(_move_alike(b, a, end_a.truth) - end_a.errors)
        errors.append(end_b.errors - _move_alike(a, b, end_b.truth))
    return difference_from_errors(a.by_run, b.by_run, np.array(errors))


def _move_alike(follower: Simulation, leader: Simulation, truth: np.ndarray) -> np.ndarray:
    shift = np.nan_to_num(truth - leader.cells.rates).mean(axis=0)
    return follower.errors(np.clip(follower.cells.rates + shift, 0, 1))


def difference_from_errors(a_runs: np.ndarray, b_runs: np.ndarray, errors: np.ndarray) -> Difference:
    """Add to the test set's `errors` [truths, draws] Student's t for the mean of each side's runs."""
    random = np.random.default_rng(2)
    for runs in (a_runs, b_runs):
        if len(runs) > 1:
            spread = runs.std(ddof=1) / np.sqrt(len(runs))
            errors = errors + spread * random.standard_t(len(runs) - 1, errors.shape[-1])
    value = float(b_runs.mean() - a_runs.mean())
    lows, highs = zip(*map(find_central_range, errors), strict=True)
    one_sided = min(
        count_tail_share(errors >= value - 1e-6).max(), count_tail_share(errors <= value + 1e-6).max()
    )
    low, high = value - max(*highs, 0), value - min(*lows, 0)
    return Difference(value, max(low, -1.0), min(high, 1.0), min(2 * float(one_sided), 1.0))


def estimate_intervals(
    statistics: Mapping[str, Statistic], model: Resampled, between: Resampled
) -> dict[str, Interval]:
    """Give each statistic its interval. `between` is `model` with only the groups that are compared."""
    found = {
        one: Simulation(one, [model if one.kind == "mean" else between]).interval
        for one in statistics.values()
    }
    for worst in list(found):
        if worst.ceiling is None:
            continue
        # Rows of no group say nothing of how well the groups can do.
        if worst.ceiling in found and not between.counts.actual[-1].any():
            whole = found[worst.ceiling]
        else:
            whole = Simulation(worst.ceiling, [_drop_ungrouped(between)]).interval
        # Where class mixes differ, every group's balanced accuracy can truly exceed that of the whole.
        if found[worst].value <= whole.value + 1e-9:
            found[worst] = found[worst]._replace(high=min(found[worst].high, whole.high))
    return {name: found[one] for name, one in statistics.items()}


def _drop_ungrouped(model: Resampled) -> Resampled:
    grouped = (np.arange(len(model.counts.actual)) < len(model.counts.actual) - 1)[:, None]
    counts, draws = (Counts(*(part * grouped for part in parts)) for parts in (model.counts, model.draws))
    return Resampled(counts, draws, model.clustered)


class ChanceRange(NamedTuple):
    low: float
    high: float
    p_value: float
    floor: float
    """A score is below this exactly when its p-value is under `LEVEL`."""
    p_floor: float


def find_chance_ranges(
    ratios: Mapping[str, Statistic], counts: Counts, permuted: Counts
) -> tuple[dict[str, ChanceRange], float]:
    """Find each ratio's range under permutation, and one p-value for all of them.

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
    for name, ratio in ratios.items():
        scores = np.nan_to_num(ratio(tables), nan=1).astype(float).round(6)
        ranks.append(np.searchsorted(np.sort(scores), scores, side="right"))
        floor = float(np.sort(scores[1:])[int(np.ceil(LEVEL * len(scores))) - 2])
        p_value = float(count_tail_share(scores[1:] <= scores[0]))
        ranges[name] = ChanceRange(*find_central_range(scores[1:]), p_value, floor, 1 / len(scores))
    smallest = np.min(ranks, axis=0)
    return ranges, float(count_tail_share(smallest[1:] <= smallest[0]))
