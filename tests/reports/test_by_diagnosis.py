"""Every form of report counts the misses by diagnosis. The figures are worked out by hand from CELLS."""

import csv
import re

import pandas as pd
import pytest
from huggingface_hub import ModelCard

from fairdisco_hub import audit, compare
from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.records.outcomes import write_outcomes
from fairdisco_hub.records.result import Overlap, read_record
from fairdisco_hub.reports.boards.build import write_site
from fairdisco_hub.reports.boards.text import summarise_boards
from fairdisco_hub.reports.boards.views import Leaderboard
from fairdisco_hub.reports.card import CARD_FILE, PLOT_FILE, CardSubject, generate_card_files
from fairdisco_hub.reports.sweep import format_tables
from tests.support.makers import write_result

CLASSES = ["benign", "malignant"]
ABOUT = CardSubject("resnet18", "base", CLASSES, True, False, None, None)
# By skin type and diagnosis: the class, the rows that the model gets wrong, and all the rows.
CELLS = {
    ("1", "melanoma"): ("malignant", 4, 10),
    ("6", "melanoma"): ("malignant", 15, 30),
    ("1", "basal cell carcinoma"): ("malignant", 1, 20),
    ("1", "actinic keratosis"): ("malignant", 2, 10),
    ("6", "actinic keratosis"): ("malignant", 3, 10),
    ("1", "naevus"): ("benign", 2, 20),
    ("6", "naevus"): ("benign", 5, 20),
}


def diagnosed():
    rows = [
        (group, kind, label, CLASSES[CLASSES.index(label) ^ (row < wrong)])
        for (group, kind), (label, wrong, size) in CELLS.items()
        for row in range(size)
    ]
    table = pd.DataFrame(rows, columns=["group", "diagnosis", "label", "prediction"])
    scores = 0.2 + 0.6 * (table["prediction"] == "malignant")
    return table.assign(
        id=[f"{row:03}" for row in table.index], prob_malignant=scores, prob_benign=1 - scores
    )


def write_diagnosed(folder, name, table=None, **fields):
    table = diagnosed() if table is None else table
    path = write_result(folder, name, classes=CLASSES, groups=["1", "6"], audit=audit(table).audit, **fields)
    write_outcomes(
        path, table, table["prediction"].tolist(), CLASSES, ["1", "6"], table["prob_malignant"].to_numpy()
    )
    return path


def flatten(text):
    """Reduce a terminal's, Markdown's, LaTeX's or a page's table to its words."""
    return " ".join(re.sub(r"<[^<>]*>|[|&]", " ", text).split())


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnosed")
    results, public = folder / "results", {"public": True}
    path = write_diagnosed(results, "model", model={"weights_digest": "w"}, data=public)
    write_diagnosed(results, "old", diagnosed().drop(columns="diagnosis"), data=public)
    clinic = {"name": "Clinic", "test_digest": "clinic", "protocol": "all"}
    elsewhere = {
        "kind": "benchmark",
        "overlap": Overlap(images=0),
        "settings": {"trained_on": "Fitzpatrick17k"},
    }
    write_diagnosed(results, "model", model={"weights_digest": "w"}, fold=None, data=clinic, **elsewhere)
    boards, report = read_boards(results), audit(diagnosed())
    views = Leaderboard(boards)
    site, files = write_site(views, folder / "site").parent, generate_card_files(read_record(path), ABOUT)
    return {
        "text": str(report),
        "latex": report.latex(),
        "page": report.html(),
        "card": files[CARD_FILE].decode(),
        "card's plot": files[PLOT_FILE].decode(),
        "entry": next(site.glob("audits/model-*.html")).read_text(),
        "old entry": next(site.glob("audits/old-*.html")).read_text(),
        "terminal": summarise_boards(views),
        **{name: (site / name).read_text() for name in ("index.html", "leaderboard.md", "leaderboard.csv")},
        **format_tables(boards[1:], []),
    }


@pytest.mark.parametrize("form", ["text", "latex", "page", "card", "entry"])
def test_the_shared_sections_count_by_diagnosis(shown, form):
    text = flatten(shown[form])
    assert text.index("melanoma 19 of 40 0.525") < text.index("basal cell carcinoma 1 of 20 0.950")
    assert "Types 5-6 15 of 30 no cases 3 of 10" in text
    assert "naevus 7 of 40 0.825" in text
    assert "(all, without actinic keratoses) 20 of 60 0.667" in text
    assert "Of the 80 malignant cases, 20 are actinic keratoses, which are precancerous." in text
    # Type 6 has 30 melanomas and 10 keratoses, which are found at 21 / 40 and 15 / 20 over all.
    assert re.search(r"6 18 of 40 0\.550 .{0,18}0\.581 5 of 20", text)
    assert "within each diagnosis" in text and "Worst-case AUC" in text
    assert "PPV" not in text


def test_a_record_with_no_diagnoses_says_so_once(shown):
    assert len(re.findall("no diagnoses", shown["old entry"], re.IGNORECASE)) == 1
    assert "by diagnosis</h3>" not in shown["old entry"]


