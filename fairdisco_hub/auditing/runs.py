"""A table, a run, a benchmark or a folder of them, as one set of predictions for each seed, folds pooled."""

import os
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.columns import Asked
from fairdisco_hub.auditing.predictions import Predictions, pooled
from fairdisco_hub.auditing.reading import PredictionsInput, read_predictions
from fairdisco_hub.auditing.stored import files_in, read_file, record_beside, with_threshold
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.identity import Identities, differ_in_pictures
from fairdisco_hub.records.leaks import count_rows_left_out
from fairdisco_hub.records.pooling import by_seed, differing_settings
from fairdisco_hub.records.result import Record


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
    _check_one_pool(source, records)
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
    notes = _check_one_recipe(source, list(records.values()), several_seeds=len(repeats) > 1)
    if left_over:
        raise FairDiscoError(
            f"The folds in {source} have different numbers of runs ({examples}). Finish the missing runs, "
            "or move the extra ones away."
        )
    origin = f"Read {len(files)} tables in {source}, such as this. {runs[0].origin}"
    return [
        replace(
            pooled(str(source), parts).noting(*notes),
            origin=origin,
            records=sum((one.records for one in parts), ()),
        )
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


def _check_one_pool(folder: object, records: dict[str, Record]) -> None:
    """Two clinics' tables may have one name, and even the same ids."""
    identities = Identities(record.data for record in records.values())
    for (file, one), (other_file, other) in combinations(records.items(), 2):
        pools = [identities.of_pool(record.data) for record in (one, other)]
        if one.data.test_digest == other.data.test_digest:
            apart = differ_in_pictures(one.data, other.data)
        elif _lacks_a_pool(one) or _lacks_a_pool(other):
            apart = one.data.table_rows != other.data.table_rows or one.data.protocol == "all"
        else:
            apart = pools[0] != pools[1]
        if apart:
            raise FairDiscoError(
                f"{folder} holds runs on different test sets named {one.data.name}, which are not folds of "
                f"one dataset: {file} and {other_file}. Give the table or the folder of one."
            )


def _lacks_a_pool(record: Record) -> bool:
    """A user's own folds are each a given split, and rows left out for one model change its pool's digest."""
    return bool(record.data.split and record.data.fold is None) or count_rows_left_out(record) > 0


def keep_shared_rows(
    a: list[Predictions], b: list[Predictions]
) -> tuple[list[Predictions], list[Predictions]]:
    """Reduce two models' seeds to the rows that neither trained on. Other photographs are refused."""
    seeds, names = [*a, *b], f"{a[0].name} and {b[0].name}"
    for one, other in product(a[0].records, b[0].records):
        if differ_in_pictures(one.data, other.data):
            raise FairDiscoError(
                f"{names} are different test sets: their rows are alike, and their photographs are not. "
                "Score both models on one copy of the data, or audit each alone."
            )
    left_out = [sum(map(count_rows_left_out, seed.records)) for seed in seeds]
    test_sets = {frozenset(record.data.test_digest for record in seed.records) for seed in seeds}
    if not any(left_out) or len(test_sets) == 1:
        return a, b
    if not all("id" in seed.rows and seed.sure_of_ids for seed in seeds):
        raise FairDiscoError(
            f"{names} are different test sets, since the images that each model trained on are left out. "
            "To compare them on the rest, give each one's predictions.csv, which has the ids."
        )
    ids = [set(seed.rows["id"]) for seed in seeds]
    shared, everything = set.intersection(*ids), set.union(*ids)
    if not shared or any(len(everything) - len(own) > most for own, most in zip(ids, left_out, strict=True)):
        return a, b  # More differs than was left out, and pairing says what.
    note = f"Of {len(everything):,} rows, the {len(shared):,} that neither model had seen are compared."
    kept = [seed.taking(np.flatnonzero(seed.rows["id"].isin(shared))).noting(note) for seed in seeds]
    return kept[: len(a)], kept[len(a) :]


def _check_one_recipe(folder: object, records: list[Record], *, several_seeds: bool) -> list[str]:
    """Refuse seeds that differ in their settings. Folds may, as when each is tuned alone, and get a note."""
    if differing := differing_settings(records):
        if several_seeds:
            raise FairDiscoError(
                f"The runs in {folder} differ in {listing(differing)}, so they are not seeds of one model. "
                "Give the folder of one."
            )
        return [f"The folds differ in {listing(differing)}, and are pooled."]
    return []
