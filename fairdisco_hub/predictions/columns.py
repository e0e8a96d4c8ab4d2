"""Which column of a table of predictions plays which role."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.predictions import UNITS
from fairdisco_hub.tables import Table, header_key
from fairdisco_hub.tables.columns import (
    DIAGNOSIS_ALIASES,
    GROUP_ALIASES,
    LIKELY_ID_ALIASES,
    LINK_ALIASES,
    OTHER_SCALE_ALIASES,
    PATIENT_ALIASES,
    PREDICTION_ALIASES,
    ROW_ID_ALIASES,
    SOURCE_ALIASES,
    TRUTH_ALIASES,
    link_kind,
)
from fairdisco_hub.tables.diagnoses import find_kind, holds_diagnoses, name_diagnoses
from fairdisco_hub.tables.groups import hints_at_skin, spells_skin_types
from fairdisco_hub.tables.spellings import parse_skin_type

PredictionsInput: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_GROUPS = (*GROUP_ALIASES, "groups")
_MOST_TONES = 11  # Monk's ten, and a blank.
WEIGHT = re.compile(r"\w*weights?|w|wt|ipw")
NO_COLUMN = "none"
"""In place of a column's name, it says that no column plays the role."""

USUAL_HEADERS = (*TRUTH_ALIASES, *PREDICTION_ALIASES, *_GROUPS, *ROW_ID_ALIASES)
_OTHER_HEADERS = (*OTHER_SCALE_ALIASES, *LIKELY_ID_ALIASES, *SOURCE_ALIASES, *LINK_ALIASES, *PATIENT_ALIASES)
KNOWN_KEYS = frozenset(map(header_key, (*USUAL_HEADERS, *_OTHER_HEADERS, *UNITS, *DIAGNOSIS_ALIASES)))


@dataclass(frozen=True)
class TableOptions:
    """What the caller said of a table. The rest is found by the usual headers."""

    label: str | None = None
    prediction: str | None = None
    groups: Sequence[str] = ()
    patient: str | None = None
    id: str | None = None
    scores: Sequence[str] = ()
    classes: Sequence[Any] | None = None
    positive: object = None
    threshold: float | None = None
    melanoma_threshold: float | None = None
    scale: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    count: str | None = None
    diagnosis: str | None = None
    truth: PredictionsInput | None = None
    class_map: Mapping[str, str] = field(default_factory=dict)
    reads_lesions: bool = False

    @property
    def columns(self) -> list[str]:
        named = (self.label, self.prediction, *self.groups, self.patient, self.id, *self.scores, *self.where)
        return [name for name in (*named, self.count, self.diagnosis) if name and name != NO_COLUMN]


def find_named(table: Table, role: str, given: str, flag: str | None = None) -> str:
    return table.require(role, (), given=given, flag=flag or f"--{role}-column")


def find_role_column(
    table: Table, role: str, aliases: Sequence[str], given: str | None, taken: Iterable[str | None]
) -> str | None:
    """Find the column as `given`, else the one among `aliases` that the caller gave no other role."""
    if given:
        return find_named(table, role, given)
    others = {header_key(name) for name in taken if name}
    free = [column for column in table.matching(aliases) if header_key(column) not in others]
    return table.find(role, free, flag=f"--{role}-column")


def find_label_column(table: Table, options: TableOptions) -> str | None:
    """Find the true classes. A column of diagnoses serves only where there is no other."""
    taken = [options.prediction, *options.groups, *options.scores]
    for also in ([options.diagnosis, *DIAGNOSIS_ALIASES], []):
        if found := find_role_column(table, "label", TRUTH_ALIASES, options.label, [*taken, *also]):
            return found
    return find_first(table.without(list(filter(None, taken))), ["dx", "diagnostic"])


def find_diagnosis_column(table: Table, options: TableOptions, used: Sequence[str]) -> str | None:
    if options.diagnosis:
        return None if options.diagnosis == NO_COLUMN else find_named(table, "diagnosis", options.diagnosis)
    free = [one for one in table.list_by_alias(DIAGNOSIS_ALIASES) if one not in used]
    return next((one for one in free if holds_diagnoses(table.text(one))), None)


