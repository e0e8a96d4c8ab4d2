"""The app's panels are HTML in which anyone's text stays text. Nothing here knows Gradio."""

import base64
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fairdisco_hub.app.served_model import ServedModel
from fairdisco_hub.app.table_controls import Offer, name_controls, read_controls, read_offer
from fairdisco_hub.app.uploads import Upload
from fairdisco_hub.errors import FairDiscoError, explain_error
from fairdisco_hub.models.answering.verdicts import NO_ANSWER
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.later_tests import LaterTest
from fairdisco_hub.records.operating_point import MELANOMA, Level
from fairdisco_hub.reports import sections
from fairdisco_hub.reports.api import audit
from fairdisco_hub.reports.card import Evidence, gather_evidence
from fairdisco_hub.reports.caveats import SYNTHETIC
from fairdisco_hub.reports.misses_at_a_glance import tabulate_performance
from fairdisco_hub.reports.pages import frame_page, load_templates


def read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


@cache
def _load_macros() -> Any:
    names = {"sections": sections, "tabulate_performance": tabulate_performance, "SYNTHETIC": SYNTHETIC}
    return load_templates().from_string(read_asset("panels.html"), names).module


def _embed_file(kind: str, contents: bytes) -> str:
    """Give a file an address inside the page, so that the server need not keep one."""
    return f"data:{kind};base64,{base64.b64encode(contents).decode()}"


def show_mistake(error: Exception, folder: str = "") -> str:
    """Show an error that a user can mend, less the server's `folder`. Any other is raised again."""
    if (message := explain_error(error)) is None:
        raise error
    return str(_load_macros().mistake(name_controls(message.replace(folder, ""))))


def show_heading(served: ServedModel | None) -> str:
    backbone = served and served.network and served.network.spec.backbone
    return str(_load_macros().heading(served and served.name, backbone, read_asset("panels.css")))


def show_drop_box(identifier: str, invitation: str) -> str:
    return str(_load_macros().drop_box(identifier, invitation))


def show_track_record(served: ServedModel, sensitivity: float | None) -> str:
    """Show the misses of the rule that gives the verdicts. Tests of any other rule are folded away."""
    tests: list[Evidence] = []
    licence, datasets, point = getattr(served.model, "licence", None), [], served.point
    if network := served.network:
        from fairdisco_hub.models.storage import describe_model  # It imports torch.

        about = describe_model(network)
        tests = list(chain(*gather_evidence(network.record, about.later_tests)))
        licence, datasets = about.terms.kept, network.lineage.data
    level = point.get_level(sensitivity) if point else None
    rule = _identify_rule(level) if level else (None, None)
    same = [test for test in tests if _identify_rule(test.result.audit) == rule]
    others = [test for test in tests if _identify_rule(test.result.audit) != rule]
    # A later test at one sensitivity also stores what the model's other levels find there.
    also = [
        (test, found)
        for test in others
        for stored in (test.result.levels if isinstance(test.result, LaterTest) else [])
        if _identify_rule(stored) == rule
        for found in stored.datasets
    ]
    return str(_load_macros().track_record(point, level, same, also, others, licence, datasets))


def _identify_rule(rule: Level | Audit) -> tuple[float | None, float | None]:
    return rule.threshold, rule.melanoma_threshold


def show_answer(served: ServedModel, upload: Upload, skin_type: str | None, sensitivity: float | None) -> str:
    """Show the verdict, the scores that it rests on, and how often that rule errs."""
    if served.model.needs_group and not skin_type:
        raise FairDiscoError("This model needs the skin type. Choose it under “Skin type”.")
    squares, point = served.frame(upload), served.point
    found = served.assess(squares, skin_type, sensitivity)
    if found["verdict"] == NO_ANSWER:
        return str(_load_macros().no_answer(upload.name, found["reason"]))
    label, picture, no_picture = None, None, ""
    try:
        label, overlay = served.draw_saliency(squares, skin_type, found)
        picture = _embed_file("image/png", overlay)
    except FairDiscoError as error:
        no_picture = str(error)
    level, scores = point.get_level(sensitivity) if point else None, {}
    if point and level:
        score = float(point.score(np.array(list(found["probabilities"].values()))))
        if level.melanoma_threshold is not None:
            scores[MELANOMA] = found["kinds"][MELANOMA], level.melanoma_threshold
        scores[point.positive] = score, level.threshold
    return str(_load_macros().answer(upload.name, found, point, level, scores, label, picture, no_picture))


class AuditPanels(NamedTuple):
    offer: Offer
    refusal: str = ""
    report: str = ""


def show_audit(upload: Upload, values: Mapping[str, Any]) -> AuditPanels:
    """Audit an uploaded table. `values` are those of the controls."""
    with _put_on_disk(upload) as path:
        folder, offer = f"{path.parent}{os.sep}", read_offer(path, values)
        try:
            page = name_controls(audit(path, **read_controls(values)).html().replace(folder, ""))
        except Exception as error:
            return AuditPanels(offer, refusal=show_mistake(error, folder))
    report = _load_macros().report(_embed_file("text/html", page.encode()), frame_page(page))
    return AuditPanels(offer, report=str(report))


@contextmanager
def _put_on_disk(upload: Upload) -> Iterator[Path]:
    """The readers take a path, so a table is on disk for as long as it takes to read it."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, upload.name)).write_bytes(upload.contents)
        yield path
