import json

import pandas as pd
import pytest

from fairdisco_hub.records.result import read_record
from fairdisco_hub.training.suite import BUILT_IN
from tests.training.conftest import FLAGS

SHRUNK = [*FLAGS, "--backbone", "test_resnet", "--epochs", "1"]
# Methods by splits by seeds by settings, counted by hand.
SIZES = {"paper-table2": 7, "paper-table3": 18, "paper-table4": 6, "paper-figure3": 9, "standard": 7 * 8 * 3}


def planned(cli, *arguments):
    return json.loads(cli("sweep", *arguments, "--dry-run", "--json").out)["runs"]


@pytest.mark.parametrize("suite", sorted(path.stem for path in BUILT_IN.iterdir()))
def test_every_built_in_suite_dry_runs(cli, tmp_path, suite):
    runs = planned(cli, suite, "--data", "synthetic", "--out", tmp_path / "out")
    assert len({run["folder"] for run in runs}) == len(runs) == SIZES[suite]
    assert not (tmp_path / "out").exists()


def test_shards_cover_every_run_once(cli):
    shards = [run["folder"] for k in range(1, 6) for run in planned(cli, "standard", "--shard", f"{k}/5")]
    assert sorted(shards) == sorted(run["folder"] for run in planned(cli, "standard"))
    assert "from 1 to N" in cli("sweep", "standard", "--dry-run", "--shard", "0/5").err


def test_flags_override_the_suite(cli):
    runs = planned(cli, "standard", "--set", "seed=7", "--set", "protocol=out-domain-a", "--epochs", "2")
    assert [(run["settings"]["seed"], run["settings"]["epochs"]) for run in runs] == [(7, 2)] * 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("methods: [bass]", "Did you mean 'base'"),
        ("method: [base]", "methods"),
        ("{methods: [base], protocols: [inside]}", "Unknown protocol"),
        ("{methods: [base], folds: [5]}", "no fold 5"),
        ("{methods: [base], settings: {seed: 1}}", "under `seeds`"),
        ("{methods: [base], vary: [{alfa: [1]}]}", "Did you mean 'alpha'"),
        ("{methods: [base], format: 2}", "format"),
        ("methods: [base", "not valid YAML"),
        (
            f"{{methods: [base], seeds: {list(range(200))}, vary: [{{alpha: {list(range(200))}}}]}}",
            "40,000 runs",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_suite_is_refused_before_any_run(cli, tmp_path, text, message):
    (tmp_path / "suite.yaml").write_text(text)
    result = cli("sweep", tmp_path / "suite.yaml", "--data", "synthetic", "--out", tmp_path / "out")
    assert result.code == 2 and message in result.err and not (tmp_path / "out").exists()


def test_a_shrunk_paper_suite_shows_the_papers_figures_beside_ours(cli, tmp_path):
    assert cli("sweep", "paper-table2", *SHRUNK, "--out", tmp_path).code == 0
    table = pd.read_csv(tmp_path / "tables.csv").set_index(["Method", "Source"])
    record = read_record(tmp_path / "runs" / "paper-in-domain" / "fairdisco" / "seed0" / "result.json")
    assert len(table) == 14 and table.loc[("fairdisco", "paper"), "EOM"] == 0.7562
    ours = table.loc[("fairdisco", "ours"), "Accuracy"]
    assert ours == round(record.audit.metrics["accuracy"].value, 3)
    for name in ("tables.md", "tables.tex", "tables.csv"):
        text = (tmp_path / name).read_text().lower()
        assert "not measured by us" in text and "synthetic" in text and "chosen on the test split" in text
    assert (tmp_path / "leaderboard" / "index.html").exists() and list(tmp_path.glob("plots/*.png"))


def test_a_sweep_goes_past_a_failure_and_skips_what_is_finished(cli, tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text(
        "methods: [base, fairdisco]\nlabel: 100%_a&b\nvary: [{alpha: [0.5, 2]}]\n"
        "method_settings: {base: {trainable_blocks: 1}}"
    )
    first = cli("sweep", suite, *SHRUNK, "--out", tmp_path, "--json")
    assert first.code == 1
    assert [run["status"] for run in json.loads(first.out)["runs"]] == ["failed"] * 2 + ["finished"] * 2
    assert r"fairdisco, 100\%\_a\&b, alpha=0.5 &" in (tmp_path / "tables.tex").read_text()
    assert list(tmp_path.glob("plots/*-alpha.png"))

    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/**/result.json")}
    suite.write_text(suite.read_text().replace("{base: {trainable_blocks: 1}}", "{}"))
    assert cli("sweep", suite, *SHRUNK, "--out", tmp_path).code == 0
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert "epochs was 1 and is now 2" in cli("sweep", suite, *SHRUNK, "--epochs", "2", "--out", tmp_path).out
