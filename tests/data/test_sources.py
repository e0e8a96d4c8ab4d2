import logging
import shutil
import stat
import zipfile

import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError, limits
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import Tiny, encoded, numbers_shown, picture, save_pictures
from tests.support.known_datasets import count_as_published

EVERY_PICTURE = list(range(60))


def ready(data, **options):
    return prepare(data, DataOptions(**options), Tiny())


def zipped(folder):
    return shutil.make_archive(str(folder), "zip", folder.parent, folder.name)


def rewrite(folder, rows):
    rows.to_csv(folder / "table.csv", index=False)
    return folder


@pytest.fixture
def fitzpatrick(rows, tmp_path):
    count_as_published(tmp_path)
    kinds = [("nevus", "benign melanocyte", "benign"), ("melanoma", "malignant melanoma", "malignant")]
    kinds += [("cyst", "benign dermal", "benign"), ("lentigo maligna", "malignant melanoma", "malignant")]
    frame = pd.DataFrame(kinds * 15, columns=["label", "nine_partition_label", "three_partition_label"])
    urls = ["https://www.dermaamin.com/a.jpg", "http://atlasdermatologico.com.br/img?id=1", ""] * 20
    ids = [f"{number:032x}" for number in range(60)]
    return frame.assign(md5hash=ids, fitzpatrick_scale=rows["skin_type"], fitzpatrick_centaur=1, url=urls)


def test_a_folder_its_table_its_zip_and_a_dataframe_agree(folder, rows):
    prepared = ready(folder)
    assert numbers_shown(prepared) == EVERY_PICTURE
    assert prepared.rows[["id", "label", "group"]].to_numpy().tolist() == rows.to_numpy().tolist()
    assert (prepared.info.name, prepared.info.partial, prepared.info.notes) == ("clinic", False, [])
    assert prepared.info.sizes == {"train": 42, "validation": 6, "test": 12}
    others = [
        ready(folder / "table.csv"),
        ready(zipped(folder)),
        ready(rows.iloc[::-1], images=folder),
        ready(rows, images=zipped(folder / "images")),
    ]
    assert {other.info.digest for other in others} == {prepared.info.digest}


def test_a_table_beside_its_image_archive(tmp_path, fitzpatrick):
    save_pictures(tmp_path / "data/finalfitz17k", fitzpatrick["md5hash"] + ".jpg")
    archive = zipped(tmp_path / "data")
    shutil.rmtree(tmp_path / "data")
    fitzpatrick.to_csv(tmp_path / "fitzpatrick17k.csv", index=False)
    (tmp_path / "notes.csv").write_text("other,table\n")
    by_count = {count: ready(tmp_path, classes=count) for count in (3, 9, 114)}
    assert [len(prepared.classes) for prepared in by_count.values()] == [2, 3, 4]
    assert len({tuple(prepared.rows["split"]) for prepared in by_count.values()}) == 1
    prepared = by_count[3]
    assert numbers_shown(prepared) == EVERY_PICTURE
    assert prepared.rows["source"][:3].tolist() == ["DermaAmin", "Atlas Dermatologico", ""]
    assert prepared.taxonomy["cyst"] == ["benign dermal", "benign"]
    assert (prepared.info.name, prepared.info.licence) == ("Fitzpatrick17k", "cc-by-nc-sa-3.0")
    assert ready(tmp_path, group_column="fitzpatrick_centaur").groups == ["1"]
    with pytest.raises(FairDiscoError, match=r"holds no table.*add --images"):
        ready(archive)
    with pytest.raises(FairDiscoError, match="3, 9 or 114"):
        ready(tmp_path, classes=4)


def test_fitzpatrick17k_c(tmp_path, fitzpatrick):
    names = [f"ne_f1_{number}.jpg" for number in range(60)]
    save_pictures(tmp_path / "c", fitzpatrick["label"] + "/" + names)
    partition = ["train"] * 40 + ["val"] * 8 + ["test"] * 12
    frame = fitzpatrick.assign(filename="x.jpg", diag="ne", fst=0, partition=partition, orig_img_name="y.jpg")
    frame.assign(new_img_name=names).to_csv(tmp_path / "c/Fitzpatrick17k-C.csv", index=False)
    prepared = ready(tmp_path / "c")
    assert numbers_shown(prepared) == EVERY_PICTURE
    assert prepared.rows["split"].tolist() == ["train"] * 40 + ["validation"] * 8 + ["test"] * 12
    assert (prepared.info.name, prepared.info.split, prepared.info.fold) == (
        "Fitzpatrick17k-C",
        "split column",
        None,
    )


