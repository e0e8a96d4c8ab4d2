"""The plots of an audit and of a comparison."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from os.path import commonprefix
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from rich.cells import cell_len

from fairdisco_hub.auditing.wording import capitalise, format_missed
from fairdisco_hub.metrics.counts import RateReader, divide, prediction_rates, recalls
from fairdisco_hub.metrics.registry import METRICS, RATIOS
from fairdisco_hub.metrics.scores import trace_reliability, trace_roc
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Audit, Change, Comparison, Estimate
from fairdisco_hub.reports.pages import COLOURS, start_plot, svg
from fairdisco_hub.reports.table import Quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def shorten(text: str, most: int = 22) -> str:
    """Put text on one line, at most `most` Latin letters wide."""
    text = " ".join(text.split())
    if cell_len(text) > most:
        letters = most if cell_len(text) <= len(text) else most // 2
        text = text[: letters // 2] + "…" + text[1 - letters // 2 :]
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    return "\u200b" + text if text.startswith("_") else text


def shorten_distinctly(names: Sequence[str], most: int = 22) -> list[str]:
    """Shorten names. Those that would become one show where they differ, or failing that a number."""
    alike = defaultdict(list)
    for name in names:
        alike[shorten(name, most)].append(name)
    labels = [_find_differing_part(name, alike[shorten(name, most)], most) for name in names]
    repeats = Counter(labels)
    return [label if repeats[label] == 1 else f"{place}: {label}" for place, label in enumerate(labels, 1)]


def _find_differing_part(name: str, alike: list[str], most: int) -> str:
    if len(alike) == 1:
        return shorten(name, most)
    # From the start of the word in which they part, where that leaves room for the difference.
    parting = len(commonprefix(alike))  # noqa: RUF071 (these are not paths)
    word = name.rfind(" ", 0, parting) + 1
    start = word if parting - word < most // 2 else parting - most // 4
    rest = name[start:]
    letters = most - 2 if cell_len(rest) <= len(rest) else most // 2 - 1
    before, after = "…" if start else "", "…" if len(rest) > letters else ""
    return shorten(before + rest[:letters] + after, most)


MOST_CLASSES = 9
MOST_GROUPS = 8
MARKERS = "osD^vP<X"
UNIT = (-0.02, 1.02)
_PANELS_ACROSS = 3
_MOST_SOURCES = 4
_FEWEST_IN_BIN = 5
_DASHED: dict[str, Any] = {"color": "#888", "linestyle": "--", "linewidth": 0.8}

Estimates = Sequence[Estimate | Change | Quantity | None]


class Panel(NamedTuple):
    title: str
    draw: Callable[["Axes"], None]
    width: float = 3.7
    height: float = 2.8

    def svg(self) -> str:
        with start_plot(self.width, self.height) as figure:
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
        lines = [*textwrap.wrap(" ".join(leaks), letters - 4), shorten(self.title, letters)]
        with start_plot(across * width, down * height + 0.1 + 0.2 * len(lines)) as figure:
            figure.suptitle("\n".join(lines))
            parts = figure.subfigures(down, across, squeeze=False).flat
            for part, panel in zip(parts, self.panels, strict=False):
                panel.draw(part.add_subplot(title=panel.title))
        return figure


def pick_colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def label_groups(read: Predictions, most: int = 22) -> list[str]:
    return shorten_distinctly([read.group_names.get(name, name) for name in read.groups], most)


def choose_classes(read: Predictions, positive: str | None) -> tuple[dict[int, str], str]:
    """Label the largest classes and the positive one, by code, with a sentence if that is not all."""
    sizes = read.counts.actual.sum(axis=0)
    ranked = sorted(range(len(sizes)), key=lambda code: (read.classes[code] != positive, -sizes[code]))
    codes = sorted(ranked[:MOST_CLASSES])
    note = (
        f" Of {len(sizes)} classes, {MOST_CLASSES} large ones are shown." if len(sizes) > MOST_CLASSES else ""
    )
    return dict(zip(codes, shorten_distinctly([read.classes[code] for code in codes]), strict=True)), note


def choose_groups(read: Predictions) -> tuple[dict[int, str], str]:
    """Label the largest groups likewise, for plots that have a colour or a panel for each."""
    largest = np.argsort(-read.counts.actual[:-1].sum(axis=1), kind="stable")[:MOST_GROUPS]
    labels = label_groups(read)
    note = f" The {MOST_GROUPS} largest groups are shown." if len(largest) < len(labels) else ""
    return {int(code): labels[code] for code in sorted(largest)}, note


def _is_upright(labels: Sequence[str]) -> bool:
    return len(labels) * max(4, *map(len, labels)) > 36


def fit_group_labels(read: Predictions) -> float:
    """Give the height of a panel that uses `name_groups`, with room for labels that stand upright."""
    labels = label_groups(read, 18)
    return 2.8 + 0.07 * (max(map(len, labels)) + 4) if _is_upright(labels) else 2.8


def name_groups(axes: "Axes", read: Predictions, sizes: np.ndarray | None = None) -> None:
    """Name the groups along the bottom, each with its number of rows if given."""
    names = label_groups(read, 18)
    upright = _is_upright(names)
    if sizes is not None:
        names = [
            f"{name}{' ' if upright else chr(10)}({size:,})" for name, size in zip(names, sizes, strict=True)
        ]
    axes.set_xticks(range(len(names)), names, rotation=90 if upright else 0, size=min(8.5, 200 / len(names)))
    axes.set(xlabel=shorten(read.attribute, 40), xlim=(-0.5, len(names) - 0.5))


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
    title: str, labels: Sequence[str], estimates: Estimates, reference: float | None, **settings: Any
) -> Panel:
    """Make a panel of intervals, with a dashed line at `reference`."""

    def draw(axes: "Axes") -> None:
        draw_intervals(axes, labels, estimates, **settings)
        axes.axvline(reference or 0, **_DASHED)

    return Panel(title, draw, 4.6, max(2.4, 1 + 0.24 * len(labels)))


def _count_legend_columns(labels: Collection[str]) -> int:
    return max(1, 54 // (max(map(len, labels), default=0) + 5))


def draw_legend(axes: "Axes") -> None:
    handles, labels = axes.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        style: dict[str, Any] = {"loc": "outside lower center", "ncols": _count_legend_columns(entries)}
        axes.figure.legend(entries.values(), entries, fontsize=8, columnspacing=1, handlelength=1.4, **style)


def fit_legend(labels: Collection[str]) -> float:
    """Give what `draw_legend` adds to a panel's height."""
    return 0.18 * math.ceil(len(labels) / _count_legend_columns(labels))


