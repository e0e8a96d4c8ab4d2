import io
import json
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.records.result import read_record
from fairdisco_hub.reports.sweep import format_tables
from fairdisco_hub.tables.groups import Banding
from fairdisco_hub.training.sweeps.suite import BUILT_IN
from tests.support.flags import override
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


def test_the_papers_suites_take_a_number_of_seeds(cli):
    runs = planned(cli, "paper-table4", "--seeds", "3")
    assert sorted(run["settings"]["seed"] for run in runs) == [0] * 6 + [1] * 6 + [2] * 6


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
    changed = cli("sweep", suite, *override(SHRUNK, "--epochs", "2"), "--out", tmp_path)
    assert "epochs was 1 and is now 2" in changed.out and "--overwrite" not in changed.out + changed.err
    assert "Wrote" not in changed.out and "those of an earlier sweep" in changed.err

    suite.write_text(suite.read_text().replace("{}", "{base: {lr: 0.5}}"))
    assert cli("sweep", suite, *SHRUNK, "--out", tmp_path).code == 1
    table = pd.read_csv(tmp_path / "tables.csv")
    assert [name.split(",")[0] for name in table["Method"]] == ["fairdisco"] * 2
    assert "2 of the sweep's 4 runs" in table["Note"][0]


def test_an_exponent_is_a_number_and_a_released_sweep_keeps_its_folders(cli, tmp_path):
    (tmp_path / "suite.yaml").write_text("methods: [base]\nvary: [{lr: [1e-3, 1e-4], alpha: [1]}]")
    (tmp_path / "runs/in-domain/base_alpha=1_lr=1e-4/fold0-seed0").mkdir(parents=True)
    runs = planned(cli, tmp_path / "suite.yaml", "--out", tmp_path)
    assert [(run["name"], run["folder"].split("/")[2], run["settings"]["lr"]) for run in runs] == [
        ("base, alpha=1, lr=0.001", "base_alpha=1_lr=0.001", 0.001),
        ("base, alpha=1, lr=1e-4", "base_alpha=1_lr=1e-4", 0.0001),
    ]


def test_a_sweep_fine_tunes_on_several_datasets(cli, tmp_path, finished):
    (tmp_path / "suite.yaml").write_text("methods: [base]")
    data = ["--data", "synthetic:n=150", "--data", "synthetic:n=150,seed=1", "--keep-unknown-groups"]
    how = ["--init-from", finished, "--epochs", "1", "--device", "cpu"]
    result = cli("sweep", tmp_path / "suite.yaml", *data, *how, "--out", tmp_path)
    assert result.code == 0, result.err
    record = read_record(tmp_path / "runs/in-domain/base/fold0-seed0/result.json")
    assert len(record.datasets) == len(pd.read_csv(tmp_path / "tables.csv")) == 2
    assert record.settings["keep_unknown_groups"] and record.model.backbone == "test_resnet"


def tables_with(run, scale, titles):
    """The tables of a run whose six groups are taken to be of another scale."""
    (board,) = read_boards(run)
    data = board.data.model_copy(update={"scale": scale, "group_names": titles})
    entry = replace(board.entries[0], banding=Banding(data.scale, data.attribute, data.group_names))
    return format_tables([replace(board, data=data, entries=[entry])], [])


def test_tables_lead_with_sensitivity_and_title_groups_by_their_scale(finished):
    files = tables_with(finished, "monk", {})
    table = pd.read_csv(io.StringIO(files["tables.csv"]))
    malignant = pd.read_csv(finished / "predictions.csv").query("label == 'malignant'")
    assert table.columns[3] == "Sensitivity" and "Monk 6" in table
    assert table["Sensitivity"][0] == round((malignant["prediction"] == "malignant").mean(), 3)
    assert not any("T1" in text or "Types" in text for text in files.values())


def test_the_names_of_groups_stay_text_in_headers(finished):
    files = tables_with(finished, "categories", {"1": "=1+1", "2": "Accuracy", "3": "<50 & \\x"})
    assert ",'=1+1,Accuracy (group)," in files["tables.csv"].splitlines()[0]
    assert r"$<$50 \& \textbackslash x" in files["tables.tex"]


@pytest.mark.slow
def test_a_mistyped_name_is_refused_before_torch_is_imported(tmp_path):
    (tmp_path / "suite.yaml").write_text("methods: [base, bass]")
    script = "import sys; sys.modules['torch'] = None; from fairdisco_hub.cli.app import main; main()"
    command = [sys.executable, "-c", script, "sweep", tmp_path / "suite.yaml", "--dry-run"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=BUILT_IN.parents[2])
    assert result.returncode == 2 and "Did you mean 'base'" in result.stderr
