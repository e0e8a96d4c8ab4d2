"""A board's plot is laid out so that no label covers another."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.records.audit import Chance
from fairdisco_hub.reports.boards.findings import find_lowest_sensitivity, quantify

LABEL_RADIUS = 7
_CLEARANCE = 2 * LABEL_RADIUS + 2

Position = tuple[int, int]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    step: float
    start: int
    end: int
    """The pixels at which `low` and `high` lie."""

    def __call__(self, value: float) -> int:
        return round(self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low))

    @property
    def ticks(self) -> list[float]:
        return [
            round(self.low + self.step * i, 2) for i in range(round((self.high - self.low) / self.step) + 1)
        ]

    def holds(self, pixel: int) -> bool:
        return min(self.start, self.end) + LABEL_RADIUS <= pixel <= max(self.start, self.end)


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    points: dict[int, Position]
    labels: dict[int, Position]
    """Both in pixels, by the entry's place in the default order, from 1."""
    chance: tuple[float, float] | None
    """Where x is EOM, the median of the entries' chance ranges."""


def lay_out_scatter(board: Board) -> Scatter | None:
    """Plot the lowest sensitivity against specificity, or with no positive class, accuracy against EOM."""
    values: dict[int, tuple[float, float]] = {}
    ranges: list[Chance] = []
    for place, entry in enumerate(board.entries, 1):
        if board.positive:
            pair = quantify(entry, "specificity").value, find_lowest_sensitivity(entry)
        else:
            pair = entry.value("eom"), entry.value("accuracy")
            ranges += filter(None, [entry.audit.metrics["eom"].chance])
        if pair[0] is not None and pair[1] is not None:
            values[place] = pair[0], pair[1]
    if len(values) < 2:
        return None
    chance = (median(one.low for one in ranges), median(one.high for one in ranges)) if ranges else None
    titles = ("Specificity", "Sensitivity where it is lowest") if board.positive else ("EOM", "Accuracy")
    across, up = zip(*values.values(), strict=True)
    x, y = _fit_axis(titles[0], [*across, *(chance or ())], 52, 436), _fit_axis(titles[1], list(up), 262, 22)
    points = {place: (x(pair[0]), y(pair[1])) for place, pair in values.items()}
    return Scatter(x, y, points, _spread_out(points, x, y), chance)


def letter_place(place: int) -> str:
    """Label a point from a to z, and then aa, which cannot be taken for a rank."""
    before, last = divmod(place - 1, 26)
    return (letter_place(before) if before else "") + chr(ord("a") + last)


def _spread_out(points: dict[int, Position], x: Axis, y: Axis) -> dict[int, Position]:
    """Put each label at the nearest spot that is clear of other labels and points, while there is one."""
    labels: dict[int, Position] = {}
    for place, point in points.items():
        others = [other for key, other in points.items() if key != place]
        free = (
            spot
            for spot in _list_spots(point)
            if x.holds(spot[0])
            and y.holds(spot[1])
            and all(math.dist(spot, label) >= _CLEARANCE for label in labels.values())
            and all(math.dist(spot, other) >= LABEL_RADIUS + 4 for other in others)
        )
        labels[place] = next(free, point)
    return labels


def _list_spots(point: Position) -> Iterator[Position]:
    yield point
    for radius, turn in itertools.product(range(_CLEARANCE, 400, 8), range(16)):
        angle = turn * math.tau / 16
        yield point[0] + round(radius * math.cos(angle)), point[1] + round(radius * math.sin(angle))


def _fit_axis(title: str, values: list[float], start: int, end: int) -> Axis:
    low, high = max(min(values) - 0.005, 0), min(max(values) + 0.005, 1)
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2) if high - low <= 6 * step)
    ends = math.floor(low / step) * step, math.ceil(round(high / step, 6)) * step
    return Axis(title, *ends, step, start, end)
