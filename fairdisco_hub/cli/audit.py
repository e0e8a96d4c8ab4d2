"""`fairdisco audit` and `fairdisco compare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from typer import Argument, Exit, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.files import PAGE_MARK, check_output, write_output
from fairdisco_hub.progress import STDERR

if TYPE_CHECKING:
    from fairdisco_hub.reports.audit import ComparisonReport, Report


def make_table_option(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Data", show_default=False)


Save = Annotated[
    list[Path] | None,
    Option(help="Also write a LaTeX table (.tex), a plot (.pdf, .svg, .png), or figures (.csv, .json)."),
]
PlotName = Annotated[str, Option(help="Which of the page's plots --save draws. A wrong name lists them.")]


class AuditFlags(TypedDict, total=False):
    """What `audit` and `compare` share."""

    merge_skin_types: Annotated[
        bool | None, Option("--merge-skin-types", help="Join the skin types into the bands 1-2, 3-4 and 5-6.")
    ]
    positive: Annotated[
        list[str] | None,
        Option(help="The class that must not be missed; malignant by default. Several count as one class."),
    ]
    threshold: Annotated[
        str | None,
        Option(
            help="Call a row positive from this probability on; 0.5 for a score alone. "
            "A model's folder stands for its stored threshold, and 'stored' for each run's own."
        ),
    ]
    min_group_size: Annotated[
        int | None,
        Option(
            help="Compare only groups with this many rows; for the sensitivity gap, this many positive cases."
        ),
    ]
    per: Annotated[
        str | None,
        Option(help="Count each photograph (the default), or each lesion or patient by its highest score."),
    ]
    prevalence: Annotated[
        float | None,
        Option(help="The share of positive cases in your clinic, such as 0.05, for the predictive values."),
    ]
    truth: Annotated[
        Path | None, make_table_option("A second table, joined by id, with the labels, groups and the like.")
    ]
    class_map: options.ClassMap
    label_column: options.LabelColumn
    prediction_column: Annotated[str | None, make_table_option("The column of predicted classes.")]
    score_column: Annotated[
        list[str] | None, make_table_option("The column of scores or logits, or one for each class.")
    ]
    group_column: options.GroupColumns
    group_scale: Annotated[
        str | None, make_table_option("The groups' scale: fitzpatrick, monk, milk10k or categories.")
    ]
    diagnosis_column: options.DiagnosisColumn
    patient_column: options.PatientColumn
    id_column: Annotated[str | None, make_table_option("The column that names each image.")]
    count_column: Annotated[
        str | None, make_table_option("The column that says how many cases each row stands for, or 'none'.")
    ]
    class_names: Annotated[
        str | None, make_table_option("Names for the classes 0, 1, 2..., with commas between.")
    ]
    where: Annotated[
        list[str] | None,
        make_table_option("Read only these rows, as in split=val. Repeatable.", "COLUMN=VALUE"),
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
    min_sensitivity: Annotated[
        float | None,
        Option(help="Exit with 1 unless sensitivity is shown to reach this, overall and in every band."),
    ] = None,
    detect_gap: Annotated[
        float | None,
        Option(help="Say how many cases it takes to show a gap of this size in misses, such as 0.1."),
    ] = None,
    html: options.Html = None,
    save: Save = None,
    plot: PlotName = "overview",
    json: options.Json = False,
) -> None:
    """Say whom a model fails, and whether the gap between skin types is beyond chance."""
    from fairdisco_hub.reports.api import audit as run_audit

    check_outputs(html, save, [table], flags)
    report = run_audit(table, min_sensitivity=min_sensitivity, detect_gap=detect_gap, **as_arguments(flags))
    show(report, html, save, plot, json)
    if (gate := report.audit.gate) and not gate.passed:
        raise Exit(1)


def as_arguments(flags: AuditFlags) -> dict[str, Any]:
    from fairdisco_hub.predictions.rows import parse_where

    arguments: dict[str, Any] = {**flags, "where": parse_where(flags.get("where"))}
    if (names := arguments.pop("class_names", None)) is not None:
        arguments["classes"] = [name.strip() for name in names.split(",")]
    return arguments


def check_outputs(html: Path | None, save: list[Path] | None, tables: list[Path], flags: AuditFlags) -> None:
    from fairdisco_hub.reports.audit import find_mark

    inputs = [*tables, *filter(None, [flags.get("truth")]), *map(Path, flags.get("class_map") or [])]
    marks = {path: find_mark(path) for path in save or []} | ({html: PAGE_MARK} if html else {})
    for path, mark in marks.items():
        check_output(path, mark, inputs=inputs)


def show(
    report: "Report | ComparisonReport", html: Path | None, save: list[Path] | None, plot: str, json: bool
) -> None:
    for path in save or []:
        STDERR.print(f"Wrote {report.save(path, plot)}")
    if html:
        write_output(html, report.html(), PAGE_MARK)
        STDERR.print(f"Wrote {html}")
    if json:
        outline = report._write_outline()  # The document holds no path, and its notes are easily missed.
        STDERR.print("\n".join([*outline.origin, *(f"Note: {note}" for note in outline.notes)]))
        print_json(report.to_dict())
    else:
        print(report)


def compare(
    a: Annotated[
        Path,
        Argument(
            help="The baseline: a table of predictions, a run, a benchmark's folder or a folder of runs."
        ),
    ],
    b: Annotated[Path, Argument(help="The other model, on the same test set.")],
    *,
    flags: AuditFlags,
    where_a: Annotated[list[str] | None, make_table_option("--where, for A alone.", "COLUMN=VALUE")] = None,
    where_b: Annotated[list[str] | None, make_table_option("--where, for B alone.", "COLUMN=VALUE")] = None,
    html: options.Html = None,
    save: Save = None,
    plot: PlotName = "overview",
    json: options.Json = False,
) -> None:
    """Give each difference between two models, B minus A, with an interval and a p-value."""
    from fairdisco_hub.predictions.rows import parse_where
    from fairdisco_hub.reports.api import compare as run_comparison

    check_outputs(html, save, [a, b], flags)
    report = run_comparison(
        a,
        b,
        where_a=parse_where(where_a),
        where_b=parse_where(where_b),
        **as_arguments(flags),
    )
    show(report, html, save, plot, json)
