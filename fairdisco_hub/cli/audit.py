"""`fairdisco audit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import PAGE_MARK, check_output, write_output
from fairdisco_hub.progress import STDERR

if TYPE_CHECKING:
    from fairdisco_hub.reports.audits.comparison import ComparisonReport
    from fairdisco_hub.reports.audits.single import Report


def table_option(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Data", show_default=False)


class AuditFlags(TypedDict, total=False):
    """What `audit` and `compare` share."""

    merge_skin_types: Annotated[
        bool | None, Option("--merge-skin-types", help="Use the bands 1-2, 3-4 and 5-6.")
    ]
    positive: Annotated[
        str | None, Option(help="The class for sensitivity and specificity; malignant by default.")
    ]
    threshold: Annotated[
        str | None,
        Option(
            help="Call a row positive from this probability on; 0.5 for a score alone. "
            "A model's folder stands for its operating point, and 'stored' for each run's own."
        ),
    ]
    min_group_size: Annotated[
        int | None,
        Option(
            help="Compare only groups with this many rows; for the sensitivity gap, this many positive cases."
        ),
    ]
    label_column: options.LabelColumn
    prediction_column: Annotated[str | None, table_option("The column of predicted classes.")]
    score_column: Annotated[
        list[str] | None, table_option("The column of scores or logits, or one for each class.")
    ]
    group_column: options.GroupColumns
    group_scale: Annotated[
        str | None, table_option("fitzpatrick, monk, milk10k or categories, where the header does not tell.")
    ]
    patient_column: options.PatientColumn
    id_column: Annotated[str | None, table_option("The column that names each image.")]
    class_names: Annotated[str | None, table_option("Names for the classes 0, 1, 2..., with commas between.")]
    where: Annotated[
        list[str] | None, table_option("Read only these rows, as in split=val. Repeatable.", "COLUMN=VALUE")
    ]
    encoding: options.Encoding


def audit(
    table: Annotated[
        Path,
        Argument(
            help="A table of predictions, a run, a benchmark's folder, or a folder of one seed's folds."
        ),
    ],
    *,
    flags: AuditFlags,
    detect_gap: Annotated[
        float | None, Option(help="Say how many cases it takes to find this gap in sensitivity.")
    ] = None,
    html: options.Html = None,
    json: options.Json = False,
) -> None:
    """Say whom a model fails, and whether the gap between skin types is beyond chance."""
    from fairdisco_hub.reports.api import audit as run_audit

    if html:
        check_output(html, PAGE_MARK, inputs=[table])
    report = run_audit(table, detect_gap=detect_gap, **as_arguments(flags))
    show(report, html, json)


def as_arguments(flags: AuditFlags) -> dict[str, Any]:
    arguments: dict[str, Any] = {**flags, "where": chosen_rows(flags.get("where"))}
    if (names := arguments.pop("class_names", None)) is not None:
        arguments["classes"] = [name.strip() for name in names.split(",")]
    return arguments


def chosen_rows(pairs: list[str] | None) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for pair in pairs or ():
        column, equals, value = pair.partition("=")
        if not (column and equals):
            raise FairDiscoError(f"--where takes COLUMN=VALUE, as in split=test, not {pair!r}.")
        where.setdefault(column.strip(), []).append(value.strip())
    return where


def show(report: "Report | ComparisonReport", html: Path | None, json: bool) -> None:
    if html:
        write_output(html, report.html(), PAGE_MARK)
        STDERR.print(f"Wrote {html}")
    if json:
        layout = report._layout()  # The document holds no path, and its notes are easily missed.
        STDERR.print("\n".join([*layout.origin, *(f"Note: {note}" for note in layout.notes)]))
        print_json(report.to_dict())
    else:
        print(report)
