"""Figures by band, and paired differences B minus A, with 95% intervals, from the committed records alone.

    python benchmark/studies/answers.py "base, frozen DINOv2-S" "adjusted, frozen DINOv2-S" [MORE B ...]

There are tables for each board that has A; `--board` keeps those whose title holds some text. An entry's
own figures are the board's: means over its seeds. The gap and all differences also count the spread between
seeds, and are bold where the interval leaves out 0. Those in sensitivity and specificity come from a paired
bootstrap, and the others are as in `fairdisco compare`. The probes' are Student's t over the folds.

`--diagnoses` gives the tables by diagnosis in their place: the misses of each kind, each band beside what
its mix predicts, and the AUC without actinic keratoses. Their p-values are each seed's.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import ttest_rel

from fairdisco_hub.auditing.boards import Board, build_boards
from fairdisco_hub.auditing.compare import Pair, resample_models
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.auditing.misses import RATES
from fairdisco_hub.auditing.wording import format_missed, format_p_number
from fairdisco_hub.metrics.counts import Counts, join_groups
from fairdisco_hub.metrics.intervals import Simulation, difference_from_errors
from fairdisco_hub.metrics.registry import list_statistics
from fairdisco_hub.metrics.resampling import Resampled
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.records.runs import read_runs
from fairdisco_hub.reports.boards.findings import list_kinds
from fairdisco_hub.reports.table import Quantity, ReportTable, format_markdown
from fairdisco_hub.tables.diagnoses import PRECANCEROUS_KINDS

COUNTED = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced",
    "worst_group_balanced_accuracy": "Worst band",
    "eom": "EOM over bands",
}
PROBES = {"linear": "Linear probe", "nonlinear": "Non-linear probe"}
POOLED_SENSITIVITY = 0.9
# The second holds further runs of three entries, which were tested at other clinics and are on no board.
RESULTS = [Path(__file__).parents[1] / "results", Path(__file__).with_name("other_clinics")]


def format_change(value: float, low: float, high: float) -> str:
    text = f"{value:+.3f} ({low:+.3f}, {high:+.3f})"
    return text if low <= 0 <= high else f"**{text}**"


def bootstrap_rates(name: str, positive: int, a: list[Resampled], b: list[Resampled]) -> list[str]:
    """Give B less A overall, in each band, and in the first band less the last. With no A, give B's own."""

    def read_rates(counts: Counts) -> np.ndarray:
        whole, bands = (RATES[name](part).values[..., positive, :] for part in (join_groups(counts), counts))
        return np.concatenate([whole, bands, bands[..., :1] - bands[..., -1:]], axis=-1)

    def read_side(seeds: list[Resampled]) -> tuple[np.ndarray, np.ndarray]:
        values = np.array([read_rates(seed.counts) for seed in seeds])
        drawn = np.mean([read_rates(seed.draws) for seed in seeds], axis=0)
        return values, np.nan_to_num(drawn - values.mean(axis=0))

    after, errors = read_side(b)
    before, shared = read_side(a) if a else (np.zeros_like(after[:1]), np.zeros(1))
    return [
        format_change(*difference_from_errors(first, second, error[None])[:3])
        if np.isfinite(second).all()
        else "n/a"
        for first, second, error in zip(before.T, after.T, (errors - shared).T, strict=True)
    ]


def compare_probes(a: Entry, b: Entry, kind: str) -> str:
    if len(a.repeats[0]) == 1 or not all(entry.probe and getattr(entry.probe, kind) for entry in (a, b)):
        return ""
    first, second = (
        np.mean([[getattr(run.record.probe, kind) for run in folds] for folds in entry.repeats], axis=0)
        for entry in (a, b)
    )
    return format_change((second - first).mean(), *ttest_rel(second, first).confidence_interval())


def compare_aucs(pair: Pair) -> str:
    scored = all(run.positive_score is not None for run in pair.runs)
    return format_change(*pair.simulate_auc()[2][:3]) if scored else "n/a"


