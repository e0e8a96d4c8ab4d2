import numpy as np
import pytest
from PIL import Image

from fairdisco_hub.images.changes import CHANGES


@pytest.mark.parametrize(
    ("name", "expected"),
    # 128 is 0.2159 of white's light. Times 0.5, 2, 1.25 and 0.8, that is 92, 176, 142 and 115 in sRGB.
    [
        ("darker", (92,) * 3),
        ("brighter", (176,) * 3),
        ("warmer", (142, 128, 115)),
        ("cooler", (115, 128, 142)),
    ],
)
def test_light_is_scaled_as_light(name, expected):
    assert CHANGES[name].apply(Image.new("RGB", (4, 4), (128,) * 3)).getpixel((0, 0)) == expected


def test_the_centre_moves_to_two_thirds():
    picture = Image.new("RGB", (120, 60))
    picture.putpixel((60, 30), (255, 0, 0))
    moved = CHANGES["off-centre"].apply(picture)
    assert moved.size == (90, 45) and moved.getpixel((60, 30)) == (255, 0, 0)


@pytest.mark.parametrize("name", ["blurred", "compressed"])
def test_a_large_photograph_is_harmed_about_as_much_as_a_small_one(name):
    detail = Image.fromarray(np.random.default_rng(0).integers(0, 256, (100, 100, 3), dtype=np.uint8))

    def measure_harm(side):
        picture = detail.resize((side, side))
        before, after = (
            np.array(one.resize((224, 224)), float) for one in (picture, CHANGES[name].apply(picture))
        )
        return np.abs(before - after).mean()

    assert measure_harm(512) > 3 and measure_harm(1536) == pytest.approx(measure_harm(512), rel=0.2)


@pytest.mark.parametrize("name", CHANGES)
def test_the_original_is_left_as_it_was_and_one_pixel_is_enough(name):
    for size in [(1, 1), (600, 2)]:
        picture = Image.new("RGB", size, "tan")
        assert CHANGES[name].apply(picture).mode == "RGB" and picture == Image.new("RGB", size, "tan")
