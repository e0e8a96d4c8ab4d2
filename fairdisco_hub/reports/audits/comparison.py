"""What `compare` returns: the differences, shown as JSON, as text or as a page."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fairdisco_hub.auditing.coded import Coded, positive_class
from fairdisco_hub.auditing.wording import TITLES, with_interval
from fairdisco_hub.metrics.counts import RateReader, prediction_rates, recalls
from fairdisco_hub.records.audit import Change, Comparison
from fairdisco_hub.reports.audits.panels import Plot, by_group, colour, legend, panel, short, shown_classes
from fairdisco_hub.reports.pages import fraction, render
from fairdisco_hub.reports.text import DISCLAIMER, Grid, as_text, framed, why_missing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonReport:
    """`comparison` holds the figures. Print the report, or keep `to_dict()` or `html()`."""

    comparison: Comparison
    _a: list[Coded]
    _b: list[Coded]

    def to_dict(self) -> dict[str, Any]:
        """What `fairdisco compare --json` prints."""
        return self.comparison.model_dump(mode="json")

    def html(self) -> str:
        """One self-contained page with plots."""
        return render(
            "audits/page.html",
            title="Comparison of two models",
            summary=self._summary(),
            findings=self.comparison.findings,
            tables={"Figures": self._figures(), f"By {self.comparison.attribute}": self._groups()},
            undefined=why_missing(self.comparison.metrics, TITLES),
            plots=self._plots() if self.comparison.groups else [],
            details={},
        )

    def __str__(self) -> str:
        undefined = why_missing(self.comparison.metrics, TITLES)
        findings = "\n".join(self.comparison.findings)
        return as_text([self._summary(), self._figures(), undefined, self._groups(), findings, DISCLAIMER])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return framed(self.html())

    def _summary(self) -> str:
        comparison = self.comparison
        sides = (
            f"{letter}: {side.name}" + (f" (mean of {side.seeds} seeds)" if side.seeds > 1 else "")
            for letter, side in zip("AB", (comparison.a, comparison.b), strict=True)
        )
        patients = f" from {comparison.patients:,} patients" if comparison.patients else ""
        return "\n".join([*sides, f"{comparison.n:,} paired rows{patients}."])

    def _figures(self) -> Grid:
        rows = [[TITLES[name], *_cells(change)] for name, change in self.comparison.metrics.items()]
        return Grid(["Figure", "A", "B", "B minus A", "p"], rows)

    def _groups(self) -> Grid:
        rows = [
            [TITLES[field], name, f"{group.n:,}", *_cells(getattr(group, field))]
            for field in ("accuracy", "balanced_accuracy")
            for name, group in self.comparison.groups.items()
        ]
        return Grid(
            ["Figure", self.comparison.attribute.capitalize(), "Rows", "A", "B", "B minus A", "p"], rows
        )

    def _plots(self) -> list[Plot]:
        shared = self._a[0]
        classes, note = shown_classes(shared, positive_class(shared.classes, None))
        if len(self._a) + len(self._b) > 2:
            note += " Lines are means, and small dots are single seeds."

        def each_class(read: RateReader) -> list[str]:
            return [
                panel(short(shared.classes[code]), partial(self._rates, read=read, code=code))
                for code in classes
            ]

        attribute = self.comparison.attribute
        return [
            Plot(
                "B minus A",
                [panel("", self._differences, width=4.8, height=3.2)],
                "A bar that crosses the line is a difference within noise. "
                "For the equalised-odds gap and calibration error, lower is better.",
            ),
            Plot(
                f"Prediction rate by {attribute}",
                each_class(prediction_rates),
                f"After Figure 2c of the FairDisCo paper: the rates behind DPM.{note}",
            ),
            Plot(
                f"Recall by {attribute}",
                each_class(recalls),
                f"After Figure 2d of the FairDisCo paper: the rates behind EOM. Rows are in brackets.{note}",
            ),
        ]

    def _differences(self, axes: "Axes") -> None:
        changes = {
            TITLES[name]: one for name, one in self.comparison.metrics.items() if one.value is not None
        }
        value, low, high = np.array([[one.value, one.low, one.high] for one in changes.values()]).T
        axes.errorbar(value, range(len(value)), xerr=[value - low, high - value], fmt="o", capsize=3)
        axes.axvline(0, color="#888", linewidth=0.8)
        axes.set_yticks(range(len(value)), list(changes))
        axes.invert_yaxis()

    def _rates(self, axes: "Axes", read: RateReader, code: int) -> None:
        for place, (letter, runs) in enumerate({"A": self._a, "B": self._b}.items()):
            rates = np.array([read(run.counts).values[code] for run in runs])
            axes.plot(rates.mean(axis=0), "os"[place] + "-", color=colour(place), markersize=4, label=letter)
            axes.plot(rates.T, ".", color=colour(place), markersize=3, alpha=0.5)
        by_group(axes, self._a[0], read(self._a[0].counts).trials[code])
        legend(axes)


def _cells(change: Change) -> list[str]:
    return [fraction(change.a), fraction(change.b), with_interval(change, "+"), fraction(change.p_value)]
