"""The audit of one model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.coded import Coded, encode, merged_skin_types
from fairdisco_hub.auditing.columns import Asked
from fairdisco_hub.auditing.estimates import measure
from fairdisco_hub.auditing.findings import findings
from fairdisco_hub.auditing.predictions import SCALE, Predictions, positive_class, predictions_table
from fairdisco_hub.auditing.reading import read_predictions
from fairdisco_hub.records.audit import Audit


def audit_predictions(
    read: Predictions,
    *,
    merge_skin_types: bool = False,
    min_group_size: int | None = None,
    detect_gap: float | None = None,
) -> tuple[Audit, Coded]:
    coded = encode(merged_skin_types(read) if merge_skin_types else read)
    positive = positive_class(coded.classes, read.positive)
    figures = measure(coded, positive, min_group_size=min_group_size, detect_gap=detect_gap)
    figures.findings = findings(figures, coded)
    return figures, coded


def audit_scored(
    rows: pd.DataFrame,
    probabilities: np.ndarray,
    classes: list[str],
    *,
    attribute: str | None = None,
    scale: str | None = None,
    group_names: Mapping[str, str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
) -> tuple[Audit, list[str]]:
    """The audit and the predicted classes of a dataset's rows, from their probabilities [rows, classes]."""
    table = predictions_table(
        rows.drop(columns="id", errors="ignore"),
        probabilities,
        classes,
        attribute=attribute,
        scale=scale,
        group_names=group_names,
        positive=positive,
        threshold=threshold,
    )
    (read,) = read_predictions(table.assign(**{SCALE: scale or ""}), Asked(classes=classes))
    return audit_predictions(read)[0], table["prediction"].tolist()
