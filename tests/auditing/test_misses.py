import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, fisher_exact
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.auditing.findings import describe_misses
from fairdisco_hub.auditing.misses import count_misses
from fairdisco_hub.records.audit import Audit
from tests.support.predictions import by_hand, counted, simulated


def said(measured):
    return " ".join(measured.findings)


def test_counts_rates_and_the_gap_by_hand():
    found = audit(by_hand()).audit
    assert dict(found.cases) == {"positives": 14, "missed": 8, "negatives": 26, "false_alarms": 6}
    assert (found.groups["6"].cases.missed, found.groups["6"].cases.false_alarms) == (4, 4)
    for name, hits, trials in (("sensitivity", 6, 14), ("specificity", 20, 26)):
        rate, expected = found.metrics[name], binomtest(hits, trials).proportion_ci(method="wilson")
        assert (rate.value, rate.low, rate.high) == pytest.approx((hits / trials, *expected), abs=1e-4)
    gap = found.metrics["sensitivity_gap"]
    assert (gap.value, gap.p_value) == pytest.approx((0.6, fisher_exact([[6, 4], [0, 4]]).pvalue))


def test_tiny_groups_do_not_mask_a_gap():
    large = {"1": (12, 120, 9, 90), "2": (14, 130, 9, 90), "4": (15, 50, 9, 90)}
    found = audit(counted(large | {"3": (0, 2, 1, 9), "5": (1, 1, 0, 4), "6": (0, 1, 0, 2)})).audit
    alone = fisher_exact([[15, 35], [27, 227]]).pvalue
    assert alone <= found.metrics["sensitivity_gap"].p_value < 6 * alone < 0.01
    assert found.metrics["sensitivity_gap"].value == 1
    assert "evidence is strongest for skin type 4: 15 of 50" in said(found)
    assert "within chance" not in said(found)


def test_false_alarms_are_no_gap_in_misses():
    found = audit(counted({"1": (9, 60, 50, 120), "3": (9, 60, 8, 120), "5": (10, 60, 8, 120)})).audit
    assert found.metrics["sensitivity_gap"].p_value > 0.9
    assert found.gap_p_value < 0.01
    assert "missed cases is within chance" in found.findings[2]
    assert "most often in skin type 1: 50 of 120" in found.findings[3]


def test_a_patients_copies_are_one_miss():
    once = counted({"1": (3, 40, 2, 20), "6": (4, 12, 2, 20)}).rename(columns={"id": "patient"})
    copies = pd.concat([once] * 5)
    by_patient, by_row = (audit(one).audit.metrics["sensitivity_gap"] for one in (copies, copies.iloc[:, :3]))
    assert by_patient.p_value == pytest.approx(fisher_exact([[3, 37], [4, 8]]).pvalue, abs=0.01)
    assert by_row.p_value < 1e-4


