import json

import pandas as pd
import pytest

from fairdisco_hub import audit, load_dataset, load_run
from fairdisco_hub.records.result import read_record
from tests.training.conftest import DATA, SMALL_FLAGS, small_run

OTHER = "synthetic:n=120,seed=7"


def test_each_dataset_keeps_its_split_and_gets_its_own_figures(cli, tmp_path):
    result = cli("train", *SMALL_FLAGS, "--data", OTHER, "--method", "adjusted", "--out", tmp_path, "--json")
    record, whole = json.loads(result.out), load_run(tmp_path).predictions.set_index("id")
    assert [part["data"]["name"] for part in record["datasets"]] == [DATA, OTHER]
    assert len(record["audit"]["groups"]) == 12 and record["training"]["command"].count("--data") == 2
    for folder in (tmp_path / "datasets").iterdir():
        own, table = read_record(folder / "result.json"), pd.read_csv(folder / "predictions.csv")
        assert sorted(table["id"]) == sorted(load_dataset(own.data.name)["test"]["id"])
        same_rows = whole.loc[folder.name + "/" + table["id"]]
        assert list(table["prob_malignant"]) == pytest.approx(list(same_rows["prob_malignant"]))
        assert own.audit.metrics["accuracy"].value == pytest.approx((table.label == table.prediction).mean())
        assert own.settings["trained_on"] == [DATA, OTHER]
        assert audit(folder).audit.attribute == "skin type"


def test_a_finer_diagnosis_is_a_weighted_term(tmp_path):
    rows = load_dataset(OTHER, protocol="all")["test"].to_pandas()
    rows["label"] = rows["label"].map(dict(enumerate(["naevus", "melanoma", "eczema"])))
    coarser = {"naevus": "benign", "eczema": "benign", "melanoma": "malignant"}
    history = small_run(tmp_path, data=rows, class_map=coarser, method="base", condition_weight=3).history
    assert list(history["loss"]) == pytest.approx(list(history.eval("loss_diagnosis + 3 * loss_condition")))
