"""MILK10k: a clinical close-up and a dermoscopic image of each lesion, with tones from 0 (dark) to 5."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import CatalogEntry, Companion, ListedIds, build_taxonomy
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source

_TAXONOMY = build_taxonomy(
    benign=("ben_oth", "bkl", "df", "nv", "vasc"),
    malignant=("akiec", "bcc", "mal_oth", "mel", "sccka"),
    non_neoplastic=("inf",),
)
# Two files are there twice, under different lesions. Each copy stays with the other.
_COPIES = {
    name: pair[0]
    for pair in (("ISIC_0185358", "ISIC_4303795"), ("ISIC_1599277", "ISIC_3846189"))
    for name in pair
}


def _read(columns: Columns) -> Source:
    rows = {
        **columns.read_ids_and_images("isic_id"),
        **columns.read_one_hot_labels(list(_TAXONOMY)),
        "image_type": columns.read_text("image_type"),
    }
    rows["link"] = rows["id"].map(lambda name: _COPIES.get(name, ""))
    return Source(pd.DataFrame(rows))


ENTRY = CatalogEntry(
    DatasetIdentity(
        "MILK10k",
        licence="cc-by-nc-4.0",
        credit="MILK study team, MILK10k, on the ISIC Archive.",
        url="https://challenge.isic-archive.com/data/",
        public=True,
        obtain="MILK10k is on the ISIC Archive. --split milk10k-v1 needs only its clinical close-ups.",
    ),
    file="MILK10k_Training_Metadata.csv",
    marks=("isic_id", "lesion_id", "image_type", "skin_tone_class"),
    published=ListedIds("isic_id", "milk10k"),
    read=_read,
    taxonomy=_TAXONOMY,
    class_counts=(3, len(_TAXONOMY)),
    companions=(
        Companion("MILK10k_Training_GroundTruth.csv", "lesion_id", ("SCCKA", "BEN_OTH", "MAL_OTH")),
        Companion("MILK10k_Training_Supplement.csv", "isic_id", ("diagnosis_full",), required=False),
    ),
    group=("skin_tone_class",),
    scales={"skin_tone_class": "milk10k"},
    links=(("lesion_id",),),
)
