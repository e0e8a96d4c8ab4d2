"""A model's card is written here. Every figure on it comes from a result record or an operating point."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from huggingface_hub import EvalResult, ModelCardData

from fairdisco_hub.auditing.findings import list_data_caveats, summarise_misses
from fairdisco_hub.auditing.wording import name_cases, phrase_group, title_group
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.records.identity import Identities
from fairdisco_hub.records.later_tests import LaterTest, RobustnessTest
from fairdisco_hub.records.leaks import attribute_sentences, describe_leaks, describe_left_out
from fairdisco_hub.records.licences import ALL_TERMS, Terms, licence_metadata
from fairdisco_hub.records.model import Lineage, hub_origin
from fairdisco_hub.records.operating_point import MELANOMA, Level, OperatingPoint, Performance
from fairdisco_hub.records.result import DatasetResult, Record
from fairdisco_hub.reports import caveats, sections
from fairdisco_hub.reports.labels import fit_row, wrap_label, wrap_labels
from fairdisco_hub.reports.misses_at_a_glance import (
    Glance,
    index_by_dataset,
    tabulate_glances,
    tabulate_levels,
    tabulate_performance,
)
from fairdisco_hub.reports.pages import COLOURS, render, start_plot, svg
from fairdisco_hub.reports.plots import UNIT, draw_intervals
from fairdisco_hub.reports.robustness import tabulate_robustness
from fairdisco_hub.reports.table import ReportTable
from fairdisco_hub.tables import SCALES
from fairdisco_hub.tables.groups import Banding

HUB_TAG = "fairdisco"
CARD_FILE = "README.md"
PLOT_FILE = "fairdisco/results.svg"
UNPUBLISHED_FOLDER = "path/to/model"
NOTES_MARK = "<!-- All above is generated. Notes below this line are kept when the model is published. -->"
# An earlier plot is known by this title, so it never changes.
PLOT_TITLE = "Results by group, with intervals"
_MOST_CLASSES_NAMED = 12
_OUT_OF_FOLD = "Each fold is scored by the head that never saw it, at thresholds chosen without it."
_FITTED = "The thresholds were fitted to these images, so new ones may fare worse."
_TRAINED_ON_THE_WEB = (
    "Its SigLIP backbone was trained on the web, where the atlases' photographs are, so Fitzpatrick17k may "
    "flatter it."
)
_CANNOT_TELL = "It cannot tell whether a picture shows skin, and answers for any picture."
_NO_POINT = (
    "It has no operating point, so it flags only where the most probable class is malignant, which may miss "
    "many cancers."
)

Figure = tuple[str, str | None, Estimate | None]
"""A metric's name, the rows that it is for unless it is for all, and its value."""


@dataclass(frozen=True)
class CardSubject:
    """A card can say these things of a model beside its record."""

    backbone: str
    method: str
    classes: list[str]
    stock_form: bool
    needs_group: bool
    pretrained_from: str | None
    backbone_licence: str | None
    pretraining_data: list[str] = field(default_factory=list)
    lineage: Lineage = field(default_factory=Lineage)
    operating_point: OperatingPoint | None = None
    flags_unfamiliar: bool | None = False
    """Whether it gives no answer for a picture that shows no skin. None is for a check that is untried."""
    later_tests: list[LaterTest] = field(default_factory=list)
    robustness: list[RobustnessTest] = field(default_factory=list)
    members: int = 1
    """How many runs' heads it is the mean of."""
    loads_as: str | None = None
    """The name by which it loads, for a model that comes with the package."""

    @property
    def terms(self) -> Terms:
        return Terms.of(self.lineage, self.pretrained_from, self.backbone_licence)

    @property
    def base_model(self) -> str | None:
        return hub_origin(self.pretrained_from)


@dataclass(frozen=True)
class Evidence:
    """One test of a model is shown with this, on its card and in the app."""

    result: DatasetResult
    leaks: list[str]
    caveats: list[str]

    @property
    def headline(self) -> list[str]:
        """Whom it missed there, and at what price; empty where no misses were counted."""
        return summarise_misses(self.result.audit, f"On the test images of {self.title}, it")

    @property
    def title(self) -> str:
        """Its dataset, with any thresholds."""
        audit = self.result.audit
        rule = "" if audit.threshold is None else f", at the threshold {audit.threshold:.3g}"
        also = "" if audit.melanoma_threshold is None else f" or {audit.melanoma_threshold:.3g} for melanoma"
        return self.result.data.name + rule + also

    @property
    def notes(self) -> list[str]:
        """How the model met a later test's data."""
        return self.result.notes if isinstance(self.result, LaterTest) else []

    def is_at(self, point: OperatingPoint) -> bool:
        audit = self.result.audit
        return (audit.threshold, audit.melanoma_threshold) == (point.threshold, point.melanoma_threshold)

    @property
    def direction(self) -> str:
        """Which way its scale of groups runs."""
        return SCALES[self.result.data.scale].direction if self.result.data.scale in SCALES else ""


