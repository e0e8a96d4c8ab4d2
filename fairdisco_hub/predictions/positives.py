"""The positive class as the caller names it, which may be several classes together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.scores import compute_log_odds
from fairdisco_hub.predictions.predictions import Predictions, Ranks, choose_positive, recode, sort_naturally
from fairdisco_hub.predictions.score_columns import sums_to_one, with_probabilities
from fairdisco_hub.tables import label_key
from fairdisco_hub.tables.diagnoses import name_diagnoses


def as_positive(given: Any) -> Any:
    """Keep one class as it is, and several as a list."""
    if isinstance(given, str) or not np.iterable(given):
        return given
    names = list({label_key(name): name for name in given}.values())
    if not names:
        raise FairDiscoError("positive= is an empty list. Name at least one class, or leave it out.")
    return names if len(names) > 1 else names[0]


def with_positive(read: Predictions, name: object) -> Predictions:
    """Name the positive class, and refuse one that is no class."""
    return read if name is None else replace(read, positive=choose_positive(read.classes, name))


def join_positives(read: Predictions, names: Sequence[Any], threshold: float | None = None) -> Predictions:
    """Make the classes `names` one positive class, and decide anew if `threshold` is given."""
    if label_key(read.positive) == label_key(_join_names(names)):
        return read
    members = _find_members(read, names)
    return _join(read, dict.fromkeys(members, _join_names(members)), members, threshold)


def merge_classes(
    read: Predictions, names: Sequence[str], classes: list[str], threshold: float | None = None
) -> Predictions:
    """Give each class its entry in `names`, which is one of `classes`. Merged probabilities add up."""
    merged = replace(
        read.without_scores(read.why_no_probabilities),
        classes=classes,
        label=recode(read.label, names, classes),
        prediction=recode(read.prediction, names, classes),
    )
    if read.probabilities is None:
        why = "the table has no probability for each class"
        return replace(merged, why_no_probabilities=why) if read.confidence is not None else merged
    members = [np.array(names) == name for name in classes]
    # Independent probabilities, such as a sigmoid gives, do not add up: the highest speaks for them all.
    gather = np.sum if sums_to_one(read.probabilities).all() else np.max
    probabilities = np.column_stack([gather(read.probabilities[:, inside], axis=1) for inside in members])
    if read.ranks and read.ranks.kind == "logits":
        logs = log_expit(read.ranks.values)
        odds = compute_log_odds(np.column_stack([logsumexp(logs[:, inside], axis=1) for inside in members]))
        merged = replace(merged, ranks=Ranks(odds, "logits"))
    return with_probabilities(merged, probabilities, threshold)


def set_positives_against_rest(read: Predictions, names: Sequence[Any]) -> Predictions:
    """Make two classes, for a single score: `names` together, and all the others."""
    members = _find_members(read, names)
    others = [name for name in read.classes if name not in members]
    new = dict.fromkeys(others, _join_names(others)) | dict.fromkeys(members, _join_names(members))
    return _join(read, new, members)


def _join_names(names: Sequence[Any]) -> str:
    return " or ".join(sort_naturally(map(str, names)))


def _find_members(read: Predictions, names: Sequence[Any]) -> list[str]:
    members = sort_naturally({str(choose_positive(read.classes, name)) for name in names})
    if len(members) == len(read.classes):
        raise FairDiscoError(
            f"--positive names every class of {read.name}: {listing(members)}. "
            "Name only those that must not be missed."
        )
    return members


def _join(
    read: Predictions, new: Mapping[str, str], members: list[str], threshold: float | None = None
) -> Predictions:
    """Rename the classes, with the positive one last. The old ones serve as diagnoses, if there are none."""
    positive = new[members[0]]
    names = [new.get(name, name) for name in read.classes]
    classes = [*dict.fromkeys(name for name in names if name != positive), positive]
    if "diagnosis" not in read.columns:
        diagnoses = name_diagnoses(pd.Series(read.classes))
        read = read.with_diagnoses(diagnoses.take(read.label).reset_index(drop=True))
    if len(members) > 1:
        read = read.with_notes(
            f"{listing(members, 20)} count as one class, so taking one for another is no error."
        )
    return merge_classes(replace(read, positive=positive), names, classes, threshold)
