"""Diverse Dermatology Images. Its two classes are coarser than the shared three."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import MALIGNANT, NON_MALIGNANT, CatalogEntry, IdForms
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source

_LABELS = ("malignant", "malignancy(malig=1)")
_YES, _NO = ("true", "1", "yes"), ("false", "0", "no")
_MALIGNANCY = dict.fromkeys(_YES, MALIGNANT) | dict.fromkeys(_NO, NON_MALIGNANT)


def _read(columns: Columns) -> Source:
    table, column = columns.table, columns.require_label_column(_LABELS)
    labels = table.labels(column)
    if column in table.matching(_LABELS):
        table.refuse(
            ~labels.isin(_MALIGNANCY), column, "{value} is neither True nor False. Write one of them."
        )
        labels = labels.map(_MALIGNANCY)
    rows = {
        "id": table.ids(columns.require("DDI_ID")),
        "label": labels,
        **columns.find_images([columns.require_image_column(["DDI_file"])]),
    }
    if columns.has("disease"):
        rows["diagnosis"] = columns.read_text("disease").str.lower()
    return Source(pd.DataFrame(rows))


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
