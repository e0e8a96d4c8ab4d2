"""The sections that an audit, a card and an entry's page are made of."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairdisco_hub.auditing.findings import cases_without_group
from fairdisco_hub.auditing.wording import TITLES, cases_of, group_title, heading, missed, percent
from fairdisco_hub.metrics.intervals import wilson
from fairdisco_hub.metrics.registry import RATIOS
from fairdisco_hub.records.audit import Audit, Cases, Chance, Estimate, Group
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import DatasetResult, Probe
from fairdisco_hub.reports.caveats import data_caveats
from fairdisco_hub.reports.pages import COLOURS, fraction, render
from fairdisco_hub.reports.table import METRICS, TitledTable, span, with_span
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


# The plot comes from a template, so that it is the same bytes on every machine.

# Past this, a table of classes by groups is no longer read; the record has every cell.
MOST_CLASSES_SHOWN = 12
_LONGEST_LABEL = 30


def result_tables(audit: Audit) -> list[TitledTable]:
    tables = [misses_table(audit)] if audit.positive else []
    if any(group.positive_auc for group in audit.groups.values()):
        tables.append(_ranking(audit))
    tables += [_overall(audit), _by_group(audit)]
    if len(audit.classes) <= MOST_CLASSES_SHOWN:
        tables.append(_cells(audit))
    return tables


def probe_table(probe: Probe | None, attribute: str) -> TitledTable | None:
    if not probe or probe.linear is None:
        return None
    return TitledTable(
        f"Can {attribute} be read from the features?",
        ["Linear probe", "Non-linear probe", "Chance"],
        [[fraction(probe.linear), fraction(probe.nonlinear), fraction(probe.chance)]],
        "Balanced accuracy of a fresh classifier on the representation z, within each class.",
    )


def _ranking(audit: Audit) -> TitledTable:
    rows = [["All", *(with_span(audit.metrics.get(name)) for name in ("positive_auc", "calibration_error"))]]
    rows += [
        [group_title(audit, key), with_span(group.positive_auc), with_span(group.calibration_error)]
        for key, group in audit.groups.items()
    ]
    return TitledTable(
        f"AUC by {audit.attribute}",
        [heading(audit.attribute), f"AUC for {audit.positive}", TITLES["calibration_error"]],
        rows,
        "AUC does not depend on a threshold. More misses at the same AUC point to a shifted threshold, and "
        "a lower AUC to a model that is worse for that group.",
    )


def _overall(audit: Audit) -> TitledTable:
    rows, notes = [], []
    for metric, title in METRICS.items():
        estimate = audit.metrics.get(metric, Estimate())
        chance = estimate.chance
        rows.append([title, with_span(estimate), _equal_treatment(chance) if chance else ""])
        if estimate.value is None and estimate.reason:
            notes.append(f"{title} is undefined: {estimate.reason.rstrip('.')}.")
        if estimate.perfect is not None:
            notes.append(
                f"A classifier with no errors would score a {title} of {fraction(estimate.perfect)}."
            )
    meaning = (
        "PQD, DPM and EOM divide the lowest group's accuracy, prediction rates and recalls by the highest's. "
        "Equal treatment is what a model that treats all groups alike scores here 19 times in 20: a ratio in "
        "that range is no evidence of a gap, and does not rule one out."
    )
    header = ["Metric", "Value (95% interval)", "Equal treatment"]
    return TitledTable("Overall", header, rows, " ".join([meaning, *notes]))


def _equal_treatment(chance: Chance) -> str:
    """An early record has no one-sided limit."""
    return span(chance.low, chance.high) if chance.floor is None else f"{chance.floor:.3f} or more"


def _by_group(audit: Audit) -> TitledTable:
    rows = [
        [
            group_title(audit, key),
            f"{group.n:,}",
            with_span(group.accuracy),
            with_span(group.balanced_accuracy),
        ]
        for key, group in audit.groups.items()
    ]
    header = [heading(audit.attribute), "Images", "Accuracy", "Balanced accuracy"]
    note = "Plain accuracy also depends on each group's mix of classes."
    return TitledTable(f"Accuracy by {audit.attribute}", header, rows, note)


def _cells(audit: Audit) -> TitledTable:
    rows = [
        [
            group_title(audit, key),
            *(f"{with_span(group.recall.get(c), 2)}, n={group.support.get(c, 0):,}" for c in audit.classes),
        ]
        for key, group in audit.groups.items()
    ]
    header = [heading(audit.attribute), *audit.classes]
    return TitledTable(
        "Recall and size of each cell", header, rows, "A cell of a few images says very little."
    )


def _panels(audit: Audit) -> list[tuple[str, list[tuple[str, Estimate]]]]:
    rows, by = misses_of(audit), f"by {audit.attribute}"
    if rows:
        found = f"Sensitivity for {cases_of(audit.positive or '')}, {by}"
        panels = [
            (found, [(row.name, row.sensitivity) for row in rows]),
            (f"Specificity {by}", [(row.name, row.specificity) for row in rows]),
        ]
    else:
        groups = [(group_title(audit, key), group.balanced_accuracy) for key, group in audit.groups.items()]
        panels = [(f"Balanced accuracy {by}", groups)]
    ratios = [(TITLES[name], audit.metrics.get(name, Estimate())) for name in RATIOS]
    return [*panels, ("Ratios; grey is what equal treatment scores", ratios)]


def _shortened(label: str) -> str:
    """From the middle, since long labels tend to differ at their ends."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def card_plot(parts: list[DatasetResult], leaks: Sequence[str] = ()) -> str:
    """An SVG of each dataset's figures by group, with intervals."""
    panels = [
        (
            f"{part.data.name}: {title}" if len(parts) > 1 else title,
            colour,
            [(_shortened(n), e) for n, e in rows],
        )
        for part in parts
        for (title, rows), colour in zip(_panels(part.audit), COLOURS, strict=False)
    ]
    caveats = dict.fromkeys([*leaks, *(caveat for part in parts for caveat in data_caveats(part.data))])
    sentences = [sentence for caveat in caveats for sentence in re.split(r"(?<=\.) ", caveat)]
    return render(
        "cards/results.svg",
        panels=panels,
        left=20 + 7 * max(len(name) for *_, rows in panels for name, _ in rows),
        footnotes=[
            line for text in ["Lines are 95% intervals.", *sentences] for line in textwrap.wrap(text, 80)
        ],
    )
