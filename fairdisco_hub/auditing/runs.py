"""A table, a run, a benchmark or a folder of them, as one set of predictions for each seed, folds pooled."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairdisco_hub.auditing.columns import Asked
from fairdisco_hub.auditing.predictions import Predictions, pooled
from fairdisco_hub.auditing.reading import PredictionsInput, read_predictions
from fairdisco_hub.auditing.stored import files_in, read_file, record_beside, with_threshold
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.pooling import by_seed, differing_settings
from fairdisco_hub.records.result import Record

log = logging.getLogger(__name__)


def read_seeds(
    source: PredictionsInput, asked: Asked, threshold: float | str | os.PathLike[str] | None = None
) -> list[Predictions]:
    """Runs with the same test ids are seeds, and runs with none in common are folds."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise FairDiscoError(
            f"Expected a path or a DataFrame, not {type(source).__name__}. "
            "Arrays go by name: audit(labels=..., predictions=..., groups=...)."
        )
    if isinstance(source, pd.DataFrame):
        asked, notes = with_threshold(asked, threshold)
        return [read.noting(*notes) for read in read_predictions(source, asked)]
    files = files_in(Path(source))
    records = {str(file): record for file in files if (record := record_beside(file))}
    _check_one_model_and_dataset(source, records)
    runs = []
    for file in files:
        own, notes = with_threshold(asked, threshold, file, records.get(str(file)))
        runs += [read.noting(*notes) for read in read_file(file, records.get(str(file)), own)]
    if len(files) == 1:
        return [replace(run, name=str(source)) for run in runs]
    folds: dict[frozenset[str], list[Predictions]] = {}
    for run in runs:
        if "id" not in run.rows:
            raise FairDiscoError(
                f"{run.name} has no id column, so it cannot be pooled. Name it with --id-column."
            )
        folds.setdefault(frozenset(run.rows["id"]), []).append(run)
    examples = listing((f"{len(seeds)} like {seeds[0].name}" for seeds in folds.values()), 5)
    if sum(map(len, folds)) > len(frozenset().union(*folds)):
        raise FairDiscoError(
            f"The runs in {source} have test sets that overlap without being equal ({examples}). "
            "Give a folder whose runs share one protocol."
        )
    seeds = {name: record.training.seed for name, record in records.items() if record.training}
    repeats, left_over = by_seed(runs, lambda run: frozenset(run.rows["id"]), lambda run: seeds.get(run.name))
    _check_one_recipe(source, list(records.values()), several_seeds=len(repeats) > 1)
    if left_over:
        raise FairDiscoError(
            f"The folds in {source} have different numbers of runs ({examples}). Finish the missing runs, "
            "or move the extra ones away."
        )
    origin = f"Read {len(files)} tables in {source}, such as this. {runs[0].origin}"
    return [
        replace(pooled(str(source), parts), origin=origin, records=sum((one.records for one in parts), ()))
        for parts in repeats
    ]


def _check_one_model_and_dataset(folder: object, records: dict[str, Record]) -> None:
    """Test sets of different datasets share no id, and are no folds for all that."""
    for what, names in (
        ("models", {record.name: file for file, record in records.items()}),
        (
            "datasets or protocols",
            {f"{one.data.name}, {one.data.protocol}": file for file, one in records.items()},
        ),
    ):
        if len(names) > 1:
            choices = listing(f"{name} ({file})" for name, file in sorted(names.items()))
            raise FairDiscoError(
                f"{folder} holds runs of several {what}: {choices}. Give the table or the folder of one."
            )


def _check_one_recipe(folder: object, records: list[Record], *, several_seeds: bool) -> None:
    if differing := differing_settings(records):
        if several_seeds:
            raise FairDiscoError(
                f"The runs in {folder} differ in {listing(differing)}, so they are not seeds of one model. "
                "Give the folder of one."
            )
        log.warning("The folds in %s differ in %s, and are pooled.", folder, listing(differing))
