"""`fairdisco predict` and `fairdisco app`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError, listing, require_extra
from fairdisco_hub.files import check_output, write_file
from fairdisco_hub.progress import STDERR

if TYPE_CHECKING:
    from fairdisco_hub.models.answering.verdicts import Judge


def predict(
    model: Annotated[str, Argument(help="A run, a model's folder, a Hub id, or a file from `export`.")],
    images: Annotated[list[str], Argument(help="Image files, or folders of them.")],
    sensitivity: Annotated[
        float | None,
        Option(help="The share of cancers to find: one that the model stores, usually 0.8, 0.9 or 0.95."),
    ] = None,
    csv: Annotated[
        Path | None, Option(help="A file for a table of the answers, which `audit --truth` reads.")
    ] = None,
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
    """Say of each photograph whether it is flagged. For research only: this is no diagnosis."""
    from fairdisco_hub.images.inputs import find_pictures
    from fairdisco_hub.models.answering.predictor import answer_pictures, describe_unreadable
    from fairdisco_hub.models.opening import open_model

    pictures = list(find_pictures(images))
    if csv:
        from fairdisco_hub.predictions.answers import ANSWERS_MARK, write_answers

        check_output(csv, ANSWERS_MARK, inputs=[model, *images])
    network: Any = open_model(model, revision, device, ["--saliency"] if saliency else [])
    judge, compute, maps = network._judge(sensitivity), network._assessing(precision, sensitivity), {}
    if saliency:
        from fairdisco_hub.models.saliency import add_overlays, name_overlays

        maps = name_overlays([Path(str(picture.source)) for picture in pictures], saliency)
        compute = add_overlays(network, judge.point, compute)
    results, failures = [], []
    for picture, found in answer_pictures(network, compute, pictures, skin_type, batch_size):
        if found is None and picture.named:
            failures.append(f"{picture.source}: {picture.error}")
        result = {"image": str(picture.source), **(found or judge.decline(describe_unreadable(picture)))}
        if saliency and found:
            write_file(path := maps[Path(result["image"])], result["saliency"], durable=False)
            result["saliency"] = str(path)
        results.append(result)
        if not json:
            print(*_format_answer(result, judge), sep="\t")
    readable = [result for result in results if result["probabilities"]]
    if json:
        print_json(results)
    if csv and readable:
        write_answers(csv, results, judge.point, judge.level)
    for note in _list_limits(readable[0]) if readable else ():
        STDERR.print(note)
    if failures or not readable:
        raise FairDiscoError(listing(failures) or "None of the files is a readable image. Check the folder.")


def _format_answer(result: dict[str, Any], judge: "Judge") -> list[str]:
    """Give a line's cells: the file, the verdict, and then what it rests on."""
    verdict, chances = result["verdict"], result["probabilities"]
    cells = [result["image"], (verdict or "no verdict").upper() if verdict != "not flagged" else verdict]
    if result["label"] is None:
        cells.append(result["reason"])
    else:
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        cells += [
            _explain_verdict(result, judge),
            ", ".join(f"{one} {chances[one]:.3f}" for one in ranked[:3]),
        ]
    return [*cells, result["saliency"]] if "saliency" in result else cells


def _explain_verdict(result: dict[str, Any], judge: "Judge") -> str:
    point, level = judge.point, judge.level
    if point is None or level is None:
        return f"{result['label']} is the most probable class"
    scores = {point.positive: (point.score(list(result["probabilities"].values())), level.threshold)}
    if level.melanoma_threshold is not None:
        scores = {"melanoma": (result["kinds"]["melanoma"], level.melanoma_threshold)} | scores
    if name := result["flagged_for"]:
        return "above the threshold for {} ({:.3g}, against {:.3g})".format(name, *scores[name])
    sides = ("for {} ({:.3g}, against {:.3g})".format(name, *pair) for name, pair in scores.items())
    return f"below the threshold {' and '.join(sides)}"


def _list_limits(result: dict[str, Any]) -> list[str]:
    """List what this model cannot do, which no line of its answers shows."""
    notes = []
    if result["sensitivity"] is None:
        notes.append(
            "This model has no operating point, so its answer is the most probable class, which may miss "
            "many cancers. `fairdisco threshold` chooses one."
        )
    if result["unfamiliar"] is None:
        notes.append("This model cannot tell whether a picture shows skin, so it answers for any picture.")
    return notes


def app(
    model: Annotated[
        str | None,
        Argument(help="A run, a model's folder, a Hub id or an ONNX file. Without one, it only audits."),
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
    """Serve a web page that classifies a photograph and audits a table, and POST /assess for programs."""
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
