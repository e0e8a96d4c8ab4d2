"""A dataset's rows as the integer codes that a method sees."""

import numpy as np
import pandas as pd

from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models.classifier import FairDisCo


def row_codes(prepared: Prepared, model: FairDisCo, *, with_conditions: bool) -> np.ndarray:
    """[4, rows]: label, group, dataset and finer diagnosis. The group and the diagnosis may be -1."""
    rows = prepared.rows
    datasets = pd.factorize(rows["dataset"], sort=True)[0] if "dataset" in rows else np.zeros(len(rows), int)
    return np.stack(
        [
            pd.Index(model.label_names).get_indexer(rows["label"]),
            pd.Index(model.group_names).get_indexer(rows["group"]),
            datasets,
            _conditions(rows) if with_conditions else np.full(len(rows), -1),
        ]
    )


def _conditions(rows: pd.DataFrame) -> np.ndarray:
    finer = rows["condition"].where((rows["condition"] != rows["label"]) & (rows["split"] == "train"))
    codes, names = pd.factorize(finer.mask(finer == ""), sort=True)
    if len(names) < 2:
        raise FairDiscoError(
            "condition_weight needs a finer diagnosis than the classes, and this data has none. "
            "Leave it out, or train on coarser classes with --classes 3 or --class-map."
        )
    return codes
