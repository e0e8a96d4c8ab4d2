from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from fairdisco_hub import FairDisCo
from tests.models.conftest import stock_answers

SHIPPED = Path(__file__).resolve().parents[2] / "model_cards"
CLASSES = ("benign", "malignant", "non-neoplastic")
# Stock timm's answers for the picture below.
PINNED = {
    "fairdisco-dinov2-small": (0.95359, 0.00228, 0.04413),
    "fairdisco-resnet18": (0.09207, 0.00108, 0.90684),
}

pytestmark = pytest.mark.skipif(
    not any(SHIPPED.glob("*/model.safetensors")), reason="the source distribution has no weights"
)


def pinned(name):
    return pytest.approx(dict(zip(CLASSES, PINNED[name], strict=True)), abs=1e-4)


@pytest.fixture
def spot(tmp_path):
    picture = Image.new("RGB", (320, 280), (200, 150, 120))
    ImageDraw.Draw(picture).ellipse((110, 90, 220, 180), fill=(90, 50, 40))
    picture.save(tmp_path / "spot.png")
    return tmp_path


@pytest.mark.parametrize("name", PINNED)
def test_our_loader_gives_the_pinned_answer(spot, name):
    model = FairDisCo.from_pretrained(SHIPPED / name)
    assert model.predict(spot) == [pinned(name)]
    assert model.record.model.weights_digest == model.weights_digest()
    # The ResNet's check passes some pictures that show no skin, so it is not trusted with any.
    assert model.assess(Image.new("RGB", (320, 280)))[0]["unfamiliar"] is (None if "resnet" in name else True)


def test_every_model_is_pinned_and_the_weights_stay_small():
    sizes = {path.parent.name: path.stat().st_size for path in SHIPPED.glob("*/model.safetensors")}
    assert sizes.keys() == PINNED.keys()
    assert max(sizes.values()) < 50e6 and sum(sizes.values()) < 100e6


@pytest.mark.slow
def test_timm_and_transformers_give_the_pinned_answers(spot):
    answers = stock_answers(spot, *(SHIPPED / name for name in PINNED))
    assert answers == [[[pinned(name)], [pinned(name)]] for name in PINNED]
