"""How often the intervals cover the truth, how wide they are, and how often the tests cry wolf.

    python benchmark/studies/coverage.py [--only TABLE] [--repeats N] [--seed N]

prints the tables on the ratios and on comparisons in docs/coverage.md; coverage_misses.py prints the others.
Everything here is simulated.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from coverage_scenarios import TEST_SETS, Model, Sample

from fairdisco_hub.metrics.counts import Rates, tally
from fairdisco_hub.metrics.intervals import LEVEL, Simulation, estimate_difference, find_chance_ranges
from fairdisco_hub.metrics.registry import RATIOS, list_statistics
from fairdisco_hub.metrics.resampling import Resampled, permute, resample
from fairdisco_hub.metrics.statistics import why_undefined

COVERS = "Covers PQD / DPM / EOM, %"
STATISTICS = list_statistics()
OTHERS = [name for name in STATISTICS if name not in RATIOS]
GAPS = ("equal", "mild", "severe")
AUDITS = [(test_set, gap) for test_set in TEST_SETS for gap in GAPS] + [("Fitzpatrick17k", "darkest only")]
# The test set, A's gap, B's gap, how alike their mistakes are, and the seeds of each.
COMPARISONS = [
    *((test_set, "equal", gap, 0.7, 1) for test_set in ("Fitzpatrick17k", "DDI, a fifth") for gap in GAPS),
    ("Fitzpatrick17k", "severe", "severe", 0.7, 1),
    ("Fitzpatrick17k", "equal", "equal, weaker", 0.7, 1),
    ("Fitzpatrick17k", "equal", "mild", 0.99, 1),
    ("Fitzpatrick17k", "mild", "mild", 0.7, 3),
    ("DDI, all", "equal", "severe", 0.7, 1),
    ("Patients", "mild", "mild", 0.7, 1),
    ("Tiny cells", "equal", "severe", 0.7, 1),
    ("114 classes", "equal", "severe", 0.7, 1),
]
SEED_LUCK = (0.9, 1.0, 1.1)
# Comparisons measure the other figures on every third repeat and 114 classes get a tenth, to save time.
FEWER = {"114 classes": 10}
MORE_FOR_ALARMS = {"Patients": 3, "114 classes": 2}


def simultaneous(rates: Rates, random: np.random.Generator) -> tuple[float, float]:
    """The reference: intervals on all pairwise log ratios, at the 98th percentile of their maximum."""
    usable = (rates.trials > 0).sum(axis=1) > 1
    hits, trials = rates.hits[usable], rates.trials[usable]
    first, second = np.triu_indices(hits.shape[1], 1)
    smooth = (hits + 0.5) / (trials + 1)
    variance = (1 - smooth) / (smooth * np.where(trials > 0, trials, np.nan))
    error = np.sqrt(variance[:, first] + variance[:, second])
    drawn = np.log((random.binomial(trials, smooth, (300, *hits.shape)) + 0.5) / (trials + 1) / smooth)
    reach = error * np.quantile(
        np.nanmax(abs(drawn[..., first] - drawn[..., second]) / error, axis=(1, 2)), 0.98
    )
    gaps = abs(np.log(smooth[:, first] / smooth[:, second]))
    widest, narrowest = np.nanmax(gaps + reach, axis=1), np.maximum(np.nanmax(gaps - reach, axis=1), 0)
    return float(np.exp(-widest).mean()), float(np.exp(-narrowest).mean())


def defined(names: list[str], runs: list[Resampled]) -> list[str]:
    classes = [""] * runs[0].counts.actual.shape[1]
    return [
        name
        for name in names
        if not any(why_undefined(STATISTICS[name], run.counts, classes) for run in runs)
    ]


def covers(low: float, truth: float, high: float) -> bool:
    return low - 1e-6 <= truth <= high + 1e-6


def audit_scenario(test_set: str, gap: str, repeats: int, random: np.random.Generator) -> dict[str, float]:
    model = Model(TEST_SETS[test_set], gap)
    found: dict[str, list[float]] = defaultdict(list)
    truths = {name: float(statistic(model.truth)) for name, statistic in STATISTICS.items()}
    for _ in range(repeats):
        sample = Sample(model.test_set, random)
        predictions = sample.predict(model)
        (run,) = resample(sample.labels, [predictions], sample.groups, sample.shape, sample.patients)
        ratios = defined(list(RATIOS), [run])
        for name in ratios:
            _, low, high = Simulation(STATISTICS[name], [run]).interval
            found[f"covers {name}"].append(covers(low, truths[name], high))
            reference = simultaneous(STATISTICS[name].rates(run.counts), random)
            found[f"width {name}"].append(high - low)
            found[f"reference {name}"].append(reference[1] - reference[0])
        if "eom" in ratios:
            low, high = np.quantile(STATISTICS["eom"](run.draws), [0.025, 0.975])
            found["percentile"].append(covers(low, truths["eom"], high))
        permuted = permute(sample.labels, predictions, sample.groups, sample.shape, sample.patients)
        found["alarm"].append(
            find_chance_ranges({name: STATISTICS[name] for name in ratios}, run.counts, permuted)[1] < LEVEL
        )
    return {key: float(np.mean(values)) for key, values in found.items()} | {"truth": truths["eom"]}


def compare_scenario(
    test_set: str, gaps: list[str], agreement: float, seeds: int, repeats: int, random: np.random.Generator
) -> dict[str, float]:
    luck = SEED_LUCK if seeds > 1 else (1.0,)
    sides = [[Model(TEST_SETS[test_set], gap, factor) for factor in luck] for gap in gaps]
    means = [
        {name: np.mean([STATISTICS[name](one.truth) for one in side]) for name in STATISTICS}
        for side in sides
    ]
    truths = {name: float(means[1][name] - means[0][name]) for name in STATISTICS}
    found: dict[str, list[float]] = defaultdict(list)
    for repeat in range(repeats):
        sample = Sample(TEST_SETS[test_set], random)
        models = [side[choice] for side in sides for choice in random.integers(len(luck), size=seeds)]
        predictions = [sample.predict(model, agreement) for model in models]
        runs = resample(sample.labels, predictions, sample.groups, sample.shape, sample.patients)
        for name in defined(list(RATIOS) if repeat % 3 else [*RATIOS, *OTHERS], runs):
            change = estimate_difference(
                Simulation(STATISTICS[name], runs[:seeds]), Simulation(STATISTICS[name], runs[seeds:])
            )
            found[f"covers {name}"].append(covers(change.low, truths[name], change.high))
            found[f"width {name}"].append(change.high - change.low)
            found[f"alarm {name}"].append(change.p_value < LEVEL)
    result = {key: float(np.mean(values)) for key, values in found.items()}
    alarms = [result[f"alarm {name}"] for name in RATIOS if abs(truths[name]) < 1e-9]
    return result | {"truth": truths["eom"], "false alarms": max(alarms, default=np.nan)}


def percent(share: float) -> str:
    return "" if np.isnan(share) else f"{100 * share:.1f}"


def ratios_covered(result: dict[str, float]) -> str:
    return " / ".join(percent(result[f"covers {name}"]) for name in RATIOS)


def others_covered(result: dict[str, float]) -> str:
    return percent(float(np.mean([result[key] for name in OTHERS if (key := f"covers {name}") in result])))


def widths(result: dict[str, float], key: str) -> str:
    return " / ".join(f"{result[f'{key} {name}']:.2f}" for name in RATIOS)


def print_row(*cells: str, header: bool = False) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def repeats_for(test_set: str, repeats: int) -> int:
    return max(repeats // FEWER.get(test_set, 1), 4)


def audits(repeats: int, seed: int) -> None:
    print_row(
        *("Test set", "Gap", "True EOM", COVERS, "Width", "Reference's width"),
        *("Gap called real, %", "Percentile bootstrap covers EOM, %"),
        header=True,
    )
    for number, (test_set, gap) in enumerate(AUDITS):
        random = np.random.default_rng([seed, 0, number])
        result = audit_scenario(test_set, gap, repeats_for(test_set, repeats), random)
        print_row(
            *(test_set, gap, f"{result['truth']:.2f}", ratios_covered(result), widths(result, "width")),
            *(widths(result, "reference"), percent(result["alarm"]), percent(result["percentile"])),
        )


def comparisons(repeats: int, seed: int) -> None:
    print_row(
        *("Test set", "A; B", "True change in EOM", COVERS, "The other six, %", "Width"),
        *("Most false alarms of a ratio, %", "Change in PQD / EOM called real, %"),
        header=True,
    )
    for number, (test_set, *gaps, agreement, seeds) in enumerate(COMPARISONS):
        random, count = np.random.default_rng([seed, 1, number]), repeats_for(test_set, repeats // 2)
        result = compare_scenario(test_set, gaps, agreement, seeds, count, random)
        pair = "; ".join(gaps) + (", near twins" if agreement > 0.9 else "")
        pair += f", {seeds} seeds" if seeds > 1 else ""
        print_row(
            *(test_set, pair, f"{result['truth']:+.2f}", ratios_covered(result), others_covered(result)),
            widths(result, "width"),
            percent(result["false alarms"]),
            f"{percent(result['alarm pqd'])} / {percent(result['alarm eom'])}",
        )


def false_alarms(repeats: int, seed: int) -> None:
    """The test alone is cheap, and telling 5% from 6% takes thousands of repeats."""
    print_row("Equal treatment on", "Repeats", "Gap called real, %", "PQD / DPM / EOM alone, %", header=True)
    ratios = {name: STATISTICS[name] for name in RATIOS}
    for number, (name, test_set) in enumerate(TEST_SETS.items()):
        random, alarms = np.random.default_rng([seed, 3, number]), []
        for _ in range(repeats_for(name, repeats * MORE_FOR_ALARMS.get(name, 8))):
            sample = Sample(test_set, random)
            rows = sample.labels, sample.predict(Model(test_set, "equal")), sample.groups, sample.shape
            ranges, joint = find_chance_ranges(ratios, tally(*rows), permute(*rows, sample.patients))
            alarms.append(np.array([joint, *(ratio.p_value for ratio in ranges.values())]) < LEVEL)
        together, *alone = map(percent, np.mean(alarms, axis=0))
        print_row(name, f"{len(alarms):,}", together, " / ".join(alone))


def print_tables(description: str | None, parts: dict[str, Callable[[int, int], None]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=parts, help="print this table alone")
    parser.add_argument("--repeats", type=int, default=300, help="test sets for each audit")
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.repeats, arguments.seed)
        print()


if __name__ == "__main__":
    print_tables(__doc__, {"audits": audits, "comparisons": comparisons, "false-alarms": false_alarms})
