"""Each group's confusion matrix."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.wording import heading
from fairdisco_hub.metrics.counts import divide
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.reports.audits.labels import distinct, short
from fairdisco_hub.reports.audits.panels import Panel, Plot, shown_classes, shown_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def confusion_plot(audit: Audit, coded: Coded) -> Plot:
    (classes, class_note), (groups, group_note) = shown_classes(coded, audit.positive), shown_groups(coded)
    names = distinct([coded.classes[code] for code in classes], 16)
    if class_note:
        class_note += " The others are split into right and wrong, so the diagonal holds only right answers."
    size = (3.7, 3.0) if len(names) < 6 else (4.6, 4.2)
    panels = [
        Panel(
            f"{heading(short(audit.attribute, 16))} {label}",
            partial(_draw, matrix=confusion_matrix(coded, group, list(classes)), names=names),
            *size,
        )
        for group, label in groups.items()
    ]
    return Plot(
        "Confusion matrices",
        panels,
        f"Counts, shaded by their share of the true class.{class_note}{group_note}",
    )


def confusion_matrix(coded: Coded, group: int, classes: list[int]) -> np.ndarray:
    """[true, predicted]. Classes that are not shown share a row, and two columns: right, and wrong."""
    shown, others = len(classes), int(len(classes) < len(coded.classes))
    place = np.full(len(coded.classes), shown)
    place[classes] = range(shown)
    rows = coded.group == group
    true, predicted = place[coded.label[rows]], place[coded.prediction[rows]]
    predicted += (predicted == shown) & ~coded.correct[rows]
    matrix = np.zeros((shown + others, shown + 2 * others), np.int64)
    np.add.at(matrix, (true, predicted), 1)
    return matrix


def _draw(axes: "Axes", matrix: np.ndarray, names: list[str]) -> None:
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
