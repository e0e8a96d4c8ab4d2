"""An audit, a card, an entry's page and the app's track record are all made of these tables.

A column added here, or a table added to `tabulate_audit`, appears in each of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairdisco_hub.auditing.findings import count_cases_without_diagnosis, count_cases_without_group
from fairdisco_hub.auditing.wording import (
    capitalise,
    find_banding,
    format_p,
    format_percent,
    name_cases,
    phrase_group,
    title_group,
)
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.intervals import wilson
from fairdisco_hub.metrics.registry import METRICS, RATIOS
from fairdisco_hub.records.audit import Audit, Cases, Chance, Change, Comparison, Diagnosis, Estimate, Group
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import Probe
from fairdisco_hub.reports.caveats import SYNTHETIC, describe_precancerous, explain_group_titles
from fairdisco_hub.reports.table import Cell, Count, PValue, Quantity, ReportTable
from fairdisco_hub.tables import shown_group
from fairdisco_hub.tables.diagnoses import MELANOMA

MISS_METRICS = ("sensitivity", "specificity", "positive_auc")
"""The metrics that stand beside the counts of misses, and so in no other table."""
WITHOUT_PRECANCEROUS = "without actinic keratoses"
MISSED_MELANOMAS = "Missed melanomas"
NO_ANSWER = "No answer"
_EXPECTED = "Its mix predicts"
_MOST_ROWS_OPEN = 12
_MOST_COLUMNS = 6
_EQUAL_TREATMENT = (
    "Equal treatment is what a model that treats all groups alike scores here 19 times in 20, and p "
    "is how often it scores as low as this one. A ratio in that range rules no gap out."
)


class Sections(NamedTuple):
    leading: list[ReportTable]
    """Who is missed; or, with no positive class, who is served worst."""
    by_diagnosis: list[ReportTable]
    """Each diagnosis's misses by band, and its false alarms."""
    further: list[ReportTable]


def tabulate_audit(audit: Audit, spread: Mapping[str, float] | None = None) -> Sections:
    """Give all of an audit's tables. `spread` has each metric's standard deviation between seeds."""
    overall = [_tabulate_ratios(audit, spread or {}), _tabulate_other_metrics(audit, spread or {})]
    accuracy, classes = _tabulate_accuracy(audit), _tabulate_classes(audit)
    if audit.positive:
        leading = [_tabulate_gate(audit), tabulate_misses(audit), _tabulate_diagnoses(audit)]
        leading += [_tabulate_unanswered(audit), _tabulate_predictive_values(audit)]
        by_diagnosis = [_tabulate_diagnoses_by_band(audit), _tabulate_false_alarms(audit)]
        parts = leading, by_diagnosis, [*overall, *([accuracy] if audit.groups else []), classes]
    else:
        parts = [accuracy, _tabulate_unanswered(audit)], [], [*overall, classes]
    return Sections(*([table for table in part if table.rows] for part in parts))


def title_by_group(title: str, measured: Audit | Comparison) -> str:
    return f"{title} by {measured.attribute}" if measured.groups else title


def title_corner(measured: Audit | Comparison) -> str:
    """Title the column that names the groups."""
    return capitalise(measured.attribute) if measured.groups else ""


def find_missable(audit: Audit) -> dict[str, Diagnosis]:
    """Find the diagnoses that have a positive case, melanoma first."""
    return {name: kind for name, kind in audit.diagnoses.items() if kind.cases.positives}


def count_missed(cases: Cases) -> Count:
    return Count(cases.missed, cases.positives)


def list_telling_misses(audit: Audit) -> dict[str, Cell]:
    """Give the counts that one total of misses would hide, for a table with a row for each model."""
    cells: dict[str, Cell] = {}
    if melanoma := find_missable(audit).get(MELANOMA):
        cells[MISSED_MELANOMAS] = count_missed(melanoma.cases)
    if rest := audit.without_precancerous:
        cells[f"Missed, {WITHOUT_PRECANCEROUS}"] = count_missed(rest.cases)
    if audit.unanswered and audit.unanswered.rows:
        cells[NO_ANSWER] = Count(audit.unanswered.rows, audit.n)
    return cells


def name_metric(name: str, positive: str | None) -> str:
    """Give a metric's title, in which the positive class's AUC names its class."""
    if name != "positive_auc" or positive is None:
        return METRICS[name].title
    return "Malignancy AUC" if positive == "malignant" else f"AUC for {positive}"


