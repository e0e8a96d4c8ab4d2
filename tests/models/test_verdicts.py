import numpy as np
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.models.answering.verdicts import Judge
from fairdisco_hub.records import operating_point
from fairdisco_hub.records.audit import Estimate, Misses
from fairdisco_hub.records.operating_point import Level, OperatingPoint
from fairdisco_hub.tables import diagnoses

CLASSES = ["benign", "malignant", "non-neoplastic"]
KINDS = ["melanoma", "basal cell carcinoma", "naevus", "non-neoplastic"]
NONE = Misses(
    positives=0, missed=0, negatives=0, false_alarms=0, sensitivity=Estimate(), specificity=Estimate()
)
POINT = OperatingPoint(
    **{"format": 3, "weights_digest": "", "positive": "malignant", "outputs": [1], "chosen_on": []},
    **{"threshold": 0.3, "melanoma_threshold": 0.05, "target_sensitivity": 0.9},
    at_threshold=NONE,
    most_probable=NONE,
    levels=[
        Level(sensitivity=0.8, threshold=0.7, melanoma_threshold=0.2),
        Level(sensitivity=0.9, threshold=0.3, melanoma_threshold=0.05),
    ],
)


def judge(kinds, sensitivity=None, unfamiliar=False):
    chances = np.array([kinds[2], kinds[0] + kinds[1], kinds[3]])
    return Judge(CLASSES, KINDS, POINT, sensitivity).answer(chances, np.array(kinds), unfamiliar)


@pytest.mark.parametrize(
    ("kinds", "sensitivity", "expected"),
    [
        ([0.06, 0.04, 0.8, 0.1], None, ("flagged", "malignant", "melanoma", 0.9)),
        ([0.01, 0.34, 0.6, 0.05], None, ("flagged", "malignant", "malignant", 0.9)),
        ([0.04, 0.2, 0.16, 0.6], None, ("not flagged", "non-neoplastic", None, 0.9)),
        ([0.06, 0.04, 0.8, 0.1], 0.8, ("not flagged", "benign", None, 0.8)),
        ([0.1, 0.5, 0.3, 0.1], 0.8, ("not flagged", "benign", None, 0.8)),
    ],
)
def test_either_threshold_flags_and_the_label_agrees(kinds, sensitivity, expected):
    answer = judge(kinds, sensitivity)
    assert tuple(answer[key] for key in ("verdict", "label", "flagged_for", "sensitivity")) == expected
    assert answer["kinds"] == dict(zip(KINDS, kinds, strict=True)) and answer["reason"] is None


def test_an_unfamiliar_picture_gets_no_label_and_keeps_its_probabilities():
    answer = judge([0.5, 0.25, 0.125, 0.125], unfamiliar=True)
    assert (answer["verdict"], answer["label"], answer["flagged_for"]) == ("no answer", None, None)
    assert "unlike" in answer["reason"] and answer["probabilities"]["malignant"] == 0.75
    assert answer.keys() == Judge(CLASSES, KINDS, POINT).decline("why").keys()


def test_what_is_not_stored_is_refused():
    with pytest.raises(FairDiscoError, match=r"0\.95.*stored one \(0\.8.*0\.9\)"):
        Judge(CLASSES, KINDS, POINT, 0.95)
    with pytest.raises(FairDiscoError, match="no operating point"):
        Judge(CLASSES, [], None, 0.9)
    with pytest.raises(FairDiscoError, match="no probability of melanoma"):
        POINT.above(np.array([0.9, 0.1, 0]))


@pytest.mark.parametrize(
    "verdicts",
    [
        {"benign": "not flagged", "malignant": "flagged", "rash": "not flagged"},
        {"nv": "not flagged", "mel": "flagged", "kaposi sarcoma": None},
        {"not melanoma": "not flagged", "melanoma": "flagged"},
        {"acne": None, "eczema": None},
    ],
)
def test_with_no_operating_point_the_most_probable_class_decides_if_its_name_tells(verdicts):
    rule = Judge(list(verdicts), [], None)
    answers = [rule.answer(row, None, None) for row in np.eye(len(verdicts))]
    assert {one["label"]: one["verdict"] for one in answers} == verdicts
    assert {one["rule"] for one in answers} == {"most probable class"}
    assert all(bool(one["reason"]) == (one["verdict"] is None) for one in answers)


def test_melanoma_has_one_name():
    assert operating_point.MELANOMA == diagnoses.MELANOMA
