"""The audit of one model."""

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.arrays import from_arrays
from fairdisco_hub.auditing.coded import Coded, encode, merged_skin_types, positive_class
from fairdisco_hub.auditing.estimates import measure
from fairdisco_hub.auditing.findings import findings
from fairdisco_hub.auditing.reading import Predictions
from fairdisco_hub.metrics.decisions import decide
from fairdisco_hub.records.audit import Audit


def audit_predictions(
    read: Predictions, *, positive: object = None, merge_skin_types: bool = False
) -> tuple[Audit, Coded]:
    coded = encode(merged_skin_types(read) if merge_skin_types else read)
    figures = measure(coded, positive_class(coded.classes, positive))
    figures.findings = findings(figures, coded)
    return figures, coded


def audit_scored(
    rows: pd.DataFrame, probabilities: np.ndarray, classes: list[str]
) -> tuple[Audit, list[str]]:
    """The audit and the predicted classes of a dataset's rows, from their probabilities [rows, classes]."""
    predictions = [classes[code] for code in decide(probabilities)]
    arrays = {"labels": rows["label"], "predictions": predictions, "groups": rows["group"]}
    arrays |= {"patients": rows.get("patient"), "sources": rows.get("source")}
    return audit_predictions(from_arrays(arrays, probabilities, classes))[0], predictions
