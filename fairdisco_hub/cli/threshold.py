"""`fairdisco threshold`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError


def threshold(
    model: Annotated[str, typer.Argument(help="A model's folder or a run; with --out, also a Hub id.")],
    data: Annotated[list[str] | None, typer.Option(help=f"{options.DATA_HELP} May be repeated.")] = None,
    folds: Annotated[
        list[Path] | None,
        typer.Option(help="In place of --data: the runs that the model was merged from, or their folder."),
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="The share of positive cases to find, such as 0.9.")
    ] = None,
    confidence: Annotated[
        float | None,
        typer.Option(help="Be this sure that the true sensitivity reaches it; 0.95 unless given."),
    ] = None,
    unbounded: Annotated[
        bool,
        typer.Option(
            "--unbounded", help="Meet it on these rows only. New cases then fall short about half the time."
        ),
    ] = False,
    every_group: Annotated[
        bool, typer.Option("--every-group", help="Find that share in every skin type too.")
    ] = False,
    merge_skin_types: Annotated[
        bool, typer.Option("--merge-skin-types", help="The groups are the bands 1-2, 3-4 and 5-6.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for a copy of the model, which gets the threshold.")
    ] = None,
    label_map: options.LabelMap = None,
    restore: Annotated[
        bool, typer.Option("--restore", help="Go back to the threshold that was replaced last.")
    ] = False,
    back: Annotated[
        int | None, typer.Option(help="With --restore: 2 is the one replaced before that, and so on.")
    ] = None,
    *,
    scoring_flags: options.ScoringFlags,
    data_flags: options.DataFlags,
    json: options.Json = False,
) -> None:
    """Choose the probability from which a model flags a case, so that it finds a given share of them."""
    from fairdisco_hub.cli.summaries import summarise_threshold
    from fairdisco_hub.records.settings import read_class_map
    from fairdisco_hub.scoring.threshold import DEFAULT_CONFIDENCE, choose_threshold, restore_threshold

    if restore:
        choosing = (
            data,
            folds,
            sensitivity,
            confidence,
            unbounded,
            every_group,
            merge_skin_types,
            out,
            label_map,
        )
        if any(choosing) or scoring_flags or data_flags:
            raise FairDiscoError("--restore chooses nothing anew. Give only the model, and perhaps --back.")
        point = restore_threshold(model, 1 if back is None else back)
    elif back is not None:
        raise FairDiscoError("--back says which threshold to restore. Add --restore, or leave it out.")
    elif bool(data) == bool(folds) or sensitivity is None:
        raise FairDiscoError(
            "Give --sensitivity and either --data or --folds to choose a threshold, or --restore to go back."
        )
    elif unbounded and confidence is not None:
        raise FairDiscoError("An unbounded threshold has no confidence. Give --unbounded or --confidence.")
    else:
        if confidence is None and not unbounded:
            confidence = DEFAULT_CONFIDENCE
        point = choose_threshold(
            model,
            data or None,
            sensitivity,
            folds=folds or None,
            confidence=confidence,
            every_group=every_group,
            merge_skin_types=merge_skin_types,
            out=out,
            label_map=read_class_map(label_map or [], "label map"),
            **dict[str, Any](scoring_flags),
            **data_flags,
        )
    if json:
        print_json(point.model_dump(mode="json"))
    else:
        print(summarise_threshold(point))
