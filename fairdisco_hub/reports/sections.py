"""An audit, a card, an entry's page and the app's track record are all made of these tables.

A column added here, or a table added to `tabulate_audit`, appears in each of them.
"""

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fairdisco_hub.auditing.findings import count_cases_without_group
from fairdisco_hub.auditing.wording import capitalise, format_percent, name_cases, phrase_group, title_group
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.intervals import wilson
from fairdisco_hub.metrics.registry import METRICS, RATIOS
from fairdisco_hub.records.audit import Audit, Cases, Chance, Change, Estimate, Group
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import Probe
from fairdisco_hub.reports.caveats import SYNTHETIC
from fairdisco_hub.reports.table import Cell, Count, PValue, Quantity, ReportTable
from fairdisco_hub.tables import shown_group

MISS_METRICS = ("sensitivity", "specificity", "positive_auc")
"""The metrics that stand beside the counts of misses, and so in no other table."""
_EQUAL_TREATMENT = (
    "Equal treatment is what a model that treats all groups alike scores here 19 times in 20, and p "
    "is how often it scores as low as this one. A ratio in that range rules no gap out."
)


class Sections(NamedTuple):
    leading: list[ReportTable]
    """Who is missed; or, with no positive class, who is served worst."""
    further: list[ReportTable]


def tabulate_audit(audit: Audit, spread: Mapping[str, float] | None = None) -> Sections:
    """Give all of an audit's tables. `spread` has each metric's standard deviation between seeds."""
    overall = [_tabulate_ratios(audit, spread or {}), _tabulate_other_metrics(audit, spread or {})]
    accuracy, classes = _tabulate_accuracy(audit), _tabulate_classes(audit)
    if audit.positive:
        leading, further = [_tabulate_misses(audit)], [*overall, accuracy, classes]
    else:
        leading, further = [accuracy], [*overall, classes]
    return Sections([table for table in leading if table.rows], [table for table in further if table.rows])


def name_metric(name: str, positive: str | None) -> str:
    """Give a metric's title, in which the positive class's AUC names its class."""
    if name != "positive_auc" or positive is None:
        return METRICS[name].title
    return "Malignancy AUC" if positive == "malignant" else f"AUC for {positive}"


def split_ratios(names: Container[str]) -> tuple[list[str], list[str]]:
    """Part metrics into the ratios between groups and the others. A record may hold one that we lack."""
    known = [name for name in METRICS if name in names]
    return [name for name in known if name in RATIOS], [name for name in known if name not in RATIOS]


def explain_metrics(names: Iterable[str]) -> dict[str, str]:
    return {METRICS[name].title: METRICS[name].meaning for name in names}


def explain_undefined(metrics: Mapping[str, Estimate | Change], names: Iterable[str]) -> list[str]:
    return [
        f"{METRICS[name].title} is n/a: {metrics[name].reason}." for name in names if metrics[name].reason
    ]


def list_misses(cases: Cases, estimates: Mapping[str, Any], positive: str | None) -> dict[str, Cell]:
    """Give one row of any table of misses, by the titles of its columns."""
    return {
        "Missed": Count(cases.missed, cases.positives),
        "Sensitivity": Quantity.of(estimates.get("sensitivity")),
        "False alarms": Count(cases.false_alarms, cases.negatives),
        "Specificity": Quantity.of(estimates.get("specificity")),
        name_metric("positive_auc", positive): Quantity.of(estimates.get("positive_auc")),
    }


def _tabulate_misses(audit: Audit) -> ReportTable:
    rows: list[tuple[str, Cases | None, Mapping[str, Any]]]
    rows = [(title_group(audit, key), group.cases, dict(group)) for key, group in audit.groups.items()]
    if untyped := count_cases_without_group(audit):
        rows.append(("(unknown)", untyped, _estimate_rates(untyped, clustered=bool(audit.patients))))
    rows.append(("(all)", audit.cases, audit.metrics))
    cases = name_cases(str(audit.positive))
    note = f"Sensitivity is the share of {cases} found, and specificity the share of others not flagged."
    if audit.metrics.get("positive_auc", Estimate()).value is not None:
        title = name_metric("positive_auc", audit.positive)
        note += f" {title} is how well the score ranks them at any threshold; 0.5 is a guess."
    if (gap := Quantity.of(audit.metrics.get("sensitivity_gap"))).value is not None:
        note += f" The highest group's sensitivity less the lowest's is {gap.format_value()}"
        note += gap.format_interval(" ({} to {})") + "."
    return ReportTable.from_rows(
        f"Missed {cases} by {audit.attribute}",
        capitalise(audit.attribute),
        [(name, list_misses(counts, rates, audit.positive)) for name, counts, rates in rows if counts],
        note=note,
    ).drop_empty_columns()


def _estimate_rates(cases: Cases, *, clustered: bool) -> dict[str, Estimate]:
    """Work out the rates from counts alone, which give no interval where rows share patients."""
    errors = {
        "sensitivity": (cases.missed, cases.positives),
        "specificity": (cases.false_alarms, cases.negatives),
    }
    rates = {name: Estimate(value=1 - wrong / rows) for name, (wrong, rows) in errors.items() if rows}
    for name, rate in rates.items():
        if not clustered:
            rate.low, rate.high = map(float, wilson(np.array(rate.value), np.array(errors[name][1])))
    return rates


