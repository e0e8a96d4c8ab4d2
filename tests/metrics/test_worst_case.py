import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import bootstrap, mannwhitneyu
from sklearn.metrics import roc_auc_score

from fairdisco_hub.metrics.worst_case import (
    SMALLEST_P,
    Strata,
    Stratum,
    worst_case_auc,
    worst_case_difference,
)

KINDS = np.repeat([0, 1, 2, -1, 3], [30, 90, 29, 40, 211])
POSITIVE = KINDS != 3
BANDS = np.arange(len(KINDS)) % 3 - 1
STRATA = Strata(POSITIVE, BANDS, KINDS)


def draw_scores(seed, distances=(1, 2, -3, 2)):
    return np.array([*distances[:3], 0, distances[3]])[KINDS] + np.random.default_rng(seed).normal(size=400)


def area_of(chosen, scores):
    rows = chosen | ~POSITIVE
    return roc_auc_score(POSITIVE[rows], scores[rows])


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 10**6), st.tuples(*[st.floats(-9, 9)] * 4), st.integers(-2, 2))
def test_it_is_the_lowest_area_of_the_known_strata_of_thirty_cases(seed, distances, digits):
    scores = draw_scores(seed, distances).round(digits)
    areas = [area_of(codes == code, scores) for codes in (BANDS, KINDS) for code in (0, 1)]
    worst = worst_case_auc(STRATA, scores)
    assert list(worst.areas.values()) == pytest.approx(areas)
    assert worst.areas[worst.stratum] == pytest.approx(min(areas))
    value, low, high = worst.interval
    assert 0 <= low <= value == pytest.approx(min(areas)) and value <= high <= 1 and low < high
    order = np.random.default_rng(seed).permutation(400)
    reordered = worst_case_auc(Strata(POSITIVE[order], BANDS[order], KINDS[order]), scores[order])
    assert reordered.interval == pytest.approx(worst.interval)
    assert reordered.stratum == worst.stratum


def test_it_names_the_stratum():
    assert worst_case_auc(STRATA, draw_scores(0, (0, 3, 3, 3))).stratum == Stratum("diagnosis", 0, 30)


@pytest.mark.parametrize("positive", [np.arange(60) < 29, np.ones(60, bool)])
def test_there_is_none_without_thirty_cases_and_a_negative(positive):
    strata, scores = Strata(positive, np.zeros(60, int), None), np.arange(60.0)
    assert worst_case_auc(strata, scores) is None
    assert worst_case_difference(strata, [scores], [scores]) is None


def test_equal_strata_are_covered_although_their_lowest_is_biased():
    random, kinds = np.random.default_rng(0), np.repeat(np.arange(-1, 6), [300, *[30] * 6])
    strata = Strata(kinds >= 0, None, kinds)
    found = np.array([worst_case_auc(strata, random.random(480)).interval for _ in range(100)])
    assert found[:, 0].mean() < 0.45
    assert ((found[:, 1] <= 0.5) & (found[:, 2] >= 0.5)).mean() >= 0.93


def test_copies_of_a_patients_photograph_add_no_evidence():
    scores, kinds, rows = draw_scores(1), np.where(KINDS == 2, -1, KINDS), np.repeat(np.arange(400), 4)
    once, copied = Strata(POSITIVE, None, kinds), Strata(POSITIVE[rows], None, kinds[rows], rows)
    assert worst_case_auc(copied, scores[rows]).interval == pytest.approx(
        worst_case_auc(once, scores).interval
    )
    other = draw_scores(2)
    assert worst_case_difference(copied, [scores[rows]], [other[rows]]) == pytest.approx(
        worst_case_difference(once, [scores], [other])
    )


def test_the_difference_in_one_stratum_agrees_with_a_paired_bootstrap():
    random, positive = np.random.default_rng(0), np.arange(600) < 300
    a = positive + random.normal(size=600)
    b = a + 0.2 * positive + 0.5 * random.normal(size=600)

    def gain(cases, others, axis):
        before, after = (mannwhitneyu(one[cases], one[others], axis=axis).statistic for one in (a, b))
        return (after - before) / 300**2

    rows = np.split(np.arange(600), 2)
    expected = bootstrap(rows, gain, n_resamples=1500, method="basic", random_state=0).confidence_interval
    change = worst_case_difference(Strata(positive, np.zeros(600, int), None), [a], [b])
    assert change[:3] == pytest.approx([gain(*rows, 0), *expected], abs=0.005)


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 10**6), st.floats(0, 4), st.integers(1, 3))
def test_a_difference_is_symmetric_and_agrees_with_its_p_value(seed, distance, runs):
    a, b = [draw_scores(seed)], [draw_scores(seed + run, (distance, 2, 2, 2)) for run in range(runs)]
    before, after = (np.mean([worst_case_auc(STRATA, one).interval.value for one in side]) for side in (a, b))
    value, low, high, p_value = worst_case_difference(STRATA, a, b)
    assert low <= value == pytest.approx(after - before) and value <= high
    assert (p_value < 0.05) == (low > 1e-12 or high < -1e-12)
    assert worst_case_difference(STRATA, b, a) == pytest.approx((-value, -high, -low, p_value), abs=1e-6)


def test_a_model_does_not_differ_from_itself():
    assert worst_case_difference(STRATA, [draw_scores(0)], [draw_scores(0)]) == pytest.approx(
        (0, 0, 0, 1), abs=1e-6
    )


def test_seeds_that_disagree_leave_a_clear_gain_in_doubt():
    a, *b = (draw_scores(0, (distance, 4, 4, 4)) for distance in (-1, 2, -0.8))
    assert worst_case_difference(STRATA, [a], b[:1]).p_value == SMALLEST_P
    assert worst_case_difference(STRATA, [a], b).p_value > 0.05
