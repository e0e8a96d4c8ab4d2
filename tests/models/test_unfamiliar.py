import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from fairdisco_hub import FairDisCo, FairDiscoError, load_dataset
from fairdisco_hub.metrics.novelty import Cloud
from fairdisco_hub.training.fitting import fit_familiarity
from tests.support.makers import edit_json

FILE = "fairdisco/familiarity.json"


def test_a_run_flags_a_strange_picture_and_few_of_its_own_kind(run, cli, tmp_path):
    Image.new("RGB", (50, 50), "blue").save(tmp_path / "blue.png")
    assert json.loads(cli("predict", run, tmp_path / "blue.png", "--json").out)[0]["unfamiliar"] is True
    assert "NO ANSWER\tThe picture is unlike" in cli("predict", run, tmp_path / "blue.png").out
    unseen = load_dataset("synthetic:n=200,seed=7", protocol="all")["test"]["image"]
    assert np.mean([one["unfamiliar"] for one in FairDisCo.from_pretrained(run).assess(list(unseen))]) < 0.1
    assert "`unfamiliar`" in (run / "model/README.md").read_text()


def test_a_released_model_cannot_tell():
    model = FairDisCo.from_pretrained(Path(__file__).parents[1] / "released/c007734/run")
    assert model.assess(Image.new("RGB", (50, 50), "blue"))[0]["unfamiliar"] is None


def test_the_check_follows_the_weights(model, tmp_path):
    loaded = FairDisCo.from_pretrained(model)
    loaded.save_pretrained(tmp_path / "again")
    assert (tmp_path / "again" / FILE).read_bytes() == (model / FILE).read_bytes()
    with torch.no_grad():
        next(loaded.parameters()).add_(1)
    loaded.save_pretrained(tmp_path / "again")
    assert loaded.familiarity is None and not (tmp_path / "again" / FILE).exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [({"format": 3}, "Upgrade"), ({"variances": [1.0]}, "variance"), ({"centre": [0.0]}, "as long as")],
)
def test_a_damaged_check_is_named(model, change, said):
    edit_json(model / FILE, **change)
    with pytest.raises(FairDiscoError, match=f"familiarity.json.*{said}"):
        FairDisCo.from_pretrained(model)


@pytest.mark.parametrize(
    ("train", "validation", "held_out"), [(500, 150, 150), (500, 20, 100), (70, 0, 35), (42, 6, None)]
)
def test_training_rows_top_up_a_small_validation_split(train, validation, held_out):
    z = np.random.default_rng(0).normal(size=(train + validation, 16))
    check = fit(z[:train], z[train:], [None] * validation, [0] * validation)
    assert (check and check.held_out) == held_out


def fit(train, held_out, bands, datasets):
    model = SimpleNamespace(weights_digest=lambda: "digest", _probe_familiarity=lambda: None)
    fit_familiarity(model, train, np.zeros(len(train)), held_out, bands, datasets)
    return model.familiarity


def test_the_limit_holds_in_the_most_varied_dataset_or_band_unless_that_has_too_few_rows():
    random = np.random.default_rng(0)

    def photographs(spread, count):
        return 10 + random.normal(scale=spread, size=(count, 16))

    train = np.concatenate([photographs(1, 500), photographs(3, 500)])
    validation, places = np.concatenate([photographs(1, 849), photographs(3, 150)]), np.arange(999)
    varied, alike = places >= 849, places * 0

    def flagged(bands, datasets):
        check = fit(train, validation, bands, datasets)
        cloud = Cloud(*map(np.array, (check.centre, check.axes, check.variances)))
        return (cloud.distances(validation[varied]) > check.limit + 1e-4).sum()

    # The limit is the 980th of 999 distances, or the 148th of 150.
    assert flagged(alike, alike) == flagged(places >= 960, alike) == 19
    assert flagged(varied, alike) == flagged([None] * 999, varied) == 2


def test_a_released_check_is_tried_once_and_one_that_passes_no_skin_is_not_used(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/872c28b/run/model", tmp_path / "model")
    edit_json(folder / FILE, limit=1e9)
    model = FairDisCo.from_pretrained(folder)
    assert model.familiarity.tells_skin is None
    (answer,) = model.assess(Image.new("RGB", (50, 50), "blue"))
    assert answer["unfamiliar"] is None and answer["verdict"] != "no answer"
    model.save_pretrained(folder)
    assert json.loads((folder / FILE).read_text())["tells_skin"] is False
    assert "cannot tell whether a picture shows skin" in (folder / "README.md").read_text()
