"""An audit's and a comparison's figures as DataFrames of plain numbers. What is undefined is NaN."""

from typing import Any

import pandas as pd
from pydantic import BaseModel

from fairdisco_hub.errors import unknown
from fairdisco_hub.records.audit import Audit, Cases, Change, Comparison, Estimate, PairedMisses

_ESTIMATE = ("value", "low", "high")
_CHANGE = ("a", "b", "value", "low", "high", "p_value")


def audit_frame(audit: Audit, table: str) -> pd.DataFrame:
    if table == "metrics":
        rows = {
            name: _numbers(one, _ESTIMATE)
            | _numbers(one.chance or one, ("p_value",))
            | {"reason": one.reason}
            for name, one in audit.metrics.items()
        }
        return _frame(rows, "metric")
    if table == "groups":
        return _frame({name: _flat(dict(group)) for name, group in audit.groups.items()}, "group")
    if table == "classes":
        cells = [
            {"class": label, "group": name, "n": group.support[label]}
            | _flat({"recall": group.recall[label], "precision": group.precision[label]})
            for label in audit.classes
            for name, group in audit.groups.items()
        ]
        return pd.DataFrame(cells, columns=None if cells else ["class", "group"]).set_index(
            ["class", "group"]
        )
    raise unknown("table", table, ("metrics", "groups", "classes"))


def comparison_frame(comparison: Comparison, table: str) -> pd.DataFrame:
    if table == "metrics":
        rows = {
            name: _numbers(one, _CHANGE) | {"reason": one.reason} for name, one in comparison.metrics.items()
        }
        return _frame(rows, "metric")
    if table == "groups":
        return _frame({name: _flat(dict(group)) for name, group in comparison.groups.items()}, "group")
    raise unknown("table", table, ("metrics", "groups"))


def _frame(rows: dict[str, dict[str, Any]], index: str) -> pd.DataFrame:
    return pd.DataFrame(rows.values(), index=pd.Index(rows, name=index))


def _numbers(figure: BaseModel, fields: tuple[str, ...]) -> dict[str, Any]:
    return {field: float("nan") if (one := getattr(figure, field)) is None else one for field in fields}


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    """The counts, then columns such as `accuracy`, `accuracy_low` and `accuracy_high`."""
    counts: dict[str, int] = {}
    figures: dict[str, Any] = {}
    for name, item in fields.items():
        if isinstance(item, int):
            counts[name] = item
        elif isinstance(item, Cases):
            counts |= dict(item)
        elif isinstance(item, PairedMisses):
            counts |= {part if part == "positives" else f"missed_{part}": one for part, one in item}
        elif isinstance(item, Estimate | Change):
            numbers = _numbers(item, _ESTIMATE if isinstance(item, Estimate) else _CHANGE)
            figures |= {name if part == "value" else f"{name}_{part}": one for part, one in numbers.items()}
    return counts | figures
