import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.makers import edit_json, write_result

SCRIPT = Path(__file__).resolve().parents[2] / "benchmark/refresh.py"
COMMIT = "a" * 40


@pytest.fixture
def refresh(tmp_path, monkeypatch, capsys):
    def call(*flags):
        monkeypatch.setattr("sys.argv", ["refresh.py", "--root", str(tmp_path), *flags])
        code = runpy.run_path(str(SCRIPT))["main"]()
        return SimpleNamespace(code=code, said="".join(capsys.readouterr()))

    return call


def without_comments(card):
    return re.sub("<!--.*?-->", "", card, flags=re.DOTALL)


def test_no_results_is_up_to_date(refresh, tmp_path):
    assert refresh("--check").code == refresh().code == 0
    assert not list(tmp_path.iterdir())


def test_anything_stale_fails_the_check_until_refreshed(refresh, tmp_path):
    record = write_result(tmp_path / "benchmark/results", "a")
    changes = [
        lambda: None,
        lambda: (tmp_path / "benchmark/leaderboard.md").write_text("typed"),
        lambda: (tmp_path / "benchmark/leaderboard.md").unlink(),
        lambda: edit_json(record, name="b"),
    ]
    for change in changes:
        change()
        assert [refresh("--check").code, refresh("--check").code] == [1, 1]
        assert [refresh().code, refresh("--check").code] == [0, 0]
    assert not (tmp_path / "model_cards").exists() and not (tmp_path / "benchmark/leaderboard").exists()


def test_the_readme_gets_the_answer_and_keeps_the_rest(refresh, tmp_path):
    write_result(tmp_path / "benchmark/results", "a", [9, 9, 9, 9, 6, 6])
    readme = tmp_path / "README.md"
    readme.write_text("Above\n<!-- benchmark/refresh.py writes from here -->\nold\n<!-- to here -->\nBelow\n")
    assert [refresh("--check").code, refresh().code, refresh("--check").code] == [1, 0, 0]
    text = readme.read_text()
    assert text.startswith("Above\n") and text.endswith("\nBelow\n") and "\nold\n" not in text
    assert (
        "**“a” is the only model here: it is worst on types 5-6 (the darkest skin), missing 8 of 20" in text
    )
    assert "| a | 20% (12 of 60, Fitzpatrick17k) | 40% (8 of 20, Fitzpatrick17k, types 5-6) |" in text


def test_a_folder_of_weights_gets_its_own_records_card(refresh, tmp_path, run, monkeypatch):
    shipped = shutil.copytree(run / "model", tmp_path / "model_cards/shipped")
    shutil.copytree(run, tmp_path / "benchmark/results/run", ignore=shutil.ignore_patterns("model"))
    assert refresh().code == refresh("--check").code == 0
    assert list(shipped.parent.iterdir()) == [shipped]
    expected = (run / "model/README.md").read_text().replace("path/to/model", "model_cards/shipped")
    # The seals differ, since they hold a digest of each line.
    assert without_comments((shipped / "README.md").read_text()) == without_comments(expected)
    plot = shipped / "fairdisco/results.svg"
    plot.write_text("as another Matplotlib draws it")
    assert refresh("--check").code == 0
    plot.unlink()
    assert refresh("--check").code == 1
    monkeypatch.setattr("sys.argv", ["build_site.py", "--root", str(tmp_path)])
    assert runpy.run_path(str(SCRIPT.with_name("build_site.py")))["main"]() == 0
    (page,) = (tmp_path / "benchmark/leaderboard/audits").iterdir()
    assert (page.parent / re.search('href="([^"]*)">The weights', page.read_text())[1]).samefile(shipped)
    assert re.search('href="([^"]*)">Manual', page.read_text())[1] == "../../../docs/leaderboard.md"
    table = (tmp_path / "benchmark/leaderboard.md").read_text()
    assert "| shipped |" in table and '`FairDisCo.from_pretrained("model_cards/shipped")`' in table
    (shipped / "fairdisco/result.json").unlink()
    assert refresh("--check").code == 2


@pytest.mark.parametrize(
    ("entries", "code", "message"),
    [
        ({"a.yaml": f"hub_id: x/y\nrevision: {COMMIT}"}, 0, "Updated"),
        ({}, 2, "no entry names"),
        ({"a.yaml": "hub_id: x/y\nrevision: main"}, 2, "40-digit commit"),
        ({"a.yaml": f"hub_id: x/y\nrevision: {COMMIT}\naccuracy: 0.99"}, 2, "accuracy"),
        ({"a.txt": ""}, 2, "not an entry"),
        (dict.fromkeys(["a.yaml", "b.yml"], f"hub_id: x/y\nrevision: {COMMIT}"), 2, "same checkpoint"),
    ],
)
def test_entries_are_validated(refresh, tmp_path, entries, code, message):
    write_result(
        tmp_path / "benchmark/results", "x/y", kind="benchmark", model={"hub_id": "x/y", "revision": COMMIT}
    )
    (tmp_path / "benchmark/entries").mkdir()
    for name, text in entries.items():
        (tmp_path / "benchmark/entries" / name).write_text(text)
    done = refresh()
    assert done.code == code and message in done.said
