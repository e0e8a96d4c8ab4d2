"""Whether the groups' mixes of diagnoses explain a gap in sensitivity, or hide one.

Every array has one value for each positive case. Cases of unknown group take no part, and those of unknown
diagnosis are a kind of their own.
"""

import zlib
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from fairdisco_hub.metrics.counts import divide
from fairdisco_hub.metrics.intervals import count_tail_share
from fairdisco_hub.metrics.resampling import encode_jointly, shuffle_table

_ROW_SHUFFLES, _PATIENT_SHUFFLES = 1_999, 999
_EXACT_FLOOR = 1e-12
_ROUNDING = 1e-7
_CELLS_AT_ONCE = 2_000_000
# Drawing one cell of a table takes about as long as shuffling this many patients.
_PATIENTS_PER_CELL = 5


class AdjustedTest(NamedTuple):
    """The test that, within each kind of cancer, all groups have one sensitivity."""

    p_value: float
    floor: float
    """The smallest p-value that the calculation can give. One that equals it stands for "this or less"."""
    furthest_below: int | None
    """The group that falls short of its expected sensitivity by the most standard errors, if any does."""
    compared: tuple[int, ...]
    """The groups that can trade cases with another. Of the rest, a large p-value says nothing."""


def standardise_sensitivity(
    found: np.ndarray, groups: np.ndarray, diagnoses: np.ndarray, group_count: int
) -> np.ndarray:
    """Return the sensitivity that each group's mix of diagnoses predicts, or NaN where it has no case.

    This is indirect standardisation: sum_k (n_gk / n_g) p_k, where group g has n_gk cases of kind k, and p_k
    is that kind's sensitivity over all known groups.
    """
    known = groups >= 0
    found, groups, kinds = found[known], groups[known], diagnoses[known].astype(np.int64) + 1
    cases = np.bincount(kinds, minlength=1)
    mixes = np.bincount(kinds * group_count + groups, minlength=len(cases) * group_count)
    mixes = mixes.reshape(len(cases), group_count)
    rates = np.bincount(kinds, found, len(cases)) / np.maximum(cases, 1)
    return divide(rates @ mixes, mixes.sum(axis=0))


def compare_within_diagnoses(
    found: np.ndarray, groups: np.ndarray, diagnoses: np.ndarray, patients: np.ndarray | None = None
) -> AdjustedTest:
    """Test the gap in sensitivity with the groups shuffled within each kind of cancer.

    A group's excess is the cases found less those expected, T_g = sum_k (found_gk - n_gk p_k), which is the
    numerator of Cochran, Mantel and Haenszel's statistic. For two groups of independent cases the p-value is
    the exact form of their test: P(|T| >= |observed|), given each kind's margins.

    Otherwise each group's excess becomes a normal score, and the largest is judged against the shuffles. The
    score allows for skew, so one miss in a tiny group neither fakes a gap nor hides another's.

    A patient's m cases move together, among the patients of the same commonest kind. Each case is set against
    its own kind's p_k and weighs 1 / (1 + rho (m - 1)), so that patients with few and with many can trade
    places. The correlation rho is uncertain, so the larger p-value at the two ends of its range counts.
    """
    known = groups >= 0
    codes, groups = np.unique(groups[known], return_inverse=True)
    if len(codes) < 2:
        return AdjustedTest(1.0, _EXACT_FLOOR, None, ())
    found, kinds = found[known].astype(bool), encode_jointly([diagnoses[known].astype(np.int64)])
    hits, cases = (_cross(kinds, groups, weights) for weights in (found, None))
    # A patient who appears in two groups is two patients here.
    units = np.arange(len(found)) if patients is None else encode_jointly([patients[known], groups])
    profiles = _profile_patients(found, groups, kinds, units)
    independent = units.max() + 1 == len(units)
    excess = (hits - cases * hits.sum(axis=1, keepdims=True) / cases.sum(axis=1, keepdims=True)).sum(axis=0)

    if independent and len(codes) == 2:
        p_value, floor, observed = _compute_exact_p(hits, cases, 0), _EXACT_FLOOR, excess
    else:
        shuffles = _ROW_SHUFFLES if independent else _PATIENT_SHUFFLES
        scores = _score_shuffles(profiles, shuffles)
        largest = np.abs(scores).max(axis=1)
        p_value = float(count_tail_share(largest[:, 1:] >= largest[:, :1] - _ROUNDING).max())
        floor, observed = 1 / (shuffles + 1), scores[..., 0].mean(axis=0)
        if independent and p_value <= floor:
            # Beyond the reach of the shuffles, Bonferroni's bound says more.
            bound = len(codes) * min(_compute_exact_p(hits, cases, group) for group in range(len(codes)))
            if bound < floor:
                p_value, floor = bound, _EXACT_FLOOR

    below = np.flatnonzero(excess < -_ROUNDING)
    furthest = int(codes[below[observed[below].round(9).argmin()]]) if len(below) else None
    present = np.zeros(cases.shape, bool)
    np.logical_or.at(present, profiles.strata, profiles.members > 0)
    compared = codes[present[present.sum(axis=1) > 1].any(axis=0)]
    return AdjustedTest(max(p_value, floor), floor, furthest, tuple(compared.tolist()))


