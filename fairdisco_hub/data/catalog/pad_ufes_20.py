"""PAD-UFES-20: smartphone photographs from Espírito Santo, Brazil."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import CatalogEntry, ListedIds, build_taxonomy
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source

_TAXONOMY = build_taxonomy(benign=("nev", "sek"), malignant=("ack", "bcc", "mel", "scc"))


def _read(columns: Columns) -> Source:
    labels = {"label": columns.read_labels("diagnostic"), "diagnosis": columns.read_text("diagnostic")}
    return Source(pd.DataFrame(columns.read_ids_and_images("img_id") | labels))


ENTRY = CatalogEntry(
    DatasetIdentity(
        "PAD-UFES-20",
        licence="cc-by-4.0",
        credit="Pacheco et al., Data in Brief 2020.",
        url="https://data.mendeley.com/datasets/zr7vgbcyr2/1",
        public=True,
        obtain="PAD-UFES-20 is at data.mendeley.com/datasets/zr7vgbcyr2/1.",
    ),
    file="metadata.csv",
    marks=("img_id", "patient_id", "lesion_id", "diagnostic", "fitspatrick"),
    published=ListedIds("img_id", "pad_ufes_20"),
    read=_read,
    taxonomy=_TAXONOMY,
    class_counts=(3, len(_TAXONOMY)),
    group=("fitspatrick",),
    scales={"fitspatrick": "fitzpatrick"},
    # A lesion's id is unique only within its patient.
    links=(("patient_id", "lesion_id"),),
)
