"""Figures by band, and paired differences B minus A, with 95% intervals, from the committed records alone.

    python benchmark/studies/answers.py "base, frozen DINOv2-S" "adjusted, frozen DINOv2-S" [MORE B ...]

There are tables for each board that has A; `--board` keeps those whose title holds some text. An entry's
own figures are the board's: means over its seeds. The gap and all differences also count the spread between
seeds, and are bold where the interval leaves out 0. Those in sensitivity and specificity come from a paired
bootstrap, and the others are as in `fairdisco compare`. The probes' are Student's t over the folds.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import ttest_rel

from fairdisco_hub.auditing.boards import Board, boards_of
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.auditing.ranking import resample_together
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics.intervals import Measured, difference, difference_from_errors
from fairdisco_hub.metrics.registry import FIGURES
from fairdisco_hub.metrics.resampling import Resampled
from fairdisco_hub.metrics.scores import Scored, auc, score_difference
from fairdisco_hub.records.runs import read_runs
from fairdisco_hub.reports.table import TitledTable, markdown_table, with_span

COUNTED = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "worst_group_balanced_accuracy": "Worst band",
    "eom": "EOM over bands",
}
PROBES = {"linear": "Linear probe", "nonlinear": "Non-linear probe"}
RATES = {"sensitivity": table.recalls, "specificity": table.specificities}


def shown(value: float, low: float, high: float) -> str:
    text = f"{value:+.3f} ({low:+.3f}, {high:+.3f})"
    return text if low <= 0 <= high else f"**{text}**"


def resampled(board: Board, *entries: Entry) -> list[list[Resampled]]:
    """Each entry's seeds, all on the same resamples."""
    drawn = iter(resample_together([board.banding.merged(seed) for one in entries for seed in one.outcomes]))
    return [[next(drawn) for _ in entry.repeats] for entry in entries]


def rates(board: Board, figure: str, counts: table.Counts) -> np.ndarray:
    """[..., overall, each band, and the first band less the last]"""
    code = board.entries[0].outcomes[0].classes.index(board.positive)
    whole, bands = (RATES[figure](part).values[..., code, :] for part in (table.overall(counts), counts))
    return np.concatenate([whole, bands, bands[..., :1] - bands[..., -1:]], axis=-1)


def changes(board: Board, figure: str, a: list[Resampled], b: list[Resampled]) -> list[str]:
    """B less A in each of `rates`. With no A, B's own."""

    def side(seeds: list[Resampled]) -> tuple[np.ndarray, np.ndarray]:
        values = np.array([rates(board, figure, seed.counts) for seed in seeds])
        drawn = np.mean([rates(board, figure, seed.draws) for seed in seeds], axis=0)
        return values, np.nan_to_num(drawn - values.mean(axis=0))

    after, errors = side(b)
    before, shared = side(a) if a else (np.zeros_like(after[:1]), 0)
    return [
        shown(*difference_from_errors(first, second, error[None])[:3]) if np.isfinite(second).all() else "n/a"
        for first, second, error in zip(before.T, after.T, (errors - shared).T, strict=True)
    ]


def probe_difference(a: Entry, b: Entry, kind: str) -> str:
    if len(a.repeats[0]) == 1 or not all(entry.probe and getattr(entry.probe, kind) for entry in (a, b)):
        return ""
    first, second = (
        np.mean([[getattr(run.record.probe, kind) for run in folds] for folds in entry.repeats], axis=0)
        for entry in (a, b)
    )
    return shown((second - first).mean(), *ttest_rel(second, first).confidence_interval())


def auc_change(board: Board, a: Entry, b: Entry) -> str:
    """Over all rows."""
    rows = a.outcomes[0]
    positive = (rows.label == rows.classes.index(board.positive)).astype(int)

    def areas(entry: Entry) -> list[Scored]:
        return [auc(positive, np.stack([-seed.score, seed.score], axis=1), 1) for seed in entry.outcomes]

    if any(seed.score is None for seed in (*a.outcomes, *b.outcomes)):
        return "n/a"
    return shown(*score_difference(areas(a), areas(b), rows.patient)[:3])


def screening_tables(board: Board, a: Entry, others: list[Entry]) -> Iterator[TitledTable]:
    bands = ["All", *map(board.banding.heading, board.bands)]
    gap = f"{bands[1]} less {board.banding.short(board.bands[-1])}"
    finds = {one.name: [one.screening.overall, *one.screening.by_group.values()] for one in (a, *others)}
    yield TitledTable(
        "Missed", ["Entry", *bands], [[n, *(f.missed for f in each)] for n, each in finds.items()]
    )
    for figure in RATES:
        rows = [
            [
                entry.name,
                *(with_span(getattr(one, figure)) for one in finds[entry.name]),
                changes(board, figure, [], *resampled(board, entry))[-1],
            ]
            for entry in (a, *others)
        ]
        rows += [[f"{b.name}, less A", *changes(board, figure, *resampled(board, a, b))] for b in others]
        yield TitledTable(figure.capitalize(), ["Entry", *bands, gap], rows)
    rows = [[name, *(with_span(one.positive_auc) for one in each)] for name, each in finds.items()]
    rows += [[f"{b.name}, less A", auc_change(board, a, b), *[""] * len(board.bands)] for b in others]
    yield TitledTable(f"AUC for {board.positive}", ["Entry", *bands], rows)


def accuracy_table(board: Board, a: Entry, others: list[Entry]) -> TitledTable:
    rows = []
    for entry in (a, *others):
        (seeds,) = resampled(board, entry)
        own = [
            "{:.3f} ({:.3f} to {:.3f})".format(*Measured(FIGURES[name], seeds).interval) for name in COUNTED
        ]
        probes = [entry.probe and getattr(entry.probe, kind) for kind in PROBES]
        rows.append([entry.name, *own, *(f"{probe:.3f}" if probe else "" for probe in probes)])
    for b in others:
        sides = resampled(board, a, b)
        counted = [shown(*difference(*(Measured(FIGURES[n], side) for side in sides))[:3]) for n in COUNTED]
        rows.append([f"{b.name}, less A", *counted, *(probe_difference(a, b, kind) for kind in PROBES)])
    return TitledTable("Accuracy", ["Entry", *COUNTED.values(), *PROBES.values()], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("a")
    parser.add_argument("b", nargs="*")
    parser.add_argument("--board", default="", help='such as "five folds" or PAD-UFES-20')
    parser.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "results")
    arguments = parser.parse_args()
    names, runs = [arguments.a, *arguments.b], read_runs([arguments.results])
    boards = boards_of([run for run in runs if any(name.startswith(run.record.name) for name in names)])
    if unknown := set(names) - {entry.name for board in boards for entry in board.entries}:
        parser.error(f"no entry is called {', '.join(map(repr, sorted(unknown)))}")
    for board in (board for board in boards if arguments.board in board.title):
        entries = {entry.name: entry for entry in board.entries}
        if arguments.a in entries:
            a, others = entries[arguments.a], [entries[name] for name in arguments.b if name in entries]
            print(f"## {board.title}\n")
            by_band = screening_tables(board, a, others) if board.positive and board.bands else ()
            for found in (*by_band, accuracy_table(board, a, others)):
                print(
                    found.title, markdown_table(found).replace(r"\*", "*"), sep="\n\n", end="\n\n", flush=True
                )


if __name__ == "__main__":
    main()
