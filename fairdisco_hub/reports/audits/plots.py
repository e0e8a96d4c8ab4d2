"""The audit's plots."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.metrics import scores
from fairdisco_hub.metrics.counts import divide, recalls
from fairdisco_hub.metrics.figures import FIGURES, RATIOS
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.reports.audits.confusion import confusion_plot
from fairdisco_hub.reports.audits.labels import distinct
from fairdisco_hub.reports.audits.leading_plots import overview
from fairdisco_hub.reports.audits.panels import (
    Panel,
    Plot,
    by_group,
    colour,
    height_by_group,
    legend,
    legend_height,
    shown_classes,
    shown_groups,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SOURCES = 4
_FEWEST_IN_BIN = 5


def audit_plots(audit: Audit, coded: Coded) -> dict[str, Plot]:
    plots = {"overview": overview(audit, coded)} | (_by_group(audit, coded) if audit.groups else {})
    return {name: plot for name, plot in plots.items() if plot.panels}


def _by_group(audit: Audit, coded: Coded) -> dict[str, Plot]:
    classes, class_note = shown_classes(coded, audit.positive)
    groups, group_note = shown_groups(coded)
    tall, square = height_by_group(coded), 2.8 + legend_height(list(groups.values()))

    def each_class(draw: Callable[..., None], title: str, height: float) -> list[Panel]:
        return [
            Panel(f"{title}: {label}", partial(draw, code=code), height=height)
            for code, label in classes.items()
            if coded.classes[code] not in audit.absent_classes
        ]

    ratios = {FIGURES[name].title: audit.metrics[name] for name in RATIOS if audit.metrics[name].chance}
    rates = partial(_rates, audit=audit, coded=coded)
    return {
        "ratios": Plot(
            "The ratios against chance",
            [Panel("", partial(_ratios, ratios=ratios), width=4.6, height=2.4)] * bool(ratios),
            "A model that treats every group alike scores within the grey band 19 times in 20. A dot to the "
            "left of its band has a p under 0.05. The bar is the interval for the true ratio.",
        ),
        "recall": Plot(
            f"Accuracy and recall by {audit.attribute}",
            [Panel("Accuracy", partial(rates, code=None), height=tall), *each_class(rates, "Recall", tall)],
            f"Rows are counted in brackets. The dashed line is the rate over all known groups.{class_note}",
        ),
        "confusion": confusion_plot(audit, coded),
        "roc": Plot(
            "ROC curves",
            each_class(partial(_roc, coded=coded, groups=groups), "Against the rest", square)
            * (audit.metrics["auc"].value is not None),
            f"A group that lacks the class, or has nothing else, has no curve.{class_note}{group_note}",
        ),
        "calibration": Plot(
            "Reliability",
            [Panel("", partial(_reliability, coded=coded, groups=groups), height=square + 0.3)]
            * (coded.confidence is not None),
            "Below the diagonal, the model is surer than it should be. "
            f"Bins with under {_FEWEST_IN_BIN} rows are not drawn.{group_note}",
        ),
        "sources": Plot(
            "Rows and accuracy by source" if "source" in coded.read.rows else "Rows and accuracy",
            [Panel("", partial(_sources, coded=coded), width=4.6, height=tall + 0.4)],
            "After Figure 2a of the FairDisCo paper, with test rows where the paper counts training rows. "
            "Bars are rows and lines are accuracy."
            + " A gap between groups can be a gap between sources."
            * ("source" in coded.read.rows),
        ),
        "counts": Plot(
            "Truth, predictions and hits",
            each_class(partial(_class_counts, coded=coded), "Class", tall),
            f"After Figure 2b of the FairDisCo paper. Bars are rows and the line is recall.{class_note}",
        ),
    }


def _ratios(axes: "Axes", ratios: dict[str, Estimate]) -> None:
    for row, ratio in enumerate(ratios.values()):
        value, low, high, perfect = np.array([ratio.value, ratio.low, ratio.high, ratio.perfect], float)
        if ratio.chance and (floor := ratio.chance.floor) is not None:
            axes.barh(row, 1 - floor, 0.6, floor, color="#cfd5da", label="equal treatment")
        axes.errorbar(
            value,
            row,
            xerr=[[value - low], [high - value]],
            fmt="o",
            color=colour(0),
            capsize=3,
            label="this model",
        )
        if ratio.perfect is not None:
            axes.plot(perfect, row - 0.2, "v", color=colour(5), label="no errors")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.set(xlim=(-0.02, 1.02), ylim=(len(ratios) - 0.5, -0.5))
    legend(axes)


def _rates(axes: "Axes", audit: Audit, coded: Coded, code: int | None) -> None:
    picked = slice(None) if code is None else [code]
    correct, sizes = (part[:-1, picked].sum(axis=1) for part in coded.counts[:2])
    figures = [
        one.accuracy if code is None else one.recall[coded.classes[code]] for one in audit.groups.values()
    ]
    value, low, high = np.array([[one.value, one.low, one.high] for one in figures], float).T
    axes.errorbar(range(len(value)), value, [value - low, high - value], fmt="o", capsize=3)
    axes.axhline(float(divide(correct.sum(), sizes.sum())), color="#888", linestyle="--", linewidth=0.8)
    by_group(axes, coded, sizes)
    axes.set_ylim(-0.02, 1.02)


def _roc(axes: "Axes", coded: Coded, groups: dict[int, str], code: int) -> None:
    for place, (group, label) in enumerate(groups.items()):
        rows = coded.group == group
        positive = coded.label[rows] == code
        if 0 < positive.sum() < len(positive):
            curve = scores.roc_curve(positive, coded.ranking[rows, code])
            axes.plot(*curve, color=colour(place), linewidth=1.2, label=label)
    _unit_square(axes, "false positive rate", "true positive rate")


def _reliability(axes: "Axes", coded: Coded, groups: dict[int, str]) -> None:
    for place, (group, label) in enumerate(groups.items()):
        rows = coded.group == group
        confidence, accuracy, sizes = scores.reliability_curve(
            coded.correct[rows], np.asarray(coded.confidence)[rows]
        )
        drawn = sizes >= _FEWEST_IN_BIN
        axes.plot(confidence[drawn], accuracy[drawn], ".-", color=colour(place), label=label)
    _unit_square(axes, "probability of the predicted class", "accuracy")


def _unit_square(axes: "Axes", across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color="#888", linestyle="--", linewidth=0.8)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend(axes)


def _sources(axes: "Axes", coded: Coded) -> None:
    known = coded.group >= 0
    source = coded.read.rows.get("source", pd.Series(dtype=str))
    largest = source[source != ""].value_counts().index[:_MOST_SOURCES]
    labels = dict(zip(distinct(list(largest)), largest, strict=True))
    parts = {label: known & (source == name).to_numpy() for label, name in labels.items()} | {
        "all rows": known
    }
    sizes, hits = (
        {
            name: np.bincount(coded.group[rows & kept], minlength=len(coded.groups))
            for name, rows in parts.items()
        }
        for kept in (known, coded.correct)
    )
    lines = _bars(axes, coded, sizes, "accuracy")
    for place, name in enumerate(parts):
        lines.plot(divide(hits[name], sizes[name]), "o-", color=colour(place), markersize=4)


def _class_counts(axes: "Axes", coded: Coded, code: int) -> None:
    correct, actual, predicted = (part[:-1, code] for part in coded.counts)
    lines = _bars(axes, coded, {"true": actual, "predicted": predicted, "correct": correct}, "recall")
    lines.plot(recalls(coded.counts).values[code], "o-", color="#222", markersize=4)


def _bars(axes: "Axes", coded: Coded, series: dict[str, np.ndarray], rate: str) -> "Axes":
    """Bars side by side for each group. Returns a second axis for rates."""
    width = 0.8 / len(series)
    for place, (name, heights) in enumerate(series.items()):
        centres = np.arange(len(heights)) - 0.4 + (place + 0.5) * width
        axes.bar(centres, heights, width, color=colour(place), alpha=0.55, label=name)
    by_group(axes, coded)
    axes.set_ylabel("rows")
    axes.margins(y=0.4)
    legend(axes)
    lines = axes.twinx()
    lines.set(ylabel=rate, ylim=(0, 1.02))
    lines.spines["right"].set_visible(True)
    return lines
