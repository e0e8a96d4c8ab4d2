"""The plots of an audit and of a comparison."""

import math
import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.wording import capitalise, find_banding, format_missed, phrase_group
from fairdisco_hub.metrics.counts import RateReader, divide, prediction_rates, recalls
from fairdisco_hub.metrics.registry import METRICS, RATIOS
from fairdisco_hub.metrics.scores import trace_reliability, trace_roc
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Audit, Cases, Change, Comparison, Estimate
from fairdisco_hub.reports.labels import fit_row, measure_labels, wrap_label, wrap_labels
from fairdisco_hub.reports.pages import COLOURS, start_plot, svg
from fairdisco_hub.reports.sections import find_missable, title_by_group
from fairdisco_hub.reports.table import Quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase


MOST_CLASSES = 9
MOST_GROUPS = len(COLOURS)
MARKERS = "osD^vP<X>h"
UNIT = (-0.02, 1.02)
_PANELS_ACROSS = 3
_MOST_SOURCES = 4
_MOST_DIAGNOSES = 12
_LEGEND_LETTERS = 46
_FEWEST_IN_BIN = 5
_DASHED: dict[str, Any] = {"color": "#888", "linestyle": "--", "linewidth": 0.8}

Estimates = Sequence[Estimate | Change | Quantity | None]
Missed = tuple[Cases | None, Estimate | None]
"""Some rows' counts and their sensitivity."""


class Panel(NamedTuple):
    title: str
    draw: Callable[["Axes"], None]
    width: float = 3.7
    height: float = 2.8

    @property
    def heading(self) -> str:
        return wrap_label(self.title, int(10 * self.width))

    @property
    def full_height(self) -> float:
        return self.height + 0.2 * self.heading.count("\n")

    def fill(self, figure: "FigureBase") -> None:
        # Over the axes, a title would be pushed out of the panel by long labels on their left.
        figure.suptitle(self.heading)
        self.draw(figure.add_subplot())

    def svg(self) -> str:
        with start_plot(self.width, self.full_height) as figure:
            self.fill(figure)
            return svg(figure)


class Plot(NamedTuple):
    """On a page each panel is a small SVG of its own, so that a phone shows one below another."""

    title: str
    panels: list[Panel]
    caption: str

    def figure(self, leaks: Sequence[str] = ()) -> "Figure":
        across = min(len(self.panels), _PANELS_ACROSS)
        down = math.ceil(len(self.panels) / across)
        width, height = max(one.width for one in self.panels), max(one.full_height for one in self.panels)
        letters = int(11 * across * width)
        lines = [*textwrap.wrap(" ".join(leaks), letters), *wrap_label(self.title, letters).split("\n")]
        with start_plot(across * width, down * height + 0.1 + 0.2 * len(lines)) as figure:
            figure.suptitle("\n".join(lines))
            parts = figure.subfigures(down, across, squeeze=False).flat
            for part, panel in zip(parts, self.panels, strict=False):
                panel.fill(part)
        return figure


def pick_colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def list_group_names(read: Predictions) -> list[str]:
    return [read.group_names.get(name, name) for name in read.groups]


def choose_classes(read: Predictions, positive: str | None) -> tuple[dict[int, str], str]:
    """Name the largest classes and the positive one, by code, with a sentence if that is not all."""
    sizes = read.counts.actual.sum(axis=0)
    ranked = sorted(range(len(sizes)), key=lambda code: (read.classes[code] != positive, -sizes[code]))
    note = f" Of {len(sizes)} classes, {MOST_CLASSES} large ones are shown."
    return {code: read.classes[code] for code in sorted(ranked[:MOST_CLASSES])}, note if ranked[
        MOST_CLASSES:
    ] else ""


def choose_groups(audit: Audit, read: Predictions) -> tuple[dict[int, str], str]:
    """Label the groups that get a colour or a panel each: those that the findings name, then the largest."""
    findings = " ".join(audit.findings)

    def rank(code: int) -> tuple[float, int]:
        key = read.groups[code]
        named = re.search(rf"{re.escape(phrase_group(audit, key))}(?![\w-])", findings)
        return named.start() if named else math.inf, -audit.groups[key].n

    labels = wrap_labels(list_group_names(read), _LEGEND_LETTERS)
    shown = {code: labels[code] for code in sorted(sorted(range(len(labels)), key=rank)[:MOST_GROUPS])}
    note = (
        f" Of {len(labels)} groups, {len(shown)} are shown: those that the findings name, then the largest."
    )
    return shown, note if len(shown) < len(labels) else ""


