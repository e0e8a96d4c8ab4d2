"""Diagnoses, maps of classes, and counting by lesion or patient."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.predictions.own_table import write_predictions
from fairdisco_hub.predictions.pooling import pool
from fairdisco_hub.predictions.units import count_per
from tests.support.reading import as_frame, notes, read

FINE = ["bcc", "mel", "nv", "sk"]
COARSE = {"mel": "malignant", "bcc": "malignant", "nv": "benign", "sk": "benign"}
KINDS = {"mel": "melanoma", "bcc": "basal cell carcinoma", "nv": "naevus", "sk": "benign keratosis"}
LABELS = pd.Series(FINE * 10)
LOGITS = np.random.default_rng(3).normal(size=(40, 4)) + np.tile(np.eye(4), (10, 1))
PROBABILITIES = softmax(LOGITS, axis=1)
CANCER = PROBABILITIES[:, :2].sum(axis=1)
SCORES = pd.DataFrame(PROBABILITIES, columns=[f"prob_{name}" for name in FINE])
SAID = pd.Series(np.array(FINE)[LOGITS.argmax(axis=1)])
PLAIN = pd.DataFrame(
    {"label": LABELS.map(COARSE), "prediction": SAID.map(COARSE), "fst": [2] * 20 + [5] * 20}
)


def diagnoses(found):
    return found.columns["diagnosis"].tolist() if "diagnosis" in found.columns else None


@pytest.mark.parametrize("header", ["diagnosis", "DX", "Histology"])
def test_a_usual_header_gives_diagnoses_and_label_stays_the_truth(header):
    found = read(PLAIN.assign(**{header: LABELS}))
    assert (found.classes, diagnoses(found)) == (["benign", "malignant"], LABELS.map(KINDS).tolist())
    assert diagnoses(read(PLAIN.assign(**{header: LABELS}), diagnosis="none")) is None


def test_other_columns_give_diagnoses_only_when_named():
    table = PLAIN.assign(finding=["Kaposi", "MEL", "", "unknown"] * 10, disease=["yes", "no"] * 20)
    assert diagnoses(read(table)) is None
    assert diagnoses(read(table, diagnosis="finding")) == ["kaposi", "melanoma", "", ""] * 10


def test_labels_are_diagnoses_only_where_they_are_finer_than_the_classes():
    table = pd.DataFrame({"diagnosis": LABELS, "prediction": SAID, "fst": 2})
    assert diagnoses(read(table, positive="mel")) is None
    assert diagnoses(read(table, positive=["mel", "bcc"])) == LABELS.map(KINDS).tolist()
    assert diagnoses(read(table, class_map=COARSE)) == LABELS.map(KINDS).tolist()
    assert diagnoses(read(table, positive=["mel", "bcc"], diagnosis="none")) is None


def test_diagnoses_follow_counts_folds_and_our_own_table(tmp_path):
    counted = PLAIN[:2].assign(prediction=["benign", "malignant"], diagnosis=["bcc", "mel"], n=[3, 2])
    found = read(counted)
    assert diagnoses(found) == ["basal cell carcinoma"] * 3 + ["melanoma"] * 2
    assert diagnoses(pool("both", [read(PLAIN), found])) == [""] * 40 + diagnoses(found)
    rows = pd.DataFrame({"id": range(40), "label": LABELS, "group": "2", "diagnosis": range(40)}).astype(str)
    write_predictions(path := tmp_path / "ours.csv", rows, PROBABILITIES, FINE)
    assert diagnoses(read(path)) == rows["diagnosis"].tolist()
    write_predictions(
        path, rows.drop(columns="diagnosis"), PROBABILITIES, FINE, extra=LABELS.to_frame("diagnosis")
    )
    assert diagnoses(read(path)) is None


def test_arrays_and_either_side_of_a_comparison_give_diagnoses():
    missed = int(((LABELS == "mel") & (PLAIN["prediction"] == "benign")).sum())
    report = audit(labels=PLAIN["label"], predictions=PLAIN["prediction"], diagnoses=LABELS)
    assert report.audit.diagnoses["melanoma"].cases.missed == missed
    table = PLAIN.assign(id=[f"i{number}" for number in range(40)])
    compared = compare(table, table.assign(dx=LABELS)[::-1])
    assert compared.to_dict()["diagnoses"]["melanoma"]["missed"]["a"] == missed


@pytest.mark.parametrize(
    "table",
    [
        SCORES.assign(label=LABELS),
        SCORES.assign(label=LABELS.map(COARSE)),
        SCORES.assign(label=LABELS.replace({"bcc": "scc"})),
        pd.DataFrame(LOGITS, columns=[f"logit_{name}" for name in FINE]).assign(label=LABELS),
        pd.DataFrame({"label": LABELS, "probs": PROBABILITIES.tolist()}),
        pd.DataFrame({"label": LABELS, "prob_benign": 1 - CANCER, "prob_malignant": CANCER}),
        pd.DataFrame({"label": LABELS, "score": CANCER}),
    ],
)
@pytest.mark.parametrize("threshold", [None, 0.3])
def test_a_class_map_adds_probabilities_whichever_side_is_finer(table, threshold):
    found = read(table.assign(fst=2), class_map=COARSE | {"SCC": "Malignant"}, threshold=threshold)
    assert as_frame(found)["label"].tolist() == LABELS.map(COARSE).tolist()
    assert found.probabilities[:, 1] == pytest.approx(CANCER)
    assert (found.prediction == ((threshold or 0.5) <= CANCER)).all()


def test_a_class_map_keeps_given_decisions_and_counts_what_it_leaves_out():
    table = SCORES.assign(label=LABELS, prediction=SAID, fst=2)
    assert as_frame(read(table, class_map=COARSE))["prediction"].tolist() == SAID.map(COARSE).tolist()
    found = read(table, class_map=COARSE | {"sk": ""})
    assert len(found) == 30
    assert "leaves out sk: 10 of 40 rows" in notes(found)
    numbers = pd.DataFrame({"label": [0, 0, 1], "prediction": [0, 1, 1], "fst": 2})
    assert read(numbers, class_map={"0": "1", "1": "0"}).label.tolist() == [1, 1, 0]


def test_a_class_map_applies_to_arrays_and_to_our_own_table(tmp_path):
    rows = pd.DataFrame({"id": range(40), "label": LABELS, "group": "2"})
    write_predictions(path := tmp_path / "ours.csv", rows, PROBABILITIES, FINE, positive="mel", threshold=0.2)
    found = read(path, class_map=COARSE)
    assert (found.positive_class, found.threshold) == ("malignant", None)
    assert found.positive_score == pytest.approx(CANCER)
    report = audit(labels=[0, 1, 2, 3] * 10, logits=LOGITS, classes=FINE, class_map=COARSE)
    expected = roc_auc_score(LABELS.isin(["mel", "bcc"]), CANCER)
    assert report.audit.metrics["positive_auc"].value == pytest.approx(expected)
    assert next(iter(report.audit.diagnoses)) == "melanoma"


VISITS = pd.DataFrame(
    [
        ("a", 1, "benign", "nv", 0.9, 2),
        ("a", 2, "malignant", "bcc", 0.2, 2),
        ("a", 2, "malignant", "mel", 0.3, None),
        ("b", 1, "malignant", "ak", 0.1, 5),
        ("b", 1, "malignant", "scc", 0.4, 6),
        (None, 1, "benign", "nv", 0.6, 1),
        (None, 1, "benign", "sk", 0.2, 1),
    ],
    columns=["patient_id", "lesion_id", "label", "dx", "prob_malignant", "fst"],
)


def test_a_patient_counts_once_by_the_highest_score_and_the_gravest_diagnosis():
    (found,) = count_per([read(VISITS)], "patient")
    assert found.label.tolist() == [1, 1, 0, 0]
    assert found.positive_score.tolist() == [0.9, 0.4, 0.6, 0.2]
    assert found.prediction.tolist() == [1, 0, 1, 0]
    assert diagnoses(found)[:2] == ["melanoma", "squamous cell carcinoma"]
    assert [found.groups[code] if code >= 0 else None for code in found.group] == ["2", None, "1", "1"]
    assert "disagree in skin type" in notes(found)
    assert audit(VISITS, per="patient", merge_skin_types=True).audit.groups["5-6"].n == 1


def test_lesions_are_told_apart_within_patients_who_are_still_resampled_whole():
    (found,) = count_per([read(VISITS, reads_lesions=True)], "lesion")
    assert found.positive_score.tolist() == [0.9, 0.3, 0.4, 0.6, 0.2]
    assert found.patient.tolist() == [0, 0, 1, 2, 3]


def test_without_scores_any_flagged_row_flags_its_unit_on_both_sides_of_a_comparison():
    table = VISITS.drop(columns="prob_malignant").assign(id=list("tuvwxyz"), prediction="benign")
    other = table.assign(prediction=["benign"] * 4 + ["malignant"] * 3).drop(columns="patient_id")[::-1]
    change = compare(table, other, per="patient").to_dict()["metrics"]["sensitivity"]
    assert (change["a"], change["b"]) == (0, 0.5)


def test_a_patient_with_two_harmless_classes_is_no_error_for_either():
    table = pd.DataFrame({"patient": list("aab"), "label": ["nv", "sk", "mel"], "fst": 2})
    report = audit(table.assign(prediction=["sk", "nv", "mel"]), per="patient", positive="mel")
    assert report.audit.metrics["accuracy"].value == 1


def test_our_own_table_is_counted_by_patient_or_by_a_lesion_that_it_kept(tmp_path):
    rows = pd.DataFrame({"id": range(40), "label": LABELS, "group": "2", "patient": np.arange(40) // 8})
    lesions = pd.DataFrame({"lesion_id": np.arange(40) // 4})
    write_predictions(path := tmp_path / "ours.csv", rows, PROBABILITIES, FINE, positive="mel", extra=lesions)
    assert (audit(path, per="patient").audit.n, audit(path, per="lesion").audit.n) == (5, 10)


@pytest.mark.parametrize(
    ("table", "per", "message"),
    [
        (VISITS.drop(columns="patient_id"), "patient", "--patient-column"),
        (VISITS.drop(columns="lesion_id").assign(lesion=VISITS["dx"]), "lesion", "lesion_id"),
        (VISITS, "person", "photograph, lesion, patient"),
    ],
)
def test_counting_by_a_unit_that_the_table_lacks_is_refused(table, per, message):
    with pytest.raises(FairDiscoError, match=message):
        audit(table, per=per)
