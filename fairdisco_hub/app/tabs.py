"""The app's two tabs are laid out here. Only this module imports Gradio, which is an extra."""

from typing import Any

import gradio

from fairdisco_hub import limits
from fairdisco_hub.app import panels, uploads
from fairdisco_hub.models.classifier import FairDisCo

# How often Gradio looks for uploads that were never read, as when a tab is closed, and their greatest age.
_SWEEP_SECONDS = (60, 300)
_UPLOAD_BYTES = max(limits.IMAGE_BYTES, limits.TABLE_BYTES)
_LAUNCH_DEFAULTS: dict[str, Any] = {
    "share": False,  # In a hosted notebook, Gradio would open a public link unasked.
    "footer_links": [],
    "enable_monitoring": False,
    "ssr_mode": False,
    "mcp_server": False,
}
# They carry the names of the flags, which the audit's refusals use.
_TEXT_OPTIONS = {
    "label_column": "The column of true classes (--label-column)",
    "prediction_column": "The column of predicted classes (--prediction-column)",
    "score_column": "The column of scores (--score-column)",
    "group_column": "The column of skin types or other groups (--group-column)",
    "diagnosis_column": "The column of diagnoses (--diagnosis-column)",
    "patient_column": "The column of patient ids (--patient-column)",
    "id_column": "The column of image ids (--id-column)",
    "positive": "The class that must not be missed (--positive)",
    "threshold": "The score from which a row is of that class (--threshold)",
    "prevalence": "The share of your patients in that class, such as 0.05 (--prevalence)",
    "where": "Only these rows, as in split=test, seed=0 (--where)",
    "classes": "Names for the classes 0, 1, 2, with commas between (--class-names)",
    "encoding": "The text's encoding, such as cp1252 (--encoding)",
}


class PrivateBlocks(gradio.Blocks):
    """It sends no analytics, keeps no history of runs, and limits the size of an upload."""

    def __init__(self) -> None:
        super().__init__(title="fairdisco-hub", analytics_enabled=False, delete_cache=_SWEEP_SECONDS)
        self.max_file_size = _UPLOAD_BYTES

    def __setattr__(self, name: str, value: Any) -> None:
        """Launching and mounting both assign Gradio's defaults to these two."""
        if name == "run_history":
            value = False
        elif name == "max_file_size" and value is None:
            value = _UPLOAD_BYTES
        super().__setattr__(name, value)

    def launch(self, *arguments: Any, **options: Any) -> Any:
        return super().launch(*arguments, **_LAUNCH_DEFAULTS | options)


def lay_out(model: FairDisCo | None) -> gradio.Blocks:
    with PrivateBlocks() as app:
        _add_panel(panels.show_heading(model))
        if model is not None:
            with gradio.Tab("Classify a photograph"):
                _add_photograph_tab(model)
        with gradio.Tab("Audit a table of predictions"):
            _add_audit_tab()
    return app


def _add_panel(html: str = "") -> Any:
    return gradio.HTML(html, padding=False)


def _add_photograph_tab(model: FairDisCo) -> None:
    with gradio.Row():
        with gradio.Column():
            skin_type = gradio.Dropdown(
                model.group_names, value=None, label="Skin type", visible=model.needs_group
            )
            # A plain file, since Gradio's image box would decode it in place of our decoder.
            photograph = gradio.File(label="Photograph", height=150)
            answer = _add_panel()
        with gradio.Column():
            _add_panel(panels.show_track_record(model))

    def classify(stored: str | None, group: str | None) -> tuple[None, str]:
        return None, panels.show_answer(model, uploads.take(stored), group) if stored else ""

    photograph.upload(classify, [photograph, skin_type], [photograph, answer], api_name="classify")


def _add_audit_tab() -> None:
    _add_panel(
        "<p>Drop a CSV or Excel table with a row for each photograph: its true class, the model's prediction "
        "or score, and the skin type. The table stays in memory while this page is open, so that you can "
        "change the options.</p>"
    )
    table = gradio.File(label="Table of predictions", height=150)
    held = gradio.State(None, time_to_live=3600)
    with gradio.Accordion("Options, for a table with other headers", open=False):
        with gradio.Row():
            texts = [gradio.Textbox(label=label, min_width=300) for label in _TEXT_OPTIONS.values()]
        merged = gradio.Checkbox(label="Use the bands of skin types 1-2, 3-4 and 5-6 (--merge-skin-types)")
        again = gradio.Button("Audit again")
    report = _add_panel()

    def audit_held(upload: uploads.Upload | None, merge_skin_types: bool, *values: str | None) -> str:
        given = {name: text.strip() for name, text in zip(_TEXT_OPTIONS, values, strict=True) if text}
        return panels.show_audit(upload, merge_skin_types, given)

    def audit_new(stored: str | None, *options: Any) -> tuple[None, uploads.Upload | None, str]:
        upload = uploads.take(stored) if stored else None
        return None, upload, audit_held(upload, *options)

    table.upload(audit_new, [table, merged, *texts], [table, held, report], api_name="audit")
    again.click(audit_held, [held, merged, *texts], report, api_name="audit_again")