def _label_bottom(read: Predictions) -> tuple[list[str], bool]:
    """Label the groups for the bottom of a panel, and say whether the labels must stand upright."""
    names = list_group_names(read)
    longest, _ = measure_labels(names)
    if len(names) * max(4, longest) <= 36:
        return wrap_labels(names, 36), False
    lines = int(np.clip(20 // len(names), 1, 4))
    return wrap_labels(names, int(np.clip(1.3 * longest / lines, 18, 60)), lines), True


def fit_group_labels(read: Predictions) -> float:
    """Give the height of a panel that uses `name_groups`, with room for labels that stand upright."""
    labels, upright = _label_bottom(read)
    return 2.8 + 0.07 * (measure_labels(labels)[0] + 4) if upright else 2.8


def name_groups(axes: "Axes", read: Predictions, sizes: np.ndarray | None = None) -> None:
    """Name the groups along the bottom, each with its number of rows if given."""
    names, upright = _label_bottom(read)
    if sizes is not None:
        gap = " " if upright else "\n"
        names = [f"{name}{gap}({size:,})" for name, size in zip(names, sizes, strict=True)]
    size = min(8.5, 160 / len(names) / measure_labels(names)[1]) if upright else 8.5
    axes.set_xticks(range(len(names)), names, rotation=90 if upright else 0, size=size)
    axes.set(xlabel=wrap_label(read.attribute, 40), xlim=(-0.5, len(names) - 0.5))


def split_ends(estimates: Estimates) -> np.ndarray:
    """Give the values, the low ends and the high ends, with NaN for what is undefined."""
    return np.array([[one.value, one.low, one.high] if one else [None] * 3 for one in estimates], float).T


def draw_intervals(
    axes: "Axes", labels: Sequence[str], estimates: Estimates, colour: str = COLOURS[0], **settings: Any
) -> None:
    """Draw one estimate on each line, as a dot with its interval, over what equal treatment scores."""
    value, low, high = split_ends(estimates)
    for row, estimate in enumerate(estimates):
        if isinstance(estimate, Estimate) and (chance := estimate.chance):
            start, end = (chance.low, chance.high) if chance.floor is None else (chance.floor, 1)
            axes.barh(row, end - start, 0.6, start, color="#cfd5da", label="equal treatment")
        if np.isnan(value[row]):
            axes.annotate("undefined", (0.02, row), xycoords=("axes fraction", "data"), va="center")
    errors = np.maximum([value - low, high - value], 0)
    axes.errorbar(value, range(len(value)), xerr=errors, fmt="o", color=colour, capsize=3, label="this model")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.5, -0.5), **settings)


def list_intervals(
    title: str, names: Sequence[str], estimates: Estimates, reference: float | None, **settings: Any
) -> Panel:
    """Make a panel of intervals, with a dashed line at `reference`."""
    labels = wrap_labels(names, 30)

    def draw(axes: "Axes") -> None:
        draw_intervals(axes, labels, estimates, **settings)
        axes.axvline(reference or 0, **_DASHED)

    return Panel(title, draw, 4.6, max(2.4, 1 + fit_row(labels) * len(labels)))


