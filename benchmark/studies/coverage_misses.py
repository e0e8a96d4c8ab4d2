"""Coverage and false alarms for the figures on missed cases, and for groups with a handful of them.

    python benchmark/studies/coverage_misses.py [--only TABLE] [--repeats N] [--seed N]

prints its tables in docs/coverage.md. Everything here is simulated. Seed 1 was used to design the methods.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from coverage import covers, defined, percent, print_row, print_tables
from coverage_scenarios import SMALL_GROUPS, TEST_SETS, WITHIN_PATIENT, Model, Sample
from scipy.special import expit, ndtr, ndtri

from fairdisco_hub.auditing.compare import Pair
from fairdisco_hub.auditing.misses import MissCounter, resample_together
from fairdisco_hub.metrics import scores
from fairdisco_hub.metrics.counts import recalls
from fairdisco_hub.metrics.intervals import LEVEL, estimate_intervals
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.metrics.sensitivity import run_equal_sensitivity_test
from fairdisco_hub.metrics.statistics import of_class, within
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Change, Estimate

MALIGNANT = 1
MISSES = ("sensitivity", "specificity", "sensitivity_gap")
OTHERS = ("equalized_odds_gap", "eom", "worst_group_accuracy", "worst_group_balanced_accuracy")
AUDITS = {name: Model(test_set, "equal") for name, test_set in SMALL_GROUPS.items()} | {
    f"{name}, {gap}": Model(TEST_SETS[name], gap)
    for name in ("DDI, a fifth", "Tiny cells", "Patients")
    for gap in ("equal", "severe")
}
# Each group's patients, and the mean number of malignant rows that one of them has.
EQUAL_GROUPS: dict[str, tuple[list[int], int | list[int]]] = {
    "91, 148, 91, 60, 29, 7": ([91, 148, 91, 60, 29, 7], 1),
    "200, 150, 3, 2, 1, 1": ([200, 150, 3, 2, 1, 1], 1),
    "Patients: 30, 50, 30, 20, 10, 2, with 3 rows each": ([30, 50, 30, 20, 10, 2], 3),
    "Patients: 60, 2, 1, with 4 rows each": ([60, 2, 1], 4),
    "Patients: 150 with 1 row, 12 with 6": ([150, 12], [1, 6]),
    "Patients: 40 with 5 rows, 10 with 1, 3 with 10": ([40, 10, 3], [5, 1, 10]),
}
# Malignant and benign patients, the rows of each, the true AUC, and how far the logits are inflated.
SCORED_GROUPS = [
    (3, 30, 1, 0.9, 1),
    (10, 100, 1, 0.95, 1),
    (10, 100, 1, 0.7, 2),
    (100, 300, 1, 0.9, 2),
    (10, 30, 3, 0.9, 1),
]
# The test set, A's gap, B's gap, and how alike their mistakes are.
COMPARISONS = [
    ("DDI, a fifth", "equal", "equal", 0.7),
    ("Patients", "equal", "equal", 0.95),
    ("Tiny cells", "equal", "severe", 0.7),
]


def encode(
    labels: np.ndarray, said: np.ndarray, groups: np.ndarray, patients: np.ndarray | None
) -> Predictions:
    classes, names = ([str(code) for code in range(codes.max() + 1)] for codes in (labels, groups))
    read = Predictions("simulated", classes, labels, said, names, groups, positive=str(MALIGNANT))
    return read.with_columns(patient=patients)


def holds(found: Estimate | Change, truth: float) -> bool:
    return found.low is not None and found.high is not None and covers(found.low, truth, found.high)


def is_alarm(found: Estimate | Change) -> bool:
    return found.p_value is not None and found.p_value < LEVEL


def audits(repeats: int, seed: int) -> None:
    names = (*MISSES, *OTHERS)
    print_row("Test set", *(METRICS[name].title for name in names), "Gap's test under 0.05", header=True)
    for number, (title, model) in enumerate(AUDITS.items()):
        random = np.random.default_rng([seed, 0, number])
        found: dict[str, list[bool]] = defaultdict(list)
        for _ in range(repeats):
            sample = Sample(model.test_set, random)
            rows = encode(sample.labels, sample.predict(model), sample.groups, sample.patients)
            statistics = {name: METRICS[name].define(rows) for name in names}
            (run,) = resample_together([rows])
            misses = MissCounter(rows, run).estimate_metrics()
            for name in MISSES:
                found[name].append(holds(misses[name], float(statistics[name](model.truth))))
            others = {name: statistics[name] for name in defined(list(OTHERS), [run])}
            for name, one in estimate_intervals(others, run, run).items():
                found[name].append(covers(one.low, float(statistics[name](model.truth)), one.high))
            found["alarm"].append(is_alarm(misses["sensitivity_gap"]))
        print_row(title, *(percent(float(np.mean(found[name]))) for name in (*names, "alarm")))


def by_patient(patients: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Standard normal noise for each row, correlated within a patient."""
    shared, own = random.standard_normal(patients.max() + 1), random.standard_normal(len(patients))
    return np.sqrt(WITHIN_PATIENT) * shared[patients] + np.sqrt(1 - WITHIN_PATIENT) * own


