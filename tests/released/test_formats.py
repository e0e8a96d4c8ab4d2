"""What each release stored still opens. The files were written by that release, with write_fixtures.py."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fairdisco_hub import FairDisCo, OnnxModel, audit, run_benchmark, train_model
from fairdisco_hub.records.migrations import migrate_settings
from fairdisco_hub.records.result import read_record
from fairdisco_hub.records.settings import Settings

LATEST = Path(__file__).with_name("872c28b")


@pytest.fixture(params=["c007734", "872c28b"])
def released(request):
    return Path(__file__).with_name(request.param)


def stored(path):
    return json.loads(path.read_text())


def as_typed(run):
    """The settings that were given for a stored run, without those that its release filled in."""
    names = ["backbone", "pretrained", "image_size", "batch_size", "method", "epochs", "precision"]
    return {
        name: stored(run / "run.json")["settings"][name] for name in [*names, "half_weights", "weight_decay"]
    }


def assert_holds(found, expected, where="document"):
    """Later releases may add fields. Findings may be reworded, and a command may need more flags."""
    if isinstance(expected, dict):
        for name in expected.keys() - {"findings", "format", "command"}:
            assert_holds(found[name], expected[name], f"{where}.{name}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=2e-4), where
    else:
        assert found == expected, where


def test_the_model_gives_the_same_predictions(tmp_path, released):
    shutil.unpack_archive(released / "synthetic.zip", tmp_path)
    expected = pd.read_csv(released / "run/predictions.csv")
    model = FairDisCo.from_pretrained(released / "run/model")
    found = pd.DataFrame(model.predict([tmp_path / name for name in expected["id"]])).add_prefix("prob_")
    assert_frame_equal(found, expected[found.columns], atol=1e-4)


def test_the_model_keeps_its_record_and_hashes_when_saved_again(tmp_path, released):
    FairDisCo.from_pretrained(released / "run/model").save_pretrained(tmp_path / "model")
    record = FairDisCo.from_pretrained(tmp_path / "model").record
    assert_holds(record.model_dump(mode="json"), stored(released / "run/result.json"))
    data = {"data": released / "synthetic.zip", "protocol": "all", "keep_unknown_groups": False}
    (scored,) = run_benchmark(tmp_path / "model", out=tmp_path / "results", **data)
    (counted,) = released.glob("benchmark/*.json")
    assert scored.record.overlap.left_out == stored(counted)["overlap"]["images"]


def test_the_finished_run_counts_as_finished(tmp_path, released):
    run = shutil.copytree(released / "run", tmp_path / "run")
    record = train_model(released / "synthetic.zip", run, resume=True, **as_typed(released / "run"))
    assert_holds(record.model_dump(mode="json"), stored(released / "run/result.json"))
    assert (run / "result.json").read_bytes() == (released / "run/result.json").read_bytes()


def test_the_stopped_run_ends_as_an_unbroken_one_did(tmp_path, released):
    run = shutil.copytree(released / "stopped", tmp_path / "run")
    record = train_model(released / "synthetic.zip", run, resume=True, **as_typed(released / "stopped"))
    assert record.resumed_from_epoch == 1
    for name, columns in {"history": "loss", "predictions": "prob_"}.items():
        expected = pd.read_csv(released / f"unbroken-{name}.csv").filter(like=columns)
        assert_frame_equal(pd.read_csv(run / f"{name}.csv")[expected.columns], expected, atol=2e-3)


def test_an_audit_gives_the_same_figures(released):
    (table,) = released.glob("benchmark/*.csv")
    expected = stored(released / "audit.json")
    if released != LATEST:
        # The one corrected figure: the worst group's upper bound lay above that of all groups together.
        metrics = expected["metrics"]
        metrics["worst_group_balanced_accuracy"]["high"] = metrics["balanced_accuracy"]["high"]
    assert_holds(audit(table).to_dict(), expected)


def test_records_and_outcomes_make_a_board(cli, tmp_path, released):
    for folder, pattern in {"run": "result.json", "benchmark": "*.json"}.items():
        (record,) = (released / folder).glob(pattern)
        result = cli("leaderboard", released / folder, "--out", tmp_path / folder, "--json")
        ((entry,),) = (board["entries"] for board in json.loads(result.out)["boards"])
        assert entry["accuracy"] == stored(record)["audit"]["metrics"]["accuracy"]["value"]


def test_an_old_run_and_a_new_seed_are_one_entry(cli, tmp_path, released):
    shutil.copytree(released / "run", tmp_path / "runs/old")
    # 872c28b did not know its table's `MRN` for the patient, and so split otherwise.
    same_rows = {"keep_unknown_groups": False, "find_duplicates": False, "patient_column": "none"}
    settings = as_typed(released / "run") | {"whole_frame": False} | (same_rows if released == LATEST else {})
    train_model(released / "synthetic.zip", tmp_path / "runs/new", seed=1, **settings)
    result = cli("leaderboard", tmp_path / "runs", "--out", tmp_path / "board", "--json")
    (board,) = json.loads(result.out)["boards"]
    assert [(entry["name"], entry["seeds"]) for entry in board["entries"]] == [("fairdisco", 2)]


def test_the_suite_plans_the_same_runs(cli, released):
    runs = json.loads(cli("sweep", released / "suite.yaml", "--dry-run", "--json").out)["runs"]
    # Two methods, rates and seeds, on two folds and one protocol without folds.
    assert len(runs) == 2 * 2 * 2 * 3
    assert "runs/in-domain/fairdisco_small_lr=0.0003/fold1-seed1" in [run["folder"] for run in runs]


def test_the_entry_names_its_checkpoint(released):
    from fairdisco_hub.records.submissions import read_submission

    entry = read_submission(released / "entry.yaml")
    assert (entry.hub_id, entry.name, entry.label_map) == ("owner/name", "A model", {"mel": "malignant"})


def test_the_threshold_and_the_later_test_come_with_the_model(tmp_path):
    FairDisCo.from_pretrained(LATEST / "run").save_pretrained(tmp_path)
    model = FairDisCo.from_pretrained(tmp_path)
    files = {"operating-point": model.operating_point, "familiarity": model.familiarity}
    for name, form in files.items():
        assert_holds(form.model_dump(mode="json"), stored(LATEST / f"run/model/fairdisco/{name}.json"))
    (expected,) = stored(LATEST / "run/model/fairdisco/tests.json")["results"]
    assert_holds(model.later_tests.results[0].model_dump(mode="json"), expected)


def test_the_onnx_file_and_its_model_give_the_same_answers(tmp_path):
    shutil.unpack_archive(LATEST / "synthetic.zip", tmp_path)
    pictures = [tmp_path / f"{number}.jpg" for number in range(12)]
    for model in (OnnxModel(LATEST / "model.onnx"), FairDisCo.from_pretrained(LATEST / "run")):
        # This tiny model's check passes pictures that show no skin, so it is no longer trusted.
        assert {one["unfamiliar"] for one in model.assess(pictures)} == {None}
        model.familiarity.tells_skin = True
        for found, expected in zip(model.assess(pictures), stored(LATEST / "assessed.json"), strict=True):
            # The label now follows the operating point, and an unfamiliar picture has none.
            label = "malignant" if expected["above_threshold"] else expected["label"]
            assert_holds(found, expected | {"label": None if expected["unfamiliar"] else label})


def test_a_result_at_a_threshold_makes_the_same_board(cli, tmp_path):
    (board,) = json.loads(cli("leaderboard", LATEST / "tested", "--out", tmp_path, "--json").out)["boards"]
    ((expected,),) = (one["entries"] for one in stored(LATEST / "board.json"))
    figures = {name: value for name, value in expected.items() if isinstance(value, int | float)}
    assert len(figures) > 10
    assert_holds(board["entries"][0], figures)


def test_stored_settings_mean_what_their_release_did(released):
    record = read_record(released / "run/result.json")
    assert (record.settings["keep_unknown_groups"], record.settings["find_duplicates"]) == (False, False)
    assert record.training.command.endswith(" --drop-unknown-groups --no-find-duplicates")
    assert migrate_settings({}).keys() == Settings.model_fields.keys()
