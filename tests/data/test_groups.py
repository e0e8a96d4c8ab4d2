import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.data.protocols import find_clusters
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.data.splits import _read_named, split_rows
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import encoded, picture


def ready(folder, table, **options):
    table.to_csv(folder / "table.csv", index=False)
    return prepare(folder, DataOptions(**options))


def test_untyped_rows_are_dropped_or_split_like_any_row(folder, rows):
    rows.loc[40:, "skin_type"] = ""
    without, kept = ready(folder, rows, keep_unknown_groups=False).info, ready(folder, rows)
    assert (without.unknown_groups_dropped, without.unknown_groups_kept) == (20, 0)
    assert (kept.info.unknown_groups_dropped, kept.info.unknown_groups_kept) == (0, 20)
    assert kept.groups == list("1234")
    assert (kept.rows["split"][kept.rows["group"].isna()] == "test").sum() == 4
    by_type = ready(folder, rows, keep_unknown_groups=True, protocol="out-domain-a").info
    assert by_type.unknown_groups_dropped == 20 and "cannot keep" in by_type.notes[0]


def test_a_table_with_no_types_at_all_can_be_kept(folder, rows):
    for table in (rows.assign(skin_type=""), rows.drop(columns="skin_type")):
        with pytest.raises(FairDiscoError, match="--keep-unknown-groups"):
            ready(folder, table, keep_unknown_groups=False)
        for info in (ready(folder, table).info, ready(folder, table, keep_unknown_groups=True).info):
            assert (info.groups, info.sizes) == ([], {"train": 42, "validation": 6, "test": 12})


@pytest.mark.parametrize(
    ("header", "values"),
    [("Hauttyp", [1, 2] * 30), ("FP", ["II", "V"] * 30), ("typ", [1, 3, 6] * 20), ("monk", [2, 9] * 30)],
)
def test_skin_types_under_an_unusual_header_are_not_lost(folder, rows, header, values):
    table = rows.drop(columns="skin_type").assign(stage=["I", "II", "IV"] * 20, sex=[1, 2] * 30)
    assert "nothing is measured by group" in ready(folder, table).info.notes[0]
    table[header] = values
    with pytest.raises(FairDiscoError, match=f"--group-column '{header}', or --group-column none"):
        ready(folder, table)
    assert len(ready(folder, table, group_column=header).groups) == len(set(values))
    assert ready(folder, table, group_column="none").groups == []
    assert header in ready(folder, table, keep_unknown_groups=True).info.notes[0]


def test_a_named_split_keeps_the_untyped_rows_that_it_lists():
    listed = _read_named("fitz-third-v1").query("fold == 0")["id"][:2]
    rows = pd.DataFrame({"id": [*listed, "other"], "label": "a", "group": ["1", None, None]})
    options = DataOptions(split="milk10k-v1,fitz-third-v1", keep_unknown_groups=True)
    result = split_rows(Source(rows, DatasetIdentity("Fitzpatrick17k")), options)
    assert (result.name, result.rows["split"].tolist()) == (
        "fitz-third-v1",
        ["test", "test", "unknown group"],
    )


def test_several_group_columns_are_crossed(folder, rows):
    rows = rows.assign(skin_type=["1", "6", "6"] * 20, Sex=["F"] * 30 + ["M"] * 29 + [""])
    prepared = ready(folder, rows, group_column=["skin_type", "Sex"])
    assert prepared.rows["group"].value_counts().to_dict() == {
        "6 & f": 20,
        "6 & m": 19,
        "1 & f": 10,
        "1 & m": 10,
    }
    assert (prepared.info.scale, prepared.info.group_names["1 & f"]) == ("categories", "1 & F")
    assert DataOptions(group_column=["Sex"]).model_dump()["group_column"] == "Sex"


def test_the_encoding_can_be_given(folder, rows):
    rows.assign(label=["невус", "рак"] * 30).to_csv(folder / "table.csv", index=False, encoding="koi8-r")
    assert prepare(folder, DataOptions(encoding="koi8-r")).classes == ["невус", "рак"]


@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("clinic_Training", "clinic_dev", "clinic_Test")]
)
def test_a_table_for_each_split(folder, rows, names):
    (folder / "table.csv").unlink()
    for name, part in zip(
        names, (rows[:40], rows[40:50], rows[50:].replace("benign", "BENIGN")), strict=True
    ):
        part.to_csv(folder / f"{name}.csv", index=False)
    prepared = prepare(folder, DataOptions())
    assert prepared.rows["split"].tolist() == ["train"] * 40 + ["validation"] * 10 + ["test"] * 10
    assert prepared.rows["label"].tolist() == rows["label"].tolist()
    rows.to_csv(folder / "all.csv", index=False)
    with pytest.raises(FairDiscoError, match="several tables"):
        prepare(folder, DataOptions())


def test_splits_that_number_their_files_afresh(tmp_path, rows):
    for split, first in (("train", 0), ("test", 100)):
        (tmp_path / split).mkdir()
        rows[:20].to_csv(tmp_path / f"{split}.csv", index=False)
        for number, name in enumerate(rows["image"][:20]):
            (tmp_path / split / name).write_bytes(encoded(picture(first + number)))
    prepared = prepare(tmp_path, DataOptions())
    assert prepared.paths == [str(tmp_path / name) for name in prepared.rows["id"]]
    assert prepared.rows["content"].nunique() == 40


@given(st.lists(st.tuples(*[st.sampled_from("abcdefgh")] * 2)))
def test_a_cluster_is_named_for_the_least_id_that_links_reach(links):
    reach = {name: {name} for name in "abcdefgh"}
    for one, other in links:
        joined = reach[one] | reach[other]
        reach |= dict.fromkeys(joined, joined)
    assert find_clusters(list("hfdbc"), links) == [min(reach[name]) for name in "hfdbc"]
