"""A model's card. Every figure on it comes from a result record."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from fairdisco_hub.records.licences import inherited_licence, licence_metadata
from fairdisco_hub.records.result import Record
from fairdisco_hub.reports.cards import caveats
from fairdisco_hub.reports.cards.figures import (
    METRICS,
    audit_tables,
    markdown_table,
    markdown_text,
    results_plot,
)
from fairdisco_hub.reports.pages import render

TAG = "fairdisco"
CARD = "README.md"
PLOT = "fairdisco/results.svg"
UNPUBLISHED_FOLDER = "path/to/model"
NOTES_MARK = "<!-- All above is generated. Notes below this line are kept when the model is published. -->"


@dataclass(frozen=True)
class ModelFacts:
    """What a card can say of a model that has no record."""

    backbone: str
    method: str
    classes: list[str]
    stock_form: bool
    needs_group: bool
    pretrained_from: str | None
    backbone_licence: str | None


@dataclass(frozen=True)
class Runs:
    """For the card of a leaderboard entry, whose figures come from runs that left no published weights."""

    folds: list[int]
    seeds: list[int]
    spread: dict[str, float] = field(default_factory=dict)


def card_files(
    record: Record | None,
    about: ModelFacts,
    *,
    repo_id: str | None = None,
    folder: str = UNPUBLISHED_FOLDER,
    licence: str | None = None,
    runs: Runs | None = None,
) -> dict[str, bytes]:
    """The card and its plot, by their paths in the model's folder.

    Its snippets load from `repo_id` if there is one, and otherwise from `folder`.
    """
    licence = licence or inherited_licence(record)
    scope = caveats.data_caveats(record.data) if record else []
    warnings = [
        *scope,
        *([caveats.TEST_SELECTED] if record and caveats.chosen_on_test(record) else []),
        *([caveats.NEEDS_GROUP] if about.needs_group else []),
    ]
    if record and record.overlap and record.overlap.images:
        warnings.append(f"{record.overlap.images:,} test images are copies of training images.")
    metadata = yaml.safe_dump(
        _metadata(record, about, licence), sort_keys=False, allow_unicode=True, width=1000
    )
    command = record.training.command if record and record.training else ""
    text = render(
        "cards/card.md",
        text=markdown_text,
        table=markdown_table,
        metadata=metadata,
        record=record,
        about=about,
        runs=runs,
        licence=licence,
        warnings=warnings,
        scope=scope,
        tables=audit_tables(record.audit, record.probe, runs.spread if runs else {}) if record else [],
        plot=PLOT,
        source=repo_id or folder,
        on_hub=repo_id is not None,
        command=command,
        fence="`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", command))]),
        notes_mark=NOTES_MARK,
    )
    files = {CARD: text, **({PLOT: results_plot(record.audit, scope)} if record else {})}
    return {name: contents.encode() for name, contents in files.items()}


def own_notes(card: bytes) -> bytes:
    """What its owner wrote under a card."""
    return card.replace(b"\r\n", b"\n").partition(f"{NOTES_MARK}\n".encode())[2]


def _one_line(text: str) -> str:
    """A line of three dashes inside a value would end the metadata."""
    return " ".join(text.split())


def _metadata(record: Record | None, about: ModelFacts, licence: str | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "library_name": "timm" if about.stock_form else "fairdisco-hub",
        "pipeline_tag": "image-classification",
        **licence_metadata(licence),
        **({"base_model": about.pretrained_from} if about.pretrained_from else {}),
        "tags": [
            TAG,
            "dermatology",
            "skin-type-audit",
            *(["timm", "transformers"] if about.stock_form else []),
        ],
    }
    if record is None:
        return metadata
    data, audit = record.data, record.audit
    figures = [({"type": name, "name": title}, audit.metrics.get(name)) for name, title in METRICS.items()]
    for name, group in audit.groups.items():
        where = _one_line(f"{audit.attribute} {name}")
        for kind in ("accuracy", "sensitivity"):
            figures.append(
                (
                    {"type": kind, "name": f"{kind.capitalize()}, {where}", "config": where},
                    getattr(group, kind),
                )
            )
    result = {
        "task": {"type": "image-classification"},
        "dataset": {
            "type": re.sub(r"[^a-z0-9]+", "-", data.name.lower()).strip("-") or "unnamed",
            "name": _one_line(" ".join([f"{data.name}.", *caveats.data_caveats(data)])).removesuffix("."),
            "config": data.protocol if data.fold is None else f"{data.protocol}, fold {data.fold}",
            "split": "test",
        },
        "metrics": [
            names | {"value": round(estimate.value, 4)}
            for names, estimate in figures
            if estimate and estimate.value is not None
        ],
    }
    return metadata | {"model-index": [{"name": _one_line(record.name), "results": [result]}]}
