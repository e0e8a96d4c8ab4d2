"""What `audit` returns: the figures, shown as JSON, as text or as a page."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import pandas as pd

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.findings import headline
from fairdisco_hub.auditing.missed import cases_without_group
from fairdisco_hub.auditing.wording import (
    MEANINGS,
    TITLES,
    cases_of,
    group_phrase,
    group_title,
    heading,
    missed,
    p_number,
    with_interval,
)
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.figures import RATIOS
from fairdisco_hub.records.audit import Audit, Cases, Estimate
from fairdisco_hub.records.leaks import describe_leaks
from fairdisco_hub.reports.audits.frames import audit_frame
from fairdisco_hub.reports.audits.panels import Plot
from fairdisco_hub.reports.audits.paper_tables import audit_tables
from fairdisco_hub.reports.audits.plots import audit_plots
from fairdisco_hub.reports.audits.shown import Layout, Section, Shown, extent, without_empty_columns
from fairdisco_hub.reports.latex import LatexTable
from fairdisco_hub.reports.text import Grid, why_missing

_DETECTION = ("sensitivity", "specificity", "positive_auc")


@dataclass(frozen=True, repr=False, eq=False)
class Report(Shown):
    """`audit` holds the figures. Print it, or use `to_frame()`, `plot()`, `html()` or `save(path)`."""

    audit: Audit
    _coded: Coded

    def __post_init__(self) -> None:
        self.audit.findings = list(dict.fromkeys([*self.leaks, *self.audit.findings]))

    @property
    def leaks(self) -> list[str]:
        return describe_leaks(self._coded.read.records)

    def to_dict(self) -> dict[str, Any]:
        """What `fairdisco audit --json` prints."""
        return self.audit.model_dump(mode="json")

    def to_frame(self, table: str = "metrics") -> pd.DataFrame:
        """A row for each of the "metrics", each of the "groups", or each of the "classes" in each group."""
        return self._with_leaks(audit_frame(self.audit, table))

    def _plots(self) -> dict[str, Plot]:
        return audit_plots(self.audit, self._coded)

    def _latex_tables(self) -> Iterable[LatexTable]:
        return audit_tables(self._layout(), self._coded.read)

    def _layout(self) -> Layout:
        audit, read = self.audit, self._coded.read
        first, accuracies = headline(audit), self._accuracies()
        return Layout(
            title=f"Audit of {read.model or PurePath(read.name).name or read.name}"
            + (f" on {read.data}" if read.data else ""),
            summary=[f"{extent(audit, 'rows')} {self._decision()}".strip()],
            headline=first,
            notes=audit.notes,
            leading=[self._misses() if audit.positive else accuracies],
            findings=[sentence for sentence in audit.findings if sentence not in (*self.leaks, *first)],
            sections=[self._ratios(), self._figures(), *[accuracies] * bool(audit.positive), self._classes()],
            origin=[read.origin] * bool(read.origin),
        )

    def _decision(self) -> str:
        if self.audit.positive is None:
            return "To count missed cases, name the class that matters with --positive."
        if self.audit.threshold is None:
            return ""
        return f"A row counts as {self.audit.positive} from a score of {self.audit.threshold:.4g}."

    def _misses(self) -> Section:
        audit = self.audit

        def row(name: str, cases: Cases | None, figures: list[Estimate | None]) -> list[str]:
            found, cleared, area = map(with_interval, figures)
            alarms = (
                f"{cases.false_alarms:,} of {cases.negatives:,}" if cases and cases.negatives else "no cases"
            )
            return [name, missed(cases), found, alarms, cleared, area]

        rows = [
            row(group_title(audit, name), group.cases, [getattr(group, one) for one in _DETECTION])
            for name, group in audit.groups.items()
        ]
        if untyped := cases_without_group(audit):
            rows.append(row("(unknown)", untyped, [None] * len(_DETECTION)))
        rows.append(row("(all)", audit.cases, [audit.metrics[one] for one in _DETECTION]))
        header = [heading(audit.attribute), "Missed", "Sensitivity", "False alarms", "Specificity", "AUC"]
        grid, cases = without_empty_columns(Grid(header, rows)), cases_of(str(audit.positive))
        caption = (
            f"Sensitivity is the share of {cases} found, and specificity the share of others not flagged."
        )
        caption += " AUC is how well the score ranks them at any threshold; 0.5 is a guess." * (
            "AUC" in grid.header
        )
        return Section(f"Missed {cases} by {audit.attribute}", grid, caption)

    def _ratios(self) -> Section:
        audit, rows = self.audit, []
        for name in RATIOS:
            figure = audit.metrics[name]
            value = with_interval(figure)
            if name == "eom" and figure.value is not None and audit.positive not in audit.absent_classes:
                lacking = [group_phrase(audit, one) for one in audit.left_out.get(str(audit.positive), [])]
                value += f", without {audit.positive} in {listing(lacking, 2)}" * bool(lacking)
            if figure.perfect is not None:
                value += f" (no errors: {figure.perfect:.3f})"
            chance = figure.chance
            beside = [f"{chance.floor:.3f} or more", p_number(chance.p_value)] if chance else ["n/a"] * 2
            rows.append([TITLES[name], value, *beside])
        caption = (
            "Equal treatment is what a model that treats all groups alike scores here 19 times in 20, "
            "and p is how often it scores as low as this one."
        )
        undefined = why_missing({name: audit.metrics[name] for name in RATIOS}, TITLES)
        return Section(
            "Ratios between groups",
            without_empty_columns(Grid(["Ratio", "Value", "Equal treatment", "p (one-sided)"], rows)),
            undefined if audit.gap_p_value is None else f"{caption}\n{undefined}".strip(),
            {TITLES[name]: MEANINGS[name] for name in RATIOS},
        )

    def _figures(self) -> Section:
        figures = {name: one for name, one in self.audit.metrics.items() if name not in RATIOS}
        shown = [name for name in figures if name not in _DETECTION]
        return Section(
            "Other figures",
            Grid(["Figure", "Value"], [[TITLES[name], with_interval(figures[name])] for name in shown]),
            why_missing(figures, TITLES),
            {TITLES[name]: MEANINGS[name] for name in shown},
            explained_in_text=False,
        )

    def _accuracies(self) -> Section:
        audit, fields = self.audit, ("accuracy", "balanced_accuracy", "calibration_error")
        rows = [
            [
                group_title(audit, name),
                f"{group.n:,}",
                *(with_interval(getattr(group, one)) for one in fields),
            ]
            for name, group in audit.groups.items()
        ]
        rows.append(["(all)", f"{audit.n:,}", *(with_interval(audit.metrics[one]) for one in fields)])
        grid = without_empty_columns(
            Grid([heading(audit.attribute), "Rows", *map(TITLES.__getitem__, fields)], rows)
        )
        if TITLES["calibration_error"] not in grid.header:
            return Section(f"Accuracy by {audit.attribute}", grid)
        return Section(
            f"Accuracy and calibration by {audit.attribute}",
            grid,
            "Noise alone raises a small group's calibration error, so read its interval.",
        )

    def _classes(self) -> Section:
        audit = self.audit
        rows = [
            [
                label,
                group_title(audit, name),
                f"{group.support[label]:,}",
                *map(with_interval, (group.recall[label], group.precision[label])),
            ]
            for label in audit.classes
            for name, group in audit.groups.items()
        ]
        header = ["Class", heading(audit.attribute), "Rows", "Recall", "Precision"]
        return Section("Recall and precision of each class", Grid(header, rows), folded=True)
