"""HAM10000, as its authors publish it and as the ISIC 2018 challenge does. It has no skin types."""

from dataclasses import replace

import pandas as pd

from fairdisco_hub.data.catalog.entry import CatalogEntry, Companion, IdForms, build_taxonomy
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source

_IMAGE_ID = r"ISIC_00[23]\d{4}"
_TAXONOMY = build_taxonomy(benign=("bkl", "df", "nv", "vasc"), malignant=("akiec", "bcc", "mel"))


def _read(columns: Columns) -> Source:
    labels = {"label": columns.read_labels("dx"), "diagnosis": columns.read_text("dx")}
    return Source(pd.DataFrame(columns.read_ids_and_images("image_id") | labels))


def _read_challenge(columns: Columns) -> Source:
    labels = columns.read_one_hot_labels(list(_TAXONOMY))
    return Source(pd.DataFrame(columns.read_ids_and_images("image") | labels))


ENTRY = CatalogEntry(
    DatasetIdentity(
        "HAM10000",
        licence="cc-by-nc-4.0",
        credit="Tschandl et al., Scientific Data 2018.",
        url="https://doi.org/10.7910/DVN/DBW86T",
        public=True,
        obtain="HAM10000's images are at doi.org/10.7910/DVN/DBW86T.",
    ),
    file="HAM10000_metadata.csv",
    marks=("lesion_id", "image_id", "dx", "dx_type"),
    published=IdForms({"image_id": _IMAGE_ID, "lesion_id": r"HAM(?:TEST)?_\d{7}"}),
    read=_read,
    taxonomy=_TAXONOMY,
    class_counts=(3, len(_TAXONOMY)),
    attributes=("sex", "age", "localization", "dataset"),
    links=(("lesion_id",),),
)
CHALLENGE_ENTRY = replace(
    ENTRY,
    file="ISIC2018_Task3_Training_GroundTruth.csv",
    marks=("image", *_TAXONOMY),
    published=IdForms({"image": _IMAGE_ID}),
    read=_read_challenge,
    companions=(
        Companion(
            "ISIC2018_Task3_Training_LesionGroupings.csv",
            "image",
            ("lesion_id", "diagnosis_confirm_type"),
            required=False,
        ),
    ),
)