def _count_legend_columns(labels: Collection[str]) -> int:
    return max(1, 54 // (measure_labels(labels)[0] + 5))


def draw_legend(axes: "Axes") -> None:
    handles, labels = axes.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        style: dict[str, Any] = {"loc": "outside lower center", "ncols": _count_legend_columns(entries)}
        axes.figure.legend(entries.values(), entries, fontsize=8, columnspacing=1, handlelength=1.4, **style)


def fit_legend(labels: Collection[str]) -> float:
    """Give what `draw_legend` adds to a panel's height."""
    return (0.04 + 0.14 * measure_labels(labels)[1]) * math.ceil(len(labels) / _count_legend_columns(labels))


def plot_confusions(audit: Audit, read: Predictions) -> Plot:
    (classes, class_note), (groups, group_note) = (
        choose_classes(read, audit.positive),
        choose_groups(audit, read),
    )
    names = wrap_labels(classes.values(), 24)
    if class_note:
        class_note += " The others are split into right and wrong, so the diagonal holds only right answers."
    width = 3.7 if len(names) < 6 and measure_labels(names)[0] <= 16 else 4.6
    height = max(3.0, 1.9 + fit_row(names) * len(names))
    panels = [
        Panel(
            f"{capitalise(audit.attribute)} {label}",
            partial(_draw_confusions, matrix=count_confusions(read, group, list(classes)), names=names),
            width,
            height,
        )
        for group, label in groups.items()
    ]
    caption = f"Counts, shaded by their share of the true class.{class_note}{group_note}"
    return Plot("Confusion matrices", panels, caption)


def count_confusions(read: Predictions, group: int, classes: list[int]) -> np.ndarray:
    """Count [true, predicted]. Classes that are not shown share a row, and two columns: right, and wrong."""
    shown, others = len(classes), int(len(classes) < len(read.classes))
    place = np.full(len(read.classes), shown)
    place[classes] = range(shown)
    rows = read.group == group
    true, predicted = place[read.label[rows]], place[read.prediction[rows]]
    predicted += (predicted == shown) & ~read.correct[rows]
    matrix = np.zeros((shown + others, shown + 2 * others), np.int64)
    np.add.at(matrix, (true, predicted), 1)
    return matrix


def _draw_confusions(axes: "Axes", matrix: np.ndarray, names: list[str]) -> None:
    shares = np.nan_to_num(divide(matrix, matrix.sum(axis=1, keepdims=True)))
    down, across = (np.arange(size + 1) - 0.5 for size in matrix.shape)
    axes.pcolormesh(across, down, shares, cmap="Blues", vmin=0, vmax=1)
    few = len(names) < 6
    for (row, column), count in np.ndenumerate(matrix):
        if count or few:
            ink = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=ink, size=9 if few else 7)
    heads = names
    if measure_labels(names)[1] > 1:  # Wrapped names would overlap along the bottom.
        heads = [f"({place})" for place in range(1, len(names) + 1)]
        names = [f"{name} {head}" for name, head in zip(names, heads, strict=True)]
    columns = [*heads, "(others, right)", "(others, wrong)"][: matrix.shape[1]]
    axes.set_xticks(
        range(len(columns)), columns, rotation=30 if few else 60, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(matrix)), [*names, "(others)"][: len(matrix)])
    axes.set(xlabel="predicted", ylabel="true", ylim=down[[-1, 0]])


def _plot_accuracy(audit: Audit, read: Predictions) -> Plot:
    names, axis, panels = [*list_group_names(read), "all"], _title_axis(audit), []
    for name in ("accuracy", "balanced_accuracy"):
        title, overall = METRICS[name].title, audit.metrics[name]
        estimates = [*(getattr(group, name) for group in audit.groups.values()), overall]
        panels.append(list_intervals(title, names, estimates, overall.value, xlim=UNIT, ylabel=axis))
    return Plot(title_by_group("Accuracy", audit), panels, "The dashed line is the value over all rows.")


def _title_axis(audit: Audit) -> str:
    return wrap_label(audit.attribute, 24) if audit.groups else ""


def _list_missed_shares(title: str, parts: Sequence[tuple[str, Missed]], axis: str = "") -> Panel:
    """Make a panel of the share missed in each part, with a dashed line at the last part's."""
    names = [f"{name} ({format_missed(cases)})" for name, (cases, _) in parts]
    ends = 100 - 100 * split_ends([sensitivity for _, (_, sensitivity) in parts])
    shares = [Quantity(value, low, high) for value, high, low in ends.T]
    return list_intervals(
        title, names, shares, shares[-1].value, xlim=(-2, 102), xlabel="missed, %", ylabel=axis
    )


def _plot_diagnoses(audit: Audit) -> Plot:
    kinds = list(find_missable(audit).items())
    shown, banding = kinds[:_MOST_DIAGNOSES], find_banding(audit)
    parts: list[tuple[str, Missed]] = [(name, (one.cases, one.sensitivity)) for name, one in shown]
    parts.append(("all", (audit.cases, audit.metrics.get("sensitivity"))))
    panels = [_list_missed_shares("Share of cases missed", parts)] if shown else []
    for name, kind in shown:
        if len(kind.bands) > 1:
            parts = [
                (banding.heading(band), (one.cases, one.sensitivity)) for band, one in kind.bands.items()
            ]
            panels.append(
                _list_missed_shares(capitalise(name), [*parts, ("all", (kind.cases, kind.sensitivity))])
            )
    note = f" Of {len(kinds)} diagnoses, the first {len(shown)} are shown." if len(shown) < len(kinds) else ""
    return Plot(
        "Missed cases by diagnosis",
        panels,
        f"The dashed line is the share missed over all of a panel's cases.{note}",
    )


