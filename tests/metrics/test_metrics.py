import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as sklearn

from fairdisco_hub import audit
from fairdisco_hub.records.audit import Audit
from tests.support.predictions import CLASSES, by_hand, from_cells, simulated, values


def test_figures_by_hand():
    found = audit(by_hand()).audit
    assert found.metrics["pqd"].value == pytest.approx(0.6 / 0.7)
    assert found.metrics["eom"].value == pytest.approx((0.75 / 0.8 + 0) / 2)
    assert found.metrics["dpm"].value == pytest.approx((12 / 16 + 4 / 8) / 2)
    assert found.metrics["dpm"].perfect == pytest.approx((10 / 16 + 4 / 10) / 2)
    assert found.metrics["worst_group_balanced_accuracy"].value == pytest.approx(0.375)
    assert found.metrics["equalized_odds_gap"].value == pytest.approx(0.6)
    darkest = found.groups["6"]
    assert (darkest.n, darkest.sensitivity.value, darkest.specificity.value) == (20, 0, 0.75)
    assert found.findings[0].startswith("The model missed 8 of 14 malignant cases")
    assert "Accuracy is lowest for skin type 6, at 0.600" in " ".join(found.findings)
    assert "malignant in skin type 6 (4)" in found.findings[-1]
    assert audit(by_hand(), positive="Benign").audit.groups["6"].sensitivity.value == 0.75


def test_the_authors_files(shared):
    for name, expected in json.loads((shared / "reference/metrics.json").read_text()).items():
        found = audit(shared / "reference/predictions" / name).audit
        assert (found.n, found.classes) == (3203, CLASSES)
        by_type = [group.accuracy.value for group in found.groups.values()]
        assert by_type == pytest.approx(expected.pop("accuracy_by_skin_type"), abs=1e-9)
        assert {name: found.metrics[name].value for name in expected} == pytest.approx(expected, abs=1e-9)


def test_scikit_learn_agrees():
    table = simulated(skill=(2, 1.5, 0.5)).round(2)  # Rounded, for ties.
    report, truth, said = audit(table), table["label"], table["prediction"]
    areas = [sklearn.roc_auc_score(truth == name, table[f"prob_{name}"]) for name in CLASSES]
    found = values(report)
    assert found["auc"] == pytest.approx(np.mean(areas))
    assert found["accuracy"] == pytest.approx(sklearn.accuracy_score(truth, said))
    assert found["balanced_accuracy"] == pytest.approx(sklearn.balanced_accuracy_score(truth, said))
    assert found["macro_f1"] == pytest.approx(sklearn.f1_score(truth, said, average="macro"))
    for name, rows in table.groupby("group"):
        precision, recall, _, support = sklearn.precision_recall_fscore_support(
            rows["label"], rows["prediction"]
        )
        group = report.audit.groups[name]
        assert [one.value for one in group.precision.values()] == pytest.approx(precision)
        assert [one.value for one in group.recall.values()] == pytest.approx(recall)
        assert list(group.support.values()) == list(support)


def test_fairlearn_agrees():
    table = simulated(skill=(2, 1, 0.3), classes=[0, 1])
    truth, said, by = table["label"], table["prediction"], {"sensitive_features": table["group"]}
    frame = fairlearn.MetricFrame(metrics=sklearn.accuracy_score, y_true=truth, y_pred=said, **by)
    found = values(audit(table))
    assert found["pqd"] == pytest.approx(frame.ratio())
    assert found["worst_group_accuracy"] == pytest.approx(frame.group_min())
    assert found["equalized_odds_gap"] == pytest.approx(
        fairlearn.equalized_odds_difference(truth, said, **by)
    )
    for name, ratio in (
        ("dpm", fairlearn.demographic_parity_ratio),
        ("eom", fairlearn.equal_opportunity_ratio),
    ):
        assert found[name] == pytest.approx((ratio(truth, said, **by) + ratio(1 - truth, 1 - said, **by)) / 2)


def test_calibration_error_by_hand():
    # Four rows at 0.9 with three right, and two at 0.6 with both right.
    report = audit(labels=[1, 1, 1, 0, 0, 0], probabilities=[0.9] * 4 + [0.4] * 2, groups=[1, 2] * 3)
    assert values(report)["calibration_error"] == pytest.approx(4 / 6 * 0.15 + 2 / 6 * 0.4)


