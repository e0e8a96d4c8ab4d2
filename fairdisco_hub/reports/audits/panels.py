"""What the plots of an audit and of a comparison share."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.reports.pages import COLOURS, new_figure, svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLASSES = 9


class Plot(NamedTuple):
    title: str
    panels: list[str]
    caption: str


def panel(title: str, draw: Callable[["Axes"], None], width: float = 3.7, height: float = 2.8) -> str:
    with new_figure(width, height) as figure, warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes = figure.add_subplot(title=title)
        draw(axes)
        return svg(figure)


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def short(text: str, most: int = 22) -> str:
    return text if len(text) <= most else text[: most // 2] + "…" + text[1 - most // 2 :]


def shown_classes(coded: Coded, positive: str | None) -> tuple[list[int], str]:
    """The largest classes and the positive one, and a sentence for the caption if that is not all."""
    sizes = coded.counts.actual.sum(axis=0)
    ranked = sorted(range(len(sizes)), key=lambda code: (coded.classes[code] != positive, -sizes[code]))
    note = (
        f" Of {len(sizes)} classes, {MOST_CLASSES} large ones are shown." if len(sizes) > MOST_CLASSES else ""
    )
    return sorted(ranked[:MOST_CLASSES]), note


def by_group(axes: "Axes", coded: Coded, sizes: np.ndarray | None = None) -> None:
    """Name the groups along the bottom, each with its number of rows if given."""
    names = [short(name, 14) for name in coded.groups]
    upright = len(names) * max(4, *map(len, names)) > 36
    if sizes is not None:
        names = [
            f"{name}{' ' if upright else chr(10)}({size:,})" for name, size in zip(names, sizes, strict=True)
        ]
    axes.set_xticks(range(len(names)), names, rotation=90 * upright, size=min(8.5, 200 / len(names)))
    axes.set(xlabel=short(coded.read.attribute), xlim=(-0.5, len(names) - 0.5))


def legend(axes: "Axes") -> None:
    handles, labels = axes.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        columns = max(1, 44 // (max(map(len, entries)) + 5))
        axes.figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=columns,
            fontsize=8,
            columnspacing=1,
            handlelength=1.4,
        )
