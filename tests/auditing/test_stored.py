"""Audits of what runs and benchmarks leave on disk."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.auditing.audit import audit_scored
from fairdisco_hub.predictions.columns import Asked
from fairdisco_hub.predictions.from_runs import read_seeds
from fairdisco_hub.predictions.predictions import write_predictions
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.operating_point import OPERATING_POINT, Detection, OperatingPoint
from fairdisco_hub.records.result import read_record, write_record
from tests.support.predictions import CLASSES, simulated
from tests.support.reading import notes, read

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
    assert set(read(tmp_path / "p.csv", groups=["=sex"]).rows["group"]) == {"f"}
    assert "'=sex" in pd.read_csv(tmp_path / "p.csv")


def test_a_benchmarks_folder_record_and_outcomes_are_one_test_set():
    (record_path,) = (RELEASED / "benchmark").glob("*.json")
    record = read_record(record_path)
    for path in (record_path.parent, record_path, record_path.with_suffix(".outcomes")):
        found = read(path)
        assert (found.model, found.data, len(found.rows)) == (record.name, record.data.name, record.audit.n)
        assert (found.rows["label"] == found.rows["prediction"]).mean() == record.audit.metrics[
            "accuracy"
        ].value
        assert (found.probabilities is None) == (path.suffix == ".outcomes")
    with pytest.raises(FairDiscoError, match=r"no scores or other columns.*predictions\.csv"):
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
        assert set(read(tmp_path).rows["id"]) == set(TABLE["id"])


def test_a_run_on_several_datasets_counts_each_row_once(run):
    table = pd.read_csv(run / "predictions.csv")
    for number in range(2):
        (run / f"datasets/d{number}").mkdir(parents=True)
        table[number::2].to_csv(run / f"datasets/d{number}/predictions.csv")
    assert [len(read(path).rows) for path in (run, run.parent, run / "datasets/d0")] == [30, 30, 15]


def test_a_models_operating_point_decides_the_rows(run, cli):
    assert "fairdisco threshold" in cli("audit", run, "--threshold", run).err
    assert "is none of them" in cli("audit", run, "--threshold", "0,3").err
    table = pd.read_csv(run / "predictions.csv")
    threshold = float(table["prob_malignant"].median())
    seen = Detection(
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
        (found,) = read_seeds(run, Asked(), given)
        assert (found.rows["prediction"] == "malignant").tolist() == (
            table["prob_malignant"] >= threshold
        ).tolist()
        assert "operating point" in notes(found)
    assert json.loads(cli("audit", run, "--threshold", run / "model", "--json").out)["threshold"] == threshold
    assert "Leave out --positive" in cli("audit", run, "--threshold", "stored", "--positive", "benign").err
