"""False alarms and power of the test within diagnoses, and coverage of the intervals that go with it.

    python benchmark/studies/coverage_diagnoses.py [--only TABLE] [--repeats N] [--seed N]

prints its tables in docs/coverage.md. Everything here is simulated. Seed 1 was used to design the methods.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from coverage import covers, percent, print_row, print_tables
from coverage_scenarios import TEST_SETS, WITHIN_PATIENT, Model, Sample
from scipy.special import ndtr, ndtri

from fairdisco_hub.metrics.clinic import bound_rate, compute_predictive_values
from fairdisco_hub.metrics.counts import Counts, recalls
from fairdisco_hub.metrics.intervals import (
    LEVEL,
    Simulation,
    estimate_difference,
    estimate_effective_sizes,
    wilson,
)
from fairdisco_hub.metrics.mix import compare_within_diagnoses
from fairdisco_hub.metrics.opportunity import OPPORTUNITY_STATISTICS, between_sets
from fairdisco_hub.metrics.resampling import resample
from fairdisco_hub.metrics.sensitivity import run_equal_sensitivity_test
from fairdisco_hub.metrics.statistics import Statistic, of_class
from fairdisco_hub.metrics.worst_case import Strata, worst_case_auc, worst_case_difference


class Mix(NamedTuple):
    """Positive cases whose chance of being found depends on their kind."""

    patients: Sequence[Sequence[int]]
    """[groups, kinds]"""
    sensitivities: Sequence[float] = (0.55, 0.95, 0.8)
    rows: float | Sequence[float] = 1
    """The mean number that a patient has, in all groups or in each."""
    strays: float = 0
    """The share of rows whose kind is drawn afresh, so that a patient has several kinds."""
    correlation: float = WITHIN_PATIENT
    last_group: Sequence[float] | None = None
    """Its sensitivities, where there is a true gap."""


SIX = [[15, 60, 16], [80, 40, 28], [10, 70, 11], [40, 10, 10], [3, 6, 20], [6, 1, 0]]
SIX_OF_PATIENTS = [[5, 20, 5], [28, 13, 9], [3, 23, 4], [14, 3, 3], [1, 2, 7], [2, 0, 0]]
TINY = [[120, 60, 20], [15, 120, 15], [0, 3, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]]
NO_GAP = {
    "Two groups, opposite mixes": Mix([[10, 100, 10], [40, 20, 5]]),
    "Two groups of 12 and 9": Mix([[2, 8, 2], [6, 2, 1]]),
    "Six groups": Mix(SIX),
    "200, 150, 3, 2, 1, 1": Mix(TINY),
    "Patients: six groups, 3 rows each": Mix(SIX_OF_PATIENTS, rows=3),
    "Patients: the same, of several kinds": Mix(SIX_OF_PATIENTS, rows=3, strays=0.5),
    "Patients: two groups, several kinds, near copies": Mix(
        [[5, 40, 5], [25, 5, 5]], rows=4, strays=0.3, correlation=0.95
    ),
    "Patients: 60, 2, 1, with 4 rows each": Mix([[15, 35, 10], [2, 0, 0], [0, 1, 0]], rows=4, strays=0.2),
    "Patients: 150 with 1 row, 12 with 6": Mix([[20, 110, 20], [8, 2, 2]], rows=[1, 6], strays=0.2),
    "Patients: 60 with 5 rows, 2, 1, 1 with 1, weakly alike": Mix(
        [[15, 35, 10], [0, 2, 0], [0, 1, 0], [0, 1, 0]], rows=[5, 1, 1, 1], correlation=0.1
    ),
}
GAP = {
    "Two groups, the mix hides the gap": Mix([[70, 40, 10], [15, 95, 10]], last_group=(0.35, 0.8, 0.6)),
    "The same beside groups of 2, 1 and 1": Mix(
        [[70, 40, 10], [1, 1, 0], [0, 1, 0], [0, 1, 0], [15, 95, 10]], last_group=(0.35, 0.8, 0.6)
    ),
    "Two groups, one mix": Mix([[40, 60, 20], [40, 60, 20]], last_group=(0.35, 0.8, 0.6)),
    "Patients: 3 rows each, the mix hides the gap": Mix(
        [[35, 20, 5], [8, 47, 5]], rows=3, strays=0.2, last_group=(0.35, 0.8, 0.6)
    ),
    "Patients: 150 with 1 row, 20 with 6": Mix(
        [[50, 80, 20], [5, 12, 3]], rows=[1, 6], strays=0.2, last_group=(0.35, 0.8, 0.6)
    ),
}


class Scores(NamedTuple):
    """Scores from normal curves. Three bands have one mix, so a band's area is the mean of the kinds'."""

    patients: Sequence[int]
    """The positive ones of each kind, in each band."""
    areas: Sequence[float]
    negatives: int = 600
    rows: int = 1


EQUAL = Scores([12, 20, 30, 40], [0.9] * 4)
ONE_WORST = EQUAL._replace(areas=[0.75, 0.93, 0.93, 0.93])
NEAR_PERFECT = Scores([10, 10, 30], [0.99] * 3)
PATIENTS = Scores([4, 7, 10, 14], [0.9] * 4, 200, 3)
SCORES = {
    "Seven equal strata": EQUAL,
    "Nearly equal strata": EQUAL._replace(areas=[0.88, 0.89, 0.9, 0.91]),
    "One worst, of 36 cases": ONE_WORST,
    "One stratum of 30 cases": Scores([10], [0.95]),
    "All at 0.99": NEAR_PERFECT,
    "40 negatives": EQUAL._replace(negatives=40),
    "Patients: equal strata": PATIENTS,
    "Patients: one worst, of 6 patients with 6 rows": Scores([2, 8, 8], [0.8, 0.95, 0.95], 100, 6),
}


class Rivals(NamedTuple):
    a: Scores
    b_areas: Sequence[float]
    agreement: float = 0.7
    seeds: tuple[int, int] = (1, 1)
    luck: float = 0
    """The standard deviation, between seeds, of each kind's distance from the negatives."""


