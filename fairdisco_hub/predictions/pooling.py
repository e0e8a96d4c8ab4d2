"""The one pooling: which runs are one experiment, which are its folds, and which its seeds."""

import json
import logging
from collections import ChainMap, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.predictions import Predictions, Ranks, recode
from fairdisco_hub.records.result import Record
from fairdisco_hub.records.runs import Run
from fairdisco_hub.tables.groups import sort_groups

log = logging.getLogger(__name__)

Part = TypeVar("Part")

# These say which repeat a run is, where its files lay, or which rows it had, and not what was tried.
_NOT_THE_EXPERIMENT = ("seed", "fold", "images", "keep_unknown_groups", "find_duplicates")


def identify_experiment(record: Record) -> dict[str, str]:
    """List all that must agree before two runs count as seeds of one experiment."""
    facts: dict[str, Any] = {"kind": record.kind, "method": record.model.method}
    facts |= {"backbone": record.model.backbone} | record.settings
    for name, value in list(facts.items()):
        if isinstance(value, dict):
            facts |= {f"{name}.{key}": item for key, item in facts.pop(name).items()}
    if record.training is None:
        facts["weights"] = record.model.weights_digest[:8]
    else:
        # A config tells of the one run that made it, and the settings already say what was tried.
        facts.pop("config_digest", None)
    if record.kind == "training" and (stages := record.model.lineage.stages):
        # A parent's folder is stored as a placeholder, which would make all parents one.
        facts["parent"] = stages[-1].name
    # That is how a new seed repeats the rows of a run whose release saw no such column, or no such split.
    if facts.get("patient_column") == "none":
        facts["patient_column"] = None
    if facts.get("split") == "new":
        facts["split"] = None
    if "threshold_target" in facts:
        # Each seed needs another threshold to meet one target.
        facts.pop("threshold", None)
        facts.pop("melanoma_threshold", None)
    return {
        name: " and ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in facts.items()
        if name not in _NOT_THE_EXPERIMENT
    }


def list_differing_settings(records: Iterable[Record]) -> list[str]:
    experiments = [identify_experiment(record) for record in records]
    names = sorted({name for experiment in experiments for name in experiment})
    return [name for name in names if len({experiment.get(name) for experiment in experiments}) > 1]


def group_by_experiment(runs: list[Run]) -> dict[str, list[Run]]:
    """Group runs by entry name. Where one name covers different settings, the name gains the difference."""
    by_name: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        by_name[run.record.name][json.dumps(identify_experiment(run.record), sort_keys=True)].append(run)
    entries = {}
    for name, variants in sorted(by_name.items()):
        experiments = [identify_experiment(repeats[0].record) for repeats in variants.values()]
        differing = list_differing_settings(repeats[0].record for repeats in variants.values())
        if differing:
            log.warning(
                "The records named %r differ in %s, so they are listed apart.", name, listing(differing)
            )
        for experiment, repeats in zip(experiments, variants.values(), strict=True):
            difference = ", ".join(f"{key}={experiment[key]}" for key in differing if key in experiment)
            title = f"{name} ({difference})" if difference else name
            if title in entries:
                raise FairDiscoError(f"Two different entries would both be called {title!r}. Rename one.")
            _refuse_repeats(title, repeats)
            entries[title] = repeats
    return entries


def _refuse_repeats(name: str, runs: list[Run]) -> None:
    seen: dict[tuple[str, int | None, int | None], Run] = {}
    for run in runs:
        first = seen.setdefault((run.test_set, run.seed, run.trained_fold), run)
        if first is not run:
            raise FairDiscoError(
                f"{first.path} and {run.path} are both {name!r} with one test set, seed and settings, but "
                "with different weights. One run cannot count twice: remove one, or give it another name."
            )


