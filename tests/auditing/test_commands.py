import json
import subprocess
import sys

import pytest

from fairdisco_hub import audit, compare
from tests.support.predictions import by_hand, simulated

SCRIPT = "<script>alert(1)</script>"


def hostile(seed):
    table = simulated(200, seed=seed, classes=[SCRIPT, "$x_$", "_[bold]黑"])
    return table.assign(
        group=table["group"].replace("6", "<b>").replace({"1": "a", "3": "c"}), source=["<i>", "&"] * 100
    )


def test_audit_prints_text_or_one_json_document(cli, tmp_path):
    path = tmp_path / "theirs.csv"
    by_hand().set_axis(["tone", "dx", "said", "photo"], axis="columns").to_csv(path, index=False)
    flags = ("--label-column", "dx", "--prediction-column", "said", "--group-column", "tone")
    document = json.loads(cli("audit", path, *flags, "--json").out)
    assert (document["n"], document["groups"]["6"]["n"]) == (40, 20)
    assert document["metrics"]["eom"]["value"] == pytest.approx(0.46875)
    assert set(document["metrics"]["eom"]["chance"]) == {"low", "high", "p_value", "p_floor", "floor"}
    assert "Accuracy is lowest for tone 6" in cli("audit", path, *flags).out
    refused = cli("audit", path)
    assert (refused.code, refused.out) == (2, "")
    assert "--prediction-column" in refused.err  # With no other labels, `dx` gives them.


def test_a_page_never_replaces_a_table(cli, tmp_path):
    by_hand().to_csv(path := tmp_path / "a.csv")
    before = path.read_bytes()
    assert cli("audit", path, "--html", path).code == 2
    assert path.read_bytes() == before


def test_the_authors_files_are_compared_or_refused(cli, shared):
    lmi, disco, other = sorted((shared / "reference/predictions").iterdir())
    eom = json.loads(cli("compare", disco, lmi, "--json").out)["metrics"]["eom"]
    assert eom["value"] == pytest.approx(0.7593409327 - 0.7243710661)
    assert eom["low"] < 0 < eom["high"]
    refused = cli("compare", disco, other)
    assert refused.code == 2
    assert "613 ids are in both" in refused.err


def test_a_notebook_gets_the_page_in_a_frame():
    table = by_hand().assign(group="unknown")
    for report in (audit(table), compare(table, table)):
        assert report._repr_html_().startswith('<iframe sandbox srcdoc="&lt;!doctype html&gt;')
        assert "0.650" in repr(report)


@pytest.mark.slow
def test_the_commands_never_import_torch_and_repeat_themselves(tmp_path):
    simulated(90).to_csv(path := tmp_path / "a.csv")
    code = (
        "import atexit, sys; from fairdisco_hub.cli.app import main;"
        "atexit.register(lambda: print({'torch', 'timm', 'datasets', 'evaluate'} & set(sys.modules))); main()"
    )
    commands = [["audit", path, "--html", tmp_path / name] for name in ("a.html", "b.html")] + [
        ["compare", path, path]
    ]
    outputs = [subprocess.check_output([sys.executable, "-c", code, *one], text=True) for one in commands]
    assert all(output.endswith("set()\n") for output in outputs)
    assert outputs[0] == outputs[1]
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "headings"),
    [
        (
            "audit",
            [
                "The ratios against chance",
                "Confusion matrices",
                "ROC curves",
                "Reliability",
                "Rows and accuracy by source",
            ],
        ),
        ("compare", ["Prediction rate by group", "Recall by group"]),
    ],
)
def test_the_page_shows_labels_as_text_and_fits_a_phone(command, headings, cli, page, tmp_path):
    tables = [tmp_path / "<a>.csv", tmp_path / "b.csv"][: 1 + (command == "compare")]
    for seed, path in enumerate(tables):
        hostile(seed).to_csv(path)
    assert cli(command, *tables, "--html", tmp_path / "page.html").code == 0
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "page.html").as_uri())
    assert set(headings) <= set(page.locator("h2").all_inner_texts())
    assert page.locator("script, b, i, a").count() == 0
    assert "<script>" in "".join(page.locator("svg text").all_text_contents())
    assert "<b>" in page.locator("tbody th").all_text_contents()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_labels_cannot_steer_the_terminal():
    text = str(audit(by_hand().replace("benign", "\x1b[31m[bold]red")))
    assert "\x1b" not in text
    assert "[bold]red" in text


def test_a_gate_that_is_not_met_exits_with_1_after_all_is_written(cli, tmp_path):
    rows = [f"i{number}.jpg,0.9" for number in range(120)]
    (answers := tmp_path / "answers.csv").write_text("\n".join(["image,prob_malignant", *rows]))
    rows = [f"i{number},{'mel' if number % 2 else 'nv'},{number % 3 * 2 + 1}" for number in range(120)]
    (truth := tmp_path / "truth.csv").write_text("\n".join(["id,label,fst", *rows]))
    flags = ("--truth", truth, "--class-map", "mel=malignant", "--class-map", "nv=benign", "--json")
    # With 20 of 20 found in each band, the exact lower bound is 0.025 ** (1 / 20) = 0.83.
    assert cli("audit", answers, *flags, "--min-sensitivity", "0.8").code == 0
    page = tmp_path / "audit.html"
    failed = cli("audit", answers, *flags, "--min-sensitivity", "0.9", "--prevalence", "0.02", "--html", page)
    assert (failed.code, page.is_file()) == (1, True)
    assert json.loads(failed.out)["metrics"]["ppv"]["value"] == pytest.approx(0.02)
    assert cli("audit", answers, *flags, "--save", truth).code == 2


@pytest.mark.parametrize("flag", ["--prevalence", "--min-sensitivity", "--per"])
def test_a_wrong_value_is_refused_before_the_table_is_opened(cli, flag):
    refused = cli("audit", "absent.csv", flag, "90")
    assert refused.code == 2
    assert flag in refused.err
