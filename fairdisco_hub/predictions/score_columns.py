"""A table's scores: finding their columns, and turning them into probabilities and decisions."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.counts import decide
from fairdisco_hub.metrics.scores import compute_log_odds
from fairdisco_hub.predictions.classes import DIGITS
from fairdisco_hub.predictions.columns import TableOptions, find_named
from fairdisco_hub.predictions.predictions import (
    MELANOMA_PROBABILITY,
    Predictions,
    Ranks,
    choose_positive,
    name_score_column,
    sort_naturally,
)
from fairdisco_hub.predictions.rows import UNLABELLED
from fairdisco_hub.tables import Table, header_key, label_key
from fairdisco_hub.tables.columns import SCORE_ALIASES

_WORD = (
    r"(?P<word>log[ _]?prob(?:a|s)?|probabilit(?:y|ies)|proba|probs?|scores?|logits?|softmax|confidence|conf"
    r"|outputs?|prediction|predicted|pred|p)"
)
_BEFORE = re.compile(
    rf"(?:(?:y|class|model|pred|predicted|y[ _]?pred)[ _.-]?)?{_WORD}"
    r"(?:[ _.:-](?P<name>.+)|(?P<tight>\d+|[(\[].+[)\]]))",
    re.IGNORECASE,
)
_AFTER = re.compile(rf"(?P<name>.+?)[ _.-]{_WORD}", re.IGNORECASE)
_CLASS_WORD = re.compile(r"(?i)^(?:class|label)(?:[ _.-]+|(?=\d))")
NO_CLASS = re.compile(
    r"max|min|mean|avg|sum|std|var|variance|entropy|margin|top\d*|values?"
    r"|pred\w*|prob\w*|score|logits?|label|class|true|correct"
)


@dataclass(frozen=True)
class ScoreColumns:
    columns: list[str]
    classes: list[str] | None = None
    """Each column's class, where the headers say."""
    logits: bool = False
    probabilities: bool = False
    """The headers promise fractions, so that anything else is a fault of the table."""
    named: bool = False
    """The caller named them."""
    bare: bool = False
    """They are headed by the classes alone, as one-hot truth is too."""
    typed_as: str = ""
    """The argument or the column of lists that they came from."""
    order_guessed: bool = False
    """Nothing says which column is which class, so `classes` are in sorted order."""
    is_array: bool = False
    """They were passed in Python, so they follow scikit-learn's conventions."""

    @property
    def title(self) -> str:
        return self.typed_as or listing(map(repr, self.columns), 3)

    @property
    def positive_flag(self) -> str:
        return "positive=" if self.is_array else "--positive"


def may_hold_scores(column: str) -> bool:
    return header_key(column) in map(header_key, SCORE_ALIASES) or parse_header(column) is not None


def parse_header(column: str) -> tuple[str, str] | None:
    """Give the family of a header such as prob_benign or benign_logit, and its class."""
    if match := _BEFORE.fullmatch(column):
        name, side = match["name"] or re.sub(r"^[(\[]\s*(?:y\s*=\s*)?|\s*[)\]]$", "", match["tight"]), ""
    elif match := _AFTER.fullmatch(column):
        name, side = match["name"], " after"
    else:
        return None
    word = header_key(match["word"])
    lead = "" if side else header_key(column[: match.start("word")])
    return ("prob" if word.startswith("prob") else word) + side + (f" {lead}" if lead else ""), name


def _find_families(
    table: Table, taken: Collection[str | None], keys: Collection[str]
) -> dict[str, dict[str, list[str]]]:
    """Sort the columns by family and class. Probabilities come first, and bare class names last."""
    families: dict[str, dict[str, list[str]]] = {}
    for column in table.columns:
        if column not in taken:
            family, name = (
                ("bare", column) if label_key(column) in keys else parse_header(column) or ("bare", column)
            )
            if label_key(name) not in keys:
                name = _CLASS_WORD.sub("", name)
            if label_key(name) in keys or (family != "bare" and not NO_CLASS.fullmatch(label_key(name))):
                spellings = families.setdefault(family, {})
                earlier = spellings if len(spellings) < 50 else ()
                same = next((one for one in earlier if label_key(one) == label_key(name)), name)
                spellings.setdefault(same, []).append(column)
    order = sorted(
        families,
        key=lambda one: (one == "bare", one.startswith("log"), one != "prob", not one.startswith("prob")),
    )
    return {family: families[family] for family in order}


