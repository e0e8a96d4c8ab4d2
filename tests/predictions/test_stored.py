"""Audits of what runs and benchmarks leave on disk."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.auditing.audit import audit_scored
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_runs import read_seeds
from fairdisco_hub.predictions.own_table import write_predictions
from fairdisco_hub.records.audit import Estimate, Misses
from fairdisco_hub.records.operating_point import OPERATING_POINT, OperatingPoint
from fairdisco_hub.records.outcomes import write_outcomes
from fairdisco_hub.records.result import read_record, write_record
from tests.support.predictions import CLASSES, simulated
from tests.support.reading import as_frame, notes, read

RELEASED = Path(__file__).parents[1] / "released/c007734"
TABLE = simulated(60)
ROWS, CHANCES = TABLE[["id", "label", "group"]], TABLE.filter(like="prob_").to_numpy()


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(
        RELEASED / "run", tmp_path / "runs/a", ignore=shutil.ignore_patterns("*.safetensors")
    )


@pytest.mark.parametrize(
    ("groups", "facts"),
    [
        ({"6": None}, {"scale": "fitzpatrick", "attribute": "skin type"}),
        ({"6": "5"}, {"scale": "milk10k", "attribute": "skin tone", "positive": "benign", "threshold": 0.2}),
        (
            {"1": "none", "3": "12"},
            {"scale": "categories", "attribute": "Site", "group_names": {"none": "None"}},
        ),
    ],
)
def test_the_file_gives_the_audit_of_its_record(tmp_path, groups, facts):
    rows = ROWS.assign(group=[groups.get(one, one) for one in ROWS["group"]], lesion=np.arange(60) // 2)
    # Any of these would change how another table is read.
    extra = pd.DataFrame(
        {"diagnosis": "x", "label": 1, "split": "train", "fitzpatrick": 2, "seed": [1, 2] * 30, "=sex": "f"}
    )
    write_predictions(tmp_path / "p.csv", rows, CHANCES[:, ::-1], CLASSES[::-1], **facts, extra=extra)
    recorded, _ = audit_scored(rows, CHANCES[:, ::-1], CLASSES[::-1], **facts)
    assert audit(tmp_path / "p.csv").audit == recorded
    assert (recorded.scale, recorded.attribute, recorded.threshold) == tuple(
        map(facts.get, ("scale", "attribute", "threshold"))
    )
    assert (recorded.n, recorded.patients, recorded.unit) == (60, 30, "lesion")
    assert recorded.unknown_group == rows["group"].isna().sum()
    assert set(as_frame(read(tmp_path / "p.csv", groups=["=sex"]))["group"]) == {"f"}
    assert "'=sex" in pd.read_csv(tmp_path / "p.csv")


def test_classes_that_look_like_blanks_survive(tmp_path):
    classes = ["N/A", "malignant", "unknown"]
    rows = ROWS.assign(label=ROWS["label"].map(dict(zip(CLASSES, classes, strict=True))))
    recorded, said = audit_scored(rows, CHANCES, classes)
    write_predictions(tmp_path / "predictions.csv", rows, CHANCES, classes)
    assert "N/A" in said and (recorded.classes, recorded.n) == (classes, 60)
    assert recorded.metrics["accuracy"].value == pytest.approx((TABLE["label"] == TABLE["prediction"]).mean())
    assert audit(tmp_path).audit == recorded


def test_flags_work_on_a_table_of_ours(tmp_path):
    path, site = tmp_path / "p.csv", np.array(["north", "south"] * 30)
    extra = pd.DataFrame({"site": site, "doctor": ROWS["label"], "n": 7})
    write_predictions(path, ROWS, CHANCES, CLASSES, threshold=0.2, extra=extra)
    assert (len(read(path, where={"site": "north"})), read(path).threshold) == (30, 0.2)
    assert read(path, prediction="doctor").correct.all()
    assert read(path, positive="benign").threshold is None
    (anew,) = read_seeds(path, TableOptions(positive="benign"), 0.6)
    assert ((anew.prediction == 0) == (CHANCES[:, 0] >= 0.6)).all()
    joined = read(path, positive=["benign", "malignant"])
    assert joined.positive_score == pytest.approx(CHANCES[:, :2].sum(axis=1))
    pd.concat([pd.read_csv(path).assign(seed=seed) for seed in (0, 1)]).to_csv(path, index=False)
    assert "They count once" in notes(read(path))


def test_outcomes_give_the_auc_of_their_scores(run):
    (run / "predictions.csv").unlink()
    write_outcomes(run / "result.json", ROWS, TABLE["prediction"], CLASSES, list("136"), CHANCES[:, 1])
    area = roc_auc_score(ROWS["label"] == "malignant", CHANCES[:, 1])
    assert audit(run).audit.metrics["positive_auc"].value == pytest.approx(area)
    assert audit(run, positive="benign").audit.metrics["positive_auc"].value is None


def test_a_benchmarks_folder_record_and_outcomes_are_one_test_set():
    (record_path,) = (RELEASED / "benchmark").glob("*.json")
    record = read_record(record_path)
    for path in (record_path.parent, record_path, record_path.with_suffix(".outcomes")):
        found = read(path)
        assert (found.model, found.data, len(found)) == (record.name, record.data.name, record.audit.n)
        assert (as_frame(found)["label"] == as_frame(found)["prediction"]).mean() == record.audit.metrics[
            "accuracy"
        ].value
        assert (found.probabilities is None) == (path.suffix == ".outcomes")
    with pytest.raises(FairDiscoError, match=r"not all its scores or other columns.*predictions\.csv"):
        audit(path, threshold=0.2)
    assert compare(path, path).comparison.metrics["accuracy"].value == 0


@pytest.mark.parametrize(
    ("field", "message"), [("name", "several models"), ("data", "several datasets"), ("", None)]
)
def test_a_benchmarks_folder_pools_only_one_models_folds(tmp_path, field, message):
    (record_path,) = (RELEASED / "benchmark").glob("*.json")
    for number in range(2):
        record = read_record(record_path)
        record.name += str(number) * (field == "name")
        record.data.name += str(number) * (field == "data")
        write_record(record, tmp_path / f"m-{number}.json")
        TABLE[number::2].to_csv(tmp_path / f"m-{number}.predictions.csv")
    if message:
        with pytest.raises(FairDiscoError, match=rf"{message}.*m-1\.predictions\.csv"):
            read(tmp_path)
    else:
        assert set(as_frame(read(tmp_path))["id"]) == set(TABLE["id"])


def test_a_run_on_several_datasets_counts_each_row_once(run):
    table = pd.read_csv(run / "predictions.csv")
    for number in range(2):
        (run / f"datasets/d{number}").mkdir(parents=True)
        table[number::2].to_csv(run / f"datasets/d{number}/predictions.csv")
    assert [len(read(path)) for path in (run, run.parent, run / "datasets/d0")] == [30, 30, 15]


def test_a_models_operating_point_decides_the_rows(run, cli):
    assert "fairdisco threshold" in cli("audit", run, "--threshold", run).err
    assert "is none of them" in cli("audit", run, "--threshold", "0,3").err
    table = pd.read_csv(run / "predictions.csv")
    threshold = float(table["prob_malignant"].median())
    seen = Misses(
        positives=1, missed=0, negatives=1, false_alarms=0, sensitivity=Estimate(), specificity=Estimate()
    )
    point = OperatingPoint(
        weights_digest=read_record(run / "result.json").model.weights_digest,
        positive="malignant",
        outputs=[1],
        threshold=threshold,
        target_sensitivity=0.9,
        at_threshold=seen,
        most_probable=seen,
        chosen_on=[],
    )
    (run / "model" / OPERATING_POINT).write_text(point.text())
    for given in (run, run / "model", "stored"):
        (found,) = read_seeds(run, TableOptions(), given)
        assert (as_frame(found)["prediction"] == "malignant").tolist() == (
            table["prob_malignant"] >= threshold
        ).tolist()
        assert "operating point" in notes(found)
    assert json.loads(cli("audit", run, "--threshold", run / "model", "--json").out)["threshold"] == threshold
    assert "Leave out --positive" in cli("audit", run, "--threshold", "stored", "--positive", "benign").err
