"""Ways in which a photograph of the same skin might have come out otherwise."""

import io
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

_COMPRESSED_SIDE = 512


class Change(NamedTuple):
    description: str
    """It is stored with results and names cached features, so it must differ whenever the pixels would."""
    apply: Callable[[Image.Image], Image.Image]


def scale_light(gains: tuple[float, float, float], image: Image.Image) -> Image.Image:
    """Multiply red, green and blue as a lamp would: in linear light, and not in sRGB's values."""
    levels = np.arange(256) / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    lit = np.outer(gains, linear).clip(max=1)
    encoded = np.where(lit <= 0.0031308, 12.92 * lit, 1.055 * lit ** (1 / 2.4) - 0.055)
    return image.point(np.rint(255 * encoded).astype(int).ravel().tolist())


def blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(min(image.size) / 100))


def compress(image: Image.Image) -> Image.Image:
    """Shrink it first, since the blocks of a large JPEG vanish when a model scales it down."""
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((_COMPRESSED_SIDE, _COMPRESSED_SIDE))
    small.save(file, "JPEG", quality=20)
    return Image.open(file).convert("RGB")


def move_off_centre(image: Image.Image) -> Image.Image:
    return image.crop((0, 0, image.width - image.width // 4, image.height - image.height // 4))


CHANGES = {
    "darker": Change("half the light", partial(scale_light, (0.5, 0.5, 0.5))),
    "brighter": Change("twice the light", partial(scale_light, (2, 2, 2))),
    "warmer": Change("25% more red light and 20% less blue", partial(scale_light, (1.25, 1, 0.8))),
    "cooler": Change("25% more blue light and 20% less red", partial(scale_light, (0.8, 1, 1.25))),
    "blurred": Change("a Gaussian of 1% of the short side", blur),
    "compressed": Change(f"JPEG quality 20, at {_COMPRESSED_SIDE} pixels at most", compress),
    "off-centre": Change("a quarter cut from the right and from the bottom", move_off_centre),
}
