from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from fairdisco_hub import FairDisCo
from tests.models.conftest import stock_answers

SHIPPED = Path(__file__).resolve().parents[2] / "model_cards/fairdisco-dinov2-small"
# Stock timm's answer for the picture below.
PINNED = pytest.approx({"benign": 0.88321, "malignant": 0.00825, "non-neoplastic": 0.10854}, abs=1e-4)

pytestmark = pytest.mark.skipif(
    not (SHIPPED / "model.safetensors").exists(), reason="the source distribution has no weights"
)


@pytest.fixture
def spot(tmp_path):
    picture = Image.new("RGB", (320, 280), (200, 150, 120))
    ImageDraw.Draw(picture).ellipse((110, 90, 220, 180), fill=(90, 50, 40))
    picture.save(tmp_path / "spot.png")
    return tmp_path


def test_our_loader_gives_the_pinned_answer(spot):
    model = FairDisCo.from_pretrained(SHIPPED)
    assert model.predict(spot) == [PINNED]
    assert model.record.model.weights_digest == model.weights_digest()
    assert (SHIPPED / "model.safetensors").stat().st_size < 50e6


@pytest.mark.slow
def test_timm_and_transformers_give_the_pinned_answer(spot):
    assert stock_answers(spot, SHIPPED) == [[[PINNED], [PINNED]]]