def _plot_misses(audit: Audit, read: Predictions) -> Plot:
    missed: list[Missed] = [(group.cases, group.sensitivity) for group in audit.groups.values()]
    missed.append((audit.cases, audit.metrics["sensitivity"]))
    parts = list(zip([*list_group_names(read), "all"], missed, strict=True))
    groups, note = choose_groups(audit, read)
    points = partial(_draw_operating_points, audit=audit, read=read, groups=groups)
    rule = "the model's decisions" if audit.threshold is None else f"the threshold {audit.threshold:.3g}"
    rule += "" if audit.melanoma_threshold is None else f", or {audit.melanoma_threshold:.3g} for melanoma"
    curves = (
        " Each line shows what other thresholds on the score would give. Where the lines agree and the "
        "marks do not, the threshold is the cause. A lower line means that the scores rank cases worse."
    )
    return Plot(
        title_by_group("Missed cases", audit),
        [
            _list_missed_shares("Share of cases missed", parts, _title_axis(audit)),
            Panel("Sensitivity against specificity", points, 4.2, 3.4 + fit_legend(groups.values())),
        ],
        f"The dashed line is the share missed over all rows. The large marks are the operating point: {rule}."
        + ("" if read.positive_score is None else curves)
        + note,
    )


def _draw_operating_points(axes: "Axes", audit: Audit, read: Predictions, groups: dict[int, str]) -> None:
    code = read.classes.index(str(audit.positive))
    parts = [
        (label, read.group == group, (one := audit.groups[read.groups[group]]).sensitivity, one.specificity)
        for group, label in groups.items()
    ] or [("all", np.ones(audit.n, bool), audit.metrics["sensitivity"], audit.metrics["specificity"])]
    for place, (label, rows, found, cleared) in enumerate(parts):
        (x, *across), (y, *up) = split_ends([cleared, found]).T
        if np.isnan([x, y]).any():
            continue
        if (score := read.positive_score) is not None:
            false, true = trace_roc(read.label[rows] == code, score[rows])
            axes.plot(1 - false, true, color=pick_colour(place), linewidth=1, alpha=0.7)
        axes.plot([*across, np.nan, x, x], [y, y, np.nan, *up], color=pick_colour(place), linewidth=0.7)
        axes.plot(x, y, MARKERS[place], color=pick_colour(place), mec="white", ms=8, zorder=3, label=label)
    axes.set(xlabel="specificity", ylabel="sensitivity", xlim=UNIT[::-1], ylim=UNIT)
    draw_legend(axes)


def plot_audit(audit: Audit, read: Predictions) -> dict[str, Plot]:
    plot_overview = _plot_misses if audit.cases and audit.cases.positives else _plot_accuracy
    plots = {"overview": plot_overview(audit, read), "diagnoses": _plot_diagnoses(audit)}
    plots |= _plot_by_group(audit, read) if audit.groups else {}
    return {name: plot for name, plot in plots.items() if plot.panels}


