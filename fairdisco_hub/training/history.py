"""What each epoch did: its figures, its log line, history.csv and its plot."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch.nn import functional

from fairdisco_hub.files import write_file
from fairdisco_hub.methods.base import Batch
from fairdisco_hub.metrics.counts import tally
from fairdisco_hub.metrics.decisions import decide
from fairdisco_hub.metrics.figures import FIGURES, why_undefined
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.runs import WATCHED, history_figure

Row = dict[str, Any]


def held_out_figures(split: str, scored: Batch, groups: np.ndarray, classes: list[str]) -> Row:
    """`groups` are the rows' positions among the dataset's groups, of which the model may know only some."""
    predictions = decide(scored.logits.numpy())
    counts = tally(scored.labels.numpy(), predictions, groups, (int(groups.max(initial=0)) + 1, len(classes)))
    row: Row = {f"{split}_loss": functional.cross_entropy(scored.logits, scored.labels).item()}
    for name in WATCHED:
        figure = FIGURES[name]
        row[f"{split}_{name}"] = None if why_undefined(figure, counts, classes) else float(figure(counts))
    return row


def epoch_line(row: Row, epochs: int) -> str:
    terms = ", ".join(f"{name[5:]} {value:.3f}" for name, value in row.items() if name.startswith("loss_"))
    parts = [f"Epoch {row['epoch']}/{epochs}: loss {row['loss']:.3f} ({terms})"]
    for split in ("validation", "test"):
        if f"{split}_eom" in row:
            accuracy, balanced, eom = (
                fraction(row[f"{split}_{name}"]) for name in ("accuracy", "balanced_accuracy", "eom")
            )
            parts.append(f"{split} accuracy {accuracy}, balanced {balanced}, EOM {eom}")
    return "; ".join([*parts, f"{row['images_per_second']:,.0f} images/s"])


def write_history(out: Path, history: list[Row]) -> None:
    write_file(out / "history.csv", pd.DataFrame(history).to_csv(index=False))


def plot_history(out: Path, history: list[Row], kept_epoch: int) -> None:
    write_file(out / "history.png", history_figure(pd.DataFrame(history).set_index("epoch"), kept_epoch)[1])
