"""How a photograph becomes the square that is cached, and that square a network's input."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from PIL import Image

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError

if TYPE_CHECKING:
    from torch import Tensor

Squares = TypeVar("Squares", np.ndarray, "Tensor")

CROP_FRACTION = 0.875
INTERPOLATION = "bilinear"


@dataclass(frozen=True)
class Framing:
    """Scale the short side to `side` and keep a central square, whose centre `size` pixels are the test view.

    That view equals timm's evaluation transform pixel for pixel. The margin is room for augmentation.
    """

    size: int

    @property
    def side(self) -> int:
        return math.floor(self.size / CROP_FRACTION)

    @property
    def margin(self) -> int:
        return self._centre_offset(self.side)

    @property
    def key(self) -> str:
        return f"square-{self.size}-of-{self.side}-{INTERPOLATION}"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.side, self.side, 3

    def _centre_offset(self, length: int) -> int:
        return round((length - self.size) / 2)  # torchvision rounds this way, halves to even.

    def __call__(self, image: Image.Image) -> np.ndarray:
        short = min(image.size)
        width, height = (int(self.side * length / short) for length in image.size)
        if width * height > limits.IMAGE_PIXELS:
            raise FairDiscoError(f"An image of {image.width} by {image.height} is too narrow. Crop it.")
        left, top = (self._centre_offset(length) - self.margin for length in (width, height))
        scaled = image.resize((width, height), Image.Resampling[INTERPOLATION.upper()])
        return np.array(scaled.crop((left, top, left + self.side, top + self.side)))

    def centre(self, squares: Squares) -> Squares:
        """Crop (B, side, side, 3) to the (B, size, size, 3) that a model sees."""
        kept = slice(self.margin, self.margin + self.size)
        return squares[:, kept, kept]

    def test_view(self, squares: "Tensor") -> "Tensor":
        """Crop uint8 (B, side, side, 3) to float (B, 3, size, size) in 0 to 255, channels last in memory."""
        return self.centre(squares).float().permute(0, 3, 1, 2)
