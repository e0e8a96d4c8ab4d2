"""`fairdisco predict` and `fairdisco app`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError, listing, require_extra
from fairdisco_hub.files import write_file
from fairdisco_hub.progress import STDERR

if TYPE_CHECKING:
    from fairdisco_hub.records.operating_point import OperatingPoint


def predict(
    model: Annotated[str, Argument(help="A run, a model's folder, a Hub id, or a file from `export`.")],
    images: Annotated[list[str], Argument(help="Image files, or folders of them.")],
    saliency: Annotated[
        Path | None, Option(help="A folder for pictures of the parts that spoke for each answer.")
    ] = None,
    skin_type: Annotated[
        str | None, Option(help="The images' skin type. Only a model of the method atrb needs it.")
    ] = None,
    revision: options.Revision = None,
    batch_size: Annotated[int, Option(help="How many images are classified at once.")] = 32,
    precision: Annotated[
        str, Option(help="The number format: fp32, bf16, fp16, or auto for the fastest.")
    ] = "fp32",
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Classify photographs. For research only: this is no diagnosis."""
    from fairdisco_hub.images.inputs import find_pictures
    from fairdisco_hub.models.predictor import answer_pictures

    pictures = list(find_pictures(images))
    if model.lower().endswith(".onnx") and not Path(model).is_dir():
        network = _load_onnx(model, {"--saliency": saliency, "--revision": revision}, device)
    else:
        network = _load_torch(model, revision, device)
    compute, point, maps = network._assessing(precision), network.operating_point, {}
    if saliency:
        from fairdisco_hub.models.saliency import add_overlays, name_overlays

        maps = name_overlays([Path(str(picture.source)) for picture in pictures], saliency)
        compute = add_overlays(network, point, compute)
    results, failures = [], []
    for picture, found in answer_pictures(network, compute, pictures, skin_type, batch_size):
        if found is None:
            if picture.named:
                failures.append(f"{picture.source}: {picture.error}")
            continue
        result = {"image": str(picture.source), **found}
        if saliency:
            write_file(path := maps[Path(result["image"])], result["saliency"], durable=False)
            result["saliency"] = str(path)
        results.append(result)
        if not json:
            print(*_format_answer(result, point), sep="\t")
    if json:
        print_json(results)
    if failures or not results:
        raise FairDiscoError(listing(failures) or "None of the files is a readable image. Check the folder.")


def _load_onnx(file: str, torch_only: dict[str, object], device: str | None) -> Any:
    from fairdisco_hub.models.onnx_model import OnnxModel

    given = [flag for flag, value in torch_only.items() if value]
    if device not in (None, "auto", "cpu"):
        given.append(f"--device {device}")
    if given:
        raise FairDiscoError(
            f"An exported file cannot be used with {listing(given)}. Give the model that it came from."
        )
    return OnnxModel(file)


def _load_torch(model: str, revision: str | None, device: str | None) -> Any:
    from fairdisco_hub.models.classifier import FairDisCo
    from fairdisco_hub.models.precision import choose_device

    chosen = choose_device(device)
    return FairDisCo.from_pretrained(model, revision=revision).to(chosen)


def _format_answer(result: dict[str, Any], point: "OperatingPoint | None") -> list[str]:
    chances = result["probabilities"]
    ranked = sorted(chances, key=chances.__getitem__, reverse=True)
    cells = [
        result["image"],
        result["label"],
        ", ".join(f"{name} {chances[name]:.3f}" for name in ranked[:3]),
    ]
    if point:
        side = "FLAGGED: above" if result["above_threshold"] else "below"
        cells.append(f"{side} the threshold for {point.positive} ({point.threshold:.3g})")
    if result["unfamiliar"]:
        cells.append("unfamiliar: unlike the training photographs, so do not rely on this answer")
    return [*cells, result["saliency"]] if "saliency" in result else cells


def app(
    model: Annotated[
        str | None, Argument(help="A run, a model's folder or a Hub id. Without one, the app only audits.")
    ] = None,
    host: Annotated[
        str, Option(help="The address to listen on. With the default, only this computer can connect.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default, the first free from 7860.")
    ] = None,
    revision: options.Revision = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Serve a web page that classifies a photograph and audits a table of predictions."""
    require_extra("app", "gradio")
    from fairdisco_hub.app.interface import LOOPBACK, build_app, serve

    blocks = build_app(model, revision=revision, device=device)
    address = serve(blocks, host, port)
    if host not in (LOOPBACK, "localhost", "::1", "[::1]"):
        STDERR.print(f"Warning: Anyone who can reach {host} can use the app, and uploads are not encrypted.")
    if json:
        print_json({"url": address})
    else:
        print(f"Open {address} in a browser. Ctrl-C stops the app.")
    sys.stdout.flush()
    sys.stdout = sys.stderr  # Gradio says goodbye there, which would spoil the JSON.
    blocks.block_thread()
