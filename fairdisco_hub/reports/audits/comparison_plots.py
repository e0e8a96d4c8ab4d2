"""A comparison's plots."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.wording import TITLES
from fairdisco_hub.metrics.counts import RateReader, prediction_rates, recalls
from fairdisco_hub.records.audit import Change, Comparison
from fairdisco_hub.reports.audits.panels import (
    MARKERS,
    Panel,
    Plot,
    by_group,
    colour,
    group_labels,
    height_by_group,
    height_of_rows,
    interval_rows,
    legend,
    reference_line,
    shown_classes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def comparison_plots(comparison: Comparison, a: list[Coded], b: list[Coded]) -> dict[str, Plot]:
    shared, attribute = a[0], comparison.attribute
    classes, note = shown_classes(shared, comparison.positive)
    if len(a) + len(b) > 2:
        note += " Lines are means, and small dots are single seeds."

    def differences(title: str, labels: Sequence[str], changes: Sequence[Change | None]) -> Panel:
        return Panel(
            title, partial(_differences, labels=labels, changes=changes), 4.6, height_of_rows(len(labels))
        )

    def each_group(name: str) -> Panel:
        changes = [*(getattr(group, name) for group in comparison.groups.values()), comparison.metrics[name]]
        return differences(TITLES[name], [*group_labels(shared), "all"], changes)

    def each_class(read: RateReader) -> list[Panel]:
        draw = partial(_rates, sides={"A": a, "B": b}, read=read)
        return [
            Panel(label, partial(draw, code=code), height=height_by_group(shared))
            for code, label in classes.items()
            if comparison.groups
        ]

    defined = {TITLES[name]: one for name, one in comparison.metrics.items() if one.value is not None}
    leading = ("sensitivity", "specificity") if comparison.positive else ("accuracy", "balanced_accuracy")
    plots = {
        "overview": Plot(
            f"B minus A by {attribute}",
            [each_group(name) for name in leading],
            "To the right of the line, B does better. A bar that crosses it is a difference within noise.",
        ),
        "differences": Plot(
            "B minus A in every figure",
            [differences("", list(defined), list(defined.values()))],
            "For the two gaps and calibration error, lower is better. For DPM, neither direction is.",
        ),
        "predictions": Plot(
            f"Prediction rate by {attribute}",
            each_class(prediction_rates),
            f"After Figure 2c of the FairDisCo paper: the rates behind DPM.{note}",
        ),
        "recall": Plot(
            f"Recall by {attribute}",
            each_class(recalls),
            f"After Figure 2d of the FairDisCo paper: the rates behind EOM. Rows are in brackets.{note}",
        ),
    }
    return {name: plot for name, plot in plots.items() if plot.panels}


def _differences(axes: "Axes", labels: Sequence[str], changes: Sequence[Change | None]) -> None:
    interval_rows(axes, labels, changes)
    reference_line(axes, 0)
    axes.set_xlabel("B minus A")


def _rates(axes: "Axes", sides: dict[str, list[Coded]], read: RateReader, code: int) -> None:
    for place, (letter, runs) in enumerate(sides.items()):
        rates = np.array([read(run.counts).values[code] for run in runs])
        axes.plot(rates.mean(axis=0), MARKERS[place] + "-", color=colour(place), markersize=4, label=letter)
        axes.plot(rates.T, ".", color=colour(place), markersize=3, alpha=0.5)
    shared = sides["A"][0]
    by_group(axes, shared, read(shared.counts).trials[code])
    legend(axes)
