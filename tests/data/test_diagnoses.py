import json

import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError, load_dataset
from fairdisco_hub.data.catalog import fitzpatrick17k
from fairdisco_hub.data.catalog.entry import assign_kinds
from fairdisco_hub.data.combine import align_classes, leave_out, prepare_several
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables.diagnoses import KINDS, find_kind
from tests.support import known_datasets as known

MEL, BCC, SCC, AK, OTHER_CANCER, NAEVUS, KERATOSIS, OTHER_BENIGN, NOT_NEOPLASTIC = KINDS
SPELLINGS = {
    MEL: ["mel", "Malignant Melanoma", "melanoma-in-situ", "nodular-melanoma-(nm)", "Lentigo maligna"],
    BCC: ["BCC", "basal-cell carcinoma", "Basal_Cell_Carcinoma", "Carcinoma, basal cell (BCC)"],
    SCC: ["SCCKA", "scc/sccis", "Bowen's disease"],
    AK: ["AKIEC", "ACK", "Actinic keratoses"],
    OTHER_CANCER: ["MAL_OTH"],
    NAEVUS: ["nevus", "melanocytic naevus", "Melanocytic nevi", "NV"],
    KERATOSIS: ["seborrheic keratosis", "Seborrhoeic keratosis", "SK/ISK", "benign keratosis-like lesions"],
    OTHER_BENIGN: ["DF", "BEN_OTH"],
    NOT_NEOPLASTIC: ["INF", "Non neoplastic"],
    None: [
        *(
            "non-melanoma",
            "not melanoma",
            "nonmelanoma",
            "melanoma?",
            "r/o melanoma",
            "BCC or SCC",
            "bcc/scc",
        ),
        *("melanoma vs nevus", "malignant", "benign", "keratosis", "keratosis pilaris", "lentigo", "1", ""),
        *("epidermal nevus", "porokeratosis actinic", "basosquamous carcinoma", "carcinoma"),
    ],
}
# Of the fixture's rows, the even ones are benign and the odd ones malignant.
FINER = ["nevus", "Melanoma", "Wart", "BCC", "wart", "unknown"] * 10
COUNTS = {NAEVUS: 10, MEL: 10, "wart": 20, BCC: 10, "": 10}


def count(data, **options):
    rows = prepare(data, DataOptions(**options)).rows
    return rows["diagnosis"].value_counts().to_dict() if "diagnosis" in rows else None


def save(folder, rows):
    rows.to_csv(folder / "table.csv", index=False)
    return folder


@pytest.mark.parametrize("kind", SPELLINGS)
def test_a_kind_is_named_and_never_guessed(kind):
    assert {text: find_kind(text) for text in SPELLINGS[kind]} == dict.fromkeys(SPELLINGS[kind], kind)


def test_fitzpatrick17ks_conditions_fall_as_its_nine_classes_say():
    chains = {name: above for name, above in fitzpatrick17k.ENTRY.taxonomy.items() if len(above) == 2}
    by_nine = {"malignant melanoma": MEL, "benign melanocyte": NAEVUS}
    by_name = {"squamous cell carcinoma": SCC, "actinic keratosis": AK, "seborrheic keratosis": KERATOSIS}
    by_name |= {name: BCC for name in chains if "basal cell carcinoma" in name}
    rest = {"malignant": OTHER_CANCER, "benign": OTHER_BENIGN, "non-neoplastic": NOT_NEOPLASTIC}
    expected = [
        by_nine.get(nine) or by_name.get(name) or rest[three] for name, (nine, three) in chains.items()
    ]
    found = assign_kinds(pd.Series(list(chains)), pd.Series([three for _, three in chains.values()]))
    assert (len(chains), found.tolist()) == (114, expected)


@pytest.mark.parametrize("header", ["diagnosis", "Histology", "dx"])
def test_a_usual_header_beside_the_label_gives_them_and_changes_no_digest(folder, rows, header):
    before = prepare(folder, DataOptions())
    after = prepare(save(folder, rows.assign(**{header: FINER})), DataOptions())
    assert "diagnosis" not in before.rows and before.info == after.info
    assert after.rows["diagnosis"].value_counts().to_dict() == COUNTS
    assert after.rows["condition"].equals(before.rows["condition"])
    assert count(folder, diagnosis_column="none") is None


def test_any_column_can_be_named(folder, rows):
    assert count(save(folder, rows.assign(befund=FINER))) is None
    assert count(folder, diagnosis_column="befund") == COUNTS
    assert load_dataset(folder, protocol="all", diagnosis_column="befund")["test"]["diagnosis"][1] == MEL
    with pytest.raises(FairDiscoError, match="--diagnosis-column"):
        count(folder, diagnosis_column="absent")


@pytest.mark.parametrize(
    "cells", [["yes", "no"] * 30, [0, 1, 2] * 20, [f"seen by Dr X, {n} days" for n in range(60)]]
)
def test_flags_codes_and_free_text_are_not_taken_for_diagnoses(folder, rows, cells):
    assert count(save(folder, rows.assign(pathology=cells))) is None


