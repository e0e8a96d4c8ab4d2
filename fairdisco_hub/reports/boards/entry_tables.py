"""The tables of an entry's own page: misses first, then accuracy and the paper's ratios."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry, Screening
from fairdisco_hub.auditing.wording import heading
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.boards.findings import auc_title
from fairdisco_hub.reports.boards.glossary import FIGURES, METRICS
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.table import TitledTable, span, with_span

# Past this, a table of classes by groups is no longer read; the record has every cell.
MOST_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class ExplainedTable(TitledTable):
    terms: dict[str, str] = field(default_factory=dict)


def entry_tables(board: Board, entry: Entry) -> Iterator[TitledTable]:
    banding = board.banding
    if entry.screening and board.positive:
        names = {"Sensitivity": "sensitivity", "Specificity": "specificity", "AUC": "positive_auc"}
        terms = {name: FIGURES[key] for name, key in names.items()}
        by_band = _misses(board, entry.screening, banding.unit, banding.heading)
        yield replace(by_band, note=banding.explanation, terms=terms)
        if board.groups != board.bands:
            finer = Screening(entry.audit)
            yield _misses(board, finer, banding.attribute, banding.group_title)
    yield _overall(entry)
    yield _by_group(board, entry)
    if len(entry.audit.classes) <= MOST_CLASSES_SHOWN:
        yield _recalls(board, entry)
    if (probe := entry.probe) and probe.linear is not None:
        yield TitledTable(
            f"Can {banding.attribute} be read from the features?",
            ["Probe", "Balanced accuracy", "Chance"],
            [
                [kind, fraction(value), fraction(probe.chance)]
                for kind, value in (("Linear", probe.linear), ("Non-linear", probe.nonlinear))
            ],
            "A fresh classifier reads the model's features, within each class.",
        )


def _misses(board: Board, found: Screening, unit: str, title: Callable[[str], str]) -> ExplainedTable:
    named = [("All", found.overall), *((title(name), finds) for name, finds in found.by_group.items())]
    rows = [
        [name, finds.missed, *map(with_span, (finds.sensitivity, finds.specificity, finds.positive_auc))]
        for name, finds in named
    ]
    header = [heading(unit), "Missed", "Sensitivity", "Specificity", auc_title(board.positive)]
    return ExplainedTable(f"Missed {board.cases}, by {unit}", header, rows)


def _overall(entry: Entry) -> TitledTable:
    rows, notes = [], []
    for metric, title in METRICS.items():
        estimate = entry.audit.metrics.get(metric, Estimate())
        chance = span(estimate.chance.low, estimate.chance.high) if estimate.chance else ""
        seeds = [fraction(entry.spread.get(metric))] if entry.spread else []
        rows.append([title, with_span(estimate), *seeds, chance])
        if estimate.value is None and estimate.reason:
            notes.append(f"{title} is undefined: {estimate.reason.rstrip('.')}.")
    notes.append("A ratio inside the range of equal treatment is no evidence of a gap, and rules none out.")
    header = ["Figure", "Value", *(["SD between seeds"] if entry.spread else []), "Equal treatment scores"]
    terms = {title: FIGURES[metric] for metric, title in METRICS.items()}
    return ExplainedTable("Accuracy, and the paper's ratios", header, rows, " ".join(notes), terms)


def _by_group(board: Board, entry: Entry) -> TitledTable:
    rows = [
        [
            board.banding.group_title(name),
            f"{one.n:,}",
            *map(with_span, (one.balanced_accuracy, one.accuracy)),
        ]
        for name, one in entry.audit.groups.items()
    ]
    attribute = board.banding.attribute
    header = [heading(attribute), "Images", "Balanced accuracy", "Accuracy"]
    note = "Plain accuracy follows each group's mix of classes, so it does not compare groups fairly."
    return TitledTable(f"Accuracy by {attribute}", header, rows, note)


def _recalls(board: Board, entry: Entry) -> TitledTable:
    rows = [
        [label, board.banding.group_title(name), f"{one.support[label]:,}", with_span(one.recall.get(label))]
        for label in entry.audit.classes
        for name, one in entry.audit.groups.items()
        if one.support.get(label)
    ]
    header = ["Class", heading(board.banding.attribute), "Images", "Recall"]
    return TitledTable("Recall of each class", header, rows, "A cell of a few images says very little.")
