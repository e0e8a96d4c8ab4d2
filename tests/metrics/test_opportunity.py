import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import multilabel_confusion_matrix

from fairdisco_hub.metrics.counts import tally
from fairdisco_hub.metrics.intervals import Simulation, estimate_difference
from fairdisco_hub.metrics.opportunity import OPPORTUNITY_STATISTICS, between_sets
from fairdisco_hub.metrics.resampling import resample


def measure(counts):
    return [float(OPPORTUNITY_STATISTICS[name](counts)) for name in ("eopp0", "eopp1", "eodd")]


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 4))
def test_the_three_agree_with_scikit_learns_confusion_matrices(seed, classes):
    random = np.random.default_rng(seed)
    labels, groups = np.arange(420) % classes, np.arange(420) % 7 - 1
    said = np.where(random.random(420) < 0.6, labels, random.integers(classes, size=420))
    rates = []
    for codes in ([0, 1, 2], [3, 5]):
        rows = np.isin(groups, codes)
        tn, fp, fn, tp = multilabel_confusion_matrix(labels[rows], said[rows]).reshape(-1, 4).T
        rates.append(np.array([tn / (tn + fp), tp / (tp + fn), fp / (tn + fp)]))
    tnr, tpr, fpr = abs(rates[0] - rates[1])
    counts = tally(labels, said, groups, (6, classes))
    found = [between_sets(one, [0, 1, 2], [3, 5])(counts) for one in OPPORTUNITY_STATISTICS.values()]
    assert found == pytest.approx([tnr.mean(), tpr.mean(), (tpr + fpr).mean() / 2])


def test_a_class_that_one_set_lacks_is_skipped():
    labels, said = np.array([[0, 0, 1, 1, 2, 2, 0, 0, 1, 1], [0, 0, 1, 0, 2, 2, 0, 2, 1, 1]])
    # Recalls are 1, 1/2, 1 against 1/2, 1, none; specificities 3/4, 1, 1 against 1, 1, 3/4.
    counts = tally(labels, said, np.repeat([0, 1], [6, 4]), (2, 3))
    assert measure(counts) == pytest.approx([1 / 6, 1 / 2, (3 / 8 + 1 / 4) / 2])


def test_an_empty_set_gives_no_value_and_three_groups_are_refused():
    labels = np.array([0, 1, 0, 1])
    assert np.isnan(measure(tally(labels, labels, np.zeros(4, int), (2, 2)))).all()
    with pytest.raises(ValueError, match="two groups"):
        measure(tally(labels, labels, np.zeros(4, int), (3, 2)))


@pytest.mark.parametrize("metric", OPPORTUNITY_STATISTICS.values(), ids=list(OPPORTUNITY_STATISTICS))
def test_intervals_reach_zero_only_where_the_sets_are_alike(metric):
    rows = np.arange(800)
    labels, groups, place = rows % 2, rows // 200, rows // 2 % 100
    said = [np.where(place < np.where(groups < 2, 90, darker), labels, 1 - labels) for darker in (88, 60)]
    runs = resample(labels, said, groups, (4, 2))
    alike, apart = (Simulation(between_sets(metric, [0, 1], [2, 3]), [run]) for run in runs)
    assert alike.interval[:2] == pytest.approx((0.02, 0))
    assert 0.2 < apart.interval.low < 0.3 < apart.interval.high < 0.4
    change = estimate_difference(alike, apart)
    assert 0 < change.low < change.value == pytest.approx(0.28)