def format_estimate(estimate: Estimate | None) -> str:
    quantity = Quantity.of(estimate)
    return quantity.format_value() + quantity.format_interval(" ({} to {})")


def list_by_band(audit: Audit, name: str) -> list[str]:
    estimates = [audit.metrics[name], *(getattr(group, name) for group in audit.groups.values())]
    return list(map(format_estimate, estimates))


def tabulate_misses(board: Board, entries: list[Entry], pairs: dict[str, Pair]) -> Iterator[ReportTable]:
    header = ["Entry", "All", *map(board.banding.heading, board.bands)]
    gap = f"{header[2]} less {board.banding.short(board.bands[-1])}"
    audits = {entry.name: entry.band_audit for entry in entries if entry.band_audit}
    positive = entries[0].in_bands[0].positive_code
    rows = [
        [name, format_missed(audit.cases), *(format_missed(group.cases) for group in audit.groups.values())]
        for name, audit in audits.items()
    ]
    yield ReportTable("Missed", header, rows)
    for rate in RATES:
        rows = [
            [
                entry.name,
                *list_by_band(audits[entry.name], rate),
                bootstrap_rates(rate, positive, [], *resample_models([entry.in_bands]))[-1],
            ]
            for entry in entries
        ]
        rows += [[name, *bootstrap_rates(rate, positive, *pair.draws)] for name, pair in pairs.items()]
        yield ReportTable(rate.capitalize(), [*header, gap], rows)
    rows = [[name, *list_by_band(audit, "positive_auc")] for name, audit in audits.items()]
    rows += [[name, compare_aucs(pair), *[""] * len(board.bands)] for name, pair in pairs.items()]
    yield ReportTable(f"AUC for {board.positive}", header, rows)


def find_at_pooled_sensitivity(seed: Predictions, kinds: list[str]) -> np.ndarray:
    """Give each kind's sensitivity at the threshold that finds `POOLED_SENSITIVITY` of these very cases."""
    if seed.positive_score is None:
        return np.full(len(kinds), np.nan)
    positive = seed.label == seed.positive_code
    scores, diagnoses = seed.positive_score[positive], seed.columns["diagnosis"].to_numpy()[positive]
    found = scores >= np.quantile(scores, 1 - POOLED_SENSITIVITY, method="lower")
    return np.array([found[diagnoses == kind].mean() for kind in kinds])


def leave_out_precancerous(entry: Entry) -> list[Predictions]:
    kept = np.flatnonzero(~entry.in_bands[0].columns["diagnosis"].isin(PRECANCEROUS_KINDS))
    return [seed.take(kept) for seed in entry.in_bands]


def tabulate_diagnoses(board: Board, entries: list[Entry]) -> Iterator[ReportTable]:
    audited = [(one, one.band_audit) for one in entries if one.band_audit and one.band_audit.diagnoses]
    kinds, bands = list_kinds(board), list(map(board.banding.heading, board.bands))
    rows = [
        [entry.name, *(format_missed(audit.diagnoses[kind].cases) for kind in kinds)]
        for entry, audit in audited
    ]
    yield ReportTable("Missed, by diagnosis", ["Entry", *kinds], rows)

    rows = []
    for entry, _ in audited:
        rates = np.mean([find_at_pooled_sensitivity(seed, kinds) for seed in entry.in_bands], axis=0)
        rows.append([entry.name, *("n/a" if np.isnan(rate) else f"{rate:.3f}" for rate in rates)])
    yield ReportTable(f"Found at a pooled sensitivity of {POOLED_SENSITIVITY}", ["Entry", *kinds], rows)

    rows = []
    for entry, audit in audited:
        rates = [
            f"{Quantity.of(group.sensitivity).format_value()} / "
            f"{Quantity(group.expected_sensitivity).format_value()}"
            for group in audit.groups.values()
        ]
        gaps = [seed.metrics["sensitivity_gap"] for seed in entry.band_audits]
        tests = [[gap.p_value for gap in gaps], [gap.adjusted_p_value for gap in gaps]]
        p_values = [", ".join(format_p_number(p) for p in test if p is not None) for test in tests]
        rows.append([entry.name, *rates, *p_values])
    header = ["Entry", *bands, "p, diagnosis ignored", "p, within each diagnosis"]
    yield ReportTable("Sensitivity, as seen / as the mix predicts", header, rows)

    for kind in kinds:
        cells = {entry.name: audit.diagnoses[kind].bands for entry, audit in audited}
        rows = [
            [name, *(format_missed(own[band].cases) if band in own else "" for band in board.bands)]
            for name, own in cells.items()
        ]
        yield ReportTable(f"Missed, {kind}", ["Entry", *bands], rows)

    rows = []
    for entry, audit in audited:
        if rest := audit.without_precancerous:
            a, b = map(leave_out_precancerous, (audited[0][0], entry))
            figures = [audit.metrics["positive_auc"], rest.positive_auc]
            change = "" if entry is audited[0][0] else compare_aucs(Pair(a, b))
            worst = audit.metrics["worst_case_auc"]
            lowest = f"{format_estimate(worst)} {worst.stratum or ''}".strip()
            rows.append(
                [entry.name, *map(format_estimate, figures), change, format_missed(rest.cases), lowest]
            )
    header = [
        "Entry",
        "AUC",
        "Without actinic keratoses",
        "That, less A",
        "Missed without them",
        "Worst case",
    ]
    yield ReportTable(f"AUC for {board.positive}", header, rows)


