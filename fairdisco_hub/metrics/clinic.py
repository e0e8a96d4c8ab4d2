"""What a flag, and the lack of one, mean at a clinic's own prevalence."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from fairdisco_hub.metrics.counts import Counts, Rates, divide, recalls, specificities
from fairdisco_hub.metrics.intervals import TAIL, Interval
from fairdisco_hub.metrics.statistics import Statistic, over_all_rows


class PredictiveValues(NamedTuple):
    ppv: Interval | None
    """P(positive | flagged), or None if no row was flagged."""
    npv: Interval | None
    """P(negative | not flagged), or None if every row was flagged."""


def compute_predictive_values(
    sensitivity: float, positives: float, specificity: float, negatives: float, prevalence: float
) -> PredictiveValues:
    """Apply Bayes' rule at a known `prevalence`, with 95% intervals.

    The two rates come from rows worth `positives` and `negatives` independent cases. With p the prevalence,

        PPV = p Se / (p Se + (1 - p) (1 - Sp))        NPV = (1 - p) Sp / ((1 - p) Sp + p (1 - Se))

    Each rises with one ratio of two rates, Se / (1 - Sp) or Sp / (1 - Se). That ratio's interval is made from
    the two exact intervals of Clopper and Pearson (Donner and Zou, 2012), so it holds at rates of 0 and 1,
    where the usual one on the logit scale has no width or no value.
    """
    if not 0 < prevalence < 1 or not (positives > 0 and negatives > 0):
        raise ValueError("Predictive values need a prevalence between 0 and 1, and cases of both classes.")
    found, missed = bound_rate(sensitivity, positives), bound_rate(1 - sensitivity, positives)
    cleared, alarmed = bound_rate(specificity, negatives), bound_rate(1 - specificity, negatives)
    odds = prevalence / (1 - prevalence)
    return PredictiveValues(_apply_bayes(found, alarmed, odds), _apply_bayes(cleared, missed, 1 / odds))


def define_predictive_value(name: str, positive: int, prevalence: float) -> Statistic:
    """Define "ppv" or "npv" as a statistic of the counts, for the paired test between two models."""

    def read_rates(counts: Counts) -> Rates:
        pairs = zip(recalls(counts), specificities(counts), strict=True)
        return Rates(*(np.stack([part[..., positive, :] for part in pair], axis=-2) for pair in pairs))

    def apply_bayes(rates: np.ndarray) -> np.ndarray:
        found, cleared = prevalence * rates[..., 0, 0], (1 - prevalence) * rates[..., 1, 0]
        if name == "ppv":
            return divide(found, found + (1 - prevalence) * (1 - rates[..., 1, 0]))
        return divide(cleared, cleared + prevalence * (1 - rates[..., 0, 0]))

    return over_all_rows(read_rates, apply_bayes)


def bound_rate(rate: float, cases: float) -> Interval:
    """Return Clopper and Pearson's 95% interval for a rate among rows worth this many independent cases."""
    hits, misses = rate * cases, (1 - rate) * cases
    low = betaincinv(hits, misses + 1, TAIL) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if misses > 0 else 1
    return Interval(float(rate), float(low), float(high))


def _apply_bayes(right: Interval, wrong: Interval, odds: float) -> Interval | None:
    """Return the chance that an answer is right, from how often it is given rightly and wrongly."""
    if right.value == wrong.value == 0:
        return None
    value = odds * right.value / (odds * right.value + wrong.value)
    lowest_odds = odds * _bound_ratio_below(right, wrong)
    high = odds / (odds + _bound_ratio_below(wrong, right))
    return Interval(value, min(lowest_odds / (1 + lowest_odds), value), max(high, value))


def _bound_ratio_below(top: Interval, bottom: Interval) -> float:
    """Solve top - R bottom = sqrt((top - its low)^2 + R^2 (its high - bottom)^2) for the ratio R."""
    if top.low == 0:
        return 0.0
    constant = top.low * (2 * top.value - top.low)
    square = bottom.high * (2 * bottom.value - bottom.high)
    product = top.value * bottom.value
    return constant / (product + math.sqrt(max(product**2 - square * constant, 0)))
