import numpy as np
import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError, audit
from fairdisco_hub.predictions.own_table import write_predictions
from tests.support.predictions import CLASSES, by_hand, simulated, values

TABLE = simulated(120, skill=(2, 1, 0.5))
CHANCES = TABLE.filter(like="prob_").to_numpy()
NUMBERS = {name: code for code, name in enumerate(CLASSES)}
NUMBERED = TABLE[["label", "prediction"]].map(NUMBERS.get)
BINARY = simulated(120, skill=(1, 1, 0.5), classes=["benign", "malignant"])


@pytest.fixture(scope="module")
def clean():
    return audit(TABLE).to_dict()


def untidy(path):
    table = TABLE.assign(
        label=TABLE["label"].str.upper() + " ",
        group=TABLE["group"].map({"1": "Type I", "3": "3,0", "6": "FST 6"}),
    ).rename(
        columns={
            "label": "True Label",
            "prediction": "y_pred",
            "group": "Skin Type",
            "prob_benign": "Prob Benign",
        }
    )
    path.write_text("Results;;\n\n" + table.to_csv(sep=";", decimal=","), encoding="utf-16", newline="\r\n")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", TABLE.to_csv),
        ("a.csv", untidy),
        ("a.csv", TABLE.drop(columns="prediction").to_csv),
        ("a.xlsx", TABLE.to_excel),
        ("a.parquet", TABLE.to_parquet),
        ("a.jsonl", lambda path: TABLE.to_json(path, orient="records", lines=True, double_precision=15)),
    ],
)
def test_a_file_in_any_form_gives_the_clean_result(name, save, tmp_path, clean):
    save(tmp_path / name)
    found = audit(tmp_path / name)
    assert values(found) == pytest.approx({name: one["value"] for name, one in clean["metrics"].items()})
    assert {name: one.model_dump()["recall"] for name, one in found.audit.groups.items()} == {
        name: one["recall"] for name, one in clean["groups"].items()
    }


def test_arrays_give_the_tables_result(clean):
    groups = TABLE["group"].astype(float)
    named = audit(
        labels=TABLE["label"], predictions=list(TABLE["prediction"]), groups=groups, probabilities=CHANCES
    )
    numbered = audit(
        labels=NUMBERED["label"].to_numpy(), groups=groups, probabilities=CHANCES, classes=CLASSES
    )
    assert named.to_dict() == numbered.to_dict() == clean
    backward = audit(
        labels=TABLE["label"], groups=groups, probabilities=CHANCES[:, ::-1], classes=CLASSES[::-1]
    )
    assert values(backward) == pytest.approx(values(named))


def test_numbered_classes_take_the_given_names(clean):
    table = TABLE.assign(prediction=NUMBERED["prediction"]).rename(
        columns={f"prob_{n}": f"prob_{c}" for n, c in NUMBERS.items()}
    )
    assert audit(table, classes=CLASSES).to_dict() == clean


def test_true_and_false_meet_one_and_zero():
    found = audit(
        labels=[True, False, True, False], predictions=[1.0, 0.0, 0.0, 0.0], groups=[1, 1, 2, 2]
    ).audit
    assert found.metrics["accuracy"].value == 0.75
    assert found.groups["2"].sensitivity.value == 0