def test_a_card_opens_with_melanoma_and_files_it_for_the_hub(shown):
    card = ModelCard(shown["card"])
    assert "--- |\n| Melanomas missed | 19 of 40 (48%) |\n| Other cancers missed | 6 of 40" in card.text
    figures = {(one.metric_type, one.metric_config): one.metric_value for one in card.data.eval_results}
    assert figures["sensitivity", "melanoma"] == 0.525
    assert figures["sensitivity", "without actinic keratoses"] == 0.6667
    assert "basal cell carcinoma" in shown["card's plot"]
    assert "### Ratios" not in re.sub(r"(?s)<details>.*?</details>", "", card.text)


@pytest.mark.parametrize("form", ["terminal", "leaderboard.md", "tables.md", "tables.tex"])
def test_a_boards_first_table_has_the_missed_melanomas(shown, form):
    text = flatten(shown[form])
    row = text.partition("Missed melanomas")[2].partition("Missed melanomas")[0]
    assert "19 of 40" in row and "20 of 60" in text
    assert "actinic keratoses, which are precancerous" in text


def test_a_boards_page_and_its_csv_have_each_diagnosis(shown):
    views = dict(
        re.findall(r'<th scope="col" data-key="([^"]*)".*? data-views="([^"]*)"', shown["index.html"])
    )
    assert views["missed-melanoma"] == "sensitivity diagnoses"
    assert views["missed-basal cell carcinoma"] == "diagnoses" and "diagnoses" in views["score"]
    rows = {row["name"]: row for row in csv.DictReader(shown["leaderboard.csv"].splitlines())}
    assert [rows[name]["missed_diagnosis_melanoma"] for name in ("model", "old")] == ["19", ""]
    assert rows["model"]["sensitivity_without_precancerous"] == "0.6667" and "ppv" not in rows["model"]


def test_the_view_across_datasets_gives_the_figure_without_keratoses(shown):
    across = flatten(shown["leaderboard.md"].partition("### Sensitivity")[2].partition("###")[0])
    assert "Clinic, without actinic keratoses" in across and re.search(r"0\.69 \(.*?\) 0\.67 \(", across)
    assert "Of the 80 malignant cases in Clinic, 20 are actinic keratoses" in shown["leaderboard.md"]


def test_short_names_of_skin_types_are_explained(shown):
    for form in ("index.html", "leaderboard.md", "tables.md", "tables.tex"):
        ours = shown[form].rpartition("The paper's figures")[0] or shown[form]
        assert "T1 to T6 are Fitzpatrick skin types, from 1, the lightest" in ours, form


def test_a_benchmarks_summary_has_melanomas_and_keratoses(tmp_path):
    from fairdisco_hub.cli.summaries import summarise_benchmark
    from fairdisco_hub.scoring.benchmark import BenchmarkResult

    record = read_record(write_diagnosed(tmp_path, "model"))
    text = flatten(summarise_benchmark([BenchmarkResult("model", record)], tmp_path))
    assert "19 of 40 20 of 60" in text and "20 are actinic keratoses" in text


def test_a_clinics_options_get_their_tables():
    text = flatten(str(audit(diagnosed(), prevalence=0.1, min_sensitivity=0.6)))
    # 0.1 * 55/80 / (0.1 * 55/80 + 0.9 * 7/40), and SciPy's beta.ppf(0.025, 33, 8) and (0.025, 22, 19).
    assert re.search(r"prevalence of 10% .* PPV 0\.304", text)
    assert re.search(
        r"0\.6: not met .* 7 of 40 0\.672 yes Types 3-4 no cases n/a no Types 5-6 18 of 40 0\.38\d no", text
    )


def test_a_comparison_counts_by_diagnosis():
    table = diagnosed().drop(columns=["prob_malignant", "prob_benign"])
    table.loc[table["diagnosis"] == "basal cell carcinoma", "diagnosis"] = None
    comparison = compare(table, table.assign(prediction=table["label"]))
    text = flatten(str(comparison))
    assert "melanoma 19 of 40 0 of 40 0.525 1.000 +0.475" in text and "A 15, B 0 of 30" in text
    assert "(unknown) 1 of 20 0 of 20" in text and "naevus 40 0.825 1.000" in text
    assert "Sensitivity, melanoma 0.525" in flatten(comparison.latex())
    assert comparison.to_frame("diagnoses").loc["melanoma", ["missed_a", "missed_b"]].tolist() == [19, 0]
    assert comparison.plot("diagnoses").axes[0].get_yticklabels()[0].get_text() == "melanoma"


def test_an_audits_frame_and_plot_by_diagnosis():
    report = audit(diagnosed())
    assert report.to_frame("diagnoses")[["missed", "false_alarms"]].sum().tolist() == [25, 7]
    assert report.to_frame("groups").loc["6", "expected_sensitivity"] == pytest.approx(0.58125)
    axes = report.plot("diagnoses").axes[0]
    assert axes.get_yticklabels()[0].get_text() == "melanoma (19 of 40)"
    assert axes.lines[0].get_xdata()[:3] == pytest.approx([47.5, 5, 25])
    assert audit(diagnosed().drop(columns="diagnosis")).to_frame("diagnoses").empty
