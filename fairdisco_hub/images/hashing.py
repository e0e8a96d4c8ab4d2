"""A picture's look: the perceptual hash that lists of training hashes hold in format 1."""

import numpy as np
from PIL import Image
from scipy.fft import dctn

# Of the look's 64 bits. Rescaling flips a few; unrelated pictures differ in about half.
MOST_FLIPPED_BITS = 10


def look_of(pixels: np.ndarray) -> str:
    """A perceptual hash of uint8 [H, W, 3]: which of 8 x 8 low frequencies lie above their median."""
    grey = Image.fromarray(pixels).convert("L").resize((32, 32), Image.Resampling.BOX)
    # The first row and column hold the lighting, which unrelated photographs share.
    frequencies = dctn(np.asarray(grey, dtype=float))[1:9, 1:9]
    return np.packbits(frequencies > np.median(frequencies)).tobytes().hex()


def alike(one: str, other: str) -> bool:
    return (int(one or "0", 16) ^ int(other or "0", 16)).bit_count() <= MOST_FLIPPED_BITS