def gather_evidence(record: Record | None, later: list[LaterTest]) -> tuple[list[Evidence], list[Evidence]]:
    """Give a model's own tests, one for each dataset, and its later ones, under names that all differ."""
    parts = (record.datasets or [DatasetResult(data=record.data, audit=record.audit)]) if record else []
    leaks = describe_leaks([record]) if record else []
    identities = Identities(result.data for result in (*parts, *later))
    renamed = (
        test.model_copy(update={"data": test.data.model_copy(update={"name": identities.title(test.data)})})
        for test in later
    )
    return [Evidence(part, leaks, list_data_caveats(part.data)) for part in parts], [
        Evidence(test, caveats.describe_later_leaks(test, record), caveats.describe_later_scope(test))
        for test in renamed
    ]


@dataclass(frozen=True)
class Column:
    """One test set in the table that leads a card."""

    glance: Glance
    leaks: list[str]
    caveats: list[str]
    levels: Mapping[float, Performance] = field(default_factory=dict)


def _list_columns(point: OperatingPoint | None, own: list[Evidence], later: list[Evidence]) -> list[Column]:
    """List the figures of the rule that `assess` follows. With no operating point, list every test."""
    tests = [test for test in (*own, *later) if test.result.audit.cases and (not point or test.is_at(point))]
    positive = point.positive if point else next((test.result.audit.positive for test in tests), None)
    columns = []
    if point:
        tested = {test.result.data.name for test in tests}
        for name, levels in index_by_dataset(point.list_levels()).items():
            # The rows that chose a threshold flatter it, and so make way for a test.
            if (found := levels.get(point.target_sensitivity)) and (point.folds or name not in tested):
                title = f"{name}, {'out of fold' if point.folds else 'validation rows'}"
                notes = [*found.caveats, *([caveats.SYNTHETIC] if found.synthetic else [])]
                notes.append(_OUT_OF_FOLD if point.folds else _FITTED)
                columns.append(Column(Glance.of_performance(title, found), [], notes, levels))
    for test in tests:
        data, audit = test.result.data, test.result.audit
        title = data.name if point else test.title
        if any(column.glance.title == title for column in columns):
            title += f" ({data.protocol}{'' if data.fold is None else f', fold {data.fold}'})"
        stored = test.result.levels if isinstance(test.result, LaterTest) and point else []
        # Another point may share the thresholds that were asked for, and not its other levels'.
        current = [_identify_level(level) for level in point.list_levels()] if point else []
        levels = {one.sensitivity: one.datasets[0] for one in stored if _identify_level(one) in current}
        if point or audit.positive == positive:
            notes = [*test.caveats, *sections.describe_unanswered(audit)]
            columns.append(Column(Glance.of_audit(title, audit, data), test.leaks, notes, levels))
    return columns


def _identify_level(level: Level) -> tuple[float, float, float | None]:
    return level.sensitivity, level.threshold, level.melanoma_threshold


def generate_card_files(
    record: Record | None,
    about: CardSubject,
    *,
    repo_id: str | None = None,
    folder: str = UNPUBLISHED_FOLDER,
    licence: str | None = None,
) -> dict[str, bytes]:
    """Write the card and its plot, by their paths in the model's folder.

    Its snippets load from `repo_id` if there is one, else by the model's own name, and else from `folder`.
    """
    own, later = gather_evidence(record, about.later_tests)
    earlier = about.lineage.stages
    name = about.loads_as or (
        record.name if record else earlier[-1].name if earlier and about.members > 1 else ""
    )
    if record and earlier and earlier[-1].weights_digest == record.model.weights_digest:
        earlier = earlier[:-1]
    command = record.training.command if record and record.training else ""
    shown_licence = licence or about.terms.kept
    point, columns = about.operating_point, _list_columns(about.operating_point, own, later)
    audits = (test.result.audit for test in (*own, *later))
    positive = point.positive if point else next((audit.positive for audit in audits if audit.cases), None)
    by_title = {column.glance.title: column.levels for column in columns}
    said: set[str] = set()

    def explain_once(table: ReportTable) -> list[str]:
        """Give the lines under a table, less the definitions that stand under an earlier one."""
        lines = [line for line in table.explanation.split("\n") if line not in said]
        said.update(lines)
        return lines

    text = render(
        "card.md",
        explain_once=explain_once,
        sections=sections,
        is_external=caveats.is_external,
        scales=SCALES,
        metadata=_write_metadata(name, own, later, about, shown_licence, repo_id),
        name=name or about.method,
        point=point,
        misses=tabulate_glances([column.glance for column in columns], str(positive)) if columns else None,
        leaks=attribute_sentences({column.glance.title: column.leaks for column in columns}),
        scope=attribute_sentences({column.glance.title: column.caveats for column in columns}),
        levels=tabulate_levels(by_title, point.positive) if point and len(point.levels) > 1 else None,
        tabulate_performance=tabulate_performance,
        tabulate_robustness=tabulate_robustness,
        list_data_caveats=list_data_caveats,
        record=record,
        own=own,
        later=later,
        about=about,
        earlier=earlier,
        earlier_data=list(dict.fromkeys(data.name for stage in earlier for data in stage.data)),
        classes=about.classes if len(about.classes) <= _MOST_CLASSES_NAMED else [],
        licence=shown_licence,
        all_terms=licence == ALL_TERMS,
        unconfirmed=licence is None and about.terms.settled is None,
        warnings=list(_list_warnings(record, about)),
        plot=PLOT_FILE,
        source=repo_id or about.loads_as or folder,
        on_hub=repo_id is not None,
        command=command,
        fence="`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", command))]),
        notes_mark=NOTES_MARK,
    )
    return {CARD_FILE: text.encode(), **({PLOT_FILE: _plot_results(own).encode()} if own else {})}


