import re
import shlex
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text()
SHRUNK = ["--backbone", "test_resnet", "--no-pretrained", "--image-size", "32", "--epochs", "1"]


def test_the_examples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (60, 40), "tan").save("photo.jpg")
    filled = README.replace("DATA", "synthetic").replace("CLINIC", "synthetic:n=60,seed=1")
    commands = re.findall(r"^fairdisco (.*)$", filled, re.MULTILINE)
    assert len(commands) > 5
    for words in (shlex.split(command, comments=True) for command in commands):
        result = cli(*words, *(SHRUNK if words[0] == "train" else []))
        assert result.code == 0, result.err
    assert Path("board/index.html").exists()


@pytest.mark.skipif(not any(ROOT.glob("model_cards/*/model.safetensors")), reason="the weights are absent")
def test_the_shipped_model_classifies_a_photograph(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (60, 40), "tan").save("photo.jpg")
    Path("model_cards").symlink_to(ROOT / "model_cards")
    exec(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[0], {})
    assert "'malignant': 0." in capsys.readouterr().out


def test_the_manual_lists_every_page():
    assert set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", README, re.MULTILINE)) == {
        page.name for page in ROOT.glob("docs/*.md")
    }


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)$", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
