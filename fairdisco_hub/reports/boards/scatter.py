"""The geometry of a board's plot of accuracy against EOM."""

import math
from dataclasses import dataclass
from statistics import median

from fairdisco_hub.reports.boards.boards import Board


@dataclass(frozen=True)
class Axis:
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


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    points: dict[int, tuple[float, float]]
    """EOM and accuracy, by the entry's place in the default order, from 1."""
    band: tuple[float, float]
    """The median of the entries' chance ranges for EOM."""


def scatter(board: Board) -> Scatter | None:
    points, ranges = {}, []
    for place, entry in enumerate(board.entries, 1):
        eom, accuracy = entry.audit.metrics["eom"], entry.value("accuracy")
        if eom.value is not None and eom.chance and accuracy is not None:
            points[place] = (eom.value, accuracy)
            ranges.append(eom.chance)
    if not points:
        return None
    band = median(chance.low for chance in ranges), median(chance.high for chance in ranges)
    eoms, accuracies = zip(*points.values(), strict=True)
    return Scatter(_axis([*eoms, *band], 52, 436), _axis(list(accuracies), 262, 22), points, band)


def letters(place: int) -> str:
    """a to z, then aa: a point's label, which cannot be taken for a rank."""
    before, last = divmod(place - 1, 26)
    return (letters(before) if before else "") + chr(ord("a") + last)


def _axis(values: list[float], start: int, end: int) -> Axis:
    low, high = max(min(values) - 0.005, 0), min(max(values) + 0.005, 1)
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2) if high - low <= 6 * step)
    return Axis(math.floor(low / step) * step, math.ceil(round(high / step, 6)) * step, step, start, end)
