"""`load_dataset`: a checked and split dataset for use with the `datasets` library."""

import os
from collections.abc import Mapping
from pathlib import Path

import datasets
import pandas as pd

from fairdisco_hub.data.combine import prepare_several
from fairdisco_hub.data.sources.opening import Data
from fairdisco_hub.files import cache_folder, write_file
from fairdisco_hub.images import decoding
from fairdisco_hub.images.cache import map_on_every_core
from fairdisco_hub.records.settings import SPLITS, DataOptions


def load_dataset(
    data: "Data | list[Data]",
    *,
    protocol: str = "in-domain",
    fold: int = 0,
    split: str | os.PathLike[str] | None = None,
    classes: int | None = None,
    images: str | os.PathLike[str] | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    diagnosis_column: str | None = None,
    group_column: str | list[str] | None = None,
    patient_column: str | None = None,
    skip_unreadable: bool = False,
    keep_unknown_groups: bool | None = None,
    find_duplicates: bool = True,
    class_map: Mapping[str, str] | str | os.PathLike[str] | list[str] | None = None,
    encoding: str | None = None,
) -> datasets.DatasetDict:
    """Load the rows that training would use, as those of `train`, `validation` and `test` that there are.

    `data` is a folder, a ZIP, a table, a Hub dataset id, "synthetic", a DataFrame, a Dataset or a
    DatasetDict, or a list of several, which adds the column `dataset`. The keywords are the command line's
    flags: `split` is a named split or a file of `id,split`.

    The columns are `id`, `image` (upright sRGB), `label` (a `ClassLabel`), `group` (text, such as "3" or
    "1-2"; None if unknown), and `diagnosis` ("" if unknown), `patient` and `source` where the data has them.
    What was left out is logged, and each split's `info.description` repeats the warnings.
    """
    options = DataOptions.from_arguments(
        **{name: value for name, value in locals().items() if name != "data"}
    )
    kinds = (str, os.PathLike, pd.DataFrame, datasets.Dataset, datasets.DatasetDict)
    several = data if isinstance(data, list) and all(isinstance(one, kinds) for one in data) else [data]
    prepared = prepare_several(several, options)
    files = list(zip(prepared.paths, prepared.rows["content"], strict=True))
    rows = prepared.rows.assign(image=list(map_on_every_core("Listing images", _make_plain_file, files)))
    text = datasets.Value("string")
    features = datasets.Features(
        {
            "id": text,
            "image": datasets.Image(mode="RGB"),
            "label": datasets.ClassLabel(names=prepared.classes),
        }
        | {name: text for name in ("group", "diagnosis", "patient", "source", "dataset") if name in rows}
    )
    info = datasets.DatasetInfo(
        description=" ".join([f"{prepared.info.name}, {protocol}.", *prepared.info.notes]),
        features=features,
        citation=prepared.info.credit or "",
        license=prepared.info.licence or "",
    )
    # As numbers, since ClassLabel would take a class that is named "1" for the second one.
    rows["label"] = rows["label"].map({name: number for number, name in enumerate(prepared.classes)})
    parts = {name: rows.loc[rows["split"] == name, list(features)] for name in SPLITS}
    return datasets.DatasetDict(
        (name, datasets.Dataset.from_dict(part.to_dict("list"), features, info.copy(), name))
        for name, part in parts.items()
        if len(part)
    )


def _make_plain_file(file: tuple[str, str]) -> str:
    """Give `datasets` a converted copy where its own decoder would differ from ours."""
    path, content = file
    if decoding.is_plain(Path(path)):
        return path
    copy = cache_folder().absolute() / f"converted-v{decoding.DECODER_VERSION}" / f"{content}.png"
    if not decoding.is_sound_png(copy):
        write_file(copy, decoding.png(decoding.decode(path)))
    return str(copy)
