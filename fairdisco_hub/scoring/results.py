"""The one writer of a test split's results, for training and benchmarks alike."""

from pathlib import Path
from typing import Any

import numpy as np

from fairdisco_hub.auditing.audit import audit_scored
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.predictions.own_table import write_predictions
from fairdisco_hub.predictions.predictions import MELANOMA_PROBABILITY
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.outcomes import write_outcomes


def write_test_results(
    record_path: Path,
    predictions_path: Path,
    prepared: Prepared,
    probabilities: np.ndarray,
    classes: list[str],
    *,
    positive: str | None = None,
    threshold: float | None = None,
    melanoma_threshold: float | None = None,
    keep_columns: bool = False,
    melanoma: np.ndarray | None = None,
) -> Audit:
    """Store the predictions and outcomes of the test rows, and return their audit for the record.

    An earlier record is removed first, and the caller writes the new one last. So a kill leaves no record
    beside other outcomes.
    """
    tested = (prepared.rows["split"] == "test").to_numpy()
    rows = prepared.rows[tested].assign(**{} if melanoma is None else {MELANOMA_PROBABILITY: melanoma})
    stated: dict[str, Any] = {
        "positive": positive,
        "threshold": threshold,
        "melanoma_threshold": melanoma_threshold,
    }
    stated |= prepared.info.model_dump(include={"attribute", "scale", "group_names"})
    audit, predictions = audit_scored(rows, probabilities, classes, **stated)
    record_path.unlink(missing_ok=True)
    extra = prepared.table[tested] if keep_columns else None
    write_predictions(predictions_path, rows, probabilities, classes, extra=extra, **stated)
    scores = probabilities[:, classes.index(audit.positive)] if audit.positive in classes else None
    write_outcomes(record_path, rows, predictions, classes, prepared.groups, scores)
    return audit
