"""Folders of classes, one-hot tables and blank labels."""

import json
import shutil

import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import save_pictures

CLASSES = ("benign", "malignant", "non-neoplastic")


def ready(data, **options):
    return prepare(data, DataOptions(**options))


def write_folders(folder, pattern):
    names = [
        pattern.format(split="Test" if n >= 24 else "Train", label=CLASSES[n % 3], n=n, case=n % 15)
        for n in range(30)
    ]
    save_pictures(folder, names)
    return folder


def write_one_hot_export(folder):
    for split, numbers in {"train": range(18), "valid": range(18, 24), "test": range(24, 30)}.items():
        table = pd.get_dummies(pd.Series([CLASSES[n % 3] for n in numbers]), dtype=int)
        table.insert(0, "filename", [f"{n}.png" for n in numbers])
        (folder / split).mkdir(parents=True)
        (folder / split / "_classes.csv").write_text(table.to_csv(index=False).replace(",", ", "))
    save_pictures(folder, [f"{('train', 'valid', 'test')[max(0, n // 6 - 2)]}/{n}.png" for n in range(30)])
    return folder


def write_blank_labels(folder):
    table = pd.DataFrame(
        {"image": [f"{n}.png" for n in range(30)], "label": CLASSES * 10, "fst": [2, 5] * 15}
    )
    table.loc[[3, 13, 23], "label"] = ["", "N/A", "?"]
    save_pictures(folder, table["image"])
    table.to_csv(folder / "table.csv", index=False)
    return folder


def has_right_labels(rows):
    return rows["label"].tolist() == [CLASSES[int(n) % 3] for n in rows["id"].str.extract(r"(\d+)\.png")[0]]


@pytest.mark.parametrize(
    "pattern",
    ["{split}/{label}/{n}.png", "set/{split}/images/{label}/{n}.png", "{label}/{split}/{n}.png"],
)
def test_class_folders_keep_their_split(tmp_path, pattern):
    folder = write_folders(tmp_path / "photos", pattern)
    for data in (folder, shutil.make_archive(tmp_path / "photos", "zip", folder)):
        prepared = ready(data)
        assert has_right_labels(prepared.rows)
        assert prepared.info.sizes == {"train": 21, "validation": 3, "test": 6}
        assert (prepared.rows["id"].str.contains("Test") == (prepared.rows["split"] == "test")).all()
        assert "name of its folder" in prepared.info.notes[0] and str(tmp_path) not in str(prepared.info)


def test_class_folders_count_what_has_no_class(tmp_path):
    folder = write_folders(tmp_path / "photos", "{label}/{n}.png")
    save_pictures(folder, ["loose.png", "masks/0.png", "benign/masks/3.png"])
    info = ready(folder).info
    assert (info.fold, info.classes, sum(info.sizes.values())) == (0, list(CLASSES), 30)
    assert info.left_out == {"unlabelled": {"unlabelled": {"unknown": 1}}}
    assert "masks, thumbnails or the like are not used: 2." in " ".join(info.notes)


def test_a_list_beside_class_folders_is_their_split(tmp_path):
    folder = write_folders(tmp_path / "photos", "{label}/{n}.png")
    (folder / "test.txt").write_text("benign/0.png\nmalignant/1.png\n")
    assert ready(folder).rows.query("split == 'test'")["id"].tolist() == ["benign/0.png", "malignant/1.png"]


def test_folders_inside_a_class_stay_on_one_side(tmp_path):
    rows = ready(write_folders(tmp_path / "photos", "{label}/p{case}/{n}.png")).rows
    assert has_right_labels(rows)
    assert rows.groupby(rows["id"].str.split("/").str[1])["split"].nunique().tolist() == [1] * 15


