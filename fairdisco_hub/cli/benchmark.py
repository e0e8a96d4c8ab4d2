"""`fairdisco benchmark`."""

from pathlib import Path
from typing import Annotated, Any, TypedDict

import typer
from pydantic_core import to_jsonable_python

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json


def _onnx(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="An ONNX file that is not ours", show_default=False)


class OnnxFlags(TypedDict, total=False):
    onnx_classes: Annotated[str | None, _onnx("The class of each output, in order, with commas between.")]
    onnx_size: Annotated[int | None, _onnx("The side of its input, where the file does not fix it.")]
    onnx_resize: Annotated[
        int | None, _onnx("Scale the short side to this and crop the centre, in place of squeezing it all.")
    ]
    onnx_mean: Annotated[str | None, _onnx("Subtracted from pixels of 0 to 1: one number, or three for RGB.")]
    onnx_std: Annotated[str | None, _onnx("What they are then divided by. 1/255 gives pixels of 0 to 255.")]


def benchmark(
    data: Annotated[str, typer.Option(help=options.DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The folder for records and predictions.")],
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL...",
            help="Folders, runs, ONNX files, entry files, or Hub ids as owner/name[@revision].",
        ),
    ] = None,
    from_hub: Annotated[
        bool, typer.Option("--from-hub", help="Add every Hub model tagged fairdisco.")
    ] = False,
    label_map: options.LabelMap = None,
    name: Annotated[
        str | None, typer.Option(help="One name for all the models, to rank them as one entry.")
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(help="Call a row positive from this probability, or 'stored' for each model's own."),
    ] = None,
    keep_columns: Annotated[
        bool, typer.Option("--keep-columns", help="Copy the table's columns into the predictions.")
    ] = False,
    add_to_card: Annotated[
        bool,
        typer.Option(
            "--add-to-card", help="Test the model at its operating point, and show the result on its card."
        ),
    ] = False,
    robustness: Annotated[
        bool,
        typer.Option(
            "--robustness",
            help="Score the photographs again darker, brighter, warmer, cooler, blurred, compressed and "
            "off-centre, and count misses and changed verdicts by band.",
        ),
    ] = False,
    robustness_sample: Annotated[
        int, typer.Option(help="The most positive cases, and the most others, that it takes from a band.")
    ] = 100,
    *,
    scoring_flags: options.ScoringFlags,
    onnx_flags: OnnxFlags,
    data_flags: options.DataFlags,
    json: options.Json = False,
) -> None:
    """Test models (ours, timm's, transformers' or ONNX files) on a dataset, and write a result for each."""
    from fairdisco_hub.cli.summaries import summarise_benchmark
    from fairdisco_hub.records.settings import read_class_map
    from fairdisco_hub.scoring.benchmark import run_benchmark

    flags: dict[str, Any] = {**scoring_flags, **onnx_flags, **data_flags}
    results = run_benchmark(
        models or [],
        data=data,
        out=out,
        from_hub=from_hub,
        name=name,
        label_map=read_class_map(label_map or [], "label map"),
        threshold=threshold,
        keep_columns=keep_columns,
        add_to_card=add_to_card,
        robustness=robustness,
        robustness_sample=robustness_sample,
        **flags,
    )
    if json:
        print_json(to_jsonable_python(results))
    else:
        print(summarise_benchmark(results, out))
    if any(result.error for result in results):
        raise typer.Exit(2)
