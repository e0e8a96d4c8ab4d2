"""Sample pictures that show no skin, which a check for unfamiliar pictures must refuse."""

import numpy as np
from PIL import Image, ImageDraw

_WORDS = "the of and to in is that for it as with was on be by at this have from or one had not but what"


def draw_samples() -> dict[str, Image.Image]:
    """Give scikit-learn's two photographs, and three drawings."""
    from sklearn.datasets import load_sample_images  # Slow to import, and needed once for a model.

    building, flower = map(Image.fromarray, load_sample_images().images)
    return {
        "a building": building,
        "a flower": flower,
        "a letter": _draw_letter(),
        "a screenshot": _draw_screenshot(),
        "a chart": _draw_chart(),
    }


def _write_lines(draw: ImageDraw.ImageDraw, left: int, tops: range, words: int) -> None:
    random = np.random.default_rng(0)
    for top in tops:
        draw.text((left, top), " ".join(random.choice(_WORDS.split(), words)), fill="black")


def _draw_letter() -> Image.Image:
    page = Image.new("RGB", (300, 400), (240, 232, 220))
    _write_lines(ImageDraw.Draw(page), 24, range(30, 370, 14), 14)
    return page


def _draw_screenshot() -> Image.Image:
    screen = Image.new("RGB", (480, 320), "white")
    draw = ImageDraw.Draw(screen)
    draw.rectangle((0, 0, 480, 30), fill="steelblue")
    draw.rectangle((0, 30, 110, 320), fill="gainsboro")
    draw.rounded_rectangle((370, 270, 460, 300), 6, fill="seagreen")
    _write_lines(draw, 10, range(45, 200, 24), 3)
    _write_lines(draw, 130, range(50, 250, 18), 16)
    return screen


def _draw_chart() -> Image.Image:
    chart = Image.new("RGB", (400, 300), "white")
    draw = ImageDraw.Draw(chart)
    draw.line([(40, 20), (40, 270), (380, 270)], fill="black", width=2)
    for place, height in enumerate((150, 50, 220, 100)):
        draw.rectangle((60 + 80 * place, 269 - height, 120 + 80 * place, 269), fill="darkorange")
    return chart