def test_labels_count_only_where_they_are_finer_than_the_classes(folder, rows):
    save(folder, rows.assign(label=["nevus", "mel", "wart", "bcc"] * 15))
    class_map = {"nevus": "benign", "wart": "benign", "mel": "malignant", "bcc": "malignant"}
    assert count(folder) is None
    assert count(folder, class_map={"wart": ""}) is None
    assert count(folder, class_map=class_map) == {NAEVUS: 15, MEL: 15, "wart": 15, BCC: 15}
    assert count(folder, class_map=class_map, diagnosis_column="none") is None
    save(folder, rows.assign(label=[0, 1] * 30))
    assert count(folder, class_map={"0": "benign", "1": "malignant"}) is None
    (coarser,) = align_classes([prepare("synthetic:n=60", DataOptions())], ["malignant", "non-malignant"])
    assert "diagnosis" not in coarser.rows


@pytest.mark.parametrize("options", [{}, {"classes": 3}, {"label_column": "image_type"}])
def test_a_known_dataset_has_them_whatever_its_classes(tmp_path, options):
    assert count(known.milk(tmp_path), **options) == {BCC: 20, NAEVUS: 20, MEL: 10, NOT_NEOPLASTIC: 10}


def test_other_names_fall_into_the_rest_of_their_class():
    diseases = ["melanoma-in-situ", "mycosis-fungoides", "lipoma", "tinea-pedis", "actinic-keratosis", ""]
    ddi = {"DDI_ID": range(6), "DDI_file": list("abcdef"), "skin_tone": 12, "disease": diseases}
    ddi["malignant"] = [True, True, False, False, False, True]
    isic = {"image_name": list("abc"), "patient_id": list("abc"), "anatom_site_general_challenge": "torso"}
    isic |= {"diagnosis": ["unknown", "melanoma", "cafe-au-lait macule"]}
    isic |= {"benign_malignant": ["benign", "malignant", "benign"]}
    weights = [str({name: 1}) for name in ("SCC/SCCIS", "Eczema", "Skin cancer", "Rare Thing")]
    scin = {"case_id": range(4), "image_1_path": list("abcd"), "fitzpatrick_skin_type": "FST2"}
    scin["weighted_skin_condition_label"] = weights
    ham = {
        "lesion_id": list("abc"),
        "image_id": list("abc"),
        "dx": ["akiec", "bkl", "vasc"],
        "dx_type": "histo",
    }
    found = [open_source(pd.DataFrame(table), DataOptions()).rows for table in (ddi, isic, scin, ham)]
    assert [rows["diagnosis"].tolist() for rows in found] == [
        [MEL, OTHER_CANCER, OTHER_BENIGN, NOT_NEOPLASTIC, AK, ""],
        ["", MEL, OTHER_BENIGN],
        [SCC, NOT_NEOPLASTIC, "", ""],
        [AK, KERATOSIS, OTHER_BENIGN],
    ]


def test_several_datasets_keep_theirs(folder, tmp_path):
    datas = [folder, known.pad(tmp_path / "pad")]
    whole = prepare_several(datas, DataOptions())
    counts = {"": 60, AK: 8, NAEVUS: 8, KERATOSIS: 8, BCC: 8, MEL: 8}
    assert whole.rows["diagnosis"].value_counts().to_dict() == counts
    assert set(leave_out(whole, whole.rows["diagnosis"] != MEL, "x").rows["diagnosis"]) == {MEL}
    assert "diagnosis" not in prepare_several(datas, DataOptions(diagnosis_column="none")).rows


def test_the_check_counts_them_and_finds_an_uneven_mix(folder, rows, cli):
    cancers = ["melanoma"] * 15 + ["bcc"] * 10 + ["AK"] * 5
    rows["diagnosis"] = [name for cancer in cancers for name in ("mole", cancer)]
    rows["skin_type"] = [2] * 30 + [5] * 30
    summary = json.loads(cli("data", save(folder, rows), "--protocol", "all", "--json").out)
    expected = {MEL: {"2": 15}, BCC: {"5": 10}, AK: {"5": 5}, NAEVUS: {"2": 15, "5": 15}}
    assert list(summary["diagnoses"].items()) == list(expected.items())
    assert summary["test_diagnoses"] == expected
    findings = " ".join(summary["findings"])
    assert "5 of these 30 are actinic keratosis" in findings
    assert "Melanomas are 100% of T2 (15 of 15) against 0% of T5 (0 of 15)." in findings


@pytest.mark.slow
def test_the_real_datasets_have_the_published_counts(shared):
    def read(name, **options):
        return prepare(shared / name, DataOptions(**options)).rows

    fitz = read("fitzpatrick17k")
    melanomas = fitz[fitz["diagnosis"] == MEL]
    assert (len(fitz), len(melanomas), melanomas["group"].count()) == (5711, 393, 373)
    milk = read("milk10k", split="milk10k-v1", classes=3)
    assert (milk["diagnosis"][milk["split"] == "test"] == MEL).sum() == 90
    positives = read("pad-ufes-20", protocol="all", classes=3).query("label == 'malignant'")
    assert (len(positives), (positives["diagnosis"] == AK).sum()) == (298, 109)
