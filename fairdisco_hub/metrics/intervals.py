"""95% intervals for a figure, and for the difference between two models, by inverting a test.

A minimum over a maximum is biased low, most of all where the groups are truly equal, so a percentile
bootstrap misses the truth. Here the supposed true rates walk away from the observed ones, a few standard
errors at a time, and the figure is simulated at each step. The interval ends where the observed figure
leaves the central 95% of the simulated ones.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairdisco_hub.metrics.cells import Z_95, Cells
from fairdisco_hub.metrics.counts import divide
from fairdisco_hub.metrics.figures import Kind, Metric
from fairdisco_hub.metrics.resampling import Resampled

LEVEL = 0.05
TAIL = LEVEL / 2

Path = Callable[[Cells, float], np.ndarray]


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


def _down(cells: Cells, z: float) -> np.ndarray:
    return cells.bounds(z)[0]


def _up(cells: Cells, z: float) -> np.ndarray:
    return cells.bounds(z)[1]


def _blurred(cells: Cells, rows: float) -> np.ndarray:
    """Each cell gains `rows` at its group's mean rate. A one-row cell reads 0 or 1, and would never vary."""
    present = cells.sizes > 0
    level = divide(np.nansum(cells.rates, axis=-2, keepdims=True), present.sum(axis=-2, keepdims=True))
    return (cells.rates * cells.sizes + level * rows) / (cells.sizes + rows)


def _together(cells: Cells, z: float) -> np.ndarray:
    """Every group moves up to z standard errors toward its class's pooled rate, and stops there."""
    return np.clip(cells.pooled, *cells.bounds(z))


def _smallest_first(cells: Cells, z: float) -> np.ndarray:
    """The same with moves in proportion to variance, since a cell of three rows can be far off on its own."""
    smallest = cells.sizes[cells.sizes > 0].min()
    return np.clip(cells.pooled, *cells.bounds(z * np.sqrt(smallest / np.maximum(cells.sizes, smallest))))


def _apart(cells: Cells, z: float) -> np.ndarray:
    """In each class, the group that could be lowest moves down, and the one that could be highest up."""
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

# A path, +1 if it raises the figure, and its steps.
_WALKS: dict[Kind, list[tuple[Path, int, tuple[float, ...]]]] = {
    "mean": [(_down, -1, _SHORT), (_up, 1, _SHORT), (_blurred, -1, _ONCE), (_blurred, 1, _ONCE)],
    "worst": [
        (_down, -1, _SHORT),
        (_blurred, -1, _ONCE),
        (_apart, -1, _FROM_AFAR),
        (_up, 1, _SHORT),
        (_together, 1, _TO_THE_END),
    ],
    "ratio": [(_apart, -1, _FROM_AFAR), (_together, 1, _TO_THE_END), (_smallest_first, 1, _SHORT[1:])],
    "gap": [(_apart, 1, _FROM_AFAR), (_together, -1, _TO_THE_END), (_smallest_first, -1, _SHORT[1:])],
}


