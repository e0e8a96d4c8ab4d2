import numpy as np
import pytest
from scipy.stats import binomtest

from fairdisco_hub import FairDiscoError, audit, compare
from tests.support.predictions import by_hand, simulated, values

BASE = simulated(skill=(2.5, 2.5, 0.5))


def save_runs(folder, tables, folds=1):
    for seed, table in enumerate(tables):
        for fold in range(folds):
            (run := folder / f"seed{seed}-fold{fold}").mkdir(parents=True)
            table[fold::folds].to_csv(run / "predictions.csv", index=False)
    return folder


def test_a_model_does_not_differ_from_itself_in_any_order_or_spelling():
    shuffled = BASE.sample(frac=1, random_state=0)
    found = compare(
        BASE, shuffled.assign(label=shuffled["label"].str.replace("-", "_").str.upper()), prevalence=0.1
    ).comparison
    for change in found.metrics.values():
        assert (change.value, change.low, change.high) == pytest.approx((0, 0, 0), abs=2e-4)
        assert change.p_value == 1
    assert found.levelling_down == {}


def test_a_real_gain_is_found():
    better = simulated(skill=(2.5, 2.5, 2.5))
    report, before, after = (
        compare(BASE, better, prevalence=0.1),
        values(audit(BASE, prevalence=0.1)),
        values(audit(better, prevalence=0.1)),
    )
    for name, change in report.comparison.metrics.items():
        assert (change.a, change.b, change.value) == pytest.approx(
            (before[name], after[name], after[name] - before[name])
        )
        assert change.low <= change.value <= change.high
        assert (change.p_value <= 0.05) == (not change.low <= 0 <= change.high)
    assert report.comparison.metrics["eom"].low > 0
    assert report.comparison.metrics["auc"].low > 0
    assert report.comparison.groups["1"].accuracy.value == 0
    assert report.comparison.levelling_down == {}
    assert "B is better beyond noise in: Sensitivity" in str(report)


def test_accuracys_p_value_is_near_mcnemars():
    a, b = simulated(2000, seed=1), simulated(2000, skill=(2.1,) * 3, seed=2)
    gained = (b["label"] == b["prediction"]).astype(int) - (a["label"] == a["prediction"])
    expected = binomtest(int((gained > 0).sum()), int((gained != 0).sum())).pvalue
    assert compare(a, b).comparison.metrics["accuracy"].p_value == pytest.approx(expected, abs=0.05)


def test_levelling_down_is_flagged_on_either_side():
    levelled = simulated(skill=(0.6, 0.6, 0.5))
    report = compare(BASE, levelled)
    assert report.comparison.levelling_down == {"pqd": "b", "eom": "b"}
    assert "Levelling down: B has the higher EOM" in str(report)
    assert compare(levelled, BASE).comparison.levelling_down == {"pqd": "a", "eom": "a"}


def test_a_figure_that_one_side_lacks_has_a_reason():
    metrics = compare(by_hand(), by_hand().assign(prediction="benign")).comparison.metrics
    assert metrics["eom"].value is None
    assert metrics["eom"].reason.startswith("for B, the recall of 'malignant'")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (BASE[2:], r"598 ids are in both, 2 only in the first \(img0, img1\)"),
        (BASE.assign(label=["x", *BASE["label"][1:]]), "label differs in 1 of 600 rows, such as img0"),
        (BASE.assign(group=[None, *BASE["group"][1:]]), "group differs in 1 of 600 rows.*'unknown'"),
        (BASE.drop(columns="id")[::-1], "paired by position"),
        (BASE.drop(columns="id")[1:], "600 and 599 rows"),
    ],
)
def test_different_test_sets_are_refused(other, message):
    with pytest.raises(FairDiscoError, match=message):
        compare(BASE, other)


def test_reports_from_arrays_can_be_compared():
    a, b = (
        audit(labels=[0, 1, 0, 1], predictions=said, groups=[1, 1, 2, 2])
        for said in ([0, 1, 1, 0], [0, 1, 0, 1])
    )
    assert compare(a, b).comparison.metrics["accuracy"].value == 0.5


def test_folds_are_pooled(tmp_path):
    assert values(audit(save_runs(tmp_path, [BASE], folds=5))) == pytest.approx(values(audit(BASE)))


def test_the_spread_between_seeds_counts(tmp_path):
    def runs(name, skills):
        tables = [simulated(skill=(skill,) * 3) for skill in skills]
        accuracy = np.mean([(table["label"] == table["prediction"]).mean() for table in tables])
        return save_runs(tmp_path / name, tables, folds=2), accuracy

    (base, before), (steady, _), (erratic, after) = (
        runs("a", [1, 1]),
        runs("b", [1.5] * 3),
        runs("c", [0.7, 1.5, 2.5]),
    )
    assert compare(base, steady).comparison.metrics["accuracy"].p_value < 0.01
    found = compare(base, erratic).comparison
    assert (found.n, found.a.seeds, found.b.seeds) == (600, 2, 3)
    assert found.metrics["accuracy"].value == pytest.approx(after - before)
    assert found.metrics["accuracy"].p_value > 0.2
    with pytest.raises(FairDiscoError, match="3 runs on each test set"):
        audit(erratic)


def test_an_unfinished_or_mixed_folder_is_refused(tmp_path):
    folder = save_runs(tmp_path / "runs", [BASE, BASE], folds=2)
    (folder / "seed1-fold1/predictions.csv").unlink()
    with pytest.raises(FairDiscoError, match="different numbers of runs"):
        compare(folder, BASE)
    BASE[:50].to_csv(folder / "seed1-fold1/predictions.csv")
    with pytest.raises(FairDiscoError, match="overlap without being equal"):
        compare(folder, BASE)
    (tmp_path / "empty").mkdir()
    with pytest.raises(FairDiscoError, match=r"holds no predictions\.csv"):
        compare(tmp_path / "empty", BASE)
