"""The audit of one model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.arrays import from_arrays
from fairdisco_hub.auditing.coded import Coded, encode, merged_skin_types, positive_class
from fairdisco_hub.auditing.estimates import measure
from fairdisco_hub.auditing.findings import findings
from fairdisco_hub.auditing.predictions import Predictions, decided
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.tables import ScaleName


def audit_predictions(
    read: Predictions, *, positive: object = None, merge_skin_types: bool = False
) -> tuple[Audit, Coded]:
    coded = encode(merged_skin_types(read) if merge_skin_types else read)
    figures = measure(coded, positive_class(coded.classes, positive))
    figures.findings = findings(figures, coded)
    return figures, coded


def audit_scored(
    rows: pd.DataFrame,
    probabilities: np.ndarray,
    classes: list[str],
    *,
    attribute: str | None = None,
    scale: ScaleName | None = None,
    group_names: Mapping[str, str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
) -> tuple[Audit, list[str]]:
    """The audit and the predicted classes of a dataset's rows, from their probabilities [rows, classes]."""
    predictions = list(decided(probabilities, classes, positive, threshold))
    arrays = {"labels": rows["label"], "predictions": predictions, "groups": rows["group"]}
    arrays |= {"patients": rows.get("patient"), "sources": rows.get("source")}
    read = from_arrays(arrays, probabilities, classes)
    read = replace(
        read, attribute=attribute or read.attribute, scale=scale or read.scale, threshold=threshold
    )
    return audit_predictions(replace(read, group_names=dict(group_names or {})), positive=positive)[
        0
    ], predictions
