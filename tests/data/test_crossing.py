import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairdisco_hub import FairDiscoError, load_dataset
from fairdisco_hub.data.combine import prepare_several
from fairdisco_hub.data.source import DatasetIdentity, Source
from fairdisco_hub.data.splits import _link_tables, _read_named
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import Tiny

FOLDS = range(5)


def photograph(number):
    coarse = np.random.default_rng(number).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((96, 96), Image.Resampling.BICUBIC)


def export(folder, shown, **columns):
    """A table whose row n is the file `n.png`, which shows the photograph `shown[n]`."""
    folder.mkdir()
    names = [f"{row:02d}.png" for row in range(len(shown))]
    for name, number in zip(names, shown, strict=True):
        photograph(number).save(folder / name)
    labels = np.resize(["benign", "malignant"], len(names))
    table = pd.DataFrame({"image": names, "label": labels, "skin_type": 2, **columns})
    table.to_csv(folder / "table.csv", index=False)
    return folder


def ready(*datas, **options):
    return prepare_several(datas, DataOptions(**options))


def splits(*datas, **options):
    return ready(*datas, **options).rows["split"].to_numpy()


def left_out(info):
    return {reason: int(pd.DataFrame(cells).sum().sum()) for reason, cells in info.left_out.items()}


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """Rows 20 to 29 are the files of rows 0 to 9, and rows 30 to 39 are smaller JPEGs of rows 10 to 19."""
    folder = export(tmp_path_factory.mktemp("linking") / "copied", [*range(20), *range(20)])
    for number in range(10, 20):
        photograph(number).resize((72, 72)).save(folder / f"{number + 20}.png", "JPEG", quality=85)
    return folder


def test_copies_stay_on_one_side_and_the_folds_test_each_row_once(copied):
    folds = np.array([splits(copied, fold=fold) for fold in FOLDS])
    assert (folds[:, :20] == folds[:, 20:]).all()
    assert ((folds == "test").sum(axis=0) == 1).all()
    apart = splits(copied, find_duplicates=False)
    assert (apart[:10] != apart[20:30]).any() and (apart[10:20] != apart[30:]).any()


def test_every_door_gives_the_same_split(copied, cli):
    rows = prepare_several([copied], DataOptions(), Tiny()).rows
    assert rows["split"].tolist() == splits(copied).tolist()
    test = rows[rows["split"] == "test"]
    assert load_dataset(copied)["test"]["id"][:] == test["id"].tolist()
    summary = json.loads(cli("data", copied, "--json").out)
    assert summary["splits"]["test"] == {label: {"2": n} for label, n in test["label"].value_counts().items()}
    assert summary["copies"] == [[f"{row:02d}.png", f"{row + 20}.png"] for row in range(20)]
    assert not any(summary["crossing"].values())


def test_a_paper_split_does_not_move_and_reports_its_copies(copied):
    prepared = ready(copied, protocol="paper-in-domain")
    found = prepared.rows["split"].to_numpy()
    assert found.tolist() == splits(copied, protocol="paper-in-domain", find_duplicates=False).tolist()
    crossing = found[:20] != found[20:]
    assert [note.split(", with")[0] for note in prepared.info.notes] == [
        f"Identical files in more than one split: {crossing[:10].sum()}",
        f"Re-saved or resized copies in more than one split: {crossing[10:].sum()}",
    ]


@pytest.mark.parametrize("way", ["column", "file"])
def test_a_given_split_leaves_out_what_reaches_its_test_and_validation_rows(tmp_path, way):
    given = ["train"] * 12 + ["validation"] * 4 + ["test"] * 4
    shown, patients = list(range(20)), list(range(20))
    patients[0] = patients[12] = 16  # A test patient, in training and in validation.
    shown[1] = 17  # A test photograph.
    shown[2] = 0  # A copy of the test patient's other photograph.
    patients[3], shown[4] = 13, 14  # A validation patient, and a validation photograph.
    folder = export(
        tmp_path / "own", shown, patient=patients, **({"split": given} if way == "column" else {})
    )
    wanted = pd.Series(given, index=[f"{row:02d}.png" for row in range(20)], name="split").rename_axis("id")
    wanted.to_csv(tmp_path / "mine.csv")
    prepared = ready(folder, split=tmp_path / "mine.csv" if way == "file" else None)
    kept = wanted.drop(wanted.index[[0, 1, 2, 3, 4, 12]])
    assert prepared.rows.set_index("id")["split"].to_dict() == kept.to_dict()
    assert left_out(prepared.info) == {
        "patient or duplicate on the test side": 4,
        "patient or duplicate on the validation side": 2,
    }
    assert prepared.info.notes == []


def test_a_split_with_nothing_left_to_train_on_is_refused(tmp_path):
    folder = export(tmp_path / "own", range(8), patient=[1, 2] * 4, split=["train"] * 4 + ["test"] * 4)
    with pytest.raises(FairDiscoError, match=r"are empty.*on the test side: 4"):
        ready(folder)


