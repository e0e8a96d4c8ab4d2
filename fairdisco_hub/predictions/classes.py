"""The classes of a table of predictions, with labels and predictions in one coding."""

import difflib
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.predictions import sort_naturally
from fairdisco_hub.tables import label_key, map_values

DIGITS = {"false": "0", "true": "1"}
_PUNCTUATION = re.compile(r"""</?\w+>|&\w+;|\x1b\[[\d;]*m|[\s.,;:!?*'"`()\[\]_/]|(?<=\w)-(?=\w)""")
_MOST_CLASSES_FOR_TYPOS = 20
_FEWEST_ROWS_OF_A_PATTERN = 5


def name_classes(
    table: str, rows: pd.DataFrame, given: Sequence[Any] | None, scored: Iterable[str]
) -> list[str]:
    """List the classes, and rewrite the labels and any predictions in `rows` as entries of that list.

    `scored` are the classes that have a column of scores, which this test set may lack.
    """
    found = {
        role: {text: label_key(text) for text in rows[role].unique()}
        for role in ("label", "prediction")
        if role in rows
    }
    extra = {label_key(name): name.lower() for name in scored}
    codings = [set(keys.values()) for keys in found.values()]
    codings += [set(extra)] if extra and not given else []
    if any(keys <= {"0", "1"} for keys in codings):
        found = {
            role: {text: DIGITS.get(key, key) for text, key in keys.items()} for role, keys in found.items()
        }
        extra = {DIGITS.get(key, key): name for key, name in extra.items()}
    occurring = {key: text for keys in reversed(found.values()) for text, key in keys.items()}
    if given is None:
        if "prediction" in found and not set(occurring) <= set(extra):
            _refuse_two_codings(table, rows, found)
        name_of = extra | occurring
        names = sort_naturally(name_of.values())
    else:
        names = [str(name) for name in given]
        name_of = {label_key(name): name for name in names}
        if len(name_of) < len(names):
            raise FairDiscoError(f"The classes {listing(names)} name one class twice. List each once.")
        if not any(key.isdigit() for key in name_of):
            name_of |= {str(code): name for code, name in enumerate(names)}
        if strays := sort_naturally(set(occurring) - set(name_of)):
            raise FairDiscoError(
                f"{table} has {listing(map(repr, strays))}, and the classes given are {listing(names)}. "
                "List every class."
            )
    if len(names) > limits.CLASSES:
        raise FairDiscoError(
            f"{table} has {len(names):,} classes, and the limit is {limits.CLASSES:,}. Merge some."
        )
    for role, keys in found.items():
        rows[role] = map_values(rows[role], {text: name_of[key] for text, key in keys.items()})
    return names


def _refuse_two_codings(table: str, rows: pd.DataFrame, found: dict[str, dict[str, str]]) -> None:
    truth, predicted = (set(keys.values()) for keys in found.values())
    if truth <= predicted or predicted <= truth:
        return
    if truth & predicted:
        pairs = pd.DataFrame(
            {role: map_values(rows[role], keys) for role, keys in found.items()}
        ).value_counts()
        if not (
            len(truth) == len(predicted) == 2
            or _is_shifted(pairs, truth, predicted)
            or _is_renamed(pairs, truth, predicted)
        ):
            return
    fault = "seem to be in different codings" if truth & predicted else "have no value in common"
    raise FairDiscoError(
        f"In {table}, the labels ({listing(sort_naturally(found['label']), 4)}) and the predictions "
        f"({listing(sort_naturally(found['prediction']), 4)}) {fault}. "
        "Write both the same way, or list every class, "
        "in the order of their numbers, with --class-names."
    )


def _is_shifted(pairs: pd.Series, truth: set[str], predicted: set[str]) -> bool:
    """Say whether one side counts from 0 and the other from 1."""
    if not all(re.fullmatch(r"-?[0-9]+", key) for key in truth | predicted):
        return False
    labels, said = ({int(key) for key in keys} for keys in (truth, predicted))
    by_step = pairs.groupby([int(guess) - int(label) for label, guess in pairs.index]).sum()
    return any(
        min(labels) + step == min(said)
        and ({label + step for label in labels} == said or by_step.get(step, 0) > by_step.get(0, 0))
        for step in (-1, 1)
    )


def _is_renamed(pairs: pd.Series, truth: set[str], predicted: set[str]) -> bool:
    """Say whether a class that is never predicted mostly goes with one that is never true."""
    of_label, of_guess = (pairs.groupby(level=level).sum() for level in (0, 1))
    return any(
        count >= _FEWEST_ROWS_OF_A_PATTERN and 2 * count > max(of_label[label], of_guess[guess])
        for (label, guess), count in pairs.items()
        if label not in predicted and guess not in truth
    )


def describe_look_alikes(classes: Sequence[str]) -> list[str]:
    """Note the classes that differ only by punctuation, markup or a slip of the keys."""
    bare = {name: _PUNCTUATION.sub("", label_key(name)) for name in classes}

    def alike(one: str, other: str) -> bool:
        if one == other or len(classes) > _MOST_CLASSES_FOR_TYPOS:
            return one == other
        same_numbers = re.findall(r"\d+", one) == re.findall(r"\d+", other)
        negated = any(
            longer.removeprefix("non") == shorter for longer, shorter in ((one, other), (other, one))
        )
        return same_numbers and not negated and difflib.SequenceMatcher(None, one, other).ratio() >= 0.88

    pairs = [
        f"{one!r} and {other!r}" for one, other in combinations(classes, 2) if alike(bare[one], bare[other])
    ]
    return (
        [f"These count as different classes, though they look alike: {listing(pairs, 4)}."] if pairs else []
    )
