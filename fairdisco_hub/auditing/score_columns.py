"""Finding a table's scores."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from fairdisco_hub.auditing.classes import DIGITS
from fairdisco_hub.auditing.columns import Asked, named
from fairdisco_hub.auditing.predictions import natural_order
from fairdisco_hub.auditing.selection import UNLABELLED
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.tables import Table, header_key, label_key

# Of several, the first counts.
SINGLE_SCORES = (
    *("prediction_probability", "confidence", "probability", "prob", "y_prob", "y_score", "score"),
    *("probabilities", "probs", "proba", "probas", "y_proba", "y_probs", "scores", "y_scores", "softmax"),
    *("pred_prob", "pred_probs", "pred_proba", "predict_proba", "y_pred_prob", "y_pred_proba", "pred_score"),
    *("predicted_probability", "predicted_prob", "predicted_score", "prediction_score", "prediction_prob"),
    *("positive_probability", "prob_positive", "prob_pos", "model_score", "risk_score", "max_prob", "conf"),
    *("logit", "logits", "y_logit", "y_logits", "pred_logit", "log_odds"),
)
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
    asked: bool = False
    """The caller named them."""
    bare: bool = False
    """They are headed by the classes alone, as one-hot truth is too."""
    typed_as: str = ""
    """The argument or the column of lists that they came from."""
    order_guessed: bool = False
    """Nothing says which column is which class, so `classes` are in sorted order."""

    @property
    def is_array(self) -> bool:
        return self.typed_as.endswith("=")

    @property
    def title(self) -> str:
        return self.typed_as or listing(map(repr, self.columns), 3)


def may_hold_scores(column: str) -> bool:
    return header_key(column) in map(header_key, SINGLE_SCORES) or parsed_header(column) is not None


def parsed_header(column: str) -> tuple[str, str] | None:
    """The family of a header such as prob_benign or benign_logit, and its class."""
    if match := _BEFORE.fullmatch(column):
        name, side = match["name"] or re.sub(r"^[(\[]\s*(?:y\s*=\s*)?|\s*[)\]]$", "", match["tight"]), ""
    elif match := _AFTER.fullmatch(column):
        name, side = match["name"], " after"
    else:
        return None
    word = header_key(match["word"])
    lead = "" if side else header_key(column[: match.start("word")])
    return ("prob" if word.startswith("prob") else word) + side + (f" {lead}" if lead else ""), name


def _families(
    table: Table, taken: Collection[str | None], keys: Collection[str]
) -> dict[str, dict[str, list[str]]]:
    """By family, then by class, the columns. Probabilities come first, and bare class names last."""
    families: dict[str, dict[str, list[str]]] = {}
    for column in table.columns:
        if column not in taken:
            family, name = (
                ("bare", column) if label_key(column) in keys else parsed_header(column) or ("bare", column)
            )
            if label_key(name) not in keys:
                name = re.sub(r"(?i)^(?:class|label)(?:[ _.-]+|(?=\d))", "", name)
            if label_key(name) in keys or (family != "bare" and not NO_CLASS.fullmatch(label_key(name))):
                spellings = families.setdefault(family, {})
                same = (
                    next((one for one in spellings if label_key(one) == label_key(name)), name)
                    if len(spellings) < 50
                    else name
                )
                spellings.setdefault(same, []).append(column)
    order = sorted(
        families,
        key=lambda one: (one == "bare", one.startswith("log"), one != "prob", not one.startswith("prob")),
    )
    return {family: families[family] for family in order}


def find_scores(
    table: Table, asked: Asked, labels: set[str], predicted: set[str] | None, taken: Collection[str | None]
) -> tuple[ScoreColumns | None, str]:
    """The scores, or why there are none. `labels` and `predicted` are keys of the classes that occur."""
    occurring = _real(labels) | (predicted or set())
    codings = _codings(occurring, asked.classes)
    known = set().union(*codings)
    if asked.scores:
        return _as_asked([named(table, "score", one) for one in asked.scores], known), ""
    why, partial = "the table has no probabilities", None
    for family, by_name in _families(table, taken, known).items():
        name_of = {label_key(name): name for name in by_name}
        fitting = max(codings, key=lambda keys: len(keys & set(name_of)))
        # The model may know classes that this test set lacks. Under a vague header, only predictions show it.
        trusted = family.startswith(("prob", "log", "softmax")) or predicted is None
        whole = fitting <= set(name_of)
        names = [
            name
            for key, name in name_of.items()
            if key in fitting or (whole and trusted and not asked.classes)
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
            lacking = (f"{family.split()[0]}_{key}" for key in natural_order(fitting - set(name_of)))
            why = f"the table has no column {listing(lacking, 3)}"
        elif len(by_name) > 1 and family.startswith(("prob", "log")):
            shown = listing((repr(columns[0]) for columns in by_name.values()), 3)
            why = f"the columns {shown} are not headed by the classes; list those with --class-names"
    if partial and not partial.bare:
        return partial, ""
    singles = [one for alias in SINGLE_SCORES for one in table.matching([alias]) if one not in taken]
    rivals = [one for one in singles if not _says_logits(one)]
    if predicted is None and len(rivals) > 1:
        table.find("score", rivals, flag="--score-column")
    return (ScoreColumns(singles[:1], logits=_says_logits(singles[0])) if singles else partial), why


def _codings(occurring: set[str], given: Sequence[Any] | None) -> list[set[str]]:
    """The ways in which headers may name the classes."""
    if given:
        return [set(map(label_key, given)), set(map(str, range(len(given))))]
    return [occurring, {DIGITS.get(key, key) for key in occurring}]


def _says_logits(column: str) -> bool:
    return bool(re.search("logit|logodds", header_key(column)))


def _as_asked(columns: list[str], known: set[str]) -> ScoreColumns:
    names = [
        column if label_key(column) in known else (parsed_header(column) or ("", column))[1]
        for column in columns
    ]
    headed = any(label_key(name) in known for name in names)
    return ScoreColumns(
        columns, names if headed else None, logits=all(map(_says_logits, columns)), asked=True
    )


def _real(labels: set[str]) -> set[str]:
    """Without the marks of unlabelled rows, unless one of them must be the second class."""
    return labels - UNLABELLED if len(labels - UNLABELLED) > 1 else labels


def one_column_each(
    table: Table,
    scores: ScoreColumns,
    labels: set[str],
    predicted: set[str],
    given: Sequence[Any] | None,
    spellings: Collection[str],
) -> tuple[Table, ScoreColumns, list[str]]:
    """With lists spread over columns, and a class for each of several columns, and any note on that.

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
    by_number = {DIGITS.get(key, key) for key in _real(labels) | predicted} <= set(codes)
    in_order = natural_order((labels if len(labels) == count else _real(labels)) | predicted)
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
