"""An audit as plain tables and one small plot, for a card or a page.

The plot comes from a template, so that it is the same bytes on every machine.
"""

import re
from dataclasses import dataclass

from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.records.result import Probe
from fairdisco_hub.reports.pages import COLOURS, fraction, render

METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "auc": "AUC",
    "worst_group_accuracy": "Worst group's accuracy",
    "pqd": "PQD",
    "dpm": "DPM",
    "eom": "EOM",
}
RATIOS = ("pqd", "dpm", "eom")
# Past this, a table of classes by groups is no longer read; the record has every cell.
MOST_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class TitledTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def markdown_text(text: object) -> str:
    """Anyone's text as one line of Markdown that shows it as it is."""
    line = re.sub(r"([\\`*\[\]|~$#]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(table: TitledTable) -> str:
    lines = [map(markdown_text, table.header), ["---"] * len(table.header)]
    lines += [map(markdown_text, row) for row in table.rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def span(low: float | None, high: float | None, digits: int = 3) -> str:
    return "" if low is None or high is None else f"{low:.{digits}f} to {high:.{digits}f}"


def with_span(estimate: Estimate | None, digits: int = 3) -> str:
    if estimate is None or estimate.value is None:
        return "n/a"
    interval = span(estimate.low, estimate.high, digits)
    return fraction(estimate.value, digits) + (f" ({interval})" if interval else "")


def audit_tables(audit: Audit, probe: Probe | None, spread: dict[str, float]) -> list[TitledTable]:
    """`spread` is each metric's standard deviation between seeds; empty for one seed."""
    tables = [_overall(audit, spread), _by_group(audit)]
    if len(audit.classes) <= MOST_CLASSES_SHOWN:
        tables.append(_cells(audit))
    if probe and probe.linear is not None:
        tables.append(
            TitledTable(
                f"Can {audit.attribute} be read from the features?",
                ["Linear probe", "Non-linear probe", "Chance"],
                [[fraction(probe.linear), fraction(probe.nonlinear), fraction(probe.chance)]],
                "Balanced accuracy of a fresh classifier on the representation z, within each class.",
            )
        )
    return tables


def _overall(audit: Audit, spread: dict[str, float]) -> TitledTable:
    rows, notes = [], []
    for metric, title in METRICS.items():
        estimate = audit.metrics.get(metric, Estimate())
        chance = estimate.chance
        seeds = [fraction(spread.get(metric))] if spread else []
        rows.append([title, with_span(estimate), *seeds, span(chance.low, chance.high) if chance else ""])
        if estimate.value is None and estimate.reason:
            notes.append(f"{title} is undefined: {estimate.reason.rstrip('.')}.")
        if estimate.perfect is not None:
            notes.append(
                f"A classifier with no errors would score a {title} of {fraction(estimate.perfect)}."
            )
    meaning = (
        "PQD, DPM and EOM divide the lowest group's accuracy, prediction rates and recalls by the highest's. "
        "The chance range is what equal treatment would score on this test set: a ratio inside it is "
        "no evidence of a gap, and does not rule one out."
    )
    header = ["Metric", "Value (95% interval)", *(["SD between seeds"] if spread else []), "Chance range"]
    return TitledTable("Overall", header, rows, " ".join([meaning, *notes]))


def _by_group(audit: Audit) -> TitledTable:
    header = [audit.attribute.capitalize(), "Images", "Accuracy", "Balanced accuracy"]
    if audit.positive:
        header += [f"Sensitivity for {audit.positive}", "Specificity"]
    rows = []
    for name, group in audit.groups.items():
        estimates = [group.accuracy, group.balanced_accuracy, group.sensitivity, group.specificity]
        rows.append([name, f"{group.n:,}", *map(with_span, estimates)][: len(header)])
    return TitledTable(f"By {audit.attribute}", header, rows, "95% intervals are in brackets.")


def _cells(audit: Audit) -> TitledTable:
    rows = [
        [
            name,
            *(f"{with_span(group.recall.get(c), 2)}, n={group.support.get(c, 0):,}" for c in audit.classes),
        ]
        for name, group in audit.groups.items()
    ]
    header = [audit.attribute.capitalize(), *audit.classes]
    return TitledTable(
        "Recall and size of each cell", header, rows, "A cell of a few images says very little."
    )


def results_plot(audit: Audit, caveats: list[str]) -> str:
    """An SVG of each group's figures and the three ratios, with intervals and the chance range."""
    panels = {
        f"Accuracy by {audit.attribute}": {name: group.accuracy for name, group in audit.groups.items()}
    }
    if audit.positive:
        panels[f"Sensitivity for {audit.positive}"] = {
            name: group.sensitivity or Estimate() for name, group in audit.groups.items()
        }
    panels["Ratios; grey is the chance range"] = {METRICS[name]: audit.metrics[name] for name in RATIOS}
    lines = [sentence for caveat in caveats for sentence in re.split(r"(?<=\.) ", caveat)]
    return render(
        "cards/results.svg", panels=panels, colours=COLOURS, footnotes=["Lines are 95% intervals.", *lines]
    )
