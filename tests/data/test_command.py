import json

import numpy as np
import pandas as pd
import pytest

from fairdisco_hub.data.check import compute_cramers_v
from tests.support.data_fixtures import save_pictures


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
    assert summary["left_out"] == {
        "no image": {"malignant": {"1": 1}},
        "unreadable": {"benign": {"6": 1}},
        "patient or duplicate on the test side": {"benign": {"1": 1}},
    }
    assert summary["findings"][0].endswith("with a test row are left out (1).")
    assert summary["unreadable"] == {str(folder / "images/050.png"): "the file is empty"}
    assert summary["crossing"] == {"patients": [], "identical files": [], "re-saved or resized copies": []}
    assert summary["small_cells"][0] == {"label": "benign", "group": "1", "test_images": 0}
    strengths = {" and ".join(pair["between"]): pair["cramers_v"] for pair in summary["associations"]}
    assert strengths == pytest.approx({"class and group": 0, "class and source": 1, "group and source": 0})
    assert "--skip-unreadable" in summary["obstacles"][0]


def test_cramers_v_by_hand():
    # chi2 = 20 on 80 rows: (0.25 - 1/79) / (1 - 1/79) = 18.75 / 78.
    assert compute_cramers_v(np.array([[30, 10], [10, 30]])) == pytest.approx((18.75 / 78) ** 0.5)
    assert compute_cramers_v(np.array([[30, 10]])) is None


