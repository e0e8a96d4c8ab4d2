"""What each release stored still opens. The files were written by that release, with write_fixtures.py."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fairdisco_hub import FairDisCo, audit, run_benchmark, train_model

RELEASED = Path(__file__).with_name("c007734")
DATA = RELEASED / "synthetic.zip"


def stored(name):
    return json.loads((RELEASED / name).read_text())


def assert_holds(found, expected, where="document"):
    """Later releases may add fields. Findings are prose, and may be reworded."""
    if isinstance(expected, dict):
        for name in expected.keys() - {"findings", "format"}:
            assert_holds(found[name], expected[name], f"{where}.{name}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=2e-4), where
    else:
        assert found == expected, where


def test_the_model_gives_the_same_predictions(tmp_path):
    shutil.unpack_archive(DATA, tmp_path)
    expected = pd.read_csv(RELEASED / "run/predictions.csv")
    model = FairDisCo.from_pretrained(RELEASED / "run/model")
    found = pd.DataFrame(model.predict([tmp_path / name for name in expected["id"]])).add_prefix("prob_")
    assert_frame_equal(found, expected[found.columns], atol=1e-4)


def test_the_model_keeps_its_record_and_hashes_when_saved_again(tmp_path):
    FairDisCo.from_pretrained(RELEASED / "run/model").save_pretrained(tmp_path / "model")
    record = FairDisCo.from_pretrained(tmp_path / "model").record
    assert_holds(record.model_dump(mode="json"), stored("run/result.json"))
    (scored,) = run_benchmark(tmp_path / "model", data=DATA, out=tmp_path / "results", protocol="all")
    assert scored.record.overlap.images == (pd.read_csv(RELEASED / "run/split.csv")["split"] != "test").sum()


def test_the_finished_run_counts_as_finished(tmp_path):
    run = shutil.copytree(RELEASED / "run", tmp_path / "run")
    record = train_model(DATA, run, resume=True, **stored("run/run.json")["settings"])
    assert_holds(record.model_dump(mode="json"), stored("run/result.json"))
    assert (run / "result.json").read_bytes() == (RELEASED / "run/result.json").read_bytes()


def test_the_stopped_run_ends_as_an_unbroken_one_did(tmp_path):
    run = shutil.copytree(RELEASED / "stopped", tmp_path / "run")
    record = train_model(DATA, run, resume=True, **stored("stopped/run.json")["settings"])
    assert record.resumed_from_epoch == 1
    for name, columns in {"history": "loss", "predictions": "prob_"}.items():
        expected = pd.read_csv(RELEASED / f"unbroken-{name}.csv").filter(like=columns)
        assert_frame_equal(pd.read_csv(run / f"{name}.csv")[expected.columns], expected, atol=2e-3)


def test_an_audit_gives_the_same_figures():
    (table,) = RELEASED.glob("benchmark/*.csv")
    expected = stored("audit.json")
    # The one corrected figure: the worst group's upper bound lay above that of all groups together.
    metrics = expected["metrics"]
    metrics["worst_group_balanced_accuracy"]["high"] = metrics["balanced_accuracy"]["high"]
    assert_holds(audit(table).to_dict(), expected)


def test_records_and_outcomes_make_a_board(cli, tmp_path):
    for folder, record in {"run": "result.json", "benchmark": "run-b418b2dc.json"}.items():
        result = cli("leaderboard", RELEASED / folder, "--out", tmp_path / folder, "--json")
        ((entry,),) = (board["entries"] for board in json.loads(result.out)["boards"])
        assert entry["accuracy"] == stored(f"{folder}/{record}")["audit"]["metrics"]["accuracy"]["value"]


def test_an_old_run_and_a_new_seed_are_one_entry(cli, tmp_path):
    shutil.copytree(RELEASED / "run", tmp_path / "runs/old")
    train_model(DATA, tmp_path / "runs/new", **stored("run/run.json")["settings"] | {"seed": 1})
    result = cli("leaderboard", tmp_path / "runs", "--out", tmp_path / "board", "--json")
    (board,) = json.loads(result.out)["boards"]
    assert [(entry["name"], entry["seeds"]) for entry in board["entries"]] == [("fairdisco", 2)]


def test_the_suite_plans_the_same_runs(cli):
    runs = json.loads(cli("sweep", RELEASED / "suite.yaml", "--dry-run", "--json").out)["runs"]
    # Two methods, rates and seeds, on two folds and one protocol without folds.
    assert len(runs) == 2 * 2 * 2 * 3
    assert "runs/in-domain/fairdisco_small_lr=0.0003/fold1-seed1" in [run["folder"] for run in runs]


def test_the_entry_names_its_checkpoint():
    from fairdisco_hub.records.submissions import read_submission

    entry = read_submission(RELEASED / "entry.yaml")
    assert (entry.hub_id, entry.name, entry.label_map) == ("owner/name", "A model", {"mel": "malignant"})
