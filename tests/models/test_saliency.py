import copy
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

from fairdisco_hub import FairDisCo, FairDiscoError
from fairdisco_hub.models.saliency import choose_explained_class
from tests.models.conftest import tiny

SIZE, SIDE, CUE = 64, 73, 16
BACKBONES = {"convolutional": ("test_resnet", {}), "transformer": ("test_vit", {"depth": 2})}


def planted(count, seed):
    """Noise, with a red square in one corner of every other picture. Returns them with their corners."""
    random = np.random.default_rng(seed)
    pictures = random.integers(60, 160, (count, SIDE, SIDE, 3), dtype=np.uint8)
    corners = random.integers(0, 2, (count, 2))
    for picture, (top, left) in zip(pictures[1::2], 12 + 32 * corners[1::2], strict=True):
        picture[top : top + CUE, left : left + CUE] = (255, 0, 0)
    return pictures, corners


@pytest.fixture(scope="module", params=BACKBONES)
def trained(request):
    backbone, options = BACKBONES[request.param]
    torch.manual_seed(0)
    model = FairDisCo(backbone, label_names=["plain", "cue"], image_size=SIZE, **options)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for step in range(60):
        pixels = model.normalise(model.framing.test_view(torch.from_numpy(planted(16, step)[0])))
        functional.cross_entropy(model(pixels), torch.arange(16) % 2).backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval()


def test_the_map_finds_a_planted_cue_and_needs_the_trained_weights(trained):
    pictures, corners = (part[1::2] for part in planted(40, seed=1000))
    assert min(one["cue"] for one in trained.predict(pictures)) > 0.5
    maps = trained.explain(pictures, label="cue")
    assert maps.shape == (20, SIZE, SIZE) and maps.min() >= 0 and maps.max() == 1
    quarters = maps.reshape(20, 2, 32, 2, 32).sum(axis=(2, 4)).reshape(20, 4)
    assert (quarters.argmax(axis=1) == corners @ [2, 1]).mean() >= 0.9
    np.testing.assert_allclose(trained.explain(pictures), maps, atol=1e-5)

    torch.manual_seed(1)
    fresh = copy.deepcopy(trained)
    for tensor in fresh.parameters():
        torch.nn.init.normal_(tensor, std=0.1)
    other = fresh.explain(pictures, label="cue")
    assert np.abs(other - maps).mean() > 0.5 * maps.mean()


@pytest.mark.parametrize(
    "options",
    [
        {"backbone": "test_convnext"},
        {"backbone": "test_vit", "global_pool": "avg"},
        {"backbone": "test_vit", "neck_width": 8},
        {"heads": ["group_input"]},
    ],
    ids=str,
)
def test_other_forms_are_explained_and_left_as_they_were(pictures, options):
    model = tiny(**options).requires_grad_(False).train()
    maps = model.explain(pictures, skin_type="3")
    assert maps.shape == (4, 48, 48) and np.isfinite(maps).all()
    assert model.training and not any(one.requires_grad or one.grad is not None for one in model.parameters())


def test_an_unknown_class_is_refused(pictures):
    with pytest.raises(FairDiscoError, match="malignant"):
        tiny().explain(pictures, label="malign")


def test_photographs_of_one_name_get_a_map_each(run, cli, tmp_path):
    for name, colour in {"a/x.jpg": "tan", "b/X.png": "brown"}.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        Image.new("RGB", (60, 40), colour).save(tmp_path / "in" / name)
    results = json.loads(cli("predict", run, tmp_path / "in", "--saliency", tmp_path / "maps", "--json").out)
    assert [one["saliency"] for one in results] == [
        str(tmp_path / "maps" / name) for name in ("x.saliency.png", "X-2.saliency.png")
    ]
    plain = json.loads(cli("predict", run, tmp_path / "in", "--json").out)
    assert [one["probabilities"] for one in results] == [one["probabilities"] for one in plain]
    assert all(Image.open(one["saliency"]).format == "PNG" for one in results)


def test_a_flagged_photograph_is_explained_for_the_flagged_class():
    answer = {"label": "benign", "probabilities": {"benign": 0.7, "bcc": 0.1, "melanoma": 0.2}}
    point = SimpleNamespace(outputs=[1, 2])
    assert choose_explained_class(answer | {"above_threshold": True}, point) == "melanoma"
    assert choose_explained_class(answer | {"above_threshold": False}, point) == "benign"
