import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binom, binomtest

from fairdisco_hub.metrics.clinic import bound_rate, compute_predictive_values

RATES = st.integers(0, 1000).map(lambda count: count / 1000)


def test_of_a_thousand_people_by_hand():
    # 20 have a cancer, and 18 of them are flagged; so are 196 of the other 980.
    ppv, npv = compute_predictive_values(0.9, 100, 0.8, 100, 0.02)
    assert (ppv.value, npv.value) == pytest.approx((18 / 214, 784 / 786))


def test_many_cases_give_the_usual_interval_on_the_logit_scale():
    ppv, npv = compute_predictive_values(0.8, 20_000, 0.7, 30_000, 0.1)
    variances = 0.2 / 0.8 / 20_000 + 0.7 / 0.3 / 30_000, 0.8 / 0.2 / 20_000 + 0.3 / 0.7 / 30_000
    for found, variance in zip((ppv, npv), variances, strict=True):
        usual = expit(logit(found.value) + np.array([-1.96, 1.96]) * np.sqrt(variance))
        assert found[1:] == pytest.approx(usual, abs=1e-4)


@pytest.mark.parametrize("hits", [0, 3, 10])
def test_a_rates_bounds_are_scipys_exact_ones(hits):
    assert bound_rate(hits / 10, 10)[1:] == pytest.approx(tuple(binomtest(hits, 10).proportion_ci()))


def test_a_spotless_small_test_promises_little():
    ppv, npv = compute_predictive_values(1, 10, 1, 10, 0.02)
    assert ppv.value == ppv.high == npv.value == 1
    assert 0 < ppv.low < 0.1 and npv.low < 0.995


def test_an_answer_that_is_never_given_has_no_value():
    assert compute_predictive_values(0, 10, 1, 10, 0.1).ppv is None
    assert compute_predictive_values(1, 10, 0, 10, 0.1).npv is None


@pytest.mark.parametrize(("positives", "prevalence"), [(10, 0), (10, 1), (10, np.nan), (0, 0.1)])
def test_impossible_settings_are_refused(positives, prevalence):
    with pytest.raises(ValueError, match="prevalence between 0 and 1"):
        compute_predictive_values(0.9, positives, 0.9, 10, prevalence)


def test_exact_coverage_holds_at_every_rate():
    found = [
        [compute_predictive_values(i / 12, 12, j / 25, 25, 0.5).ppv for j in range(26)] for i in range(13)
    ]
    _, low, high = np.moveaxis([[one or (0, 0, 1) for one in row] for row in found], -1, 0)
    for sensitivity in (0.02, 0.5, 0.9, 0.99, 1):
        for specificity in (0, 0.3, 0.8, 0.97, 0.995, 1):
            truth = sensitivity / (sensitivity + (1 - specificity))
            chances = np.outer(binom.pmf(range(13), 12, sensitivity), binom.pmf(range(26), 25, specificity))
            assert chances[(low <= truth) & (truth <= high)].sum() >= 0.95


@given(RATES, st.floats(1, 1e6), RATES, st.floats(1, 1e6), st.floats(1e-4, 0.999))
def test_npv_is_the_ppv_of_the_other_class(sensitivity, positives, specificity, negatives, prevalence):
    npv = compute_predictive_values(sensitivity, positives, specificity, negatives, prevalence).npv
    mirrored = compute_predictive_values(specificity, negatives, sensitivity, positives, 1 - prevalence).ppv
    assert npv == pytest.approx(mirrored)
    assert npv is None or (0 <= npv.low <= npv.value <= npv.high <= 1 and npv.low < npv.high)
