"""A table, a run or a folder of runs, as one set of predictions for each seed, with the folds pooled."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.reading import Columns, Predictions, PredictionsInput, read_predictions
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.pooling import by_seed, differing_settings
from fairdisco_hub.records.result import Record, read_record

log = logging.getLogger(__name__)

_PREDICTIONS, _RECORD = "predictions.csv", "result.json"


def read_seeds(
    source: PredictionsInput, columns: Columns, classes: Sequence[Any] | None
) -> list[Predictions]:
    """Runs with the same test ids are seeds, and runs with none in common are folds."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise FairDiscoError(
            f"Expected a path or a DataFrame, not {type(source).__name__}. "
            "Arrays go by name: audit(labels=..., predictions=..., groups=...)."
        )
    if isinstance(source, pd.DataFrame) or not Path(source).is_dir():
        return [read_predictions(source, columns, classes)]
    tables = _tables_in(Path(source))
    runs = [read_predictions(path, columns, classes) for path in tables]
    if len(runs) == 1:
        return [replace(runs[0], name=str(source))]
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
    records = {
        run.name: read_record(path.with_name(_RECORD))
        for run, path in zip(runs, tables, strict=True)
        if path.with_name(_RECORD).is_file()
    }
    seeds = {name: record.training.seed for name, record in records.items() if record.training}
    repeats, left_over = by_seed(runs, lambda run: frozenset(run.rows["id"]), lambda run: seeds.get(run.name))
    _check_one_experiment(source, list(records.values()), several_seeds=len(repeats) > 1)
    if left_over:
        raise FairDiscoError(
            f"The folds in {source} have different numbers of runs ({examples}). Finish the missing runs, "
            "or move the extra ones away."
        )
    return [_pooled(str(source), parts) for parts in repeats]


def _tables_in(folder: Path) -> list[Path]:
    if (folder / _PREDICTIONS).is_file():
        return [folder / _PREDICTIONS]
    if tables := sorted(folder.rglob(_PREDICTIONS)):
        return tables
    raise FairDiscoError(
        f"{folder} holds no {_PREDICTIONS}. Give a table, a finished run or a folder of runs."
    )


def _check_one_experiment(folder: object, records: list[Record], *, several_seeds: bool) -> None:
    if len(names := sorted({record.name for record in records})) > 1:
        raise FairDiscoError(
            f"{folder} holds runs of several models: {listing(names)}. Give the folder of one."
        )
    if differing := differing_settings(records):
        if several_seeds:
            raise FairDiscoError(
                f"The runs in {folder} differ in {listing(differing)}, so they are not seeds of one model. "
                "Give the folder of one."
            )
        log.warning("The folds in %s differ in %s, and are pooled.", folder, listing(differing))


def _pooled(name: str, folds: Sequence[Predictions]) -> Predictions:
    classes = list(dict.fromkeys(label for fold in folds for label in fold.classes))
    rows = pd.concat([fold.rows for fold in folds], join="inner", ignore_index=True)
    scores = [
        fold.probabilities for fold in folds if fold.probabilities is not None and fold.classes == classes
    ]
    probabilities = np.concatenate(scores) if len(scores) == len(folds) else None
    return replace(folds[0], name=name, classes=classes, rows=rows, probabilities=probabilities)
