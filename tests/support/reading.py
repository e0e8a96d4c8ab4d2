"""A small table of two classes, and the reading of a table without the cost of measuring it."""

import numpy as np
import pandas as pd

from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_runs import read_seeds

_RANDOM = np.random.default_rng(7)
TRUTH = _RANDOM.permutation(np.arange(30) % 2)
SCORE = 0.05 + 0.25 * TRUTH + 0.65 * _RANDOM.random(30)
BINARY = pd.DataFrame({"y_true": TRUTH, "y_pred": (SCORE >= 0.5) * 1, "fst": _RANDOM.choice([2, 5], 30)})


def read(table, **said):
    (found,) = read_seeds(table, TableOptions(**said))
    return found


def notes(found):
    return " ".join(found.notes)


def as_frame(found):
    """The rows by name, where they are held in codes."""
    classes, groups = np.array(found.classes, object), np.array([*found.groups, None], object)
    named = {
        "label": classes[found.label],
        "prediction": classes[found.prediction],
        "group": groups[found.group],
    }
    return pd.DataFrame(named | dict(found.columns))
