"""A table of predictions, ours or anyone's.

What we know, we use; what we guess, we say; what is ambiguous, we refuse, with the flag that settles it.
"""

import os
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions import columns, predictions
from fairdisco_hub.predictions.classes import look_alikes, name_classes
from fairdisco_hub.predictions.columns import Asked, is_ours
from fairdisco_hub.predictions.positives import join_positives, positives_against_rest
from fairdisco_hub.predictions.predictions import Predictions, positive_class
from fairdisco_hub.predictions.rows import (
    SPLIT_HEADER,
    asked_rows,
    count_column,
    held_out_rows,
    kind_of_repeat,
    labelled_rows,
    one_row_a_case,
    read_counts,
    split_repeats,
)
from fairdisco_hub.predictions.score_columns import (
    ScoreColumns,
    check_threshold,
    find_scores,
    may_hold_scores,
    one_column_each,
    one_hot_truth,
    with_scores,
)
from fairdisco_hub.tables import BLANKS, Grouping, Table, header_key, label_key, read_groups, read_table

PredictionsInput: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_AUTHORS_COLUMNS = ("hasher", "label", "fitzpatrick", "prediction_probability", "prediction")
_AUTHORS_CLASSES = ("benign", "malignant", "non-neoplastic")
_ONE_HOT = "(one-hot truth)"


def read_predictions(
    source: PredictionsInput, asked: Asked, scores: ScoreColumns | None = None
) -> list[Predictions]:
    """One set of predictions, or one for each seed in the table. `scores` saves looking for them."""
    table = _opened(source, asked)
    notes, all_rows, all_columns = list(table.notes), len(table), table.columns
    table, said = asked_rows(table, asked.where)
    notes += said
    if not is_ours(table):
        table, said = held_out_rows(table, [*asked.where, *asked.groups])
        notes += said
    whole = table
    read, table, roles = _classes_and_scores(table, asked, scores)

    groups = columns.group_columns(whole, asked)
    grouping = _grouping(table, groups, asked)
    rows = read.rows.assign(group=grouping.groups)
    patient, unit = columns.unit_column(table, asked)
    if patient:
        rows["patient"] = table.identifiers(patient)
    identifier, sure_of_ids = columns.id_column(table, asked, rows["label"])
    if identifier:
        rows["id"] = table.identifiers(identifier) if sure_of_ids else table.text(identifier)
        table.refuse(rows["id"] == "", identifier, "the id is blank. Fill it in or remove the row.")
    if atlas := columns.first_of(table, columns.SOURCES):
        rows["source"] = table.text(atlas)
    roles |= {"groups": groups, unit: [patient] if patient else [], "ids": [identifier] if identifier else []}
    roles["sources"] = [atlas] if atlas else []

    used = [column for names in roles.values() for column in names]
    if count := count_column(table, rows, asked, used):
        rows["count"] = read_counts(table, count, len(read.classes))
        roles["counts"] = [count]
        used.append(count)
    table.release(*used)
    notes += [*read.notes, *grouping.notes, *columns.unused_columns(table, used)]
    read = replace(
        read,
        rows=rows,
        attribute=grouping.attribute,
        scale=grouping.scale,
        group_names=grouping.names,
        bands=grouping.bands,
        unit=unit,
        sure_of_ids=sure_of_ids,
        notes=tuple(notes),
        origin=_origin(table, all_rows, roles, [one for one in all_columns if one not in used]),
    )
    seeds = split_repeats(read, table, identifier, used, trust_ids=bool(asked.id))
    return [one_row_a_case(seed, count) for seed in seeds] if count else seeds


def _opened(source: PredictionsInput, asked: Asked) -> Table:
    keys = columns.KNOWN_KEYS | set(map(header_key, (*asked.columns, *predictions.STATED_COLUMNS)))

    numbers = set(map(header_key, asked.scores))

    def wanted(column: str) -> bool | type[float]:
        key = header_key(column)
        if key in numbers or (key not in keys and may_hold_scores(column)):
            return float
        return bool(key in keys or kind_of_repeat(column) or SPLIT_HEADER.fullmatch(key))

    expected = [*columns.USUAL_HEADERS, *asked.columns]
    return read_table(source, expected=expected, encoding=asked.encoding, wanted=wanted)


