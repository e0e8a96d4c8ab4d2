"""Intervals as they are stored."""

import math

from fairdisco_hub.records.audit import Estimate


def outward(low: float, high: float) -> dict[str, float]:
    """An interval's ends to four decimals, since further digits are the simulation's noise."""
    return {"low": math.floor(low * 1e4) / 1e4, "high": math.ceil(high * 1e4) / 1e4}


def estimate(value: float, low: float, high: float) -> Estimate:
    return Estimate.model_validate({"value": value} | outward(min(low, value), max(high, value)))
