"""How near two pictures are, whatever their size and format: a thumbnail, its point, and its fingerprint.

A thumbnail becomes a point in a space where copies lie within `COPY_DISTANCE` of each other. A fingerprint
is a hash of the point that says how far apart two near points are, and nothing about any others.
Models store fingerprints, so whatever changes one needs a new format of the list of training hashes.
"""

import hashlib
from functools import cache

import numpy as np
from PIL import Image
from scipy.fft import dct, dctn

THUMBNAIL_SHAPE = (16, 16, 3)
COPY_DISTANCE = 1.0
BITS = 256

_SIDE = THUMBNAIL_SHAPE[0]
_FREQUENCIES = 12
_COSINES = dct(np.eye(_SIDE), axis=0, norm="ortho")[:_FREQUENCIES] / np.sqrt(_SIDE)
_LUMA = np.array([0.299, 0.587, 0.114])
# The first four are in levels of 255. Contrast is the standard deviation of the thumbnail's brightness.
_LEAST_CONTRAST = 1.0
_TOLERANCE_AT_NO_CONTRAST = 0.25
_MOST_TOLERANCE = 3.0
_COLOUR_TOLERANCE = 6.0
_TOLERANCE_PER_CONTRAST = 0.09
_STRIPE_WIDTH = 5.0
# Points at `COPY_DISTANCE` differ in 41 bits on average, and unrelated ones in 128.
_MOST_FLIPPED = 42
_MOST_FLIPPED_OF_FIRST_64 = 19
_BATCH = 256
# Of the look's 64 bits. Rescaling flips a few; unrelated pictures differ in about half.
_MOST_FLIPPED_OF_LOOK = 10


def make_thumbnail(image: Image.Image) -> bytes:
    """Scale the whole frame of an RGB image to 16 x 16."""
    # Averaging whole blocks first is several times quicker than filtering every pixel.
    block = max(1, min(image.size) // (2 * _SIDE))
    frame = (0, 0, image.width / block, image.height / block)
    return image.reduce(block).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, frame).tobytes()


def compute_points(thumbnails: np.ndarray) -> np.ndarray:
    """Give each thumbnail's point: its low frequencies and its mean colour, each over what copying changes.

    A blank picture's point is NaN, since nothing in it tells a copy from another blank picture.
    """
    points = np.empty((len(thumbnails), _FREQUENCIES**2 + 2), dtype=np.float32)
    for start in range(0, len(thumbnails), _BATCH):
        pixels = thumbnails[start : start + _BATCH].astype(float)
        frequencies = (_COSINES @ (pixels @ _LUMA) @ _COSINES.T).reshape(len(pixels), -1)[:, 1:]
        contrast = np.linalg.norm(frequencies, axis=1, keepdims=True)
        # The ceiling keeps a frame that pictures share, such as a dermatoscope's, from hiding the rest.
        tolerance = np.minimum(
            _TOLERANCE_AT_NO_CONTRAST + _TOLERANCE_PER_CONTRAST * contrast, _MOST_TOLERANCE
        )
        tolerance[contrast < _LEAST_CONTRAST] = np.nan
        colour = np.full(_SIDE**2, 1 / _SIDE**2) @ pixels.reshape(len(pixels), -1, 3)
        points[start : start + _BATCH] = np.hstack([frequencies / tolerance, colour / _COLOUR_TOLERANCE])
    return points


def take_fingerprints(points: np.ndarray) -> np.ndarray:
    """Hash points that are not blank, to uint8 [n, BITS / 8].

    Each bit says whether the point lies in an odd or an even stripe across one fixed direction (Boufounos and
    Rane, "Secure binary embeddings for privacy preserving nearest neighbors", 2011). Points at distance d
    differ in about 16 d percent of the bits, up to half. The stripe is lost, and with it the picture.
    """
    directions, offsets = _make_stripes(points.shape[1])
    fingerprints = np.empty((len(points), BITS // 8), dtype=np.uint8)
    for start in range(0, len(points), _BATCH):
        stripes = np.floor(points[start : start + _BATCH] @ directions + offsets).astype(np.int32)
        fingerprints[start : start + _BATCH] = np.packbits((stripes & 1).astype(bool), axis=1)
    return fingerprints


@cache
def _make_stripes(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Make the stripes from a hash, because NumPy's generators may change between versions."""
    noise = hashlib.shake_256(b"fairdisco fingerprints").digest((dimensions + 1) * BITS)
    uniform = np.frombuffer(noise, dtype=np.uint8).reshape(-1, BITS) / 256
    return np.where(uniform[1:] < 0.5, -1, 1) / _STRIPE_WIDTH, 2 * uniform[0]


def match_any(fingerprints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Mark the fingerprints that are close to any of `known`. The first 64 bits rule out most pairs."""
    known_words = known.view(np.uint64)
    first_words = known_words[:, 0].copy()
    matched = np.zeros(len(fingerprints), dtype=bool)
    for position, words in enumerate(fingerprints.view(np.uint64)):
        candidates = np.flatnonzero(np.bitwise_count(first_words ^ words[0]) <= _MOST_FLIPPED_OF_FIRST_64)
        flipped = np.bitwise_count(known_words[candidates] ^ words).sum(axis=1)
        matched[position] = (flipped <= _MOST_FLIPPED).any()
    return matched


def hash_look(pixels: np.ndarray) -> str:
    """Hash uint8 [H, W, 3] as format 1 did: by which of 8 x 8 low frequencies lie above their median."""
    grey = Image.fromarray(pixels).convert("L").resize((32, 32), Image.Resampling.BOX)
    # The first row and column hold the lighting, which unrelated photographs share.
    frequencies = dctn(np.asarray(grey, dtype=float))[1:9, 1:9]
    return np.packbits(frequencies > np.median(frequencies)).tobytes().hex()


def looks_agree(one: str, other: str) -> bool:
    return (int(one or "0", 16) ^ int(other or "0", 16)).bit_count() <= _MOST_FLIPPED_OF_LOOK