def find_scores(
    table: Table,
    options: TableOptions,
    labels: set[str],
    predicted: set[str] | None,
    taken: Collection[str | None],
) -> tuple[ScoreColumns | None, str]:
    """Find the scores, or say why there are none. `labels` and `predicted` are keys of classes."""
    occurring = _drop_unlabelled(labels) | (predicted or set())
    codings = _list_codings(occurring, options.classes)
    known = set().union(*codings)
    if options.scores:
        return _take_named([find_named(table, "score", one) for one in options.scores], known), ""
    why, partial = "the table has no probabilities", None
    for family, by_name in _find_families(table, taken, known).items():
        name_of = {label_key(name): name for name in by_name}
        fitting = max(codings, key=lambda keys: len(keys & set(name_of)))
        # The model may know classes that this test set lacks. Under a vague header, only predictions show it.
        trusted = family.startswith(("prob", "log", "softmax")) or predicted is None
        whole = fitting <= set(name_of)
        names = [
            name
            for key, name in name_of.items()
            if key in fitting or (whole and trusted and not options.classes)
        ]
        found = ScoreColumns(
            [table.require("probability", by_name[name], flag="") for name in names],
            names,
            logits=family.startswith("log"),
            probabilities=family == "prob",
            bare=family == "bare",
        )
        if whole and len(names) > 1:
            return found, ""
        if len(names) == 1 and len(fitting) <= 2:
            partial = partial or found
        elif names and family != "bare":
            lacking = (f"{family.split()[0]}_{key}" for key in sort_naturally(fitting - set(name_of)))
            why = f"the table has no column {listing(lacking, 3)}"
        elif len(by_name) > 1 and (family.startswith(("prob", "log")) or all(map(str.isdigit, by_name))):
            shown = listing((repr(columns[0]) for columns in by_name.values()), 3)
            why = f"the columns {shown} are not headed by the classes; list those with --class-names"
    if partial and not partial.bare:
        return partial, ""
    singles = [one for one in table.list_by_alias(SCORE_ALIASES) if one not in taken]
    rivals = [one for one in singles if not _says_logits(one)]
    if predicted is None and len(rivals) > 1:
        table.find("score", rivals, flag="--score-column")
    return (ScoreColumns(singles[:1], logits=_says_logits(singles[0])) if singles else partial), why


def list_numbered_columns(table: Table) -> list[str]:
    """List, in order, the scores that are headed by numbers from 0 or 1, such as p_class_0 to p_class_2."""
    for family, by_name in _find_families(table, (), ()).items():
        for first in (0, 1):
            numbers = [str(first + place) for place in range(len(by_name))]
            if len(numbers) > 1 and set(numbers) == set(by_name) and not family.startswith("pred"):
                return [table.require("probability", by_name[number], flag="") for number in numbers]
    return []


def find_numbered_scores(
    table: Table, options: TableOptions, class_columns: Sequence[str], classes: set[str]
) -> tuple[ScoreColumns | None, list[str]]:
    """Find numbered scores of classes that have names, with a note on which is which.

    A column of the classes' numbers tells that, or else the predictions, which are the last of
    `class_columns` if there are two. Failing both, they are left unread.
    """
    numbered, classes = list_numbered_columns(table), _drop_unlabelled(classes)
    named = [find_named(table, "score", one) for one in options.scores]
    if (
        not numbered
        or not set(named) <= set(numbered)
        or any(DIGITS.get(key, key).isdigit() for key in classes)
    ):
        return None, []
    found = ScoreColumns(named or numbered, logits=all(map(_says_logits, numbered)), named=bool(named))
    if options.classes:
        order, notes = list(map(str, options.classes)), []
    else:
        order, witness = _find_order(table, class_columns, classes, numbered)
        notes = [f"Going by {witness!r}, the numbered scores are those of {listing(order)}."]
    if len(order) != len(numbered):
        return None, []
    return replace(found, classes=[order[numbered.index(one)] for one in found.columns]), notes


