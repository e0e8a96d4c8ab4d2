import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairdisco_hub import load_dataset
from fairdisco_hub.data.catalog import SHARED_CLASSES
from fairdisco_hub.data.combine import align_classes, prepare_several
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.settings import DataOptions
from tests.support import known_datasets as known
from tests.support.data_fixtures import Tiny


def together(*datas, **options):
    return prepare_several(datas, DataOptions(**options), Tiny())


@pytest.fixture(scope="module")
def milk(tmp_path_factory):
    return known.milk(tmp_path_factory.mktemp("known") / "milk")


@pytest.fixture(scope="module")
def pad(tmp_path_factory):
    return known.pad(tmp_path_factory.mktemp("known") / "pad")


def test_each_dataset_keeps_its_split_patients_and_scale(milk, pad):
    whole = together(milk, pad, keep_unknown_groups=True)
    assert whole.classes == list(SHARED_CLASSES)
    assert whole.groups == [
        *(f"MILK10k: Tone {n}" for n in range(1, 6)),
        "PAD-UFES-20: T1",
        "PAD-UFES-20: T3",
    ]
    assert (whole.info.licence, whole.info.scale, whole.info.unknown_groups_kept) == (
        "cc-by-nc-4.0",
        "categories",
        8,
    )
    assert (whole.rows["id"].nunique(), whole.rows["patient"].nunique()) == (100, 50)
    for part, data in zip(whole.parts, (milk, pad), strict=True):
        alone = prepare(data, DataOptions(keep_unknown_groups=True), Tiny())
        there = whole.rows.iloc[part.positions]
        assert there["split"].tolist() == alone.rows["split"].tolist()
        assert there["condition"].tolist() == alone.rows["label"].tolist()
        assert set(there["dataset"]) == {alone.info.name}
        assert np.array_equal(whole.read(part.positions), alone.read(range(len(alone.rows))))
        # A model's test on this dataset meets the run's on one board.
        assert align_classes([alone], onto=SHARED_CLASSES)[0].info == part.info
    assert prepare(milk, DataOptions(classes=3)).info == whole.parts[0].info
    assert "Classes with no image (1): non-neoplastic." in whole.parts[1].info.notes


def test_ddi_brings_the_others_to_its_two_classes_and_its_licence_conflicts(milk, tmp_path):
    whole = together(milk, known.ddi(tmp_path / "ddi"))
    assert whole.rows["label"].value_counts().to_dict() == {"malignant": 45, "non-malignant": 45}
    assert set(whole.parts[1].rows["condition"]) == {"melanoma", "wart"}
    assert whole.info.licence is None
    assert "MILK10k is cc-by-nc-4.0, DDI is ddi-research-use" in whole.info.notes[-1]


def test_a_users_classes_meet_only_through_a_map(milk, folder, rows, tmp_path):
    rows["label"] = ["Melanoma", "mole", "blurred"] * 20
    rows.to_csv(folder / "table.csv", index=False)
    for class_map in ({}, {"melanoma": "malignant"}):
        with pytest.raises(FairDiscoError, match=r"do not meet.*mole.*--class-map"):
            together(milk, folder, class_map=class_map)
    (tmp_path / "map.yaml").write_text("MELANOMA: Malignant\nblurred:\nwart: benign\n")
    whole = together(milk, folder, class_map=[tmp_path / "map.yaml", "mole=nevocytic nevus"])
    clinic = whole.parts[1]
    assert clinic.info.class_map == {"blurred": "", "melanoma": "malignant", "mole": "benign"}
    assert clinic.rows["label"].value_counts().to_dict() == {"malignant": 20, "benign": 20}
    assert sum(clinic.info.left_out["class with no counterpart"]["blurred"].values()) == 20
    assert (
        "clinic: Classes are mapped: mole as benign; melanoma as malignant; blurred left out."
        in whole.info.notes
    )
    assert [note[-5:] for note in whole.info.notes if "does not have" in note] == ["wart."]