@pytest.mark.parametrize(
    ("column", "values"),
    [("malignant", [False, True]), ("malignant", ["FALSE", "TRUE"]), ("malignancy(malig=1)", [0, 1])],
)
def test_ddi(tmp_path, column, values):
    count_as_published(tmp_path)
    files = [f"{number:06d}.png" for number in range(1, 61)]
    frame = pd.DataFrame({"DDI_ID": range(1, 61), "DDI_file": files, "skin_tone": [12, 34, 56] * 20})
    frame.assign(**{column: values * 30}, disease="x").to_csv(tmp_path / "ddi_metadata.csv")
    with pytest.raises(FairDiscoError, match=r"No row has a usable image.*ddi-dataset.github.io"):
        ready(tmp_path)
    save_pictures(tmp_path, files)
    prepared = ready(tmp_path, protocol="paper-in-domain")
    first = prepared.rows.set_index("id").loc[["1", "2"], ["label", "group"]]
    assert first.to_numpy().tolist() == [["non-malignant", "1-2"], ["malignant", "3-4"]]
    assert (prepared.info.name, prepared.info.sizes["test"]) == ("DDI", 12)


def test_columns_of_the_users_own_naming(folder, rows):
    rewrite(folder, rows.set_axis(["Foto", "Befund", "Hauttyp"], axis="columns").assign(Fall=rows.index // 3))
    flags = {}
    for option, column in [("image_column", "foto"), ("group_column", "Hauttyp"), ("label_column", "BEFUND")]:
        with pytest.raises(FairDiscoError, match=f"Hauttyp.*--{option.replace('_', '-')}"):
            ready(folder, **flags)
        flags[option] = column
    prepared = ready(folder, **flags, patient_column="Fall")
    assert numbers_shown(prepared) == EVERY_PICTURE
    assert prepared.rows.groupby("patient")["split"].nunique().tolist() == [1] * 20


@pytest.mark.parametrize(
    "spelling",
    [
        "{}",
        "{}.PNG",
        "{}.jpg",
        "images/{}",
        "images\\{}.png",
        ".\\images\\{}.png",
        "C:\\Users\\me\\photos\\{}.png",
    ],
)
def test_file_names_as_people_write_them(folder, rows, spelling):
    (folder / "images/000.json").write_text("{}")
    rewrite(folder, rows.assign(image=[spelling.format(name[:3]) for name in rows["image"]]))
    assert numbers_shown(ready(folder)) == EVERY_PICTURE


def test_a_name_never_takes_another_folders_file(tmp_path, rows):
    names = [f"visit{number:02d}/photo.png" for number in range(60)]
    save_pictures(tmp_path / "images", names)
    shutil.rmtree(tmp_path / "images/visit07")
    assert numbers_shown(ready(rewrite(tmp_path, rows.assign(image=names)))) == [
        n for n in range(60) if n != 7
    ]
    with pytest.raises(FairDiscoError, match=r"row 2, column 'image': 'photo' could be any of"):
        ready(rewrite(tmp_path, rows.assign(image=["photo", *names[1:]])))


def test_one_file_under_two_names_is_refused(folder, rows):
    rows.loc[5, "image"] = "000"
    with pytest.raises(FairDiscoError, match="row 7, column 'image': the image '000' is repeated from row 2"):
        ready(rewrite(folder, rows))


def test_an_imagefolder_with_splits_and_classes_as_folders(tmp_path, rows):
    rows["file_name"] = rows["label"] + "/" + rows["image"]
    for split, part in {"train": rows[:48], "test": rows[48:]}.items():
        for number, name in part["file_name"].items():
            (tmp_path / split / name).parent.mkdir(parents=True, exist_ok=True)
            picture(number).save(tmp_path / split / name)
        part[["file_name", "skin_type"]].to_json(
            tmp_path / split / "metadata.jsonl", orient="records", lines=True
        )
    prepared = ready(tmp_path)
    found = prepared.rows.set_axis(numbers_shown(prepared)).sort_index()
    assert found["label"].tolist() == rows["label"].tolist()
    assert set(found["split"][48:]) == {"test"}
    assert prepared.info.sizes == {"train": 42, "validation": 6, "test": 12}
    assert "an eighth of its training rows validate" in prepared.info.notes[0]


def test_the_split_is_made_before_missing_images_are_left_out(folder, rows, caplog):
    rows.loc[0, "skin_type"] = "-1"
    rows.loc[59, "label"] = "rare"
    whole = ready(rewrite(folder, rows), keep_unknown_groups=False)
    for name in ("011.png", "013.png", "059.png"):
        (folder / "images" / name).unlink()
    with caplog.at_level(logging.INFO, "fairdisco_hub"):
        part = ready(folder, keep_unknown_groups=False)
    assert set(map(tuple, part.rows[["id", "split"]].to_numpy())) < set(
        map(tuple, whole.rows[["id", "split"]].to_numpy())
    )
    assert part.info.left_out == {
        "no image": {"malignant": {"2": 2}, "rare": {"6": 1}},
        "unknown group": {"benign": {"unknown": 1}},
    }
    assert (whole.info.partial, part.info.partial) == (False, True)
    assert part.info.notes[0].startswith("Partial data: 56 of the 59 rows")
    assert part.info.notes[1] == "Classes with no image (1): rare."
    assert (
        "Left out, no image: 3 of the rows. By class: malignant (2), rare (1). By group: 2 (2),"
        in caplog.text
    )
    assert str(folder) not in part.info.model_dump_json()


def test_unreadable_images_are_all_listed_and_stop_the_run_unless_skipped(folder):
    bad = {"000.png": b"", "001.png": b"<html>404</html>", "020.png": encoded(picture(20))[:45]}
    for name, contents in bad.items():
        (folder / "images" / name).write_bytes(contents)
    with pytest.raises(
        FairDiscoError, match=r"(?s)000.png: .*empty.*001.png: .*web page.*020.png: .*--skip-unreadable"
    ):
        ready(folder)
    info = ready(folder, skip_unreadable=True).info
    assert info.left_out == {"unreadable": {"benign": {"1": 1, "3": 1}, "malignant": {"1": 1}}}
    assert info.partial


def test_a_rescaled_copy_is_the_same_test_set_but_other_data(folder):
    before = ready(folder).info
    picture(3).resize((6, 5)).save(folder / "images/003.png")
    after, next_fold = ready(folder).info, ready(folder, fold=1).info
    assert after.test_digest == before.test_digest != next_fold.test_digest
    assert after.pool_digest == next_fold.pool_digest
    assert after.digest != before.digest


def test_duplicates_and_patients_chain_into_one_unit(folder, rows):
    rewrite(folder, rows.assign(patient_id=["P1", "p1 ", *[""] * 58]))
    (folder / "duplicates.csv").write_text("A;B\n001;030.PNG\nimages\\030.png;059.png\n")
    for fold in range(5):
        prepared = ready(folder, fold=fold)
        assert prepared.rows["split"][[0, 1, 30, 59]].nunique() == 1
        assert prepared.info.sizes["test"] == 12
    assert ready(folder, protocol="out-domain-a").info.left_out == {
        "patient or duplicate on the test side": {"benign": {"1": 1}, "malignant": {"1": 1}}
    }


def test_a_given_split_is_kept_less_the_training_rows_that_cross_it(folder, rows, tmp_path):
    splits = ["train"] * 40 + ["validation"] * 8 + ["test"] * 12
    rewrite(folder, rows.assign(Split=[name.upper() for name in splits], patient=rows.index % 59))
    (folder / "duplicates.csv").write_text("a,b\n001.png,041.png\n")
    shutil.copy(folder / "images/002.png", folder / "images/050.png")
    prepared = ready(folder)
    kept = dict(zip(prepared.rows["id"], prepared.rows["split"], strict=True))
    assert kept.items() <= dict(zip(rows["image"], splits, strict=True)).items()
    assert sorted(set(rows["image"]) - set(kept)) == ["000.png", "001.png", "002.png"]
    rewrite(folder, rows.assign(Split=splits))
    (folder / "duplicates.csv").unlink()
    picture(50).save(folder / "images/050.png")
    pd.DataFrame({"id": [*rows["image"][1:], "stranger"], "split": splits[::-1]}).to_csv(
        tmp_path / "split.csv"
    )
    by_file = ready(folder, split=tmp_path / "split.csv")
    assert by_file.rows["split"].tolist() == splits[::-1][:-1]
    assert by_file.info.left_out == {"not in the split": {"benign": {"1": 1}}}
    assert (by_file.info.split, by_file.info.partial, by_file.info.pool_digest) == ("split file", True, None)
    assert ready(folder, split=tmp_path / "split.csv", protocol="all").info.sizes["test"] == 59
    for options, message in [
        ({"fold": 2}, "no folds"),
        ({"split": "fitz-third"}, r"neither a file nor a named split \(fitz-third-v1, milk10k-v1\)"),
        ({"split": "fitz-third-v1"}, "no id in common"),
        ({"split": tmp_path / "split.csv", "protocol": "out-domain-a"}, "Leave out --protocol"),
    ]:
        with pytest.raises(FairDiscoError, match=message):
            ready(folder, **options)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"label": "benign"}, {}, "only the class benign, and two are needed"),
        ({"skin_type": -1}, {"keep_unknown_groups": False}, "No row of clinic has a known skin type"),
        ({"skin_type": 1}, {"protocol": "out-domain-a"}, "empty under out-domain-a.*one side only: 60"),
        ({"patient": "the same"}, {}, "train and validation splits are empty"),
        ({"split": "train"}, {}, "test split is empty"),
        ({"split": "holdout"}, {}, "row 2, column 'split': 'holdout' is not a split"),
        ({"target": "x"}, {}, "could be the label: 'label', 'target'. Choose one with --label-column"),
        ({}, {"classes": 9}, "--classes is for Fitzpatrick17k"),
        ({}, {"images": "nowhere"}, "--images nowhere is neither a folder nor a ZIP"),
    ],
)
def test_data_that_cannot_be_trained_on(folder, rows, change, options, message):
    with pytest.raises(FairDiscoError, match=message):
        ready(rewrite(folder, rows.assign(**change)), **options)