def _list_warnings(record: Record | None, about: CardSubject) -> Iterator[str]:
    if about.needs_group:
        yield caveats.NEEDS_GROUP
    if about.flags_unfamiliar is False:
        yield _CANNOT_TELL
    if about.operating_point is None and "malignant" in about.classes:
        yield _NO_POINT
    if "siglip" in f"{about.backbone} {about.pretrained_from}".lower() and about.pretrained_from:
        yield _TRAINED_ON_THE_WEB
    if record is None:
        return
    yield from [*record.notes, *describe_left_out(record.overlap)]
    pairs = zip(record.data.classes, about.classes, strict=False)
    if renamed := [f"{old} is now {new}" for old, new in pairs if old != new]:
        yield f"Classes were renamed after the test, and the results use the old names: {'; '.join(renamed)}."


def _join_lines(text: str) -> str:
    """Put a value on one line, since a line of three dashes inside it would end the metadata."""
    return " ".join(text.split())


def _write_metadata(
    name: str,
    own: list[Evidence],
    later: list[Evidence],
    about: CardSubject,
    licence: str | None,
    repo_id: str | None,
) -> str:
    link = f"https://huggingface.co/{repo_id}#licence" if repo_id else None
    if about.base_model and "+" not in about.base_model and licence == about.backbone_licence:
        link = f"https://huggingface.co/{about.base_model}"
    # The Hub's metadata has no place for a second positive class, and needs a model's name.
    plain: dict[tuple[object, ...], Evidence] = {}
    for stored, test in zip(about.later_tests, later, strict=True):
        if caveats.is_external(stored) and stored.audit.threshold is None:
            plain.setdefault((test.result.data.name, stored.data.protocol, stored.data.fold), test)
    results = [one for test in (*own, *plain.values()) for one in _list_results(test)]
    if point := about.operating_point:
        honest = [(found, "out of fold") for found in point.get_level().datasets if point.folds]
        for stored, test in zip(about.later_tests, later, strict=True):
            asked = (one for one in stored.levels if one.sensitivity == point.target_sensitivity)
            if caveats.is_external(stored) and test.is_at(point) and (level := next(asked, None)):
                told = {
                    "name": test.result.data.name,
                    "caveats": [*test.leaks, *list_data_caveats(stored.data)],
                }
                honest.append((level.datasets[0].model_copy(update=told), stored.data.protocol))
        for found, protocol in honest:
            results += _list_results_at_point(
                found, f"{protocol}, at sensitivity {point.target_sensitivity:g}"
            )
    return ModelCardData(
        library_name="timm" if about.stock_form else "fairdisco-hub",
        pipeline_tag="image-classification",
        base_model=about.base_model.split("+")
        if about.base_model and "+" in about.base_model
        else about.base_model,
        tags=[
            HUB_TAG,
            "dermatology",
            "skin-type-audit",
            *(["timm", "transformers"] if about.stock_form else []),
        ],
        model_name=_join_lines(name) or about.method if name and results else None,
        eval_results=results if name and results else None,
        **licence_metadata(licence, link),  # type: ignore[arg-type]
    ).to_yaml()


