"""A reader finds the group that the headline names, whole names, and tables that add up."""

import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairdisco_hub import audit, compare
from fairdisco_hub.data.check import check_data
from fairdisco_hub.reports.data_check import format_summary, render_summary
from fairdisco_hub.reports.labels import measure_labels, wrap_labels
from tests.support.makers import photo_folder
from tests.support.predictions import by_hand, counted, simulated

HOSPITALS = [
    f"University Hospital of the {side} Province, Department of Dermatology" for side in ("North", "South")
]
CARCINOMAS = ["malignant", "basal cell carcinoma", "squamous cell carcinoma"]


def list_legend(figure):
    return [text.get_text() for part in figure.subfigs for legend in part.legends for text in legend.texts]


def read_plots(page):
    """Give each plot's words, with wrapped lines joined again."""
    plots = re.findall(r"(?s)<svg.*?</svg>", page)
    return [" ".join(" ".join(ElementTree.fromstring(plot).itertext()).split()) for plot in plots]


def test_all_ten_monk_tones_are_plotted():
    table = counted({str(tone): (1, 20, 1, 20) for tone in range(1, 10)} | {"10": (8, 9, 1, 5)})
    report = audit(table.rename(columns={"group": "monk_tone"}), group_column="monk_tone")
    assert list_legend(report.plot()) == list(map(str, range(1, 11)))


def test_of_many_groups_the_worst_is_plotted_however_small():
    table = counted({f"site {code}": (2, 40, 2, 40) for code in range(1, 14)} | {"site 14": (8, 9, 1, 5)})
    report = audit(table.rename(columns={"group": "site"}), group_column="site")
    assert "site 14" in list_legend(report.plot()) and len(list_legend(report.plot())) == 10


def test_long_names_are_wrapped_and_stay_inside_their_plots():
    table = simulated(150, classes=CARCINOMAS).query("group != '3'")
    report = audit(
        table.assign(hospital=table["group"].map(dict(zip("16", HOSPITALS, strict=True)))),
        group_column="hospital",
    )
    plots = read_plots(report.html())
    assert not any("…" in plot for plot in plots)
    assert any(
        "Against the rest: basal cell carcinoma" in plot and all(name in plot for name in HOSPITALS)
        for plot in plots
    )
    for name in ("overview", "roc", "recall"):
        figure = report.plot(name)
        width, height = figure.get_size_inches()
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
        assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.01, name


@given(
    st.lists(st.text("ab _黑", max_size=4), min_size=1, max_size=6, unique=True),
    st.integers(0, 60),
    st.integers(0, 60),
)
def test_any_labels_stay_narrow_and_distinct(middles, before, after):
    labels = wrap_labels(["x" * before + middle + "y" * after for middle in middles], 14)
    assert len(set(labels)) == len(middles)
    assert measure_labels(labels)[0] <= 14 + len("6: ")


def test_a_comparison_by_sex_adds_up():
    table = counted({"female": (3, 10, 1, 10), "male": (2, 10, 1, 10), "": (4, 5, 0, 2)}).rename(
        columns={"group": "sex"}
    )
    text = str(compare(table, table.assign(prediction=table["label"]), group_column="sex"))
    assert re.search(r"^\(unknown\) +4 of 5 +0 of 5 .*\n\(all\) +9 of 25 ", text, re.MULTILINE)
    assert len(re.findall(r"^\(unknown\) +7\b", text, re.MULTILINE)) == 3


def test_a_p_value_at_its_floor_is_a_bound():
    table = counted({"1": (0, 100, 0, 100), "6": (90, 100, 90, 100)})
    for report in (audit(table), compare(table, table.assign(prediction=table["label"]))):
        assert re.search(r"^PQD .* < 0\.00\d$", str(report), re.MULTILINE)


@pytest.mark.parametrize("positive", ["malignant", "other"])
def test_no_groups_give_clean_reports(positive):
    table = by_hand().drop(columns="group").replace("malignant", positive)
    for report in (audit(table), compare(table, table.assign(prediction=table["label"]))):
        for text in (str(report), report.latex(), " ".join(read_plots(report.html()))):
            assert "Accuracy" in text or "missed" in text
            assert not re.search(r"by group|0 groups|PQD|Ratios|Worst-group|\bnan\b", text), text
        assert report.to_frame("groups").empty and report.plot().axes


def test_the_data_check_explains_its_names_and_counts_diagnoses(tmp_path):
    folder = photo_folder(tmp_path / "data", 0, size=32)
    table = pd.read_csv(folder / "table.csv")
    kinds = {"benign": "naevus", "malignant": "melanoma", "non-neoplastic": "eczema"}
    table.assign(diagnosis=table["label"].map(kinds)).to_csv(folder / "table.csv", index=False)
    summary = check_data(folder)
    text, tested = format_summary(summary), sum(summary.splits["test"]["malignant"].values())
    assert "T1 to T6 are Fitzpatrick skin types" in text
    assert re.search(
        rf"Rows in use, by diagnosis\s+T1 +T2 +Total +Test\n-+\nmelanoma +10 +10 +20 +{tested}\n", text
    )

    sites = table["skin_type"].map(dict(enumerate(HOSPITALS, 1)))
    table.assign(hospital=sites).to_csv(folder / "table.csv", index=False)
    plots = read_plots(render_summary(check_data(folder, group_column="hospital")))
    assert len(plots) == 2 and all(name in plot for plot in plots for name in HOSPITALS)
