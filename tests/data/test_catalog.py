import ast
import shutil

import pandas as pd
import pytest

from fairdisco_hub.data.catalog import CATALOG, SHARED_CLASSES, list_known_classes
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.data.splits import split_rows
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables import label_key
from tests.support import known_datasets as known


def ready(data, **options):
    return prepare(data, DataOptions(**options))


def cells(rows):
    return rows.fillna({"group": "unknown"}).value_counts(["label", "group"]).to_dict()


def dropped(info, reason):
    return sum(sum(groups.values()) for groups in info.left_out[reason].values())


@pytest.mark.parametrize("entry", CATALOG, ids=lambda entry: entry.file)
def test_every_entry_is_credited_and_agrees_with_the_others(entry):
    assert entry.about.licence and entry.about.credit and entry.about.url.startswith("https://")
    for name, above in entry.taxonomy.items():
        assert above[-1] in SHARED_CLASSES
        assert list_known_classes()[label_key(name)][-2] == above[-1]


def test_milk10k_is_joined_by_lesion_and_keeps_its_own_scale(tmp_path):
    folder = known.milk(tmp_path / "any name")
    own, three = ready(folder), ready(folder, classes=3)
    assert own.rows["label"].value_counts().to_dict() == {"bcc": 20, "nv": 20, "mel": 10, "inf": 10}
    assert own.rows.set_index("id")["label"][["ISIC_0", "ISIC_59"]].tolist() == ["bcc", "inf"]
    assert (own.info.name, own.info.scale, own.info.attribute) == ("MILK10k", "milk10k", "skin tone")
    assert own.rows.groupby("patient")["split"].agg(["size", "nunique"]).values.tolist() == [[2, 1]] * 30
    assert own.table["isic_id"].tolist() == own.rows["id"].tolist()
    assert three.info.class_map == {
        "bcc": "malignant",
        "mel": "malignant",
        "nv": "benign",
        "inf": "non-neoplastic",
    }
    assert three.rows["split"].equals(own.rows["split"]) and three.rows["condition"].equals(own.rows["label"])
    assert ready(folder / "MILK10k_Training_GroundTruth.csv").info == own.info
    with pytest.raises(FairDiscoError, match="another scale"):
        ready(folder, protocol="out-domain-a")


def test_a_faulty_or_absent_ground_truth_is_named(tmp_path):
    folder = known.milk(tmp_path / "milk")
    path = folder / "MILK10k_Training_GroundTruth.csv"
    truth = pd.read_csv(path)
    for table, message in ((truth.assign(DF=1), "a 1 under one class"), (truth[1:], "'IL_29' has no row in")):
        table.to_csv(path, index=False)
        with pytest.raises(FairDiscoError, match=message):
            ready(folder)
    path.unlink()
    with pytest.raises(FairDiscoError, match="also needs MILK10k_Training_GroundTruth"):
        ready(folder)


def test_pad_ufes_20_in_its_zips_links_a_lesion_only_within_its_patient(tmp_path):
    folder = known.pad(tmp_path / "pad")
    shutil.make_archive(tmp_path / "zipped/images/imgs_part_1", "zip", folder / "images")
    shutil.copy(folder / "metadata.csv", tmp_path / "zipped")
    prepared = ready(known.count_as_published(tmp_path / "zipped"))
    assert (prepared.info.name, prepared.info.unknown_groups_kept) == ("PAD-UFES-20", 8)
    assert prepared.rows["patient"].value_counts().tolist() == [2] * 20


