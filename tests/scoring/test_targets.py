from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.predictions.own_table import from_probabilities
from fairdisco_hub.scoring.levels import Target, choose_levels, decide_at, find_threshold
from fairdisco_hub.scoring.out_of_fold import decide_each_fold_apart
from tests.metrics.test_operating_points import draw_scores


def scored(scores, groups="1", positive=True, name="Clinic"):
    rows = pd.DataFrame({"score": scores, "positive": positive, "group": groups})
    rows["label"] = np.where(rows["positive"], "malignant", "benign")
    probabilities = np.column_stack([1 - rows["score"], rows["score"]])
    stated = {"attribute": "skin type", "scale": "fitzpatrick", "positive": "malignant"}
    return replace(from_probabilities(rows, probabilities, ["benign", "malignant"], **stated), name=name)


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from(["1", "6", None])), max_size=50))
def test_every_group_meets_the_target_in_whatever_order_the_rows_come(rows):
    rows += [(0.5, "1"), (0.7, "6")] * 5
    data, target = scored(*zip(*rows, strict=True)), Target(0.8, every_group=True)
    threshold, _ = find_threshold(target, [data])
    table = pd.DataFrame(rows, columns=["score", "group"])
    found = table["score"] >= threshold
    assert found.mean() >= 0.8 and (found.groupby(table["group"]).mean() >= 0.8).all()
    assert threshold <= find_threshold(Target(0.8), [data])[0]
    assert threshold == find_threshold(target, [scored(*zip(*rows[::-1], strict=True))])[0]


def test_a_large_dataset_does_not_hide_the_misses_of_a_small_one():
    large, small = scored(np.linspace(0.6, 1, 500)), scored(np.arange(1, 11) / 20, name="Small")
    threshold, notes = find_threshold(Target(0.9), [large, small])
    assert 0.05 < threshold < 0.1
    assert notes == ["The threshold is set by Small, which needs the lowest."]


def test_the_bound_holds_in_all_groups_at_once():
    groups, target = np.repeat(["1", "3", "6"], 60), Target(0.8, 0.8, every_group=True)
    samples = np.random.default_rng(0).random((150, len(groups)))
    thresholds = np.array([find_threshold(target, [scored(one, groups)])[0] for one in samples])
    assert (thresholds <= 0.2).mean() >= 0.8


def test_too_few_positives_are_refused():
    data = scored([*np.linspace(0.5, 1, 43), 0.1], [*"1" * 40, *"555", "6"], [True] * 43 + [False])
    with pytest.raises(FairDiscoError, match=r"takes 10 in each part.* type 5 has 3, skin type 6 has 0\."):
        find_threshold(Target(0.9, every_group=True), [data])
    # 0.9 ** 42 is the first power under 0.05 / 4.
    with pytest.raises(FairDiscoError, match=r"takes 42 in each part.*--unbounded .* takes 10"):
        find_threshold(Target(0.9, 0.95, every_group=True), [data])
    with pytest.raises(FairDiscoError, match="Clinic has 0"):
        find_threshold(Target(0.9), [scored([0.3], positive=False)])
    data = data.with_columns(patient=np.arange(len(data)) % 9)
    with pytest.raises(FairDiscoError, match="Clinic has 9"):
        find_threshold(Target(0.9), [data])


@pytest.mark.parametrize("asked", [(90,), (0,), (float("nan"),), (0.9, 95), (0.9, 0.05), (1, 0.95)])
def test_an_impossible_target_is_refused(asked):
    with pytest.raises(FairDiscoError):
        Target(*asked)


def diagnosed(melanomas, others=300, seed=0, name="Clinic"):
    """Its melanomas score lower for cancer than its benign rows do."""
    random, counts = np.random.default_rng(seed), [melanomas, others, 300]
    means = (-1, -4), (-4, 2), (-4, -1)
    scores = np.concatenate(
        [draw_scores(random, count, *one) for count, one in zip(counts, means, strict=True)]
    )
    kinds = np.repeat(["melanoma", "basal cell carcinoma", "naevus"], counts)
    data = scored(scores[:, 0], positive=kinds != "naevus", name=name)
    return data.with_columns(diagnosis=kinds, melanoma_probability=scores[:, 1])


def share_flagged(level, data):
    flagged = (data.probabilities[:, 1] >= level.threshold) | (
        data.columns["melanoma_probability"] >= (level.melanoma_threshold or 1)
    )
    assert (decide_at(level, data).prediction == flagged).all()
    return flagged.groupby(data.columns["diagnosis"]).mean()


def test_a_pair_finds_each_kind_in_each_dataset_and_the_levels_are_nested():
    datasets = [diagnosed(200), diagnosed(150, seed=1, name="Other")]
    levels, notes = choose_levels(Target(0.85, 0.95), datasets)
    assert [level.sensitivity for level in levels] == [0.8, 0.85, 0.9, 0.95] and not notes
    for level in levels:
        for data in datasets:
            assert share_flagged(level, data).drop("naevus").min() > level.sensitivity
    for name in ("threshold", "melanoma_threshold"):
        assert (np.diff([getattr(level, name) for level in levels]) <= 0).all()
    # One threshold that found as many melanomas would flag far more naevi.
    scores, found = datasets[0].probabilities[:, 1], share_flagged(levels[1], datasets[0])
    alone = np.quantile(scores[:200], 1 - found["melanoma"])
    assert found["naevus"] < (scores[-300:] >= alone).mean() - 0.1


def test_too_few_melanomas_are_all_flagged_beside_the_single_threshold_and_that_is_said():
    data, target = diagnosed(8, others=40), Target(0.9, 0.95)
    (_, level), notes = choose_levels(target, [data])
    assert (
        level.threshold <= find_threshold(target, [data])[0] and share_flagged(level, data)["melanoma"] == 1
    )
    assert "not promised for melanomas" in notes[0] and "Clinic has 8 melanomas" in notes[0]


def test_rows_without_diagnoses_get_one_threshold():
    data, target = diagnosed(100).with_diagnoses(None), Target(0.9, 0.95)
    levels, notes = choose_levels(target, [data])
    assert (levels[1].threshold, levels[1].melanoma_threshold) == (find_threshold(target, [data])[0], None)
    assert "melanoma has no threshold" in notes[-1]


def test_a_fold_is_judged_by_the_others_thresholds():
    high, low = scored(np.linspace(0.6, 0.9, 10)), scored(np.linspace(0.1, 0.4, 10))
    (judged,) = decide_each_fold_apart(Target(0.9), {"Clinic": [high, low]})[0.9]
    assert judged.prediction.tolist() == [1] * 10 + [0] * 10
