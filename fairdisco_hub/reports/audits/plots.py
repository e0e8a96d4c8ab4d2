"""The audit's plots. Each panel is a small SVG of its own, so that a phone shows one below another."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.metrics import scores
from fairdisco_hub.metrics.counts import divide, recalls
from fairdisco_hub.metrics.figures import FIGURES, RATIOS
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.reports.audits.panels import (
    MOST_CLASSES,
    Plot,
    by_group,
    colour,
    legend,
    panel,
    short,
    shown_classes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 8
_MOST_SOURCES = 4
_FEWEST_IN_BIN = 5


def audit_plots(audit: Audit, coded: Coded) -> list[Plot]:
    return [plot for plot in _plots(audit, coded) if plot.panels] if audit.groups else []


def _plots(audit: Audit, coded: Coded) -> Iterator[Plot]:
    classes, class_note = shown_classes(coded, audit.positive)
    groups = np.sort(np.argsort(-coded.counts.actual[:-1].sum(axis=1), kind="stable")[:_MOST_GROUPS])
    group_note = f" The {_MOST_GROUPS} largest groups are shown." if len(groups) < len(coded.groups) else ""

    def each_class(draw: Callable[..., None], title: str) -> list[str]:
        return [panel(f"{title}: {short(coded.classes[code])}", partial(draw, code=code)) for code in classes]

    ratios = {FIGURES[name].title: audit.metrics[name] for name in RATIOS if audit.metrics[name].chance}
    yield Plot(
        "The ratios against chance",
        [panel("", partial(_ratios, ratios=ratios), width=4.6, height=2.4)] if ratios else [],
        "The grey band holds 95% of what a model that treats every group alike scores on this test set. "
        "A dot to the left of its band is a gap. The bar is the interval for the true ratio.",
    )
    yield Plot(
        f"Accuracy and recall by {audit.attribute}",
        [
            panel("Accuracy", partial(_rates, audit=audit, coded=coded, code=None)),
            *each_class(partial(_rates, audit=audit, coded=coded), "Recall"),
        ],
        f"Rows are counted in brackets. The dashed line is the rate over all known groups.{class_note}",
    )
    yield Plot(
        "Confusion matrices",
        [
            panel(
                f"{short(audit.attribute).capitalize()} {short(coded.groups[group])}",
                partial(_confusion, coded=coded, group=group, classes=classes),
                height=3.0,
            )
            for group in groups
        ],
        f"Counts, shaded by their share of the true class.{class_note}{group_note}",
    )
    if audit.metrics["auc"].value is not None:
        yield Plot(
            "ROC curves",
            each_class(partial(_roc, coded=coded, groups=groups), "Against the rest"),
            f"A group that lacks the class, or has nothing else, has no curve.{class_note}{group_note}",
        )
    if coded.confidence is not None:
        yield Plot(
            "Reliability",
            [panel("", partial(_reliability, coded=coded, groups=groups), height=3.3)],
            "Below the diagonal, the model is surer than it should be. "
            f"Bins with under {_FEWEST_IN_BIN} rows are not drawn.{group_note}",
        )
    yield Plot(
        "Rows and accuracy by source" if "source" in coded.read.rows else "Rows and accuracy",
        [panel("", partial(_sources, coded=coded), width=4.6, height=3.1)],
        "After Figure 2a of the FairDisCo paper, with test rows where the paper counts training rows. "
        "Bars are rows and lines are accuracy. A gap between groups can be a gap between sources.",
    )
    yield Plot(
        "Truth, predictions and hits",
        each_class(partial(_class_counts, coded=coded), "Class"),
        f"After Figure 2b of the FairDisCo paper. Bars are rows and the line is recall.{class_note}",
    )


def _ratios(axes: "Axes", ratios: dict[str, Estimate]) -> None:
    for row, ratio in enumerate(ratios.values()):
        value, low, high, perfect = np.array([ratio.value, ratio.low, ratio.high, ratio.perfect], float)
        if chance := ratio.chance:
            axes.barh(
                row, chance.high - chance.low, 0.6, chance.low, color="#cfd5da", label="equal treatment"
            )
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


def _confusion(axes: "Axes", coded: Coded, group: int, classes: Sequence[int]) -> None:
    names = [short(coded.classes[code], 14) for code in classes]
    place = np.full(len(coded.classes), len(classes))
    place[classes] = range(len(classes))
    names += ["(others)"] * (len(coded.classes) > MOST_CLASSES)
    rows = coded.group == group
    cells = np.bincount(
        place[coded.label[rows]] * len(names) + place[coded.prediction[rows]], minlength=len(names) ** 2
    )
    matrix = cells.reshape(len(names), -1)
    shares = np.nan_to_num(divide(matrix, matrix.sum(axis=1, keepdims=True)))
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(matrix):
        ink = "white" if shares[row, column] > 0.6 else "black"
        axes.text(
            column, row, str(count), ha="center", va="center", color=ink, size=9 if len(names) < 6 else 6
        )
    axes.set_xticks(range(len(names)), names, rotation=30 if len(names) < 6 else 60, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true", ylim=edges[[-1, 0]])


def _roc(axes: "Axes", coded: Coded, groups: np.ndarray, code: int) -> None:
    for place, group in enumerate(groups):
        rows = coded.group == group
        positive = coded.label[rows] == code
        if 0 < positive.sum() < len(positive):
            curve = scores.roc_curve(positive, np.asarray(coded.probabilities)[rows, code])
            axes.plot(*curve, color=colour(place), linewidth=1.2, label=short(coded.groups[group]))
    _unit_square(axes, "false positive rate", "true positive rate")


def _reliability(axes: "Axes", coded: Coded, groups: np.ndarray) -> None:
    for place, group in enumerate(groups):
        rows = coded.group == group
        confidence, accuracy, sizes = scores.reliability_curve(
            coded.correct[rows], np.asarray(coded.confidence)[rows]
        )
        drawn = sizes >= _FEWEST_IN_BIN
        axes.plot(
            confidence[drawn], accuracy[drawn], ".-", color=colour(place), label=short(coded.groups[group])
        )
    _unit_square(axes, "probability of the predicted class", "accuracy")


def _unit_square(axes: "Axes", across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color="#888", linestyle="--", linewidth=0.8)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend(axes)


def _sources(axes: "Axes", coded: Coded) -> None:
    known = coded.group >= 0
    source = coded.read.rows.get("source", pd.Series(dtype=str))
    largest = source[source != ""].value_counts().index[:_MOST_SOURCES]
    parts = {short(name): known & (source == name).to_numpy() for name in largest} | {"all rows": known}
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
