"""The truth in a second file, joined to a table of predictions by id."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions import columns
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.rows import keep_asked_rows, keep_held_out_rows, tell_kind_of_repeat
from fairdisco_hub.predictions.score_columns import may_hold_scores, parse_header, read_one_hot_truth
from fairdisco_hub.tables import BLANKS, Table, header_key, label_key, map_values, read_table
from fairdisco_hub.tables.columns import (
    DIAGNOSIS_ALIASES,
    LIKELY_ID_ALIASES,
    PREDICTION_ALIASES,
    ROW_ID_ALIASES,
    TRUTH_ALIASES,
)
from fairdisco_hub.tables.diagnoses import find_kind
from fairdisco_hub.tables.spellings import parse_number

_IDS = (*ROW_ID_ALIASES, *LIKELY_ID_ALIASES)
# A submission often heads its answers as the truth is headed.
_EITHER_SIDE = ("label", "labels", "target", "class", "diagnosis", "dx")
_EXTENSION = re.compile(r"(?i)\.(jpe?g|png|bmp|gif|tiff?|webp|hei[cf]|avif|dcm|npy)$")


def _drop_extension(name: str) -> str:
    return _EXTENSION.sub("", name).replace("\\", "/")


def _drop_folder(name: str) -> str:
    return _drop_extension(name).rpartition("/")[2]


_SPELLINGS: dict[str, Callable[[str], str]] = {
    "": str,
    ", without extensions": _drop_extension,
    ", without folders and extensions": _drop_folder,
    ", without folders, extensions, capitals and leading zeros": lambda name: (
        _drop_folder(name).casefold().lstrip("0")
    ),
}


def join_truth(table: Table, options: TableOptions) -> tuple[Table, TableOptions]:
    """Add the columns of `options.truth` to the chosen rows. The new options name what had to be settled."""
    assert options.truth is not None
    expected = [*columns.USUAL_HEADERS, *options.columns]
    truth = read_table(options.truth, expected=expected, encoding=options.encoding)
    if isinstance(options.truth, pd.DataFrame):
        truth.name = "the truth"
    # Rows that are left out need no truth.
    own_rows = {name: value for name, value in options.where.items() if table.matching([name])}
    table = keep_held_out_rows(keep_asked_rows(table, own_rows), [*options.where, *options.groups])
    ours, theirs, places, notes = _pair_rows(table, truth, options.id)
    wanted = np.isin(np.arange(len(truth)), places)
    if not wanted.all():
        notes.append(
            f"Of the truth's {len(truth):,} rows, {(~wanted).sum():,} have no prediction, and are left out."
        )
    notes += [f"In the truth: {note}" for note in truth.notes]
    truth, places = truth.taking(wanted), np.cumsum(wanted)[places] - 1

    labels, label_columns = _read_labels(truth, table, options)
    facts = _list_facts(truth.without([theirs, *label_columns]), table, options, labels)
    if differing := [one for one in facts if _differs(table, truth, one, places)]:
        notes.append(f"Both tables have {listing(map(repr, differing))}, and differ. The truth's is used.")
    # Both sides of a comparison then spell their ids alike.
    names = {one: one for one in facts} | {ours: theirs}
    if labels is not None:
        table, options, said = _settle_own_labels(table, options, labels.take(places), label_columns)
        notes += said
        header = f"{listing(label_columns, 3)} (truth)"
        truth, names[header] = truth.with_column(header, labels), header
        options = replace(options, label=header)
    other_rows = {name: value for name, value in options.where.items() if name not in own_rows}
    joined = table.without(table.matching(facts)).joining(truth, places, names, *notes)
    return keep_asked_rows(joined, other_rows), replace(options, id=ours)


def _list_id_columns(table: Table, other: Table, given: str | None) -> list[str]:
    found = table.matching([given] if given else []) or table.list_by_alias(_IDS)
    if found := found or [one for one in table.columns[:1] if other.matching([one])]:
        return found
    raise columns.explain_lack(table, "id", ", since --truth joins rows by it")


def _pair_rows(table: Table, truth: Table, given: str | None) -> tuple[str, str, np.ndarray, list[str]]:
    """Find each table's column of ids, and each prediction's row of the truth, with a note on how."""
    if given and not truth.matching([given]):
        columns.find_named(table, "id", given)
    pairs = [
        (ours, theirs)
        for ours in _list_id_columns(table, truth, given)
        for theirs in _list_id_columns(truth, table, given)
    ]
    # Two counts of rows would match whatever the order of the images.
    telling = [pair for pair in pairs if not columns.is_row_count(table.identifiers(pair[0]))]
    tries: list[tuple[str, str, np.ndarray]] = []
    for ours, theirs in telling + [pair for pair in pairs if pair not in telling]:
        ids, known = table.identifiers(ours), truth.identifiers(theirs)
        if (ours, theirs) not in telling and any((places >= 0).any() for *_, places in tries):
            break
        for how, respell in _SPELLINGS.items():
            keys, known_keys = ids.map(respell), known.map(respell)
            if keys.nunique() < ids.nunique() or known_keys.nunique() < known.nunique():
                break  # Different images would become one.
            firsts = known_keys[known != ""].drop_duplicates()
            places = np.append(firsts.index, -1)[pd.Index(firsts).get_indexer(keys)]
            tries.append((ours, theirs, places))
            if (places >= 0).all():
                truth.refuse_repeats(known.where(known_keys.isin(keys)), theirs, "id")
                return ours, theirs, places, [f"The truth's {theirs!r} is joined to {ours!r}{how}."]
    ours, theirs, places = max(tries, key=lambda found: (found[2] >= 0).sum())
    lacking = table.identifiers(ours)[places < 0]
    raise FairDiscoError(
        f"{truth.name} lacks {len(lacking):,} of the {len(table):,} ids in {table.name}, column {ours!r}: "
        f"{listing(map(repr, lacking), 3)}. Its own, in {theirs!r}, are like {truth.text(theirs)[0]!r}. "
        "Name the ids with --id-column, or add those rows to the truth, with the label 'unknown' to leave "
        "them out."
    )


def _read_labels(truth: Table, table: Table, options: TableOptions) -> tuple[pd.Series | None, list[str]]:
    """Read the true classes and name their columns, unless the file holds only groups and the like."""
    if options.label and not truth.matching([options.label]) and table.matching([options.label]):
        return None, []
    label = columns.find_label_column(truth, replace(options, prediction=None, scores=()))
    scored = {label_key((parse_header(one) or ("", one))[1]) for one in table.columns}
    marks = [
        one
        for one in truth.columns
        if (label_key(one) in scored or find_kind(one) or label_key(one) in ("benign", "malignant"))
        and set(map(label_key, truth.text(one).unique())) <= {"0", "1", "true", "false"}
    ]
    only_diagnoses = not options.label and label in truth.matching(DIAGNOSIS_ALIASES)
    has_answers = table.matching(PREDICTION_ALIASES) or any(map(may_hold_scores, table.columns))
    has_labels = set(table.matching(TRUTH_ALIASES)) - set(table.matching(DIAGNOSIS_ALIASES))
    if only_diagnoses and has_answers and has_labels:
        return None, []
    classes = options.classes if label or len(marks) < 2 else marks
    if one_hot := read_one_hot_truth(truth, label, replace(options, classes=classes)):
        return one_hot
    if label is None:
        return None, []
    truth.labels(label)  # A fault is named by its own file and row.
    return truth.text(label), [label]


def _list_facts(truth: Table, table: Table, options: TableOptions, labels: pd.Series | None) -> list[str]:
    """List the columns that describe the images. None may pass for the model's answer, or for its seed."""
    named = truth.matching(replace(options, label=None, prediction=None, scores=()).columns)
    answers = [*PREDICTION_ALIASES, *_IDS, *(set(TRUTH_ALIASES) - set(DIAGNOSIS_ALIASES))]
    answers += [] if labels is None else [str(name) for name in labels.unique()]
    others = truth.without(truth.matching(answers)).columns
    return named + [
        one
        for one in others
        if one not in named
        and not (
            may_hold_scores(one) or tell_kind_of_repeat(one) in ("seed", "model") or others.count(one) > 1
        )
        and (header_key(one) in columns.KNOWN_KEYS or not table.matching([one]))
    ]


