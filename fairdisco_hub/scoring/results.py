"""The one writer of a test split's results, for training and benchmarks alike."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.audit import audit_scored
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.predictions.own_table import write_predictions
from fairdisco_hub.predictions.predictions import MELANOMA_PROBABILITY, choose_positive
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.outcomes import NO_ANSWER, write_outcomes
from fairdisco_hub.scoring.checkpoint import Checkpoint
from fairdisco_hub.scoring.inference import Scored
from fairdisco_hub.scoring.labels import Matching


def gather_probabilities(
    checkpoint: Checkpoint, matching: Matching, scored: Scored, labels: pd.Series, positive: str | None
) -> np.ndarray:
    """Give [rows, the data's classes], with no row left blank."""
    probabilities = matching.merge(scored.probabilities, sigmoid=checkpoint.sigmoid)
    return score_blanks_as_wrong(probabilities, labels, matching.classes, positive)


def score_blanks_as_wrong(
    probabilities: np.ndarray, labels: pd.Series, classes: list[str], positive: str | None
) -> np.ndarray:
    """Make each row of NaN sure of a wrong class, which is the positive one unless that is the true one.

    A positive case then ranks below every other row, and any other case above. So no figure gains from
    declining the hard rows, and nothing that reads the result needs to know of them.
    """
    true = pd.Index(classes).get_indexer(labels)
    wrong = (true + 1) % len(classes)
    if sought := choose_positive(classes, positive):
        wrong[true != classes.index(sought)] = classes.index(sought)
    blank = np.isnan(probabilities).any(axis=1, keepdims=True)
    return np.where(blank, wrong[:, None] == np.arange(len(classes)), probabilities)


def add_answers(
    rows: pd.DataFrame, melanoma: np.ndarray | None, unanswered: np.ndarray | None
) -> pd.DataFrame:
    """Add the columns that only some models have."""
    columns = {
        MELANOMA_PROBABILITY: melanoma,
        NO_ANSWER: None if unanswered is None else unanswered.astype(int),
    }
    return rows.assign(**{name: column for name, column in columns.items() if column is not None})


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
    unanswered: np.ndarray | None = None,
) -> Audit:
    """Store the predictions and outcomes of the test rows, and return their audit for the record.

    An earlier record is removed first, and the caller writes the new one last. So a kill leaves no record
    beside other outcomes.
    """
    tested = (prepared.rows["split"] == "test").to_numpy()
    rows = add_answers(prepared.rows[tested], melanoma, unanswered)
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