def test_a_rate_has_wilsons_interval():
    recall = audit(by_hand()).audit.groups["6"].recall["malignant"]
    assert (recall.low, recall.high) == pytest.approx(
        binomtest(0, 4).proportion_ci(method="wilson"), abs=1e-4
    )


def test_an_empty_cell_is_left_out_and_named():
    table = pd.concat(
        [by_hand(), from_cells({("3", "benign", "benign"): 1, ("3", "benign", "malignant"): 1})]
    )
    found = audit(table.drop(columns="id")).audit
    assert found.metrics["eom"].value == pytest.approx((0.5 / 0.8 + 0) / 2)
    assert found.left_out == {"malignant": ["3"]}
    assert found.groups["3"].recall["malignant"].reason == "skin type 3 has no row of 'malignant'"
    assert found.groups["3"].balanced_accuracy.value == 0.5
    assert any("Left out" in line and "malignant in skin type 3" in line for line in found.findings)


def test_a_model_that_never_finds_a_class_gets_no_ratio():
    metrics = audit(by_hand().assign(prediction="benign")).to_dict()["metrics"]
    for name in ("dpm", "eom"):
        assert (metrics[name]["value"], metrics[name]["low"]) == (None, None)
        assert "'malignant' is 0 in every group" in metrics[name]["reason"]


@pytest.mark.parametrize(
    ("group", "reason", "said"),
    [("2", "only one group", "only one group"), ("unknown", "no row has a known group", "and no groups")],
)
def test_too_few_groups(group, reason, said):
    report = audit(by_hand().assign(group=group))
    assert reason in report.audit.metrics["pqd"].reason
    assert values(report)["accuracy"] == 26 / 40
    assert said in str(report)


def test_unknown_groups_count_overall_only():
    table = pd.concat([by_hand(), from_cells({("-1", "benign", "malignant"): 10})]).drop(columns="id")
    found = audit(table).audit
    assert (found.n, found.unknown_group, list(found.groups)) == (50, 10, ["1", "6"])
    assert found.metrics["accuracy"].value == 26 / 50
    assert found.metrics["pqd"].value == pytest.approx(0.6 / 0.7)
    assert "unknown skin type (10)" in found.findings[-1]


def test_merged_types_and_other_attributes():
    table = by_hand().assign(group=[1, 2] * 10 + [5, 6] * 10, sex=["F"] * 20 + ["M"] * 20)
    merged, by_sex = audit(table, merge_skin_types=True), audit(table, group_column="sex")
    assert list(merged.audit.groups) == ["1-2", "5-6"]
    assert (by_sex.audit.attribute, list(by_sex.audit.groups)) == ("sex", ["f", "m"])
    assert values(merged) == values(by_sex) == values(audit(by_hand()))


def test_114_classes():
    table = simulated(1500, skill=(5, 5, 5), classes=[f"c{code}" for code in range(114)])
    report = audit(table)
    assert report.audit.classes[:3] == ["c0", "c1", "c2"]
    assert values(report)["macro_f1"] == pytest.approx(
        sklearn.f1_score(table["label"], table["prediction"], average="macro")
    )
    assert report.audit.metrics["eom"].high == 1


ROWS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(-1, 3), st.integers(0, 9)), max_size=40
)


def estimates(node):
    if isinstance(node, dict):
        yield from [node] if "value" in node else (one for child in node.values() for one in estimates(child))


@settings(max_examples=25)
@given(ROWS, st.randoms(), st.booleans())
def test_properties(rows, random, with_patients):
    def run(rows, classes="abc", groups="wxyz"):
        labels, predictions, codes, patients = zip(*rows, strict=True)
        return audit(
            labels=[classes[code] for code in labels],
            predictions=[classes[code] for code in predictions],
            groups=[groups[code] if code >= 0 else None for code in codes],
            patients=patients if with_patients else None,
        )

    rows = [(0, 0, 0, 0), *rows]
    report = run(rows)
    for figure in estimates(report.to_dict()):
        assert (
            figure["reason"]
            if figure["value"] is None
            else 0 <= figure["low"] <= figure["value"] <= figure["high"] <= 1
        )
    assert Audit.model_validate_json(report.audit.model_dump_json()) == report.audit
    assert run(random.sample(rows, len(rows))).to_dict() == report.to_dict()
    assert values(run(rows, "rqp", "dcab")) == pytest.approx(values(report))
