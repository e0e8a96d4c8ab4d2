"""Which column of a table of predictions plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.predictions.predictions import LEADING_COLUMNS, SCALE, UNITS
from fairdisco_hub.tables import GROUP_ALIASES, PATIENT_ALIASES, Table, header_key

LABELS = (
    *("label", "labels", "true_label", "true_class", "y_true", "true", "truth", "ground_truth", "gt"),
    *("target", "reference", "references", "actual", "diagnosis", "class"),
)
PREDICTIONS = (
    *("prediction", "predictions", "predicted", "predicted_label", "predicted_class", "predicted_diagnosis"),
    *("pred", "preds", "pred_label", "pred_class", "y_pred", "y_hat"),
)
GROUPS = (*GROUP_ALIASES, "groups")
# These count only where none of the above is present.
_OTHER_GROUPS = ("skin_tone_class", "monk", "monk_tone", "monk_skin_tone", "monk_scale", "mst")
# Several of each may be present, and any will do, so the first counts.
IDS = (
    *("id", "hasher", "md5hash", "image_id", "isic_id", "ddi_id"),
    *("image", "image_name", "file_name", "file"),
)
# These may hold anything, so they count only where they behave as ids.
_LIKELY_IDS = (
    *("img_id", "img", "img_name", "image_file", "ddi_file", "sample_id", "example_id", "uid", "uuid"),
    *("path", "image_path", "img_path", "file_path", "fname"),
)
SOURCES = ("source", "atlas")
_LINKS = ("lesion_id", "case_id")
WEIGHT = re.compile(r"\w*weights?|w|wt|ipw")
NO_COLUMN = "none"
"""In place of a column's name, it says that no column plays the role."""

USUAL_HEADERS = (*LABELS, *PREDICTIONS, *GROUPS, *IDS)
KNOWN_KEYS = frozenset(
    map(
        header_key,
        (*USUAL_HEADERS, *_OTHER_GROUPS, *_LIKELY_IDS, *SOURCES, *_LINKS, *UNITS, *PATIENT_ALIASES),
    )
)


@dataclass(frozen=True)
class Asked:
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
    scale: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    count: str | None = None

    @property
    def columns(self) -> list[str]:
        named = (self.label, self.prediction, *self.groups, self.patient, self.id, *self.scores, *self.where)
        return [name for name in (*named, self.count) if name]


def is_ours(table: Table) -> bool:
    """A table that `write_predictions` marked. Its other columns are the dataset's, and play no role."""
    return SCALE in table.columns and set(LEADING_COLUMNS[1:]) <= set(table.columns)


def named(table: Table, role: str, given: str, flag: str | None = None) -> str:
    return table.require(role, (), given=given, flag=flag or f"--{role}-column")


def role_column(
    table: Table, role: str, aliases: Sequence[str], given: str | None, taken: Iterable[str | None]
) -> str | None:
    """The column as `given`, else the one among `aliases` that the caller gave no other role."""
    if given:
        return named(table, role, given)
    if is_ours(table):
        return role
    others = {header_key(name) for name in taken if name}
    free = [column for column in table.matching(aliases) if header_key(column) not in others]
    return table.find(role, free, flag=f"--{role}-column", required=False)


def lacking(table: Table, role: str, remedy: str = "") -> FairDiscoError:
    return FairDiscoError(
        f"{table.name} has no {role} column. Its columns are: {listing(table.columns, 30)}. "
        f"Name it with --{role}-column{remedy}."
    )


def group_columns(table: Table, asked: Asked) -> list[str]:
    if asked.groups:
        return [named(table, "group", given) for given in asked.groups]
    for aliases in (GROUPS, _OTHER_GROUPS):
        if found := role_column(table, "group", aliases, None, (asked.label, asked.prediction)):
            return [found]
    raise lacking(table, "group")


def first_of(table: Table, aliases: Sequence[str]) -> str | None:
    return next((column for alias in aliases for column in table.matching([alias])), None)


def unit_column(table: Table, asked: Asked) -> tuple[str | None, str]:
    """The column whose rows are resampled together, and which of `UNITS` it holds."""
    if asked.patient:
        column = None if asked.patient == NO_COLUMN else named(table, "patient", asked.patient)
    elif is_ours(table):
        column = next((unit for unit in UNITS if unit in table.columns), None)
    else:
        column = _linking_column(table, asked)
    return column, _unit_of(column or "")


def _unit_of(column: str) -> str:
    return next((unit for unit in UNITS if unit in header_key(column)), UNITS[0])


def _linking_column(table: Table, asked: Asked) -> str | None:
    """The patients' column, else that of lesions or cases, if some rows share one."""
    found = [one for one in table.matching((*PATIENT_ALIASES, *_LINKS)) if one not in asked.columns]
    if patients := [one for one in found if _unit_of(one) == UNITS[0]]:
        # A patient's id and their record number tell the same rows apart, and either will do.
        alike = (
            len(patients) == 1 or len({pd.factorize(table.text(one))[0].tobytes() for one in patients}) == 1
        )
        return patients[0] if alike else table.find("patient", patients, flag="--patient-column")
    for column in sorted(found, key=lambda one: UNITS.index(_unit_of(one))):
        links = table.text(column)
        if links[links != ""].duplicated().any():
            return column
    return None


def id_column(table: Table, asked: Asked, labels: pd.Series) -> tuple[str | None, bool]:
    """The column that names the images, and whether it surely does."""
    if asked.id:
        return named(table, "id", asked.id), True
    sure = first_of(table, IDS)
    if is_ours(table):
        return ("id" if "id" in table.columns else None), True
    if sure and not is_row_count(table.text(sure)):
        return sure, True
    # Beside a count of the rows, another column may show that images repeat.
    for column in (column for alias in (*IDS, *_LIKELY_IDS) for column in table.matching([alias])):
        if column == sure or table.columns.count(column) > 1:
            continue
        names = table.text(column)
        codes, distinct = pd.factorize(names)
        one_class_each = len(pd.DataFrame({"id": codes, "label": labels}).drop_duplicates()) == len(distinct)
        behaves = one_class_each and not (names == "").any() and len(distinct) > labels.nunique()
        if behaves and (not sure or len(distinct) < len(names)):
            return column, False
    return sure, True


def is_row_count(ids: pd.Series) -> bool:
    """Whether the ids are 0, 1, 2... or 1, 2, 3..., which says nothing of the images."""
    first = ids.iloc[0]
    if ids.iloc[-1] not in (str(len(ids) - 1), str(len(ids))):
        return False
    return first in ("0", "1") and bool(
        (ids == pd.Series(np.arange(len(ids)) + int(first)).astype(str)).all()
    )


def unused_columns(table: Table, used: Sequence[str]) -> list[str]:
    """Notes on the columns that a reader might think had counted."""
    weights = [one for one in table.columns if WEIGHT.fullmatch(header_key(one)) and one not in used]
    if is_ours(table) or not weights:
        return []
    return [f"The column {listing(map(repr, weights))} is not used: every row counts once."]