def _find_order(
    table: Table, class_columns: Sequence[str], classes: set[str], numbered: list[str]
) -> tuple[list[str], str]:
    """Find each numbered score's class, and the column that shows it; no classes if none does."""
    witnesses = [
        (
            one,
            column,
            pd.to_numeric(table.text(one), errors="coerce").to_numpy() - int(numbered[0][-1] == "1"),
        )
        for column in class_columns
        for one in table.matching([f"{column} {word}" for word in ("idx", "index", "id", "code", "num")])
    ]
    for column in class_columns[1:]:
        table.load(numbered)
        likeliest = np.column_stack([table.numbers(one) for one in numbered]).argmax(axis=1)
        witnesses.append((column, column, likeliest))
    places = set(range(len(numbered)))
    for witness, column, numbers in witnesses:
        pairs = pd.DataFrame({"number": numbers, "name": table.text(column)}).drop_duplicates().to_numpy()
        pairs_by_key = {(number, label_key(name)) for number, name in pairs if label_key(name) in classes}
        name_of = dict(pairs_by_key)
        if not (len(pairs_by_key) == len(name_of) == len(set(name_of.values())) and set(name_of) <= places):
            continue
        free_places, free_names = places - set(name_of), classes - set(name_of.values())
        if len(free_places) == len(free_names) <= 1:
            name_of |= dict(zip(free_places, free_names, strict=True))
            return [name_of[place] for place in sorted(places)], witness
    return [], ""


def _list_codings(occurring: set[str], given: Sequence[Any] | None) -> list[set[str]]:
    """List the ways in which headers may name the classes."""
    if given:
        return [set(map(label_key, given)), set(map(str, range(len(given))))]
    return [occurring, {DIGITS.get(key, key) for key in occurring}]


def _says_logits(column: str) -> bool:
    return bool(re.search("logit|logodds", header_key(column)))


def _take_named(columns: list[str], known: set[str]) -> ScoreColumns:
    names = [
        column if label_key(column) in known else (parse_header(column) or ("", column))[1]
        for column in columns
    ]
    names = [name if label_key(name) in known else _CLASS_WORD.sub("", name) for name in names]
    headed = any(label_key(name) in known for name in names)
    return ScoreColumns(
        columns, names if headed else None, logits=all(map(_says_logits, columns)), named=True
    )


def _drop_unlabelled(labels: set[str]) -> set[str]:
    """Drop the marks of unlabelled rows, unless one of them must be the second class."""
    return labels - UNLABELLED if len(labels - UNLABELLED) > 1 else labels


