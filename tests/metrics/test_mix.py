from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2, fisher_exact, hypergeom

from fairdisco_hub.metrics.mix import compare_within_diagnoses, standardise_sensitivity

# Each cell is a group, a kind, the cases found and the cases missed.
EXPLAINED = [(0, 0, 6, 6), (0, 1, 81, 9), (1, 0, 25, 25), (1, 1, 9, 1)]
HIDDEN = [(0, 0, 62, 28), (0, 1, 50, 1), (1, 0, 9, 13), (1, 1, 103, 16)]
ROWS = st.lists(
    st.tuples(st.booleans(), st.integers(-1, 3), st.integers(-1, 2), st.integers(0, 12)), max_size=40
)


def expand(cells):
    rows = [
        (case < hits, group, kind) for group, kind, hits, misses in cells for case in range(hits + misses)
    ]
    return tuple(map(np.array, zip(*rows, strict=True)))


def columns_of(rows):
    found, *codes = np.array(rows, int).reshape(-1, 4).T
    return found.astype(bool), *codes


def cochran_mantel_haenszel(found, groups, kinds, correction):
    excess = variance = 0
    for kind in set(kinds):
        hit, first = found[kinds == kind], groups[kinds == kind] == 0
        excess += (hit & first).sum() - hit.sum() * first.mean()
        variance += first.sum() * (~first).sum() * hit.sum() * (~hit).sum() / len(hit) ** 2 / (len(hit) - 1)
    return chi2.sf((abs(excess) - correction) ** 2 / variance, 1)


def test_a_gap_that_the_mix_explains_has_a_p_value_of_one():
    rows = expand(EXPLAINED)
    assert fisher_exact([[87, 15], [34, 26]]).pvalue < 0.001
    test = compare_within_diagnoses(*rows)
    assert (test.p_value, test.furthest_below, test.compared) == (1, None, (0, 1))
    assert standardise_sensitivity(*rows, 2) == pytest.approx([87 / 102, 34 / 60])


def test_a_gap_that_the_mix_hides_agrees_with_cochran_mantel_haenszel():
    rows = expand(HIDDEN)
    test = compare_within_diagnoses(*rows)
    assert cochran_mantel_haenszel(*rows, 0) * 0.9 < test.p_value < cochran_mantel_haenszel(*rows, 0.5) < 0.01
    assert test.furthest_below == 1


def test_two_groups_get_the_p_value_of_every_possible_shuffle():
    rows = expand([(0, 0, 3, 0), (1, 0, 1, 3), (0, -1, 2, 1), (1, -1, 0, 2)])
    sums = np.add.outer(
        *([sum(one) for one in combinations(rows[0][rows[2] == kind], 3)] for kind in (0, -1))
    )
    exact = np.mean(abs(sums - sums.mean()) >= 5 - sums.mean() - 1e-9)
    assert compare_within_diagnoses(*rows).p_value == pytest.approx(exact)


def test_tiny_groups_neither_hide_a_gap_nor_fake_one():
    tiny = [(2, 1, 0, 1), (3, 1, 1, 0), (4, 0, 1, 1)]
    beside = compare_within_diagnoses(*expand(HIDDEN + tiny))
    assert beside.p_value < 0.01
    assert beside.furthest_below == 1
    assert compare_within_diagnoses(*expand(EXPLAINED + tiny)).p_value > 0.05


@pytest.mark.parametrize("scale", [1, 30])
def test_copies_of_a_patients_photograph_add_no_evidence(scale):
    cells = [(0, 0, 10, 6), (0, 1, 16, 2), (1, 0, 7, 9), (1, 1, 14, 4)]
    rows = expand(cells + [(group, 2, 2 * scale, scale) for group in (0, 1)])
    copies, patients = [np.repeat(one, 6) for one in rows], np.repeat(np.arange(len(rows[0])), 6)
    once = compare_within_diagnoses(*rows).p_value
    assert compare_within_diagnoses(*copies).p_value < once / 5
    assert compare_within_diagnoses(*copies, patients).p_value == pytest.approx(once, abs=0.05)


def test_a_patients_cancers_of_two_kinds_move_together():
    found, groups, _ = expand([(0, 0, 14, 6), (1, 0, 8, 12)])
    twice = np.tile(found, 2), np.tile(groups, 2), np.repeat([0, 1], 40), np.tile(np.arange(40), 2)
    once = 2 * hypergeom.sf(13, 40, 22, 20)
    assert compare_within_diagnoses(*twice).p_value == pytest.approx(once, abs=0.03)


def test_the_floor_says_how_far_the_calculation_reaches():
    rows = expand([(0, 0, 40, 0), (1, 0, 20, 20), (2, 0, 40, 0)])
    exact = compare_within_diagnoses(*rows)
    assert exact.floor < exact.p_value == pytest.approx(3 * hypergeom.pmf(20, 120, 20, 40))
    by_patient = compare_within_diagnoses(*rows, np.arange(120) // 2)
    assert by_patient.p_value == by_patient.floor == 0.001


def test_groups_that_share_no_kind_are_not_compared():
    test = compare_within_diagnoses(*expand([(0, 0, 5, 20), (1, 1, 20, 1), (4, -1, 3, 3)]))
    assert (test.p_value, test.furthest_below, test.compared) == (1, None, ())


@given(ROWS)
def test_expected_sensitivity_is_the_mean_of_the_kinds_own(rows):
    found, groups, kinds, _ = columns_of(rows)
    known = pd.DataFrame({"found": found, "group": groups, "kind": kinds})[groups >= 0]
    expected = known.groupby("kind").found.transform("mean").groupby(known.group).mean().reindex(range(4))
    np.testing.assert_allclose(standardise_sensitivity(found, groups, kinds, 4), expected.astype(float))


@settings(max_examples=60, deadline=None)
@given(ROWS, st.randoms(use_true_random=False), st.booleans())
def test_row_order_patient_numbers_and_unknown_groups_change_nothing(rows, random, with_patients):
    others = [(found, group, kind, 50 - patient) for found, group, kind, patient in rows if group >= 0]
    random.shuffle(others)
    first, second = (
        compare_within_diagnoses(*columns_of(one)[: 4 if with_patients else 3]) for one in (rows, others)
    )
    assert first == second
    assert 0 < first.floor <= first.p_value <= 1
