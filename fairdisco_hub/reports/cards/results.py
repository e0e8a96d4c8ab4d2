"""An audit as a card's tables, and all its audits as one small plot.

The plot comes from a template, so that it is the same bytes on every machine.
"""

import re
import textwrap
from collections.abc import Sequence

from fairdisco_hub.auditing.wording import TITLES, cases_of, group_title, heading
from fairdisco_hub.metrics.figures import RATIOS
from fairdisco_hub.records.audit import Audit, Chance, Estimate
from fairdisco_hub.records.result import DatasetResult, Probe
from fairdisco_hub.reports.cards.caveats import data_caveats
from fairdisco_hub.reports.cards.figures import METRICS, TitledTable, span, with_span
from fairdisco_hub.reports.cards.misses import misses_of, misses_table
from fairdisco_hub.reports.pages import COLOURS, fraction, render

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
