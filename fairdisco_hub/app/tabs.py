"""The app's two tabs are laid out here. Only this module imports Gradio, which is an extra."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio

from fairdisco_hub import limits
from fairdisco_hub.app import endpoints, panels, uploads
from fairdisco_hub.app.served_model import ServedModel
from fairdisco_hub.app.table_controls import CONTROLS, Control, Offer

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
_UNSET = ("Automatic", "")


class PrivateBlocks(gradio.Blocks):
    """It sends no analytics, keeps no history of runs, and limits the size of an upload."""

    def __init__(self, served: ServedModel | None) -> None:
        super().__init__(title="fairdisco-hub", analytics_enabled=False, delete_cache=_SWEEP_SECONDS)
        self.max_file_size = _UPLOAD_BYTES
        self.served = served

    def __setattr__(self, name: str, value: Any) -> None:
        """Launching and mounting both assign Gradio's defaults to these two."""
        if name == "run_history":
            value = False
        elif name == "max_file_size" and value is None:
            value = _UPLOAD_BYTES
        super().__setattr__(name, value)

    def launch(self, *arguments: Any, **options: Any) -> Any:
        server = dict(options.get("app_kwargs") or {})
        server["routes"] = [*server.get("routes", []), *endpoints.list_routes(self.served)]
        return super().launch(*arguments, **_LAUNCH_DEFAULTS | options | {"app_kwargs": server})


