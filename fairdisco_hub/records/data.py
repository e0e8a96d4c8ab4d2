"""What a record says of its data."""

from typing import Any

from pydantic import model_validator

from fairdisco_hub.records.strict import Strict
from fairdisco_hub.tables import ScaleName, band_of

UNKNOWN_GROUP = "unknown group"
# Why a test row is left out: the model, an ancestor or its threshold has seen the photograph or the patient.
TRAINED_ON = "trained on"
PATIENT_TRAINED_ON = "patient trained on"
CHOSE_THRESHOLD = "chose the threshold"

CellCounts = dict[str, dict[str, int]]
"""Rows by class, then by group."""


class DataInfo(Strict):
    """What was trained and tested on. It holds no path and no id, because it is published."""

    name: str
    licence: str | None = None
    """The Hub's id for it, such as `cc-by-nc-sa-3.0`, or `ddi-research-use`. None is unknown."""
    credit: str | None = None
    url: str | None = None
    """The page of a dataset that the catalogue knows."""
    public: bool = False
    synthetic: bool = False
    partial: bool = False
    """Some rows that the protocol calls for had no usable image."""
    protocol: str
    fold: int | None = None
    split: str | None = None
    """The named split, or the kind of given split, that took the place of the protocol's rule."""
    classes: list[str]
    class_map: dict[str, str] = {}
    """The dataset's own classes that count as another, with that class."""
    groups: list[str]
    scale: ScaleName = "fitzpatrick"
    attribute: str = "skin type"
    """What the groups are called."""
    group_names: dict[str, str] = {}
    """The table's own spelling of the groups that it spells otherwise."""
    sizes: dict[str, int]
    """Rows in `train`, `validation` and `test`."""
    table_rows: int
    left_out: dict[str, CellCounts] = {}
    """By reason, such as `no image`, `unreadable` or `unknown group`."""
    unknown_groups_kept: int = 0
    """Rows in use that have no group. They count overall, and for nothing by group."""
    notes: list[str] = []
    """Sentences for the reader: partial data, classes with no image, duplicates that cross the split."""
    digest: str
    """Of the ids, labels, groups, splits and image contents of all rows used."""
    test_digest: str
    """Of the test rows' ids, labels and groups. A rescaled copy of a public dataset is the same test set."""
    pool_digest: str | None = None
    """The same over all five folds' test rows, where the protocol has folds."""
    pictures_digest: str | None = None
    """Of the test rows' files, which tell private test sets apart. None if public, or stored without it."""
    pool_pictures_digest: str | None = None
    """The same over all five folds' test rows."""

    @property
    def unknown_groups_dropped(self) -> int:
        return sum(sum(groups.values()) for groups in self.left_out.get(UNKNOWN_GROUP, {}).values())

    @model_validator(mode="before")
    @classmethod
    def _scale_of_earlier_releases(cls, stored: Any) -> Any:
        """They stored none, and took any groups that read as skin types for skin types."""
        if not isinstance(stored, dict) or "scale" in stored or not isinstance(stored.get("groups"), list):
            return stored
        if all(band_of(str(group)) for group in stored["groups"]):
            return stored
        return {"scale": "categories", "attribute": "group", **stored}
