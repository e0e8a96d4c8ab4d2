"""A run's folder: what `--overwrite` removes, what counts as finished, and a damaged checkpoint."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from fairdisco_hub import FairDiscoError
from fairdisco_hub.records.migrations import migrate_settings
from fairdisco_hub.training.run_folder import CHECKPOINT, ResumeState, RunFolder

RELEASED = Path(__file__).parents[1] / "released" / "c007734"


@pytest.fixture
def run(tmp_path):
    return RunFolder(shutil.copytree(RELEASED / "run", tmp_path / "run"))


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def listed(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_overwriting_removes_only_what_the_run_wrote(run):
    for name in ("result.json", "result.outcomes", "predictions.csv"):
        put(run.path / "datasets/clinic" / name, (run.path / name).read_text())
    put(run.path / "logs/fairdisco/events.out.tfevents.1.host")
    theirs = {"logs/job.out", "logs/fairdisco/notes.txt", "model/LICENSE", "model/README.md", ".my.partial"}
    theirs |= {"model/fairdisco/notes.txt", "result.outcomes.bak", "datasets/raw/predictions.csv"}
    for name in theirs:
        put(run.path / name)
    run.check_free(resume=False, overwrite=True, datasets=["clinic"])
    with run.locked():
        run.begin({}, "digest", overwrite=True)
    assert listed(run.path) - {".lock"} == theirs | {"run.json"}
    assert not (run.path / "datasets/clinic").exists()


def test_notes_under_a_card_outlive_the_model(run):
    card = run.path / "model/README.md"
    card.write_text(card.read_text() + "Ask the clinic before use.\n")
    run.begin({}, "digest", overwrite=True)
    assert listed(run.path) == {"run.json", "model/README.md"}


@pytest.mark.parametrize(
    "name", ["predictions.csv", "history.png", "model/config.json", "datasets/a/result.json"]
)
def test_a_users_file_under_one_of_the_runs_names_stops_it(run, name):
    put(run.path / name)
    with pytest.raises(FairDiscoError, match="not the run's own"):
        run.check_free(resume=False, overwrite=True, datasets=["a"])


def test_a_run_is_known_by_more_than_the_name_run_json(run, tmp_path):
    put(tmp_path / "other/run.json", '{"tool": "another"}')
    with pytest.raises(FairDiscoError, match="is not a run"):
        RunFolder(tmp_path / "other").check_free(resume=False, overwrite=True)
    put(run.path / "run.json", "damaged")
    run.check_free(resume=False, overwrite=True)


def test_overwriting_spares_the_runs_inputs(run):
    for given in (
        {"inputs": [run.path / "split.csv"]},
        {"parent": str(run.path / "model")},
        {"parent": run.path},
    ):
        with pytest.raises(FairDiscoError, match="is an input"):
            run.check_free(resume=False, overwrite=True, **given)
    run.check_free(resume=False, overwrite=True, inputs=[run.path, "synthetic", None], parent="owner/name")


@pytest.mark.parametrize("lost", ["model", "model/model.safetensors"])
def test_a_run_without_its_model_is_not_finished_and_begins_again(run, lost):
    assert run.is_finished()
    (run.path / lost).rename(run.path.with_name("moved"))
    assert not run.is_finished()
    identity = json.loads((run.path / "run.json").read_text())
    with pytest.raises(FairDiscoError, match="Cannot resume"):
        run.begin(migrate_settings(identity["settings"]), "other data", overwrite=False)
    assert (run.path / "result.json").exists()
    run.begin(migrate_settings(identity["settings"]), identity["data_digest"], overwrite=False)
    assert listed(run.path) == {"run.json"}


def test_no_changed_byte_of_a_checkpoint_goes_unnoticed(tmp_path):
    folder = RunFolder(tmp_path)
    tensors = {"w": torch.ones(2, 2).t(), "step": torch.tensor(3), "b": torch.ones(2).bfloat16()}
    folder.save(ResumeState([{"loss": 0.5}], 1, {"model": tensors | {"none": torch.ones(0)}}))
    assert folder.load().tensors["model"]["step"] == 3
    whole = (tmp_path / CHECKPOINT).read_bytes()
    for at in range(len(whole)):
        (tmp_path / CHECKPOINT).write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(FairDiscoError, match="is damaged"):
            folder.load()
