"""The one pooling: which runs are one experiment, which are its folds, and which its seeds."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.records.result import Record
from fairdisco_hub.records.runs import Run

log = logging.getLogger(__name__)

Part = TypeVar("Part")

# These say which repeat a run is, where its files lay, or which rows it had, and not what was tried.
_NOT_THE_EXPERIMENT = ("seed", "fold", "images", "keep_unknown_groups", "find_duplicates")


def experiment_of(record: Record) -> dict[str, str]:
    """All that must agree before two runs count as seeds of one experiment."""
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
    return {
        name: " and ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in facts.items()
        if name not in _NOT_THE_EXPERIMENT
    }


def differing_settings(records: Iterable[Record]) -> list[str]:
    experiments = [experiment_of(record) for record in records]
    names = sorted({name for experiment in experiments for name in experiment})
    return [name for name in names if len({experiment.get(name) for experiment in experiments}) > 1]


def by_experiment(runs: list[Run]) -> dict[str, list[Run]]:
    """Runs by entry name. Where one name covers different settings, each gets the difference in its name."""
    by_name: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        by_name[run.record.name][json.dumps(experiment_of(run.record), sort_keys=True)].append(run)
    entries = {}
    for name, variants in sorted(by_name.items()):
        experiments = [experiment_of(repeats[0].record) for repeats in variants.values()]
        differing = differing_settings(repeats[0].record for repeats in variants.values())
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


def by_seed(
    parts: Iterable[Part], test_set: Callable[[Part], Hashable], seed: Callable[[Part], int | None]
) -> tuple[list[list[Part]], list[Part]]:
    """One experiment's repeats, each with one part for every test set, and the parts that are left over.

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


def pooled(folds: list[Run]) -> Outcomes:
    """The folds end to end, coded by sorted names so that any two entries' codes agree."""
    parts = [run.outcomes for run in folds]
    labelled = {part.classes[code] for part in parts for code in np.unique(part.label)}
    classes = sorted({name for part in parts for name in part.classes}, key=lambda n: (n not in labelled, n))
    groups = sorted({part.groups[code] for part in parts for code in np.unique(part.group) if code >= 0})

    def recoded(column: str, own: str, names: list[str]) -> np.ndarray:
        position = {name: code for code, name in enumerate(names)}
        # The last place catches -1, the unknown group.
        tables = (np.array([*(position.get(name, -1) for name in getattr(part, own)), -1]) for part in parts)
        return np.concatenate(
            [table[getattr(part, column)] for table, part in zip(tables, parts, strict=True)]
        )

    starts = np.cumsum([0, *map(len, parts)])
    patients = [
        part.patient + start for part, start in zip(parts, starts, strict=False) if part.patient is not None
    ]
    scores = [part.score for part in parts if part.score is not None]
    return Outcomes(
        classes,
        groups,
        label=recoded("label", "classes", classes),
        group=recoded("group", "groups", groups),
        prediction=recoded("prediction", "classes", classes),
        patient=np.concatenate(patients) if len(patients) == len(parts) else None,
        score=np.concatenate(scores) if len(scores) == len(parts) else None,
    )
