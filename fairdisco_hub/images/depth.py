"""Pictures of more than 8 bits a sample, as scientific cameras and their software save them."""

import logging
from functools import cache
from typing import BinaryIO

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError

log = logging.getLogger(__name__)

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TOO_LARGE = f"it has over {limits.IMAGE_PIXELS:,} pixels, which is the limit; scale it down"
# Sensors of these depths are saved in wider samples, and the file does not say so.
_USUAL_BITS = (8, 10, 12, 14, 16, 24, 32)
# Filtering leaves floats a little outside their range.
_OVERSHOOT = 0.25
_MODES: dict[int, str] = {
    tifffile.PHOTOMETRIC.MINISBLACK: "L",
    tifffile.PHOTOMETRIC.MINISWHITE: "L",
    tifffile.PHOTOMETRIC.RGB: "RGB",
    tifffile.PHOTOMETRIC.SEPARATED: "CMYK",
}

# Its remarks on odd tags name no file. What stops it is reported as the file's fault.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def check_pixels(width: int, height: int) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise FairDiscoError(TOO_LARGE)


def read_deep_tiff(file: BinaryIO) -> Image.Image | None:
    """Read a TIFF's first page at 8 bits, or None if it has no more than that.

    Pillow opens no float or 32-bit colour, and keeps only the high byte of 16-bit colour.
    """
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise FairDiscoError("it is damaged or cut short (a TIFF with no page)")
        page = tiff.pages.first
        if np.max(page.bitspersample) <= 8:
            return None
        check_pixels(page.imagewidth, page.imagelength)
        if page.photometric not in _MODES or page.imagedepth > 1 or page.samplesperpixel > 5:
            raise FairDiscoError("it is a TIFF that is neither grey, RGB nor CMYK; save it as RGB")
        samples = page.asarray(squeeze=False, maxworkers=1)  # [planes, 1, H, W, interleaved]
        samples = np.moveaxis(samples[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        mode = _MODES[page.photometric]
        # Many writers give the type's own greatest value, which says nothing.
        stated = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
        is_depth = stated & (stated + 1) == 0 and stated.bit_length() < page.bitspersample
        significant = stated.bit_length() if is_depth else 0
        colour = scale_to_eight_bits(samples[..., : len(mode)], page.bitspersample, significant)
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            colour = 255 - colour
        image = Image.frombytes(mode, (page.imagewidth, page.imagelength), colour.tobytes())
        if mode != "CMYK" and page.extrasamples and page.extrasamples[0]:
            image.putalpha(Image.fromarray(scale_to_eight_bits(samples[..., len(mode)], page.bitspersample)))
            if page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA:
                image = Image.frombytes(f"{mode}a", image.size, image.tobytes()).convert(f"{mode}A")
        image.info["icc_profile"] = page.iccprofile
        orientation = page.tags.get("Orientation")
        if orientation:
            image.getexif()[orientation.code] = int(orientation.value)
        return image


def read_deep_png(encoded: bytes, significant_bits: int) -> Image.Image:
    """Read a PNG of 16 bits, of whose colour Pillow keeps only the high byte."""
    samples = np.atleast_3d(imagecodecs.png_decode(encoded))
    channels = 3 if samples.shape[2] >= 3 else 1
    colour = scale_to_eight_bits(samples[..., :channels], significant_bits=significant_bits)
    image = Image.fromarray(colour if channels == 3 else colour[..., 0])
    if samples.shape[2] > channels:
        image.putalpha(Image.fromarray(scale_to_eight_bits(samples[..., channels])))
    return image


def scale_to_eight_bits(
    samples: np.ndarray, declared_bits: int | None = None, significant_bits: int = 0
) -> np.ndarray:
    """Scale to uint8, taking for white the least of the usual levels that no sample exceeds.

    `significant_bits` is the sensor's depth, where the file states it.

    Pillow's own conversion clips at 255, and a division by the type's range turns 12 bits black.
    """
    is_float = samples.dtype.kind == "f"
    if is_float:
        samples = np.nan_to_num(samples.astype(np.float32), nan=0, posinf=0, neginf=0)
    least, most = float(samples.min()), float(samples.max())
    if least < -_OVERSHOOT * most or most >= 2**32:
        _say("whose values have no usual range is stretched from its least value to its greatest")
        return ((samples.astype(np.float32) - least) * (255 / (most - least or 1))).round().astype(np.uint8)
    if is_float:
        whites = (1, *(2**bits - 1 for bits in _USUAL_BITS))
        white = next(white for white in whites if most <= white * (1 + _OVERSHOOT))
        if white > 1:
            _say(f"of floats above 1 is read with {white:,} as white")
        return (samples.clip(0, white) * (255 / white)).round().astype(np.uint8)
    held = declared_bits or 8 * samples.itemsize
    if held % 8:  # Packed, so the depth is the sensor's own.
        bits = held
    elif 8 <= significant_bits <= held:  # Only some writers widen the samples to the type's range.
        bits = significant_bits if most < 2**significant_bits else held
    elif held == 16 and not (samples % 257).any():  # Eight bits were widened, so a dark picture is dark.
        bits = held
    else:
        held -= samples.dtype.kind == "i"
        usual = [bits for bits in _USUAL_BITS if bits < held] + [held]
        bits = next(bits for bits in usual if most < 2**bits)
        if bits < held and most:
            white = 2**bits - 1
            _say(f"of {8 * samples.itemsize} bits that uses only {bits} is read with {white:,} as white")
    return (samples.clip(0, None) >> (bits - 8)).astype(np.uint8)


@cache
def _say(guess: str) -> None:
    """Say a guess once, since a dataset is all of one kind."""
    log.warning("An image %s. If that is wrong, save it with 8 bits.", guess)
