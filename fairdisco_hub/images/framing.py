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
    """This makes a square of `side` pixels, whose centre `size` pixels are the test view.

    That view equals timm's evaluation transform pixel for pixel.
    """

    size: int
    whole: bool = False
    """Whether the whole frame is squeezed into the view. If not, the short side is scaled to `side` and the
    central square is kept, with a margin as room for augmentation."""

    @property
    def fraction(self) -> float:
        """The share of the square's side that the test view takes."""
        return 1.0 if self.whole else CROP_FRACTION

    @property
    def side(self) -> int:
        return math.floor(self.size / self.fraction)

    @property
    def margin(self) -> int:
        return self._centre_offset(self.side)

    @property
    def least_decoded_side(self) -> int | None:
        """How small `predict` may decode a photograph. A crop could move by a pixel, so it takes them all."""
        return 3 * self.size if self.whole else None

    @property
    def key(self) -> str:
        kept = f"whole-{self.size}" if self.whole else f"square-{self.size}-of-{self.side}"
        return f"{kept}-{INTERPOLATION}"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.side, self.side, 3

    def _centre_offset(self, length: int) -> int:
        return round((length - self.size) / 2)  # torchvision rounds this way, halves to even.

    def __call__(self, image: Image.Image) -> np.ndarray:
        resampling = Image.Resampling[INTERPOLATION.upper()]
        if self.whole:
            return np.array(image.resize((self.size, self.size), resampling))
        short = min(image.size)
        width, height = (int(self.side * length / short) for length in image.size)
        if width * height > limits.IMAGE_PIXELS:
            raise FairDiscoError(f"An image of {image.width} by {image.height} is too narrow. Crop it.")
        left, top = (self._centre_offset(length) - self.margin for length in (width, height))
        scaled = image.resize((width, height), resampling)
        return np.array(scaled.crop((left, top, left + self.side, top + self.side)))

    def centre(self, squares: Squares) -> Squares:
        """Crop (B, side, side, 3) to the (B, size, size, 3) that a model sees."""
        kept = slice(self.margin, self.margin + self.size)
        return squares[:, kept, kept]

    def test_view(self, squares: "Tensor") -> "Tensor":
        """Crop uint8 (B, side, side, 3) to float (B, 3, size, size) in 0 to 255, channels last in memory."""
        return self.centre(squares).float().permute(0, 3, 1, 2)
