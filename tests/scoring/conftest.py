from functools import partial

import pytest
from PIL import Image

import fairdisco_hub
from fairdisco_hub import train_model
from tests.support.makers import photo_folder

run_benchmark = partial(fairdisco_hub.run_benchmark, precision="fp32")
"""For tests that compare probabilities, whatever precision is fastest on the hardware."""


@pytest.fixture(scope="package")
def photos(tmp_path_factory):
    folder = photo_folder(tmp_path_factory.mktemp("photos") / "clinic", seed=0)
    with Image.open(folder / "0.jpg") as square:
        square.resize((130, 70)).save(folder / "0.jpg")
    return folder


@pytest.fixture(scope="package")
def frozen_run(tmp_path_factory):
    """A head on a frozen backbone, trained on fold 2 of 150 pictures. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("frozen")
    data = photo_folder(folder / "own", seed=2, count=150, size=40)
    backbone = {"backbone": "test_vit", "pretrained": False, "image_size": 32, "trainable_blocks": 0}
    train_model(data, folder / "run", method="base", epochs=1, fold=2, name="head", **backbone)
    return folder / "run", data