def spread_scores(
    table: Table,
    scores: ScoreColumns,
    labels: set[str],
    predicted: set[str],
    given: Sequence[Any] | None,
    spellings: Collection[str],
) -> tuple[Table, ScoreColumns, list[str]]:
    """Spread lists over columns, and give each of several columns a class, with any note on that.

    Where no header says, the classes are as given, else by number, else in sorted order. `spellings` are the
    labels and predictions as the table writes them.
    """
    if len(scores.columns) == 1 and (values := table.lists(column := scores.columns[0])) is not None:
        places = [f"{column}[{place}]" for place in range(values.shape[1])]
        for name, numbers in zip(places, values.T, strict=True):
            table = table.with_column(name, pd.Series(numbers))
        classes = scores.classes if len(places) == 1 else None
        scores = replace(scores, columns=places, classes=classes, typed_as=repr(column))
    if (count := len(scores.columns)) == 1 or scores.classes:
        return table, scores, []
    codes = [str(code) for code in range(count)]
    by_number = {DIGITS.get(key, key) for key in _drop_unlabelled(labels) | predicted} <= set(codes)
    in_order = sort_naturally((labels if len(labels) == count else _drop_unlabelled(labels)) | predicted)
    names = [str(name) for name in given] if given else codes if by_number else in_order
    if len(names) != count:
        raise FairDiscoError(
            f"{scores.title} has {count} scores a row, and the classes are {listing(names)}. "
            "Give the class of each, in order, with classes= or --class-names."
        )
    if given or by_number:
        return table, replace(scores, classes=names), []
    _refuse_two_orders(scores, names, spellings)
    note = (
        f"The scores in {scores.title} are read in the order {listing(names)}; --class-names gives another."
    )
    return table, replace(scores, classes=names, order_guessed=True), [] if scores.is_array else [note]


def _refuse_two_orders(scores: ScoreColumns, names: list[str], spellings: Collection[str]) -> None:
    """Python and scikit-learn sort "class_10" before "class_2", and "Nevus" before "melanoma"."""
    if all(name.lstrip("-").isdecimal() for name in names):
        theirs = sorted(names, key=int)
    else:
        theirs = [key for key in dict.fromkeys(map(label_key, sorted(spellings))) if key in names]
    if theirs != names:
        raise FairDiscoError(
            f"The order of the classes in {scores.title} could be {listing(names)} or, as in scikit-learn, "
            f"{listing(theirs)}. Give the class of each score, in order, with classes= or --class-names."
        )


_ONE_HOT = re.compile(r"(?:y[ _]?true|true|truth|label|target|gt|y)[ _.:-](.+)", re.IGNORECASE)


def decode_one_hot(values: np.ndarray) -> np.ndarray | None:
    """Find the place of each row's single 1 among 0s; None unless every row is so."""
    one_hot = np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()
    return values.argmax(axis=1) if one_hot else None


def read_one_hot_truth(
    table: Table, label: str | None, options: TableOptions
) -> tuple[pd.Series, list[str]] | None:
    """Read the labels and their columns, from one-hot lists in `label` or from a column for each class."""
    scored = [parsed[1] for column in table.columns if (parsed := parse_header(column))]
    if label is not None:
        if (values := table.lists(label)) is None:
            return None
        if values.shape[1] == 1:
            return pd.Series(values[:, 0]), [label]
        columns = [label]
        in_order = not options.classes and len(scored) == values.shape[1]
        names = scored if in_order else [str(code) for code in range(values.shape[1])]
    else:
        headed = {
            column: match[1]
            for column in table.columns
            if (match := _ONE_HOT.fullmatch(column))
            and not may_hold_scores(column)
            and not NO_CLASS.fullmatch(label_key(match[1]))
        }
        classes = set(map(label_key, options.classes or scored))
        headed = (
            headed if len(headed) > 1 else {one: one for one in table.columns if label_key(one) in classes}
        )
        if len(headed) < 2:
            return None
        columns, names = list(headed), list(headed.values())
        table.load(columns)
        flags = [table.labels(column).isin(["1", "true"]) for column in columns]
        values = np.column_stack(flags)
    table.refuse(
        ~np.isin(values, (0, 1)).all(axis=1) | (values.sum(axis=1) != 1),
        columns[0],
        "the true class is not one 1 among 0s. "
        "Mend the row, or name a column of classes with --label-column.",
    )
    return pd.Series(np.array(names, dtype=object)[values.argmax(axis=1)]), columns


AT_ODDS = "Most predictions are not the likeliest class."
ROUNDING = 0.005
"""How far a probability written to two decimals may be off."""


def _find_place(classes: list[str], name: str) -> int:
    """Find the class that a header names, by its name or its number."""
    keys, key = [label_key(one) for one in classes], label_key(name)
    if key in keys:
        return keys.index(key)
    digits = [DIGITS.get(one, one) for one in keys]
    return digits.index(DIGITS.get(key, key)) if DIGITS.get(key, key) in digits else int(key)


