"""Tables with no groups, with the truth apart, as JSON, or with numbered scores."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.tables.groups import sort_groups
from tests.support.reading import BINARY, SCORE, TRUTH, as_frame, notes, read

IDS = pd.Series([f"img_{number}" for number in range(30)])
NAMES = pd.Series(np.array(["benign", "malignant"])[TRUTH])
SAID = pd.Series(np.where(SCORE >= 0.5, "malignant", "benign"))
ANSWERS = pd.DataFrame({"id": IDS, "prob_malignant": SCORE})
KNOWN = pd.DataFrame({"id": IDS, "label": NAMES, "fst": BINARY["fst"]})


def test_a_table_or_arrays_with_no_groups_get_the_overall_figures():
    accuracy = (BINARY["y_true"] == BINARY["y_pred"]).mean()
    for report in (
        audit(BINARY.drop(columns="fst")),
        audit(BINARY, group_column="none"),
        audit(labels=TRUTH, probabilities=SCORE),
    ):
        assert (report.audit.metrics["accuracy"].value, report.audit.groups) == (pytest.approx(accuracy), {})
        assert "Accuracy" in str(report)
    assert "<table" in report.html()


@pytest.mark.parametrize(
    ("header", "values"), [("Hauttyp", [2, 5]), ("st", ["II", "V"]), ("x", ["type 2", "type 5"])]
)
def test_skin_types_under_an_unusual_header_are_asked_about(header, values):
    with pytest.raises(FairDiscoError, match=f"'{header}' may hold skin types.*--group-column none"):
        read(BINARY.drop(columns="fst").assign(**{header: values * 15}))


def test_bare_numbers_that_could_be_skin_types_are_named():
    assert "If 'st' holds skin types" in notes(read(BINARY.rename(columns={"fst": "st"})))


def assert_joined(found):
    rows = as_frame(found).set_index("id").loc[IDS]
    assert found.label[np.argsort(pd.Index(IDS).get_indexer(found.columns["id"]))].tolist() == TRUTH.tolist()
    assert rows["group"].tolist() == BINARY["fst"].astype(str).tolist()
    assert (rows["prediction"].isin(["malignant", "1"]) == (SCORE >= 0.5)).all()


@settings(max_examples=12, deadline=None)
@given(st.permutations(range(30)), st.sampled_from(["{}", "{}.jpg", "test/{}.PNG", "C:\\data\\{}.jpeg"]))
def test_the_truth_is_joined_in_any_order_and_spelling_of_ids(order, spelling):
    answers = ANSWERS.assign(id=IDS.map(spelling.format)).rename(columns={"id": "image"})
    assert_joined(read(answers.iloc[order], truth=KNOWN[::-1]))


@pytest.mark.parametrize(
    ("answers", "truth"),
    [
        ({"target": SCORE}, {"target": TRUTH}),
        ({"label": SAID}, {"label": NAMES}),
        ({"label": NAMES, "score": SCORE}, {"label": NAMES}),
        ({"label": NAMES, "prediction": SAID}, {}),
        ({"label": NAMES, "prediction": SAID}, {"diagnosis": np.array(["nv", "mel"])[TRUTH]}),
        ({"score": SCORE}, {"label": NAMES, "confidence": 1 - SCORE, "prediction": NAMES}),
        ({"benign": 1 - SCORE, "malignant": SCORE}, {"benign": 1.0 - TRUTH, "malignant": TRUTH * 1.0}),
        ({"score": SCORE}, {"benign": 1 - TRUTH, "malignant": TRUTH}),
    ],
)
def test_the_answers_and_the_truth_are_never_taken_for_each_other(answers, truth):
    known = pd.DataFrame({"id": IDS, "fst": BINARY["fst"]} | truth)
    assert_joined(read(pd.DataFrame({"id": IDS} | answers)[::-1], truth=known))


def test_the_truth_gives_patients_diagnoses_and_rows_to_choose():
    truth = KNOWN.assign(patient=np.arange(30) // 3, dx=np.array(["nv", "mel"])[TRUTH], site=["a", "b"] * 15)
    found = read(ANSWERS, truth=truth, where={"site": "a"})
    assert found.columns["patient"].tolist() == [str(number // 3) for number in range(0, 30, 2)]
    assert ((found.columns["diagnosis"] == "melanoma") == TRUTH[::2]).all()


def test_rows_on_one_side_are_counted_or_refused():
    assert "30 rows, 4 have no prediction" in notes(read(ANSWERS[4:], truth=KNOWN))
    with pytest.raises(FairDiscoError, match=r"lacks 4 of the 30 ids.*'img_0'"):
        read(ANSWERS, truth=KNOWN[4:])
    with pytest.raises(FairDiscoError, match="'img_0' is repeated"):
        read(ANSWERS, truth=pd.concat([KNOWN, KNOWN[:1]]))
    twins = pd.DataFrame({"id": ["a/img_1.jpg", "b/img_1.jpg"], "score": [0.2, 0.7]})
    with pytest.raises(FairDiscoError, match="lacks 2 of the 2"):
        read(twins, truth=KNOWN)
    with pytest.raises(FairDiscoError, match="--prediction-column label"):
        read(ANSWERS.assign(label=SAID), truth=KNOWN)


def test_a_fault_in_the_truth_is_named_by_its_own_file_and_row(tmp_path):
    KNOWN.assign(fst=["2"] * 29 + ["pink"]).to_csv(truth := tmp_path / "truth.csv", index=False)
    ANSWERS[::-1].to_csv(answers := tmp_path / "answers.csv", index=False)
    with pytest.raises(FairDiscoError, match=r"truth\.csv, row 31, column 'fst'"):
        read(answers, truth=truth)


def test_two_submissions_are_compared_on_one_truth():
    names = np.array(["benign", "malignant"])[TRUTH ^ (np.arange(30) == 0)]
    one_wrong = pd.DataFrame({"file": IDS + ".jpg", "label": names})
    change = compare(ANSWERS, one_wrong[::-1], truth=KNOWN).to_dict()["metrics"]["accuracy"]
    assert (change["a"], change["b"]) == pytest.approx(((SAID == NAMES).mean(), 29 / 30))


WHOLE = KNOWN.assign(prediction=SAID)
KEYED = WHOLE.set_index("id")


@pytest.mark.parametrize(
    "text",
    [
        *(WHOLE.to_json(orient=orient) for orient in ("records", "columns", "index", "split", "table")),
        *(KEYED.to_json(orient=orient, indent=2) for orient in ("columns", "index", "split")),
        WHOLE.to_json(orient="records", lines=True),
        json.dumps(WHOLE.to_dict("list") | {"classes": ["benign", "malignant"], "model": "mine"}),
        json.dumps({"model": "mine", "predictions": WHOLE.to_dict("records")}, indent=1),
        json.dumps([list(WHOLE), *WHOLE.to_numpy().tolist()]),
        KNOWN.assign(probs=[{"malignant": one, "benign": 1 - one} for one in SCORE]).to_json(
            orient="records"
        ),
    ],
    ids=range(13),
)
def test_the_usual_shapes_of_json_are_read(text, tmp_path):
    (path := tmp_path / "a.json").write_text(text)
    assert_joined(read(path))


@pytest.mark.parametrize("answers", [SCORE, SAID])
def test_json_from_ids_to_answers_is_read(answers, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(dict(zip(IDS, answers, strict=True))))
    assert_joined(read(path, truth=KNOWN))


@pytest.mark.parametrize(
    "text",
    ['[{"label": 1},', "[1, 2]", "7", "[]", "{}", '{"a": 0.1, "a": 0.2}', '{"label": [1, 0], "pred": [1]}'],
)
def test_other_json_is_refused(text, tmp_path):
    (path := tmp_path / "a.json").write_text(text)
    with pytest.raises(FairDiscoError, match=r"a\.json"):
        read(path)


ORDER = np.array(["nevus", "melanoma", "keratosis"])
CODES = np.arange(60) % 3
CHANCES = np.random.default_rng(1).dirichlet([1, 1, 1], 60) * 0.8 + 0.2 * np.eye(3)[CODES]
NUMBERED = pd.DataFrame({f"p_class_{code}": CHANCES[:, code] for code in range(3)}).assign(
    label=ORDER[CODES], fst=2
)
DECIDED = NUMBERED.assign(prediction=ORDER[CHANCES.argmax(axis=1)], confidence=CHANCES.max(axis=1))


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (DECIDED, {}),
        (NUMBERED.assign(label_idx=CODES), {}),
        (NUMBERED, {"classes": list(ORDER)}),
        (DECIDED.rename(columns={f"p_class_{code}": f"prob{code + 1}" for code in range(3)}), {}),
    ],
)
def test_numbered_scores_are_matched_to_named_classes(table, said):
    found = read(table, **said)
    assert found.probabilities[:, [found.classes.index(name) for name in ORDER]] == pytest.approx(CHANCES)


@pytest.mark.parametrize("table", [DECIDED, NUMBERED, DECIDED.drop(columns=["p_class_0", "p_class_2"])])
def test_one_named_score_gives_the_auc_of_one_class_among_three(table):
    report = audit(table, score_column="p_class_1", positive="melanoma")
    assert report.audit.metrics["positive_auc"].value == pytest.approx(
        roc_auc_score(CODES == 1, CHANCES[:, 1])
    )


def test_numbered_scores_are_not_given_to_the_wrong_class():
    with pytest.raises(FairDiscoError, match="--class-names"):
        read(NUMBERED)
    with pytest.raises(FairDiscoError, match="low where 'melanoma' is predicted"):
        read(
            DECIDED.drop(columns="p_class_2").rename(columns={"p_class_0": "risk"}),
            scores=["risk"],
            positive="melanoma",
        )


@pytest.mark.parametrize(
    "groups",
    [
        ["<18", "18-30", "31-65", ">65", "100+"],
        ["under 18", "18", "over 18"],
        ["f & <5", "f & 5-9", "f & 10+", "m & <5"],
        ["0.25", "0.5", "2", "10"],
    ],
)
def test_groups_sort_by_their_numbers(groups):
    assert sort_groups(groups[::-1]) == groups
    table = pd.DataFrame({"label": 1, "prediction": 1, "age": groups[::-1]})
    assert read(table, groups=["age"]).groups == groups