def group_by_seed(
    parts: Iterable[Part], test_set: Callable[[Part], Hashable], seed: Callable[[Part], int | None]
) -> tuple[list[list[Part]], list[Part]]:
    """Sort one experiment's parts into repeats, each with one for every test set, and those left over.

    A seed that has every test set is a repeat. The other parts pair up in order of seed, as far as they go.
    Test sets keep the order in which they are first met.
    """
    folds: dict[Hashable, list[Part]] = {}
    for part in parts:
        folds.setdefault(test_set(part), []).append(part)
    seeds = [{seed(part) for part in fold} for fold in folds.values()]
    whole = set.intersection(*seeds) if seeds else set()
    for fold in folds.values():
        fold.sort(key=lambda part: (seed(part) not in whole, seed(part) or 0))
    repeats = [list(repeat) for repeat in zip(*folds.values(), strict=False)]
    return repeats, [part for fold in folds.values() for part in fold[len(repeats) :]]


def pool(name: str, folds: Sequence[Predictions]) -> Predictions:
    """Put the folds end to end. Scores, and columns but diagnoses, are kept only if every fold has them."""
    if len(scales := {fold.scale for fold in folds}) > 1:
        raise FairDiscoError(
            f"The groups in {name} are on different scales: {listing(sorted(scales))}. "
            "Give one dataset's runs."
        )
    if any("diagnosis" in fold.columns for fold in folds):
        folds = [
            fold.with_columns(diagnosis=fold.columns.get("diagnosis", pd.Series([""] * len(fold))))
            for fold in folds
        ]
    classes = list(dict.fromkeys(label for fold in folds for label in fold.classes))
    groups = sort_groups({group for fold in folds for group in fold.groups})
    scores = [one.probabilities for one in folds if one.probabilities is not None and one.classes == classes]
    scored = len(scores) == len(folds)
    unscored = next((fold for fold in folds if fold.probabilities is None), None)
    bands = [fold.bands for fold in folds if fold.bands is not None]
    thresholds = {(fold.threshold, fold.melanoma_threshold) for fold in folds}
    threshold, melanoma_threshold = thresholds.pop() if len(thresholds) == 1 else (None, None)
    notes = (
        note if all(note in other.notes for other in folds) else f"In fold {number} of {len(folds)}: {note}"
        for number, fold in enumerate(folds, 1)
        for note in fold.notes
    )
    return replace(
        folds[0],
        name=name,
        classes=classes,
        label=np.concatenate([recode(fold.label, fold.classes, classes) for fold in folds]),
        prediction=np.concatenate([recode(fold.prediction, fold.classes, classes) for fold in folds]),
        groups=groups,
        group=np.concatenate([recode(fold.group, fold.groups, groups) for fold in folds]),
        columns={
            column: _pool_column(column, [fold.columns[column] for fold in folds])
            for column in folds[0].columns
            if all(column in fold.columns for fold in folds)
        },
        probabilities=np.concatenate(scores) if scored else None,
        ranks=_pool_ranks(folds) if scored else None,
        why_no_probabilities=unscored.why_no_probabilities if unscored else "the folds' scores are not alike",
        threshold=threshold,
        melanoma_threshold=melanoma_threshold,
        group_names={key: spelt for fold in folds for key, spelt in fold.group_names.items()},
        bands=dict(ChainMap(*bands)) if len(bands) == len(folds) else None,
        records=tuple(record for fold in folds for record in fold.records),
        notes=tuple(dict.fromkeys(notes)),
    )


def _pool_column(name: str, parts: list[pd.Series]) -> pd.Series:
    if name == "patient" and all(map(pd.api.types.is_integer_dtype, parts)):
        # A table names its patients, but each file of outcomes numbers its own from 0.
        starts = accumulate(map(len, parts), initial=0)
        parts = [part + start for part, start in zip(parts, starts, strict=False)]
    return pd.concat(parts, ignore_index=True)


def _pool_ranks(folds: Sequence[Predictions]) -> Ranks | None:
    ranks = [fold.ranks for fold in folds if fold.ranks]
    if len(ranks) < len(folds) or len({one.kind for one in ranks}) > 1:
        return None
    return Ranks(np.concatenate([one.values for one in ranks]), ranks[0].kind)