def _plot_by_group(audit: Audit, read: Predictions) -> dict[str, Plot]:
    classes, class_note = choose_classes(read, audit.positive)
    groups, group_note = choose_groups(audit, read)
    tall, square = fit_group_labels(read), 2.8 + fit_legend(groups.values())

    def each_class(draw: Callable[..., None], title: str, height: float) -> list[Panel]:
        return [
            Panel(f"{title}: {label}", partial(draw, code=code), height=height)
            for code, label in classes.items()
            if read.classes[code] not in audit.absent_classes
        ]

    ratios = {METRICS[name].title: audit.metrics[name] for name in RATIOS if audit.metrics[name].chance}
    rates, sources = partial(_draw_rates, audit=audit, read=read), _choose_sources(read)
    return {
        "ratios": Plot(
            "The ratios against chance",
            [Panel("", partial(_draw_ratios, ratios=ratios), width=4.6, height=2.4)] if ratios else [],
            "A model that treats every group alike scores within the grey band 19 times in 20. A dot to the "
            "left of its band has a p under 0.05. The bar is the interval for the true ratio.",
        ),
        "recall": Plot(
            f"Accuracy and recall by {audit.attribute}",
            [Panel("Accuracy", partial(rates, code=None), height=tall), *each_class(rates, "Recall", tall)],
            f"Rows are counted in brackets. The dashed line is the rate over all known groups.{class_note}",
        ),
        "confusion": plot_confusions(audit, read),
        "roc": Plot(
            "ROC curves",
            each_class(partial(_draw_roc, read=read, groups=groups), "Against the rest", square)
            if audit.metrics["auc"].value is not None
            else [],
            f"A group that lacks the class, or has nothing else, has no curve.{class_note}{group_note}",
        ),
        "calibration": Plot(
            "Reliability",
            [Panel("", partial(_draw_reliability, read=read, groups=groups), height=square + 0.3)]
            if read.confidence is not None
            else [],
            "Below the diagonal, the model is surer than it should be. "
            f"Bins with under {_FEWEST_IN_BIN} rows are not drawn.{group_note}",
        ),
        "sources": Plot(
            "Rows and accuracy by source" if "source" in read.columns else "Rows and accuracy",
            [
                Panel(
                    "",
                    partial(_draw_sources, read=read, sources=sources),
                    4.6,
                    tall + 0.2 + fit_legend(sources),
                )
            ],
            "After Figure 2a of the FairDisCo paper, with test rows where the paper counts training rows. "
            "Bars are rows and lines are accuracy."
            + (" A gap between groups can be a gap between sources." if "source" in read.columns else ""),
        ),
        "counts": Plot(
            "Truth, predictions and hits",
            each_class(partial(_draw_class_counts, read=read), "Class", tall),
            f"After Figure 2b of the FairDisCo paper. Bars are rows and the line is recall.{class_note}",
        ),
    }


def _draw_ratios(axes: "Axes", ratios: dict[str, Estimate]) -> None:
    draw_intervals(axes, list(ratios), list(ratios.values()), xlim=UNIT)
    for row, ratio in enumerate(ratios.values()):
        if ratio.perfect is not None:
            axes.plot(ratio.perfect, row - 0.2, "v", color=pick_colour(5), label="no errors")
    draw_legend(axes)


def _draw_rates(axes: "Axes", audit: Audit, read: Predictions, code: int | None) -> None:
    picked = slice(None) if code is None else [code]
    correct, sizes = (part[:-1, picked].sum(axis=1) for part in read.counts[:2])
    estimates = [
        one.accuracy if code is None else one.recall[read.classes[code]] for one in audit.groups.values()
    ]
    value, low, high = split_ends(estimates)
    axes.errorbar(range(len(value)), value, [value - low, high - value], fmt="o", capsize=3)
    axes.axhline(float(divide(correct.sum(), sizes.sum())), **_DASHED)
    name_groups(axes, read, sizes)
    axes.set_ylim(UNIT)


def _draw_roc(axes: "Axes", read: Predictions, groups: dict[int, str], code: int) -> None:
    for place, (group, label) in enumerate(groups.items()):
        rows = read.group == group
        positive = read.label[rows] == code
        if 0 < positive.sum() < len(positive):
            curve = trace_roc(positive, np.asarray(read.ranking)[rows, code])
            axes.plot(*curve, color=pick_colour(place), linewidth=1.2, label=label)
    _draw_unit_square(axes, "false positive rate", "true positive rate")


def _draw_reliability(axes: "Axes", read: Predictions, groups: dict[int, str]) -> None:
    for place, (group, label) in enumerate(groups.items()):
        rows = read.group == group
        confidence, accuracy, sizes = trace_reliability(read.correct[rows], np.asarray(read.confidence)[rows])
        drawn = sizes >= _FEWEST_IN_BIN
        axes.plot(confidence[drawn], accuracy[drawn], ".-", color=pick_colour(place), label=label)
    _draw_unit_square(axes, "probability of the predicted class", "accuracy")


def _draw_unit_square(axes: "Axes", across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], **_DASHED)
    axes.set(xlabel=across, ylabel=up, xlim=UNIT, ylim=UNIT)
    draw_legend(axes)


def _choose_sources(read: Predictions) -> dict[str, np.ndarray]:
    """Pick the rows of known group from each of the largest sources, by its label."""
    known = read.group >= 0
    source = read.columns.get("source", pd.Series(dtype=str))
    largest = source[source != ""].value_counts().index[:_MOST_SOURCES]
    labels = dict(zip(wrap_labels(largest, _LEGEND_LETTERS), largest, strict=True))
    return {label: known & (source == name).to_numpy() for label, name in labels.items()} | {
        "all rows": known
    }