def test_a_missing_folder_or_a_choice_of_tables(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    for name in ("clinc", "clinic/typo", "elsewhere/table.csv", ""):
        with pytest.raises(FairDiscoError, match="There is no folder or file"):
            ready(name)
    shutil.copy(folder / "table.csv", folder / "table (1).csv")
    with pytest.raises(FairDiscoError, match=r"several tables: table \(1\).csv, table.csv"):
        ready(folder)


def test_nothing_is_written_into_a_read_only_folder(folder):
    def listing():
        return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}

    archive = shutil.move(zipped(folder), folder)
    before = listing()
    folder.chmod(0o555)
    try:
        assert ready(folder).info.digest == ready(archive).info.digest
    finally:
        folder.chmod(0o755)
    assert listing() == before


@pytest.mark.parametrize(
    "name", ["../escaped.png", "a/../../escaped.png", "..\\escaped.png", "{}/escaped.png", "C:\\escaped.png"]
)
def test_a_zip_member_cannot_land_outside(tmp_path, empty_cache, name):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr(name.format(tmp_path), b"x")
    with pytest.raises(FairDiscoError, match="outside its folder"):
        ready(tmp_path / "data.zip")
    assert not list(tmp_path.rglob("*escaped*"))


def test_a_link_in_a_zip_becomes_a_plain_file(folder, empty_cache):
    with zipfile.ZipFile(path := zipped(folder), "a") as archive:
        link = zipfile.ZipInfo("clinic/link")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, str(folder))
    ready(path)
    assert [found.is_symlink() for found in empty_cache.rglob("link")] == [False]


