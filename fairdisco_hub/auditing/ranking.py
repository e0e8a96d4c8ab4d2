"""The score that orders a board, and the paired tests that say which differences are beyond noise.

They are the tests of `compare`, with no correction for their number. A correction would let an entry share
first place although `compare` finds it worse than another.
"""

from itertools import combinations
from statistics import stdev

import numpy as np

from fairdisco_hub.auditing.compare import Pair
from fairdisco_hub.auditing.diagnoses import estimate_worst_case, find_strata
from fairdisco_hub.auditing.entries import Standing, Unranked, WorstBand, average
from fairdisco_hub.auditing.misses import find_patients
from fairdisco_hub.auditing.subsets import encode_diagnoses
from fairdisco_hub.metrics.intervals import LEVEL, estimate_difference
from fairdisco_hub.metrics.sensitivity import estimate_paired_difference
from fairdisco_hub.metrics.worst_case import FEWEST_CASES, find_worst_case_leads
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Estimate

Contest = dict[str, list[Predictions]]
"""By entry, its seeds on the same rows, with bands for groups."""
Leads = set[tuple[str, str]]
"""The pairs of entries in which the first is better beyond noise."""
Scores = dict[str, tuple[Estimate, float | None]]
"""By entry, its score, and the standard deviation between its seeds."""


def rank_entries(entries: Contest, contaminated: set[str]) -> dict[str, Standing]:
    """Score and rank entries, the best first.

    The score is the worst-case AUC or, with no positive class, the worst band's balanced accuracy.
    """
    truth = next(iter(entries.values()))[0]
    if truth.positive_class is None:
        scores, leads = _score_worst_bands(entries)
        chance = 1 / len(np.unique(truth.label))
        too_small = max(np.bincount(truth.group + 1)[1:], default=len(truth)) < FEWEST_CASES
    else:
        scores, leads, too_small = _score_worst_cases(entries)
        chance = 0.5

    def find_obstacle(name: str) -> Unranked | None:
        if name in contaminated:
            return "contaminated"
        if too_small:
            return "too few cases"
        if name not in scores:
            return "no probabilities"
        return "could be chance" if (scores[name][0].low or 0) <= chance else None

    def place(name: str) -> tuple[bool, bool, float, str]:
        score = scores[name][0].value if name in scores and not too_small else None
        return name in contaminated, bool(obstacles[name]), -round(score or 0, 9), name

    obstacles = {name: find_obstacle(name) for name in entries}
    order = sorted(entries, key=place)
    tested = [name for name in order if obstacles[name] in (None, "could be chance")]
    beaten_by = {name: frozenset(rival for rival in tested if (rival, name) in leads) for name in tested}
    ranks = share_ranks({name: beaten_by[name] for name in tested if not obstacles[name]})
    return {
        name: Standing(
            *scores.get(name, (Estimate(), None)), beaten_by.get(name), ranks.get(name), obstacles[name]
        )
        for name in order
    }


def share_ranks(beaten_by: dict[str, frozenset[str]]) -> dict[str, int]:
    """Down the order, entries share a rank until one is beaten by one of them. Its place is the next rank.

    Counting the entries that beat each would not follow the order, as a noisy entry is beaten by fewer.
    An entry that any other beats is never first, even if that other has no rank.
    """
    ranks: dict[str, int] = {}
    rank = 1
    for place, (name, better) in enumerate(beaten_by.items(), 1):
        if any(rank == 1 or ranks.get(rival) == rank for rival in better):
            rank = max(place, rank + 1)
        ranks[name] = rank
    return ranks


def _score_worst_cases(entries: Contest) -> tuple[Scores, Leads, bool]:
    """Give every entry the same strata, though an earlier record may lack the diagnoses."""
    runs = [run for seeds in entries.values() for run in seeds]
    names, codes = encode_diagnoses(next((run for run in runs if "diagnosis" in run.columns), runs[0]))
    if not (runs[0].groups or names):
        names, codes = ["all cases"], np.zeros_like(codes)
    strata = find_strata(runs[0], codes, find_patients(runs))
    scored = {
        name: seeds for name, seeds in entries.items() if all(run.positive_score is not None for run in seeds)
    }
    if not strata.rows:
        return {}, set(), True
    scores: Scores = {}
    for name, seeds in scored.items():
        each = [estimate_worst_case(run, names, codes) for run in seeds]
        scores[name] = average(each), stdev(one.value or 0.0 for one in each) if len(each) > 1 else None
    models = {name: [np.asarray(run.positive_score) for run in seeds] for name, seeds in scored.items()}
    return scores, find_worst_case_leads(strata, models), len(strata.negatives) < FEWEST_CASES


def _score_worst_bands(entries: Contest) -> tuple[Scores, Leads]:
    measured = dict(zip(entries, WorstBand.measure(list(entries.values())), strict=True))
    leads = set()
    for a, b in combinations(entries, 2):
        change = estimate_difference(measured[a].simulation, measured[b].simulation)
        if change.p_value < LEVEL:
            leads.add((b, a) if change.value > 0 else (a, b))
    return {name: (one.estimate, one.spread) for name, one in measured.items()}, leads


def find_fewer_misses(entries: Contest, band: str) -> Leads:
    """Find the pairs in which the first entry misses fewer of one band's positive cases, beyond noise."""
    truth = next(iter(entries.values()))[0]
    rows = np.flatnonzero((truth.group == truth.groups.index(band)) & (truth.label == truth.positive_code))
    cases = {name: [run.take(rows).against_the_rest() for run in seeds] for name, seeds in entries.items()}
    found = {name: np.mean([run.correct for run in seeds], axis=0) for name, seeds in cases.items()}
    leads = set()
    for a, b in combinations(entries, 2):
        # The whole test is never surer than this formula, which is far quicker.
        if estimate_paired_difference(found[b] - found[a]).p_value < LEVEL:
            change = Pair(cases[a], cases[b]).compare_rate("sensitivity")
            if change.value and change.p_value is not None and change.p_value < LEVEL:
                leads.add((b, a) if change.value > 0 else (a, b))
    return leads