def split_ratios(measured: Audit | Comparison) -> tuple[list[str], list[str]]:
    """Part metrics into the ratios between groups and the others. A record may hold one that we lack.

    Predictive values are in neither, and with no groups nor is what is undefined for lack of them.
    """
    known = [name for name, one in METRICS.items() if name in measured.metrics and not one.needs_prevalence]
    if not measured.groups:
        known = [
            name for name in known if name in Group.model_fields or measured.metrics[name].value is not None
        ]
    return [name for name in known if name in RATIOS], [name for name in known if name not in RATIOS]


def list_predictive_values(measured: Audit | Comparison) -> tuple[str, list[str]]:
    """Title the metrics that hold at the user's prevalence, and name them. Without one there are none."""
    if measured.prevalence is None:
        return "", []
    names = [name for name, metric in METRICS.items() if metric.needs_prevalence and name in measured.metrics]
    return f"Predictive values at a prevalence of {100 * measured.prevalence:g}%", names


def explain_metrics(names: Iterable[str]) -> dict[str, str]:
    return {METRICS[name].title: METRICS[name].meaning for name in names}


def explain_undefined(metrics: Mapping[str, Estimate | Change], names: Iterable[str]) -> list[str]:
    titles = defaultdict(list)
    for name in names:
        titles[metrics[name].reason].append(METRICS[name].title)
    return [
        f"{listing(some, len(some))} {'is' if len(some) == 1 else 'are'} n/a: {reason}."
        for reason, some in titles.items()
        if reason
    ]


def list_misses(cases: Cases, estimates: Mapping[str, Any], positive: str | None) -> dict[str, Cell]:
    """Give one row of any table of misses, by the titles of its columns."""
    is_group = "expected_sensitivity" in estimates
    return {
        "Missed": count_missed(cases),
        "Sensitivity": Quantity.of(estimates.get("sensitivity")),
        **({_EXPECTED: Quantity(estimates["expected_sensitivity"])} if is_group else {}),
        "False alarms": Count(cases.false_alarms, cases.negatives),
        "Specificity": Quantity.of(estimates.get("specificity")),
        name_metric("positive_auc", positive): Quantity.of(estimates.get("positive_auc")),
    }


def tabulate_misses(audit: Audit) -> ReportTable:
    rows: list[tuple[str, Cases | None, Mapping[str, Any]]]
    rows = [(title_group(audit, key), group.cases, dict(group)) for key, group in audit.groups.items()]
    if untyped := count_cases_without_group(audit):
        rows.append(("(unknown)", untyped, _estimate_rates(untyped, clustered=bool(audit.patients))))
    rows.append(("(all)", audit.cases, audit.metrics))
    if rest := audit.without_precancerous:
        rows.append((f"(all, {WITHOUT_PRECANCEROUS})", rest.cases, dict(rest)))
    return ReportTable.from_rows(
        title_by_group(f"Missed {name_cases(str(audit.positive))}", audit),
        title_corner(audit),
        [(name, list_misses(counts, rates, audit.positive)) for name, counts, rates in rows if counts],
        note="\n".join(_explain_misses(audit)),
    ).drop_empty_columns()


def _explain_misses(audit: Audit) -> Iterator[str]:
    """Give the note's lines. A card says each only once, so a line has either definitions or figures."""
    cases = name_cases(str(audit.positive))
    terms = f"Sensitivity is the share of {cases} found, and specificity the share of others not flagged."
    if audit.metrics.get("positive_auc", Estimate()).value is not None:
        title = name_metric("positive_auc", audit.positive)
        terms += f" {title} is how well the score ranks them at any threshold; 0.5 is a guess."
    yield terms
    if any(group.expected_sensitivity is not None for group in audit.groups.values()):
        yield f"“{_EXPECTED}” is the sensitivity if each diagnosis were found as often as in all groups."
    if (gap := audit.metrics.get("sensitivity_gap", Estimate())).value is not None:
        size = Quantity.of(gap)
        text = f"The highest group's sensitivity less the lowest's is {size.format_value()}"
        text += size.format_interval(" ({} to {})") + "."
        if gap.p_value is not None and gap.adjusted_p_value is not None:
            text += f" The test of no gap gives {format_p(gap.p_value)} over all cases, and "
            text += f"{format_p(gap.adjusted_p_value)} within each diagnosis."
        yield text


def _list_diagnoses(audit: Audit) -> Iterator[tuple[str, Cases, Mapping[str, Any]]]:
    for name, kind in audit.diagnoses.items():
        yield name, kind.cases, dict(kind)
    if audit.diagnoses and (rest := count_cases_without_diagnosis(audit)):
        yield "(unknown)", rest, _estimate_rates(rest, clustered=bool(audit.patients))


