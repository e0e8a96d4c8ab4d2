"""`fairdisco audit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import write_file
from fairdisco_hub.progress import STDERR

if TYPE_CHECKING:
    from fairdisco_hub.reports.audits.comparison import ComparisonReport
    from fairdisco_hub.reports.audits.single import Report

PredictionColumn = Annotated[
    str | None, Option(help="The column of predicted classes.", rich_help_panel="Data")
]
IdColumn = Annotated[str | None, Option(help="The column that names each image.", rich_help_panel="Data")]
ClassNames = Annotated[
    str | None, Option(help="Names for the classes 0, 1, 2..., with commas between.", rich_help_panel="Data")
]
MergeSkinTypes = Annotated[bool, Option("--merge-skin-types", help="Use the bands 1-2, 3-4 and 5-6.")]


def audit(
    table: Annotated[Path, Argument(help="A table of predictions, a run, or a folder of one seed's folds.")],
    merge_skin_types: MergeSkinTypes = False,
    positive: Annotated[
        str | None, Option(help="The class for sensitivity and specificity; malignant by default.")
    ] = None,
    label_column: options.LabelColumn = None,
    prediction_column: PredictionColumn = None,
    group_column: options.GroupColumn = None,
    patient_column: options.PatientColumn = None,
    id_column: IdColumn = None,
    class_names: ClassNames = None,
    html: options.Html = None,
    json: options.Json = False,
) -> None:
    """Say whom a model fails, and whether the gap between skin types is beyond chance."""
    from fairdisco_hub.reports.api import audit as run_audit

    check_page(html)
    report = run_audit(
        table,
        classes=listed_names(class_names),
        merge_skin_types=merge_skin_types,
        positive=positive,
        label_column=label_column,
        prediction_column=prediction_column,
        group_column=group_column,
        patient_column=patient_column,
        id_column=id_column,
    )
    show(report, html, json)


def listed_names(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",")]


def check_page(html: Path | None) -> None:
    """A slip such as `--html predictions.csv` must not cost the table."""
    if html and html.exists() and (html.is_dir() or html.suffix.lower() not in (".html", ".htm")):
        raise FairDiscoError(f"{html} exists and is not a page. Give --html a file name such as report.html.")


def show(report: "Report | ComparisonReport", html: Path | None, json: bool) -> None:
    if html:
        write_file(html, report.html())
        STDERR.print(f"Wrote {html}")
    if json:
        print_json(report.to_dict())
    else:
        print(report)