def sums_to_one(probabilities: np.ndarray) -> np.ndarray:
    """Say for each row whether it sums to 1 within rounding."""
    return abs(probabilities.sum(axis=1) - 1) <= max(0.011, ROUNDING * min(probabilities.shape[1], 10))


def with_probabilities(read: Predictions, probabilities: np.ndarray, threshold: float | None) -> Predictions:
    """Add probabilities, and decide by them if there are no predictions yet or `threshold` is given."""
    if threshold is not None or not read.is_decided:
        read = read.decide(probabilities, threshold)
    if read.threshold is None and _are_at_odds(probabilities, read.prediction):
        read = read.with_notes(f"{AT_ODDS} Check that the probabilities are for: {listing(read.classes)}.")
    confidence = probabilities[np.arange(len(read)), read.prediction]
    return replace(read, probabilities=probabilities).with_columns(confidence=confidence)


def describe_sums(probabilities: np.ndarray) -> list[str]:
    """Note the rows whose probabilities do not sum to 1, as those of sigmoids need not."""
    if not (off := int((~sums_to_one(probabilities)).sum())):
        return []
    sums = probabilities.sum(axis=1)
    return [
        f"In {off:,} of {len(sums):,} rows the probabilities do not sum to 1 (sums run from "
        f"{sums.min():.2f} to {sums.max():.2f}). Each is used as it is, as its own class's probability."
    ]


def read_probabilities(table: Table, column: str) -> np.ndarray:
    numbers = table.numbers(column)
    table.refuse(
        (numbers < 0) | (numbers > _NEARLY_ONE),
        column,
        "{value} is not a probability. Give fractions from 0 to 1 (softmax, for logits), "
        "or name the columns with --score-column.",
    )
    return numbers


def with_melanoma_scores(read: Predictions, table: Table, threshold: float | None) -> Predictions:
    """Add the table's probability of melanoma, and the threshold that is about to be applied to it."""
    if MELANOMA_PROBABILITY not in table.columns:
        if threshold is None:
            return read
        raise FairDiscoError(
            f"That operating point also has a threshold for melanoma, and {table.name} has no column "
            f"{MELANOMA_PROBABILITY!r}. Score the photographs with that model, or give --threshold a number."
        )
    scores = read_probabilities(table, MELANOMA_PROBABILITY)
    return replace(read.with_columns(**{MELANOMA_PROBABILITY: scores}), melanoma_threshold=threshold)


def _are_at_odds(probabilities: np.ndarray, predicted: np.ndarray) -> bool:
    """Say whether most predictions are not the likeliest class, and no threshold would explain that."""
    if np.mean(decide(probabilities) == predicted) >= 0.5:
        return False
    if probabilities.shape[1] > 2 or not np.ptp(predicted):
        return True
    return bool(probabilities[predicted == 1, 1].min() < probabilities[predicted == 0, 1].max())


DEFAULT_THRESHOLD = 0.5
_OF_THE_PREDICTION = ("predictionprobability", "confidence", "conf", "maxprob")
_OF_ONE_CLASS = ("yscore", "yscores", "yprob", "yproba", "yprobs")
_FINDING = re.compile(r"yes|pos|positive|(malignant-)?melanoma|mel|(skin-)?cancer|malignancy|bcc|scc")


