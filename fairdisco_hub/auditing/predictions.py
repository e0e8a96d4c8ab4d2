"""Writing a run's predictions.csv."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairdisco_hub.files import whole_file
from fairdisco_hub.metrics.decisions import decide

PROBABILITY_PREFIX = "prob_"


def write_predictions(
    path: Path, rows: pd.DataFrame, probabilities: np.ndarray, classes: Sequence[str]
) -> None:
    """`rows` has id, label, group and perhaps patient and source; `probabilities` is [rows, classes]."""
    rows = rows.reset_index(drop=True).assign(prediction=np.array(classes)[decide(probabilities)])
    # A leading quote keeps a spreadsheet from running text as a formula. The table reader takes it off.
    text = rows.filter(["id", "label", "group", "prediction", "patient", "source"]).astype("string")
    text = text.replace(r"^('*[=+\-@])", r"'\1", regex=True)
    # Every digit is kept: rounding would tie confident rows and change the AUC.
    numbers = pd.DataFrame(probabilities, columns=[PROBABILITY_PREFIX + name for name in classes])
    table = pd.concat([text.iloc[:, :4], numbers, text.iloc[:, 4:]], axis="columns")
    with whole_file(path) as scratch:
        table.to_csv(scratch, index=False, lineterminator="\n")
