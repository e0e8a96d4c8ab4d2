"""Every metric that an audit or a comparison gives. A new one is a function and a row of `METRICS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol, cast

import numpy as np

from fairdisco_hub.metrics import counts, scores
from fairdisco_hub.metrics.opportunity import OPPORTUNITY_STATISTICS, between_sets, choose_sets
from fairdisco_hub.metrics.scores import Scored
from fairdisco_hub.metrics.statistics import (
    Statistic,
    average_f1,
    average_ratios,
    find_largest_gap,
    find_lowest_mean,
    of_class,
    over_all_rows,
)
from fairdisco_hub.metrics.worst_case import FEWEST_CASES


class Rows(Protocol):
    """What a metric may read. `Predictions` has all of it, and says what each part is."""

    @property
    def label(self) -> np.ndarray: ...
    @property
    def correct(self) -> np.ndarray: ...
    @property
    def classes(self) -> list[str]: ...
    @property
    def groups(self) -> list[str]: ...
    @property
    def scale(self) -> str: ...
    @property
    def positive_code(self) -> int: ...
    @property
    def ranking(self) -> np.ndarray | None: ...
    @property
    def positive_score(self) -> np.ndarray | None: ...
    @property
    def confidence(self) -> np.ndarray | None: ...
    @property
    def why_no_probabilities(self) -> str: ...


@dataclass(frozen=True)
class Metric:
    title: str
    meaning: str
    """A sentence or two for a reader who has not met it."""
    better: Literal["higher", "lower", "neither"]
    function: Statistic | Callable[[Rows], Statistic | Scored | str] | str
    """A statistic of the counts, or a function of the rows. Text is the reason that there is no value.

    Text alone stands for a metric that `auditing` estimates in its own way, and is said where it cannot.
    """
    needs_positive: bool = False
    """Whether it is of the positive class, and so left out where there is none."""
    needs_prevalence: bool = False
    """Whether it has a value only at a prevalence that the user gives."""

    def apply(self, rows: Rows) -> Statistic | Scored | str:
        return self.function if isinstance(self.function, Statistic | str) else self.function(rows)

    def define(self, rows: Rows) -> Statistic:
        """Apply a metric that is known to be a statistic of the counts."""
        return cast(Statistic, self.apply(rows))


def _define_sensitivity(rows: Rows) -> Statistic:
    return over_all_rows(of_class(rows.positive_code, counts.recalls))


def _define_specificity(rows: Rows) -> Statistic:
    return over_all_rows(of_class(rows.positive_code, counts.specificities))


def _define_sensitivity_gap(rows: Rows) -> Statistic:
    return Statistic(of_class(rows.positive_code, counts.recalls), find_largest_gap, "gap")


def _define_opportunity(name: str, rows: Rows) -> Statistic | str:
    sets = choose_sets(rows.groups, rows.scale)
    return sets if isinstance(sets, str) else between_sets(OPPORTUNITY_STATISTICS[name], *sets)


def score_positive_auc(rows: Rows, picked: np.ndarray | slice = slice(None)) -> scores.Area | str:
    if rows.positive_score is None:
        return rows.why_no_probabilities
    is_positive = rows.label[picked] == rows.positive_code
    if is_positive.all() or not is_positive.any():
        return f"{'every' if is_positive.any() else 'no'} row is {rows.classes[rows.positive_code]!r}"
    return scores.score_class_auc(is_positive, rows.positive_score[picked])


def _score_macro_auc(rows: Rows) -> Scored | str:
    if rows.ranking is None:
        return rows.why_no_probabilities
    if not np.ptp(rows.label):
        return "every row has the same true class"
    return scores.score_macro_auc(rows.label, rows.ranking)


def _score_calibration(rows: Rows) -> Scored | str:
    if rows.confidence is None:
        return rows.why_no_probabilities
    return scores.score_calibration(rows.correct, rows.confidence)


_ACCURACY, _BALANCED_ACCURACY = over_all_rows(counts.accuracies), over_all_rows(counts.recalls)
_NO_PREVALENCE = "it depends on how common the cases are at your clinic, which --prevalence gives"

METRICS: dict[str, Metric] = {
    "sensitivity": Metric(
        "Sensitivity",
        "The share of positive cases that the model finds.",
        "higher",
        _define_sensitivity,
        needs_positive=True,
    ),
    "specificity": Metric(
        "Specificity",
        "The share of the other cases that it does not flag.",
        "higher",
        _define_specificity,
        needs_positive=True,
    ),
    "sensitivity_gap": Metric(
        "Sensitivity gap",
        "The highest group's sensitivity less the lowest's. 0 is equal.",
        "lower",
        _define_sensitivity_gap,
        needs_positive=True,
    ),
    "positive_auc": Metric(
        "AUC of the positive class",
        "How well the score ranks positive cases above others, at any threshold. 0.5 is a guess.",
        "higher",
        score_positive_auc,
        needs_positive=True,
    ),
    "worst_case_auc": Metric(
        "Worst-case AUC",
        "The lowest AUC of one band's or one diagnosis's positive cases against all others. 0.5 is a guess.",
        "higher",
        f"it needs a band or a diagnosis with {FEWEST_CASES} positive cases, and a case that is not positive",
        needs_positive=True,
    ),
    "ppv": Metric(
        "PPV",
        "How often a flag is right, at the prevalence that was given.",
        "higher",
        _NO_PREVALENCE,
        needs_positive=True,
        needs_prevalence=True,
    ),
    "npv": Metric(
        "NPV",
        "How often the lack of a flag is right, at the prevalence that was given.",
        "higher",
        _NO_PREVALENCE,
        needs_positive=True,
        needs_prevalence=True,
    ),
    "accuracy": Metric("Accuracy", "The share of rows given the right class.", "higher", _ACCURACY),
    "balanced_accuracy": Metric(
        "Balanced accuracy", "The same, with every class counting equally.", "higher", _BALANCED_ACCURACY
    ),
    "macro_f1": Metric(
        "Macro F1",
        "Recall and precision in one figure, with every class counting equally.",
        "higher",
        over_all_rows(counts.overlaps, average_f1),
    ),
    "worst_group_accuracy": Metric(
        "Worst-group accuracy",
        "The lowest accuracy of any group.",
        "higher",
        Statistic(counts.accuracies, find_lowest_mean, "worst", ceiling=_ACCURACY),
    ),
    "worst_group_balanced_accuracy": Metric(
        "Worst-group balanced accuracy",
        "The lowest balanced accuracy of any group.",
        "higher",
        Statistic(counts.recalls, find_lowest_mean, "worst", ceiling=_BALANCED_ACCURACY),
    ),
    "equalized_odds_gap": Metric(
        "Equalised-odds gap",
        "The widest gap between groups in any class's misses or false alarms. 0 is equal.",
        "lower",
        Statistic(counts.odds, find_largest_gap, "gap"),
    ),
    "eopp0": Metric(
        "Eopp0",
        "The gap in true-negative rate between types 1-3 and 4-6, averaged over classes. 0 is equal.",
        "lower",
        partial(_define_opportunity, "eopp0"),
    ),
    "eopp1": Metric(
        "Eopp1",
        "The gap in true-positive rate between types 1-3 and 4-6, averaged over classes. 0 is equal.",
        "lower",
        partial(_define_opportunity, "eopp1"),
    ),
    "eodd": Metric(
        "Eodd",
        "The mean of the gaps in true and false positive rate between types 1-3 and 4-6. 0 is equal.",
        "lower",
        partial(_define_opportunity, "eodd"),
    ),
    "pqd": Metric(
        "PQD",
        "The lowest group's accuracy over the highest's. 1 is equal.",
        "higher",
        Statistic(counts.accuracies, average_ratios, "ratio"),
    ),
    "dpm": Metric(
        "DPM",
        "How evenly each class is predicted across groups, right or wrong. Higher is not always better.",
        "neither",
        Statistic(counts.prediction_rates, average_ratios, "ratio"),
    ),
    "eom": Metric(
        "EOM",
        "The lowest group's recall over the highest's, averaged over classes. 1 is equal.",
        "higher",
        Statistic(counts.recalls, average_ratios, "ratio"),
    ),
    "auc": Metric(
        "Macro AUC",
        "How well the scores rank each class above the rest, averaged over classes. 0.5 is a guess.",
        "higher",
        _score_macro_auc,
    ),
    "calibration_error": Metric(
        "Calibration error",
        "How far the model's confidence is from how often it is right. 0 is best.",
        "lower",
        _score_calibration,
    ),
}
"""In the order in which they are shown. A stored audit may lack some, and hold others."""

RATIOS = ("pqd", "dpm", "eom")
"""The paper's three, which are tested together against chance."""


def list_statistics() -> dict[str, Statistic]:
    """List the metrics that a table of counts alone gives."""
    return {name: one.function for name, one in METRICS.items() if isinstance(one.function, Statistic)}