class Measured:
    """A figure for one model, averaged over its runs, with the true rates at the ends of its interval."""

    def __init__(self, figure: Metric, runs: Sequence[Resampled]) -> None:
        self._figure = figure
        self.cells = Cells(figure.rates, runs)
        self.by_run = figure.summary(self.cells.rates)
        self.value = float(self.by_run.mean())
        self.ends = [self._walk(*walk) for walk in _WALKS[figure.kind]]

    @property
    def interval(self) -> Interval:
        """For the noise of the test set alone; `difference` adds the spread between runs."""
        bounds = [self.value, *(end.bound for end in self.ends)]
        if self._figure.kind in ("gap", "ratio"):
            bounds += self._with_a_spotless_cell_moved()
        return Interval(self.value, max(min(bounds), 0.0), min(max(bounds), 1.0))

    def _with_a_spotless_cell_moved(self) -> list[float]:
        """The figure with one cell that is all right, or all wrong, at the far end of its own interval.

        Ten right out of ten allows a rate of 0.72, but a walk can stop short of it where other cells tie.
        """
        rates, (low, high) = self.cells.rates, self.cells.bounds(Z_95)
        moves = np.where(rates == 1, low - 1, np.where(rates == 0, high, 0))
        reach = np.abs(moves).sum(axis=0)
        furthest = np.argsort(-reach, axis=None, kind="stable")[:_SPOTLESS_CELLS]
        cells = np.arange(reach.size).reshape(reach.shape)
        return [float(self._figure.summary(rates + moves * (cells == one)).mean()) for one in furthest]

    def errors(self, truth: np.ndarray) -> np.ndarray:
        """[draws]: the simulated figure minus the true one."""
        summary = self._figure.summary
        errors = summary(self.cells.simulate(truth)) - summary(truth)
        return np.where(np.isnan(errors), 0, errors).mean(axis=-1)

    def _walk(self, path: Path, direction: int, steps: Sequence[float]) -> _End:
        accepted = self.value
        for z in steps:
            truth = path(self.cells, z)
            supposed, errors = float(self._figure.summary(truth).mean()), self.errors(truth)
            bound = self.value - central(errors)[direction < 0]
            if direction * (supposed - bound) > 1e-6:
                break
            accepted = supposed
        return _End(direction * max(direction * bound, direction * accepted), truth, errors)


def central(draws: np.ndarray) -> tuple[float, float]:
    """The ends of the central 95%, as order statistics, so that they agree with `tail_share`."""
    ordered, beyond = np.sort(draws), int(TAIL * (len(draws) + 1)) - 1
    return float(ordered[beyond]), float(ordered[-1 - beyond])


def tail_share(as_extreme: np.ndarray) -> np.ndarray:
    """A Monte Carlo p-value along the last axis. The observation counts as a draw, so it is never 0."""
    return (1 + as_extreme.sum(axis=-1)) / (1 + as_extreme.shape[-1])


def difference(a: Measured, b: Measured) -> Difference:
    """The paired difference. Both must come from one call of `resample`.

    The two biases need not cancel, so the errors are simulated at several truths and the widest counts:
    each model at each end of its interval with the other moved alike, and both at their own ends.
    """
    errors = [b.errors(b.cells.rates) - a.errors(a.cells.rates)]
    for end_a, end_b in zip(a.ends, b.ends, strict=True):
        errors.append(end_b.errors - end_a.errors)
        errors.append(_moved(b, a, end_a.truth) - end_a.errors)
        errors.append(end_b.errors - _moved(a, b, end_b.truth))
    return difference_from_errors(a.by_run, b.by_run, np.array(errors))


def _moved(follower: Measured, leader: Measured, truth: np.ndarray) -> np.ndarray:
    shift = np.nan_to_num(truth - leader.cells.rates).mean(axis=0)
    return follower.errors(np.clip(follower.cells.rates + shift, 0, 1))


def difference_from_errors(a_runs: np.ndarray, b_runs: np.ndarray, errors: np.ndarray) -> Difference:
    """From the test set's `errors` [truths, draws], plus Student's t for the mean of each side's runs."""
    random = np.random.default_rng(2)
    for runs in (a_runs, b_runs):
        if len(runs) > 1:
            spread = runs.std(ddof=1) / np.sqrt(len(runs))
            errors = errors + spread * random.standard_t(len(runs) - 1, errors.shape[-1])
    value = float(b_runs.mean() - a_runs.mean())
    lows, highs = zip(*map(central, errors), strict=True)
    one_sided = min(tail_share(errors >= value - 1e-6).max(), tail_share(errors <= value + 1e-6).max())
    low, high = value - max(*highs, 0), value - min(*lows, 0)
    return Difference(value, max(low, -1.0), min(high, 1.0), min(2 * float(one_sided), 1.0))
