"""PAD-UFES-20: smartphone photographs from Espírito Santo, Brazil."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import Entry, taxonomy_of
from fairdisco_hub.data.catalog.published import ListedIds
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import About, Source

_TAXONOMY = taxonomy_of(benign=("nev", "sek"), malignant=("ack", "bcc", "mel", "scc"))


def _read(columns: Columns) -> Source:
    return Source(
        pd.DataFrame({**columns.identified_images("img_id"), "label": columns.labels("diagnostic")})
    )


ENTRY = Entry(
    About(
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
