"""What `audit` and `compare` return: a report that prints, plots and saves itself."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from pydantic import BaseModel

from fairdisco_hub.auditing.findings import cases_without_group, headline
from fairdisco_hub.auditing.verdicts import LOWER_IS_BETTER, leading_verdicts
from fairdisco_hub.auditing.wording import (
    MEANINGS,
    TITLES,
    cases_of,
    count,
    group_phrase,
    group_title,
    heading,
    missed,
    p_number,
    with_interval,
)
from fairdisco_hub.errors import FairDiscoError, listing, unknown
from fairdisco_hub.files import PAGE_MARK, check_output, slug, write_file
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.metrics.registry import RATIOS
from fairdisco_hub.predictions.predictions import Coded, Predictions
from fairdisco_hub.records.audit import Audit, Cases, Change, Comparison, Estimate, PairedMisses, Side
from fairdisco_hub.records.leaks import attribute_sentences, describe_leaks, is_contaminated
from fairdisco_hub.records.result import Record
from fairdisco_hub.reports import caveats
from fairdisco_hub.reports.pages import FIGURE_MARK, figure_bytes, fraction, render
from fairdisco_hub.reports.plots import Plot, audit_plots, comparison_plots
from fairdisco_hub.reports.table import (
    DISCLAIMER,
    LATEX_MARK,
    Cell,
    Grid,
    LatexTable,
    as_text,
    framed,
    how_trained,
    latex_file,
    why_missing,
)
from fairdisco_hub.tables import SCALES, spreadsheet_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_FOLDED_ROWS = 72
_MARKS = {
    ".html": PAGE_MARK,
    ".htm": PAGE_MARK,
    ".json": rb'\A\{\s*"format":\s*1,\s*"n":\s*\d+,\s*"(unknown_group|patients)":',
    ".tex": LATEX_MARK,
    ".csv": rb"\Ametric,(a,b,)?value,low,high,p_value,",
} | dict.fromkeys((".png", ".svg", ".pdf"), FIGURE_MARK)


class Section(NamedTuple):
    title: str
    grid: Grid
    caption: str = ""
    meanings: Mapping[str, str] = {}
    """A line of explanation for the rows that start with these texts."""
    explained_in_text: bool = True
    """The page always gives the meanings; the terminal keeps to those of the unfamiliar figures."""
    folded: bool = False
    """On the page, closed until asked for; left out of the text when it is long."""


class Layout(NamedTuple):
    """A report's words and tables, in the order in which the terminal and the page both give them."""

    title: str
    summary: list[str]
    headline: list[str]
    notes: list[str]
    leading: list[Section]
    findings: list[str]
    sections: list[Section]
    origin: list[str]


