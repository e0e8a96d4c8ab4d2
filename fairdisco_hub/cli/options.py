"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, TypedDict

from typer import Option


def _data(text: str) -> Any:
    return Option(help=text, rich_help_panel="Data", show_default=False)


DATA_HELP = "A folder, a ZIP, a table, a Hub dataset id, or 'synthetic'."

Protocol = Annotated[
    str | None,
    _data("in-domain (default), out-domain-a|b|c, paper-in-domain, paper-out-domain-a|b|c, or all."),
]
Fold = Annotated[int | None, _data("Which fifth is the test split: 0 (default) to 4.")]
Split = Annotated[
    str | None,
    _data("A file of id,split, or named splits (fitz-third-v1,milk10k-v1), in place of the in-domain rule."),
]
Classes = Annotated[
    int | None,
    _data(
        "3 for a known dataset in benign, malignant and non-neoplastic. Fitzpatrick17k also has 9 and 114."
    ),
]
ClassMap = Annotated[
    list[str] | None,
    _data("'CLASS=OTHER CLASS' (repeatable; 'CLASS=' leaves it out), or a YAML file of such pairs."),
]
Images = Annotated[Path | None, _data("The folder or ZIP of images, where it is not beside the table.")]
ImageColumn = Annotated[str | None, _data("The column of image file names.")]
LabelColumn = Annotated[str | None, _data("The column of true classes.")]
GroupColumn = Annotated[str | None, _data("The column of skin types, or of another attribute.")]
GroupColumns = Annotated[
    list[str] | None, _data("The column of skin types, or of another attribute. Several are crossed.")
]
Encoding = Annotated[str | None, _data("The table's text encoding, such as cp1252, in place of a guess.")]
PatientColumn = Annotated[str | None, _data("The column of patient ids.")]
SkipUnreadable = Annotated[
    bool | None,
    Option("--skip-unreadable", help="Count unreadable images and go on.", rich_help_panel="Data"),
]
KeepUnknownGroups = Annotated[
    bool | None,
    Option(
        "--keep-unknown-groups",
        help="Keep rows with no skin type. They count overall, and for nothing by group.",
        rich_help_panel="Data",
    ),
]


class SourceFlags(TypedDict, total=False):
    """How a dataset is read."""

    split: Split
    classes: Classes
    class_map: ClassMap
    images: Images
    image_column: ImageColumn
    label_column: LabelColumn
    group_column: GroupColumns
    patient_column: PatientColumn
    encoding: Encoding
    skip_unreadable: SkipUnreadable
    keep_unknown_groups: KeepUnknownGroups


class DataFlags(SourceFlags, total=False):
    """How it is read and split: one flag for each of `DataOptions`."""

    protocol: Protocol
    fold: Fold


Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, Option(help="Also write one self-contained page with plots.")]
