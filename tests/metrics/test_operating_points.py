import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

from fairdisco_hub.metrics.thresholds import (
    SEARCH_RISK,
    Quota,
    choose_threshold_under,
    count_allowed_misses,
    count_positives_needed,
    find_best_pair,
    find_lowest_kept,
    list_cancer_thresholds,
    take_lowest_of_each,
)

SCORES = st.lists(st.floats(0, 1, width=32) | st.sampled_from([0, 0.5, 1]), min_size=1, max_size=60).map(
    np.array
)
PERCENT = st.integers(50, 99)
CONFIDENCE = st.sampled_from([0.8, 0.9, 0.95, 0.99])


@given(SCORES, SCORES, st.integers(1, 100))
def test_the_threshold_meets_the_target_and_no_higher_one_does(positives, negatives, percent):
    scores = np.concatenate([positives, negatives])
    threshold = choose_threshold_under(find_lowest_kept(positives, percent / 100), scores)

    def meets(cut):
        return 100 * (positives >= cut).sum() >= percent * len(positives)

    best = max(cut for cut in scores if meets(cut))
    assert 0 <= threshold <= best
    assert ((scores >= threshold) == (scores >= best)).all()


def test_a_threshold_is_short_and_clear_of_the_scores_on_either_side():
    assert choose_threshold_under(0.41, np.array([0.2, 0.41, 0.9])) == 0.3
    assert choose_threshold_under(0.99993, np.array([0.99991, 0.99993])) == 0.99992


@given(st.integers(1, 3000), PERCENT, CONFIDENCE)
def test_the_bound_allows_as_many_misses_as_clopper_and_pearson_do(positives, percent, confidence):
    misses = count_allowed_misses(positives, percent / 100, confidence)

    def lower_limit(missed):
        return beta.ppf(1 - confidence, positives - missed, missed + 1) if missed < positives else 0

    assert misses < 0 or lower_limit(misses) >= percent / 100 - 1e-9
    assert lower_limit(misses + 1) < percent / 100 + 1e-9


@given(PERCENT, CONFIDENCE)
def test_the_positives_needed_are_the_fewest_that_do(percent, confidence):
    needed = count_positives_needed(percent / 100, confidence)
    assert count_allowed_misses(needed, percent / 100, confidence) == 0
    assert count_allowed_misses(needed - 1, percent / 100, confidence) == -1


def test_the_sample_sizes_of_wilks():
    assert [count_positives_needed(*asked) for asked in ((0.9, 0.95), (0.95, 0.95), (0.99, 0.95))] == [
        29,
        59,
        299,
    ]
    with pytest.raises(ValueError, match="too few"):
        find_lowest_kept(np.linspace(0, 1, 28), 0.9, 0.95)


@pytest.mark.parametrize(("positives", "confidence"), [(29, 0.95), (160, 0.95), (160, 0.8), (900, 0.9)])
def test_the_bound_holds_as_often_as_it_says(positives, confidence):
    # Scores are uniform, so a threshold t has a true sensitivity of 1 - t.
    samples = np.random.default_rng(0).random((1000, positives))
    held = np.mean([1 - find_lowest_kept(scores, 0.9, confidence) >= 0.9 for scores in samples])
    noise = 3 * np.sqrt(confidence * (1 - confidence) / len(samples))
    assert confidence - noise <= held <= confidence + 0.07 + noise


def test_it_holds_with_several_images_of_a_patient_only_if_each_patient_counts_once():
    patients = np.repeat(np.arange(40), 6)
    samples = np.random.default_rng(0).random((500, 40))[:, patients]
    by_image = np.mean([find_lowest_kept(scores, 0.9, 0.95) <= 0.1 for scores in samples])
    by_patient = np.mean(
        [find_lowest_kept(take_lowest_of_each(one, patients), 0.9, 0.95) <= 0.1 for one in samples]
    )
    assert by_image < 0.85 and by_patient >= 0.95
    assert take_lowest_of_each(np.array([0.5, 0.2, 0.7]), ["b", "b", "a"]).tolist() == [0.7, 0.2]


def draw_scores(random, count, melanoma, other):
    """The probabilities of any cancer and of melanoma, from logits with these means against benign's 0."""
    odds = np.exp(random.normal([melanoma, other], 1.5, (count, 2)))
    return np.column_stack([odds.sum(axis=1), odds[:, 0]]) / (1 + odds.sum(axis=1, keepdims=True))


def flag(scores, cancer, melanoma):
    return (scores[:, 0] >= cancer) | (scores[:, 1] >= melanoma)


@pytest.mark.parametrize("seed", range(4))
def test_no_pair_that_meets_the_quotas_clears_more_benign_rows(seed):
    random = np.random.default_rng(seed)
    melanomas, others, benign = (draw_scores(random, 16, *means) for means in ((0, -2), (-3, 1), (-2, -1)))
    patients = np.arange(16) // 2
    quotas = [Quota(melanomas, patients, 1), Quota(others, np.arange(16), 2)]

    def meets(*pair):
        return len(set(patients[~flag(melanomas, *pair)])) <= 1 and (~flag(others, *pair)).sum() <= 2

    cases = np.concatenate([melanomas, others, [[1, 1]]])
    every = [(cancer, own) for cancer in cases[:, 0] for own in cases[:, 1] if meets(cancer, own)]
    found = find_best_pair(quotas, [benign], list_cancer_thresholds(quotas))
    assert meets(*found) and flag(benign, *found).sum() == min(flag(benign, *pair).sum() for pair in every)


@pytest.mark.parametrize(
    "means",
    [[(-0.5, -1), (-3, 2), (-2.5, -1)], [(0, 1), (-1, 6), (-2, -1)]],
    ids=["both kinds bind", "many pairs are about as good"],
)
def test_the_bound_survives_the_search_over_pairs(means):
    # A confidence of 0.8 needs fewer trials than 0.95 to tell whether it holds.
    random, misses = np.random.default_rng(0), count_allowed_misses(80, 0.8, 1 - 0.2 / 2 / SEARCH_RISK)
    everyone = [draw_scores(random, 5000, *one) for one in means[:2]]
    held = []
    for _ in range(150):
        *cases, benign = (draw_scores(random, 80, *one) for one in means)
        quotas = [Quota(scores, np.arange(80), misses) for scores in cases]
        pair = find_best_pair(quotas, [benign], list_cancer_thresholds(quotas))
        held.append(all(flag(scores, *pair).mean() >= 0.8 for scores in everyone))
    assert np.mean(held) >= 0.8
