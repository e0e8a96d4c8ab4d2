"""`audit` and `compare` return these reports, which print, plot and save themselves."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from pydantic import BaseModel

from fairdisco_hub.auditing.findings import list_data_caveats, list_leading_findings
from fairdisco_hub.auditing.verdicts import list_leading_verdicts
from fairdisco_hub.auditing.wording import (
    capitalise,
    find_banding,
    format_count,
    name_cases,
    phrase_group,
    title_group,
)
from fairdisco_hub.errors import FairDiscoError, unknown
from fairdisco_hub.files import PAGE_MARK, check_output, slug, write_file
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import (
    Audit,
    Cases,
    Change,
    Comparison,
    Estimate,
    GroupChange,
    PairedMisses,
    Side,
    SubsetChange,
)
from fairdisco_hub.records.leaks import attribute_sentences, describe_leaks, is_contaminated
from fairdisco_hub.records.result import Record
from fairdisco_hub.reports import caveats
from fairdisco_hub.reports.pages import PLOT_MARK, encode_plot, frame_page, render
from fairdisco_hub.reports.plots import Plot, plot_audit, plot_comparison
from fairdisco_hub.reports.sections import (
    explain_metrics,
    explain_undefined,
    list_predictive_values,
    split_ratios,
    tabulate_audit,
    tabulate_by_band,
    title_by_group,
    title_corner,
)
from fairdisco_hub.reports.table import (
    LATEX_MARK,
    Cell,
    Count,
    PValue,
    Quantity,
    ReportTable,
    format_latex,
    format_text,
)
from fairdisco_hub.tables import SCALES, spreadsheet_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKS = {
    ".html": PAGE_MARK,
    ".htm": PAGE_MARK,
    ".json": rb'\A\{\s*"format":\s*[12],\s*"n":\s*\d+,\s*"(unknown_group|patients)":',
    ".tex": LATEX_MARK,
    ".csv": rb"\Ametric,(a,b,)?value,low,high,p_value,",
} | dict.fromkeys((".png", ".svg", ".pdf"), PLOT_MARK)
_INTERVALS = "Brackets hold 95% intervals."
_BOLD = "Bold marks the better model where a paired test gives p under 0.05; DPM is never marked."
_NO_VERDICT = (
    "These figures cannot say which model is better, whatever their p-values. "
    "Score both with `fairdisco benchmark`, which leaves out the images that a model trained on."
)

Framer = Callable[[Any], pd.DataFrame]
Row = tuple[str, dict[str, Cell]]


class Outline(NamedTuple):
    """The terminal and the page both give a report's words and tables in this order."""

    title: str
    summary: list[str]
    headline: list[str]
    notes: list[str]
    leading: list[ReportTable]
    findings: list[str]
    sections: list[ReportTable]
    origin: list[str]


