"""Figures and anyone's text as Markdown, for a card or a board."""

import re
from dataclasses import dataclass

from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.pages import fraction

METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "auc": "Macro AUC",
    "worst_group_accuracy": "Worst group's accuracy",
    "pqd": "PQD",
    "dpm": "DPM",
    "eom": "EOM",
}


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
