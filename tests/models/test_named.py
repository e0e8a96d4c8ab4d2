"""fairdisco-skin, which comes with the package."""

import json
import logging
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image, ImageDraw

from fairdisco_hub import FairDisCo, FairDiscoError
from fairdisco_hub.images.no_skin import draw_samples
from fairdisco_hub.models import named, storage
from fairdisco_hub.records.operating_point import read_operating_point

NAME, FOLDER = "fairdisco-skin", named.RECOMMENDED_FOLDER
ROOT = Path(__file__).resolve().parents[2]


def test_it_is_small_pinned_and_has_every_level():
    spec = storage.read_spec(FOLDER)
    assert sum(path.stat().st_size for path in FOLDER.rglob("*")) < 20e6
    assert [part.hub_id for part in spec.parts] == [
        "google/siglip2-base-patch16-224",
        "facebook/dinov2-small",
    ]
    assert all(part.revision for part in spec.parts) and spec.whole_frame and spec.members == 5
    point = read_operating_point(FOLDER, spec.lineage.stages[-1].weights_digest)
    assert (point.target_sensitivity, point.confidence, point.folds) == (0.9, 0.95, 5)
    assert [level.sensitivity for level in point.levels if level.melanoma_threshold] == [0.8, 0.9, 0.95]


def test_offline_it_states_its_licence_once_and_says_what_to_fetch(tmp_path, caplog):
    named.state_licence.cache_clear()
    for _ in range(2):
        with caplog.at_level(logging.WARNING), pytest.raises(FairDiscoError) as refusal:
            FairDisCo.from_pretrained(NAME, cache_dir=tmp_path, local_files_only=True)
    for part in storage.read_spec(FOLDER).parts:
        assert f"hf download {part.hub_id} config.json model.safetensors --revision {part.revision}" in str(
            refusal.value
        )
    assert caplog.text.count("non-commercial") == 1 and "1.5 GB" in caplog.text


def test_a_model_of_that_name_in_the_working_folder_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(NAME).mkdir()
    assert storage.locate(NAME) == (FOLDER, None)
    FairDisCo("test_resnet").save_pretrained(NAME)
    assert storage.locate(NAME) == (Path(NAME), None)


def test_the_packages_folder_is_never_written():
    with pytest.raises(FairDiscoError, match="part of the package"):
        storage.check_free(FOLDER)


@pytest.fixture
def spot(tmp_path):
    picture = Image.new("RGB", (320, 280), (200, 150, 120))
    ImageDraw.Draw(picture).ellipse((110, 90, 220, 180), fill=(90, 50, 40))
    picture.save(tmp_path / "photo.jpg")
    return tmp_path / "photo.jpg"


@pytest.mark.slow
def test_every_door_gives_the_same_model(skin, spot, cli):
    (answer,) = json.loads(cli("predict", NAME, spot, "--json").out)
    (expected,) = skin.predict(spot)
    assert answer["probabilities"] == pytest.approx(expected, abs=1e-5)
    cancers = [chance for kind, chance in answer["kinds"].items() if skin.spec.kinds[kind] == "malignant"]
    assert len(cancers) == 5 and sum(cancers) == pytest.approx(expected["malignant"], abs=1e-5)
    model = timm.create_model("fairdisco_skin", pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        chances = model(transform(Image.open(spot))[None]).softmax(dim=1)[0].tolist()
    assert chances == pytest.approx(list(expected.values()), abs=1e-4)


@pytest.mark.slow
def test_a_picture_with_no_skin_gets_no_answer(skin):
    answers = skin.assess(list(draw_samples().values()))
    assert {(answer["verdict"], answer["label"]) for answer in answers} == {("no answer", None)}


@pytest.mark.slow
def test_it_is_saved_whole(skin, tmp_path):
    skin.save_pretrained(tmp_path / "copy")
    copy = FairDisCo.from_pretrained(tmp_path / "copy", cache_dir=tmp_path / "empty", local_files_only=True)
    assert copy.weights_digest() == skin.weights_digest() and copy.operating_point == skin.operating_point


@pytest.mark.slow
def test_the_wheel_carries_it_and_names_its_licence(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = wheel.namelist()
        metadata = wheel.read(next(name for name in names if name.endswith("/METADATA"))).decode()
    for file in (storage.CONFIG, storage.HEADS, storage.ADAPTED):
        assert f"fairdisco_hub/weights/{NAME}/{file}" in names
    assert "License-Expression: Apache-2.0 AND CC-BY-NC-SA-3.0" in metadata