def _draw_sources(axes: "Axes", read: Predictions, sources: dict[str, np.ndarray]) -> None:
    sizes = {
        name: np.bincount(read.group[rows], minlength=len(read.groups)) for name, rows in sources.items()
    }
    lines = _draw_bars(axes, read, sizes, "accuracy")
    for place, (name, rows) in enumerate(sources.items()):
        hits = np.bincount(read.group[rows & read.correct], minlength=len(read.groups))
        lines.plot(divide(hits, sizes[name]), "o-", color=pick_colour(place), markersize=4)


def _draw_class_counts(axes: "Axes", read: Predictions, code: int) -> None:
    correct, actual, predicted = (part[:-1, code] for part in read.counts)
    lines = _draw_bars(axes, read, {"true": actual, "predicted": predicted, "correct": correct}, "recall")
    lines.plot(recalls(read.counts).values[code], "o-", color="#222", markersize=4)


def _draw_bars(axes: "Axes", read: Predictions, series: dict[str, np.ndarray], rate: str) -> "Axes":
    """Draw bars side by side for each group, and return a second axis for rates."""
    width = 0.8 / len(series)
    for place, (name, heights) in enumerate(series.items()):
        centres = np.arange(len(heights)) - 0.4 + (place + 0.5) * width
        axes.bar(centres, heights, width, color=pick_colour(place), alpha=0.55, label=name)
    name_groups(axes, read)
    axes.set_ylabel("rows")
    axes.margins(y=0.4)
    draw_legend(axes)
    lines = axes.twinx()
    lines.set(ylabel=rate, ylim=(0, 1.02))
    lines.spines["right"].set_visible(True)
    return lines


def plot_comparison(comparison: Comparison, a: list[Predictions], b: list[Predictions]) -> dict[str, Plot]:
    shared, attribute = a[0], comparison.attribute
    classes, note = choose_classes(shared, comparison.positive)
    if len(a) + len(b) > 2:
        note += " Lines are means, and small dots are single seeds."

    differences = partial(list_intervals, reference=0, xlabel="B minus A")

    def each_group(name: str) -> Panel:
        changes = [*(getattr(group, name) for group in comparison.groups.values()), comparison.metrics[name]]
        return differences(METRICS[name].title, [*list_group_names(shared), "all"], changes)

    def each_class(read: RateReader) -> list[Panel]:
        draw = partial(_draw_rates_of_both, sides={"A": a, "B": b}, read=read)
        return [
            Panel(label, partial(draw, code=code), height=fit_group_labels(shared))
            for code, label in classes.items()
            if comparison.groups
        ]

    defined = {METRICS[name].title: one for name, one in comparison.metrics.items() if one.value is not None}
    kinds = {name: one.sensitivity for name, one in comparison.diagnoses.items() if one.missed.positives}
    leading = ("sensitivity", "specificity") if comparison.positive else ("accuracy", "balanced_accuracy")
    directions = ["Higher is better, as a rule."]
    for better, opening in {"lower": "Lower is better for", "neither": "Neither direction is for"}.items():
        if titles := [one.title for one in METRICS.values() if one.better == better and one.title in defined]:
            directions.append(f"{opening}: {', '.join(titles)}.")
    plots = {
        "overview": Plot(
            title_by_group("B minus A", comparison),
            [each_group(name) for name in leading],
            "To the right of the line, B does better. A bar that crosses it is a difference within noise.",
        ),
        "diagnoses": Plot(
            "B minus A by diagnosis",
            [differences("Sensitivity", list(kinds), list(kinds.values()))] if kinds else [],
            "To the right of the line, B misses fewer.",
        ),
        "differences": Plot(
            "B minus A in every metric",
            [differences("", list(defined), list(defined.values()))],
            " ".join(directions),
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


def _draw_rates_of_both(
    axes: "Axes", sides: dict[str, list[Predictions]], read: RateReader, code: int
) -> None:
    for place, (letter, runs) in enumerate(sides.items()):
        rates = np.array([read(run.counts).values[code] for run in runs])
        axes.plot(rates.mean(axis=0), MARKERS[place] + "-", color=COLOURS[place], markersize=4, label=letter)
        axes.plot(rates.T, ".", color=COLOURS[place], markersize=3, alpha=0.5)
    shared = sides["A"][0]
    name_groups(axes, shared, read(shared.counts).trials[code])
    draw_legend(axes)