class BaseReport(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def to_frame(self, table: str = "metrics") -> pd.DataFrame: ...

    @property
    @abstractmethod
    def leaks(self) -> list[str]:
        """Why the figures are too good, by the records beside the predictions. Every form opens with it."""

    @abstractmethod
    def _write_outline(self) -> Outline: ...

    @abstractmethod
    def _draw_plots(self) -> dict[str, Plot]:
        """Give the plots by name, starting with `overview`."""

    @abstractmethod
    def _tabulate_for_paper(self) -> dict[str, ReportTable]:
        """Give the tables by their labels, with notes that can stand alone."""

    def plot(self, name: str = "overview") -> "Figure":
        """Draw one of the page's plots with Matplotlib. An unknown name is refused with those there are."""
        plots = self._draw_plots()
        if name not in plots:
            raise unknown("plot", name, plots)
        return plots[name].figure(self.leaks)

    def html(self) -> str:
        """Write one self-contained page with plots."""
        overview, *plots = self._draw_plots().values()
        outline = self._write_outline()._asdict()
        return render("audit.html", **outline, leaks=self.leaks, overview=overview, plots=plots)

    def latex(self) -> str:
        """Write tables for a paper, each with a label and a caption that names the data and settings."""
        tables = self._tabulate_for_paper()
        return format_latex(
            {label: replace(one, title=" ".join([*self.leaks, one.title])) for label, one in tables.items()}
        )

    def _pick_frame(self, frames: Mapping[str, Framer], name: str, figures: BaseModel) -> pd.DataFrame:
        if name not in frames:
            raise unknown("table", name, frames)
        frame = frames[name](figures)
        return frame.assign(caveat=spreadsheet_text(" ".join(self.leaks))) if self.leaks else frame

    def save(self, path: str | os.PathLike[str], plot: str = "overview") -> Path:
        """Write the form that the name's suffix asks for. Only an earlier file of the same kind is replaced.

        `.html` is the page, `.tex` is `latex()`, `.json` is `to_dict()`, `.csv` is `to_frame()`, and `.pdf`,
        `.svg` and `.png` are the plot of this name.
        """
        path = Path(path).expanduser()
        check_output(path, find_mark(path))
        write_file(path, self._encode(path.suffix.lower(), plot))
        return path

    def _encode(self, suffix: str, plot: str) -> str | bytes:
        if suffix in (".html", ".htm"):
            return self.html()
        if suffix == ".json":
            return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"
        if suffix == ".csv":
            return self.to_frame().to_csv(lineterminator="\n")
        if suffix == ".tex":
            return self.latex()
        return encode_plot(self.plot(plot), suffix[1:])

    def __str__(self) -> str:
        outline = self._write_outline()
        return format_text(
            [
                "\n".join(self.leaks),
                "\n".join([outline.title, *outline.summary, *outline.origin]),
                "\n".join(f"Note: {note}" for note in outline.notes),
                "\n".join(outline.headline),
                *outline.leading,
                "\n".join(outline.findings),
                *outline.sections,
                f"{_INTERVALS} Research software, not a medical device.",
            ]
        )

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return frame_page(self.html())


def find_mark(path: Path) -> bytes:
    """Give the mark by which an earlier report under this name is known."""
    if (suffix := path.suffix.lower()) not in _MARKS:
        raise FairDiscoError(
            f"A report cannot be saved as {path}. End the name in one of {', '.join(_MARKS)}."
        )
    return _MARKS[suffix]


@dataclass(frozen=True, repr=False, eq=False)
class Report(BaseReport):
    """`audit` holds the figures. Print it, or use `to_frame()`, `plot()`, `html()` or `save(path)`."""

    audit: Audit
    _coded: Predictions

    def __post_init__(self) -> None:
        self.audit.findings = list(dict.fromkeys([*self.leaks, *self.audit.findings]))

    @property
    def leaks(self) -> list[str]:
        return describe_leaks(self._coded.records)

    def to_dict(self) -> dict[str, Any]:
        """Give what `fairdisco audit --json` prints."""
        return self.audit.model_dump(mode="json")

    def to_frame(self, table: str = "metrics") -> pd.DataFrame:
        """Give a row for each of the "metrics", the "groups", the "diagnoses", or a group's "classes"."""
        frames = {"metrics": _frame_estimates, **_SHARED_FRAMES, "classes": _frame_classes}
        return self._pick_frame(frames, table, self.audit)

    def _draw_plots(self) -> dict[str, Plot]:
        return plot_audit(self.audit, self._coded)

    def _tabulate_for_paper(self) -> dict[str, ReportTable]:
        outline, records = self._write_outline(), self._coded.records
        settings = caveats.describe_settings({"the model": records})
        about = [*outline.summary, *_describe_split(records), settings]
        return {
            slug(f"{table.title} {outline.title}"): replace(
                table,
                title=f"{outline.title}: {table.title}",
                note=" ".join([*about, *outline.notes, table.note, _INTERVALS]),
            )
            for table in (*outline.leading, *outline.sections)
            if not table.folded
        }

    def _write_outline(self) -> Outline:
        audit, read = self.audit, self._coded
        first, sections = list_leading_findings(audit), tabulate_audit(audit)
        return Outline(
            title=f"Audit of {read.model or PurePath(read.name).name or read.name}"
            + (f" on {read.data}" if read.data else ""),
            summary=[f"{_describe_extent(audit, 'rows')} {self._describe_decision()}".strip()],
            headline=first,
            notes=audit.notes,
            leading=sections.leading,
            findings=[sentence for sentence in audit.findings if sentence not in (*self.leaks, *first)],
            sections=[*sections.by_diagnosis, *sections.further],
            origin=[read.origin] if read.origin else [],
        )

    def _describe_decision(self) -> str:
        if self.audit.positive is None:
            return "To count missed cases, name the class that matters with --positive."
        if self.audit.threshold is None:
            return ""
        melanoma = self.audit.melanoma_threshold
        also = "" if melanoma is None else f", or from a probability of melanoma of {melanoma:.4g}"
        return f"A row counts as {self.audit.positive} from a score of {self.audit.threshold:.4g}{also}."


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonReport(BaseReport):
    """`comparison` holds the figures. Print it, or use `to_frame()`, `plot()`, `html()` or `save(path)`."""

    comparison: Comparison
    _a: list[Predictions]
    _b: list[Predictions]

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
        return {side: [one for seed in seeds for one in seed.records] for side, seeds in sides.items()}

    @property
    def _contaminated(self) -> bool:
        return any(is_contaminated(record) for records in self._records.values() for record in records)

    def to_dict(self) -> dict[str, Any]:
        """Give what `fairdisco compare --json` prints."""
        return self.comparison.model_dump(mode="json")

    def to_frame(self, table: str = "metrics") -> pd.DataFrame:
        """Give a row for each of the "metrics", the "groups" or the "diagnoses". A value is B minus A."""
        frames = {"metrics": _frame_changes, **_SHARED_FRAMES}
        return self._pick_frame(frames, table, self.comparison)

    def _draw_plots(self) -> dict[str, Plot]:
        return plot_comparison(self.comparison, self._a, self._b)

    def _tabulate_for_paper(self) -> dict[str, ReportTable]:
        comparison, outline, clean = self.comparison, self._write_outline(), not self._contaminated
        by_group = "sensitivity" if comparison.positive else "accuracy"
        rows = []
        for name, change in comparison.metrics.items():
            title, better = METRICS[name].title, METRICS[name].better if clean else "neither"
            if change.a is not None:
                rows.append((title, _list_change(change, better)))
            if name == by_group:
                rows += [
                    (f"{title}, {phrase_group(comparison, key)}", _list_change(getattr(group, name), better))
                    for key, group in comparison.groups.items()
                ]
                rows += [
                    (f"{title}, {key}", _list_change(kind.sensitivity, better))
                    for key, kind in comparison.diagnoses.items()
                    if kind.missed.positives
                ]
        notes = [
            *(line if line.endswith(".") else f"{line}." for line in outline.summary),
            *_describe_split([*self._records["A"], *self._records["B"]]),
            caveats.describe_settings(self._records),
            *outline.notes,
            f"{_INTERVALS} They count the spread between seeds where there are several.",
            _BOLD if clean else "Neither model is marked as better.",
        ]
        a, b = self._a[0], self._b[0]
        label = slug(f"compare {a.model or 'a'} {b.model or 'b'} {a.data or ''}")
        return {label: ReportTable.from_rows(outline.title, "Metric", rows, note=" ".join(notes))}

    def _write_outline(self) -> Outline:
        comparison = self.comparison
        first = [_NO_VERDICT] if self._contaminated else list_leading_verdicts(comparison)
        a, b = self._a[0], self._b[0]
        extent = _describe_extent(comparison, "paired rows")
        by_group = [
            _tabulate_group_changes(comparison, name)
            for name in GroupChange.model_fields
            if name in comparison.metrics and name != "sensitivity"
        ]
        ratios, others = split_ratios(comparison)
        sections = [
            _tabulate_changes(comparison, "Ratios between groups", ratios),
            replace(_tabulate_changes(comparison, "Other metrics", others), explained_in_text=False),
        ]
        if comparison.positive:
            leading = [*_tabulate_paired_misses(comparison)]
            leading.append(_tabulate_changes(comparison, *list_predictive_values(comparison)))
            sections = [*_tabulate_paired_diagnoses(comparison), *sections, *by_group]
        else:
            leading, sections = by_group[:1], [*sections, *by_group[1:]]
            extent += " To compare missed cases, name the class that matters with --positive."
        return Outline(
            title="Comparison of two models" + (f" on {data}" if (data := a.data or b.data) else ""),
            summary=[
                f"A: {_name_side(comparison.a, a.model)}",
                f"B: {_name_side(comparison.b, b.model)}",
                extent,
            ],
            headline=first,
            notes=comparison.notes,
            leading=[table for table in leading if table.rows],
            findings=[sentence for sentence in comparison.findings if sentence not in (*self.leaks, *first)],
            sections=[table for table in sections if table.rows],
            origin=[f"{letter}: {read.origin}" for letter, read in (("A", a), ("B", b)) if read.origin],
        )


def _describe_extent(measured: Audit | Comparison, rows: str) -> str:
    """Say how large the test set is, and what its groups are."""
    units = f" from {measured.patients:,} {measured.unit}s" if measured.patients else ""
    classes = "1 class" if len(measured.classes) == 1 else f"{len(measured.classes)} classes"
    if not measured.groups:
        return f"{measured.n:,} {rows}{units}, in {classes} and no groups."
    groups = "1 group" if len(measured.groups) == 1 else f"{len(measured.groups)} groups"
    direction = SCALES[measured.scale or "categories"].direction
    text = f"{measured.n:,} {rows}{units}, in {classes} and {groups} by {measured.attribute}."
    return f"{text} {direction}".strip()


def _describe_split(records: Sequence[Record]) -> list[str]:
    """Say what the records beside the predictions know of the split. A bare table has none."""
    if not records:
        return []
    data, folds = records[0].data, sorted({one.data.fold for one in records if one.data.fold is not None})
    text = f"Protocol {data.protocol}"
    if data.split:
        text += f", split {data.split}"
    if folds:
        text += f", {'folds' if len(folds) > 1 else 'fold'} {', '.join(map(str, folds))}"
    return [f"{text}.", *list_data_caveats(data)]


def _name_side(side: Side, model: str | None) -> str:
    facts = [side.name] if model and model != side.name else []
    if side.seeds > 1:
        facts.append(f"mean of {side.seeds} runs")
    if side.threshold is not None:
        facts.append(f"threshold {side.threshold:.4g}")
    if side.melanoma_threshold is not None:
        facts.append(f"{side.melanoma_threshold:.4g} for melanoma")
    return (model or side.name) + (f" ({'; '.join(facts)})" if facts else "")


def _list_change(change: Change, better: str = "neither") -> dict[str, Cell]:
    """Give the cells of a difference. Where "higher" or "lower" is `better`, a clear lead is bold."""
    real = better != "neither" and change.p_value is not None and change.p_value < LEVEL
    b_is_better = ((change.value or 0) > 0) == (better == "higher")
    return {
        "A": Quantity(change.a, bold=real and not b_is_better),
        "B": Quantity(change.b, bold=real and b_is_better),
        "B minus A": Quantity.of(change, signed=True),
        "p": PValue(change.p_value, change.p_floor),
    }


def _list_paired_misses(missed: PairedMisses | None, change: Change | None) -> dict[str, Cell]:
    positives, a, b = (missed.positives, missed.a, missed.b) if missed else (0, 0, 0)
    rates = _list_change(change if change and positives else Change()).values()
    titles = ("A missed", "B missed", "A's sensitivity", "B's", "B minus A", "p")
    return dict(zip(titles, [Count(a, positives), Count(b, positives), *rates], strict=True))


def _tabulate_paired_misses(comparison: Comparison) -> Iterator[ReportTable]:
    """Give the misses by group, by band where bands join groups, and by diagnosis."""

    def list_rows(parts: Iterable[tuple[str, GroupChange | SubsetChange | None]]) -> list[Row]:
        return [(name, _list_paired_misses(one.missed, one.sensitivity)) for name, one in parts if one]

    title, banding = f"Missed {name_cases(str(comparison.positive))}", find_banding(comparison)
    groups = [(title_group(comparison, key), group) for key, group in comparison.groups.items()]
    rows = list_rows([*groups, ("(unknown)", comparison.ungrouped)])
    rows.append(("(all)", _list_paired_misses(comparison.missed, comparison.metrics["sensitivity"])))
    note = "Sensitivity is the share of them found. Each p is a two-sided paired test."
    yield ReportTable.from_rows(title_by_group(title, comparison), title_corner(comparison), rows, note=note)
    rows = list_rows((name, kind) for name, kind in comparison.diagnoses.items() if kind.missed.positives)
    if rows and (rest := _count_undiagnosed(comparison)):
        rows.append(("(unknown)", _list_paired_misses(rest, None)))
    yield ReportTable.from_rows(f"{title} by diagnosis", "Diagnosis", rows)
    rows = list_rows((banding.heading(band), part) for band, part in comparison.bands.items())
    yield ReportTable.from_rows(f"{title} in bands", title_corner(comparison), rows)


def _count_undiagnosed(comparison: Comparison) -> PairedMisses | None:
    kinds = [kind.missed for kind in comparison.diagnoses.values()]
    rest = {name: total - sum(getattr(one, name) for one in kinds) for name, total in comparison.missed or ()}
    return (
        PairedMisses(**{name: round(abs(one), 6) for name, one in rest.items()})
        if rest.get("positives")
        else None
    )


def _tabulate_paired_diagnoses(comparison: Comparison) -> Iterator[ReportTable]:
    """Give each diagnosis's misses by band, and its false alarms."""
    cells = {
        name: {
            band: f"A {format_count(one.a)}, B {format_count(one.b)} of {one.positives:,}"
            for band, one in kind.bands.items()
        }
        for name, kind in comparison.diagnoses.items()
        if kind.missed.positives
    }
    yield tabulate_by_band(comparison, "Missed cases", cells)
    rows: list[Row] = [
        (name, {"Rows": others, **_list_change(kind.specificity)})
        for name, kind in comparison.diagnoses.items()
        if (others := kind.n - kind.missed.positives)
    ]
    yield ReportTable.from_rows("Specificity by diagnosis", "Diagnosis", rows)


def _tabulate_changes(comparison: Comparison, title: str, names: list[str]) -> ReportTable:
    perfect = [
        f"A model with no errors has a {METRICS[name].title} of {score:.3f} here."
        for name in names
        if (score := comparison.metrics[name].perfect) is not None
    ]
    return ReportTable.from_rows(
        title,
        "Metric",
        [(METRICS[name].title, _list_change(comparison.metrics[name])) for name in names],
        note="\n".join([*perfect, *explain_undefined(comparison.metrics, names)]),
        meanings=explain_metrics(names),
    )


def _tabulate_group_changes(comparison: Comparison, name: str) -> ReportTable:
    changes = {key: getattr(group, name) for key, group in comparison.groups.items()}
    measured = [change for change in changes.values() if change.a is not None]
    rows = [
        (title_group(comparison, key), {"Rows": comparison.groups[key].n, **_list_change(change)})
        for key, change in changes.items()
    ]
    if ungrouped := comparison.n - sum(group.n for group in comparison.groups.values()):
        change = getattr(comparison.ungrouped, name, None)
        rows.append(("(unknown)", {"Rows": ungrouped, **(_list_change(change) if change else {})}))
    reasons = sorted({change.reason for change in measured if change.reason})
    return ReportTable.from_rows(
        f"{METRICS[name].title} by {comparison.attribute}",
        capitalise(comparison.attribute),
        rows if measured else [],
        note=" ".join(f"No difference is given where {reason}." for reason in reasons),
    )


_ESTIMATE = ("value", "low", "high")
_CHANGE = ("a", "b", "value", "low", "high", "p_value")


def _frame_estimates(audit: Audit) -> pd.DataFrame:
    rows = {
        name: _pick_numbers(one, _ESTIMATE)
        | _pick_numbers(one.chance or one, ("p_value",))
        | {"reason": one.reason}
        for name, one in audit.metrics.items()
    }
    return pd.DataFrame(rows.values(), index=pd.Index(rows, name="metric"))


def _frame_changes(comparison: Comparison) -> pd.DataFrame:
    rows = [_pick_numbers(one, _CHANGE) | {"reason": one.reason} for one in comparison.metrics.values()]
    return pd.DataFrame(rows, index=pd.Index(comparison.metrics, name="metric"))


def _frame_groups(measured: Audit | Comparison) -> pd.DataFrame:
    rows = [_flatten(dict(group)) for group in measured.groups.values()]
    return pd.DataFrame(rows, index=pd.Index(measured.groups, name="group"))


def _frame_diagnoses(measured: Audit | Comparison) -> pd.DataFrame:
    rows = [_flatten(dict(kind)) for kind in measured.diagnoses.values()]
    return pd.DataFrame(rows, index=pd.Index(measured.diagnoses, name="diagnosis"))


_SHARED_FRAMES: dict[str, Framer] = {"groups": _frame_groups, "diagnoses": _frame_diagnoses}


def _frame_classes(audit: Audit) -> pd.DataFrame:
    cells = [
        {"class": label, "group": name, "n": group.support[label]}
        | _flatten({"recall": group.recall[label], "precision": group.precision[label]})
        for label in audit.classes
        for name, group in audit.groups.items()
    ]
    return pd.DataFrame(cells, columns=None if cells else ["class", "group"]).set_index(["class", "group"])


def _pick_numbers(estimate: BaseModel, fields: tuple[str, ...]) -> dict[str, Any]:
    return {field: float("nan") if (one := getattr(estimate, field)) is None else one for field in fields}


def _flatten(fields: dict[str, Any]) -> dict[str, Any]:
    """Give the counts, and then columns such as `accuracy`, `accuracy_low` and `accuracy_high`."""
    counts: dict[str, int] = {}
    figures: dict[str, Any] = {}
    for name, item in fields.items():
        if isinstance(item, int):
            counts[name] = item
        elif isinstance(item, float):
            figures[name] = item
        elif isinstance(item, Cases):
            counts |= dict(item)
        elif isinstance(item, PairedMisses):
            counts |= {part if part == "positives" else f"missed_{part}": one for part, one in item}
        elif isinstance(item, Estimate | Change):
            numbers = _pick_numbers(item, _ESTIMATE if isinstance(item, Estimate) else _CHANGE)
            figures |= {name if part == "value" else f"{name}_{part}": one for part, one in numbers.items()}
    return counts | figures