@pytest.mark.parametrize(
    "scores",
    [
        {"prob_malignant": BINARY["prob_malignant"]},
        {"prob_benign": BINARY["prob_benign"]},
        {"score": BINARY["prob_malignant"]},
        {"probability": BINARY["prob_benign"]},
        {"prediction_probability": BINARY.filter(like="prob_").max(axis=1)},
    ],
)
def test_one_column_is_enough_for_two_classes(scores):
    table = BINARY[["label", "prediction", "group"]].assign(**scores)
    assert values(audit(table)) == pytest.approx(values(audit(BINARY)))


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (by_hand(), "no probabilities"),
        (TABLE.drop(columns="prob_benign"), "no column prob_benign"),
        (TABLE.iloc[:, :4].assign(confidence=CHANCES.max(axis=1)), "predicted class's probability only"),
        (TABLE.iloc[:, :4].assign(score=CHANCES[:, 0]), "unclear which class 'score'"),
        (TABLE.iloc[:, :4].assign(score=7), "'score' is not a probability"),
    ],
)
def test_why_there_is_no_auc(table, reason):
    assert reason in audit(table).audit.metrics["auc"].reason


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.assign(target=1), {}, "could be the label.*--label-column"),
        (TABLE.assign(id="x"), {}, "row 2, column 'id'.*repeated"),
        (TABLE.assign(prediction=CHANCES[:, 0]), {}, "row 1, column 'prediction'.*probability"),
        (TABLE.assign(prediction=NUMBERED["prediction"]), {}, "no value in common.*--class-names"),
        (TABLE.assign(group="2024-01-02"), {}, "is a date"),
        (TABLE.assign(prob_benign=3.2), {}, "column 'prob_benign'.*softmax"),
        (TABLE.assign(prob_benign=None), {}, "column 'prob_benign'.*not a number"),
        (TABLE.assign(**{"Prob Benign": 0.5}), {}, "columns that could be the probability"),
        (TABLE.assign(prediction=None), {}, "blank"),
        (TABLE, {"prediction_column": "label", "label_column": "label"}, "both label and prediction"),
        (TABLE, {"positive": "melanoma"}, "Unknown class 'melanoma'"),
        (TABLE, {"classes": CLASSES[:2]}, "'non-neoplastic'.*List every class"),
        (TABLE.assign(group="female"), {"merge_skin_types": True}, "Only skin types"),
        (TABLE, {"groups": TABLE["group"]}, "not both"),
        ([0, 1], {}, "labels="),
    ],
)
def test_a_doubtful_table_is_refused(table, options, message):
    with pytest.raises(FairDiscoError, match=message):
        audit(table, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": [1]}, "labels 2, predictions 2, groups 1"),
        ({"labels": None}, "labels="),
        ({"groups": "skin"}, "one value for each row"),
        ({"predictions": [[0.2, 0.8], [0.6, 0.4]]}, "argmax"),
        ({"predictions": [0.9, 0.2]}, "probability"),
        ({"probabilities": [[2, -1], [0, 1]]}, "softmax"),
        ({"probabilities": [[np.nan, 1], [0, 1]]}, "between 0 and 1"),
        ({"labels": ["a", "b"], "predictions": ["a", "b"], "probabilities": np.eye(3)[:2]}, "classes="),
        ({"labels": [0, None], "predictions": [0, None], "groups": [1, None]}, "row 2.*blank"),
        ({"labels": [], "predictions": [], "groups": []}, "no rows"),
    ],
)
def test_doubtful_arrays_are_refused(change, message):
    with pytest.raises(FairDiscoError, match=message):
        audit(**{"labels": [0, 1], "predictions": [0, 1], "groups": [1, 2]} | change)


def test_written_predictions_read_back_and_stay_text(tmp_path):
    classes = ["=cmd()", "a, b", "-x"]
    rows = TABLE.assign(
        label=NUMBERED["label"].map(classes.__getitem__), id="@" + TABLE["id"], source="atlas"
    )
    write_predictions(
        tmp_path / "predictions.csv", rows[["id", "label", "group", "source"]], CHANCES, classes
    )
    written = pd.read_csv(tmp_path / "predictions.csv")
    assert list(written) == [
        "id",
        "label",
        "group",
        "prediction",
        *(f"prob_{c}" for c in classes),
        "source",
        "group_scale",
    ]
    assert set(written["label"]) == {"'=cmd()", "a, b", "'-x"}
    report = audit(tmp_path)
    assert set(report.audit.classes) == set(classes)
    assert values(audit(tmp_path, positive="a, b")) == pytest.approx(values(audit(TABLE)))