def test_a_gap_shows_where_groups_differ_in_rows_per_patient():
    table = counted({"1": (8, 80, 0, 5), "6": (48, 80, 0, 5)})
    patients = np.where(table["group"] == "1", table.index, 1000 + (table.index - 85) // 4)
    assert audit(table.assign(patient=patients)).audit.metrics["sensitivity_gap"].p_value < 0.01


def test_a_small_perfect_group_leaves_room_for_a_gap():
    metrics = audit(counted({"1": (0, 90, 10, 100), "6": (0, 8, 10, 100)})).audit.metrics
    allowed = binomtest(8, 8).proportion_ci(method="wilson").low
    assert metrics["equalized_odds_gap"].high >= 1 - allowed
    assert metrics["sensitivity_gap"].high >= 1 - allowed
    assert metrics["eom"].low <= (1 + allowed) / 2


def test_the_worst_group_is_bounded_by_the_rows_that_have_a_group():
    table = counted({"1": (20, 100, 20, 100), "3": (2, 10, 2, 10), "6": (2, 10, 2, 10)}).drop(columns="id")
    untyped = counted({"unknown": (90, 100, 90, 100)}).drop(columns="id")
    plain, mixed = audit(table).audit.metrics, audit(pd.concat([table, untyped])).audit.metrics
    for name in ("accuracy", "balanced_accuracy"):
        assert 0.8 < plain[f"worst_group_{name}"].high <= plain[name].high
        assert mixed[f"worst_group_{name}"].high == pytest.approx(plain[name].high, abs=0.01)


def test_a_group_with_no_positives_is_never_perfect():
    table = counted({"1": (5, 20, 2, 20), "6": (0, 0, 2, 20)})
    for metrics in (audit(table).audit.metrics, compare(table, table).comparison.metrics):
        for name in ("eom", "equalized_odds_gap", "sensitivity_gap"):
            assert metrics[name].value is None
            assert "fewer than two groups have a row of 'malignant'" in metrics[name].reason
    report = audit(counted({"1": (5, 20, 2, 20), "3": (5, 20, 2, 20), "6": (0, 0, 2, 20)}))
    assert "With no malignant cases in skin type 6" in describe_misses(report.audit)[-1]
    assert "without malignant in skin type 6" in str(report)


def test_a_minimum_group_size():
    table = counted({"1": (4, 40, 4, 40), "3": (8, 40, 4, 40), "5": (3, 4, 4, 40), "6": (2, 2, 2, 2)})
    assert audit(table).audit.metrics["sensitivity_gap"].value == pytest.approx(0.9)
    found = audit(table, min_group_size=5).audit
    assert found.metrics["sensitivity_gap"].value == pytest.approx(0.1)
    assert found.metrics["worst_group_accuracy"].value == pytest.approx(37 / 44)
    assert (found.cases.missed, found.unknown_group, found.groups["6"].accuracy.value) == (17, 0, 0)
    assert "under 5 malignant cases: skin type 5 (4), skin type 6 (2)" in said(found)
    assert "under 5 rows: skin type 6 (4)" in said(found)
    assert "minimum size" in audit(table, min_group_size=100).audit.metrics["pqd"].reason
    compared = compare(table, table, min_group_size=5).comparison.metrics
    assert (compared["sensitivity_gap"].a, compared["worst_group_accuracy"].a) == pytest.approx(
        (0.1, 37 / 44)
    )
    with pytest.raises(FairDiscoError, match="--min-group-size"):
        audit(table, min_group_size=0)


def test_what_the_counts_could_have_shown():
    table = counted({"1": (39, 260, 0, 5), "6": (39, 260, 0, 5)})
    # The textbook's sizes for 0.85 against 0.75 and against 0.80.
    power = audit(table).audit.power
    assert (power.cases_needed, audit(table, detect_gap=0.05).audit.power.cases_needed) == (250, 906)
    assert power.detectable_gap["6"] == pytest.approx(0.1, abs=0.005)
    assert audit(counted({"1": (40, 80, 0, 5), "6": (1, 2, 0, 5)})).audit.power.detectable_gap["6"] is None
    with pytest.raises(FairDiscoError, match="--detect-gap"):
        audit(table, detect_gap=10)


def test_auc_and_calibration_by_group():
    table = simulated(skill=(2, 2, 0.5))
    found = audit(table).audit
    for name, rows in table.groupby("group"):
        group, confidence = found.groups[name], rows.filter(like="prob_").max(axis=1)
        expected = roc_auc_score(rows["label"] == "malignant", rows["prob_malignant"])
        assert group.positive_auc.value == pytest.approx(expected)
        surplus = (rows["label"] == rows["prediction"]) - confidence
        by_bin = surplus.groupby(np.ceil(confidence * 10)).sum()
        assert group.calibration_error.value == pytest.approx(by_bin.abs().sum() / len(rows))
    assert "rank cases worse there" in said(found)


def test_a_group_is_set_against_the_others_and_not_against_an_auc_that_the_shift_lowers():
    labels, groups = np.tile([0, 1], 1000), np.repeat([1, 6], 1000)
    # The AUCs are about 0.92 and 0.76, and 0.69 together.
    odds = np.random.default_rng(0).standard_normal(2000) + np.where(groups == 1, 2 * labels + 1, labels - 4)
    found = audit(labels=labels, probabilities=1 / (1 + np.exp(-odds)), groups=groups).audit
    assert found.groups["6"].positive_auc.value > found.metrics["positive_auc"].value
    assert "rank cases worse there" in said(found) and "points to the threshold" not in said(found)


def test_a_shifted_threshold_is_told_from_a_worse_ranking():
    labels, groups = np.tile([0, 1], 200), np.repeat([1, 6], 200)
    scores = np.tile(np.linspace(0, 0.2, 200), 2) + np.where(labels, np.where(groups == 1, 0.7, 0.4), 0)
    assert "points to the threshold" in said(audit(labels=labels, probabilities=scores, groups=groups).audit)


def test_groups_that_tie_keep_their_own_intervals():
    text = said(audit(counted({"1": (1, 20, 1, 20), "5": (50, 100, 50, 100), "6": (2, 4, 2, 4)})).audit)
    for name, rows in (("5", 200), ("6", 8)):
        low = binomtest(rows // 2, rows).proportion_ci(method="wilson").low
        assert f"skin type {name}, at 0.500 [{low:.3f}," in text
    assert "skin type 6: 2 of 4 (50%; the true rate could be 15% to 85%)" in text


def test_an_absent_class_is_said():
    table = simulated(200)
    report = audit(table[table["label"] != "malignant"])
    assert report.audit.absent_classes == ["malignant"]
    assert report.audit.metrics["sensitivity"].reason == "no row is 'malignant'"
    assert report.audit.findings[0].startswith("The test set has no malignant cases")
    assert "Absent from the test set, and so untested: malignant" in str(report)


def test_an_audit_stored_without_counts_has_no_sentences_on_misses():
    stored = audit(by_hand()).to_dict()
    del stored["cases"]
    assert describe_misses(Audit.model_validate(stored)) == []


def test_misses_are_compared_in_pairs():
    a = counted({"1": (20, 100, 10, 50), "6": (0, 10, 0, 10)})
    b = a.copy()
    b.loc[:1, "prediction"], b.loc[20:30, "prediction"] = "malignant", "benign"
    found = compare(a, b).comparison
    assert dict(found.missed) == {"positives": 110, "a": 20, "b": 29, "both": 18}
    assert found.metrics["sensitivity"].p_value == pytest.approx(binomtest(2, 13).pvalue)
    assert found.findings[0].startswith("A missed 20 of 110 malignant cases, and B missed 29")
    assert found.findings[1].startswith("A misses fewer, beyond noise")
    # Agreeing on ten cases does not show that they agree on all.
    assert found.groups["6"].sensitivity.low < -0.2
    assert compare(a, b, positive="benign").comparison.missed.positives == 60


def test_no_model_is_better_than_a_perfect_one():
    flawed = counted({"1": (100, 200, 0, 100), "6": (0, 30, 70, 270)})
    found = compare(flawed.assign(prediction=flawed["label"]), flawed).comparison
    assert found.metrics["dpm"].value > 0
    assert "B is better" not in said(found)
    assert f"a model with no errors scores {(0.1 / (2 / 3) + (1 / 3) / 0.9) / 2:.3f}" in said(found)


def test_one_more_mistake_is_not_levelling_down():
    a = counted({"1": (5, 50, 5, 50), "6": (10, 50, 10, 50)})
    b = a.copy()
    b.loc[5, "prediction"] = "benign"
    found = compare(a, b).comparison
    assert found.metrics["eom"].value > 0
    assert found.levelling_down == {}


@pytest.mark.slow
def test_the_shared_cases(shared):
    masked, equal, perfect = (
        audit(shared / "inputs" / f"{name}.csv").audit.metrics
        for name in ("masked_gap", "equal_sensitivity", "perfect_small_group")
    )
    assert masked["sensitivity_gap"].p_value < 1e-6
    assert equal["sensitivity_gap"].p_value > 0.9
    assert perfect["equalized_odds_gap"].high > 0.2


def test_misses_with_no_skin_type_are_said_and_tabled():
    table = counted({"1": (2, 10, 1, 10), "5": (3, 10, 1, 10), "6": (7, 9, 4, 5)})
    table["group"] = table["group"].replace("6", "")
    report = audit(table)
    assert "Where the skin type is unknown, it missed 7 of 9." in said(report.audit)
    misses, sizes = (line for line in str(report).splitlines() if line.startswith("(unknown)"))
    assert "7 of 9" in misses and "4 of 5" in misses
    assert sizes.split() == ["(unknown)", "14"]


def test_misses_from_arrays_allow_for_patients():
    from scipy.stats import binomtest

    positive, flagged = np.repeat([[1, 1, 0], [1, 0, 0]], [15, 5, 20], axis=1).astype(bool)
    found, wilson = count_misses(positive, flagged), binomtest(15, 20).proportion_ci(method="wilson")
    assert (found.positives, found.missed, found.negatives, found.false_alarms) == (20, 5, 20, 0)
    assert (found.sensitivity.low, found.sensitivity.high) == pytest.approx(tuple(wilson), abs=1e-4)
    # Four photographs of each patient, all alike, are worth little more than one.
    repeated = count_misses(positive.repeat(4), flagged.repeat(4), np.arange(40).repeat(4))
    assert repeated.sensitivity.low == pytest.approx(wilson.low, abs=0.04)
    assert count_misses([], []).sensitivity.value is None