@pytest.mark.parametrize(
    "pattern", ["{n}.png", "{split}/images/{n}.png", "patient_{case}/{n}.png", "{case}/{n}.png"]
)
def test_other_folders_are_not_taken_for_classes(tmp_path, pattern):
    with pytest.raises(FairDiscoError, match=r"holds no table.*--images"):
        ready(write_folders(tmp_path / "photos", pattern))


def test_a_one_hot_export_keeps_its_split(tmp_path):
    prepared = ready(write_one_hot_export(tmp_path / "export"))
    assert has_right_labels(prepared.rows)
    assert prepared.info.sizes == {"train": 18, "validation": 6, "test": 6}


@pytest.mark.parametrize(("prefix", "kind"), [("", int), ("", float), ("dx_", bool)])
def test_one_hot_classes_are_told_from_other_flags(folder, rows, prefix, kind):
    labels = pd.Series(["mel", "nevus", "wart"] * 20)
    marks = pd.get_dummies(labels, dtype=kind).add_prefix(prefix)
    marks.iloc[0] = kind(0)
    table = (
        rows.drop(columns="label").join(marks).assign(biopsied=[1, 1, 1, 0] * 15, malignant=labels == "mel")
    )
    table.to_csv(folder / "table.csv", index=False)
    prepared = ready(folder)
    assert prepared.rows["label"].tolist() == labels[1:].tolist()
    assert prepared.info.count_left_out("unlabelled") == 1
    table.loc[5, f"{prefix}mel"] = kind(1)
    table.to_csv(folder / "table.csv", index=False)
    with pytest.raises(FairDiscoError, match=r"row 7.*several classes"):
        ready(folder)


def test_marks_may_be_written_in_any_way_and_a_stray_cell_is_named(folder, rows):
    table = rows.drop(columns="label").assign(mel=["1.0E+00", "NA"] * 30, rare=["0", "1"] * 30)
    table.to_csv(folder / "table.csv", index=False)
    assert ready(folder).rows["label"].tolist() == ["mel", "rare"] * 30
    table.loc[1, "rare"] = "1*"
    table.to_csv(folder / "table.csv", index=False)
    with pytest.raises(FairDiscoError, match=r"row 3, column 'rare': '1\*' is neither 0 nor 1"):
        ready(folder)


def test_one_hot_sex_is_not_taken_for_the_classes(folder, rows):
    table = rows.rename(columns={"label": "befund"}).assign(female=[0, 1] * 30, male=[1, 0] * 30)
    table.to_csv(folder / "table.csv", index=False)
    with pytest.raises(FairDiscoError, match="--label-column"):
        ready(folder)


def test_blank_labels_are_counted(tmp_path, cli):
    summary = json.loads(cli("data", write_blank_labels(tmp_path / "clinic"), "--json").out)
    assert (summary["usable_rows"], summary["classes"]) == (27, list(CLASSES))
    assert summary["left_out"] == {"unlabelled": {"unlabelled": {"5": 3}}}
    assert "unlabelled (3)" in summary["findings"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "rows"),
    [
        (lambda folder: write_folders(folder, "{split}/{label}/{n}.png"), 30),
        (write_one_hot_export, 30),
        (write_blank_labels, 27),
    ],
)
def test_each_trains_and_is_benchmarked(tmp_path, cli, write, rows):
    data, run, out = write(tmp_path / "data"), tmp_path / "run", tmp_path / "scores"
    quick = ("--backbone", "test_resnet", "--no-pretrained", "--image-size", 32, "--epochs", 1)
    trained = cli("train", "--data", data, "--method", "base", "--out", run, *quick)
    assert trained.code == 0, trained.err
    assert len(pd.read_csv(run / "split.csv").query("split in ('train', 'validation', 'test')")) == rows
    scored = cli("benchmark", run, "--data", data, "--out", out)
    assert scored.code == 0, scored.err
    own, again = (pd.read_csv(next(folder.rglob("*predictions.csv"))) for folder in (run, out))
    assert own[["id", "label"]].equals(again[["id", "label"]])