class Shown(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def to_frame(self, table: str = "metrics") -> pd.DataFrame: ...

    @property
    @abstractmethod
    def leaks(self) -> list[str]:
        """Why the figures are too good, by the records beside the predictions. Every form opens with it."""

    @abstractmethod
    def _layout(self) -> Layout: ...

    @abstractmethod
    def _plots(self) -> dict[str, Plot]:
        """By name, starting with `overview`."""

    @abstractmethod
    def _latex_tables(self) -> Iterable[LatexTable]: ...

    def plot(self, name: str = "overview") -> "Figure":
        """One of the page's plots as a Matplotlib figure. An unknown name is refused with those there are."""
        plots = self._plots()
        if name not in plots:
            raise unknown("plot", name, plots)
        return plots[name].figure(self.leaks)

    def html(self) -> str:
        """One self-contained page with plots."""
        overview, *plots = self._plots().values()
        layout = self._layout()._asdict()
        return render("audits/page.html", **layout, leaks=self.leaks, overview=overview, plots=plots)

    def latex(self) -> str:
        """Tables for a paper, with booktabs, a label, and a caption that names the data and the settings."""
        return latex_file(
            replace(table, caption=" ".join([*self.leaks, table.caption])) for table in self._latex_tables()
        )

    def _with_leaks(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(caveat=spreadsheet_text(" ".join(self.leaks))) if self.leaks else frame

    def save(self, path: str | os.PathLike[str], plot: str = "overview") -> Path:
        """Write the form that the name's suffix asks for. Only an earlier file of the same kind is replaced.

        `.html` is the page, `.tex` is `latex()`, `.json` is `to_dict()`, `.csv` is `to_frame()`, and `.pdf`,
        `.svg` and `.png` are the plot of this name.
        """
        path = Path(path).expanduser()
        check_output(path, mark_of(path))
        write_file(path, self._contents(path.suffix.lower(), plot))
        return path

    def _contents(self, suffix: str, plot: str) -> str | bytes:
        if suffix in (".html", ".htm"):
            return self.html()
        if suffix == ".json":
            return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"
        if suffix == ".csv":
            return self.to_frame().to_csv(lineterminator="\n")
        if suffix == ".tex":
            return self.latex()
        return figure_bytes(self.plot(plot), suffix[1:])

    def __str__(self) -> str:
        layout = self._layout()
        return as_text(
            [
                "\n".join(self.leaks),
                "\n".join([layout.title, *layout.summary, *layout.origin]),
                "\n".join(f"Note: {note}" for note in layout.notes),
                "\n".join(layout.headline),
                *_parts(layout.leading),
                "\n".join(layout.findings),
                *_parts(layout.sections),
                DISCLAIMER,
            ]
        )

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return framed(self.html())


def mark_of(path: Path) -> bytes:
    """By which an earlier report under this name is known."""
    if (suffix := path.suffix.lower()) not in _MARKS:
        raise FairDiscoError(
            f"A report cannot be saved as {path}. End the name in one of {', '.join(_MARKS)}."
        )
    return _MARKS[suffix]


def _parts(sections: Sequence[Section]) -> list[str | Grid]:
    parts: list[str | Grid] = []
    for section in sections:
        if section.grid.rows and not (section.folded and len(section.grid.rows) > _MOST_FOLDED_ROWS):
            lines = [f"{name}: {meaning}" for name, meaning in section.meanings.items()]
            lines *= section.explained_in_text
            parts += [section.title, section.grid, "\n".join(filter(None, [*lines, section.caption]))]
    return parts


def extent(measured: Audit | Comparison, rows: str) -> str:
    """How large the test set is, and what its groups are."""
    units = f" from {measured.patients:,} {measured.unit}s" if measured.patients else ""
    classes, groups = len(measured.classes), len(measured.groups)
    direction = SCALES[measured.scale or "categories"].direction
    return (
        f"{measured.n:,} {rows}{units}, in {classes} class{'es' * (classes != 1)} and {groups} "
        f"group{'s' * (groups != 1)} by {measured.attribute}. {direction}"
    ).strip()


def without_empty_columns(grid: Grid) -> Grid:
    """A column of nothing but n/a, such as AUC for a table with no scores, is explained once elsewhere."""
    kept = [
        place
        for place in range(len(grid.header))
        if not place or any(row[place] != "n/a" for row in grid.rows)
    ]
    return Grid([grid.header[place] for place in kept], [[row[place] for place in kept] for row in grid.rows])


_ESTIMATE = ("value", "low", "high")
_CHANGE = ("a", "b", "value", "low", "high", "p_value")


def audit_frame(audit: Audit, table: str) -> pd.DataFrame:
    if table == "metrics":
        rows = {
            name: _numbers(one, _ESTIMATE)
            | _numbers(one.chance or one, ("p_value",))
            | {"reason": one.reason}
            for name, one in audit.metrics.items()
        }
        return _frame(rows, "metric")
    if table == "groups":
        return _frame({name: _flat(dict(group)) for name, group in audit.groups.items()}, "group")
    if table == "classes":
        cells = [
            {"class": label, "group": name, "n": group.support[label]}
            | _flat({"recall": group.recall[label], "precision": group.precision[label]})
            for label in audit.classes
            for name, group in audit.groups.items()
        ]
        return pd.DataFrame(cells, columns=None if cells else ["class", "group"]).set_index(
            ["class", "group"]
        )
    raise unknown("table", table, ("metrics", "groups", "classes"))


def comparison_frame(comparison: Comparison, table: str) -> pd.DataFrame:
    if table == "metrics":
        rows = {
            name: _numbers(one, _CHANGE) | {"reason": one.reason} for name, one in comparison.metrics.items()
        }
        return _frame(rows, "metric")
    if table == "groups":
        return _frame({name: _flat(dict(group)) for name, group in comparison.groups.items()}, "group")
    raise unknown("table", table, ("metrics", "groups"))


def _frame(rows: dict[str, dict[str, Any]], index: str) -> pd.DataFrame:
    return pd.DataFrame(rows.values(), index=pd.Index(rows, name=index))


def _numbers(figure: BaseModel, fields: tuple[str, ...]) -> dict[str, Any]:
    return {field: float("nan") if (one := getattr(figure, field)) is None else one for field in fields}


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    """The counts, then columns such as `accuracy`, `accuracy_low` and `accuracy_high`."""
    counts: dict[str, int] = {}
    figures: dict[str, Any] = {}
    for name, item in fields.items():
        if isinstance(item, int):
            counts[name] = item
        elif isinstance(item, Cases):
            counts |= dict(item)
        elif isinstance(item, PairedMisses):
            counts |= {part if part == "positives" else f"missed_{part}": one for part, one in item}
        elif isinstance(item, Estimate | Change):
            numbers = _numbers(item, _ESTIMATE if isinstance(item, Estimate) else _CHANGE)
            figures |= {name if part == "value" else f"{name}_{part}": one for part, one in numbers.items()}
    return counts | figures


_INTERVALS = "Brackets hold 95% intervals."
_BOLD = "Bold marks the better model where a paired test gives p under 0.05; DPM is never marked."


def audit_tables(layout: Layout, read: Predictions) -> Iterator[LatexTable]:
    about = [*layout.summary, *_test_set([read]), how_trained({"the model": read.records}), *layout.notes]
    for section in (*layout.leading, *layout.sections):
        if section.grid.rows and not section.folded:
            caption = [f"{layout.title}: {section.title}.", *about, section.caption, _INTERVALS]
            rows = [[Cell(text) for text in row] for row in section.grid.rows]
            yield LatexTable(
                slug(f"{section.title} {layout.title}"), " ".join(caption), section.grid.header, rows
            )


def comparison_table(
    comparison: Comparison, layout: Layout, a: Sequence[Predictions], b: Sequence[Predictions]
) -> LatexTable:
    clean = not any(is_contaminated(record) for seed in (*a, *b) for record in seed.records)

    def row(title: str, name: str, change: Change) -> list[Cell]:
        real = clean and name != "dpm" and change.p_value is not None and change.p_value < LEVEL
        b_is_better = ((change.value or 0) > 0) != (name in LOWER_IS_BETTER)
        return [
            Cell(title),
            Cell(fraction(change.a), bold=real and not b_is_better),
            Cell(fraction(change.b), bold=real and b_is_better),
            Cell(with_interval(change, "+")),
            Cell(p_number(change.p_value)),
        ]

    by_group = "sensitivity" if comparison.positive else "accuracy"
    rows = []
    for name, change in comparison.metrics.items():
        if change.a is not None:
            rows.append(row(TITLES[name], name, change))
        if name == by_group:
            rows += [
                row(f"{TITLES[name]}, {group_phrase(comparison, key)}", name, getattr(group, name))
                for key, group in comparison.groups.items()
            ]
    trained = {
        letter: [record for seed in side for record in seed.records] for letter, side in (("A", a), ("B", b))
    }
    caption = [
        f"{layout.title}.",
        *(line if line.endswith(".") else f"{line}." for line in layout.summary),
        *_test_set([*a, *b]),
        how_trained(trained),
        *layout.notes,
        f"{_INTERVALS} They count the spread between seeds where there are several.",
        _BOLD if clean else "Neither model is marked as better.",
    ]
    label = slug(f"compare {a[0].model or 'a'} {b[0].model or 'b'} {a[0].data or ''}")
    return LatexTable(label, " ".join(caption), ["Figure", "A", "B", "B minus A", "p"], rows)


def _test_set(seeds: Sequence[Predictions]) -> list[str]:
    """What the records beside the predictions say of the split; nothing for a bare table."""
    records = [record for seed in seeds for record in seed.records]
    if not records:
        return []
    data, folds = records[0].data, sorted({one.data.fold for one in records if one.data.fold is not None})
    parts = [f"Protocol {data.protocol}", *[f"split {data.split}"] * bool(data.split)]
    parts += [f"fold{'s' * (len(folds) > 1)} {', '.join(map(str, folds))}"] * bool(folds)
    return [f"{', '.join(parts)}.", *caveats.data_caveats(data)]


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


_CHANGE_HEADER = ["A", "B", "B minus A", "p"]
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
            *_CHANGE_HEADER[2:],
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
            Grid(
                ["Figure", *_CHANGE_HEADER],
                [[TITLES[name], *_cells(change)] for name, change in changes.items()],
            ),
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
                [heading(comparison.attribute), "Rows", *_CHANGE_HEADER],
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