def _with_single_score(
    read: Predictions, scores: ScoreColumns, score: np.ndarray, given: Ranks, threshold: float | None
) -> Predictions:
    """Add the predicted class's probability or, with two classes, one class's score, made from `given`."""
    deciding, fractions = threshold is not None or not read.is_decided, score.max() <= 1
    may_be_confidence = fractions and score.min() >= 1 / len(read.classes) - ROUNDING
    if len(read.classes) != 2:
        if deciding:
            raise FairDiscoError(
                f"The single score in {scores.title} can decide between two classes, and {read.name} has "
                f"{listing(read.classes)}. "
                "Give --score-column for each class, or list two with --class-names."
            )
        if may_be_confidence and not scores.classes:
            why = "the table has the predicted class's probability only"
            return replace(read.with_columns(confidence=score), why_no_probabilities=why)
        if scores.classes or (scores.named and read.positive):
            return _with_score_of_one_class(read, scores, given.values)
        return _without_probabilities(read, scores, fractions)
    if read.is_decided and not scores.classes and may_be_confidence and _is_confidence(read, scores, score):
        second = read.prediction == 1
        read = read.with_notes(
            f"The score in {scores.title} is read as the probability of the predicted class."
        )
        return with_probabilities(read, _as_two_classes(np.where(second, score, 1 - score), 1), threshold)
    place, read = _find_class_of_score(read, scores, score, given.values)
    if place is None:
        return _without_probabilities(read, scores, fractions)
    name = read.classes[place]
    both = np.column_stack([-given.values, given.values] if place else [given.values, -given.values])
    read = replace(read, ranks=given._replace(values=both))
    if deciding and read.positive_class is None and (threshold is not None or not scores.is_array):
        if not _is_plainly_positive(read.classes, place):
            raise FairDiscoError(
                f"In {read.name}, it is unclear which of {listing(map(repr, read.classes))} must not be "
                f"missed. Name that class with {scores.positive_flag}."
            )
        read = replace(read, positive=name)
    if not fractions:
        return _with_ranks(read, scores, score, place, threshold)
    if deciding and threshold is None:
        read = read.with_notes(
            f"The rows are decided at a threshold of {DEFAULT_THRESHOLD}; --threshold sets another."
        )
        # An array's ties go to the first class, as they do in scikit-learn's `predict`.
        threshold = None if scores.is_array else DEFAULT_THRESHOLD
    return with_probabilities(read, _as_two_classes(score, place), threshold)


def _with_score_of_one_class(read: Predictions, scores: ScoreColumns, score: np.ndarray) -> Predictions:
    """Among more than two classes, one's score gives its AUC and nothing else."""
    place = _find_place(read.classes, scores.classes[0]) if scores.classes else read.positive_code
    name, predicted = read.classes[place], read.prediction == place
    if not scores.classes and np.ptp(predicted * 1) and score[predicted].mean() < score[~predicted].mean():
        raise FairDiscoError(
            f"In {read.name}, the score in {scores.title} is low where {name!r} is predicted. "
            "Give --score-column that of the class that --positive names."
        )
    why = f"only the score of {name!r} is read"
    return replace(read.with_columns(**{name_score_column(name): score}), why_no_probabilities=why)


def _is_plainly_positive(classes: list[str], place: int) -> bool:
    """Say whether, of two classes, a reader would take this one for what the model looks for."""
    if usual := choose_positive(classes, None):
        return usual == classes[place]
    findings = [name for name in classes if _FINDING.fullmatch(label_key(name))]
    return findings == [classes[place]]


def _without_probabilities(read: Predictions, scores: ScoreColumns, fractions: bool) -> Predictions:
    unclear = (
        f"it is unclear which class {scores.title} is for; head it prob_<class>, "
        "or give --score-column and --positive"
    )
    why = unclear if fractions else f"{scores.title} is not a probability in every row"
    return replace(read, why_no_probabilities=why)


def _find_class_above(read: Predictions, score: np.ndarray, given: np.ndarray) -> int | None:
    """Find the class predicted wherever the score is high, if some threshold gives the predictions."""
    second = read.prediction == 1
    if second.all() or not second.any():
        return int(not second[0]) if score.max() <= DEFAULT_THRESHOLD else None
    sides = ((1, second), (0, ~second))
    return next(
        (place for place, rows in sides if np.ptp(given) and given[rows].min() >= given[~rows].max()), None
    )