def _spellings(table: Table, column: str | None) -> set[str]:
    """A column's classes as written. More values than this cannot be classes, and are refused later."""
    return set(table.text(column).unique()[: 20 * limits.CLASSES]) if column else set()


def _stated(table: Table, column: str) -> str | None:
    """What a table of ours says in a column that has one value."""
    values = table.text(column).unique() if is_ours(table) and column in table.columns else []
    return values[0] or None if len(values) == 1 else None


def _classes_and_scores(
    table: Table, asked: Asked, scores: ScoreColumns | None
) -> tuple[Predictions, Table, dict[str, list[str]]]:
    """The predictions without their groups, the table's labelled rows, and the columns read, by role."""
    others = [*asked.groups, *asked.scores]
    label = columns.role_column(table, "label", columns.LABELS, asked.label, [asked.prediction, *others])
    prediction = columns.role_column(
        table, "prediction", columns.PREDICTIONS, asked.prediction, [label, *others]
    )
    if label is not None and prediction == label:
        raise FairDiscoError(f"{label!r} is named as both label and prediction. Name two columns.")
    if prediction and not asked.scores and table.lists(prediction) is not None:
        asked, prediction = replace(asked, scores=[prediction]), None
    roles = {"labels": [label or ""], "predictions": [prediction] if prediction else []}
    if truth := one_hot_truth(table, label, asked):
        table, label, roles["labels"] = table.with_column(_ONE_HOT, truth[0]), _ONE_HOT, truth[1]
    if label is None:
        raise columns.lacking(table, "label")

    true, said_to_be = _spellings(table, label), _spellings(table, prediction)
    labels, predicted = set(map(label_key, true)), set(map(label_key, said_to_be)) if prediction else None
    if labels & BLANKS:
        table.labels(label)  # Refuses them by row, before they can pass for a class that has no score.
    asked, notes = _with_known_classes(table, asked, labels)
    why = ""
    if scores is None:
        scores, why = find_scores(
            table, asked, labels, predicted, [*roles["labels"], prediction, *asked.groups]
        )
    roles["scores"] = scores.columns if scores else []
    # Scores under a vague header may be something else, and given decisions can do without them.
    needed = (
        not prediction
        or asked.threshold is not None
        or bool(scores and (scores.asked or scores.probabilities))
    )
    if scores:
        title = scores.title
        try:
            table, scores, said = one_column_each(
                table, scores, labels, predicted or set(), asked.classes, true | said_to_be
            )
            notes += said
        except FairDiscoError:
            if needed:
                raise
            scores = None
            why = f"the lists in {title} may be in any order; list their classes with --class-names"

    scored = scores.classes or [] if scores else []
    known = (predicted or set()) | set(map(label_key, (*scored, *(asked.classes or ()))))
    table, said = labelled_rows(table, label, known)
    rows = pd.DataFrame({"label": table.labels(label)})
    if prediction:
        rows["prediction"] = table.labels(
            prediction, "Give a column of classes, or name this one with --score-column."
        )
    if scores and (scores.is_array or not prediction) and labels in ({"0"}, {"1"}) and len(scored) < 2:
        scored = ["0", "1"]
    table.release(*roles["labels"], prediction)
    classes = name_classes(table.name, rows, asked.classes, scored)
    read = Predictions(table.name, "", classes, rows, notes=(*notes, *said, *look_alikes(classes)))
    read = replace(read, why_no_probabilities=why or read.why_no_probabilities)
    several = asked.positive if isinstance(asked.positive, list) else None
    if not several:
        read = _with_positive(read, table, asked)
    elif scores and len(scores.columns) == 1 and not scores.classes and (scores.asked or not prediction):
        read, several = positives_against_rest(read, several), None
    if scores:
        try:
            read = with_scores(read, table, scores, None if several else asked.threshold)
        except FairDiscoError:
            if needed:
                raise
            why = f"{scores.title} is not a probability in every row"
            if scores.order_guessed:
                why = f"the scores in {scores.title} do not fit the classes; list those with --class-names"
            read = replace(read, why_no_probabilities=why)
    if several:
        check_threshold(asked.threshold, logits=False)
        read = join_positives(read, several, asked.threshold)
    _check_decided(read, table, asked)
    if prediction and read.probabilities is None and "confidence" not in read.rows:
        roles["scores"] = []
    return read, table, roles