def tabulate_accuracy(entries: list[Entry], pairs: dict[str, Pair]) -> ReportTable:
    statistics, rows = [list_statistics()[name] for name in COUNTED], []
    for entry in entries:
        (seeds,) = resample_models([entry.in_bands])
        own = ["{:.3f} ({:.3f} to {:.3f})".format(*Simulation(one, seeds).interval) for one in statistics]
        probes = [entry.probe and getattr(entry.probe, kind) for kind in PROBES]
        rows.append([entry.name, *own, *(f"{probe:.3f}" if probe else "" for probe in probes)])
    for b, (name, pair) in zip(entries[1:], pairs.items(), strict=True):
        counted = [format_change(*pair.simulate(one)[2][:3]) for one in statistics]
        rows.append([name, *counted, *(compare_probes(entries[0], b, kind) for kind in PROBES)])
    return ReportTable("Accuracy", ["Entry", *COUNTED.values(), *PROBES.values()], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("a")
    parser.add_argument("b", nargs="*")
    parser.add_argument("--board", action="append", help='such as "five folds" or PAD-UFES-20; repeatable')
    parser.add_argument("--diagnoses", action="store_true", help="give the tables by diagnosis")
    parser.add_argument("--results", type=Path, action="append", help="by default, all our records")
    arguments = parser.parse_args()
    names, runs = [arguments.a, *arguments.b], read_runs(arguments.results or RESULTS)
    boards = build_boards([run for run in runs if any(name.startswith(run.record.name) for name in names)])
    if unknown := set(names) - {entry.name for board in boards for entry in board.entries}:
        parser.error(f"no entry is called {', '.join(map(repr, sorted(unknown)))}")
    for board in (one for one in boards if any(text in one.title for text in arguments.board or [""])):
        entries = {entry.name: entry for entry in board.entries}
        if arguments.a in entries:
            a, *others = chosen = [entries[name] for name in dict.fromkeys(names) if name in entries]
            pairs = {f"{b.name}, less A": Pair(a.in_bands, b.in_bands) for b in others}
            print(f"## {board.title}\n")
            if arguments.diagnoses:
                tables = list(tabulate_diagnoses(board, chosen)) if list_kinds(board) else []
            else:
                by_band = tabulate_misses(board, chosen, pairs) if board.positive and board.bands else ()
                tables = [*by_band, tabulate_accuracy(chosen, pairs)]
            for found in tables:
                print(
                    found.title,
                    format_markdown(found).replace(r"\*", "*"),
                    sep="\n\n",
                    end="\n\n",
                    flush=True,
                )


if __name__ == "__main__":
    main()