def _tabulate_diagnoses(audit: Audit) -> ReportTable:
    rows: list[list[Cell]] = [
        [name, count_missed(cases), Quantity.of(rates["sensitivity"])]
        for name, cases, rates in _list_diagnoses(audit)
        if cases.positives
    ]
    title, header = (
        f"Missed {name_cases(str(audit.positive))} by diagnosis",
        ["Diagnosis", "Missed", "Sensitivity"],
    )
    return ReportTable(title, header, rows, " ".join(describe_precancerous(audit)))


def _tabulate_false_alarms(audit: Audit) -> ReportTable:
    rows: list[list[Cell]] = [
        [name, Count(cases.false_alarms, cases.negatives), Quantity.of(rates["specificity"])]
        for name, cases, rates in _list_diagnoses(audit)
        if cases.negatives
    ]
    header = ["Diagnosis", "False alarms", "Specificity"]
    return ReportTable("False alarms by diagnosis", header, rows, folded=len(rows) > _MOST_ROWS_OPEN)


def tabulate_by_band(
    measured: Audit | Comparison, title: str, cells: Mapping[str, Mapping[str, Cell]], note: str = ""
) -> ReportTable:
    """Set cells, given by diagnosis and then by band, with a row for each band that has any."""
    banding = find_banding(measured)
    bands = dict.fromkeys([*banding.bands, *map(banding.band_of, measured.groups)])
    shown = {name: by_band for name, by_band in list(cells.items())[:_MOST_COLUMNS] if by_band}
    rows = [
        [banding.heading(band), *(by_band.get(band, Count(0, 0)) for by_band in shown.values())]
        for band in bands
        if any(band in by_band for by_band in shown.values())
    ]
    if len(cells) > _MOST_COLUMNS:
        note += f" These are the first {_MOST_COLUMNS} of {len(cells)} diagnoses; the JSON has all."
    header = [title_corner(measured), *map(capitalise, shown)]
    return ReportTable(f"{title} by diagnosis and {measured.attribute}", header, rows, note.strip())


def _tabulate_diagnoses_by_band(audit: Audit) -> ReportTable:
    cells = {
        name: {band: count_missed(part.cases) for band, part in kind.bands.items()}
        for name, kind in find_missable(audit).items()
    }
    return tabulate_by_band(audit, "Missed cases", cells)


def _tabulate_unanswered(audit: Audit) -> ReportTable:
    if not (audit.unanswered and audit.unanswered.rows):
        return ReportTable("", [], [])

    def count(part: Audit | Group) -> np.ndarray:
        """Give [unanswered, all] for the rows, and for the positive cases."""
        rows, positives = (part.unanswered.rows, part.unanswered.positives) if part.unanswered else (0, 0)
        return np.array([[rows, part.n], [positives, part.cases.positives if part.cases else 0]])

    banding = find_banding(audit)
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 2), int))
    for key, group in audit.groups.items():
        counts[banding.heading(banding.band_of(key))] += count(group)
    if audit.groups and audit.unknown_group:
        counts["(unknown)"] = (count(audit) - sum(counts.values())).clip(0)  # Seeds' means are rounded.
    counts["(all)"] = count(audit)
    titles = ["Rows", *([capitalise(name_cases(audit.positive))] if audit.positive else [])]
    return ReportTable(
        title_by_group(NO_ANSWER, audit),
        [title_corner(audit), *titles],
        [[name, *(Count(*pair) for pair in pairs.tolist()[: len(titles)])] for name, pairs in counts.items()],
        "These rows stay in every figure. Each is scored by the probabilities that the model withheld, and "
        f"as wrong where there are none. Of the {audit.unanswered.rows:,}, that makes "
        f"{audit.unanswered.wrong:,} wrong.",
    )


def describe_unanswered(audit: Audit) -> list[str]:
    """Say how many rows got no answer, where a table has no room for them."""
    if not (audit.unanswered and audit.unanswered.rows and audit.cases):
        return []
    return [
        f"It gives no answer for {audit.unanswered.rows:,} of the {audit.n:,} photographs, and so for "
        f"{audit.unanswered.positives:,} of the {name_cases(str(audit.positive))}. They count by the "
        "probabilities that it withheld."
    ]