def _is_confidence(read: Predictions, scores: ScoreColumns, score: np.ndarray) -> bool:
    """Scores that are all 0.5 or more may also be one class's, decided at a high threshold."""
    header = header_key(scores.columns[0])
    if scores.is_array or scores.logits:
        return False
    if _find_class_above(read, score, score) is None:
        return header not in _OF_ONE_CLASS or bool(np.ptp(read.prediction))
    rows, second = len(score), int(read.prediction.sum())
    # Confidences sort the two predictions apart like this in 2 of so many orders.
    could_be_luck = (rows < 200 and math.comb(rows, second) < 200) or min(second, rows - second) == 1
    return could_be_luck and (header in _OF_THE_PREDICTION or not (scores.named or header in _OF_ONE_CLASS))


def _find_class_of_score(
    read: Predictions, scores: ScoreColumns, score: np.ndarray, given: np.ndarray
) -> tuple[int | None, Predictions]:
    if scores.classes:
        return _find_place(read.classes, scores.classes[0]), read
    has_predictions, array = read.is_decided, scores.is_array
    shown = _find_class_above(read, score, given) if has_predictions and not array else None
    if read.positive is not None and (scores.named or not has_predictions):
        place = read.classes.index(read.positive)
        if shown in (None, place):
            return place, read
        raise FairDiscoError(
            f"In {read.name}, the score in {scores.title} is high where {read.classes[1 - place]!r} is "
            f"predicted, and --positive is {read.positive!r}. Head the column prob_<class> or "
            "<class>_score, with the class that it is for."
        )
    if shown is not None:
        return shown, read.with_notes(
            f"The score in {scores.title} is read as that of {read.classes[shown]!r}, "
            "going by the predictions."
        )
    if has_predictions and not scores.named:
        return None, read
    headed_so = header_key(scores.columns[0]) in _OF_THE_PREDICTION and not scores.named
    may_be_confidence = headed_so and score.min() >= DEFAULT_THRESHOLD
    if may_be_confidence or not _is_plainly_positive(read.classes, 1):
        raise FairDiscoError(
            f"In {read.name}, it is unclear which of {listing(map(repr, read.classes))} the score in "
            f"{scores.title} is for. Name that class with {scores.positive_flag}."
        )
    note = (
        f"The score in {scores.title} is read as that of the second class, {read.classes[1]!r}; "
        f"{scores.positive_flag} names another."
    )
    return 1, read.with_notes(note)


def _with_ranks(
    read: Predictions, scores: ScoreColumns, score: np.ndarray, place: int, threshold: float | None
) -> Predictions:
    """Add a score on a scale of its own, such as 0 to 100, which has an AUC and no calibration."""
    if threshold is not None:
        if read.positive_class != read.classes[place]:
            raise FairDiscoError(
                f"The score in {scores.title} is that of {read.classes[place]!r}. "
                "Give that class as --positive."
            )
        read = read.decide(_as_two_classes(score, place), threshold)
    elif not read.is_decided:
        raise FairDiscoError(
            f"In {read.name}, {scores.title} runs from {score.min():g} to {score.max():g}, "
            "and is no probability. "
            "Give --threshold in its units."
        )
    why = f"{scores.title} is not a probability in every row"
    return replace(read, probabilities=_as_two_classes(score / score.max(), place), why_no_probabilities=why)


def _as_two_classes(score: np.ndarray, place: int) -> np.ndarray:
    """Make [rows, 2], with `score` at `place`."""
    return np.column_stack([1 - score, score] if place else [score, 1 - score])


_NEARLY_ONE = 1 + 1e-6


