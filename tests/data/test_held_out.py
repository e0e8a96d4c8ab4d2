import shutil

import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.data.combine import open_several
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.data.splits import split_rows
from fairdisco_hub.records.settings import DataOptions
from tests.support import known_datasets as known
from tests.support.data_fixtures import save_pictures

SPLITS = ["train"] * 45 + ["test"] * 15
HELD_OUT = list(range(45, 60))


def rows_tested(data):
    splits = split_rows(open_source(data, DataOptions()), DataOptions()).rows["split"]
    return splits.index[splits == "test"].tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"subset": SPLITS},
        {"Gruppe 2": ["Training set"] * 45 + ["Hold-out"] * 15},
        {"isTest": [False] * 45 + [True] * 15},
        {"is_train": [1] * 45 + [0] * 15},
        {"phase": SPLITS, "is_test": [""] * 45 + ["x"] * 15},
    ],
)
def test_a_column_of_train_and_test_is_kept(rows, columns):
    assert rows_tested(rows.assign(**columns)) == HELD_OUT


def test_a_new_split_sets_the_users_aside(rows):
    table, options = rows.assign(subset=SPLITS), DataOptions(split="new")
    plain = split_rows(open_source(rows, DataOptions()), DataOptions()).rows["split"]
    for source, own in [(open_source(table, options), options), *open_several([table, table], options)]:
        assert split_rows(source, own).rows["split"].equals(plain)


def test_other_columns_and_folders_are_no_split(tmp_path, rows):
    save_pictures(tmp_path / "test", [f"{('patch test', 'b')[n % 2]}/{n:03d}.png" for n in range(60)])
    table = rows.assign(fold=[0, 1, 2] * 20, proof=["patch test", "biopsy"] * 30, is_valid=[1, 1, 0] * 20)
    table.to_csv(tmp_path / "metadata.csv")
    table[:5].to_csv(tmp_path / "test_results.csv")
    assert "given" not in open_source(tmp_path, DataOptions()).rows


@pytest.mark.parametrize("written", ["{split}/{name}", "{name}"])
@pytest.mark.parametrize("zipped", [False, True])
def test_files_under_train_and_test_are_kept_there(tmp_path, rows, written, zipped):
    pairs = list(zip(SPLITS, rows["image"], strict=True))
    save_pictures(tmp_path, [f"{split}/{name}" for split, name in pairs])
    for split in ("train", "test") if zipped else ():
        shutil.make_archive(tmp_path / split, "zip", tmp_path / split)
        shutil.rmtree(tmp_path / split)
    rows.assign(image=[written.format(split=s, name=n) for s, n in pairs]).to_csv(tmp_path / "labels.csv")
    assert rows_tested(tmp_path) == HELD_OUT
    assert "given" not in open_source(tmp_path, DataOptions(split="new")).rows


@pytest.mark.parametrize("form", ["tables", "stems", "plain", "patients", "split.csv", "test only"])
def test_lists_beside_the_table_are_kept(folder, rows, form):
    rows = rows.assign(MRN=rows.index // 3)
    rows.to_csv(folder / "table.csv", index=False)
    for split, part in rows.groupby(SPLITS):
        if form == "tables" or (form, split) == ("test only", "test"):
            part.to_csv(folder / f"{split}.csv", index=False)
        elif form == "stems":
            part["image"].str[:3].rename("id").to_csv(folder / f"{split}_ids.csv", index=False)
        elif form == "plain":
            (folder / f"{split}.txt").write_text("\n".join(part["image"]))
        elif form == "patients":
            part["MRN"].drop_duplicates().to_csv(folder / f"{split}.csv", index=False)
    if form == "split.csv":
        rows[["image"]].assign(split=SPLITS)[::-1].to_csv(folder / form, index=False)
    assert rows_tested(folder / "table.csv") == HELD_OUT
    (folder / "table.csv").rename(folder / "metadata.csv")
    assert rows_tested(folder) == HELD_OUT


def test_a_catalogued_dataset_keeps_its_users_split(tmp_path):
    folder = known.pad(tmp_path / "pad")
    (folder / "test.csv").write_text("img_id\nPAT_0_1_0.png\nPAT_0_1_1.png\n")
    assert rows_tested(folder) == [0, 1]


def test_a_split_that_cannot_be_kept_is_refused(folder, rows):
    with pytest.raises(FairDiscoError, match=r"'0' is not a split.*--split new"):
        rows_tested(rows.assign(fold=[0, 1, 2] * 15 + ["test"] * 15))
    with pytest.raises(FairDiscoError, match="disagree on whether 30 rows"):
        rows_tested(rows.assign(split=SPLITS, subset=SPLITS[::-1]))
    rows[:50].to_csv(folder / "train.csv")
    rows[45:].to_csv(folder / "test.csv")
    with pytest.raises(FairDiscoError, match=r"5 rows, .* both training and test"):
        rows_tested(folder / "table.csv")
    (folder / "split.csv").write_text("id,split\nstranger,test\n")
    with pytest.raises(FairDiscoError, match="gives none of its rows a split"):
        rows_tested(folder / "table.csv")
