"""The app is built and served here."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from fairdisco_hub.app import uploads
from fairdisco_hub.app.served_model import ServedModel
from fairdisco_hub.errors import FairDiscoError, require_extra
from fairdisco_hub.models.answering.predictor import Predictor
from fairdisco_hub.models.opening import open_model

if TYPE_CHECKING:
    import gradio

LOOPBACK = "127.0.0.1"


def build_app(
    model: Predictor | str | os.PathLike[str] | None = None,
    *,
    revision: str | None = None,
    device: str | None = None,
) -> "gradio.Blocks":
    """Build the Gradio app of `fairdisco app`, as private as the command's. Start it with `.launch()`.

    One tab gives a model's answer to a photograph, and the other audits a table of predictions. With no
    model, there is only the audit. Once launched, it also answers `POST /assess` and `GET /health`. It needs
    the extra `app`.

    Args:
        model: A loaded model, a folder, a run, a Hub id, or a file from `export_model`, which needs no torch.
        revision: A commit, branch or tag on the Hub.
        device: Such as `cpu` or `cuda:1`; the GPU by default, where there is one. A loaded model stays put.
    """
    require_extra("app", "gradio")
    uploads.use_private_folder()
    from fairdisco_hub.app.tabs import lay_out  # Gradio reads its upload folder as it is imported.

    if model is None:
        return lay_out(None)
    if isinstance(model, Predictor):
        return lay_out(ServedModel(model))
    name = Path(model).name  # Every run and Space calls its folder "model", which tells a reader nothing.
    return lay_out(ServedModel(open_model(model, revision, device), None if name == "model" else name))


def serve(app: "gradio.Blocks", host: str | None = LOOPBACK, port: int | None = None) -> str:
    """Start serving in the background, and return the address. A `host` of None is left to Gradio."""
    try:
        _, address, _ = app.launch(server_name=host, server_port=port, quiet=True, prevent_thread_lock=True)
    except OSError as error:
        where = host if port is None else f"{host}, port {port}"
        raise FairDiscoError(f"The app cannot listen on {where}. Change --host or --port.") from error
    return str(address)
