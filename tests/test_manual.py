import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from PIL import Image

import fairdisco_hub
from fairdisco_hub.cli.app import app

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text()
SHRUNK = ["--backbone", "test_resnet", "--no-pretrained", "--image-size", "32", "--epochs", "1"]


def commands_in(page):
    return [shlex.split(line, comments=True) for line in re.findall(r"^fairdisco (.*)$", page, re.MULTILINE)]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)


def test_the_examples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (60, 40), "tan").save("photo.jpg")
    filled = README.replace("DATA", "synthetic").replace("CLINIC", "synthetic:n=60,seed=1")
    commands = commands_in(filled)
    assert len(commands) > 5
    printed = {}
    for words in commands:
        result = cli(*words, *(SHRUNK if words[0] == "train" else []))
        assert result.code == 0, result.err
        printed[words[0]] = " ".join(result.out.split())

    for method, command in [("adjusted", "audit"), ("base", "compare"), ("adjusted", "compare")]:
        cancers = pd.read_csv(f"runs/{method}/predictions.csv").query("label == 'malignant'")
        missed = (cancers["prediction"] != "malignant").sum()
        assert (
            re.search(rf"\b{missed} (of|and)\b", printed[command]) and f"{len(cancers)}" in printed[command]
        )
    assert "malignant" in Path("audit.html").read_text()
    point = json.loads(Path("runs/adjusted/model/fairdisco/operating-point.json").read_text())
    assert (point["target_sensitivity"], point["confidence"]) == (0.9, 0.95)
    assert "the threshold for malignant" in printed["predict"] and Path("maps/photo.saliency.png").exists()
    assert [len(pd.read_csv(table)) for table in Path("runs/clinic").glob("*.predictions.csv")] == [60, 60]
    assert len(pd.read_csv("board/leaderboard.csv")) == 4  # Two models, on their own data and the clinic's.
    assert "operating-point.json" in printed["publish"] and "predictions.csv" not in printed["publish"]
    assert "images-v" in printed["cache"]


def test_every_flag_in_the_manual_exists():
    commands = typer.main.get_command(app).commands
    flags = {
        name: {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
        for name, command in commands.items()
    }
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for name, *words in commands_in(page.read_text()):
            assert {word for word in words if word.startswith("--")} <= flags[name], (page.name, name)


@pytest.mark.slow
@pytest.mark.usefixtures("skin")
def test_the_first_example_gives_a_blank_picture_no_answer(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (60, 40), "tan").save("photo.jpg")
    exec(python_blocks(README)[0], {})
    assert capsys.readouterr().out == "no answer\n"


def test_the_readme_lists_every_page():
    pages = {page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")}
    assert set(re.findall(r"\]\((docs/[^)#]*\.md)", README)) == pages


def test_the_reference_has_every_public_name_and_every_flag_has_help():
    listed = re.findall(r"^::: fairdisco_hub\.(\w+)$", (ROOT / "docs/reference/python.md").read_text(), re.M)
    assert sorted(listed) == fairdisco_hub.__all__
    commands = typer.main.get_command(app).commands
    assert [(name, one.name) for name in commands for one in commands[name].params if not one.help] == []


@pytest.mark.slow
def test_the_tutorial_runs_to_its_end(cli, hub, online, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    exec(python_blocks(tutorial)[0], {})
    for words in commands_in(tutorial):
        if words[0] == "publish":
            result = online("publish", tmp_path / words[1], *words[2:])
        else:
            result = cli(*words, *(SHRUNK if words[0] == "train" else []))
        assert result.code == 0, result.err
    assert "fairdisco/operating-point.json" in hub.repos["OWNER/clinic-model"].files
    fetched = online("predict", "OWNER/clinic-model", tmp_path / "clinic/images/0001.jpg")
    assert "the threshold for malignant" in fetched.out

    Image.open("clinic/images/0001.jpg").resize((90, 61)).save("photo.jpg")
    exec(python_blocks((ROOT / "docs/deploy.md").read_text())[-1], by_hand := {})
    (expected,) = fairdisco_hub.FairDisCo.from_pretrained("runs/adjusted").predict("photo.jpg")
    assert by_hand["probabilities"] == pytest.approx(expected, abs=1e-4)
