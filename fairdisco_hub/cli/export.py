"""`fairdisco export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import require_extra


def export(
    model: Annotated[str, Argument(help="A run, a model's folder or a Hub id.")],
    out: Annotated[Path, Option(help="The file to write, such as model.onnx.")],
    revision: options.Revision = None,
    json: options.Json = False,
) -> None:
    """Write a model as one ONNX file, which predicts without PyTorch, and check that its answers agree."""
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    from fairdisco_hub.publishing.export import export_model

    written = export_model(model, out, revision=revision)
    size = written.path.stat().st_size
    if json:
        print_json({"path": str(written.path), "bytes": size, "probability_difference": written.difference})
    else:
        print(f"Wrote {written.path} ({size / 1e6:,.1f} MB).")
        print(
            f"In ONNX Runtime, its probabilities differed from PyTorch's by {written.difference:.1g} at most."
        )
