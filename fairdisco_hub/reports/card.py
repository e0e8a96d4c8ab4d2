"""A model's card. Every figure on it comes from a result record or an operating point."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from huggingface_hub import EvalResult, ModelCardData

from fairdisco_hub.auditing.wording import TITLES, group_phrase
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.identity import Identities
from fairdisco_hub.records.later_tests import LaterTest
from fairdisco_hub.records.leaks import describe_leaks, describe_left_out
from fairdisco_hub.records.licences import ALL_TERMS, Terms, licence_metadata
from fairdisco_hub.records.model import Lineage, Stage, hub_origin
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import DatasetResult, Record
from fairdisco_hub.reports import caveats
from fairdisco_hub.reports import sections as misses
from fairdisco_hub.reports.pages import render
from fairdisco_hub.reports.sections import MOST_CLASSES_SHOWN, card_plot, probe_table, result_tables
from fairdisco_hub.reports.table import METRICS, markdown_table, markdown_text
from fairdisco_hub.tables import SCALES

TAG = "fairdisco"
CARD = "README.md"
PLOT = "fairdisco/results.svg"
UNPUBLISHED_FOLDER = "path/to/model"
NOTES_MARK = "<!-- All above is generated. Notes below this line are kept when the model is published. -->"


@dataclass(frozen=True)
class ModelFacts:
    """What a card can say of a model beside its record."""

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
    flags_unfamiliar: bool = False
    later_tests: list[LaterTest] = field(default_factory=list)

    @property
    def terms(self) -> Terms:
        return Terms.of(self.lineage, self.pretrained_from, self.backbone_licence)

    @property
    def base_model(self) -> str | None:
        return hub_origin(self.pretrained_from)


def card_files(
    record: Record | None,
    about: ModelFacts,
    *,
    repo_id: str | None = None,
    folder: str = UNPUBLISHED_FOLDER,
    licence: str | None = None,
) -> dict[str, bytes]:
    """The card and its plot, by their paths in the model's folder.

    Its snippets load from `repo_id` if there is one, and otherwise from `folder`.
    """
    parts = (record.datasets or [DatasetResult(data=record.data, audit=record.audit)]) if record else []
    own = record.model.weights_digest if record else None
    earlier = about.lineage.stages
    if earlier and earlier[-1].weights_digest == own:
        earlier = earlier[:-1]
    command = record.training.command if record and record.training else ""
    shown_licence = licence or about.terms.kept
    leaks = describe_leaks([record]) if record else []
    later_tests = with_distinct_titles(about.later_tests, parts)
    text = render(
        "cards/card.md",
        text=markdown_text,
        table=markdown_table,
        tables=result_tables,
        misses=misses,
        scope=caveats.data_caveats,
        doubts=caveats.later_test_scope,
        leaks=leaks,
        later_tests=later_tests,
        later_leaks=partial(caveats.later_test_leaks, record=record),
        is_external=caveats.is_external,
        scales=SCALES,
        metadata=_metadata(record, parts, later_tests, about, shown_licence, repo_id),
        record=record,
        parts=parts,
        about=about,
        earlier=earlier,
        earlier_data=_data_names(earlier),
        classes=about.classes if len(about.classes) <= MOST_CLASSES_SHOWN else [],
        licence=shown_licence,
        all_terms=licence == ALL_TERMS,
        unconfirmed=licence is None and about.terms.settled is None,
        warnings=list(dict.fromkeys(_warnings(record, parts, about))),
        probe=probe_table(record.probe, record.audit.attribute) if record else None,
        plot=PLOT,
        source=repo_id or folder,
        on_hub=repo_id is not None,
        command=command,
        fence="`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", command))]),
        notes_mark=NOTES_MARK,
    )
    files = {CARD: text, **({PLOT: card_plot(parts, leaks)} if parts else {})}
    return {name: contents.encode() for name, contents in files.items()}


def with_distinct_titles(tests: list[LaterTest], own: list[DatasetResult]) -> list[LaterTest]:
    """Rename the later tests whose names would not tell them from the card's other results."""
    identities = Identities(result.data for result in (*own, *tests))
    return [
        test.model_copy(update={"data": test.data.model_copy(update={"name": identities.title(test.data)})})
        for test in tests
    ]