def test_scin_takes_the_top_condition_and_counts_the_rest(tmp_path):
    weights = ["{'Eczema': 0.3, 'SK/ISK': 0.7}", "{'Tinea': 0.5, 'Acne': 0.5}", "{}", "{'Rare Thing': 1.0}"]
    weights += ["{'Eczema': 1.0}"] * 2
    ids = [f"-900000000000000000{n}" for n in range(6)]
    cases = {
        "case_id": ids,
        "fitzpatrick_skin_type": ["FST2", "FST1", "FST1", "FST6", "NONE_IDENTIFIED", "FST2"],
        "image_1_path": [f"dataset/images/-{n}.png" for n in range(6)],
        "image_2_path": ["dataset/images/6.png", "dataset/images/7.png", "", "", "", "dataset/images/6.png"],
    }
    labels = {
        "case_id": ids,
        "weighted_skin_condition_label": weights,
        "monk_skin_tone_label_us": [1, 2, 3] * 2,
    }
    tables = {"scin_cases.csv": cases, "scin_labels.csv": labels}
    folder = known.write(tmp_path / "scin", tables, [*(f"-{n}" for n in range(6)), 6, 7])
    own = ready(folder, protocol="all", keep_unknown_groups=False)
    assert cells(own.rows) == {("sk/isk", "2"): 2, ("rare thing", "6"): 1, ("eczema", "2"): 1}
    assert {reason: dropped(own.info, reason) for reason in own.info.left_out} == {
        **{"tied conditions": 2, "no condition": 1, "unknown group": 1, "image of an earlier case": 1}
    }
    assert own.rows["patient"].value_counts().tolist() == [3, 1]  # The first and last case share an image.
    assert "self-reported" in " ".join(own.info.notes)
    monk = ready(folder, protocol="all", group_column="monk_skin_tone_label_us", classes=3)
    assert cells(monk.rows) == {("benign", "1"): 2, ("non-neoplastic", "2"): 1, ("non-neoplastic", "3"): 1}
    assert (monk.info.scale, dropped(monk.info, "class with no counterpart")) == ("monk", 1)
    assert "self-reported" not in " ".join(monk.info.notes)


IDS = [f"ISIC_{n}" for n in range(20)]
LESIONS = [f"L{n // 2}" if n < 16 else "" for n in range(20)]
TRUTH = ["MEL", "MEL", "NV", "NV"] * 5
FACTS = {"lesion_id": LESIONS, "sex": ["female"] * 10 + ["male"] * 10}
COMMON = ["MEL", "NV", "BCC", "BKL", "DF", "VASC"]
CHALLENGES = [
    (
        "ISIC 2019",
        {
            "truth.csv": {"image": IDS, **known.one_hot(TRUTH, [*COMMON, "AK", "SCC", "UNK"])},
            "facts.csv": pd.DataFrame({"image": IDS, "age_approx": 50, **FACTS})[::-1],
        },
    ),
    (
        "ISIC 2020",
        {
            "train.csv": {
                **{"image_name": IDS, "patient_id": LESIONS, "sex": FACTS["sex"], "diagnosis": "unknown"},
                "benign_malignant": ["malignant", "malignant", "benign", "benign"] * 5,
                "anatom_site_general_challenge": "torso",
            },
            "test.csv": {"image_name": ["ISIC_99"], "patient_id": ["P"]},
        },
    ),
    ("HAM10000", {"HAM10000_metadata": {"image_id": IDS, "dx": TRUTH, "dx_type": "histo", **FACTS}}),
    (
        "HAM10000",
        {
            "truth.csv": {"image": IDS, **known.one_hot(TRUTH, [*COMMON, "AKIEC"])},
            "groupings.csv": {"image": IDS, "diagnosis_confirm_type": "histo", **FACTS},
        },
    ),
]


@pytest.mark.parametrize(("name", "tables"), CHALLENGES)
def test_an_isic_challenge_offers_its_columns_and_links_its_lesions(tmp_path, name, tables):
    folder = known.write(tmp_path / "isic", tables, IDS)
    with pytest.raises(FairDiscoError, match=f"{name} has no skin types.*could serve: .*sex.*--keep-unknown"):
        ready(folder, keep_unknown_groups=False)
    prepared = ready(folder, group_column="sex", classes=3)
    assert cells(prepared.rows) == {
        **{
            ("malignant", "female"): 6,
            ("benign", "female"): 4,
            ("malignant", "male"): 4,
            ("benign", "male"): 6,
        }
    }
    linked = prepared.rows[prepared.rows["patient"] != ""].groupby("patient")["split"]
    assert linked.agg(["size", "nunique"]).values.tolist() == [[2, 1]] * 8
    assert ready(folder).info.unknown_groups_kept == 20


