"""Our own predictions, from a model's probabilities or the table that stores them. Nothing is guessed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import whole_file
from fairdisco_hub.predictions.class_map import find_target
from fairdisco_hub.predictions.columns import NO_COLUMN, TableOptions, find_group_columns
from fairdisco_hub.predictions.from_table import Roles, guess_classes, read_other_columns
from fairdisco_hub.predictions.positives import join_positives, with_positive
from fairdisco_hub.predictions.predictions import (
    MELANOMA_PROBABILITY,
    PROBABILITY_PREFIX,
    UNITS,
    Predictions,
    choose_positive,
    find_classes,
)
from fairdisco_hub.predictions.rows import has_repeats, tell_kind_of_repeat
from fairdisco_hub.predictions.score_columns import (
    check_threshold,
    describe_sums,
    read_probabilities,
    with_melanoma_scores,
    with_probabilities,
)
from fairdisco_hub.records.outcomes import NO_ANSWER
from fairdisco_hub.records.result import Record
from fairdisco_hub.tables import (
    Grouping,
    Table,
    band_of,
    header_key,
    label_key,
    map_values,
    read_groups,
    spreadsheet_text,
)
from fairdisco_hub.tables.groups import get_scale, tell_scale
from fairdisco_hub.tables.spellings import cell_text

PREDICTIONS_MARK = rb"\Aid,label,(group,)?prediction,"
_LEADING_COLUMNS = ("id", "label", "group", "prediction")
_SCALE, _ATTRIBUTE, _GROUP_NAME = "group_scale", "group_attribute", "group_name"
_POSITIVE, _THRESHOLD, _MELANOMA_THRESHOLD = "positive_class", "decision_threshold", "melanoma_threshold"
_OPTIONAL_COLUMNS = (*UNITS, "source", "diagnosis", MELANOMA_PROBABILITY, NO_ANSWER)
STATED_COLUMNS = (_SCALE, _ATTRIBUTE, _GROUP_NAME, _POSITIVE, _THRESHOLD, _MELANOMA_THRESHOLD)
"""In these a table of ours states what a reader would otherwise have to guess."""


def from_probabilities(
    rows: pd.DataFrame,
    probabilities: np.ndarray,
    classes: Sequence[str],
    *,
    attribute: str | None = None,
    scale: str | None = None,
    group_names: Mapping[str, str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    melanoma_threshold: float | None = None,
) -> Predictions:
    """Decide a dataset's `rows`, which have label, group and perhaps diagnosis and one of `UNITS`.

    `probabilities` is [rows, classes]. `melanoma_threshold` is for the rows' `MELANOMA_PROBABILITY`.
    """
    rows = rows.reset_index(drop=True)
    if not np.isfinite(probabilities).all():
        raise FairDiscoError(
            "The model gave a probability that is not a number. Check its weights and precision."
        )
    labels = _encode_classes(rows["label"], classes)
    if (labels < 0).any():
        strays = listing(map(repr, rows["label"][labels < 0].unique()))
        raise FairDiscoError(
            f"The test rows have {strays}, and the classes are {listing(classes)}. List every class."
        )
    read = with_positive(Predictions.of("the predictions", list(classes), labels), positive)
    read = read.with_columns(**{name: rows.get(name) for name in (MELANOMA_PROBABILITY, NO_ANSWER)})
    read, probabilities = (
        replace(read, melanoma_threshold=melanoma_threshold),
        np.asarray(probabilities, float),
    )
    read = with_probabilities(read.with_notes(*describe_sums(probabilities)), probabilities, threshold)
    if unit := next((unit for unit in UNITS if unit in rows), None):
        read = replace(read.with_columns(patient=rows[unit]), unit=unit)
    read = read.with_diagnoses(rows.get("diagnosis"))
    return read.with_grouping(_state_groups(rows["group"], scale, attribute, group_names or {}))


def _encode_classes(cells: pd.Series, classes: Sequence[str]) -> np.ndarray:
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    return find_classes(map(cell_text, values), classes)[codes]


def _state_groups(
    cells: pd.Series, scale: str | None, attribute: str | None, names: Mapping[str, str]
) -> Grouping:
    """Take the groups as they are stored, where only a blank is unknown."""
    known = {value: text for value in cells.dropna().unique() if (text := cell_text(value))}
    stated = get_scale(scale or tell_scale("group", list(known.values())))
    names = {
        group: names[group] for group in sorted(known.values()) if names.get(group, "") not in ("", group)
    }
    return Grouping(map_values(cells, known), attribute or stated.attribute, stated.name, names, None, [])


def write_predictions(
    path: Path,
    rows: pd.DataFrame,
    probabilities: np.ndarray,
    classes: Sequence[str],
    *,
    extra: pd.DataFrame | None = None,
    **facts: Any,
) -> None:
    """Store `rows`, with their ids and any sources, so that reading them gives `from_probabilities`' result.

    `facts` are that function's keywords. `extra` holds other columns to keep, in the same order of rows.
    """
    read = from_probabilities(rows, probabilities, classes, **facts)
    rows = rows.reset_index(drop=True).assign(prediction=np.array(classes, object)[read.prediction])
    # Every digit is kept: rounding would tie confident rows and change the AUC.
    numbers = pd.DataFrame(probabilities, columns=[PROBABILITY_PREFIX + name for name in classes])
    table = pd.concat([rows.filter(_LEADING_COLUMNS), numbers, rows.filter(_OPTIONAL_COLUMNS)], axis=1)
    names = read.group_names
    stated = {
        _SCALE: read.scale,
        _ATTRIBUTE: None if read.attribute == get_scale(read.scale).attribute else read.attribute,
        _GROUP_NAME: rows["group"].map(lambda one: names.get(one, one)) if names else None,
    } | state_decision(read.positive, read.threshold, read.melanoma_threshold)
    table = table.assign(**{name: value for name, value in stated.items() if value is not None})
    for name, column in () if extra is None else extra.reset_index(drop=True).items():
        taken = map(header_key, (*table.columns, *_LEADING_COLUMNS, *STATED_COLUMNS, *_OPTIONAL_COLUMNS))
        clashes = header_key(name) in taken or str(name).startswith(PROBABILITY_PREFIX)
        table[f"data_{name}" if clashes else str(name)] = column
    write_table(path, table)


def state_decision(
    positive: str | None, threshold: float | None, melanoma_threshold: float | None
) -> dict[str, Any]:
    """Give the columns that say how the rows were decided."""
    stated = {_POSITIVE: positive, _THRESHOLD: threshold, _MELANOMA_THRESHOLD: melanoma_threshold}
    return {name: value for name, value in stated.items() if value is not None}


def write_table(path: Path, table: pd.DataFrame) -> None:
    text = table.select_dtypes(exclude="number").columns
    # A leading quote keeps a spreadsheet from running text as a formula. The table reader takes it off.
    table[text] = table[text].astype("string").replace(r"^('*[=+\-@])", r"'\1", regex=True)
    with whole_file(path) as scratch:
        table.rename(columns=spreadsheet_text).to_csv(scratch, index=False, lineterminator="\n")


def is_own_table(table: Table, record: Record | None) -> bool:
    """Say whether `write_predictions` made the table. With no scale in it, only a record tells."""
    return set(_LEADING_COLUMNS[1:]) <= set(table.columns) and (_SCALE in table.columns or record is not None)


def read_own_table(table: Table, options: TableOptions, record: Record | None) -> list[Predictions]:
    """Read a table of ours. The columns that it kept from the dataset play a role only if they are named."""
    read, table, roles = _read_classes(table, options)
    roles["groups"] = find_group_columns(table, options) if options.groups else ["group"]
    if roles["groups"]:
        read = read.with_grouping(_read_groups(table, roles["groups"], options.scale, record))
    # A `diagnosis` further right was kept from the dataset or added by hand, and may hold anything.
    written = table.columns[: table.columns.index(_SCALE)] if _SCALE in table.columns else []
    if NO_ANSWER in written:
        read, table = (
            read.with_columns(no_answer=np.asarray(table.numbers(NO_ANSWER))),
            table.without([NO_ANSWER]),
        )
    options = replace(
        options,
        id=options.id or ("id" if "id" in table.columns else None),
        patient=options.patient or next((unit for unit in UNITS if unit in table.columns), NO_COLUMN),
        diagnosis=options.diagnosis or ("diagnosis" if "diagnosis" in written else None),
    )
    # Someone may have joined several of our tables, and marked each with its seed or its model.
    joined = "id" not in table.columns or has_repeats(table.text("id"))
    in_use = set(map(header_key, (*options.columns, "source", "diagnosis")))
    kept = [
        one
        for one in table.columns
        if header_key(one) not in in_use
        and not (joined and tell_kind_of_repeat(one) and (options.id or re.search("(?i)seed|model", one)))
    ]
    return read_other_columns(read, table.without(STATED_COLUMNS), options, roles, kept)


def _read_stated(table: Table, column: str) -> str | None:
    values = table.text(column).unique() if column in table.columns else []
    return values[0] or None if len(values) == 1 else None


def read_stated_positive(table: Table) -> str | None:
    return _read_stated(table, _POSITIVE)


def _read_classes(table: Table, options: TableOptions) -> tuple[Predictions, Table, Roles]:
    scores = [column for column in table.columns if column.startswith(PROBABILITY_PREFIX)]
    classes = [column.removeprefix(PROBABILITY_PREFIX) for column in scores]
    stated = read_stated_positive(table)
    mapped = set(map(label_key, (*options.class_map, *options.class_map.values())))
    positive = (
        stated and (find_target(stated, options) or None) if options.positive is None else options.positive
    )
    named = options.label or options.prediction or options.scores or options.classes or options.class_map
    if named or len(classes) < 2:
        # These columns or names are not ours, and may be spelt in any way.
        options = replace(
            options, label=options.label or "label", prediction=options.prediction or "prediction"
        )
        options = replace(options, classes=options.classes or classes or None, positive=positive)
        read, table, roles = guess_classes(table, options)
        is_as_stored = label_key(read.positive_class) not in mapped
        return with_stated_threshold(read, table, stated) if is_as_stored else read, table, roles

    labels, said = (_read_class_column(table, column, classes) for column in ("label", "prediction"))
    probabilities = np.empty((len(table), len(scores)))
    for place, column in enumerate(scores):
        probabilities[:, place] = read_probabilities(table, column)
        table.release(column)
    check_threshold(options.threshold, logits=False)
    read = Predictions.of(table.name, classes, labels, said).with_notes(*describe_sums(probabilities))
    read = with_melanoma_scores(read, table, options.melanoma_threshold)
    if isinstance(positive, list):
        read = join_positives(replace(read, probabilities=probabilities), positive, options.threshold)
    else:
        read = with_positive(read, positive)
        if options.threshold is None:
            read = with_stated_threshold(read, table, stated)
        read = with_probabilities(read, probabilities, options.threshold)
    return read, table, {"labels": ["label"], "predictions": ["prediction"], "scores": scores}


def _read_class_column(table: Table, column: str, classes: list[str]) -> np.ndarray:
    codes = _encode_classes(table.text(column), classes)
    table.refuse(
        codes < 0, column, f"{{value}} is none of the classes {listing(classes)}. Mend or remove the row."
    )
    table.release(column)
    return codes


def with_stated_threshold(read: Predictions, table: Table, stated_positive: str | None) -> Predictions:
    """Add the stored threshold, which is for the stored class and says nothing of another."""
    if read.threshold is not None or not _read_stated(table, _THRESHOLD):
        return read
    if stated_positive:
        same = find_classes([stated_positive], [str(read.positive_class)])[0] == 0
    else:
        same = read.positive_class == choose_positive(read.classes, None)
    if not same:
        return read
    melanoma = (
        float(table.numbers(_MELANOMA_THRESHOLD)[0]) if _read_stated(table, _MELANOMA_THRESHOLD) else None
    )
    return replace(read, threshold=float(table.numbers(_THRESHOLD)[0]), melanoma_threshold=melanoma)


def _read_groups(
    table: Table, columns: list[str], given_scale: str | None, record: Record | None
) -> Grouping:
    scale = _read_stated(table, _SCALE) or (record.data.scale if record else None)
    if columns != ["group"] or given_scale or not scale:
        scales = {"group": scale, columns[0]: given_scale or (scale if columns[0] == "group" else None)}
        return read_groups(table, columns, {column: one for column, one in scales.items() if one})
    cells, names = table.text("group"), {}
    if scale == "fitzpatrick" and not all(map(band_of, filter(None, cells.unique()))):
        return read_groups(table, columns)  # Someone has rewritten the column.
    if _GROUP_NAME in table.columns:
        firsts = cells.drop_duplicates()
        names = dict(zip(firsts, table.text(_GROUP_NAME)[firsts.index], strict=True))
    elif record:
        names = {name: group.title for name, group in record.audit.groups.items() if group.title}
    attribute = _read_stated(table, _ATTRIBUTE) or (record.audit.attribute if record else None)
    return _state_groups(cells, scale, attribute, names)
