"""Stored outcomes as the codes that an audit measures."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.predictions import Predictions, Ranking
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.outcomes import Outcomes
from fairdisco_hub.tables.scales import scale_named


def coded_outcomes(outcomes: Outcomes, data: DataInfo) -> Coded:
    coded = _coded(outcomes, None)
    return replace(
        coded, read=replace(coded.read, attribute=data.attribute, scale=scale_named(data.scale).name)
    )


def one_against_rest(outcomes: Outcomes, positive: str) -> Coded:
    """Two classes, of which `positive` is the second, with its score where the outcomes hold one."""
    is_positive = (np.array(outcomes.classes) == positive).astype(np.int64)
    both = replace(
        outcomes,
        classes=[f"not {positive}", positive],
        label=is_positive[outcomes.label],
        prediction=is_positive[outcomes.prediction],
    )
    return _coded(both, outcomes.score)


def _coded(outcomes: Outcomes, score: np.ndarray | None) -> Coded:
    probabilities = None if score is None else np.column_stack([1 - score, score])
    classes, groups = np.array(outcomes.classes), np.array([*outcomes.groups, None])
    rows = {"label": classes[outcomes.label], "prediction": classes[outcomes.prediction]}
    read = Predictions(
        name="the outcomes",
        attribute="group",
        classes=outcomes.classes,
        rows=pd.DataFrame(rows | {"group": groups[outcomes.group]}),
        probabilities=probabilities,
        ranking=None if score is None else Ranking(np.column_stack([-score, score]), "one score"),
        why_no_probabilities="the outcomes hold no scores",
        scale="categories",
    )
    return Coded(
        read,
        outcomes.classes,
        outcomes.groups,
        label=outcomes.label,
        prediction=outcomes.prediction,
        group=outcomes.group,
        # Pooling leaves gaps in the codes, and an audit counts patients by the largest.
        patient=None if outcomes.patient is None else np.unique(outcomes.patient, return_inverse=True)[1],
        probabilities=probabilities,
        confidence=None,
    )
