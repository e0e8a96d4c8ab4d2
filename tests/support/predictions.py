"""Tables of predictions whose figures are known."""

import numpy as np
import pandas as pd

CLASSES = ["benign", "malignant", "non-neoplastic"]


def from_cells(cells):
    """Rows from {(group, label, prediction): count}."""
    rows = [cell for cell, count in cells.items() for _ in range(count)]
    table = pd.DataFrame(rows, columns=["group", "label", "prediction"])
    return table.assign(id=[f"{row:04d}" for row in range(len(table))])


def by_hand():
    """Accuracy 14/20 and 12/20; recalls 0.8 and 0.6 in type 1, 0.75 and 0 in type 6."""
    return from_cells(
        {
            ("1", "benign", "benign"): 8,
            ("1", "benign", "malignant"): 2,
            ("1", "malignant", "malignant"): 6,
            ("1", "malignant", "benign"): 4,
            ("6", "benign", "benign"): 12,
            ("6", "benign", "malignant"): 4,
            ("6", "malignant", "benign"): 4,
        }
    )


def simulated(rows=600, skill=(2.0, 2.0, 2.0), seed=0, classes=CLASSES):
    """One test set for every seed, with a model whose skill in each of the types 1, 3 and 6 is given."""
    shared = np.random.default_rng(100)
    labels, groups = shared.integers(len(classes), size=rows), shared.integers(3, size=rows)
    logits = np.random.default_rng(seed).standard_normal((rows, len(classes)))
    logits[np.arange(rows), labels] += np.array(skill)[groups]
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return pd.DataFrame(
        {
            "id": [f"img{row}" for row in range(rows)],
            "label": np.array(classes)[labels],
            "group": np.array(["1", "3", "6"])[groups],
            "prediction": np.array(classes)[chances.argmax(axis=1)],
        }
        | {f"prob_{name}": chances[:, code] for code, name in enumerate(classes)}
    )


def values(report):
    return {name: figure.value for name, figure in report.audit.metrics.items()}


def counted(groups):
    """Rows from {group: (missed, malignant cases, false alarms, benign cases)}."""
    cells = {}
    for name, (missed, positives, alarms, negatives) in groups.items():
        cells |= {
            (name, "malignant", "benign"): missed,
            (name, "malignant", "malignant"): positives - missed,
            (name, "benign", "malignant"): alarms,
            (name, "benign", "benign"): negatives - alarms,
        }
    return from_cells(cells)
