"""Whether groups differ in how many positive cases are missed, and what a test set can show of that."""

import math
import zlib

import numpy as np
from scipy.special import bdtr, betaincinv, gammaln, ndtr, ndtri

from fairdisco_hub.metrics.intervals import LEVEL, TAIL, Z_95, Difference, Interval, count_tail_share
from fairdisco_hub.metrics.resampling import count_members, encode_jointly, shuffle_table

_FEWEST_DRAWS, _MOST_DRAWS = 1_000, 10_000
_NUMBERS_AT_ONCE = 60_000


def run_equal_sensitivity_test(
    found: np.ndarray, groups: np.ndarray, patients: np.ndarray | None = None
) -> float:
    """Test that all groups have one sensitivity. Each array has one value for each positive case.

    Each group is set against the rest by Fisher's measure of surprise, and the largest surprise is judged
    by shuffling patients between groups. A tiny group cannot be very surprising, so it hides nothing, as it
    would in a test of the gap's size.
    """
    groups = encode_jointly([groups])
    # A patient who appears in two groups is two patients here.
    units = np.arange(len(found)) if patients is None else encode_jointly([patients, groups])
    cases, hits = np.bincount(units), np.bincount(units, found).astype(np.int64)
    profiles, count = encode_jointly([cases, hits]), int(groups.max()) + 1
    members = count_members(profiles, units, groups, count)
    independent = cases.max() == 1
    if independent and count == 2:
        return _find_smallest_fisher_p(found, groups)

    draws = int(np.clip(_NUMBERS_AT_ONCE // members.size, _FEWEST_DRAWS, _MOST_DRAWS))
    tables = shuffle_table(members, draws, np.random.default_rng(zlib.crc32(members.tobytes())))
    tables, p_value = np.dstack([members, tables]), 0.0
    # Weighted by what their rows are worth, patients with few and with many rows can trade places. That
    # worth is itself uncertain, so the larger p-value counts.
    for correlation in _bound_correlation(hits, cases):
        worth = np.zeros((2, len(members)))
        worth[:, profiles] = np.stack([hits, cases - hits]) / (1 + correlation * (cases - 1))
        surprise = _find_largest_surprise(*np.tensordot(worth, tables, axes=1))
        p_value = max(p_value, float(count_tail_share(surprise[1:] >= surprise[0] - 1e-7)))
    if independent and p_value <= 1 / draws:
        # Beyond the reach of the shuffles, Bonferroni's bound says more.
        return min(p_value, count * _find_smallest_fisher_p(found, groups))
    return p_value


def _bound_correlation(hits: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Give the least and greatest plausible correlation between two cases of one patient."""
    rate, pairs = hits.sum() / cases.sum(), (cases * (cases - 1)).sum()
    if not pairs or rate in (0, 1):
        return np.ones(1)
    excess = ((hits - rate * cases) ** 2).sum() / (rate * (1 - rate)) - cases.sum()
    doubt = 2 / np.sqrt((cases > 1).sum())
    return np.unique(np.clip(np.clip(excess / pairs, 0, 1) + np.array([-doubt, doubt]), 0, 1))


def _find_largest_surprise(hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Find, from [groups, draws], how much less likely a group's table is than expected, in logs."""

    def improbability(found: np.ndarray, missed: np.ndarray) -> np.ndarray:
        cells = found, missed, all_hits - found, all_misses - missed
        return np.sum([gammaln(cell + 1) for cell in cells], axis=0)

    all_hits, all_misses, cases = hits[:, 0].sum(), misses[:, 0].sum(), hits + misses
    expected = cases * all_hits / (all_hits + all_misses)
    return (improbability(hits, misses) - improbability(expected, cases - expected)).max(axis=0)


def _find_smallest_fisher_p(found: np.ndarray, groups: np.ndarray) -> float:
    from scipy.stats import fisher_exact  # Slow to import.

    table = np.bincount(groups * 2 + found, minlength=2 * (groups.max() + 1)).reshape(-1, 2)
    return min(float(fisher_exact([own, table.sum(axis=0) - own]).pvalue) for own in table)


def estimate_gap_interval(rates: np.ndarray, sizes: np.ndarray, p_value: float) -> Interval:
    """Estimate the highest rate less the lowest, from groups worth `sizes` independent cases each.

    Each pair's difference has an interval made from the two exact ones (Zou and Donner's rule). The upper
    end is the largest of theirs. So is the lower, but it allows for the choice among the pairs, and is 0
    where the test finds no gap.
    """

    def reach(tail: float) -> np.ndarray:
        """Give [i, j]: how far the true rate of i less that of j may lie below the observed difference."""
        hits, misses = rates * sizes, (1 - rates) * sizes
        low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
        high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1)
        return np.hypot((rates - low)[:, None], high - rates)

    differences, pairs = rates[:, None] - rates, ~np.eye(len(rates), dtype=bool)
    low = (differences - reach(LEVEL / pairs.sum()))[pairs].max() if p_value < LEVEL else 0
    high = (differences + reach(TAIL).T)[pairs].max()
    return Interval(float(differences.max()), max(float(low), 0.0), min(float(high), 1.0))


def estimate_paired_difference(gains: np.ndarray) -> Difference:
    """Give Bonett and Price's interval for the mean of independent `gains`, each from -1 to 1.

    It adds one case gained and one lost, since a few cases on which two models agree prove little.
    """
    cases = len(gains) + 2
    centre = gains.sum() / cases
    error = np.sqrt((((gains**2).sum() + 2) / cases - centre**2) / cases)
    low, high = np.clip(centre + np.array([-1, 1]) * Z_95 * error, -1, 1)
    return Difference(float(gains.mean()), float(low), float(high), float(2 * ndtr(-abs(centre) / error)))


def run_mcnemar_test(only_a: int, only_b: int) -> float:
    """Run McNemar's exact test, from the cases that one model alone missed."""
    return min(2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5)), 1.0)