def with_scores(
    read: Predictions, table: Table, scores: ScoreColumns, threshold: float | None
) -> Predictions:
    """Add the probabilities, and predictions if there were none or `threshold` is given."""
    values, read, logits = _read_values(read, table, scores)
    hard = not logits and bool(((values == 0) | (values == 1)).all())
    why = f"{scores.title} holds decisions of 0 and 1, not probabilities"
    if hard and read.is_decided and threshold is None:
        return replace(read, why_no_probabilities=why)
    # Under the classes' own names, 0s and 1s are more likely the truth than the decisions.
    if hard and (
        threshold is not None or scores.bare or (values.shape[1] > 1 and decode_one_hot(values) is None)
    ):
        raise FairDiscoError(
            f"In {read.name}, {why}. "
            "Name the scores with --score-column, or the decisions with --prediction-column."
        )
    if logits or values.max() <= _NEARLY_ONE or values.shape[1] > 1:
        check_threshold(threshold, logits=logits)
    if values.shape[1] == 1:
        given = values[:, 0]
        score = _as_probability(given, scores, logits)
        read = _with_single_score(
            read, scores, score, Ranks(given, f"one {'logit' if logits else 'score'}"), threshold
        )
    else:
        read = _with_each_class(read, scores, values, logits, threshold)
    return read.without_scores(why) if hard else read


def _as_probability(given: np.ndarray, scores: ScoreColumns, logits: bool) -> np.ndarray:
    """A score on a scale of its own stays as it is."""
    if not logits:
        return np.minimum(given, 1) if given.max() <= _NEARLY_ONE else given
    is_logarithm = "logprob" in header_key(scores.columns[0]) and given.max() <= 0
    return np.exp(given) if is_logarithm else expit(given)


def check_threshold(threshold: float | None, *, logits: bool) -> None:
    if threshold is not None and not (0 < threshold < 1 if logits else 0 <= threshold <= 1):
        zero = " A logit of 0 is a probability of 0.5." if logits else ""
        raise FairDiscoError(f"--threshold is a probability, and {threshold:g} is not between 0 and 1.{zero}")


def _read_values(
    read: Predictions, table: Table, scores: ScoreColumns
) -> tuple[np.ndarray, Predictions, bool]:
    """Read [rows, columns], and whether they are logits. Only a single score may have its own scale."""
    table.load(scores.columns)
    values = np.empty((len(table), len(scores.columns)))
    for place, column in enumerate(scores.columns):
        values[:, place] = (
            read_probabilities(table, column) if scores.probabilities else table.numbers(column)
        )
        table.release(column)
    if scores.logits or (values.min() >= 0 and (values.max() <= _NEARLY_ONE or values.shape[1] == 1)):
        return values, read, scores.logits
    if values.min() >= 0 and np.allclose(values.sum(axis=1), 100, atol=values.shape[1] / 2):
        return values, read.with_notes(f"The scores in {scores.title} are read as percentages."), False
    beyond = "below 0" if values.min() < 0 else "above 1"
    return values, read.with_notes(f"The scores in {scores.title} go {beyond}, and are read as logits."), True


def _with_each_class(
    read: Predictions, scores: ScoreColumns, values: np.ndarray, logits: bool, threshold: float | None
) -> Predictions:
    order = np.argsort([_find_place(read.classes, name) for name in scores.classes or ()])
    if len(order) != len(read.classes):
        raise FairDiscoError(
            f"In {read.name}, {scores.title} lack a score for one of {listing(read.classes)}. "
            "Give --score-column for each."
        )
    probabilities = values = values if (np.diff(order) > 0).all() else values[:, order]
    if logits:
        probabilities = softmax(values, axis=1)
        read = replace(read, ranks=Ranks(compute_log_odds(values), "logits"))
    elif values.max() > 1:
        whole = 1 if values.max() <= _NEARLY_ONE else 100
        probabilities = np.minimum(values / whole, 1)
        read = replace(read, ranks=Ranks(values, f"parts of {whole}"))
    if scores.order_guessed and read.is_decided and _are_at_odds(probabilities, read.prediction):
        raise FairDiscoError(
            f"In {read.name}, the predictions contradict the scores in {scores.title} in the order "
            f"{listing(read.classes)}. Give the class of each, in order, with classes= or --class-names."
        )
    return with_probabilities(read.with_notes(*describe_sums(probabilities)), probabilities, threshold)
