"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, TypedDict

from typer import Option


def _data(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Data", show_default=False)


DATA_HELP = (
    "Photographs with their table: a folder, a ZIP, a table, a Hub dataset id, or 'synthetic'. "
    "OWNER/NAME:CONFIGURATION@REVISION picks a part and pins it."
)

ClassMap = Annotated[
    list[str] | None,
    _data(
        "Count one class as another, as in 'BCC=malignant'; 'BCC=' leaves it out. Repeat it, or give a YAML "
        "file of such pairs."
    ),
]
LabelColumn = Annotated[str | None, _data("The column of true classes.")]
DiagnosisColumn = Annotated[
    str | None, _data("The column of diagnoses, by which misses are counted too; 'none' for no such counts.")
]
GroupColumns = Annotated[
    list[str] | None,
    _data(
        "The column of skin types, or of another attribute. Several give every combination; 'none' no groups."
    ),
]
Encoding = Annotated[str | None, _data("The table's text encoding, such as cp1252, in place of a guess.")]
PatientColumn = Annotated[
    str | None, _data("The column of patient ids, or 'none' to treat every row as a patient of its own.")
]


class SourceFlags(TypedDict, total=False):
    """These flags say how a dataset is read."""

    split: Annotated[
        str | None,
        _data(
            "A fixed split: a table with the columns id and split, or the name of one of ours "
            "(fitz-third-v1, milk10k-v1). 'new' sets aside the split that the data comes with."
        ),
    ]
    classes: Annotated[
        int | None,
        _data(
            "The number of classes to read a known dataset in. 3 is benign, malignant and non-neoplastic; "
            "Fitzpatrick17k also has 9 and 114."
        ),
    ]
    class_map: ClassMap
    images: Annotated[Path | None, _data("The folder or ZIP of images, where it is not beside the table.")]
    image_column: Annotated[str | None, _data("The column of image file names.")]
    label_column: LabelColumn
    diagnosis_column: DiagnosisColumn
    group_column: GroupColumns
    patient_column: PatientColumn
    encoding: Encoding
    skip_unreadable: Annotated[bool | None, _data("Count unreadable images and go on.", "--skip-unreadable")]
    keep_unknown_groups: Annotated[
        bool | None,
        _data(
            "Rows with no skin type are kept: they count overall, and in no group. "
            "The paper-* and out-domain-* protocols drop them.",
            "--keep-unknown-groups/--drop-unknown-groups",
        ),
    ]
    find_duplicates: Annotated[
        bool | None,
        _data(
            "Split without looking for copies of a photograph, which may then land on both sides.",
            " /--no-find-duplicates",
        ),
    ]


class DataFlags(SourceFlags, total=False):
    """These say how it is read and split: there is one flag for each of `DataOptions`."""

    protocol: Annotated[
        str | None,
        _data(
            "How rows are split. in-domain (the default) tests on a fifth. out-domain-a, -b or -c trains on "
            "skin types 1-2, 3-4 or 5-6 and tests on the rest. paper-in-domain and paper-out-domain-a, -b or "
            "-c do as FairDisCo's authors did. all tests on every row."
        ),
    ]
    fold: Annotated[int | None, _data("Which fifth of the rows is tested on: 0 (the default) to 4.")]


Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, Option(help="Also write one self-contained page with plots.")]
Revision = Annotated[str | None, Option(help="For a Hub id: its commit, branch or tag.")]
Device = Annotated[
    str | None, Option(help="Where the model runs: cpu, cuda, cuda:1 or mps. By default CUDA, else the CPU.")
]
LabelMap = Annotated[
    list[str] | None,
    Option(help="Count a model's label as a class, as in 'mel=malignant'. Repeat it, or give a YAML file."),
]


class ScoringFlags(TypedDict, total=False):
    positive: Annotated[str | None, Option(help="The class that must not be missed; malignant by default.")]
    device: Device
    precision: Annotated[
        str | None,
        Option(help="fp32, bf16, fp16, or auto for the fastest. Default: auto, but fp32 for a threshold."),
    ]
    batch_size: Annotated[int | None, Option(help="Images scored at once; 32 unless given.")]