def test_the_table_alone_prints_the_papers_table_1(shared, cli):
    result = cli("data", shared / "reference/fitzpatrick17k-2021.csv", "--drop-unknown-groups")
    lines = [" ".join(line.replace(",", "").split()) for line in result.out.splitlines()]
    start = lines.index("Rows of the table with a known group") + 2
    assert [lines[start], *lines[start + 2 : start + 6]] == [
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


def test_findings_come_before_the_counts(folder, rows, cli):
    rows.loc[58:, "skin_type"] = ""
    rows.to_csv(folder / "table.csv", index=False)
    for number in range(21, 51, 2):
        (folder / f"images/{number:03d}.png").unlink()
    # One pair alike, one across classes and listed twice, one across skin types, one half untyped.
    pairs = "a,b\n000,002\n004,005\n005,004\n006,016\n056,058\n"
    (folder / "duplicates.csv").write_text(pairs)
    summary = json.loads(cli("data", folder, "--json").out)
    assert summary["listed_pairs"] == {
        **{"pairs": 4, "images": 8, "labels_differ": 1, "diagnoses_differ": 1},
        **{"groups_differ": 1, "bands_differ": 0, "one_group_unknown": 1, "across_splits": 0},
    }
    assert summary["lopsided"][0] == {
        "lacking": "image",
        "by": "class",
        "most": {"value": "malignant", "lacking": 15, "rows": 30},
        "least": {"value": "benign", "lacking": 0, "rows": 30},
    }
    text = " ".join(cli("data", folder).out.split())
    places = [text.index(part) for part in ("50% of malignant (15 of 30)", "lists 4 pairs", "Rows in use")]
    assert places == sorted(places)


def test_untyped_rows_are_kept_and_an_uneven_lack_is_a_finding(folder, rows, cli):
    rows.loc[0:38:2, "skin_type"] = ""
    rows.to_csv(folder / "table.csv", index=False)
    uneven = "unevenly: 67% of benign (20 of 30) against 0% of malignant (0 of 30)."
    kept = json.loads(cli("data", folder, "--json").out)
    assert (kept["usable_rows"], kept["left_out"], kept["table"]["benign"]["unknown"]) == (60, {}, 20)
    assert kept["findings"][0].startswith(f"Some rows have no skin type, {uneven}")
    dropped = json.loads(cli("data", folder, "--drop-unknown-groups", "--json").out)
    assert dropped["left_out"] == {"unknown group": {"benign": {"unknown": 20}}}
    assert dropped["findings"][0].startswith(f"Rows with no skin type are left out (20), {uneven}")


def test_even_losses_are_not_called_lopsided(folder, cli):
    for number in range(60):
        if number % 10 < 4:
            (folder / f"images/{number:03d}.png").unlink()
    assert json.loads(cli("data", folder, "--json").out)["lopsided"] == []


@pytest.mark.parametrize("flag", ["--html", "--find-duplicates"])
@pytest.mark.parametrize("name", ["table.csv", "images/000.png", "images"])
def test_no_output_replaces_a_users_file(folder, cli, flag, name):
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert cli("data", folder, flag, folder / name).code == 2
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_the_two_outputs_are_two_files(folder, cli, tmp_path):
    result = cli("data", folder, "--html", tmp_path / "x", "--find-duplicates", tmp_path / "x")
    assert (result.code, "its own file" in result.err) == (2, True)


def test_sites_coded_like_skin_types_keep_their_names(folder, rows, cli):
    rows.rename(columns={"skin_type": "site"}).to_csv(folder / "table.csv", index=False)
    text = cli("data", folder, "--group-column", "site").out
    assert "T1" not in text and "skin type" not in text
    assert "1 2 3 4 5 6 Total" in " ".join(text.split())


@pytest.fixture
def many_classes(tmp_path):
    names = [f"{number}.png" for number in range(342)]
    save_pictures(tmp_path / "many", names)
    labels = [f"a rather long name of a condition {number % 114}" for number in range(342)]
    types = [number % 7 or "" for number in range(342)]
    table = pd.DataFrame({"image": names, "label": labels, "skin_type": types})
    table.to_csv(tmp_path / "many/table.csv", index=False)
    return tmp_path / "many"


def test_many_classes_are_listed_once_and_add_up(many_classes, cli):
    text = cli("data", many_classes, "--keep-unknown-groups").out
    lines = [line.split() for line in text.splitlines()]
    assert len(lines) < 130
    assert next(line for line in lines if line[:3] == ["The", "other", "103"])[-1] == "309"
    assert all(f"condition {number} (3)" in " ".join(text.split()) for number in range(114))


@pytest.mark.slow
def test_many_classes_fit_a_short_page_and_a_sheet(many_classes, cli, page, tmp_path):
    assert cli("data", many_classes, "--keep-unknown-groups", "--html", tmp_path / "data.html").code == 0
    page.goto((tmp_path / "data.html").as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < 3000
    for media, width in (("screen", 380), ("print", 680)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        edges = "[...document.querySelectorAll('table')].map(table => table.getBoundingClientRect().right)"
        assert max(page.evaluate(edges)) <= width


@pytest.mark.slow
def test_the_real_pairs_are_counted_as_pandas_counts_them(shared, cli):
    folder = shared / "fitzpatrick17k"
    table = pd.read_csv(folder / "fitzpatrick17k.csv", index_col="md5hash")
    a, b = (
        table.loc[ids].reset_index() for _, ids in pd.read_csv(folder / "duplicates.csv")[["a", "b"]].items()
    )
    one, other = a["fitzpatrick_scale"], b["fitzpatrick_scale"]
    pairs = json.loads(cli("data", folder, "--json").out)["listed_pairs"]
    assert pairs["pairs"] == len(a)
    assert pairs["groups_differ"] == ((one != other) & (one > 0) & (other > 0)).sum()
    assert pairs["diagnoses_differ"] == (a["label"] != b["label"]).sum()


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


def test_the_columns_that_were_read_and_left_are_named(folder, rows, cli):
    rows = rows.set_axis(["image", "diagnosis", "skin_type"], axis="columns")
    rows.assign(MRN=rows.index // 2).to_csv(folder / "table.csv", index=False)
    said = " ".join(cli("data", folder).out.split())
    assert "from 'image', classes from 'diagnosis', groups from 'skin_type', patients from 'MRN'." in said
    assert "Not used" not in said
    said = " ".join(cli("data", folder, "--patient-column", "none").out.split())
    assert "Not used: 'MRN'." in said and "patients from" not in said


def test_every_missing_column_is_named_at_once(folder, rows, cli):
    rows.set_axis(["Foto", "Befund", "Hauttyp"], axis="columns").to_csv(folder / "table.csv", index=False)
    done = cli("data", folder, "--drop-unknown-groups")
    assert done.code == 2 and all(f"--{role}-column" in done.err for role in ("image", "label", "group"))


def test_a_class_that_looks_like_a_slip_is_named(folder, rows, cli):
    rows.loc[0, "label"] = "benign."
    rows.to_csv(folder / "table.csv", index=False)
    assert "they look alike: 'benign' and 'benign.'" in " ".join(cli("data", folder).out.split())


def check_cells(tmp_path, cli, sizes, *flags):
    """Give the finding on small cells, of a table with this many rows of each class in each skin type."""
    cells = [(label, group) for group, size in sizes.items() for label in ("benign", "malignant") * size]
    table = pd.DataFrame(cells, columns=["label", "skin_type"]).rename(index="{}.png".format)
    save_pictures(tmp_path, table.index)
    table.to_csv(tmp_path / "table.csv", index_label="image")
    findings = json.loads(cli("data", tmp_path, *flags, "--json").out)["findings"]
    return next(finding for finding in findings if finding.startswith("Cells too small"))


@pytest.mark.parametrize(
    ("sizes", "flags", "advice"),
    [
        ({1: 15, 2: 15}, ("--protocol", "all"), "Audit with --merge-skin-types: no cell is then too small."),
        ({1: 30, 3: 30}, (), "and audit them together: no cell is then too small."),
        ({1: 30, 5: 16, 6: 14}, (), "together with --merge-skin-types: no cell is then too small."),
        ({1: 30, 6: 14}, (), "together: that leaves benign in T6 (14), malignant in T6 (14), for which"),
        ({1: 14, 2: 14}, (), "). They need more test images."),
    ],
)
def test_advice_on_small_cells_is_counted_first(tmp_path, cli, sizes, flags, advice):
    assert advice in check_cells(tmp_path, cli, sizes, *flags)


def test_advice_on_untyped_rows_counts_those_that_can_be_kept(folder, rows, cli):
    rows.loc[:9, "skin_type"] = ""
    rows.to_csv(folder / "table.csv", index=False)
    for number in range(4):
        (folder / f"images/{number:03d}.png").unlink()
    findings = json.loads(cli("data", folder, "--drop-unknown-groups", "--json").out)["findings"]
    assert findings[0].endswith("are left out (10). --keep-unknown-groups keeps 6 of them.")


@pytest.mark.parametrize(("pairs", "advised"), [("000,010\n002,020\n", True), ("002,020\n", False)])
def test_merging_is_advised_only_if_pairs_then_agree(folder, cli, pairs, advised):
    (folder / "duplicates.csv").write_text(f"a,b\n{pairs}")
    finding = json.loads(cli("data", folder, "--json").out)["findings"][0]
    assert ("--merge-skin-types" in finding, "1 of the 2 then agree" in finding) == (advised, advised)