def test_an_isic_challenge_is_not_split_without_its_table_of_lesions(tmp_path):
    folder = known.write(tmp_path / "isic", {"truth.csv": CHALLENGES[0][1]["truth.csv"]}, IDS)
    with pytest.raises(FairDiscoError, match=r"Metadata.csv is not beside.*--patient-column none"):
        ready(folder)
    assert len(ready(folder, patient_column="none").rows) == 20


@pytest.mark.slow
def test_the_real_milk10k_and_its_named_split(shared):
    folder = shared / "milk10k"
    truth = pd.read_csv(folder / "MILK10k_Training_GroundTruth.csv", index_col="lesion_id").idxmax(axis=1)
    table = pd.read_csv(folder / "MILK10k_Training_Metadata.csv", dtype=str).query(
        "image_type != 'dermoscopic'"
    )
    table = table.assign(label=table["lesion_id"].map(truth).str.lower(), group=table["skin_tone_class"])
    named = ready(folder, split="milk10k-v1")
    assert cells(named.rows) == cells(table)
    assert not named.info.partial and len(named.info.notes) == 1
    source = open_source(folder, DataOptions())
    for fold in range(5):
        plain, fixed = (
            split_rows(source, DataOptions(fold=fold, split=split)).rows.set_index("id")["split"][
                table["isic_id"]
            ]
            for split in (None, "milk10k-v1")
        )
        assert plain.equals(fixed)


@pytest.mark.slow
def test_the_real_pad_ufes_20(shared):
    table = pd.read_csv(shared / "pad-ufes-20/metadata.csv")
    here = {f"{path.stem}.png" for path in (shared / "pad-ufes-20/images").iterdir()}
    table = table[table["img_id"].isin(here)]
    table = table.assign(
        label=table["diagnostic"].str.lower(), group=table["fitspatrick"].astype("string").str[0]
    )
    prepared = ready(shared / "pad-ufes-20", protocol="all", keep_unknown_groups=True)
    assert cells(prepared.rows) == cells(table)
    assert prepared.rows["patient"].nunique() == table["patient_id"].nunique()


@pytest.mark.slow
def test_the_real_rows_of_scin(shared, tmp_path):
    folder = shared / "reference/tables/scin"
    table = pd.read_csv(folder / "scin_cases.csv").merge(pd.read_csv(folder / "scin_labels.csv"))
    weights = pd.DataFrame(table["weighted_skin_condition_label"].map(ast.literal_eval).tolist())
    tops = weights.eq(weights.max(axis=1), axis=0)
    table = table.assign(label=tops.idxmax(axis=1).str.lower(), tops=tops.sum(axis=1))
    table["group"] = table["fitzpatrick_skin_type"].str.extract(r"FST(\d)")[0]
    shots = table.melt(["label", "group", "tops"], [f"image_{n}_path" for n in (1, 2, 3)], ignore_index=False)
    shots = shots.dropna(subset="value").sort_index(kind="stable").drop_duplicates("value")
    images = known.write(tmp_path / "stand-ins", {}, shots["value"].str.extract(r"(-?\d+)")[0])
    prepared = ready(folder, images=images, keep_unknown_groups=True)
    assert cells(prepared.rows) == cells(shots[shots["tops"] == 1])
    assert dropped(prepared.info, "tied conditions") == (shots["tops"] > 1).sum()
    assert dropped(prepared.info, "no condition") == (shots["tops"] == 0).sum()
    assert prepared.rows.groupby(prepared.table["case_id"])["split"].nunique().max() == 1


@pytest.mark.slow
def test_the_real_rows_of_isic_2019(shared, tmp_path):
    folder = shared / "reference/tables/isic-2019"
    truth = pd.read_csv(folder / "ISIC_2019_Training_GroundTruth.csv", index_col="image").idxmax(axis=1)
    table = pd.read_csv(folder / "ISIC_2019_Training_Metadata.csv", index_col="image")
    images = known.write(tmp_path / "stand-ins", {}, truth.index)
    prepared = ready(folder, images=images, group_column="gender", keep_unknown_groups=True)
    assert cells(prepared.rows) == cells(table.assign(label=truth.str.lower(), group=table["gender"]))
