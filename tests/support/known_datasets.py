"""Small made-up folders in the layouts of known datasets."""

from pathlib import Path

import pandas as pd

from fairdisco_hub.data.sources import opening
from fairdisco_hub.data.sources.layouts import identify_dataset
from tests.support.data_fixtures import encoded, picture

MILK_CLASSES = ["AKIEC", "BCC", "BEN_OTH", "BKL", "DF", "INF", "MAL_OTH", "MEL", "NV", "SCCKA", "VASC"]


_PUBLISHED_FOLDERS = set()


def _identify_made_up_dataset(name, tables):
    entry, table = tables[0] if tables else (None, None)
    if entry and _PUBLISHED_FOLDERS & set(Path(table.name).parents):
        return entry.about
    return identify_dataset(name, tables)


def count_as_published(folder):
    """Let the made-up rows of any table in `folder` pass, in this process, for those of the real dataset."""
    _PUBLISHED_FOLDERS.add(folder)
    opening.identify_dataset = _identify_made_up_dataset
    return folder


def write(folder, tables, images, first_picture=0):
    count_as_published(folder)
    (folder / "images").mkdir(parents=True)
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(folder / name, index=False)
    for number, name in enumerate(images):
        (folder / "images" / f"{name}.png").write_bytes(encoded(picture(first_picture + number)))
    return folder


def one_hot(labels, classes):
    return {name: [float(label == name) for label in labels] for name in classes}


def milk(folder):
    """30 lesions of two images each: 10 BCC, 10 NV, 5 MEL and 5 INF, in the tones 1 to 5."""
    lesions, ids = [f"IL_{n}" for n in range(30)], [f"ISIC_{n}" for n in range(60)]
    labels = ["BCC"] * 10 + ["NV"] * 10 + ["MEL"] * 5 + ["INF"] * 5
    metadata = {
        "lesion_id": [lesions[n // 2] for n in range(60)],
        "image_type": ["clinical: close-up", "dermoscopic"] * 30,
        "isic_id": ids,
        "skin_tone_class": [n // 2 % 5 + 1 for n in range(60)],
        "site": "trunk",
    }
    truth = pd.DataFrame({"lesion_id": lesions, **one_hot(labels, MILK_CLASSES)})[::-1]
    tables = {"MILK10k_Training_Metadata.csv": metadata, "MILK10k_Training_GroundTruth.csv": truth}
    return write(folder, tables, ids, first_picture=256 * 100)


def pad(folder):
    """20 patients of two images each, whose lesions all have the id 1. The last four have no skin type."""
    ids = [f"PAT_{n // 2}_1_{n}" for n in range(40)]
    table = {
        "patient_id": [f"PAT_{n // 2}" for n in range(40)],
        "lesion_id": 1,
        "fitspatrick": [1.0, 1.0, 3.0, 3.0] * 8 + [None] * 8,
        "diagnostic": [("ACK", "NEV", "SEK", "BCC", "MEL")[n // 2 % 5] for n in range(40)],
        "img_id": [f"{name}.png" for name in ids],
    }
    return write(folder, {"metadata.csv": table}, ids, first_picture=256 * 200)


def ddi(folder):
    table = {
        "DDI_ID": range(30),
        "DDI_file": [f"{n}.png" for n in range(30)],
        "skin_tone": [12, 34, 56] * 10,
        "malignant": [True, False] * 15,
        "disease": ["melanoma", "wart"] * 15,
    }
    return write(folder, {"ddi_metadata.csv": table}, range(30), first_picture=256 * 50)
