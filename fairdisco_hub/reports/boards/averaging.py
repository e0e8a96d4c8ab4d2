"""The mean of an experiment's repeats, taken over stored forms."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, TypeVar

from pydantic import BaseModel

Stored = TypeVar("Stored", bound=BaseModel)

# In these, a key is a class, a group or a metric, and one that a repeat lacks has no mean.
_BY_NAME = ("recall", "precision", "support", "metrics", "groups", "left_out")


def mean_of(repeats: Sequence[Stored]) -> Stored:
    """The mean of each figure and each end of its interval. A count is rounded; a p-value is the largest."""
    return type(repeats[0]).model_validate(_mean([each.model_dump() for each in repeats]))


def _mean(items: list[Any], name: str = "") -> Any:
    """Average like-shaped JSON, leaf by leaf. A figure that one item lacks is undefined in the mean."""
    present = [item for item in items if item is not None]
    if present and isinstance(present[0], str | list):
        return present[0]
    if len(present) < len(items):
        return None
    if isinstance(items[0], dict):
        keys = dict.fromkeys(key for item in items for key in item)
        keys = {key: None for key in keys if name not in _BY_NAME or all(key in item for item in items)}
        return {key: _mean([item.get(key) for item in items], key) for key in keys}
    if isinstance(items[0], float):
        return max(items) if name.endswith("p_value") else fmean(items)
    return round(fmean(items))
