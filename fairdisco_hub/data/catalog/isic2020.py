"""The ISIC 2020 challenge: benign or malignant, with patients. It has no skin types."""

import pandas as pd

from fairdisco_hub.data.catalog.entry import CatalogEntry, IdForms, assign_kinds
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source


def _read(columns: Columns) -> Source:
    rows = {**columns.read_ids_and_images("image_name"), "label": columns.read_labels("benign_malignant")}
    if columns.has("diagnosis"):
        # It is `unknown` in most rows, so it cannot be the class.
        names = columns.table.identifiers(columns.require("diagnosis")).str.lower()
        rows["finer_condition"] = names
        rows["diagnosis"] = assign_kinds(names, columns.read_text("benign_malignant").str.lower())
    return Source(pd.DataFrame(rows))


ENTRY = CatalogEntry(
    DatasetIdentity(
        "ISIC 2020",
        licence="cc-by-nc-4.0",
        credit="SIIM-ISIC 2020 challenge: Rotemberg et al., Scientific Data 2021.",
        url="https://challenge.isic-archive.com/data/",
        public=True,
        obtain="ISIC 2020's images are at challenge.isic-archive.com/data.",
    ),
    file="ISIC_2020_Training_GroundTruth.csv",
    marks=("image_name", "patient_id", "benign_malignant", "anatom_site_general_challenge"),
    published=IdForms({"image_name": r"ISIC_\d{7}", "patient_id": r"IP_\d{7}"}),
    read=_read,
    class_counts=(2, 3),
    attributes=("sex", "age_approx", "anatom_site_general_challenge"),
    links=(("lesion_id",),),
)