def test_two_exports_keep_their_patients_and_copies_together(tmp_path):
    first = export(tmp_path / "2023", range(40), patient=[f"P{row // 2}" for row in range(40)])
    patients = [f"p{row}" for row in range(15)] + [f"q{row}" for row in range(25)]
    second = export(tmp_path / "2024", [*range(100, 135), *range(35, 40)], patient=patients)
    other = export(tmp_path / "other", range(200, 220), patient=[f"r{row}" for row in range(20)])
    people = pd.Series([f"p{row // 2}" for row in range(40)] + patients + [f"r{row}" for row in range(20)])
    tested = np.zeros(100)
    for fold in FOLDS:
        whole = ready(first, second, other, fold=fold)
        found = whole.rows["split"]
        assert (found.groupby(people).nunique() == 1).all()
        assert found[35:40].tolist() == found[75:80].tolist()
        assert found[80:].tolist() == splits(other, fold=fold).tolist()
        tested += found == "test"
    assert (tested == 1).all()
    unlinked = {"patient_column": "none", "find_duplicates": False}
    assert splits(first, second, **unlinked)[40:].tolist() == splits(second, **unlinked).tolist()
    assert pd.factorize(whole.rows["patient"])[0].tolist() == pd.factorize(people)[0].tolist()
    assert whole.info.notes == [
        "Patients or photographs that the datasets share, on one side of the split: 18, with 56 images."
    ]


def test_a_public_datasets_ids_are_its_own():
    abouts = [
        DatasetIdentity("A", public=True),
        DatasetIdentity("B", public=True),
        DatasetIdentity("mine"),
        DatasetIdentity("mine too"),
    ]
    sources = [Source(pd.DataFrame({"id": [about.name], "patient": "1"}), about) for about in abouts]
    rows = pd.concat([source.rows for source in sources], keys=range(4))
    assert [(a, b) for a, b in _link_tables(sources, rows) if a != b] == [("mine", "mine too")]


def test_an_export_loses_the_training_rows_that_a_given_split_tests(tmp_path):
    given = ["train"] * 10 + ["validation"] * 2 + ["test"] * 8
    fixed = export(tmp_path / "fixed", range(20), patient=range(20), split=given)
    free = export(tmp_path / "free", range(20, 60), patient=range(12, 52))
    alone, whole = splits(free), ready(fixed, free)
    assert whole.parts[0].rows["split"].tolist() == given
    assert whole.parts[1].rows["split"].tolist() == [*alone[:8][alone[:8] == "test"], *alone[8:]]
    assert left_out(whole.info) == {"patient or duplicate on the test side": (alone[:8] != "test").sum()}


def test_a_named_split_keeps_its_rows_and_a_clinics_copies_follow_them(tmp_path):
    listed = _read_named("fitz-third-v1").drop_duplicates("cluster")
    listed = listed.groupby(["fold", "validates"]).head(4).sort_values("id").reset_index(drop=True)
    atlas = tmp_path / "atlas"
    atlas.mkdir()
    for number, name in enumerate(listed["id"]):
        photograph(min(number, 38)).save(atlas / f"{name}.png")
    labels = np.resize(["benign", "malignant"], 41)
    table = {
        "md5hash": [*listed["id"], "f" * 32],
        "three_partition_label": labels,
        "fitzpatrick": [1] * 40 + [-1],
    }
    pd.DataFrame(table).to_csv(atlas / "table.csv", index=False)
    clinic = export(tmp_path / "clinic", [*range(10), *range(100, 130)])
    for fold in (0, 3):
        whole = ready(clinic, atlas, split="fitz-third-v1", fold=fold)
        own, named = (part.rows["split"].tolist() for part in whole.parts)
        sides = [listed["fold"] == fold, listed["validates"] == fold]
        assert named == np.select(sides, ["test", "validation"], "train").tolist()
        assert own[:10] == named[:10]
        assert left_out(whole.info) == {"unknown group": 1}
        assert any("Identical files in more" in note for note in whole.info.notes) == (named[38] != named[39])


def test_the_synthetic_pictures_are_no_copies_of_one_another():
    assert ready("synthetic").info == ready("synthetic", find_duplicates=False, patient_column="none").info


def test_lesions_join_exports_only_where_no_patient_tells_them_apart(tmp_path):
    first = export(tmp_path / "a", range(20), patient=[f"a{row}" for row in range(20)], lesion_id=range(20))
    named = export(
        tmp_path / "b", range(20, 40), patient=[f"b{row}" for row in range(20)], lesion_id=range(20)
    )
    assert ready(first, named).rows["patient"].nunique() == 40
    rows = ready(first, export(tmp_path / "c", range(40, 60), lesion_id=range(19, -1, -1))).rows
    assert rows["patient"].nunique() == 20
    assert rows["split"][:20].tolist() == rows["split"][20:].tolist()[::-1]