def _data_names(stages: list[Stage]) -> list[str]:
    return list(dict.fromkeys(data.name for stage in stages for data in stage.data))


def _warnings(record: Record | None, parts: list[DatasetResult], about: ModelFacts) -> Iterator[str]:
    for part in parts:
        yield from caveats.data_caveats(part.data)
    if about.needs_group:
        yield caveats.NEEDS_GROUP
    if record is None:
        return
    yield from describe_left_out(record.overlap)
    pairs = zip(record.data.classes, about.classes, strict=False)
    if renamed := [f"{old} is now {new}" for old, new in pairs if old != new]:
        yield f"Classes were renamed after the test, and the results use the old names: {'; '.join(renamed)}."


def _one_line(text: str) -> str:
    """A line of three dashes inside a value would end the metadata."""
    return " ".join(text.split())


def _metadata(
    record: Record | None,
    parts: list[DatasetResult],
    later_tests: list[LaterTest],
    about: ModelFacts,
    licence: str | None,
    repo_id: str | None,
) -> str:
    if about.base_model and licence == about.backbone_licence:
        link = f"https://huggingface.co/{about.base_model}"
    else:
        link = f"https://huggingface.co/{repo_id}#licence" if repo_id else f"{CARD}#licence"
    # The Hub's metadata has no place for a threshold or a second positive class, and needs a model's name.
    plain: dict[tuple[object, ...], LaterTest] = {}
    for test in later_tests:
        if caveats.is_external(test) and test.audit.threshold is None:
            plain.setdefault((test.data.name, test.data.protocol, test.data.fold), test)
    results = []
    if record:
        results += [one for part in parts for one in _eval_results(part, describe_leaks([record]))]
        for test in plain.values():
            results += _eval_results(test, caveats.later_test_leaks(test))
    return ModelCardData(
        library_name="timm" if about.stock_form else "fairdisco-hub",
        pipeline_tag="image-classification",
        base_model=about.base_model,
        tags=[TAG, "dermatology", "skin-type-audit", *(["timm", "transformers"] if about.stock_form else [])],
        model_name=_one_line(record.name) or about.method if record else None,
        eval_results=results or None,
        **licence_metadata(licence, link),  # type: ignore[arg-type]
    ).to_yaml()


def _eval_results(part: DatasetResult, leaks: list[str]) -> Iterator[EvalResult]:
    data, audit = part.data, part.audit
    # The Hub shows the dataset's name beside each figure, and no other text.
    title = _one_line(" ".join([f"{data.name}.", *leaks, *caveats.data_caveats(data)])).removesuffix(".")
    names = ("sensitivity", "specificity", "sensitivity_gap", "positive_auc", *METRICS)
    figures: list[tuple[str, str | None, Estimate | None]]
    figures = [(name, None, audit.metrics.get(name)) for name in names]
    for key, group in audit.groups.items():
        where = _one_line(group_phrase(audit, key))
        figures += [(name, where, getattr(group, name)) for name in ("sensitivity", "accuracy")]
    for name, config, estimate in figures:
        if estimate and estimate.value is not None:
            yield EvalResult(
                task_type="image-classification",
                dataset_type=re.sub(r"[^a-z0-9]+", "-", data.name.lower()).strip("-") or "unnamed",
                dataset_name=title,
                dataset_config=data.protocol if data.fold is None else f"{data.protocol}, fold {data.fold}",
                dataset_split="test",
                metric_type=name,
                metric_name=f"{TITLES[name]}, {config}" if config else TITLES[name],
                metric_config=config,
                metric_value=round(estimate.value, 4),
            )
