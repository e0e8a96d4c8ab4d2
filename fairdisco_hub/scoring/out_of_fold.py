"""Thresholds for a merged model, from the rows that each of its members held out."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_runs import read_predictions, read_record_beside
from fairdisco_hub.predictions.pooling import pool
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.scoring.levels import Target, TooFewCasesError, choose_levels, decide_at

Runs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Folds = dict[str, list[Predictions]]
"""By dataset, its test rows in each fold."""
_TABLE = "predictions.csv"


def read_folds(runs: Runs, members: list[str], positive: str | None) -> Folds:
    """Read the test rows of the runs whose weights have the digests `members`, and refuse any other runs."""
    if not members:
        raise FairDiscoError(
            "--folds is for a model that `fairdisco merge` made from those runs. Give this one --data."
        )
    found: dict[str, list[Predictions]] = {}
    for run in find_runs(runs):
        record = read_record_beside(run / _TABLE)
        if record is None or (digest := record.model.weights_digest) not in members or digest in found:
            raise FairDiscoError(
                f"{run} is not one of the runs that this model was merged from, or is there twice. "
                "Give --folds the runs that `fairdisco merge` had."
            )
        tables = sorted(run.glob(f"datasets/*/{_TABLE}")) or [run / _TABLE]
        found[digest] = [_read_table(table, positive) for table in tables]
    if len(found) < len(members):
        raise FairDiscoError(
            f"The model was merged from {len(members)} runs, and --folds has {len(found)} of them. Give all."
        )
    folds: Folds = {}
    for data in (data for digest in members for data in found[digest]):
        folds.setdefault(data.name, []).append(data)
    for name, parts in folds.items():
        ids = np.concatenate([part.columns["id"] for part in parts])
        if len(parts) != len(members) or len(set(ids)) < len(ids):
            raise FairDiscoError(
                f"These runs are not one for each fold of {name}: their test rows overlap, or some have "
                "none. Merge one run of each fold, or choose on other data with --data."
            )
    return folds


def find_runs(runs: Runs) -> Iterator[Path]:
    given = [runs] if isinstance(runs, str | os.PathLike) else runs
    for path in (Path(one).expanduser() for one in given):
        tables = [table for table in sorted(path.rglob(_TABLE)) if table.parent.parent.name != "datasets"]
        if not tables:
            raise FairDiscoError(f"{path} holds no finished run. Give --folds runs, or the folder of them.")
        yield from (table.parent for table in tables)


def _read_table(table: Path, positive: str | None) -> Predictions:
    record = read_record_beside(table)
    if record is None:
        raise FairDiscoError(f"{table} has no record beside it. Copy the run again.")
    if record.training and record.training.selected_on == "test":
        raise FairDiscoError(
            f"The epoch of {table.parent} was chosen on its test rows, so their scores are too good. "
            "Train the folds with --protocol in-domain."
        )
    (read,) = read_predictions(table, TableOptions(positive=positive), record)
    if read.positive_class is None:
        raise FairDiscoError(
            f"A threshold is for one class. Name one of {listing(read.classes)} with --positive."
        )
    return replace(read, name=record.data.name, positive=read.positive_class)


def pool_folds(folds: Folds, without: int | None = None) -> list[Predictions]:
    """Put each dataset's folds end to end."""
    return [
        pool(name, [part for place, part in enumerate(parts) if place != without])
        for name, parts in folds.items()
    ]


def decide_each_fold_apart(target: Target, folds: Folds) -> dict[float, list[Predictions]]:
    """Decide each fold by thresholds chosen without it, and pool each dataset, for each sensitivity.

    A sensitivity is left out if, with some fold set aside, the cases are too few for it.
    """
    count = len(next(iter(folds.values())))
    decided: dict[float, Folds] = {}
    for place in range(count):
        with suppress(TooFewCasesError):
            for level in choose_levels(target, pool_folds(folds, without=place)).levels:
                for name, parts in folds.items():
                    own = decided.setdefault(level.sensitivity, {}).setdefault(name, [])
                    own.append(decide_at(level, parts[place]))
    return {
        sensitivity: pool_folds(own)
        for sensitivity, own in decided.items()
        if all(len(parts) == count for parts in own.values())
    }
