"""Diverse Dermatology Images. Its two classes are coarser than the shared three."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import (
    BENIGN,
    MALIGNANT,
    NON_MALIGNANT,
    NON_NEOPLASTIC,
    CatalogEntry,
    IdForms,
    assign_kinds,
)
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.tables.spellings import tidy_label

_LABELS = ("malignant", "malignancy(malig=1)")
_YES, _NO = ("true", "1", "yes"), ("false", "0", "no")
_MALIGNANCY = dict.fromkeys(_YES, MALIGNANT) | dict.fromkeys(_NO, NON_MALIGNANT)
# DDI does not say which of its non-malignant diseases are no tumours. This list is model-labelled.
_NO_TUMOUR = (
    "abrasion|abscess|acne|condyloma|dermatitis|dermatomyositis|eczema|folliculitis|foreign.body|graft"
    "|hematoma|hyperpigmentation|molluscum|morphea|mycosis|scar|tinea|verruca|wart|xanthogranuloma"
)


def _read(columns: Columns) -> Source:
    table, column = columns.table, columns.require_label_column(_LABELS)
    labels = columns.read_classes(column)
    if column in table.matching(_LABELS):
        is_stray = labels.notna() & ~labels.isin(_MALIGNANCY)
        table.refuse(is_stray, column, "{value} is neither True nor False. Write one of them.")
        labels = labels.map(_MALIGNANCY)
    rows = {
        "id": table.ids(columns.require("DDI_ID")),
        "label": labels,
        **columns.find_images([columns.require_image_column(["DDI_file"])]),
    }
    if columns.has("disease"):
        rows["finer_condition"] = columns.read_text("disease").str.lower()
        rows["diagnosis"] = _diagnose(columns, rows["finer_condition"])
    return Source(pd.DataFrame(rows))


def _diagnose(columns: Columns, diseases: pd.Series) -> pd.Series:
    classes = pd.Series("", index=diseases.index)
    for column in columns.table.matching(_LABELS):
        malignancy = columns.table.text(column).map(tidy_label).map(_MALIGNANCY)
        classes = malignancy.replace(NON_MALIGNANT, BENIGN)
    is_no_tumour = (classes == BENIGN) & diseases.str.contains(_NO_TUMOUR)
    return assign_kinds(diseases, classes.mask(is_no_tumour, NON_NEOPLASTIC))


ENTRY = CatalogEntry(
    DatasetIdentity(
        "DDI",
        licence="ddi-research-use",
        credit="Daneshjou et al., Diverse Dermatology Images, 2022.",
        url="https://ddi-dataset.github.io",
        public=True,
        obtain="DDI may not be redistributed; its authors give access at ddi-dataset.github.io.",
        stratify_paper=False,
    ),
    file="ddi_metadata.csv",
    marks=("DDI_ID", "DDI_file"),
    published=IdForms({"DDI_ID": r"\d{1,3}", "DDI_file": r"000\d{3}"}, whole=656),
    read=_read,
    group=("skin_tone",),
    scales={"skin_tone": "fitzpatrick"},
)