def _tabulate_gate(audit: Audit) -> ReportTable:
    if (gate := audit.gate) is None:
        return ReportTable("", [], [])
    banding = find_banding(audit)
    bounds = [
        *((banding.heading(band), bound) for band, bound in gate.bands.items()),
        ("(all)", gate.overall),
    ]
    return ReportTable(
        f"A minimum sensitivity of {gate.min_sensitivity:g}: {'met' if gate.passed else 'not met'}",
        [title_corner(audit), "Missed", "Lower bound", "Reaches it"],
        [
            [name, Count(one.missed, one.positives), Quantity(one.low), "yes" if one.passed else "no"]
            for name, one in bounds
        ],
        "The bound is the lower end of the sensitivity's exact 95% interval. Every row must reach it."
        + (" The model trained on some of these rows, so it cannot pass." if gate.contaminated else ""),
    )


def _tabulate_predictive_values(audit: Audit) -> ReportTable:
    title, names = list_predictive_values(audit)
    return _tabulate_metrics(audit, title, names, {})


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
    names, _ = split_ratios(audit)
    rows: list[list[Cell]] = []
    for name in names:
        ratio = audit.metrics[name]
        value = Quantity.of(ratio, spread=spread.get(name), remark=_qualify_ratio(audit, name))
        p_value = PValue(ratio.chance.p_value, ratio.chance.p_floor) if ratio.chance else PValue()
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


def _tabulate_metrics(audit: Audit, title: str, names: list[str], spread: Mapping[str, float]) -> ReportTable:
    rows: list[list[Cell]] = []
    for name in names:
        estimate = audit.metrics[name]
        remark = f"in {estimate.stratum}" if estimate.stratum else ""
        rows.append([METRICS[name].title, Quantity.of(estimate, spread=spread.get(name), remark=remark)])
    note = "\n".join(explain_undefined(audit.metrics, names))
    return ReportTable(title, ["Metric", "Value"], rows, note, explain_metrics(names))


def _tabulate_other_metrics(audit: Audit, spread: Mapping[str, float]) -> ReportTable:
    _, others = split_ratios(audit)
    table = _tabulate_metrics(
        audit, "Other metrics", [one for one in others if one not in MISS_METRICS], spread
    )
    # The table of misses has no room for why one of its own is undefined.
    return replace(table, note="\n".join(explain_undefined(audit.metrics, others)), explained_in_text=False)


def _tabulate_accuracy(audit: Audit) -> ReportTable:
    names = [name for name in Group.model_fields if name in METRICS and name not in MISS_METRICS]

    def list_cells(n: int, estimates: Mapping[str, Any]) -> dict[str, Cell]:
        return {"Rows": n, **{METRICS[name].title: Quantity.of(estimates.get(name)) for name in names}}

    rows = [(title_group(audit, key), list_cells(one.n, dict(one))) for key, one in audit.groups.items()]
    if audit.groups and audit.unknown_group:
        rows.append(("(unknown)", {"Rows": audit.unknown_group}))
    rows.append(("(all)", list_cells(audit.n, audit.metrics)))
    title, note = "Accuracy", "Plain accuracy also depends on each group's mix of classes."
    if audit.metrics.get("calibration_error", Estimate()).value is not None:
        title += " and calibration"
        note += " Noise alone raises a small group's calibration error, so read its interval."
    title, note = title_by_group(title, audit), note if audit.groups else ""
    return ReportTable.from_rows(title, title_corner(audit), rows, note=note).drop_empty_columns()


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


def name_chosen_rows(point: OperatingPoint) -> str:
    return "out-of-fold images" if point.folds else "validation images"


def describe_operating_point(point: OperatingPoint) -> str:
    sure = f" with {format_percent(point.confidence)} confidence" if point.confidence else ""
    melanoma = point.melanoma_threshold
    also = "" if melanoma is None else f", or that of melanoma is {melanoma:.4g} or more"
    text = (
        f"A photograph counts as {point.positive} when that probability is {point.threshold:.4g} or more"
        f"{also}. This was chosen for a sensitivity of {point.target_sensitivity:g}{sure}"
        f"{' in every group' if point.every_group else ''}, on {name_chosen_rows(point)} of "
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
    notes += filter(
        None, dict.fromkeys(explain_group_titles(data.scale) for data in point.chosen_on if data.groups)
    )
    if any(data.synthetic for data in point.chosen_on):
        notes.append(SYNTHETIC)
    return ReportTable.from_rows(
        "",
        capitalise(name_chosen_rows(point)),
        [(name, list_misses(found, dict(found), point.positive)) for name, found in rows.items()],
        note=" ".join([*notes, *point.notes]),
    ).drop_empty_columns()
