"""Opening whichever model a user names. For an exported file, it imports no torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.models.answering.onnx_model import OnnxModel
from fairdisco_hub.models.answering.predictor import Predictor


def open_model(
    source: str | os.PathLike[str], revision: str | None, device: str | None, torch_only: Sequence[str] = ()
) -> Predictor:
    """Open a file from `export`, or all that `from_pretrained` takes.

    `torch_only` are further flags that were given, and that an exported file cannot obey.
    """
    path = Path(source)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        from fairdisco_hub.models.classifier import FairDisCo
        from fairdisco_hub.models.precision import choose_device

        chosen = choose_device(device)
        return FairDisCo.from_pretrained(source if isinstance(source, str) else path, revision=revision).to(
            chosen
        )
    given = [*torch_only, *(["--revision"] if revision else [])]
    if given:
        raise FairDiscoError(
            f"An exported file cannot be used with {listing(given)}. Give the model that it came from."
        )
    return OnnxModel(path, device=device)