def read_diagnoses(table: Table, column: str) -> pd.Series:
    text = table.text(column)
    table.check_count(text.nunique() // 20, text.nunique(), column, limits.CLASSES, "diagnoses")
    names = name_diagnoses(text)
    table.check_count(names.nunique(), names.nunique(), column, limits.CLASSES, "diagnoses")
    return names


def explain_lack(table: Table, role: str, remedy: str = "") -> FairDiscoError:
    return FairDiscoError(
        f"{table.name} has no {role} column. Its columns are: {listing(table.columns, 30)}. "
        f"Name it with --{role}-column{remedy}."
    )


def find_group_columns(table: Table, options: TableOptions) -> list[str]:
    if list(options.groups) == [NO_COLUMN]:
        return []
    if options.groups:
        return [find_named(table, "group", given) for given in options.groups]
    for aliases in (_GROUPS, OTHER_SCALE_ALIASES):
        if found := find_role_column(table, "group", aliases, None, (options.label, options.prediction)):
            return [found]
    return []


def describe_lack_of_groups(table: Table, unused: Sequence[str]) -> str:
    """Say that there are no groups, and refuse to go without where a column may well hold skin types."""
    distinct = [one for one in unused if table.columns.count(one) == 1]
    table.load(distinct)
    values = {one: table.text(one).unique() for one in distinct}
    few = {one: found for one, found in values.items() if len(found) <= limits.GROUPS}
    if likely := [one for one in few if hints_at_skin(one) or spells_skin_types(few[one])]:
        raise FairDiscoError(
            f"{table.name} has no group column of a usual name, and {listing(map(repr, likely))} may hold "
            f"skin types. Name it with --group-column, or give --group-column {NO_COLUMN}."
        )
    small = [one for one in few if len(few[one]) <= _MOST_TONES]
    if numbered := [repr(one) for one in small if sum(map(bool, map(parse_skin_type, few[one]))) > 1]:
        return f"No column is read as groups. If {listing(numbered)} holds skin types, give --group-column."
    return "No column is read as groups, so the figures are for all rows together. --group-column names one."


def find_lesion_column(table: Table) -> str | None:
    """A column that is headed `lesion` may as well name the disease."""
    headed = [one for one in table.columns if link_kind(one.removeprefix("data_")) == "lesion"]
    found = [one for one in headed if not any(map(find_kind, table.text(one).unique()[: limits.CLASSES]))]
    return table.find("lesion", found[:1] if "lesion" in found[:1] else found, flag="")


def find_first(table: Table, aliases: Sequence[str]) -> str | None:
    return next(iter(table.list_by_alias(aliases)), None)


def find_unit_column(table: Table, options: TableOptions) -> tuple[str | None, str]:
    """Find the column whose rows are resampled together, and which of `UNITS` it holds."""
    if options.patient:
        column = None if options.patient == NO_COLUMN else find_named(table, "patient", options.patient)
    else:
        column = _find_linking_column(table, options)
    return column, _tell_unit(column or "")


def _tell_unit(column: str) -> str:
    return next((unit for unit in UNITS if unit in header_key(column)), UNITS[0])


def _find_linking_column(table: Table, options: TableOptions) -> str | None:
    """Find the patients' column, else that of lesions or cases, if some rows share one."""
    found = [one for one in table.matching((*PATIENT_ALIASES, *LINK_ALIASES)) if one not in options.columns]
    if patients := [one for one in found if _tell_unit(one) == UNITS[0]]:
        # A patient's id and their record number tell the same rows apart, and either will do.
        alike = (
            len(patients) == 1 or len({pd.factorize(table.text(one))[0].tobytes() for one in patients}) == 1
        )
        return patients[0] if alike else table.find("patient", patients, flag="--patient-column")
    for column in sorted(found, key=lambda one: UNITS.index(_tell_unit(one))):
        links = table.text(column)
        if links[links != ""].duplicated().any():
            return column
    return None


def find_id_column(table: Table, options: TableOptions, labels: np.ndarray) -> tuple[str | None, bool]:
    """Find the column that names the images, and whether it surely does."""
    if options.id:
        return find_named(table, "id", options.id), True
    sure = find_first(table, ROW_ID_ALIASES)
    if sure and not is_row_count(table.text(sure)):
        return sure, True
    # Beside a count of the rows, another column may show that images repeat.
    for column in table.list_by_alias((*ROW_ID_ALIASES, *LIKELY_ID_ALIASES)):
        if column == sure or table.columns.count(column) > 1:
            continue
        names = table.text(column)
        codes, distinct = pd.factorize(names)
        one_class_each = len(pd.DataFrame({"id": codes, "label": labels}).drop_duplicates()) == len(distinct)
        behaves = one_class_each and not (names == "").any() and len(distinct) > len(np.unique(labels))
        if behaves and (not sure or len(distinct) < len(names)):
            return column, False
    return sure, True


def is_row_count(ids: pd.Series) -> bool:
    """Say whether the ids are 0, 1, 2... or 1, 2, 3..., which says nothing of the images."""
    first = int(ids.iloc[0] == "1")
    ends_fit = ids.iloc[-1] == str(len(ids) - 1 + first)
    return ends_fit and bool((ids == pd.Series(np.arange(len(ids)) + first).astype(str)).all())


def describe_unused_columns(table: Table, used: Sequence[str]) -> list[str]:
    """Note the columns that a reader might think had counted."""
    weights = [one for one in table.columns if WEIGHT.fullmatch(header_key(one)) and one not in used]
    if not weights:
        return []
    return [f"The column {listing(map(repr, weights))} is not used: every row counts once."]