def _spell_alike(cells: pd.Series) -> np.ndarray:
    text = cells.astype(str)
    return map_values(text, {value: label_key(value) for value in text.unique()}).to_numpy()


def _differs(table: Table, truth: Table, column: str, places: np.ndarray) -> bool:
    twins = (_spell_alike(table.text(twin)) for twin in table.matching([column]))
    return any((twin != _spell_alike(truth.text(column))[places]).any() for twin in twins)


def _settle_own_labels(
    table: Table, options: TableOptions, labels: pd.Series, headers: list[str]
) -> tuple[Table, TableOptions, list[str]]:
    """Tell whether a column of the predictions that is headed like the truth holds the model's answers."""
    named = table.matching([options.prediction or "", *options.scores, options.diagnosis or ""])
    found = [one for one in table.matching([*_EITHER_SIDE, *TRUTH_ALIASES, *headers[:1]]) if one not in named]
    truth = _spell_alike(labels)
    differing = {one: int((_spell_alike(table.text(one)) != truth).sum()) for one in found}
    unlike = [one for one in found if differing[one] and not set(table.text(one).unique()) <= BLANKS]
    decided = options.prediction or table.matching(PREDICTION_ALIASES)
    answers = [one for one in unlike if one in table.matching([*_EITHER_SIDE, *headers[:1]])]
    if len(headers) > 1 and headers[0] in table.columns:
        return table, options, []  # Scores under the names of the classes, beside one-hot truth.
    if decided or options.scores or not answers:
        stale = [one for one in unlike if one not in table.matching(DIAGNOSIS_ALIASES)]
        notes = [
            f"The predictions' {one!r} is not the truth in {differing[one]:,} rows, and is not used."
            for one in stale
        ]
        return table, options, notes
    column = answers[0]
    values = (parse_number(value.lower()) for value in table.text(column).unique())
    if any(value is not None and value % 1 for value in values):
        return table, replace(options, scores=[column]), []
    if len(answers) > 1 or any(map(may_hold_scores, table.columns)):
        raise FairDiscoError(
            f"In {table.name}, {column!r} differs from the truth in {differing[column]:,} rows. If it is the "
            f"model's answer, give --prediction-column {column}. If not, name the scores with --score-column."
        )
    note = f"The predictions' column {column!r} is read as the model's answer."
    return table, replace(options, prediction=column), [note]