def plot_confusions(audit: Audit, read: Predictions) -> Plot:
    (classes, class_note), (groups, group_note) = choose_classes(read, audit.positive), choose_groups(read)
    names = shorten_distinctly([read.classes[code] for code in classes], 16)
    if class_note:
        class_note += " The others are split into right and wrong, so the diagonal holds only right answers."
    size = (3.7, 3.0) if len(names) < 6 else (4.6, 4.2)
    panels = [
        Panel(
            f"{capitalise(shorten(audit.attribute, 16))} {label}",
            partial(_draw_confusions, matrix=count_confusions(read, group, list(classes)), names=names),
            *size,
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
    columns = [*names, "(others, right)", "(others, wrong)"][: matrix.shape[1]]
    axes.set_xticks(
        range(len(columns)), columns, rotation=30 if few else 60, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(matrix)), [*names, "(others)"][: len(matrix)])
    axes.set(xlabel="predicted", ylabel="true", ylim=down[[-1, 0]])


def _plot_accuracy(audit: Audit, read: Predictions) -> Plot:
    labels, axis, panels = [*label_groups(read), "all"], shorten(audit.attribute, 30), []
    for name in ("accuracy", "balanced_accuracy"):
        title, overall = METRICS[name].title, audit.metrics[name]
        estimates = [*(getattr(group, name) for group in audit.groups.values()), overall]
        panels.append(list_intervals(title, labels, estimates, overall.value, xlim=UNIT, ylabel=axis))
    return Plot(f"Accuracy by {audit.attribute}", panels, "The dashed line is the value over all rows.")


def _plot_misses(audit: Audit, read: Predictions) -> Plot:
    parts = [(group.cases, group.sensitivity) for group in audit.groups.values()]
    counts, rates = zip(*parts, (audit.cases, audit.metrics["sensitivity"]), strict=True)
    names = [*label_groups(read, 18), "all"]
    labels = [f"{name} ({format_missed(cases)})" for name, cases in zip(names, counts, strict=True)]
    shares = [Quantity(value, low, high) for value, high, low in 100 - 100 * split_ends(rates).T]
    scales = {"xlim": (-2, 102), "xlabel": "missed, %", "ylabel": shorten(audit.attribute, 30)}
    groups, note = choose_groups(read)
    points = partial(_draw_operating_points, audit=audit, read=read, groups=groups)
    rule = "the model's decisions" if audit.threshold is None else f"the threshold {audit.threshold:.3g}"
    curves = (
        " Each line shows what other thresholds on the score would give. Where the lines agree and the "
        "marks do not, the threshold is the cause. A lower line means that the scores rank cases worse."
    )
    return Plot(
        f"Missed cases by {audit.attribute}",
        [
            list_intervals("Share of cases missed", labels, shares, shares[-1].value, **scales),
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
    plots = {"overview": plot_overview(audit, read)} | (_plot_by_group(audit, read) if audit.groups else {})
    return {name: plot for name, plot in plots.items() if plot.panels}


def _plot_by_group(audit: Audit, read: Predictions) -> dict[str, Plot]:
    classes, class_note = choose_classes(read, audit.positive)
    groups, group_note = choose_groups(read)
    tall, square = fit_group_labels(read), 2.8 + fit_legend(groups.values())

    def each_class(draw: Callable[..., None], title: str, height: float) -> list[Panel]:
        return [
            Panel(f"{title}: {label}", partial(draw, code=code), height=height)
            for code, label in classes.items()
            if read.classes[code] not in audit.absent_classes
        ]

    ratios = {METRICS[name].title: audit.metrics[name] for name in RATIOS if audit.metrics[name].chance}
    rates = partial(_draw_rates, audit=audit, read=read)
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
            [Panel("", partial(_draw_sources, read=read), width=4.6, height=tall + 0.4)],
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


def _draw_sources(axes: "Axes", read: Predictions) -> None:
    known = read.group >= 0
    source = read.columns.get("source", pd.Series(dtype=str))
    largest = source[source != ""].value_counts().index[:_MOST_SOURCES]
    labels = dict(zip(shorten_distinctly(list(largest)), largest, strict=True))
    parts = {label: known & (source == name).to_numpy() for label, name in labels.items()}
    parts["all rows"] = known
    sizes = {name: np.bincount(read.group[rows], minlength=len(read.groups)) for name, rows in parts.items()}
    lines = _draw_bars(axes, read, sizes, "accuracy")
    for place, (name, rows) in enumerate(parts.items()):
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
        return differences(METRICS[name].title, [*label_groups(shared), "all"], changes)

    def each_class(read: RateReader) -> list[Panel]:
        draw = partial(_draw_rates_of_both, sides={"A": a, "B": b}, read=read)
        return [
            Panel(label, partial(draw, code=code), height=fit_group_labels(shared))
            for code, label in classes.items()
            if comparison.groups
        ]

    defined = {METRICS[name].title: one for name, one in comparison.metrics.items() if one.value is not None}
    leading = ("sensitivity", "specificity") if comparison.positive else ("accuracy", "balanced_accuracy")
    lower, neither = (
        ", ".join(METRICS[name].title for name in comparison.metrics if METRICS[name].better == better)
        for better in ("lower", "neither")
    )
    plots = {
        "overview": Plot(
            f"B minus A by {attribute}",
            [each_group(name) for name in leading],
            "To the right of the line, B does better. A bar that crosses it is a difference within noise.",
        ),
        "differences": Plot(
            "B minus A in every metric",
            [differences("", list(defined), list(defined.values()))],
            f"Lower is better for: {lower}. Neither direction is for: {neither}.",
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
