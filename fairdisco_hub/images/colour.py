"""Colour spaces that a file names by number and not by a profile: HEIF's and AVIF's nclx, and PNG's chunks.

The numbers are those of ITU-T H.273.
"""

import re
from typing import NamedTuple

import numpy as np
from PIL import Image

from fairdisco_hub.errors import FairDiscoError

CODES = "cicp"
"""The key in an image's `info` of its primaries, its transfer curve, and whether it uses the full range."""

_D65 = (0.3127, 0.3290)
_C = (0.310, 0.316)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SRGB = (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060)
_SMPTE_170 = (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)
# x and y of white, red, green and blue. Codes 0 and 2 say nothing.
_PRIMARIES: dict[int, tuple[float, ...]] = {
    **dict.fromkeys((0, 1, 2), _SRGB),
    4: (*_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: _SMPTE_170,
    7: _SMPTE_170,
    8: (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
# A name, or a power. Television's curves describe the camera, and a screen shows them much as it does sRGB.
_CURVES: dict[int, str | float] = {
    **dict.fromkeys((0, 1, 2, 6, 7, 11, 12, 13, 14, 15), "sRGB"),
    4: 2.2,
    5: 2.8,
    8: 1.0,
    16: "PQ",
    18: "HLG",
}
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# ITU-R BT.2408: in a picture of high dynamic range, white paper has this many candelas a square metre.
_PAPER_WHITE = 203
_HLG_PEAK = 1000
_LUMINANCE_2020 = np.array([0.2627, 0.6780, 0.0593], dtype=np.float32)
_STRIP_ROWS = 64
_AVIF_CODES = re.compile(rb"\0\0\0\x13colrnclx\0(.)\0(.)", re.DOTALL)


class ColourSpace(NamedTuple):
    primaries: tuple[float, ...]
    curve: str | float
    full_range: bool = True

    def apply(self, image: Image.Image) -> Image.Image:
        """Convert to sRGB, clipping what lies outside it."""
        levels = np.arange(256) / 255 if self.full_range else ((np.arange(256) - 16) / 219).clip(0, 1)
        to_light = _linearise(levels, self.curve).astype(np.float32)
        matrix = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(self.primaries)).T.astype(np.float32)
        pixels = np.array(image.convert("RGB"))
        for top in range(0, len(pixels), _STRIP_ROWS):
            light = to_light[pixels[top : top + _STRIP_ROWS]]
            if self.curve == "HLG":
                light *= (light @ _LUMINANCE_2020)[..., None] ** 0.2 * (_HLG_PEAK / _PAPER_WHITE)
            light = (light @ matrix).clip(0, 1)
            encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
            pixels[top : top + _STRIP_ROWS] = (255 * encoded).round()
        return Image.fromarray(pixels)


def find_avif_codes(start: bytes) -> tuple[int, int, bool] | None:
    """Read the first nclx box, which Pillow does not report. The codec has dealt with the range."""
    match = _AVIF_CODES.search(start.partition(b"mdat")[0])
    return (ord(match[1]), ord(match[2]), True) if match else None


def find_colour_space(image: Image.Image) -> ColourSpace | None:
    """Give the space that an image's `info` names, or None if that is sRGB or there is none."""
    info = image.info
    if nclx := info.get("nclx_profile"):
        space = _look_up(nclx["color_primaries"], nclx["transfer_characteristics"], True)
    elif codes := info.get(CODES):
        space = _look_up(*codes)
    elif "srgb" in info:
        return None
    else:
        # Programs write sRGB into a PNG as a gamma of 1 / 2.2, and round its primaries.
        power, primaries = 1 / (info.get("gamma") or 1 / 2.2), info.get("chromaticity", ())
        is_other = (
            len(primaries) == 8 and min(primaries) > 0 and not np.allclose(primaries, _SRGB, atol=0.005)
        )
        space = ColourSpace(primaries if is_other else _SRGB, "sRGB" if abs(power - 2.2) < 0.05 else power)
    return None if space == ColourSpace(_SRGB, "sRGB") else space


def _look_up(primaries: int, curve: int, full_range: bool) -> ColourSpace:
    if primaries not in _PRIMARIES or curve not in _CURVES:
        raise FairDiscoError(
            f"its colour space (primaries {primaries}, transfer {curve}) cannot be converted; save it as sRGB"
        )
    return ColourSpace(_PRIMARIES[primaries], _CURVES[curve], full_range)


def _linearise(levels: np.ndarray, curve: str | float) -> np.ndarray:
    if curve == "sRGB":
        return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    if curve == "PQ":
        root = levels ** (1 / 78.84375)
        share = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        return share * 10_000 / _PAPER_WHITE
    if curve == "HLG":
        bright = (np.exp((levels - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(levels <= 0.5, levels**2 / 3, bright)
    return levels ** float(curve)


def _to_xyz(primaries: tuple[float, ...]) -> np.ndarray:
    """Give the matrix from linear RGB to XYZ, with the space's white adapted to D65."""
    x, y = np.reshape([*_D65, *primaries], (5, 2)).T
    xyz = np.array([x / y, np.ones(5), (1 - x - y) / y])
    daylight, white, colours = xyz[:, 0], xyz[:, 1], xyz[:, 2:]
    gains = np.diag((_BRADFORD @ daylight) / (_BRADFORD @ white))
    return np.linalg.solve(_BRADFORD, gains @ _BRADFORD) @ (colours * np.linalg.solve(colours, white))
