"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _data(text: str) -> Any:
    return Option(help=text, rich_help_panel="Data", show_default=False)


DATA_HELP = "A folder, a ZIP, a table, a Hub dataset id, or 'synthetic'."

Protocol = Annotated[
    str | None,
    _data("in-domain (default), out-domain-a|b|c, paper-in-domain, paper-out-domain-a|b|c, or all."),
]
Fold = Annotated[int | None, _data("Which fifth is the test split: 0 (default) to 4.")]
Split = Annotated[str | None, _data("A named split, or a file of id,split, in place of the in-domain rule.")]
Classes = Annotated[int | None, _data("For Fitzpatrick17k: 3 (default), 9 or 114.")]
Images = Annotated[Path | None, _data("The folder or ZIP of images, where it is not beside the table.")]
ImageColumn = Annotated[str | None, _data("The column of image file names.")]
LabelColumn = Annotated[str | None, _data("The column of true classes.")]
GroupColumn = Annotated[str | None, _data("The column of skin types, or of another attribute.")]
PatientColumn = Annotated[str | None, _data("The column of patient ids.")]
SkipUnreadable = Annotated[
    bool | None,
    Option("--skip-unreadable", help="Count unreadable images and go on.", rich_help_panel="Data"),
]

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Html = Annotated[Path | None, Option(help="Also write one self-contained page with plots.")]
