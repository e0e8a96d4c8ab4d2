"""A stranger's table of predictions.

What we know, we use; what we guess, we say; what is ambiguous, we refuse, with the flag that settles it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions import columns
from fairdisco_hub.predictions.class_map import FINER, MAPPED, map_classes, map_labels
from fairdisco_hub.predictions.classes import describe_look_alikes, name_classes
from fairdisco_hub.predictions.columns import PredictionsInput, TableOptions
from fairdisco_hub.predictions.positives import join_positives, set_positives_against_rest, with_positive
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.predictions.rows import (
    SPLIT_HEADER,
    expand_counts,
    find_count_column,
    keep_asked_rows,
    keep_held_out_rows,
    keep_labelled_rows,
    read_counts,
    split_repeats,
    tell_kind_of_repeat,
)
from fairdisco_hub.predictions.score_columns import (
    ScoreColumns,
    check_threshold,
    find_numbered_scores,
    find_scores,
    may_hold_scores,
    read_one_hot_truth,
    spread_scores,
    with_melanoma_scores,
    with_probabilities,
    with_scores,
)
from fairdisco_hub.predictions.truth import join_truth
from fairdisco_hub.tables import BLANKS, Table, header_key, label_key, read_groups, read_table
from fairdisco_hub.tables.columns import PREDICTION_ALIASES, SOURCE_ALIASES

_AUTHORS_COLUMNS = ("hasher", "label", "fitzpatrick", "prediction_probability", "prediction")
_AUTHORS_CLASSES = ("benign", "malignant", "non-neoplastic")
_AUTHORS_NOTE = f"The table is in the format of FairDisCo's authors: 0, 1, 2 are {listing(_AUTHORS_CLASSES)}."
_ONE_HOT = "(one-hot truth)"


Roles = dict[str, list[str]]
"""The columns that were read, by what they hold."""


def guess_predictions(
    table: Table, options: TableOptions, scores: ScoreColumns | None = None
) -> list[Predictions]:
    """Read one set of predictions, or one for each seed in the table. `scores` saves looking for them."""
    table = keep_held_out_rows(table, [*options.where, *options.groups])
    read, table, roles = guess_classes(table, options, scores)
    roles["groups"] = columns.find_group_columns(table, options)
    if roles["groups"]:
        read = read.with_grouping(read_groups(table, roles["groups"], options.scale))
    return read_other_columns(read, table, options, roles)


def read_other_columns(
    read: Predictions, table: Table, options: TableOptions, roles: Roles, hidden: Sequence[str] = ()
) -> list[Predictions]:
    """Add all but the classes and groups, and set the seeds apart. `hidden` columns play no role."""
    with_hidden, table = table, table.without(hidden)
    patient, unit = columns.find_unit_column(table, options)
    if patient:
        read, roles[unit] = read.with_columns(patient=table.identifiers(patient)), [patient]
    if options.reads_lesions and (lesion := columns.find_lesion_column(with_hidden)):
        read, roles["lesion"] = read.with_columns(lesion=with_hidden.identifiers(lesion)), [lesion]
    identifier, sure_of_ids = columns.find_id_column(table, options, read.label)
    if identifier:
        ids = table.identifiers(identifier) if sure_of_ids else table.text(identifier)
        table.refuse(ids == "", identifier, "the id is blank. Fill it in or remove the row.")
        read, roles["ids"] = read.with_columns(id=ids), [identifier]
    if source := columns.find_first(table, SOURCE_ALIASES):
        read, roles["sources"] = read.with_columns(source=table.text(source)), [source]
    # A column that gives the classes is no finer than they are, and one that gives the groups is no mix.
    if diagnosis := columns.find_diagnosis_column(table, options, list(chain(*roles.values()))):
        read, roles["diagnoses"] = read.with_diagnoses(columns.read_diagnoses(table, diagnosis)), [diagnosis]
    elif options.diagnosis:
        read = read.with_diagnoses(None)
    if count := find_count_column(table, read, options, list(chain(*roles.values()))):
        read, roles["counts"] = read.with_columns(count=read_counts(table, count, len(read.classes))), [count]

    used = list(chain(*roles.values()))
    unused = [one for one in with_hidden.columns if one not in (*used, _ONE_HOT, MAPPED, FINER)]
    if not (roles["groups"] or options.groups):
        read = read.with_notes(columns.describe_lack_of_groups(with_hidden, unused))
    table.release(*used)
    read = replace(
        read,
        unit=unit,
        sure_of_ids=sure_of_ids,
        notes=(*table.notes, *read.notes, *columns.describe_unused_columns(table, used)),
        origin=_describe_origin(table, roles, unused),
    )
    seeds = split_repeats(read, table, identifier, used, trust_ids=bool(options.id))
    return [expand_counts(seed, count) for seed in seeds] if count else seeds


def open_table(
    source: PredictionsInput, options: TableOptions, also: Sequence[str] = ()
) -> tuple[Table, TableOptions]:
    """Load the chosen rows of the columns that may play a role, and of `also`, with any truth joined."""
    keys = columns.KNOWN_KEYS | set(map(header_key, (*options.columns, *also)))
    numbers = set(map(header_key, options.scores))

    def wanted(column: str) -> bool | type[float]:
        key = header_key(column)
        if key in numbers or (key not in keys and may_hold_scores(column)):
            return float
        return bool(key in keys or tell_kind_of_repeat(column) or SPLIT_HEADER.fullmatch(key))

    expected = [*columns.USUAL_HEADERS, *options.columns]
    table = read_table(source, expected=expected, encoding=options.encoding, wanted=wanted)
    if options.truth is not None:
        return join_truth(table, options)
    return keep_asked_rows(table, options.where), options


def _list_spellings(table: Table, column: str | None) -> set[str]:
    """List a column's classes as written. More values than this cannot be classes, and are refused later."""
    return set(table.text(column).unique()[: 20 * limits.CLASSES]) if column else set()