def _cross(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    height, width = rows.max() + 1, columns.max() + 1
    return np.bincount(rows * width + columns, weights, height * width).astype(np.int64).reshape(-1, width)


def _compute_exact_p(hits: np.ndarray, cases: np.ndarray, group: int) -> float:
    """Set one group against the rest, from tables [kinds, groups]. Its hits are a sum of hypergeometrics."""
    chances, fewest = np.ones(1), 0
    for own, found, total in zip(cases[:, group], hits.sum(axis=1), cases.sum(axis=1), strict=True):
        possible = np.arange(max(0, own + found - total), min(own, found) + 1)
        cells = np.array([possible, own - possible, found - possible, total - own - found + possible])
        logs = -gammaln(cells + 1).sum(axis=0)
        kept = logs > logs.max() - 60  # The rest add far less than the floor.
        chances = np.convolve(chances / chances.sum(), np.exp(logs[kept] - logs.max()))
        fewest += possible[kept][0]
    expected = cases[:, group] @ (hits.sum(axis=1) / cases.sum(axis=1))
    distances = np.abs(fewest + np.arange(len(chances)) - expected)
    as_far = distances >= abs(hits[:, group].sum() - expected) - _ROUNDING
    return float(chances[as_far].sum() / chances.sum())


class _CaseProfiles(NamedTuple):
    """Patients with the same hits and cases of each kind have one profile."""

    hits: sparse.csr_array
    cases: sparse.csr_array
    """Both are [profiles, kinds]."""
    members: np.ndarray
    """[profiles, groups] counts the patients."""
    strata: np.ndarray
    """Each profile's commonest kind, and of equals the first."""


def _profile_patients(
    found: np.ndarray, groups: np.ndarray, kinds: np.ndarray, units: np.ndarray
) -> _CaseProfiles:
    hits, cases = (sparse.csr_array((part, (units, kinds))) for part in (found * 1, np.ones_like(kinds)))
    # A sum of random marks identifies a set of cases, and sorts the profiles, whatever the order of the rows.
    marks = np.random.default_rng(0).random((2, cases.shape[1]))
    _, first, profiles = np.unique(hits @ marks[0] + cases @ marks[1], return_index=True, return_inverse=True)
    group_of = np.zeros(len(profiles), np.int64)
    group_of[units] = groups
    strata = np.ravel(cases[first].argmax(axis=1))
    return _CaseProfiles(hits[first], cases[first], _cross(profiles, group_of), strata)


def _bound_correlation(profiles: _CaseProfiles) -> np.ndarray:
    """Return the least and greatest plausible correlation between two cases of one patient."""
    hits, cases, patients = profiles.hits, profiles.cases, profiles.members.sum(axis=1)
    rates = (patients @ hits) / (patients @ cases)
    variances = rates * (1 - rates)
    room = (cases @ np.sqrt(variances)) ** 2 - cases @ variances
    informative = patients[room > 1e-12].sum()
    if not informative:
        return np.ones(1)
    surplus = (hits.sum(axis=1) - cases @ rates) ** 2 - cases @ variances
    estimate, doubt = np.clip((patients @ surplus) / (patients @ room), 0, 1), 2 / np.sqrt(informative)
    return np.unique(np.clip([estimate - doubt, estimate + doubt], 0, 1))


def _weigh_profiles(profiles: _CaseProfiles, correlation: float) -> np.ndarray:
    """Return [3, profiles]: a patient's weighted excess of hits, its variance and its third cumulant."""
    hits, cases = profiles.hits, profiles.cases
    weights = 1 / (1 + correlation * (cases.sum(axis=1) - 1))
    worth = weights * profiles.members.sum(axis=1)
    rates = (worth @ hits) / (worth @ cases)
    variances = rates * (1 - rates)
    excess = hits.sum(axis=1) - cases @ rates
    return weights * np.array([excess, cases @ variances, cases @ (variances * (1 - 2 * rates))])


def _score_shuffles(profiles: _CaseProfiles, shuffles: int) -> np.ndarray:
    """Return each group's normal score, as [correlations, groups, 1 + shuffles] with the observed one first.

    A group with the share s of a stratum's variance V adds V s (1 - s) to the variance of its excess. With z
    its excess in standard errors and g the skew, Wilson and Hilferty's cube root c = (1 + g z / 2)^(1/3)
    gives the score 6 (c - 1) / g = 3 z / (c^2 + c + 1).
    """
    moments = np.stack([_weigh_profiles(profiles, one) for one in _bound_correlation(profiles)], axis=1)
    # Seeded by the table. One seed for all would carry its luck into every user's rate of false alarms.
    random = np.random.default_rng(zlib.crc32(profiles.members.tobytes()))
    totals = np.zeros((*moments.shape[:2], profiles.members.shape[1], 1 + shuffles))
    for stratum in np.unique(profiles.strata):
        chosen = profiles.strata == stratum
        members, own = profiles.members[chosen], moments[..., chosen]
        present = np.flatnonzero(members.any(axis=0))
        if len(present) < 2 or not own[1].any():
            continue
        excess, variance, third = _sum_by_group(own, members[:, present], shuffles, random)
        share = variance / variance.sum(axis=1, keepdims=True)
        totals[0][:, present] += excess - share * excess.sum(axis=1, keepdims=True)
        totals[1][:, present] += variance * (1 - share)
        totals[2][:, present] += third * (1 - share) * (1 - 2 * share)
    excess, variance, third = totals
    variance = np.where(variance > 1e-12, variance, np.inf)
    root = np.cbrt(1 + third * excess / (2 * variance**2))
    return 3 * excess / np.sqrt(variance) / (root**2 + root + 1)


def _sum_by_group(
    moments: np.ndarray, members: np.ndarray, shuffles: int, random: np.random.Generator
) -> np.ndarray:
    """Sum `moments` [..., profiles] into [..., groups, 1 + shuffles], as observed and then as shuffled."""
    by_cell = members.size * _PATIENTS_PER_CELL < members.sum()
    step = max(1, _CELLS_AT_ONCE // (members.size if by_cell else members.sum()))
    flat = moments.reshape(-1, len(members))
    sums = [(flat @ members)[..., None]]
    for start in range(0, shuffles, step):
        draws = min(step, shuffles - start)
        if by_cell:
            sums.append(np.tensordot(flat, shuffle_table(members, draws, random), axes=1))
        else:
            sums.append((_deal_patients(members, draws, random) @ flat.T).reshape(draws, -1, len(flat)).T)
    return np.concatenate(sums, axis=-1).reshape(*moments.shape[:-1], members.shape[1], -1)


def _deal_patients(members: np.ndarray, draws: int, random: np.random.Generator) -> sparse.csr_array:
    """Shuffle the patients one by one, into counts [draws * groups, profiles]."""
    profiles = np.repeat(np.arange(len(members)), members.sum(axis=1))
    dealt = random.permuted(np.tile(profiles, (draws, 1)), axis=1).ravel()
    ends = np.cumsum(np.tile(members.sum(axis=0), draws))
    return sparse.csr_array((np.ones(len(dealt)), dealt, np.append(0, ends)), shape=(len(ends), len(members)))
