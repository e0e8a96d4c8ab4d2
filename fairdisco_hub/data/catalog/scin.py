"""SCIN: up to three photographs of each case, sent in by the public and labelled with weighted conditions."""

import ast
from contextlib import suppress
from pathlib import Path

import pandas as pd

from fairdisco_hub.data.catalog.entry import CatalogEntry, Companion, IdForms, assign_kinds, build_taxonomy
from fairdisco_hub.data.columns import Columns
from fairdisco_hub.data.locating import file_stem
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import read_mapping
from fairdisco_hub.tables.spellings import tidy_label

TIED, NO_CONDITION, REPEATED = "tied conditions", "no condition", "image of an earlier case"
_WEIGHTS = "weighted_skin_condition_label"
_IMAGES = ("image_1_path", "image_2_path", "image_3_path")
_TAXONOMY = build_taxonomy(**read_mapping(Path(__file__).with_suffix(".yaml"), "taxonomy"))
_ANY_CANCER = "skin cancer"


def _read(columns: Columns) -> Source:
    table, notes = columns.table, []
    if columns.options.label_column in (None, _WEIGHTS):
        cases = _find_top_conditions(columns)
        reasons = cases["excluded"].value_counts()
        notes.append(
            "A case's class is its condition of greatest weight. Cases left out: "
            f"{reasons.get(TIED, 0):,} with a tie and {reasons.get(NO_CONDITION, 0):,} with no condition."
        )
    else:
        cases = pd.DataFrame({"label": columns.read_labels(), "excluded": ""})
        with suppress(FairDiscoError):  # Other classes may have been chosen because these cannot be read.
            cases["diagnosis"] = _find_top_conditions(columns)["diagnosis"]
    table.ids(columns.require("case_id"))  # Refuses a blank or repeated case.
    given = columns.options.image_column
    shots = []
    for column in [columns.require_image_column([])] if given else table.matching(_IMAGES):
        names = table.identifiers(column)
        paths = columns.find(names.tolist(), column)
        shots.append(cases.assign(image=names, path=pd.Series(paths, dtype=object))[names != ""])
    rows = pd.concat(shots).sort_index(kind="stable")
    # A few photographs were sent in with more than one case. Each is used once, and joins its cases.
    stems = rows["image"].map(file_stem)
    repeats = stems.groupby(stems.to_numpy()).cumcount().to_numpy()
    rows["id"] = [
        f"{stem}#{repeat + 1}" if repeat else stem for stem, repeat in zip(stems, repeats, strict=True)
    ]
    rows.loc[repeats > 0, "excluded"] = REPEATED
    rows["link"] = stems.where(stems.duplicated(keep=False), "")
    return Source(rows, notes=notes)


def _find_top_conditions(columns: Columns) -> pd.DataFrame:
    column, cases = columns.require(_WEIGHTS), []
    for position, text in enumerate(columns.table.text(column)):
        try:
            weights = {str(name): float(weight) for name, weight in ast.literal_eval(text or "{}").items()}
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError) as error:
            raise FairDiscoError(
                f"{columns.table.where(position, column)}: {text[:80]!r} is not a dict of conditions and "
                "weights. Download the table again, or name other classes with --label-column."
            ) from error
        top = [name for name, weight in weights.items() if weight == max(weights.values())]
        cases.append((tidy_label(top[0]), "") if len(top) == 1 else (None, TIED if top else NO_CONDITION))
    found = pd.DataFrame(cases, columns=["label", "excluded"], dtype=object)
    classes = {name: shared for name, (shared,) in _TAXONOMY.items() if name != _ANY_CANCER}
    return found.assign(diagnosis=assign_kinds(found["label"], found["label"].map(classes)))


ENTRY = CatalogEntry(
    DatasetIdentity(
        "SCIN",
        licence="scin-data-use",
        credit="Ward et al., 2024: the Skin Condition Image Network, by Google and Stanford.",
        url="https://github.com/google-research-datasets/scin",
        public=True,
        obtain="SCIN's images are at github.com/google-research-datasets/scin.",
    ),
    file="scin_cases.csv",
    marks=("case_id", "image_1_path", "fitzpatrick_skin_type"),
    published=IdForms({"case_id": r"-?\d{12,19}", "image_1_path": r"-?\d{12,19}|"}),
    read=_read,
    taxonomy=_TAXONOMY,
    class_counts=(3,),
    companions=(Companion("scin_labels.csv", "case_id", (_WEIGHTS,)),),
    group=("fitzpatrick_skin_type",),
    group_note="SCIN's skin types are self-reported. --group-column chooses a dermatologist's "
    "(dermatologist_fitzpatrick_skin_type_label_1) or a Monk tone (monk_skin_tone_label_us).",
    scales={"monk_skin_tone_label_us": "monk", "monk_skin_tone_label_india": "monk"},
    unknown_groups=("NONE_IDENTIFIED", "NONE_SELECTED", "AGE_UNKNOWN"),
    links=(("case_id",),),
)
