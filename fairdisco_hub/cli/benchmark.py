"""`fairdisco benchmark`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json


def benchmark(
    data: Annotated[str, typer.Option(help=options.DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The folder for records and predictions.")],
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL...", help="Folders, runs, entry files, or Hub ids as owner/name[@revision]."
        ),
    ] = None,
    from_hub: Annotated[bool, typer.Option("--from-hub", help="Add the Hub's models with our tag.")] = False,
    label_map: Annotated[
        list[str] | None,
        typer.Option(help="'MODEL LABEL=CLASS', or a YAML file of such pairs. May be repeated."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="One name for all, to pool their folds and seeds.")] = None,
    precision: Annotated[str, typer.Option(help="fp32, bf16, fp16 or auto.")] = "fp32",
    batch_size: Annotated[int, typer.Option(help="Images scored at once.")] = 32,
    protocol: options.Protocol = None,
    fold: options.Fold = None,
    split: options.Split = None,
    classes: options.Classes = None,
    images: options.Images = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    patient_column: options.PatientColumn = None,
    skip_unreadable: options.SkipUnreadable = None,
    json: options.Json = False,
) -> None:
    """Score checkpoints (ours, timm's or transformers') on a test set, and write a record for each."""
    flags = dict(locals())
    from fairdisco_hub.records.data_options import DataOptions
    from fairdisco_hub.reports.pages import fraction
    from fairdisco_hub.scoring.labels import read_label_map
    from fairdisco_hub.scoring.run import run_benchmark

    results = run_benchmark(
        models or [],
        data=data,
        out=out,
        from_hub=from_hub,
        name=name,
        label_map=read_label_map(label_map or []),
        precision=precision,
        batch_size=batch_size,
        **{flag: flags[flag] for flag in DataOptions.model_fields if flags.get(flag) is not None},
    )
    if json:
        print_json(
            [
                vars(result)
                | {
                    "path": result.path and str(result.path),
                    "record": result.record and result.record.model_dump(mode="json"),
                }
                for result in results
            ]
        )
    else:
        print(f"{'Accuracy':>9}{'Balanced':>10}{'EOM':>8}{'Overlap':>9}  Model")
        for result in results:
            if record := result.record:
                accuracy, balanced, eom = (
                    fraction(record.audit.metrics[metric].value)
                    for metric in ("accuracy", "balanced_accuracy", "eom")
                )
                overlap = record.overlap.images if record.overlap else "unknown"
                print(f"{accuracy:>9}{balanced:>10}{eom:>8}{overlap:>9}  {result.model}")
            else:
                print(f"{'failed':>9}{'':27}  {result.model}")
        if records := [result.record for result in results if result.record]:
            from fairdisco_hub.reports.cards.caveats import data_caveats

            ranking = f"To rank them: fairdisco leaderboard {shlex.quote(str(out))} --out BOARD"
            print(*data_caveats(records[0].data), ranking, sep="\n")
    if any(result.error for result in results):
        raise typer.Exit(2)
