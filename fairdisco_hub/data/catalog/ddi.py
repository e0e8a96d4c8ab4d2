"""Diverse Dermatology Images. Its two classes are coarser than the shared three."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import MALIGNANT, NON_MALIGNANT, Entry
from fairdisco_hub.data.catalog.published import IdForms
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import About, Source

_LABELS = ("malignant", "malignancy(malig=1)")
_MALIGNANCY = dict.fromkeys(("true", "1", "yes"), MALIGNANT) | dict.fromkeys(
    ("false", "0", "no"), NON_MALIGNANT
)


def _read(columns: Columns) -> Source:
    table, column = columns.table, columns.label_column(_LABELS)
    labels = table.labels(column)
    if column in table.matching(_LABELS):
        table.refuse(
            ~labels.isin(_MALIGNANCY), column, "{value} is neither True nor False. Write one of them."
        )
        labels = labels.map(_MALIGNANCY)
    rows = {
        "id": table.ids(columns.named("DDI_ID")),
        "label": labels,
        **columns.images([columns.image_column(["DDI_file"])]),
    }
    if columns.has("disease"):
        rows["diagnosis"] = table.text(columns.named("disease")).str.lower()
    return Source(pd.DataFrame(rows))


ENTRY = Entry(
    About(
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