def _with_known_classes(table: Table, asked: Asked, labels: set[str]) -> tuple[Asked, list[str]]:
    """The classes that the table's format tells, where the caller gave none."""
    if asked.classes is None and is_ours(table):
        prefix = predictions.PROBABILITY_PREFIX
        classes = [column.removeprefix(prefix) for column in table.columns if column.startswith(prefix)]
        return replace(asked, classes=classes or None), []
    if asked.classes is None and len(table.matching(_AUTHORS_COLUMNS)) == 5 and labels == set("012"):
        note = f"The table is in the format of FairDisCo's authors: 0, 1, 2 are {listing(_AUTHORS_CLASSES)}."
        return replace(asked, classes=_AUTHORS_CLASSES), [note]
    return asked, []


def _with_positive(read: Predictions, table: Table, asked: Asked) -> Predictions:
    stated = _stated(table, predictions.POSITIVE)
    named = stated if asked.positive is None else asked.positive
    positive = positive_class(read.classes, named)
    # A stored threshold is for the stored class, and says nothing of another.
    applies = _stated(table, predictions.THRESHOLD) and positive == positive_class(read.classes, stated)
    threshold = float(table.numbers(predictions.THRESHOLD)[0]) if applies else None
    return replace(read, positive=None if named is None else positive, threshold=threshold)


def _check_decided(read: Predictions, table: Table, asked: Asked) -> None:
    why = read.why_no_probabilities
    if "prediction" not in read.rows:
        raise columns.lacking(table, "prediction", f", or the scores with --score-column ({why})")
    if asked.threshold is not None and read.probabilities is None:
        raise FairDiscoError(
            f"A threshold needs scores, and in {table.name}, {why}. Name them with --score-column."
        )


def _grouping(table: Table, groups: list[str], asked: Asked) -> Grouping:
    stated = _stated(table, predictions.SCALE)
    scales = {"group": stated} if stated and stated != "fitzpatrick" else {}
    grouping = read_groups(table, groups, scales | ({groups[0]: asked.scale} if asked.scale else {}))
    if groups != ["group"] or asked.scale or not is_ours(table):
        return grouping
    names = {}
    if predictions.GROUP_NAME in table.columns:
        pairs = (
            pd.DataFrame({"key": grouping.groups, "name": table.text(predictions.GROUP_NAME)})
            .dropna()
            .drop_duplicates()
        )
        names = {key: name for key, name in sorted(pairs.itertuples(index=False)) if name and name != key}
    return replace(
        grouping, attribute=_stated(table, predictions.ATTRIBUTE) or grouping.attribute, names=names
    )


def _origin(table: Table, all_rows: int, roles: dict[str, list[str]], unread: list[str]) -> str:
    count = f"{len(table):,} of {all_rows:,}" if len(table) < all_rows else f"all {all_rows:,}"
    read = "; ".join(f"{role} from {listing(map(repr, names), 3)}" for role, names in roles.items() if names)
    unread = [repr(one) for one in unread if not (is_ours(table) and one in predictions.STATED_COLUMNS)]
    return f"Read {count} rows of {table.name}: {read}." + (
        f" Other columns: {listing(unread, 6)}." if unread else ""
    )
