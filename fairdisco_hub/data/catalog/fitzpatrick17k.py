"""Fitzpatrick17k, in either edition of its table."""

from pathlib import Path

import pandas as pd

from fairdisco_hub.data.catalog.entry import CatalogEntry, ListedIds, assign_kinds
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.files import read_mapping

ABOUT = DatasetIdentity(
    "Fitzpatrick17k",
    licence="cc-by-nc-sa-3.0",
    credit="Groh et al., CVPR Workshops 2021. Photographs from Atlas Dermatologico and DermaAmin; "
    "skin types labelled by Scale AI and Centaur Labs.",
    url="https://github.com/mattgroh/fitzpatrick17k",
    public=True,
    obtain="Fitzpatrick17k's authors send the image archive on request: github.com/mattgroh/fitzpatrick17k.",
)
_LEVELS = {3: "three_partition_label", 9: "nine_partition_label", 114: "label"}
_ATLASES = {"dermaamin.com": "DermaAmin", "atlasdermatologico.com.br": "Atlas Dermatologico"}
_SKIN_TYPES = ("fitzpatrick_scale", "fitzpatrick", "fst")


def _read(columns: Columns) -> Source:
    table, options = columns.table, columns.options
    levels = {
        count: columns.read_classes(columns.require(name))
        for count, name in _LEVELS.items()
        if columns.has(name)
    }
    names = table.list_by_alias(("new_img_name", "md5hash", "url_alphanum"))
    rows = pd.DataFrame(
        {
            "id": table.ids(columns.require("md5hash")).str.lower(),
            "label": columns.read_labels(_LEVELS[options.classes or 3]),
            # The coarsest classes, so that the split is the same for 3, 9 and 114.
            "stratum": levels[3],
            "condition": levels[max(levels)],
            **columns.find_images([columns.require_image_column(names)] if options.image_column else names),
        }
    )
    if 114 in levels:
        rows["diagnosis"] = assign_kinds(levels[114], levels[3])
    if columns.has("url"):
        hosts = columns.read_text("url").str.lower().str.replace(r"^\w+://(www\.)?|/.*", "", regex=True)
        rows["source"] = hosts.map(_ATLASES).fillna("")
    chains = pd.DataFrame({count: levels[count] for count in sorted(levels, reverse=True)})
    taxonomy = {
        chain[level]: chain[level + 1 :]
        for chain in chains.dropna().drop_duplicates().to_numpy().tolist()
        for level in range(len(chain) - 1)
    }
    return Source(rows, taxonomy=taxonomy)


def _read_published_taxonomy() -> dict[str, list[str]]:
    taxonomy: dict[str, list[str]] = {}
    for three, nines in read_mapping(Path(__file__).with_suffix(".yaml"), "taxonomy").items():
        for nine, conditions in nines.items():
            taxonomy |= {nine: [three]} | {condition: [nine, three] for condition in conditions}
    return taxonomy


ENTRY = CatalogEntry(
    ABOUT,
    file="fitzpatrick17k.csv",
    marks=("md5hash", "three_partition_label"),
    published=ListedIds("md5hash", "fitzpatrick17k"),
    read=_read,
    taxonomy=_read_published_taxonomy(),
    class_counts=tuple(_LEVELS),
    group=_SKIN_TYPES,
    scales=dict.fromkeys((*_SKIN_TYPES, "fitzpatrick_centaur"), "fitzpatrick"),
)
