"""What the plots of an audit and of a comparison share."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.records.audit import Change, Estimate
from fairdisco_hub.reports.audits.labels import distinct, short
from fairdisco_hub.reports.pages import COLOURS, new_figure, svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CLASSES = 9
MOST_GROUPS = 8
MARKERS = "osD^vP<X"
_PANELS_ACROSS = 3


class Panel(NamedTuple):
    title: str
    draw: Callable[["Axes"], None]
    width: float = 3.7
    height: float = 2.8

    def svg(self) -> str:
        with new_figure(self.width, self.height) as figure:
            self.draw(figure.add_subplot(title=self.title))
            return svg(figure)


class Plot(NamedTuple):
    """On a page each panel is a small SVG of its own, so that a phone shows one below another."""

    title: str
    panels: list[Panel]
    caption: str

    def figure(self, leaks: Sequence[str] = ()) -> "Figure":
        across = min(len(self.panels), _PANELS_ACROSS)
        down = math.ceil(len(self.panels) / across)
        width, height = max(one.width for one in self.panels), max(one.height for one in self.panels)
        letters = int(12 * across * width)
        lines = [*textwrap.wrap(" ".join(leaks), letters - 4), short(self.title, letters)]
        with new_figure(across * width, down * height + 0.1 + 0.2 * len(lines)) as figure:
            figure.suptitle("\n".join(lines))
            for part, panel in zip(
                figure.subfigures(down, across, squeeze=False).flat, self.panels, strict=False
            ):
                panel.draw(part.add_subplot(title=panel.title))
        return figure


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def group_labels(coded: Coded, most: int = 22) -> list[str]:
    return distinct([coded.read.group_names.get(name, name) for name in coded.groups], most)


def shown_classes(coded: Coded, positive: str | None) -> tuple[dict[int, str], str]:
    """The labels of the largest classes and the positive one, by code, and a sentence if that is not all."""
    sizes = coded.counts.actual.sum(axis=0)
    ranked = sorted(range(len(sizes)), key=lambda code: (coded.classes[code] != positive, -sizes[code]))
    codes = sorted(ranked[:MOST_CLASSES])
    note = f" Of {len(sizes)} classes, {MOST_CLASSES} large ones are shown." * (len(sizes) > MOST_CLASSES)
    return dict(zip(codes, distinct([coded.classes[code] for code in codes]), strict=True)), note


def shown_groups(coded: Coded) -> tuple[dict[int, str], str]:
    """The same for groups, in plots that have a colour or a panel for each."""
    largest = np.argsort(-coded.counts.actual[:-1].sum(axis=1), kind="stable")[:MOST_GROUPS]
    labels = group_labels(coded)
    note = f" The {MOST_GROUPS} largest groups are shown." * (len(largest) < len(labels))
    return {int(code): labels[code] for code in sorted(largest)}, note


def _upright(labels: Sequence[str]) -> bool:
    return len(labels) * max(4, *map(len, labels)) > 36


def height_by_group(coded: Coded) -> float:
    """Of a panel that uses `by_group`, with room for labels that stand upright."""
    labels = group_labels(coded, 18)
    return 2.8 + 0.07 * (max(map(len, labels)) + 4) * _upright(labels)


def by_group(axes: "Axes", coded: Coded, sizes: np.ndarray | None = None) -> None:
    """Name the groups along the bottom, each with its number of rows if given."""
    names = group_labels(coded, 18)
    upright = _upright(names)
    if sizes is not None:
        names = [
            f"{name}{' ' if upright else chr(10)}({size:,})" for name, size in zip(names, sizes, strict=True)
        ]
    axes.set_xticks(range(len(names)), names, rotation=90 * upright, size=min(8.5, 200 / len(names)))
    axes.set(xlabel=short(coded.read.attribute, 40), xlim=(-0.5, len(names) - 0.5))


def height_of_rows(rows: int) -> float:
    """Of a panel that uses `interval_rows`."""
    return max(2.4, 1 + 0.24 * rows)


def interval_rows(axes: "Axes", labels: Sequence[str], figures: Sequence[Estimate | Change | None]) -> None:
    """One figure on each line, as a dot with its interval."""
    ends = [[one.value, one.low, one.high] if one else [None] * 3 for one in figures]
    value, low, high = np.array(ends, float).T
    axes.errorbar(value, range(len(value)), xerr=[value - low, high - value], fmt="o", capsize=3)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def reference_line(axes: "Axes", at: float) -> None:
    axes.axvline(at, color="#888", linestyle="--", linewidth=0.8)


def legend(axes: "Axes") -> None:
    handles, labels = axes.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        columns = max(1, 54 // (max(map(len, entries)) + 5))
        axes.figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=columns,
            fontsize=8,
            columnspacing=1,
            handlelength=1.4,
        )


def legend_height(labels: Sequence[str]) -> float:
    """What `legend` adds to a panel's height."""
    return 0.18 * math.ceil(len(labels) / max(1, 54 // (max(map(len, labels), default=0) + 5)))
