import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fairdisco_hub import FairDisCo, FairDiscoError, audit
from fairdisco_hub.models import storage
from fairdisco_hub.models.upload import gather_files
from fairdisco_hub.records.audit import Estimate, Misses
from fairdisco_hub.records.operating_point import OPERATING_POINT, OperatingPoint, ValidationSet
from tests.models.conftest import tiny


def detection(missed, false_alarms):
    return Misses(
        **{"positives": 20, "missed": missed, "negatives": 50, "false_alarms": false_alarms},
        sensitivity=Estimate(value=1 - missed / 20),
        specificity=Estimate(value=1 - false_alarms / 50),
    )


@pytest.fixture
def folder(tmp_path, pictures):
    """A model whose threshold two of the four pictures reach."""
    tiny().save_pretrained(tmp_path)
    model, chosen = FairDisCo.from_pretrained(tmp_path), detection(2, 15)
    scores = sorted(answer["malignant"] for answer in model.predict(pictures))
    rows = {"name": "Clinic", "protocol": "in-domain", "digest": "", "attribute": "skin type"}
    point = OperatingPoint(
        **{"weights_digest": model.weights_digest(), "positive": "malignant", "outputs": [1]},
        threshold=(scores[1] + scores[2]) / 2,
        target_sensitivity=0.9,
        at_threshold=chosen,
        most_probable=detection(6, 5),
        chosen_on=[ValidationSet(**rows, scale="fitzpatrick", overall=chosen, groups={"5": chosen})],
    )
    storage.store_operating_point(model, tmp_path, point)
    return tmp_path


def test_predict_follows_it(cli, folder, pictures):
    threshold = FairDisCo.from_pretrained(folder).operating_point.threshold
    answers = json.loads(cli("predict", folder, pictures, "--json", "--device", "cpu").out)
    assert sum(answer["above_threshold"] for answer in answers) == 2
    for answer in answers:
        chances = answer["probabilities"]
        assert answer["above_threshold"] is (chances["malignant"] >= threshold)
        assert (answer["label"] == "malignant") is answer["above_threshold"]
        assert answer["verdict"] == ("flagged" if answer["above_threshold"] else "not flagged")
    assert cli("predict", folder, pictures).out.count("above the threshold for malignant") == 2
    assert "stored one (0.9)" in cli("predict", folder, pictures, "--sensitivity", "0.8").err
    (folder / OPERATING_POINT).unlink()
    plain = cli("predict", folder, pictures, "--json")
    assert json.loads(plain.out)[0]["above_threshold"] is None
    assert "no operating point" in plain.err and "cannot tell whether a picture shows skin" in plain.err


def test_its_table_is_audited_and_a_row_with_no_answer_is_counted_apart(cli, folder, pictures, tmp_path):
    photos = shutil.copytree(pictures, tmp_path / "photos")
    (photos / "00.jpg").write_text("damaged")
    table, truth = tmp_path / "answers.csv", tmp_path / "truth.csv"
    answers = json.loads(cli("predict", folder, photos, "--csv", table, "--json").out)
    below, other_below = (Path(one["image"]).name for one in answers if one["verdict"] == "not flagged")
    labels = {path.name: "malignant" for path in photos.iterdir()} | {other_below: "benign"}
    pd.DataFrame({"image": list(labels), "label": list(labels.values())}).to_csv(truth, index=False)
    found = audit(table, truth=truth).audit
    assert dict(found.cases) == {"positives": 3, "missed": 1, "negatives": 1, "false_alarms": 0}, below
    assert found.threshold == FairDisCo.from_pretrained(folder).operating_point.threshold
    assert "no answer for 1 of 5 rows (1 'malignant')" in " ".join(found.notes)
    assert "left as it is" in cli("predict", folder, photos, "--csv", truth).err


def test_it_is_on_the_card_with_its_cost_and_is_uploaded(folder):
    files = gather_files(FairDisCo.from_pretrained(folder), folder, "a/b", licence="mit", include_hashes=None)
    assert files[OPERATING_POINT] == (folder / OPERATING_POINT).read_bytes()
    for card in (files["README.md"].decode(), (folder / "README.md").read_text()):
        assert "costs 0.200 in specificity there, from 0.900 to 0.700" in card
        assert "| Missed in types 5-6 (the darkest skin) | 2 of 20 (10%) |" in card
        assert "Clinic, validation rows" in card and "new ones may fare worse" in card


def test_it_survives_new_class_names_and_not_new_weights(folder):
    model = FairDisCo.from_pretrained(folder)
    model.label_names = ["mole", "cancer", "rash"]
    model.save_pretrained(folder)
    point = FairDisCo.from_pretrained(folder).operating_point
    assert point.positive == "cancer"
    model.get_classifier().bias.data += 1
    assert model.operating_point is None
    with pytest.raises(FairDiscoError, match="other weights"):
        model.operating_point = point
    model.save_pretrained(folder)
    assert not (folder / OPERATING_POINT).exists()
    assert "Operating point" not in (folder / "README.md").read_text()