def _tabulate_ratios(audit: Audit, spread: Mapping[str, float]) -> ReportTable:
    names, _ = split_ratios(audit.metrics)
    rows: list[list[Cell]] = []
    for name in names:
        ratio = audit.metrics[name]
        value = Quantity.of(ratio, spread=spread.get(name), remark=_qualify_ratio(audit, name))
        p_value = PValue(ratio.chance.p_value if ratio.chance else None)
        rows.append([METRICS[name].title, value, _show_equal_treatment(ratio.chance), p_value])
    notes = [_EQUAL_TREATMENT] if any(audit.metrics[name].chance for name in names) else []
    notes += explain_undefined(audit.metrics, names)
    header = ["Ratio", "Value", "Equal treatment", "p (one-sided)"]
    table = ReportTable("Ratios between groups", header, rows, "\n".join(notes), explain_metrics(names))
    return table.drop_empty_columns()


def _qualify_ratio(audit: Audit, name: str) -> str:
    ratio = audit.metrics[name]
    lacking = [phrase_group(audit, key) for key in audit.left_out.get(str(audit.positive), [])]
    if name == "eom" and lacking and ratio.value is not None and audit.positive not in audit.absent_classes:
        return f"without {audit.positive} in {listing(lacking, 2)}"
    return "" if ratio.perfect is None else f"(no errors: {ratio.perfect:.3f})"


def _show_equal_treatment(chance: Chance | None) -> Cell:
    if chance and chance.floor is None:
        return Quantity(chance.low, remark=f"to {chance.high:.3f}")
    return Quantity(chance.floor, remark="or more") if chance else Quantity()


def _tabulate_other_metrics(audit: Audit, spread: Mapping[str, float]) -> ReportTable:
    _, others = split_ratios(audit.metrics)
    names = [name for name in others if name not in MISS_METRICS]
    return ReportTable(
        "Other metrics",
        ["Metric", "Value"],
        [[METRICS[name].title, Quantity.of(audit.metrics[name], spread=spread.get(name))] for name in names],
        "\n".join(explain_undefined(audit.metrics, others)),
        explain_metrics(names),
        explained_in_text=False,
    )


def _tabulate_accuracy(audit: Audit) -> ReportTable:
    names = [name for name in Group.model_fields if name in METRICS and name not in MISS_METRICS]

    def list_cells(n: int, estimates: Mapping[str, Any]) -> dict[str, Cell]:
        return {"Rows": n, **{METRICS[name].title: Quantity.of(estimates.get(name)) for name in names}}

    rows = [(title_group(audit, key), list_cells(one.n, dict(one))) for key, one in audit.groups.items()]
    rows.append(("(all)", list_cells(audit.n, audit.metrics)))
    title, note = "Accuracy", "Plain accuracy also depends on each group's mix of classes."
    if audit.metrics.get("calibration_error", Estimate()).value is not None:
        title += " and calibration"
        note += " Noise alone raises a small group's calibration error, so read its interval."
    title += f" by {audit.attribute}"
    return ReportTable.from_rows(title, capitalise(audit.attribute), rows, note=note).drop_empty_columns()


def _tabulate_classes(audit: Audit) -> ReportTable:
    rows: list[list[Cell]] = [
        [
            label,
            title_group(audit, key),
            group.support.get(label, 0),
            Quantity.of(group.recall.get(label)),
            Quantity.of(group.precision.get(label)),
        ]
        for label in audit.classes
        for key, group in audit.groups.items()
    ]
    header = ["Class", capitalise(audit.attribute), "Rows", "Recall", "Precision"]
    note = "A cell of a few rows says very little."
    return ReportTable("Recall and precision of each class", header, rows, note, folded=True)


def tabulate_probe(probe: Probe | None, attribute: str) -> list[ReportTable]:
    """Give the probe's table, where there is a probe."""
    if not probe or probe.linear is None:
        return []
    kinds = {"Linear": probe.linear, "Non-linear": probe.nonlinear}
    table = ReportTable(
        f"Can {attribute} be read from the features?",
        ["Probe", "Balanced accuracy", "Chance"],
        [[kind, Quantity(value), Quantity(probe.chance)] for kind, value in kinds.items()],
        "A fresh classifier reads the model's features, within each class.",
    )
    return [table]


def describe_operating_point(point: OperatingPoint) -> str:
    sure = f" with {format_percent(point.confidence)} confidence" if point.confidence else ""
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


def tabulate_operating_point(point: OperatingPoint) -> ReportTable:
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
    notes = ["The threshold was fitted to these images, so new ones may fare worse."]
    if any(data.synthetic for data in point.chosen_on):
        notes.append(SYNTHETIC)
    return ReportTable.from_rows(
        "",
        "Validation images",
        [(name, list_misses(found, dict(found), point.positive)) for name, found in rows.items()],
        note=" ".join([*notes, *point.notes]),
    ).drop_empty_columns()