class DropBox:
    """It takes the place of Gradio's box, which is deaf while it holds a file and silent when one fails.

    Its other half is drop_box.js. Its value is the token of the last upload that was answered.
    """

    def __init__(self, identifier: str, invitation: str) -> None:
        self._identifier = identifier
        self.html: Any = gradio.HTML(
            html_template=panels.show_drop_box(identifier, invitation),
            js_on_load=panels.read_asset("drop_box.js"),
            apply_default_css=False,
        )

    def answer(
        self,
        listener: Any,
        respond: Callable[..., dict[Any, Any]],
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> None:
        """Have `respond` turn each upload, and the values of `inputs`, into updates of `outputs`."""

        def receive(event: gradio.EventData, *values: Any) -> dict[Any, Any]:
            upload = uploads.take(str(event.path), str(event.name), self.html.GRADIO_CACHE)
            return {self.html: Path(event.path).name, **respond(upload, *values)}

        listener(
            receive,
            list(inputs),
            [self.html, *outputs],
            trigger_mode="multiple",
            concurrency_id=self._identifier,  # One queue, so that the last file's result comes last.
            show_progress="hidden",
            api_visibility="undocumented",
        ).failure(None, js=self._signal("fault"))

    def resend_on(self, *listeners: Any) -> None:
        gradio.on(list(listeners), None, js=self._signal("resend"))

    def _signal(self, event: str) -> str:
        return (
            f"() => {{ document.getElementById('{self._identifier}').dispatchEvent(new Event('{event}')) }}"
        )


def lay_out(served: ServedModel | None) -> gradio.Blocks:
    with PrivateBlocks(served) as app:
        _add_panel(panels.show_heading(served))
        if served is not None:
            with gradio.Tab("Classify a photograph", elem_classes="drop-tab"):
                _add_photograph_tab(served)
        with gradio.Tab("Audit a table", elem_classes="drop-tab"):
            _add_audit_tab()
    return app


def _add_panel(html: str = "", **options: Any) -> Any:
    return gradio.HTML(html, padding=False, apply_default_css=False, **options)


def _add_photograph_tab(served: ServedModel) -> None:
    model = served.model
    with gradio.Row():
        with gradio.Column(min_width=300):
            skin_type: Any = gradio.Dropdown(
                model.group_names, value=None, label="Skin type", visible=model.needs_group
            )
            sensitivity: Any = gradio.Radio(
                [(f"{100 * value:g}%", value) for value in served.sensitivities],
                value=served.point.get_level().sensitivity if served.point else None,
                label="Sensitivity",
                info="A higher one misses fewer cancers, and flags more harmless marks.",
                visible=len(served.sensitivities) > 1,
            )
            box = DropBox("photograph", "Drop a photograph, or choose one")
            answer = _add_panel(elem_classes="result")
        with gradio.Column(min_width=300):
            record = _add_panel(panels.show_track_record(served, None))

    def classify(upload: uploads.Upload, group: str | None, level: float | None) -> dict[Any, Any]:
        try:
            return {answer: panels.show_answer(served, upload, group, level)}
        except Exception as error:
            return {answer: panels.show_mistake(error)}

    for listener in (box.html.upload, box.html.submit):
        box.answer(listener, classify, [skin_type, sensitivity], [answer])
    box.resend_on(skin_type.change, sensitivity.change)
    sensitivity.change(
        lambda level: panels.show_track_record(served, level),
        sensitivity,
        record,
        show_progress="hidden",
        api_visibility="undocumented",
    )


def _add_audit_tab() -> None:
    _add_panel(
        "<div class='fairdisco'>A CSV or Excel table needs a row for each photograph: its true class, the "
        "model's prediction or score, and the skin type.</div>"
    )
    box = DropBox("table", "Drop a table of predictions, or choose one")
    refusal = _add_panel(elem_classes="result")
    with gradio.Accordion("Options for this table", open=False, elem_classes="options-of-file") as options:
        usual = {name: one for name, one in CONTROLS.items() if one.usual}
        with gradio.Row():
            controls = {name: _add_control(one) for name, one in usual.items() if one.kind != "switch"}
        # A checkbox in a row is squeezed to nothing, whatever its least width.
        controls |= {name: _add_control(one) for name, one in usual.items() if one.kind == "switch"}
        with gradio.Accordion("More options", open=False) as more, gradio.Row():
            controls |= {name: _add_control(one) for name, one in CONTROLS.items() if not one.usual}
        again: Any = gradio.Button("Audit again", variant="primary")
    report = _add_panel(elem_classes="result")

    def audit(upload: uploads.Upload, *values: Any) -> dict[Any, Any]:
        """A new table comes with no values, and every control is then cleared."""
        shown = panels.show_audit(upload, dict(zip(controls, values, strict=False)))
        folded = [one.label for one in CONTROLS.values() if not one.usual]
        return {
            refusal: shown.refusal,
            report: shown.report,
            options: gradio.update(open=bool(shown.refusal and (values or "“" in shown.refusal))),
            more: gradio.update(open=any(f"“{label}”" in shown.refusal for label in folded)),
            **{
                control: gradio.update(**_describe_control(CONTROLS[name], shown.offer, clear=not values))
                for name, control in controls.items()
            },
        }

    outputs = [refusal, report, options, more, *controls.values()]
    box.answer(box.html.upload, audit, [], outputs)
    box.answer(box.html.submit, audit, list(controls.values()), outputs)
    box.resend_on(again.click)


def _add_control(control: Control) -> Any:
    shared: dict[str, Any] = {"label": control.label, "info": control.hint, "min_width": 280}
    shared |= _describe_control(control, Offer(), clear=True)
    if control.kind == "switch":
        return gradio.Checkbox(**shared)
    if control.kind == "text":
        return gradio.Textbox(**shared)
    # A class may be one that only a class map or the class names bring in.
    typed = control.kind == "classes"
    return gradio.Dropdown(multiselect=typed or control.kind == "columns", allow_custom_value=typed, **shared)


def _describe_control(control: Control, offer: Offer, clear: bool) -> dict[str, Any]:
    several = control.kind in ("columns", "classes")
    blank: object = [] if several else False if control.kind == "switch" else ""
    properties: dict[str, Any] = {"value": blank} if clear else {}
    # A wrong encoding hides the columns, and those that were chosen must stay valid.
    if control.kind not in ("switch", "text") and (clear or offer.columns):
        properties["choices"] = [*([] if several else [_UNSET]), *offer.list_choices(control)]
    return properties
