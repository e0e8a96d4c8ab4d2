"""The ISIC 2019 challenge: a one-hot ground truth and a table of metadata. It has no skin types."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import CatalogEntry, Companion, IdForms, build_taxonomy
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source

# The class `unk` stands for every other diagnosis, so it has no place among the shared classes.
_TAXONOMY = build_taxonomy(benign=("bkl", "df", "nv", "vasc"), malignant=("ak", "bcc", "mel", "scc"))


def _read(columns: Columns) -> Source:
    labels = columns.read_one_hot_labels([*_TAXONOMY, "unk"])
    return Source(pd.DataFrame(columns.read_ids_and_images("image") | labels))


ENTRY = CatalogEntry(
    DatasetIdentity(
        "ISIC 2019",
        licence="cc-by-nc-4.0",
        credit="ISIC 2019 challenge: Tschandl et al. 2018, Codella et al. 2018 and Combalia et al. 2019.",
        url="https://challenge.isic-archive.com/data/",
        public=True,
        obtain="ISIC 2019's images are at challenge.isic-archive.com/data.",
    ),
    file="ISIC_2019_Training_GroundTruth.csv",
    marks=("image", *_TAXONOMY),
    published=IdForms({"image": r"ISIC_00\d{5}(?:_downsampled)?"}),
    read=_read,
    taxonomy=_TAXONOMY,
    class_counts=(3, len(_TAXONOMY)),
    companions=(Companion("ISIC_2019_Training_Metadata.csv", "image", ("age_approx",), required=False),),
    attributes=("sex", "gender", "age_approx", "anatom_site_general"),
    links=(("lesion_id",),),
)
