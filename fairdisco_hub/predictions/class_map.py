"""A user's map of classes, where the labels, the model's classes or both are finer than those to audit."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.positives import merge_classes
from fairdisco_hub.predictions.predictions import Predictions, sort_naturally
from fairdisco_hub.predictions.score_columns import ScoreColumns, list_numbered_columns, parse_header
from fairdisco_hub.tables import Table, label_key, map_values
from fairdisco_hub.tables.columns import PREDICTION_ALIASES, SCORE_ALIASES
from fairdisco_hub.tables.diagnoses import find_kind, name_diagnoses
from fairdisco_hub.tables.spellings import tidy_label

MAPPED, FINER = "(mapped labels)", "(finer labels)"
"""The columns that `map_labels` adds. The second is there only where the labels say more than the classes."""


class Mapped(NamedTuple):
    table: Table
    model_is_finer: bool
    """If so, `MAPPED` is in the model's own classes, and `map_classes` has yet to merge them."""


def find_target(name: str, options: TableOptions) -> str:
    """Find the class that `name` counts as, which is "" if it is left out."""
    targets = {label_key(source): target for source, target in options.class_map.items()}
    first_spelling = {label_key(target): tidy_label(target) for target in reversed(targets.values())}
    return first_spelling[label_key(targets[key])] if (key := label_key(name)) in targets else name


def map_labels(
    table: Table, label: str, predicted: Collection[str], options: TableOptions, scores: ScoreColumns | None
) -> Mapped:
    """Leave out the rows that the map says to, and write the labels in classes that the model has."""
    table.labels(label)  # Refuses blanks and fractions under the column's own name.
    text, given = table.text(label), [str(name) for name in options.classes or ()]
    numbered = {} if any(name.isdigit() for name in given) else {str(n): one for n, one in enumerate(given)}
    names = {value: numbered.get(label_key(value), value) for value in text.unique()}
    targets = {value: find_target(name, options) for value, name in names.items()}
    sources = set(map(label_key, options.class_map))
    changed = {key for key in sources if label_key(find_target(key, options)) != key}

    headed = (
        scores.classes or [] if scores else [(parse_header(one) or ("", one))[1] for one in table.columns]
    )
    classes = sources | set(map(label_key, (*names.values(), *options.class_map.values())))
    scored = set(map(label_key, given)) or set(map(label_key, headed)) & classes
    known = scored | set(predicted)
    is_finer = bool(known & changed) or (
        not known and _count_scores(table, options, scores) >= len(names) > 2
    )

    def translate(value: str) -> str:
        key, target = label_key(names[value]), label_key(targets[value])
        if not is_finer:
            return targets[value]
        if key in known or (key in sources and len(scored) < 2):
            return value
        # Any class of the model that is merged with this one will do.
        return next((one for one in sorted(known) if label_key(find_target(one, options)) == target), value)

    kept = map_values(text, targets) != ""
    if not kept.any():
        raise FairDiscoError(f"--class-map leaves out every row of {table.name}. Give some label a class.")
    pairs = (f"{source} as {target}" for source, target in options.class_map.items() if target)
    notes = [f"Classes are mapped: {mapped}."] if (mapped := listing(pairs, 12)) else []
    if not kept.all():
        left_out = listing(text[~kept].unique())
        notes.append(f"--class-map leaves out {left_out}: {(~kept).sum():,} of {len(text):,} rows.")
    if unused := sources - known - set(map(label_key, names.values())):
        notes.append(f"The class map names classes that the table does not have: {listing(sorted(unused))}.")
    table = table.with_column(MAPPED, map_values(text, {value: translate(value) for value in names}))
    if _are_finer({names[value]: target for value, target in targets.items() if target}):
        table = table.with_column(FINER, name_diagnoses(map_values(text, names)))
    return Mapped(table.taking(kept, *notes), is_finer)


def _count_scores(table: Table, options: TableOptions, scores: ScoreColumns | None) -> int:
    """Count a row's scores, where no header says whose they are."""
    if scores or len(options.scores) > 1:
        return len(scores.columns if scores else options.scores)
    found = table.matching(options.scores or [*SCORE_ALIASES, *PREDICTION_ALIASES])
    lengths = (values.shape[1] for one in found if (values := table.lists(one)) is not None)
    return max(lengths, default=len(list_numbered_columns(table)))


def _are_finer(targets: dict[str, str]) -> bool:
    are_merged = len(set(map(label_key, targets.values()))) < len(set(map(label_key, targets)))
    return are_merged or any(find_kind(name) not in (None, find_kind(to)) for name, to in targets.items())


def map_classes(read: Predictions, options: TableOptions, *, decide_anew: bool) -> Predictions:
    """Merge the model's classes. With `decide_anew`, each row is of the likeliest class after merging."""
    # The model may still answer with a class whose rows are left out.
    targets = [find_target(name, options) or name for name in read.classes]
    spelling = {label_key(name): name for name in targets}
    names = [spelling[label_key(name)] for name in targets]
    classes = sort_naturally(set(names))
    if len(classes) == len(names):
        positive = read.positive and names[read.positive_code]
        return replace(read, classes=names, positive=positive).in_classes(classes)
    if decide_anew and read.probabilities is not None:
        read = replace(read, prediction=np.full(len(read), -1))
    return merge_classes(replace(read, positive=None), names, classes)