def test_a_partial_map_on_one_dataset_is_said_and_moves_no_row(folder, rows):
    rows.assign(label=["a", "b", "c"] * 20).to_csv(folder / "table.csv", index=False)
    plain, mapped = together(folder), together(folder, class_map="a=b")
    assert mapped.rows["split"].equals(plain.rows["split"])
    assert mapped.info.notes == ["Classes are mapped: a as b. Not mapped, and kept as they are: c."]
    with pytest.raises(FairDiscoError, match=r"'a', 'b', 'c' of clinic match none of benign.*--class-map"):
        align_classes([plain], onto=SHARED_CLASSES)


def test_column_flags_are_for_the_users_own_table(milk, folder, rows):
    rows.rename(columns={"label": "Befund", "skin_type": "site"}).to_csv(folder / "table.csv", index=False)
    flags = {"label_column": "Befund", "group_column": "site"}
    whole = together(milk, folder, **flags)
    assert [part.info.attribute for part in whole.parts] == ["skin tone", "site"]
    assert whole.groups[-1] == "clinic: 6"
    with pytest.raises(FairDiscoError, match="--patient-column lesion_id fits none of MILK10k, clinic"):
        together(milk, folder, patient_column="lesion_id", **flags)


def test_splits_go_to_the_dataset_that_they_belong_to(milk, pad, tmp_path):
    with pytest.raises(FairDiscoError, match="fitz-third-v1 is for Fitzpatrick17k"):
        together(milk, pad, split="fitz-third-v1")
    first = together(milk, pad, fold=2)
    first.rows[["id", "split"]].to_csv(tmp_path / "split.csv", index=False)
    again = together(milk, pad, split=tmp_path / "split.csv")
    assert (again.info.digest, again.info.split, again.info.fold) == (first.info.digest, "split file", None)


def test_a_dataset_is_given_once(milk):
    with pytest.raises(FairDiscoError, match="given twice"):
        together(milk, milk)


def test_load_dataset_takes_a_list(milk, pad):
    test = load_dataset([milk, pad], protocol="all", keep_unknown_groups=True)["test"]
    assert pd.Series(test["dataset"][:]).value_counts().to_dict() == {"MILK10k": 60, "PAD-UFES-20": 40}
    assert test["group"][:].count(None) == 8


def test_copies_across_datasets_leave_the_training_rows_of_a_given_split(tmp_path, cli):
    def photograph(number):
        coarse = np.random.default_rng(number).integers(0, 256, (8, 8, 3), dtype=np.uint8)
        return Image.fromarray(coarse).resize((96, 96), Image.Resampling.BICUBIC)

    splits = ["train"] * 6 + ["val"] * 2 + ["test"] * 4
    folders = [tmp_path / "north/data", tmp_path / "south/data"]
    for place, folder in enumerate(folders):
        folder.mkdir(parents=True)
        table = {"image": range(12), "label": ["a", "b"] * 6, "skin_type": 1 + place, "split": splits}
        pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
        for number in range(12):
            photograph(100 * place + number).save(folder / f"{number}.png")
    photograph(0).save(folders[1] / "8.png")
    photograph(1).resize((60, 60)).save(folders[1] / "9.png", "JPEG", quality=80)
    photograph(2).save(folders[1] / "2.png")  # In training on both sides.
    result = cli("data", *folders, "--find-duplicates", tmp_path / "pairs.csv", "--exact-only", "--json")
    summary = json.loads(result.out)
    assert summary["datasets"][0]["left_out"] == {
        "patient or duplicate on the test side": {"a": {"1": 1}, "b": {"1": 1}}
    }
    assert summary["datasets"][1]["left_out"] == {}
    assert summary["notes"] == [
        "Patients or photographs that the datasets share, on one side of the split: 1, with 2 images."
    ]
    assert prepare_several(folders, DataOptions()).info.notes == summary["notes"]
    assert summary["duplicates"]["across_splits"] == 0
    pairs = pd.read_csv(tmp_path / "pairs.csv")[["a", "b"]]
    assert ["2-data/2", "data/2"] in pairs.values.tolist()


def test_the_check_reports_classes_that_do_not_meet(milk, folder, rows, cli):
    rows.assign(label=["x", "y"] * 30).to_csv(folder / "table.csv", index=False)
    result = cli("data", milk, folder)
    assert result.code == 0
    assert result.out.index("do not meet") < result.out.index("MILK10k: 60 rows") < result.out.index("Tone 1")