RIVALS = {
    "Equal strata in both": Rivals(EQUAL, EQUAL.areas),
    "Equal strata; one worst": Rivals(EQUAL, ONE_WORST.areas),
    "The same worst stratum": Rivals(ONE_WORST, ONE_WORST.areas),
    "The same worst stratum, B better": Rivals(ONE_WORST, [0.87, 0.95, 0.95, 0.95]),
    "Different worst strata": Rivals(ONE_WORST, [0.93, 0.75, 0.93, 0.93]),
    "Near twins": Rivals(ONE_WORST, ONE_WORST.areas, agreement=0.99),
    "All at 0.99; one at 0.96": Rivals(NEAR_PERFECT, [0.96, 0.99, 0.99]),
    "Patients: the same worst stratum": Rivals(PATIENTS._replace(areas=ONE_WORST.areas), ONE_WORST.areas),
    "Equal strata, 1 seed against 3": Rivals(EQUAL, EQUAL.areas, seeds=(1, 3)),
    "The same worst stratum, 3 lucky seeds each": Rivals(ONE_WORST, ONE_WORST.areas, seeds=(3, 3), luck=0.2),
}
# Positive and negative patients, the rows of each, the sensitivity, the specificity and the prevalence.
CLINICS = [
    (400, 2000, 1, 0.9, 0.8, 0.02),
    (30, 100, 1, 0.8, 0.9, 0.1),
    (10, 200, 1, 0.98, 0.3, 0.05),
    (100, 40, 1, 0.5, 0.995, 0.01),
    (5, 5, 1, 1.0, 0.9, 0.3),
    (30, 100, 3, 0.9, 0.8, 0.05),
    (8, 30, 4, 0.95, 0.95, 0.05),
]
KINDS = {
    "120, 300, 40": Mix([[120, 300, 40]]),
    "10, 20, 3": Mix([[10, 20, 3]]),
    "Patients: 40, 100, 12, with 3 rows each": Mix([[40, 100, 12]], rows=3),
    "Patients: 8, 20, 3, with 4 rows each of several kinds": Mix([[8, 20, 3]], rows=4, strays=0.3),
}
# The test set and its gap; in a comparison, A's gap and B's.
OPPORTUNITIES = [
    *((name, gap) for name in ("Fitzpatrick17k", "DDI, a fifth", "Patients") for gap in ("equal", "severe")),
    ("Fitzpatrick17k", "mild"),
    ("Tiny cells", "equal"),
    ("114 classes", "equal"),
    ("114 classes", "severe"),
    ("Fitzpatrick17k", "equal", "equal"),
    ("Fitzpatrick17k", "equal", "severe"),
    ("DDI, a fifth", "equal", "severe"),
    ("Patients", "mild", "mild"),
]