def guess_classes(
    table: Table, options: TableOptions, scores: ScoreColumns | None = None
) -> tuple[Predictions, Table, Roles]:
    """Read the predictions without their groups. Also give the labelled rows, and the columns' roles."""
    others = [*options.groups, *options.scores]
    label = columns.find_label_column(table, options)
    prediction = columns.find_role_column(
        table, "prediction", PREDICTION_ALIASES, options.prediction, [label, *others]
    )
    if label is not None and prediction == label:
        raise FairDiscoError(f"{label!r} is named as both label and prediction. Name two columns.")
    if prediction and not options.scores and table.lists(prediction) is not None:
        options, prediction = replace(options, scores=[prediction]), None
    roles = {"labels": [label or ""], "predictions": [prediction] if prediction else []}
    if truth := read_one_hot_truth(table, label, options):
        table, label, roles["labels"] = table.with_column(_ONE_HOT, truth[0]), _ONE_HOT, truth[1]
    if label is None:
        raise columns.explain_lack(table, "label", ", or give the file that has it with --truth")
    model_is_finer = False
    if options.class_map:
        said_by_model = set(map(label_key, _list_spellings(table, prediction)))
        table, model_is_finer = map_labels(table, label, said_by_model, options, scores)
        label = MAPPED

    true, said_to_be = _list_spellings(table, label), _list_spellings(table, prediction)
    labels, predicted = set(map(label_key, true)), set(map(label_key, said_to_be)) if prediction else None
    if labels & BLANKS:
        table.labels(label)  # Refuses them by row, before they can pass for a class that has no score.
    notes, why = [], ""
    if options.classes is None and len(table.matching(_AUTHORS_COLUMNS)) == 5 and labels == set("012"):
        options = replace(options, classes=_AUTHORS_CLASSES)
        notes.append(_AUTHORS_NOTE)
    if scores is None:
        taken = [*roles["labels"], prediction, *options.groups]
        scores, why = find_scores(table, options, labels, predicted, taken)
        if not (scores and scores.classes):
            class_columns = [label, prediction] if prediction else [label]
            numbered, said = find_numbered_scores(
                table, options, class_columns, labels | (predicted or set())
            )
            scores, notes = numbered or scores, notes + said
    roles["scores"] = scores.columns if scores else []
    # Scores under a vague header may be something else, and given decisions can do without them.
    needed = not prediction or options.threshold is not None
    needed |= bool(scores and (scores.named or scores.probabilities))
    if scores:
        title = scores.title
        try:
            table, scores, said = spread_scores(
                table, scores, labels, predicted or set(), options.classes, true | said_to_be
            )
            notes += said
        except FairDiscoError:
            if needed:
                raise
            scores = None
            why = f"the lists in {title} may be in any order; list their classes with --class-names"

    scored = scores.classes or [] if scores else []
    known = (predicted or set()) | set(map(label_key, (*scored, *(options.classes or ()))))
    table = keep_labelled_rows(table, label, known)
    rows = pd.DataFrame({"label": table.labels(label)})
    if prediction:
        rows["prediction"] = table.labels(
            prediction, "Give a column of classes, or name this one with --score-column."
        )
    if scores and (scores.is_array or not prediction) and labels in ({"0"}, {"1"}) and len(scored) < 2:
        scored = ["0", "1"]
    table.release(*roles["labels"], prediction)
    classes = name_classes(table.name, rows, options.classes, scored)
    codes = (pd.Index(classes).get_indexer(rows.pop(role)) for role in list(rows))
    read = Predictions.of(table.name, classes, *codes).with_notes(*notes, *describe_look_alikes(classes))
    read = replace(read, why_no_probabilities=why or read.why_no_probabilities)
    if options.melanoma_threshold is not None:
        read = with_melanoma_scores(read, table, options.melanoma_threshold)
    if FINER in table.columns:
        read = read.with_diagnoses(table.text(FINER))
    # The caller names the positive class, and its threshold, among the classes as they are once merged.
    merges_later = model_is_finer or isinstance(options.positive, list)
    if scores and not model_is_finer and _is_score_against_rest(read, scores, options):
        names = options.positive if isinstance(options.positive, list) else [options.positive]
        read, merges_later = set_positives_against_rest(read, names), False
        scores = replace(scores, classes=None)
    elif not merges_later:
        read = with_positive(read, options.positive)
    if scores:
        try:
            read = with_scores(read, table, scores, None if merges_later else options.threshold)
        except FairDiscoError:
            if needed:
                raise
            why = f"{scores.title} is not a probability in every row"
            if scores.order_guessed:
                why = f"the scores in {scores.title} do not fit the classes; list those with --class-names"
            read = replace(read, why_no_probabilities=why)
    if model_is_finer:
        read = map_classes(read, options, decide_anew=not prediction)
    if merges_later:
        read = _with_positive_and_threshold(read, options)
    _check_decided(read, table, options)
    if prediction and read.probabilities is None and not set(read.columns) - {"diagnosis"}:
        roles["scores"] = []
    return read, table, roles


