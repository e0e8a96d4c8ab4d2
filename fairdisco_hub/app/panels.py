"""The app's panels are HTML in which anyone's text stays text. Nothing here knows Gradio."""

import base64
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec

from fairdisco_hub.app.uploads import Upload
from fairdisco_hub.errors import FairDiscoError, explain_error
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.images.overlay import draw_overlay
from fairdisco_hub.models import storage
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.predictor import encode_groups
from fairdisco_hub.models.saliency import choose_explained_class, compute_saliency, find_class
from fairdisco_hub.predictions.rows import parse_where
from fairdisco_hub.reports import sections
from fairdisco_hub.reports.api import audit
from fairdisco_hub.reports.card import gather_evidence
from fairdisco_hub.reports.pages import frame_page, load_templates

Arguments = ParamSpec("Arguments")
_MOST_CLASSES = 8


@cache
def _load_macros() -> Any:
    source = Path(__file__).with_name("panels.html").read_text(encoding="utf-8")
    return load_templates().from_string(source, {"sections": sections}).module


def _embed_file(kind: str, contents: bytes) -> str:
    """Give a file an address inside the page, so that the server need not keep one."""
    return f"data:{kind};base64,{base64.b64encode(contents).decode()}"


def _show_mistakes(panel: Callable[Arguments, str]) -> Callable[Arguments, str]:
    @wraps(panel)
    def shown(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        try:
            return str(panel(*arguments, **options))
        except Exception as error:
            if (message := explain_error(error)) is None:
                raise
            return str(_load_macros().mistake(message))

    return shown


def show_heading(model: FairDisCo | None) -> str:
    name = model and (model.record.name if model.record else model.spec.method)
    return str(_load_macros().heading(name, model and model.spec.backbone))


def show_track_record(model: FairDisCo) -> str:
    """Show the model's measured misses, by dataset and group, and its operating point."""
    own, later = gather_evidence(model.record, model.later_tests.results if model.later_tests else [])
    licence = storage.describe_model(model).terms.kept
    return str(_load_macros().track_record(own, later, model.operating_point, licence, model.lineage.data))


@_show_mistakes
def show_answer(model: FairDisCo, upload: Upload, skin_type: str | None = None) -> str:
    if model.needs_group and not skin_type:
        raise FairDiscoError("This model needs the skin type. Choose it, and drop the photograph again.")
    try:
        squares = model.framing(decode(upload.contents))[None]
    except FairDiscoError as error:
        raise FairDiscoError(f"{upload.name} cannot be read: {error}.") from error
    codes, point = encode_groups(model, [skin_type], 1), model.operating_point
    (found,) = model._assessing("fp32")(squares, codes)
    label, picture, no_picture = choose_explained_class(found, point), None, ""
    try:
        (saliency,) = compute_saliency(model, squares, codes, find_class(model, label))
        picture = _embed_file("image/png", draw_overlay(model.framing.centre(squares)[0], saliency, label))
    except FairDiscoError as error:
        no_picture = str(error)
    ranked = sorted(found["probabilities"].items(), key=lambda item: -item[1])
    score = point and sum(list(found["probabilities"].values())[output] for output in point.outputs)
    shown = ranked[:_MOST_CLASSES]
    return _load_macros().answer(upload.name, found, shown, point, score, label, picture, no_picture)


@_show_mistakes
def show_audit(upload: Upload | None, merge_skin_types: bool, given: dict[str, str]) -> str:
    """Audit an uploaded table. `given` holds arguments of `audit`, as they were typed."""
    if upload is None:
        raise FairDiscoError("Drop a table of predictions first.")
    options: dict[str, Any] = {"merge_skin_types": merge_skin_types, **given}
    if "classes" in given:
        options["classes"] = [name.strip() for name in given["classes"].split(",")]
    if "where" in given:
        options["where"] = parse_where(given["where"].split(","))
    for name in given.keys() & {"threshold", "prevalence"}:
        # Any other threshold would be taken for a model's folder on the server.
        if not re.fullmatch(r"-?\d*[.,]?\d+", given[name]):
            raise FairDiscoError(f"The {name} must be a number, such as 0.3.")
        options[name] = float(given[name].replace(",", "."))
    # The readers take a path, so the table is on disk for as long as it takes to read it.
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, upload.name)).write_bytes(upload.contents)
        try:
            page = audit(path, **options).html().replace(folder + os.sep, "")
        except FairDiscoError as error:
            raise FairDiscoError(str(error).replace(folder + os.sep, "")) from error
    return _load_macros().report(_embed_file("text/html", page.encode()), frame_page(page))