def _list_results(test: Evidence) -> Iterator[EvalResult]:
    data, audit = test.result.data, test.result.audit
    figures: list[Figure] = [(name, None, audit.metrics.get(name)) for name in METRICS]
    for key, group in audit.groups.items():
        where = _join_lines(phrase_group(audit, key))
        figures += [(name, where, getattr(group, name)) for name in ("sensitivity", "accuracy")]
    figures += [
        ("sensitivity", _join_lines(name), kind.sensitivity) for name, kind in audit.diagnoses.items()
    ]
    if rest := audit.without_precancerous:
        figures += [
            (name, sections.WITHOUT_PRECANCEROUS, getattr(rest, name))
            for name in ("sensitivity", "positive_auc")
        ]
    protocol = data.protocol if data.fold is None else f"{data.protocol}, fold {data.fold}"
    return _file_figures(data.name, [*test.leaks, *list_data_caveats(data)], protocol, figures)


def _list_results_at_point(found: Performance, protocol: str) -> Iterator[EvalResult]:
    banding = Banding(found.scale or "categories", found.attribute, {})
    parts = {None: found.overall, MELANOMA: found.melanoma, "other cancers": found.other_cancers}
    parts |= {_join_lines(banding.short(band)): misses for band, misses in found.bands.items()}
    figures: list[Figure] = [("sensitivity", name, one.sensitivity) for name, one in parts.items() if one]
    figures += [("specificity", None, found.overall.specificity), ("positive_auc", None, found.positive_auc)]
    return _file_figures(found.name, found.caveats, protocol, figures)


def _file_figures(
    dataset: str, notes: list[str], protocol: str, figures: list[Figure]
) -> Iterator[EvalResult]:
    # The Hub shows the dataset's name beside each figure, and no other text.
    title = _join_lines(" ".join([f"{dataset}.", *notes]))
    for name, config, estimate in figures:
        if estimate and estimate.value is not None:
            yield EvalResult(
                task_type="image-classification",
                dataset_type=re.sub(r"[^a-z0-9]+", "-", dataset.lower()).strip("-") or "unnamed",
                dataset_name=title.removesuffix("."),
                dataset_config=protocol,
                dataset_split="test",
                metric_type=name,
                metric_name=f"{METRICS[name].title}, {config}" if config else METRICS[name].title,
                metric_config=config,
                metric_value=round(estimate.value, 4),
            )


def _list_panels(audit: Audit) -> dict[str, list[tuple[str, Estimate]]]:
    panels = {}
    for name in ("sensitivity", "specificity") if audit.positive else ("balanced_accuracy",):
        rows = [(title_group(audit, key), getattr(group, name)) for key, group in audit.groups.items()]
        cases = f" for {name_cases(str(audit.positive))}," if name == "sensitivity" else ""
        panels[sections.title_by_group(f"{METRICS[name].title}{cases}", audit).removesuffix(",")] = [
            ("All", audit.metrics.get(name, Estimate())),
            *rows,
        ]
    kinds = list(sections.find_missable(audit).items())[:_MOST_CLASSES_NAMED]
    panels["Sensitivity by diagnosis"] = [(name, kind.sensitivity) for name, kind in kinds]
    ratios = [(METRICS[name].title, audit.metrics[name]) for name in sections.split_ratios(audit)[0]]
    panels["Ratios; grey is what equal treatment scores"] = ratios
    return panels


def _plot_results(tests: list[Evidence]) -> str:
    """Draw each dataset's figures by group, with intervals, as an SVG."""
    panels = [
        (f"{test.result.data.name}: {title}" if len(tests) > 1 else title, rows, colour)
        for test in tests
        for (title, rows), colour in zip(_list_panels(test.result.audit).items(), COLOURS, strict=False)
        if rows
    ]
    said = dict.fromkeys(sentence for test in tests for sentence in (*test.leaks, *test.caveats))
    footnotes = [line for text in ("Lines are 95% intervals.", *said) for line in textwrap.wrap(text, 100)]
    labels = [wrap_labels((name for name, _ in rows), 30) for _, rows, _ in panels]
    heights = [0.85 * fit_row(names) * (len(names) + 1) for names in labels]
    with start_plot(6.4, sum(heights) + 0.55 * len(panels) + 0.16 * len(footnotes)) as figure:
        column = figure.subplots(len(panels), height_ratios=heights, squeeze=False).flat
        for axes, (title, rows, colour), names in zip(column, panels, labels, strict=True):
            draw_intervals(axes, names, [estimate for _, estimate in rows], colour, xlim=UNIT)
            axes.set_title(wrap_label(title, 52), loc="left", fontsize=9, fontweight="bold")
        figure.supxlabel("\n".join(footnotes), x=0.01, ha="left", fontsize=8)
        return svg(figure, PLOT_TITLE)