def _is_score_against_rest(read: Predictions, scores: ScoreColumns, options: TableOptions) -> bool:
    """Say whether a single score must tell the positive classes from all the others."""
    if len(scores.columns) > 1 or options.positive is None:
        return False
    if isinstance(options.positive, list):
        return not scores.classes and (scores.named or not read.is_decided)
    is_positives = not scores.classes or label_key(scores.classes[0]) == label_key(options.positive)
    decides = not read.is_decided or options.threshold is not None
    return len(read.classes) > 2 and scores.named and is_positives and decides


def _with_positive_and_threshold(read: Predictions, options: TableOptions) -> Predictions:
    check_threshold(options.threshold, logits=False)
    if isinstance(options.positive, list):
        return join_positives(read, options.positive, options.threshold)
    read = with_positive(read, options.positive)
    if options.threshold is None or read.probabilities is None:
        return read
    return with_probabilities(read, read.probabilities, options.threshold)


def _check_decided(read: Predictions, table: Table, options: TableOptions) -> None:
    why = read.why_no_probabilities
    if not read.is_decided:
        raise columns.explain_lack(table, "prediction", f", or the scores with --score-column ({why})")
    if options.threshold is not None and read.probabilities is None:
        raise FairDiscoError(
            f"A threshold needs scores, and in {table.name}, {why}. Name them with --score-column."
        )


def _describe_origin(table: Table, roles: Roles, unread: list[str]) -> str:
    count = f"{len(table):,} of {table.all_rows:,}" if len(table) < table.all_rows else f"all {len(table):,}"
    read = "; ".join(f"{role} from {listing(map(repr, names), 3)}" for role, names in roles.items() if names)
    others = f" Other columns: {listing(map(repr, unread), 6)}." if unread else ""
    return f"Read {count} rows of {table.name}: {read}.{others}"
