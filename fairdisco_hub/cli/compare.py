"""`fairdisco compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fairdisco_hub.cli import audit, options


def compare(
    a: Annotated[Path, Argument(help="The baseline: a table of predictions, a run or a folder of runs.")],
    b: Annotated[Path, Argument(help="The other model, on the same test set.")],
    merge_skin_types: audit.MergeSkinTypes = False,
    label_column: options.LabelColumn = None,
    prediction_column: audit.PredictionColumn = None,
    group_column: options.GroupColumn = None,
    patient_column: options.PatientColumn = None,
    id_column: audit.IdColumn = None,
    class_names: audit.ClassNames = None,
    html: options.Html = None,
    json: options.Json = False,
) -> None:
    """Give each difference between two models, B minus A, with an interval and a p-value."""
    from fairdisco_hub.reports.api import compare as run_comparison

    audit.check_page(html)
    report = run_comparison(
        a,
        b,
        classes=audit.listed_names(class_names),
        merge_skin_types=merge_skin_types,
        label_column=label_column,
        prediction_column=prediction_column,
        group_column=group_column,
        patient_column=patient_column,
        id_column=id_column,
    )
    audit.show(report, html, json)