def false_alarms(repeats: int, seed: int) -> None:
    print_row("Malignant cases by group, all at 0.8", "Repeats", "Gap called real, %", header=True)
    for number, (title, (sizes, rows)) in enumerate(EQUAL_GROUPS.items()):
        random, alarms = np.random.default_rng([seed, 1, number]), []
        group_of = np.repeat(np.arange(len(sizes)), sizes)
        for _ in range(repeats * (3 if rows == 1 else 8)):
            each = 1 + random.poisson(np.broadcast_to(rows, len(sizes))[group_of] - 1)
            patients = np.repeat(np.arange(len(group_of)), each)
            found = ndtr(by_patient(patients, random)) < 0.8
            alarms.append(run_equal_sensitivity_test(found, group_of[patients], patients) < LEVEL)
        print_row(title, f"{len(alarms):,}", percent(float(np.mean(alarms))))


def scored_rows(labels: np.ndarray, noise: np.ndarray, area: float, inflation: float) -> np.ndarray:
    """Probabilities [rows, 2] from two normal curves. With no inflation they are calibrated."""
    apart, share = np.sqrt(2) * ndtri(area), labels.mean()
    malignant = expit(inflation * (apart * (noise + apart * (labels - 0.5)) + np.log(share / (1 - share))))
    return np.column_stack([1 - malignant, malignant])


def calibration(labels: np.ndarray, probabilities: np.ndarray) -> scores.Scored:
    return scores.score_calibration(probabilities.argmax(axis=1) == labels, probabilities.max(axis=1))


def scored_groups(repeats: int, seed: int) -> None:
    print_row("One group's malignant, benign", "True AUC", "Logits", "AUC", "Calibration error", header=True)
    for number, (malignant, benign, rows, *model) in enumerate(SCORED_GROUPS):
        random, found = np.random.default_rng([seed, 2, number]), []
        patients = np.repeat(np.arange(malignant + benign), rows)
        labels = (patients < malignant).astype(int)
        many = np.tile(labels, 10**6 // len(labels))
        large = calibration(many, scored_rows(many, random.standard_normal(len(many)), *model))
        error = 0 if model[1] == 1 else large.value
        for _ in range(2 * repeats):
            chances = scored_rows(labels, by_patient(patients, random), *model)
            group = encode(labels, chances.argmax(axis=1), np.zeros_like(labels), patients)
            area = MissCounter(replace(group, probabilities=chances)).estimate_auc(0)
            _, low, high = scores.estimate_calibration_interval(
                calibration(labels, chances), patients, chances.max(axis=1)
            )
            found.append([holds(area, model[0]), covers(low, error, high)])
        print_row(
            f"{malignant}, {benign}" + (f" patients with {rows} rows each" if rows > 1 else ""),
            *(f"{model[0]:.2f}", "calibrated" if model[1] == 1 else "doubled"),
            *map(percent, np.mean(found, axis=0)),
        )


def comparisons(repeats: int, seed: int) -> None:
    titles = [*(METRICS[name].title for name in MISSES), "Last group's sensitivity"]
    print_row("Test set", "A; B", *titles, "Misses called different", header=True)
    for number, (name, *gaps, agreement) in enumerate(COMPARISONS):
        random, found = np.random.default_rng([seed, 3, number]), []
        models = [Model(TEST_SETS[name], gap) for gap in gaps]
        last = int(np.flatnonzero(TEST_SETS[name].sizes[:, MALIGNANT])[-1])
        in_last = within(last, of_class(MALIGNANT, recalls))
        for _ in range(repeats):
            sample = Sample(TEST_SETS[name], random)
            said = (sample.predict(model, agreement) for model in models)
            a, b = (encode(sample.labels, one, sample.groups, sample.patients) for one in said)
            statistics = [*(METRICS[metric].define(a) for metric in MISSES), in_last]
            truths = [float(one(models[1].truth) - one(models[0].truth)) for one in statistics]
            pair = Pair([a], [b])
            changes = [*map(pair.compare, MISSES), pair.compare_rate("sensitivity", last)]
            found.append([*map(holds, changes, truths), is_alarm(changes[0])])
        print_row(name, "; ".join(gaps), *map(percent, np.mean(found, axis=0)))


if __name__ == "__main__":
    parts = {"audits": audits, "false-alarms": false_alarms, "scores": scored_groups}
    print_tables(__doc__, parts | {"comparisons": comparisons})