POWER = 0.8
DEFAULT_GAP = 0.1


def count_cases_needed(sensitivity: float, gap: float) -> int | None:
    """Count the independent positive cases that each group needs to tell `sensitivity` from `gap` less."""
    if gap > sensitivity:
        return None
    return math.ceil((float(_find_gap_needed(sensitivity, np.array(gap), 1, 1, TAIL)) / gap) ** 2)


def find_detectable_gaps(sensitivity: float, sizes: np.ndarray) -> list[float | None]:
    """Find each group's smallest shortfall from the others' `sensitivity` that the test would show.

    That test looks at every group and is exact, hence the shared level and the continuity correction.
    """
    tail = TAIL / len(sizes) if len(sizes) > 2 else TAIL
    gaps = np.arange(1, int(sensitivity * 1000) + 1) / 1000
    smallest: list[float | None] = []
    for own, rest in zip(sizes, sizes.sum() - sizes, strict=True):
        shown = gaps[gaps - (1 / own + 1 / rest) / 2 >= _find_gap_needed(sensitivity, gaps, own, rest, tail)]
        smallest.append(float(shown[0]) if len(shown) else None)
    return smallest


def _find_gap_needed(sensitivity: float, gap: np.ndarray, own: float, rest: float, tail: float) -> np.ndarray:
    """Add to the test's critical difference the margin that the observed one keeps with chance `POWER`."""
    lower = np.maximum(sensitivity - gap, 0)
    pooled = (own * lower + rest * sensitivity) / (own + rest)
    if_equal = np.sqrt(pooled * (1 - pooled) * (1 / own + 1 / rest))
    if_apart = np.sqrt(lower * (1 - lower) / own + sensitivity * (1 - sensitivity) / rest)
    return ndtri(1 - tail) * if_equal + ndtri(POWER) * if_apart
