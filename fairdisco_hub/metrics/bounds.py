"""The intervals of one model's figures, held to the limits that they set for each other."""

from collections.abc import Iterable

import numpy as np

from fairdisco_hub.metrics.counts import Counts
from fairdisco_hub.metrics.figures import FIGURES
from fairdisco_hub.metrics.intervals import Interval, Measured
from fairdisco_hub.metrics.resampling import Resampled

_NO_HIGHER_THAN = {"worst_group_accuracy": "accuracy", "worst_group_balanced_accuracy": "balanced_accuracy"}


def intervals_of(names: Iterable[str], model: Resampled, between: Resampled) -> dict[str, Interval]:
    """`between` is the same model with only the groups that are compared; often it is `model` itself."""
    found = {
        name: Measured(FIGURES[name], [model if FIGURES[name].kind == "mean" else between]).interval
        for name in names
    }
    for worst, name in _NO_HIGHER_THAN.items():
        if worst not in found:
            continue
        # Rows of no group say nothing of how well the groups can do.
        if name in found and not between.counts.actual[-1].any():
            whole = found[name]
        else:
            whole = Measured(FIGURES[name], [_grouped_rows(between)]).interval
        # Where class mixes differ, every group's balanced accuracy can truly exceed that of the whole.
        if found[worst].value <= whole.value + 1e-9:
            found[worst] = found[worst]._replace(high=min(found[worst].high, whole.high))
    return found


def _grouped_rows(model: Resampled) -> Resampled:
    grouped = (np.arange(len(model.counts.actual)) < len(model.counts.actual) - 1)[:, None]
    counts, draws = (Counts(*(part * grouped for part in parts)) for parts in (model.counts, model.draws))
    return Resampled(counts, draws, model.clustered)
