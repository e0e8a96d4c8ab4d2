"""Every command that writes: none replaces an input, or a file that it did not write."""

import shutil
from pathlib import Path

import pytest

from fairdisco_hub import FairDisCo, FairDiscoError, audit
from fairdisco_hub.cli import demo
from fairdisco_hub.cli.app import COMMANDS
from tests.support.data_fixtures import picture
from tests.training.conftest import SMALL

RELEASED = Path(__file__).parent / "released" / "c007734"
DATA = "synthetic:n=150"
TINY = f"--data {DATA} --backbone test_resnet --no-pretrained --image-size 32 --epochs 1"
MINE = b"a,b\nmy own,work\n"
WRITERS = {
    "data": "data {data} --html {out}/page.html --find-duplicates {out}/pairs.csv --exact-only",
    "audit": "audit {run} --html {out}/page.html --save {out}/table.tex --save {out}/plot.pdf",
    "compare": "compare {run} {run} --html {out}/page.html",
    "benchmark": "benchmark {run} --data {data} --out {out}",
    "leaderboard": "leaderboard {run} --out {out}",
    "train": f"train {TINY} --out {{out}} --overwrite",
    "sweep": f"sweep {{suite}} {TINY} --out {{out}}",
    "demo": "demo --out {out}",
    "export": "export {run} --out {out}/model.onnx",
    "predict": "predict {run} {photo} --saliency {out} --csv {out}/answers.csv",
}
# `threshold` rewrites the model that it is given, and has a test of its own below.
# `merge` writes by `save_pretrained`, which has one too.
OTHERS = {"threshold", "merge", "publish", "app", "cache"}


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def check_writer(write, out):
    """`write()` gives its refusal, if any. It meets its own outputs, then a user's file under each name."""
    assert not write()
    names = list(contents(out))
    assert names and not write()
    # The runs of a sweep or the demo stay, since `train` has its own turn.
    for name in (name for name in names if name.parts[0] != "runs" or name.name == "audit.html"):
        for path in out.iterdir():
            if path.name != "runs":
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(MINE)
        refusal = write()
        assert (out / name).read_bytes() == MINE, name
        assert name.name == "README.md" or any(part in refusal for part in name.parts), (name, refusal)
        (out / name).unlink()


def test_every_command_is_accounted_for():
    assert set(COMMANDS) == set(WRITERS) | OTHERS


@pytest.mark.slow
@pytest.mark.parametrize("command", WRITERS)
def test_a_command_replaces_its_own_outputs_and_nothing_else(cli, tmp_path, monkeypatch, command):
    monkeypatch.setattr(demo, "DATA", DATA)
    monkeypatch.setattr(demo, "SETTINGS", SMALL | {"epochs": 1})
    (tmp_path / "suite.yaml").write_text("methods: [base]")
    picture(1).save(tmp_path / "photo.png")
    places = {
        "photo": tmp_path / "photo.png",
        "data": DATA,
        "run": RELEASED / "run",
        "suite": tmp_path / "suite.yaml",
        "out": tmp_path / "out",
    }

    def write():
        result = cli(*(word.format(**places) for word in WRITERS[command].split()))
        assert result.code in (0, 2), result.err
        return result.err if result.code else ""

    check_writer(write, places["out"])


@pytest.mark.parametrize("call", ["save_pretrained", "page.html", "audit.json", "audit.csv", "plot.svg"])
def test_python_keeps_the_same_rule(tmp_path, call):
    saved = (
        FairDisCo.from_pretrained(RELEASED / "run") if call == "save_pretrained" else audit(RELEASED / "run")
    )

    def write():
        try:
            saved.save_pretrained(tmp_path) if call == "save_pretrained" else saved.save(tmp_path / call)
        except FairDiscoError as error:
            return str(error)
        return ""

    check_writer(write, tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "data {data} --html {data}/table.csv",
        "data {data} --html {data}/images/005.png",
        "data {data} --exact-only --find-duplicates {data}/table.csv",
        "data {data} --exact-only --find-duplicates {data}/both --html {data}/both",
        "audit {run}/predictions.csv --html {run}/predictions.csv",
        "compare {run} {run} --html {run}/result.json",
        "train --data {data} --split {run}/split.csv --out {run} --overwrite",
        "train --data {data} --init-from {run}/model --out {run} --overwrite",
    ],
)
def test_no_output_takes_the_place_of_an_input(cli, folder, tmp_path, command):
    run = shutil.copytree(RELEASED / "run", tmp_path / "run")
    before = contents(folder), contents(run)
    result = cli(*(word.format(data=folder, run=run) for word in command.split()))
    assert result.code == 2 and any(
        said in result.err for said in ("input", "left as it is", "starts from", "both")
    )
    assert (contents(folder), contents(run)) == before


def test_a_threshold_leaves_the_users_files_in_the_models_folder(cli, tmp_path):
    model = shutil.copytree(RELEASED / "run" / "model", tmp_path / "model")
    for name in ("README.md", "fairdisco/notes.txt"):
        (model / name).write_bytes(MINE)
    result = cli("threshold", model, "--data", "synthetic:n=300,seed=5", "--sensitivity", "0.5")
    assert result.code == 0, result.err
    assert FairDisCo.from_pretrained(model).operating_point
    assert (model / "README.md").read_bytes() == (model / "fairdisco/notes.txt").read_bytes() == MINE
