"""Paired differences between entries, B minus A with 95% intervals, from the committed records alone.

    python benchmark/studies/answers.py "base, frozen DINOv2-S" "fairdisco, frozen DINOv2-S" [MORE B ...]

There is a row for each board that has both. The intervals are those of `fairdisco compare`, with skin types
in three bands. The probes' are Student's t over the folds, each averaged over its seeds.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import ttest_rel

from fairdisco_hub.metrics.figures import FIGURES
from fairdisco_hub.metrics.intervals import Measured, difference
from fairdisco_hub.records.pooling import pooled
from fairdisco_hub.reports.boards.boards import read_boards
from fairdisco_hub.reports.boards.entries import Entry
from fairdisco_hub.reports.boards.ranking import resample_in_bands

COUNTED = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "worst_group_balanced_accuracy": "Worst band",
    "eom": "EOM over bands",
}
PROBES = {"linear": "Linear probe", "nonlinear": "Non-linear probe"}


def shown(value: float, low: float, high: float) -> str:
    text = f"{value:+.3f} ({low:+.3f}, {high:+.3f})"
    return text if low <= 0 <= high else f"**{text}**"


def counted_differences(a: Entry, b: Entry) -> list[str]:
    runs = [pooled(folds) for folds in a.repeats + b.repeats]
    drawn = resample_in_bands(runs, skin_types=a.audit.attribute == "skin type")
    sides = drawn[: len(a.repeats)], drawn[len(a.repeats) :]
    return [shown(*difference(*(Measured(FIGURES[name], side) for side in sides))[:3]) for name in COUNTED]


def probe_difference(a: Entry, b: Entry, kind: str) -> str:
    if len(a.repeats[0]) == 1:
        return ""
    first, second = (
        np.mean([[getattr(run.record.probe, kind) for run in folds] for folds in entry.repeats], axis=0)
        for entry in (a, b)
    )
    return shown((second - first).mean(), *ttest_rel(second, first).confidence_interval())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("a")
    parser.add_argument("b", nargs="+")
    parser.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "results")
    arguments = parser.parse_args()
    print("", "Board", "B", *COUNTED.values(), *PROBES.values(), "", sep=" | ")
    for board in read_boards(arguments.results):
        entries = {entry.name: entry for entry in board.entries}
        for name in (name for name in arguments.b if name in entries and arguments.a in entries):
            a, b = entries[arguments.a], entries[name]
            probes = [probe_difference(a, b, kind) for kind in PROBES]
            print("", board.title, name, *counted_differences(a, b), *probes, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
