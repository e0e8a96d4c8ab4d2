"""What a record says of its data."""

from fairdisco_hub.records.strict import Strict

CellCounts = dict[str, dict[str, int]]
"""Rows by class, then by group."""


class DataInfo(Strict):
    """What was trained and tested on. It holds no path and no id, because it is published."""

    name: str
    licence: str | None = None
    """The Hub's id for it, such as `cc-by-nc-sa-3.0`, or `ddi-research-use`. None is unknown."""
    credit: str | None = None
    public: bool = False
    synthetic: bool = False
    partial: bool = False
    """Some rows that the protocol calls for had no usable image."""
    protocol: str
    fold: int | None = None
    split: str | None = None
    """The named split, or the kind of given split, that took the place of the protocol's rule."""
    classes: list[str]
    groups: list[str]
    sizes: dict[str, int]
    """Rows in `train`, `validation` and `test`."""
    table_rows: int
    left_out: dict[str, CellCounts] = {}
    """By reason, such as `no image`, `unreadable` or `unknown group`."""
    notes: list[str] = []
    """Sentences for the reader: partial data, classes with no image, duplicates that cross the split."""
    digest: str
    """Of the ids, labels, groups, splits and image contents of all rows used."""
    test_digest: str
    """Of the test rows' ids, labels and groups: a rescaled copy is the same test set."""
    pool_digest: str | None = None
    """The same over all five folds' test rows, where the protocol has folds."""