@pytest.mark.parametrize(
    ("limit", "value"), [("ZIP_MEMBERS", 50), ("ZIP_UNPACKED_BYTES", 1000), ("IMAGE_BYTES", 10)]
)
def test_limits(folder, empty_cache, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(FairDiscoError, match="limit"):
        ready(zipped(folder))


def test_a_half_downloaded_or_damaged_zip_leaves_nothing_behind(folder, empty_cache):
    zipped(folder)
    path = folder.with_suffix(".zip")
    whole = path.read_bytes()
    for broken in (whole[: len(whole) // 2], whole[:3000] + bytes(200) + whole[3200:]):
        path.write_bytes(broken)
        with pytest.raises(FairDiscoError, match="damaged or only partly downloaded"):
            ready(path)
    assert not list(empty_cache.rglob("*.png"))
    path.write_bytes(whole)
    assert numbers_shown(ready(path)) == EVERY_PICTURE


@pytest.mark.parametrize("pattern", ["{}.csv", "labels_{}.csv", "{}/metadata.csv"])
def test_a_table_for_each_split(tmp_path, rows, pattern):
    parts = {"train": rows.iloc[::2], "val": rows.iloc[1::4], "test": rows.iloc[3::4]}
    rows["label"] = ["benign", "benign", "malignant"] * 20
    for split, part in parts.items():
        table = tmp_path / pattern.format(split)
        for number in part.index:
            table.parent.mkdir(exist_ok=True)
            (table.parent / rows["image"][number]).write_bytes(encoded(picture(number)))
        rows.loc[part.index].to_csv(table, index=False)
    prepared = ready(tmp_path)
    assert prepared.info.sizes == {"train": 30, "validation": 15, "test": 15}
    shown = pd.Series(numbers_shown(prepared))
    assert sorted(shown[prepared.rows["split"].to_numpy() == "test"]) == list(range(3, 60, 4))
    assert prepared.rows["group"].tolist() == rows["skin_type"][shown].tolist()


def test_the_tables_of_the_splits_agree_on_how_a_group_is_spelt(folder, rows):
    (folder / "table.csv").unlink()
    rows.iloc[:40].assign(site=["North", "North", "South", "South"] * 10).to_csv(folder / "train.csv")
    rows.iloc[40:].assign(site=["north ", "north ", "SOUTH", "SOUTH"] * 5).to_csv(folder / "test.csv")
    prepared = ready(folder, group_column="site")
    assert prepared.info.scale == "categories"
    assert prepared.rows["group"].value_counts().tolist() == [30, 30]
