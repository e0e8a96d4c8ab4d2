import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, bootstrap, hypergeom
from sklearn.metrics import roc_auc_score

from fairdisco_hub import audit
from fairdisco_hub.metrics.counts import tally
from fairdisco_hub.metrics.intervals import Simulation
from fairdisco_hub.metrics.registry import list_statistics
from fairdisco_hub.metrics.resampling import permute, resample
from tests.support.predictions import from_cells, simulated


def width(report, name):
    return report.audit.metrics[name].high - report.audit.metrics[name].low


@pytest.mark.parametrize(("darkest_recall", "truth"), [(0.8, 1.0), (0.4, 0.5)])
def test_eom_is_covered_where_the_percentile_bootstrap_fails(darkest_recall, truth):
    random, covered = np.random.default_rng(0), []
    groups = np.repeat(np.arange(4), [200, 200, 60, 20])
    labels = np.arange(len(groups)) % 2
    for _ in range(100):
        correct = random.random(len(labels)) < np.where(groups == 3, darkest_recall, 0.8)
        (run,) = resample(labels, [np.where(correct, labels, 1 - labels)], groups, (4, 2))
        _, low, high = Simulation(list_statistics()["eom"], [run]).interval
        covered.append(low <= truth <= high)
    assert sum(covered) >= 93


def test_the_p_value_is_fishers_for_two_equal_groups():
    cells = {("1", "a", "a"): 15, ("1", "a", "b"): 5, ("6", "a", "a"): 10, ("6", "a", "b"): 10}
    chance = audit(from_cells(cells)).audit.metrics["pqd"].chance
    assert chance.p_value == pytest.approx(2 * hypergeom.cdf(10, 40, 25, 20), abs=0.04)


def test_chance_ranges_of_the_authors_file(shared):
    eom = audit(shared / "reference/predictions/results_DisCoLmi_50_high_random_holdout.csv").audit.metrics[
        "eom"
    ]
    assert (eom.chance.low, eom.chance.high, eom.chance.p_value) == pytest.approx(
        (0.72, 0.89, 0.10), abs=0.02
    )


def test_a_real_gap_is_found_and_an_equal_model_is_not_accused():
    unequal, equal = audit(simulated(skill=(2.5, 2.5, 0.5))), audit(simulated())
    assert unequal.audit.metrics["eom"].high < 0.8
    assert "beyond chance" in str(unequal)
    assert equal.audit.metrics["eom"].high == 1
    assert "within chance" in str(equal)


def test_different_prevalence_alone_is_no_gap():
    cells = {("1", "a", "a"): 810, ("1", "a", "b"): 90, ("1", "b", "b"): 50, ("1", "b", "a"): 50}
    cells |= {("6", "a", "a"): 90, ("6", "a", "b"): 10, ("6", "b", "b"): 450, ("6", "b", "a"): 450}
    found = audit(from_cells(cells)).audit
    assert found.metrics["pqd"].high < 0.7
    assert found.gap_p_value > 0.3


def test_permutations_keep_every_cell_size_and_every_prediction():
    labels, predictions, groups = np.random.default_rng(0).integers([[5], [5], [4]], size=(3, 90))
    observed, permuted = (
        tally(labels, predictions, groups, (4, 5)),
        permute(labels, predictions, groups, (4, 5)),
    )
    assert (permuted.actual == observed.actual).all()
    assert (permuted.predicted.sum(axis=1) == observed.predicted.sum(axis=0)).all()
    assert (permuted.correct >= 0).all()
    assert permuted.correct.std(axis=0).max() > 0


def test_copies_of_a_patients_image_add_no_certainty():
    once = simulated(300, skill=(1.5, 1.5, 1)).rename(columns={"id": "patient"})
    copies = pd.concat([once] * 9)
    plain, by_patient, by_row = audit(once), audit(copies), audit(copies.drop(columns="patient"))
    assert by_patient.audit.patients == 300
    for name in ("accuracy", "eom", "auc", "calibration_error"):
        assert width(by_patient, name) == pytest.approx(width(plain, name), rel=0.2)
        assert width(by_row, name) < 0.7 * width(plain, name)
    assert by_patient.audit.gap_p_value == pytest.approx(plain.audit.gap_p_value, abs=0.05)


def test_blank_patients_are_each_their_own():
    table = simulated(90)
    assert audit(table.assign(patient=["p"] * 2 + [None] * 88)).audit.patients == 89


def test_the_auc_interval_is_near_scipys_bootstrap():
    table = simulated(400, skill=(1, 1, 1), classes=[0, 1])
    data = table["label"].to_numpy(), table["prob_1"].to_numpy()
    expected = bootstrap(
        data, roc_auc_score, paired=True, n_resamples=400, method="percentile", random_state=0
    )
    found = audit(table).audit.metrics["auc"]
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval, abs=0.012)


def test_a_calibrated_model_has_zero_in_its_interval():
    random = np.random.default_rng(0)
    chances = random.random(500)
    report = audit(labels=random.random(500) < chances, probabilities=chances, groups=[1, 2] * 250)
    error = report.audit.metrics["calibration_error"]
    assert error.low == 0 < error.value


def test_a_few_perfect_rows_prove_little():
    report = audit(labels=[0, 1] * 6, probabilities=[0.1, 0.9] * 6, groups=[1] * 6 + [6] * 6)
    for name in ("accuracy", "auc", "eom", "worst_group_balanced_accuracy"):
        assert report.audit.metrics[name].low < 0.85


@pytest.mark.slow
def test_the_coverage_simulation_runs():
    script = Path(__file__).parents[2] / "benchmark/studies/coverage.py"
    out = subprocess.run(
        [sys.executable, script, "--repeats", "4"], capture_output=True, text=True, check=True
    )
    assert "| Fitzpatrick17k | severe | 0.50 |" in out.stdout
    assert "| Fitzpatrick17k | equal; severe | -0.50 |" in out.stdout


def test_a_group_of_one_row_cells_is_as_uncertain_as_its_rows():
    labels = np.arange(60)
    report = audit(labels=labels, predictions=np.where(labels < 30, labels, 0), groups=[6] * 60)
    low, high = binomtest(30, 60).proportion_ci(method="wilson")
    found = report.audit.groups["6"].balanced_accuracy
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.02)
    assert report.audit.metrics["worst_group_balanced_accuracy"].low == pytest.approx(low, abs=0.02)
