"""The public `audit` and `compare`: read the predictions, measure them, and return a report."""

from collections.abc import Sequence
from typing import Any

from fairdisco_hub.auditing.arrays import as_column, from_arrays
from fairdisco_hub.auditing.comparison import compare_predictions
from fairdisco_hub.auditing.reading import Columns, PredictionsInput
from fairdisco_hub.auditing.runs import read_seeds
from fairdisco_hub.auditing.single import audit_predictions
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.reports.audits.comparison import ComparisonReport
from fairdisco_hub.reports.audits.single import Report


def audit(
    table: PredictionsInput | None = None,
    *,
    labels: Any = None,
    predictions: Any = None,
    groups: Any = None,
    probabilities: Any = None,
    classes: Sequence[Any] | None = None,
    patients: Any = None,
    sources: Any = None,
    ids: Any = None,
    merge_skin_types: bool = False,
    positive: object = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    group_column: str | None = None,
    patient_column: str | None = None,
    id_column: str | None = None,
) -> Report:
    """Say whom a classifier fails, and whether the gap between groups is beyond chance.

    Give either `table` (a DataFrame, a file, a run, or a folder of one seed's folds), with the `*_column`
    names where its headers are unusual, or arrays with one value for each row.

    Args:
        labels, predictions: Classes, as names or numbers. Predictions default to the likeliest class.
        groups: Skin types in any usual spelling, or another attribute. None, "" and -1 are unknown.
        probabilities: [rows, classes], or [rows] for the second of two classes.
        classes: The class of each number and of each column of probabilities. Sorted by default.
        patients: With these, patients are resampled in place of rows.
        sources: Where each image came from, for the page's plot by source.
        ids: For pairing rows when the report is passed to `compare`.
        merge_skin_types: Audit the bands 1-2, 3-4 and 5-6.
        positive: The class for sensitivity and specificity; malignant by default, where there is one.
    """
    arrays = {"labels": labels, "predictions": predictions, "groups": groups}
    arrays |= {"patients": patients, "sources": sources, "ids": ids}
    classes = None if classes is None else as_column("classes", classes)
    if table is None:
        read = from_arrays(arrays, probabilities, classes)
    elif any(values is not None for values in (*arrays.values(), probabilities)):
        raise FairDiscoError(
            "Give a table or arrays, not both. Name a table's columns with label_column= and so on."
        )
    else:
        columns = Columns(label_column, prediction_column, group_column, patient_column, id_column)
        read, *other_seeds = read_seeds(table, columns, classes)
        if other_seeds:
            raise FairDiscoError(
                f"{read.name} holds {len(other_seeds) + 1} runs on each test set; an audit is of one. "
                "Give one run, or use `fairdisco compare`, which counts the spread between seeds."
            )
    return Report(*audit_predictions(read, positive=positive, merge_skin_types=merge_skin_types))


def compare(
    a: PredictionsInput | Report,
    b: PredictionsInput | Report,
    *,
    classes: Sequence[Any] | None = None,
    merge_skin_types: bool = False,
    label_column: str | None = None,
    prediction_column: str | None = None,
    group_column: str | None = None,
    patient_column: str | None = None,
    id_column: str | None = None,
) -> ComparisonReport:
    """Each figure's difference, B minus A, with a 95% interval and a p-value. Rows are paired by id.

    `a` and `b` are each a DataFrame, a file, a run, a report from `audit`, or a folder of runs. A folder's
    folds are pooled, and the spread between its seeds counts toward the intervals. Different test sets
    are refused. The other arguments are as for `audit`.
    """
    columns = Columns(label_column, prediction_column, group_column, patient_column, id_column)
    classes = None if classes is None else as_column("classes", classes)
    sides = [
        [side._coded.read] if isinstance(side, Report) else read_seeds(side, columns, classes)
        for side in (a, b)
    ]
    return ComparisonReport(*compare_predictions(sides[0], sides[1], merge_skin_types=merge_skin_types))
