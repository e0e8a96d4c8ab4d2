"""What `compare` returns: the differences, shown as JSON, as text or as a page."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.verdicts import leading_verdicts
from fairdisco_hub.auditing.wording import (
    MEANINGS,
    TITLES,
    cases_of,
    count,
    group_title,
    heading,
    p_number,
    with_interval,
)
from fairdisco_hub.metrics.figures import RATIOS
from fairdisco_hub.records.audit import Change, Comparison, PairedMisses, Side
from fairdisco_hub.records.leaks import attribute_sentences, describe_leaks, is_contaminated
from fairdisco_hub.records.result import Record
from fairdisco_hub.reports.audits.comparison_plots import comparison_plots
from fairdisco_hub.reports.audits.frames import comparison_frame
from fairdisco_hub.reports.audits.panels import Plot
from fairdisco_hub.reports.audits.paper_tables import comparison_table
from fairdisco_hub.reports.audits.shown import Layout, Section, Shown, extent
from fairdisco_hub.reports.latex import LatexTable
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.text import Grid, why_missing

_CHANGE = ["A", "B", "B minus A", "p"]
_NO_VERDICT = (
    "These figures cannot say which model is better, whatever their p-values. "
    "Score both with `fairdisco benchmark`, which leaves out the images that a model trained on."
)


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonReport(Shown):
    """`comparison` holds the figures. Print it, or use `to_frame()`, `plot()`, `html()` or `save(path)`."""

    comparison: Comparison
    _a: list[Coded]
    _b: list[Coded]

    def __post_init__(self) -> None:
        if self._contaminated:
            self.comparison.findings, self.comparison.levelling_down = [_NO_VERDICT], {}
        self.comparison.findings = list(dict.fromkeys([*self.leaks, *self.comparison.findings]))

    @property
    def leaks(self) -> list[str]:
        return attribute_sentences({side: describe_leaks(records) for side, records in self._records.items()})

    @property
    def _records(self) -> dict[str, list[Record]]:
        sides = {"A": self._a, "B": self._b}
        return {side: [one for seed in seeds for one in seed.read.records] for side, seeds in sides.items()}

    @property
    def _contaminated(self) -> bool:
        return any(is_contaminated(record) for records in self._records.values() for record in records)

    def to_dict(self) -> dict[str, Any]:
        """What `fairdisco compare --json` prints."""
        return self.comparison.model_dump(mode="json")

    def to_frame(self, table: str = "metrics") -> pd.DataFrame:
        """A row for each of the "metrics" or each of the "groups". A value is B minus A."""
        return self._with_leaks(comparison_frame(self.comparison, table))

    def _plots(self) -> dict[str, Plot]:
        return comparison_plots(self.comparison, self._a, self._b)

    def _latex_tables(self) -> list[LatexTable]:
        a, b = ([run.read for run in side] for side in (self._a, self._b))
        return [comparison_table(self.comparison, self._layout(), a, b)]

    def _layout(self) -> Layout:
        comparison = self.comparison
        first = [_NO_VERDICT] if self._contaminated else leading_verdicts(comparison)
        a, b = self._a[0].read, self._b[0].read
        hint = " To compare missed cases, name the class that matters with --positive."
        fields = ["specificity", "positive_auc"] * bool(comparison.positive) + [
            "accuracy",
            "balanced_accuracy",
        ]
        by_group = [self._by_group(field) for field in fields]
        leading = self._misses() if comparison.positive else by_group.pop(0)
        others = [name for name in comparison.metrics if name not in RATIOS]
        return Layout(
            title="Comparison of two models" + (f" on {data}" if (data := a.data or b.data) else ""),
            summary=[
                f"A: {_named(comparison.a, a.model)}",
                f"B: {_named(comparison.b, b.model)}",
                extent(comparison, "paired rows") + hint * (comparison.positive is None),
            ],
            headline=first,
            notes=comparison.notes,
            leading=[leading],
            findings=[sentence for sentence in comparison.findings if sentence not in (*self.leaks, *first)],
            sections=[
                self._figures("Ratios between groups", list(RATIOS), explained_in_text=True),
                self._figures("Other figures", others, explained_in_text=False),
                *by_group,
            ],
            origin=[f"{letter}: {read.origin}" for letter, read in (("A", a), ("B", b)) if read.origin],
        )

    def _misses(self) -> Section:
        comparison = self.comparison

        def row(name: str, missed: PairedMisses | None, change: Change | None) -> list[str]:
            if missed is None or change is None or not missed.positives:
                return [name, "no cases", "no cases", "n/a", "n/a", "n/a", "n/a"]
            return [
                name,
                *(f"{count(one)} of {missed.positives:,}" for one in (missed.a, missed.b)),
                *_cells(change),
            ]

        rows = [
            row(group_title(comparison, name), group.missed, group.sensitivity)
            for name, group in comparison.groups.items()
        ]
        rows.append(row("(all)", comparison.missed, comparison.metrics["sensitivity"]))
        header = [
            heading(comparison.attribute),
            "A missed",
            "B missed",
            "A's sensitivity",
            "B's",
            *_CHANGE[2:],
        ]
        cases = cases_of(str(comparison.positive))
        return Section(
            f"Missed {cases} by {comparison.attribute}",
            Grid(header, rows),
            f"Sensitivity is the share of {cases} found. Each p is a two-sided paired test.",
        )

    def _figures(self, title: str, names: list[str], *, explained_in_text: bool) -> Section:
        changes = {name: self.comparison.metrics[name] for name in names}
        perfect = [
            f"A model with no errors has a {TITLES[name]} of {change.perfect:.3f} here."
            for name, change in changes.items()
            if change.perfect is not None
        ]
        return Section(
            title,
            Grid(["Figure", *_CHANGE], [[TITLES[name], *_cells(change)] for name, change in changes.items()]),
            "\n".join([*perfect, why_missing(changes, TITLES)]).strip(),
            {TITLES[name]: MEANINGS[name] for name in names},
            explained_in_text=explained_in_text,
        )

    def _by_group(self, field: str) -> Section:
        comparison = self.comparison
        changes = {name: getattr(group, field) for name, group in comparison.groups.items()}
        rows = [
            [group_title(comparison, name), f"{comparison.groups[name].n:,}", *_cells(change)]
            for name, change in changes.items()
        ]
        reasons = {change.reason for change in changes.values() if change.reason and change.a is not None}
        return Section(
            f"{TITLES[field]} by {comparison.attribute}",
            Grid(
                [heading(comparison.attribute), "Rows", *_CHANGE],
                rows * any(one.a is not None for one in changes.values()),
            ),
            " ".join(f"No difference is given where {reason}." for reason in sorted(reasons)),
        )


def _named(side: Side, model: str | None) -> str:
    facts = [side.name] * bool(model and model != side.name)
    facts += [f"mean of {side.seeds} seeds"] * (side.seeds > 1)
    facts += [] if side.threshold is None else [f"threshold {side.threshold:.4g}"]
    return (model or side.name) + f" ({'; '.join(facts)})" * bool(facts)


def _cells(change: Change) -> list[str]:
    return [fraction(change.a), fraction(change.b), with_interval(change, "+"), p_number(change.p_value)]
