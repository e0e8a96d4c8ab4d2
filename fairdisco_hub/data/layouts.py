"""Which columns mean what: in Fitzpatrick17k, in DDI, and in a table of the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairdisco_hub.data.locating import ImageFinder
from fairdisco_hub.data.source import About, Source
from fairdisco_hub.data.splitting import SPLIT_ALIASES, SPLIT_SPELLINGS, split_names
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.cache import is_stored
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.tables import GROUP_ALIASES, PATIENT_ALIASES, Table

FITZPATRICK = About(
    "Fitzpatrick17k",
    licence="cc-by-nc-sa-3.0",
    credit="Groh et al., CVPR Workshops 2021. Photographs from Atlas Dermatologico and DermaAmin; "
    "skin types labelled by Scale AI and Centaur Labs.",
    public=True,
    obtain="Fitzpatrick17k's authors send the image archive on request: github.com/mattgroh/fitzpatrick17k.",
)
FITZPATRICK_C = replace(
    FITZPATRICK,
    name="Fitzpatrick17k-C",
    credit=f"Abhishek et al., Scientific Data 2025, after {FITZPATRICK.credit}",
    obtain=f"Fitzpatrick17k-C is at doi.org/10.5281/zenodo.11101337. {FITZPATRICK.obtain}",
)
DDI = About(
    "DDI",
    licence="ddi-research-use",
    credit="Daneshjou et al., Diverse Dermatology Images, 2022.",
    public=True,
    obtain="DDI may not be redistributed; its authors give access at ddi-dataset.github.io.",
    stratify_paper=False,
)

_FITZPATRICK_LABELS = {3: "three_partition_label", 9: "nine_partition_label", 114: "label"}
_ATLASES = {"dermaamin.com": "DermaAmin", "atlasdermatologico.com.br": "Atlas Dermatologico"}
_DDI_LABELS = ("malignant", "malignancy(malig=1)")
_MALIGNANCY = dict.fromkeys(("true", "1", "yes"), "malignant") | dict.fromkeys(
    ("false", "0", "no"), "non-malignant"
)

IMAGE_ALIASES = (
    "image",
    "file_name",
    "file",
    "path",
    "file_path",
    "image_path",
    "image_file",
    "image_name",
    "img",
)
ID_ALIASES = ("id", "image_id", "img_id", "isic_id", "md5hash", "DDI_ID")
_LABEL_ALIASES = ("label", "labels", "class", "diagnosis", "diagnostic", "dx", "target")
_SOURCE_ALIASES = ("source", "atlas")


def expected_columns(options: DataOptions) -> list[str]:
    given = (options.image_column, options.label_column, *options.group_columns, options.patient_column)
    known = (*IMAGE_ALIASES, *ID_ALIASES, *_LABEL_ALIASES, *GROUP_ALIASES, *PATIENT_ALIASES, "DDI_file")
    return [*known, *filter(None, given)]


def read_source(table: Table, name: str, options: DataOptions, finder: ImageFinder) -> Source:
    """The rows of `table` in the first layout that knows it. `name` is for a table that none knows."""
    layout = next(
        (layout for marks, layout in _LAYOUTS if all(table.matching([mark]) for mark in marks)), _own
    )
    if options.classes is not None and layout is not _fitzpatrick:
        raise FairDiscoError("--classes is for Fitzpatrick17k. Choose other classes with --label-column.")
    source = layout(table, name, options, finder)
    rows = source.rows
    for column in ("stratum", "condition"):
        if column not in rows:
            rows[column] = rows["label"]
    patient = table.find(
        "patient", PATIENT_ALIASES, given=options.patient_column, flag="--patient-column", required=False
    )
    if patient:
        rows["patient"] = table.identifiers(patient).str.casefold()
    if "source" not in rows and len(found := table.matching(_SOURCE_ALIASES)) == 1:
        rows["source"] = table.text(found[0])
    if options.protocol == "in-domain" and options.split is None:
        split = table.find("split", SPLIT_ALIASES, flag="", required=False)
        if split:
            rows["given"] = split_names(table, split)
    return source


def _fitzpatrick(table: Table, _: str, options: DataOptions, finder: ImageFinder) -> Source:
    if options.classes not in (None, *_FITZPATRICK_LABELS):
        raise FairDiscoError(
            f"Fitzpatrick17k has 3, 9 or 114 classes, not {options.classes}. Change --classes."
        )
    levels = {
        count: table.labels(_column(table, name))
        for count, name in _FITZPATRICK_LABELS.items()
        if table.matching([name])
    }
    label = _label(table, options, [_FITZPATRICK_LABELS[options.classes or 3]])
    scale = next(
        (name for name in ("fitzpatrick_scale", "fitzpatrick", "fst") if table.matching([name])),
        "fitzpatrick",
    )
    names = [
        name for alias in ("new_img_name", "md5hash", "url_alphanum") for name in table.matching([alias])
    ]
    rows = pd.DataFrame(
        {
            "id": table.ids(_column(table, "md5hash")).str.lower(),
            "label": table.labels(label),
            "group": _groups(table, options, [scale]),
            # The coarsest classes, so that the split is the same for 3, 9 and 114.
            "stratum": levels[3],
            "condition": levels[max(levels)],
            **_images(table, [_image(table, options, names)] if options.image_column else names, finder),
        }
    )
    if table.matching(["url"]):
        hosts = (
            table.text(_column(table, "url")).str.lower().str.replace(r"^\w+://(www\.)?|/.*", "", regex=True)
        )
        rows["source"] = hosts.map(_ATLASES).fillna("")
    chains = pd.DataFrame({count: levels[count] for count in sorted(levels, reverse=True)}).drop_duplicates()
    taxonomy = {
        chain[level]: chain[level + 1 :]
        for chain in chains.to_numpy().tolist()
        for level in range(len(chain) - 1)
    }
    return Source(FITZPATRICK_C if table.matching(["new_img_name"]) else FITZPATRICK, rows, taxonomy)


def _ddi(table: Table, _: str, options: DataOptions, finder: ImageFinder) -> Source:
    column = _label(table, options, _DDI_LABELS)
    labels = table.labels(column)
    if column in table.matching(_DDI_LABELS):
        table.refuse(
            ~labels.isin(_MALIGNANCY), column, "{value} is neither True nor False. Write one of them."
        )
        labels = labels.map(_MALIGNANCY)
    rows = {
        "id": table.ids(_column(table, "DDI_ID")),
        "label": labels,
        "group": _groups(table, options, ["skin_tone"]),
        **_images(table, [_image(table, options, ["DDI_file"])], finder),
    }
    return Source(DDI, pd.DataFrame(rows))


def _own(table: Table, name: str, options: DataOptions, finder: ImageFinder) -> Source:
    ids = table.matching(ID_ALIASES)
    image = _image(table, options, IMAGE_ALIASES if table.matching(IMAGE_ALIASES) or not ids else ids)
    rows = pd.DataFrame({"group": _groups(table, options, GROUP_ALIASES), **_images(table, [image], finder)})
    # Of several ids, the image's is the one that was chosen as the image, or else the first of the aliases.
    own_id = (
        image
        if image in ids or not ids
        else next(found for alias in ID_ALIASES for found in table.matching([alias]))
    )
    rows["id"] = table.ids(own_id).str.replace("\\", "/")
    if Path(table.name).stem == "metadata" and not (options.label_column or table.matching(_LABEL_ALIASES)):
        folders = rows["image"].str.extract(r"([^/\\]+)[/\\][^/\\]+$")[0]
        # An imagefolder may give its classes as the names of folders.
        if folders.nunique() > 1 and not folders.str.lower().isin(SPLIT_SPELLINGS).any():
            table = table.with_column("label", folders)
    rows["label"] = table.labels(_label(table, options, _LABEL_ALIASES))
    return Source(About(name), rows)


Layout = Callable[[Table, str, DataOptions, ImageFinder], Source]
_LAYOUTS: list[tuple[tuple[str, ...], Layout]] = [
    (("md5hash", "three_partition_label"), _fitzpatrick),
    (("DDI_ID", "DDI_file"), _ddi),
]


def _column(table: Table, name: str) -> str:
    return table.require(name, [name], flag="")


def _label(table: Table, options: DataOptions, aliases: Sequence[str]) -> str:
    return table.require("label", aliases, given=options.label_column, flag="--label-column")


def _image(table: Table, options: DataOptions, aliases: Sequence[str]) -> str:
    return table.require("image", aliases, given=options.image_column, flag="--image-column")


def _groups(table: Table, options: DataOptions, aliases: Sequence[str]) -> pd.Series:
    given = next(iter(options.group_columns), None)
    required = not options.keep_unknown_groups
    column = table.find("skin type", aliases, given=given, flag="--group-column", required=required)
    return table.groups(column) if column else pd.Series([None] * len(table), dtype=object)


def _images(table: Table, columns: list[str], finder: ImageFinder) -> dict[str, pd.Series]:
    """Each row's image under the first of `columns` that names a file."""
    names = table.identifiers(columns[0])
    paths: list[Path | None] = [None] * len(table)
    for column in columns:
        for position, name in enumerate(table.identifiers(column).tolist()):
            if paths[position] is None:
                try:
                    paths[position] = finder.find(name)
                except FairDiscoError as error:
                    raise FairDiscoError(f"{table.where(position, column)}: {error}") from error
    # Images from inside a dataset share a file when they are identical, which is reported later.
    own_files = [None if path is None or is_stored(path) else str(path) for path in paths]
    table.refuse_repeats(pd.Series(own_files), columns[0], "image")
    return {"image": names, "path": pd.Series(paths, dtype=object)}
