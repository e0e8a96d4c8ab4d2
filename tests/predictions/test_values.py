"""Tables that are easy to read into a wrong figure."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.auditing.audit import audit_scored
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.metrics.scores import compute_log_odds
from fairdisco_hub.predictions.own_table import write_predictions
from fairdisco_hub.predictions.pooling import pool
from fairdisco_hub.records.outcomes import read_outcomes, write_outcomes
from tests.support.reading import BINARY, SCORE, TRUTH, as_frame, notes, read

BARE = BINARY.drop(columns="y_pred")
AUC = roc_auc_score(TRUTH, SCORE)


@pytest.mark.parametrize(
    "columns",
    [
        {"logit": 40 + 10 * SCORE},
        {"logit": -900 + SCORE},
        {"logit_0": -40 - SCORE},
        {"logit_0": -500 * SCORE, "logit_1": 500 * SCORE},
        {"prob_1": 1e-25 * SCORE},
        {"prob_1": 1 + 1e-7 * SCORE},
        {"logit": 40 + 10 * SCORE, "y_pred": BINARY["y_pred"]},
    ],
)
def test_auc_ranks_the_scores_as_given(columns, tmp_path):
    BARE.assign(**columns).to_csv(path := tmp_path / "t.csv")
    metrics = audit(path).audit.metrics
    assert [metrics["auc"].value, metrics["positive_auc"].value] == pytest.approx([AUC, AUC])


def test_arrays_comparisons_and_folds_rank_as_given():
    report = audit(labels=TRUTH, logits=40 + SCORE, groups=BINARY["fst"].to_numpy())
    changes = compare(report, BARE.assign(prob_1=1e-30 * SCORE)).to_dict()["metrics"]
    for name in ("auc", "positive_auc"):
        assert [changes[name]["a"], changes[name]["b"]] == pytest.approx([AUC, AUC])
    table = BARE.assign(score=100 * SCORE)
    folds = [read(part, threshold=50) for part in (table[:6], table[6:])]
    assert METRICS["auc"].apply(pool("both", folds)).value == pytest.approx(AUC)


@given(st.lists(st.lists(st.floats(-5, 5), min_size=3, max_size=3), min_size=1), st.integers(2, 3))
def test_log_odds_are_those_of_the_softmax(rows, classes):
    logits = np.array(rows)[:, :classes]
    chances = softmax(logits, axis=1)
    assert compute_log_odds(logits) == pytest.approx(np.log(chances / (1 - chances)), abs=1e-8)


def test_log_odds_do_not_saturate():
    assert compute_log_odds(np.array([[2000.0, 0, 0]]))[0] == pytest.approx([2000 - np.log(2), -2000, -2000])


def test_one_log_probability_is_no_logit():
    assert read(BARE.assign(log_prob_1=np.log(SCORE))).probabilities[:, 1] == pytest.approx(SCORE)


def test_what_we_store_keeps_tiny_and_independent_probabilities(tmp_path):
    classes = ["benign", "malignant"]
    rows = pd.DataFrame({"id": range(30), "label": np.array(classes)[TRUTH], "group": "2"})
    chances = np.column_stack([SCORE[::-1], 1e-25 * SCORE])
    figures, said = audit_scored(rows, chances, classes)
    write_predictions(path := tmp_path / "predictions.csv", rows, chances, classes)
    assert np.array_equal(read(path).probabilities, chances)
    macro = (AUC + roc_auc_score(1 - TRUTH, chances[:, 0])) / 2
    for metrics in (figures.metrics, audit(path).audit.metrics):
        assert [metrics["positive_auc"].value, metrics["auc"].value] == pytest.approx([AUC, macro])
    write_outcomes(tmp_path / "r.json", rows, said, classes, ["2"], chances[:, 1])
    assert (
        read_outcomes(tmp_path / "r.json").score.tolist()
        == chances[np.argsort(rows["id"].astype(str)), 1].tolist()
    )


@pytest.mark.parametrize("names", [["c_1", "c_10", "c_2"], ["Nevus", "bcc", "melanoma"]])
def test_a_list_whose_classes_sort_two_ways_is_refused(names):
    table = pd.DataFrame({"label": names, "fst": 2, "probs": (np.eye(3) * 0.7 + 0.1).tolist()})
    with pytest.raises(FairDiscoError, match=r"order of the classes.*--class-names"):
        read(table)
    assert as_frame(read(table, classes=names))["prediction"].tolist() == names
    assert read(table.assign(prediction=names)).probabilities is None


def test_a_guessed_order_that_the_predictions_contradict_gives_no_auc():
    names = np.array(["nevus", "melanoma"])
    table = BARE.assign(y_true=names[TRUTH], y_pred=names[BINARY["y_pred"]])
    found = read(table.assign(probs=np.column_stack([1 - SCORE, SCORE]).tolist()))
    assert found.probabilities is None
    assert "--class-names" in found.why_no_probabilities


@pytest.mark.parametrize("header", ["score", "prob_nevus"])
def test_a_positive_class_that_is_not_plain_is_asked_for(header):
    table = BARE.assign(y_true=np.where(TRUTH, "melanoma", "nevus"), **{header: SCORE})
    with pytest.raises(FairDiscoError, match=r"unclear.*--positive"):
        read(table)
    expected = SCORE if header == "score" else 1 - SCORE
    assert read(table, positive="melanoma").probabilities[:, 0] == pytest.approx(expected)


def test_a_score_that_the_predictions_give_to_another_class_is_refused():
    with pytest.raises(FairDiscoError, match="high where '1' is predicted"):
        read(BINARY.assign(risk=SCORE), scores=["risk"], positive=0)


KINDS = np.array(["bcc", "mel", "nv", "sk"])
CODES = np.arange(60) % 4
LOGITS = np.random.default_rng(0).standard_normal((60, 4)) + np.eye(4)[CODES]
SEVERAL = pd.DataFrame({"label": KINDS[CODES], "fst": np.arange(60) // 30 + 1})
CANCER = CODES < 2


def test_several_positive_classes_count_together(cli, tmp_path):
    said = LOGITS.argmax(axis=1)
    SEVERAL.assign(prediction=KINDS[said]).to_csv(path := tmp_path / "t.csv")
    flags = ("--positive", "mel", "--positive", "BCC", "--json")
    cases = json.loads(cli("audit", path, *flags).out)["cases"]
    missed, false_alarms = (CANCER & (said > 1)).sum(), (~CANCER & (said < 2)).sum()
    assert (cases["positives"], cases["missed"], cases["false_alarms"]) == (30, missed, false_alarms)
    assert json.loads(cli("compare", path, path, *flags).out)["missed"]["b"] == missed
    both = compare(audit(path), audit(path, positive=["mel", "bcc"]), positive=("bcc", "mel"))
    assert both.to_dict()["missed"]["a"] == missed
    with pytest.raises(FairDiscoError, match="every class"):
        audit(path, positive=KINDS)


@pytest.mark.parametrize("kind", ["logit", "prob", "score"])
def test_several_positive_classes_share_their_probability(kind):
    chances = softmax(LOGITS, axis=1)
    risk = chances[:, :2].sum(axis=1)
    values = LOGITS if kind == "logit" else chances
    columns = {f"{kind}_{name}": column for name, column in zip(KINDS, values.T, strict=True)}
    table = SEVERAL.assign(**({"score": risk} if kind == "score" else columns))
    figures = audit(table, positive=["mel", "bcc"], threshold=0.3).audit
    assert figures.metrics["positive_auc"].value == pytest.approx(roc_auc_score(CANCER, risk))
    assert figures.cases.missed == (CANCER & (risk < 0.3)).sum()


SUMMARY = pd.DataFrame({"label": "malignant", "prediction": ["benign", "malignant"] * 2, "fst": [5, 5, 2, 2]})
COUNTS = [50, 50, 5, 95]


@pytest.mark.parametrize("header", ["n", "count", "Freq", "cases", "n_images", "size"])
def test_counts_are_used(header):
    found = read(SUMMARY.assign(**{header: COUNTS}))
    missed = as_frame(found)[as_frame(found)["prediction"] == "benign"]
    assert (len(found), missed["group"].value_counts().to_dict()) == (200, {"5": 50, "2": 5})
    assert "200 in all" in notes(found)


def test_what_may_be_counts_is_settled_by_a_flag(cli, tmp_path):
    table = pd.concat([SUMMARY.assign(sex=sex, n=COUNTS) for sex in "fm"])
    table.to_csv(path := tmp_path / "t.csv", index=False)
    assert "--count-column" in cli("audit", path).err
    for column, cases in (("n", 400), ("none", 8)):
        assert json.loads(cli("audit", path, "--count-column", column, "--json").out)["n"] == cases
    assert "table of counts" in cli("compare", path, path, "--count-column", "n").err


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"weight": COUNTS}, "--count-column"),
        ({"proportion": [0.25, 0.25, 0.025, 0.475]}, "--count-column"),
        ({"n": [5, -1, 2, 2]}, "row 2.*not a count"),
        ({"n": ["1,000", 5, 2, 2]}, "row 1.*not a count"),
        ({"n": [10**9, 5, 2, 2]}, "add up to"),
    ],
)
def test_doubtful_counts_are_refused(columns, message):
    with pytest.raises(FairDiscoError, match=message):
        read(SUMMARY.assign(**columns))


def test_a_running_number_is_no_count():
    assert len(read(SUMMARY.assign(n=[1, 2, 3, 4]))) == 4
    assert len(as_frame(read(BINARY.assign(n=np.arange(30) * 3 + 7)))) == 30
    assert len(as_frame(read(BINARY.assign(n=np.arange(30)[::-1])))) == 30


def test_rows_of_one_lesion_or_patient_are_linked():
    table = BINARY.assign(lesion_id=np.arange(30) // 2)
    assert (read(table).unit, as_frame(read(table))["patient"].nunique()) == ("lesion", 15)
    assert "patient" not in as_frame(read(table, patient="none"))
    patients = np.arange(30) // 6
    assert as_frame(read(table.assign(patient=patients, subject=patients + 9)))["patient"].nunique() == 5
