"""What `audit` returns: the figures, shown as JSON, as text or as a page."""

from dataclasses import dataclass
from typing import Any

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.wording import TITLES, with_interval
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.reports.audits.plots import audit_plots
from fairdisco_hub.reports.pages import render
from fairdisco_hub.reports.text import DISCLAIMER, Grid, as_text, framed, why_missing

_MOST_CLASSES_IN_TEXT = 12


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """`audit` holds the figures. Print the report, or keep `to_dict()` or `html()`."""

    audit: Audit
    _coded: Coded

    def to_dict(self) -> dict[str, Any]:
        """What `fairdisco audit --json` prints."""
        return self.audit.model_dump(mode="json")

    def html(self) -> str:
        """One self-contained page with plots."""
        return render(
            "audits/page.html",
            title=f"Audit by {self.audit.attribute}",
            summary=self._summary(),
            findings=self.audit.findings,
            tables={"Figures": self._figures(), f"By {self.audit.attribute}": self._groups()},
            undefined=why_missing(self.audit.metrics, TITLES),
            plots=audit_plots(self.audit, self._coded),
            details={"Recall and precision of each class": self._classes()},
        )

    def __str__(self) -> str:
        parts: list[str | Grid] = [self._summary(), self._figures(), why_missing(self.audit.metrics, TITLES)]
        parts.append(self._groups())
        if len(self.audit.classes) <= _MOST_CLASSES_IN_TEXT:
            parts.append(self._classes())
        return as_text([*parts, "\n".join(self.audit.findings), DISCLAIMER])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return framed(self.html())

    def _summary(self) -> str:
        audit = self.audit
        patients = f" from {audit.patients:,} patients" if audit.patients else ""
        sizes = f"Classes: {len(audit.classes)}. Groups by {audit.attribute}: {len(audit.groups)}."
        return f"{audit.n:,} rows{patients}. {sizes}"

    def _figures(self) -> Grid:
        rows = []
        for name, figure in self.audit.metrics.items():
            chance = figure.chance
            beside = (
                ["", ""]
                if chance is None
                else [f"{chance.low:.3f} to {chance.high:.3f}", f"{chance.p_value:.3f}"]
            )
            perfect = "" if figure.perfect is None else f" (no errors: {figure.perfect:.3f})"
            rows.append([TITLES[name] + perfect, with_interval(figure), *beside])
        return Grid(["Figure", "Value", "Equal treatment", "p"], rows)

    def _groups(self) -> Grid:
        audit = self.audit
        fields = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy"}
        if audit.positive is not None:
            fields |= {"sensitivity": f"Sensitivity ({audit.positive})", "specificity": "Specificity"}
        rows = [
            [name, f"{group.n:,}", *(with_interval(getattr(group, field)) for field in fields)]
            for name, group in audit.groups.items()
        ]
        return Grid([audit.attribute.capitalize(), "Rows", *fields.values()], rows)

    def _classes(self) -> Grid:
        rows = [
            [
                label,
                name,
                f"{group.support[label]:,}",
                *map(with_interval, (group.recall[label], group.precision[label])),
            ]
            for label in self.audit.classes
            for name, group in self.audit.groups.items()
        ]
        return Grid(["Class", self.audit.attribute.capitalize(), "Rows", "Recall", "Precision"], rows)