def draw_noise(patients: np.ndarray, correlation: float, random: np.random.Generator) -> np.ndarray:
    """Draw standard normal noise for each row, correlated within a patient."""
    shared, own = random.standard_normal(patients.max() + 1), random.standard_normal(len(patients))
    return np.sqrt(correlation) * shared[patients] + np.sqrt(1 - correlation) * own


def draw_cases(mix: Mix, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Draw whether each case is found, and its group, kind and patient."""
    table = np.array(mix.patients)
    groups, kinds = np.divmod(np.repeat(np.arange(table.size), table.ravel()), table.shape[1])
    each = 1 + random.poisson(np.broadcast_to(mix.rows, len(table))[groups] - 1)
    patients = np.repeat(np.arange(len(groups)), each)
    groups, afresh = groups[patients], random.integers(table.shape[1], size=len(patients))
    kinds = np.where(random.random(len(patients)) < mix.strays, afresh, kinds[patients])
    chances = np.array([mix.sensitivities] * (len(table) - 1) + [mix.last_group or mix.sensitivities])
    return (
        ndtr(draw_noise(patients, mix.correlation, random)) < chances[groups, kinds],
        groups,
        kinds,
        patients,
    )


def print_alarms(mixes: dict[str, Mix], repeats: int, pooled_repeats: int, seed: list[int]) -> None:
    for number, (title, mix) in enumerate(mixes.items()):
        random, adjusted, pooled = np.random.default_rng([*seed, number]), [], []
        for repeat in range(repeats):
            found, groups, kinds, patients = draw_cases(mix, random)
            adjusted.append(compare_within_diagnoses(found, groups, kinds, patients).p_value < LEVEL)
            if repeat < pooled_repeats:
                pooled.append(run_equal_sensitivity_test(found, groups, patients) < LEVEL)
        print_row(title, f"{repeats:,}", percent(np.mean(adjusted)), f"{100 * np.mean(pooled):.0f}")


def print_false_alarms(repeats: int, seed: int) -> None:
    print_row("No gap within any kind", "Repeats", "Adjusted test, %", "Pooled test, %", header=True)
    print_alarms(NO_GAP, 8 * repeats, max(repeats // 6, 1), [seed, 0])


def print_power(repeats: int, seed: int) -> None:
    print_row("A gap within every kind", "Repeats", "Adjusted test, %", "Pooled test, %", header=True)
    print_alarms(GAP, repeats, max(repeats // 6, 1), [seed, 1])


def lay_out(scores: Scores) -> tuple[Strata, np.ndarray]:
    """Return the strata, and each row's kind, which is -1 for a negative."""
    kinds = np.repeat(np.arange(len(scores.patients)), 3 * np.array(scores.patients))
    kinds = np.repeat(np.append(kinds, np.full(scores.negatives, -1)), scores.rows)
    patients = np.arange(len(kinds)) // scores.rows
    return Strata(kinds >= 0, patients % 3, kinds, patients), kinds


def separate(areas: Sequence[float]) -> np.ndarray:
    """Return how far each kind's curve lies above that of the negatives."""
    return np.sqrt(2) * ndtri(areas)


def print_worst_cases(repeats: int, seed: int) -> None:
    print_row("Strata", "Repeats", "True worst-case AUC", "Covers, %", "Width", header=True)
    for number, (title, scores) in enumerate(SCORES.items()):
        random, found = np.random.default_rng([seed, 2, number]), []
        (strata, kinds), truth = lay_out(scores), min(scores.areas)
        for _ in range(2 * repeats):
            noise = draw_noise(strata.patients, WITHIN_PATIENT, random)
            worst = worst_case_auc(strata, np.append(separate(scores.areas), 0)[kinds] + noise)
            assert worst
            _, low, high = worst.interval
            found.append([covers(low, truth, high), high - low])
        covered, width = np.mean(found, axis=0)
        print_row(title, f"{len(found):,}", f"{truth:.2f}", percent(covered), f"{width:.3f}")


def draw_runs(
    rivals: Rivals, strata: Strata, kinds: np.ndarray, random: np.random.Generator
) -> list[list[np.ndarray]]:
    """Draw the scores of A's runs and of B's."""
    difficulty = np.sqrt(rivals.agreement) * draw_noise(strata.patients, WITHIN_PATIENT, random)

    def draw(areas: Sequence[float]) -> np.ndarray:
        distances = separate(areas) + rivals.luck * random.standard_normal(len(areas))
        own = np.sqrt(1 - rivals.agreement) * draw_noise(strata.patients, WITHIN_PATIENT, random)
        return np.append(distances, 0)[kinds] + difficulty + own

    sides = zip((rivals.a.areas, rivals.b_areas), rivals.seeds, strict=True)
    return [[draw(areas) for _ in range(seeds)] for areas, seeds in sides]


def print_worst_case_differences(repeats: int, seed: int) -> None:
    print_row("A; B", "Repeats", "True change", "Covers, %", "Width", "Called real, %", header=True)
    for number, (title, rivals) in enumerate(RIVALS.items()):
        random, found = np.random.default_rng([seed, 3, number]), []
        # Luck is given only to models of the same areas, whose true difference it leaves at 0.
        (strata, kinds), truth = lay_out(rivals.a), min(rivals.b_areas) - min(rivals.a.areas)
        for _ in range(repeats):
            difference = worst_case_difference(strata, *draw_runs(rivals, strata, kinds, random))
            assert difference
            _, low, high, p_value = difference
            found.append([covers(low, truth, high), high - low, p_value < LEVEL])
        covered, width, alarms = np.mean(found, axis=0)
        print_row(title, f"{repeats:,}", f"{truth:+.2f}", percent(covered), f"{width:.3f}", percent(alarms))


def measure_rates(
    right: np.ndarray, cells: np.ndarray, patients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's share of right rows and its effective size, as an audit does for its groups."""
    (run,) = resample(np.ones_like(cells), [right.astype(int)], cells, (cells.max() + 1, 2), patients)
    read = of_class(1, recalls)
    return read(run.counts).values[0], estimate_effective_sizes(read, run)[0]


def print_predictive_values(repeats: int, seed: int) -> None:
    titles = "Positives, negatives", "Repeats", "Sensitivity", "Specificity", "Prevalence"
    print_row(*titles, "Covers PPV, %", "Covers NPV, %", header=True)
    for number, (positives, negatives, rows, sensitivity, specificity, prevalence) in enumerate(CLINICS):
        random, found = np.random.default_rng([seed, 4, number]), []
        patients = np.repeat(np.arange(positives + negatives), rows)
        sides, chances = (patients >= positives).astype(int), np.array([sensitivity, specificity])
        shares = np.array([prevalence, 1 - prevalence])
        truths = shares * chances / (shares * chances + (shares * (1 - chances))[::-1])
        for _ in range(2 * repeats):
            right = ndtr(draw_noise(patients, WITHIN_PATIENT, random)) < chances[sides]
            rates, sizes = measure_rates(right, sides, patients)
            values = compute_predictive_values(rates[0], sizes[0], rates[1], sizes[1], prevalence)
            pairs = zip(values, truths, strict=True)
            found.append([covers(one.low, truth, one.high) if one else np.nan for one, truth in pairs])
        title = f"{positives}, {negatives}" + (f" patients with {rows} rows each" if rows > 1 else "")
        settings = map(str, (sensitivity, specificity, prevalence))
        print_row(title, f"{len(found):,}", *settings, *map(percent, np.nanmean(found, axis=0)))


def print_kinds(repeats: int, seed: int) -> None:
    titles = "Wilson's covers 0.55 / 0.95 / 0.80, %", "Clopper and Pearson's, %"
    print_row("Cases of each kind", "Repeats", *titles, header=True)
    for number, (title, mix) in enumerate(KINDS.items()):
        random, found = np.random.default_rng([seed, 5, number]), []
        for _ in range(3 * repeats):
            right, _, kinds, patients = draw_cases(mix, random)
            rates, sizes = measure_rates(right, kinds, patients)
            both = wilson(rates, sizes), np.transpose(list(map(bound_rate, rates, sizes)))[1:]
            found.append([list(map(covers, low, mix.sensitivities, high)) for low, high in both])
        print_row(
            title, f"{len(found):,}", *(" / ".join(map(percent, one)) for one in np.mean(found, axis=0))
        )


def halve(statistic: Statistic, counts: Counts) -> Statistic:
    """Set the lighter half of the groups against the darker."""
    count = len(counts.actual) - 1
    return between_sets(statistic, range(count // 2), range(count // 2, count))


def compute_true_opportunities(model: Model) -> np.ndarray:
    return np.array([halve(one, model.truth)(model.truth) for one in OPPORTUNITY_STATISTICS.values()])


def print_opportunities(repeats: int, seed: int) -> None:
    titles = map(str.capitalize, OPPORTUNITY_STATISTICS)
    print_row("Test set", "Gap, or A's; B's", "Repeats", "True Eopp1", *titles, header=True)
    for number, (name, *gaps) in enumerate(OPPORTUNITIES):
        random, found = np.random.default_rng([seed, 6, number]), []
        models = [Model(TEST_SETS[name], gap) for gap in gaps]
        *before, truths = map(compute_true_opportunities, models)
        truths = truths - sum(before)
        # Comparisons and 114 classes are slow to measure.
        for _ in range(max(repeats // (15 if name == "114 classes" else 4 if before else 1), 4)):
            sample = Sample(TEST_SETS[name], random)
            said = [sample.predict(model) for model in models]
            runs = resample(sample.labels, said, sample.groups, sample.shape, sample.patients)
            covered = []
            for statistic, truth in zip(OPPORTUNITY_STATISTICS.values(), truths, strict=True):
                measured = [Simulation(halve(statistic, run.counts), [run]) for run in runs]
                one = estimate_difference(*measured) if before else measured[0].interval
                covered.append(covers(one.low, truth, one.high))
            found.append(covered)
        row = name, "; ".join(gaps), f"{len(found):,}", f"{truths[1]:.2f}"
        print_row(*row, *map(percent, np.mean(found, axis=0)))


if __name__ == "__main__":
    parts = {
        "false-alarms": print_false_alarms,
        "power": print_power,
        "kinds": print_kinds,
        "worst-case": print_worst_cases,
        "worst-case-differences": print_worst_case_differences,
        "predictive-values": print_predictive_values,
        "opportunity": print_opportunities,
    }
    print_tables(__doc__, parts)
