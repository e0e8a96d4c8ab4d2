import numpy as np
import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import Tiny


def test_the_default_has_the_same_rows_at_any_size_and_darkens_by_skin_type():
    prepared = prepare("synthetic", DataOptions(), Tiny())
    assert prepared.info == prepare("synthetic", DataOptions()).info
    assert (prepared.classes, prepared.groups) == (["benign", "malignant", "non-neoplastic"], [*"123456"])
    assert prepared.info.sizes == {"train": 630, "validation": 90, "test": 180}
    assert prepared.info.synthetic
    brightness = (
        pd.Series(prepared.read(range(900)).mean(axis=(1, 2, 3))).groupby(prepared.rows["group"]).mean()
    )
    assert (np.diff(brightness) < -15).all()


def test_the_link_is_planted_in_training_and_broken_in_the_test_split():
    rows = prepare("synthetic:n=360,link=0.75,test_link=0", DataOptions()).rows
    test, rest = (
        pd.crosstab(part["label"], part["group"])
        for part in (rows[rows["split"] == "test"], rows[rows["split"] != "test"])
    )
    assert (test == 4).all(axis=None)
    assert (rest.max() / rest.sum()).tolist() == pytest.approx([1 / 3 + 2 / 3 * 0.75] * 6, abs=0.03)


def test_the_seed_alone_decides_the_pictures(tmp_path, monkeypatch):
    infos = []
    for cache, seed in enumerate([1, 1, 2]):
        monkeypatch.setenv("FAIRDISCO_CACHE", str(tmp_path / str(cache)))
        infos.append(prepare(f"synthetic:n=36,seed={seed}", DataOptions()).info)
    assert infos[0] == infos[1]
    assert infos[0].test_digest != infos[2].test_digest
    assert infos[2].name == "synthetic:n=36,seed=2"


@pytest.mark.parametrize(
    "text", ["synthetic:size=9", "synthetic:link=2", "synthetic:n=many", "synthetic:n=999999999"]
)
def test_a_bad_variant_names_the_settings(text):
    with pytest.raises(FairDiscoError, match="n, seed, link, test_link and diagnoses"):
        prepare(text, DataOptions())
