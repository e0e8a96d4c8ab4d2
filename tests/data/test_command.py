import json

import numpy as np
import pytest

from fairdisco_hub.data.summary import cramers_v


def test_json_has_the_counts_and_the_faults(folder, rows, cli):
    rows["source"] = np.where(rows["label"] == "benign", "north", "south")
    rows["patient"] = rows.index % 59
    rows["split"] = ["train"] * 40 + ["val"] * 10 + ["test"] * 10
    rows.to_csv(folder / "table.csv", index=False)
    (folder / "images/001.png").unlink()
    (folder / "images/050.png").write_bytes(b"")
    result = cli("data", folder, "--json")
    summary = json.loads(result.out)
    assert result.code == 0
    assert summary["table"] == {label: dict.fromkeys("123456", 5) for label in ("benign", "malignant")}
    assert summary["splits"]["test"] == {"benign": {"6": 4}, "malignant": {"6": 5}}
    assert summary["left_out"] == {"no image": {"malignant": {"1": 1}}, "unreadable": {"benign": {"6": 1}}}
    assert summary["unreadable"] == {str(folder / "images/050.png"): "the file is empty"}
    assert summary["crossing"] == {"patients": [["000.png", "059.png"]], "identical files": []}
    assert summary["small_cells"][0] == {"label": "benign", "group": "1", "test_images": 0}
    strengths = {" and ".join(pair["between"]): pair["cramers_v"] for pair in summary["associations"]}
    assert strengths == pytest.approx({"class and group": 0, "class and source": 1, "group and source": 0})
    assert "--skip-unreadable" in summary["obstacles"][0]


def test_cramers_v_by_hand():
    # chi2 = 20 on 80 rows: (0.25 - 1/79) / (1 - 1/79) = 18.75 / 78.
    assert cramers_v(np.array([[30, 10], [10, 30]])) == pytest.approx((18.75 / 78) ** 0.5)
    assert cramers_v(np.array([[30, 10]])) is None


def test_the_table_alone_prints_the_papers_table_1(shared, cli):
    result = cli("data", shared / "reference/fitzpatrick17k-2021.csv")
    lines = [" ".join(line.replace(",", "").split()) for line in result.out.splitlines()]
    assert lines[3:8] == [
        "T1 T2 T3 T4 T5 T6 Total",
        "benign 444 671 475 367 159 44 2160",
        "malignant 453 742 456 301 147 61 2160",
        "non-neoplastic 2050 3395 2377 2113 1227 530 11692",
        "Total 2947 4808 3308 2781 1533 635 16012",
    ]
    assert "github.com/mattgroh/fitzpatrick17k" in result.out


@pytest.mark.parametrize(
    "flags", [["--fold", "7"], ["--protocol", "x"], ["--label-column", "x"], ["--exact-only"]]
)
def test_a_mistake_gives_exit_code_2(folder, cli, flags):
    result = cli("data", folder, *flags)
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("Error: ")


@pytest.mark.slow
def test_the_page_keeps_text_as_text_and_fits_a_phone(folder, rows, cli, page, tmp_path):
    label = "<img src=x onerror=alert(1)>$a$"
    rows.replace({"benign": label}).to_csv(folder / "table.csv", index=False)
    assert cli("data", folder, "--html", tmp_path / "data.html").code == 0
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto((tmp_path / "data.html").as_uri())
    assert page.locator("tbody tr").first.inner_text().split("\t") == [label, *"555555", "30"]
    assert (page.locator("svg").count(), page.locator("img").count()) == (2, 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
