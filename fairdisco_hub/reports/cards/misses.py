"""Who is missed, for a card: in an audit, which may be older than its counts, and at an operating point."""

from dataclasses import dataclass

import numpy as np

from fairdisco_hub.auditing.missed import cases_without_group
from fairdisco_hub.auditing.wording import cases_of, group_title, heading, missed, percent
from fairdisco_hub.metrics.cells import wilson
from fairdisco_hub.records.audit import Audit, Cases, Estimate, Group
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.reports.cards.figures import TitledTable, with_span
from fairdisco_hub.tables import shown_group

_RATES = ["Missed", "Sensitivity", "Specificity"]


@dataclass(frozen=True)
class Misses:
    name: str
    cases: Cases
    sensitivity: Estimate
    specificity: Estimate

    @property
    def cells(self) -> list[str]:
        return [self.name, missed(self.cases), with_span(self.sensitivity), with_span(self.specificity)]


def misses_of(audit: Audit) -> list[Misses]:
    """All rows first, then each group. Empty without a positive class."""
    if not audit.positive:
        return []
    groups = [_of_group(audit, key, group) for key, group in audit.groups.items()]
    if audit.cases:
        rates = (audit.metrics.get(name, Estimate()) for name in ("sensitivity", "specificity"))
        return [Misses("All", audit.cases, *rates), *groups]
    # An early record has rates by group alone, whose counts add up.
    total = Cases(**{name: sum(getattr(row.cases, name) for row in groups) for name in Cases.model_fields})
    name = f"All with a known {audit.attribute}" if audit.unknown_group else "All"
    sensitivity = _share_right(audit, total.missed, total.positives)
    return [
        Misses(name, total, sensitivity, _share_right(audit, total.false_alarms, total.negatives)),
        *groups,
    ]


def _share_right(audit: Audit, wrong: int, rows: int) -> Estimate:
    """Counts give no interval where rows share patients."""
    if not rows or audit.patients:
        return Estimate(value=1 - wrong / rows if rows else None)
    low, high = wilson(np.array([1 - wrong / rows]), np.array([rows]))
    return Estimate(value=1 - wrong / rows, low=float(low[0]), high=float(high[0]))


def _of_group(audit: Audit, key: str, group: Group) -> Misses:
    sensitivity, specificity = group.sensitivity or Estimate(), group.specificity or Estimate()
    positives = group.support.get(audit.positive or "", 0)
    cases = group.cases or Cases(
        positives=positives,
        missed=round(positives * (1 - (sensitivity.value or 0))),
        negatives=group.n - positives,
        false_alarms=round((group.n - positives) * (1 - (specificity.value or 0))),
    )
    return Misses(group_title(audit, key), cases, sensitivity, specificity)


def headline(audit: Audit, dataset: str) -> str | None:
    rows = misses_of(audit)
    if not (audit.positive and rows[0].cases.positives):
        return None
    rates = {"sensitivity": rows[0].sensitivity.value, "specificity": rows[0].specificity.value}
    shares = ", ".join(f"{name} {percent(rate)}" for name, rate in rates.items() if rate is not None)
    cases = f"{missed(rows[0].cases)} {cases_of(audit.positive)}"
    if (area := audit.metrics.get("positive_auc")) and area.value is not None:
        shares += f", AUC {area.value:.2f}"
    rule = "" if audit.threshold is None else f" at the threshold {audit.threshold:.3g}"
    return f"On the test images of {dataset}, it missed {cases}{rule} ({shares})."


def misses_table(audit: Audit) -> TitledTable:
    note = (
        "Sensitivity is the share of these cases that it finds, and specificity the share of the others that "
        "it does not flag. 95% intervals are in brackets."
    )
    gap = audit.metrics.get("sensitivity_gap")
    if gap and gap.value is not None:
        note += f" The highest group's sensitivity less the lowest's is {with_span(gap)}."
    rows = [row.cells for row in misses_of(audit)]
    if untyped := cases_without_group(audit):
        sensitivity = _share_right(audit, untyped.missed, untyped.positives)
        specificity = _share_right(audit, untyped.false_alarms, untyped.negatives)
        rows.append(Misses("Unknown", untyped, sensitivity, specificity).cells)
    return TitledTable(
        f"Missed {cases_of(audit.positive or '')}", [heading(audit.attribute), *_RATES], rows, note
    )


def operating_point_summary(point: OperatingPoint) -> str:
    sure = f" with {percent(point.confidence)} confidence" if point.confidence else ""
    text = (
        f"A photograph counts as {point.positive} when that probability is {point.threshold:.4g} or more. "
        f"This was chosen for a sensitivity of {point.target_sensitivity:g}{sure}"
        f"{' in every group' if point.every_group else ''}, on validation images of "
        f"{' and '.join(data.name for data in point.chosen_on)}."
    )
    before, after = point.most_probable.specificity.value, point.at_threshold.specificity.value
    if before is None or after is None:
        return text
    if after >= before:
        return f"{text} It costs no specificity there: {after:.3f}, against {before:.3f} without it."
    return f"{text} It costs {before - after:.3f} in specificity there, from {before:.3f} to {after:.3f}."


def operating_point_table(point: OperatingPoint) -> TitledTable:
    rows = {
        "All, by the most probable class": point.most_probable,
        "All, at the threshold": point.at_threshold,
    }
    for data in point.chosen_on:
        where = f"{data.name}, " if len(point.chosen_on) > 1 else ""
        if where:
            rows[f"{where}at the threshold"] = data.overall
        for key, found in data.groups.items():
            rows[f"{where}{shown_group(key, data.scale)}, at the threshold"] = found
    note = "The threshold was fitted to these images, so new ones may fare worse."
    if any(data.synthetic for data in point.chosen_on):
        note += " Synthetic data: these figures say nothing about real skin."
    cells = [Misses(name, found, found.sensitivity, found.specificity).cells for name, found in rows.items()]
    return TitledTable(
        "Operating point", ["Validation images", *_RATES], cells, " ".join([note, *point.notes])
    )
