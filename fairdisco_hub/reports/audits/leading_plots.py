"""The plots that an audit leads with: who is missed, and at what cost in false alarms."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.wording import TITLES, missed
from fairdisco_hub.metrics.scores import roc_curve
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.reports.audits.labels import short
from fairdisco_hub.reports.audits.panels import (
    MARKERS,
    Panel,
    Plot,
    colour,
    group_labels,
    height_of_rows,
    interval_rows,
    legend,
    legend_height,
    reference_line,
    shown_groups,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def overview(audit: Audit, coded: Coded) -> Plot:
    height = height_of_rows(len(audit.groups) + 1)
    if audit.positive is None or not (audit.cases and audit.cases.positives):
        return Plot(
            f"Accuracy by {audit.attribute}",
            [
                Panel(TITLES[name], partial(_each_group, audit=audit, coded=coded, name=name), 4.2, height)
                for name in ("accuracy", "balanced_accuracy")
            ],
            "The dashed line is the figure over all rows.",
        )
    groups, note = shown_groups(coded)
    rule = "the model's decisions" if audit.threshold is None else f"the threshold {audit.threshold:.3g}"
    curves = (
        " Each line shows what other thresholds on the score would give. Where the lines agree and the "
        "marks do not, the threshold is the cause. A lower line means that the scores rank cases worse."
    )
    return Plot(
        f"Missed cases by {audit.attribute}",
        [
            Panel("Share of cases missed", partial(_missed, audit=audit, coded=coded), 4.6, height),
            Panel(
                "Sensitivity against specificity",
                partial(_operating_points, audit=audit, coded=coded, groups=groups),
                4.2,
                3.4 + legend_height(list(groups.values())),
            ),
        ],
        f"The dashed line is the share missed over all rows. The large marks are the operating point: {rule}."
        + curves * (coded.probabilities is not None)
        + note,
    )


def _each_group(axes: "Axes", audit: Audit, coded: Coded, name: str) -> None:
    figures = [*(getattr(group, name) for group in audit.groups.values()), audit.metrics[name]]
    interval_rows(axes, [*group_labels(coded), "all"], figures)
    reference_line(axes, audit.metrics[name].value or 0)
    axes.set(xlim=(-0.02, 1.02), ylabel=short(audit.attribute, 30))


def _complement(rate: Estimate | None) -> Estimate | None:
    if rate is None or rate.value is None or rate.low is None or rate.high is None:
        return None
    return Estimate(value=100 - 100 * rate.value, low=100 - 100 * rate.high, high=100 - 100 * rate.low)


def _missed(axes: "Axes", audit: Audit, coded: Coded) -> None:
    groups = audit.groups.values()
    counts = [*(group.cases for group in groups), audit.cases]
    labels = [
        f"{name} ({missed(one)})" for name, one in zip([*group_labels(coded, 18), "all"], counts, strict=True)
    ]
    shares = [
        *(_complement(group.sensitivity) for group in groups),
        _complement(audit.metrics["sensitivity"]),
    ]
    interval_rows(axes, labels, shares)
    reference_line(axes, 100 - 100 * (audit.metrics["sensitivity"].value or 0))
    axes.set(xlim=(-2, 102), xlabel="missed, %", ylabel=short(audit.attribute, 30))


def _operating_points(axes: "Axes", audit: Audit, coded: Coded, groups: dict[int, str]) -> None:
    code = coded.classes.index(str(audit.positive))
    parts = [
        (label, coded.group == group, (one := audit.groups[coded.groups[group]]).sensitivity, one.specificity)
        for group, label in groups.items()
    ] or [("all", np.ones(audit.n, bool), audit.metrics["sensitivity"], audit.metrics["specificity"])]
    for place, (label, rows, found, cleared) in enumerate(parts):
        if not (found and cleared) or found.value is None or cleared.value is None:
            continue
        if coded.probabilities is not None:
            false, true = roc_curve(coded.label[rows] == code, coded.ranking[rows, code])
            axes.plot(1 - false, true, color=colour(place), linewidth=1, alpha=0.7)
        (x, *across), (y, *up) = np.array([[one.value, one.low, one.high] for one in (cleared, found)], float)
        axes.plot([*across, np.nan, x, x], [y, y, np.nan, *up], color=colour(place), linewidth=0.7)
        axes.plot(x, y, MARKERS[place], color=colour(place), mec="white", ms=8, zorder=3, label=label)
    axes.set(xlabel="specificity", ylabel="sensitivity", xlim=(1.02, -0.02), ylim=(-0.02, 1.02))
    legend(axes)
