"""The one decoder for training, benchmarking and prediction: any photograph to upright 8-bit sRGB."""

import io
import logging
import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images import depth
from fairdisco_hub.images.colour import CODES, ColourSpace, find_avif_codes, find_colour_space
from fairdisco_hub.images.hashing import make_thumbnail

log = logging.getLogger(__name__)

DECODER_VERSION = 3
"""Part of every cache key. Raise it when a file would decode to other pixels."""

THUMBNAIL_AS_STORED = "thumbnail_as_stored"
"""The key in a decoded image's `info` of its thumbnail before any turn or change of colour, if it had one.

Many programs drop the profile and the EXIF as they save, and their copy then looks like this."""

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".heic", ".heif", ".hif", ".avif"}
)
# Pillow knows many more, some of which start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "BMP", "GIF")
_AVIF_HEADER_BYTES = 2**16
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
# Damaged EXIF and the pixel limit are dealt with here. A filter around each call would not be thread-safe.
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(
    source: str | os.PathLike[str] | bytes | Image.Image, least_side: int | None = None
) -> Image.Image:
    """Give an upright sRGB image, whatever the extension says. An error has the cause without the name.

    With `least_side`, a JPEG file is decoded at a half, a quarter or an eighth, if both sides keep that many.
    """
    try:
        if isinstance(source, Image.Image):
            unread = _find_unread_file(source)
            return _normalise(_open(unread) if unread else source, borrowed=True)
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            image = _open(file)
            if least_side and isinstance(image, JpegImageFile):
                depth.check_pixels(*image.size)
                image.draft(None, (least_side, least_side))
            return _normalise(image, borrowed=False)
    except (FairDiscoError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise FairDiscoError(depth.TOO_LARGE) from error
    except Exception as error:  # Each of Pillow's codecs raises its own kinds.
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({str(error).strip()})"
        raise FairDiscoError(cause) from error


def check_bytes(count: int) -> None:
    if count > limits.IMAGE_BYTES:
        raise FairDiscoError(f"it is over {limits.IMAGE_BYTES // limits.MEBIBYTE} MiB, which is the limit")


def is_plain(path: Path) -> bool:
    """Tell whether Pillow's `convert("RGB")` alone gives what `decode` gives, judging by the header."""
    with suppress(Exception), path.open("rb") as file:
        image = Image.open(file, formats=("JPEG", "PNG", "WEBP"))
        profile = image.info.get("icc_profile")
        chunks = _read_png_header(file) if image.format == "PNG" else {}
        return (
            image.mode in ("RGB", "L")
            and not (chunks and (_is_deep(chunks) or b"cICP" in chunks))
            and not find_colour_space(image)
            and not image.has_transparency_data
            and not (profile and _build_colour_transform(profile, image.mode))
            and ("exif" not in image.info or image.getexif().get(ExifTags.Base.Orientation, 1) == 1)
        )
    return False


def png(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def is_sound_png(path: Path) -> bool:
    """Tell whether a PNG is there, with every checksum right."""
    with suppress(Exception), Image.open(path, formats=("PNG",)) as image:
        image.verify()
        return True
    return False


def walk_visible_files(folder: Path) -> Iterator[tuple[str, str]]:
    """List (folder, name) of each file at any depth, in order, but for hidden ones and macOS's own."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_say_unlisted):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from ((parent, name) for name in sorted(names) if not name.startswith("."))


def _say_unlisted(error: OSError) -> None:
    if isinstance(error, PermissionError):
        log.warning("Skipped the folder %s: %s.", error.filename, error.strerror)


def list_image_files(folder: Path) -> list[Path]:
    """List the files below `folder` that are images by their name or their content. The others are named."""
    images: list[Path] = []
    others: list[Path] = []
    for parent, name in walk_visible_files(folder):
        path = Path(parent, name)
        (images if path.suffix.lower() in IMAGE_SUFFIXES or _starts_as_image(path) else others).append(path)
    if others:
        names = listing((path.relative_to(folder) for path in others), 5)
        log.warning("Skipped what is not an image in %s: %s.", folder, names)
    return images


def _starts_as_image(path: Path) -> bool:
    if not path.is_file():  # Opening a pipe would wait for ever.
        return False
    try:
        with path.open("rb") as file:
            if file.read(4) not in depth.TIFF_STARTS:
                Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        return False
    except Exception:  # It may be an image, and decoding it will say what is wrong.
        return True
    return True


def _open(file: BinaryIO) -> Image.Image:
    check_bytes(file.seek(0, os.SEEK_END))
    file.seek(0)
    start = file.read(512)
    if start.startswith(depth.TIFF_STARTS) and (image := depth.read_deep_tiff(file)):
        return image
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError as error:
        if not start:
            raise FairDiscoError("the file is empty") from error
        if b"<html" in start.lower() or b"<!doctype" in start.lower():
            raise FairDiscoError("it is a web page, as a failed download leaves") from error
        raise FairDiscoError(
            "it is not a JPEG, PNG, WebP, TIFF, HEIC or AVIF image, or its start is damaged"
        ) from error
    if image.format == "AVIF":
        file.seek(0)
        image.info[CODES] = find_avif_codes(file.read(_AVIF_HEADER_BYTES))
    return _complete_png(image, file) if image.format == "PNG" else image


def _find_unread_file(image: Image.Image) -> BinaryIO | None:
    """Give the file of an image that the caller has only opened, where Pillow would misread some kinds."""
    if image.format in ("PNG", "TIFF") and getattr(image, "tile", None) and image.tell() == 0:
        return getattr(image, "fp", None)
    return None


def _complete_png(image: Image.Image, file: BinaryIO) -> Image.Image:
    """Add what Pillow passes over: the low bytes of 16 bits, and the colour codes."""
    chunks = _read_png_header(file)
    if _is_deep(chunks):
        depth.check_pixels(*image.size)
        image.load()  # It finds damage, and EXIF that follows the pixels.
        info = {key: value for key, value in image.info.items() if key != "transparency"}
        file.seek(0)
        image = depth.read_deep_png(file.read(), significant_bits=chunks.get(b"sBIT", b"\0")[0])
        image.info = info
    if len(codes := chunks.get(b"cICP", b"")) == 4:
        image.info[CODES] = (codes[0], codes[1], bool(codes[3]))
        image.info.pop("icc_profile", None)  # In a PNG the codes outrank a profile.
    return image


def _read_png_header(file: BinaryIO) -> dict[bytes, bytes]:
    """Read the chunks before the pixels that tell of their depth and colour."""
    chunks: dict[bytes, bytes] = {}
    position = 8
    while True:
        file.seek(position)
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind in (b"IDAT", b"IEND"):
            return chunks
        if kind in (b"IHDR", b"sBIT", b"cICP") and length:
            chunks[kind] = file.read(length)
        position += length + 12


def _is_deep(chunks: dict[bytes, bytes]) -> bool:
    return chunks[b"IHDR"][8] == 16


def _normalise(image: Image.Image, *, borrowed: bool) -> Image.Image:
    depth.check_pixels(*image.size)
    image.load()
    turn = None
    with suppress(Exception):  # Damaged EXIF says nothing about the pixels.
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    profile = image.info.get("icc_profile")
    to_srgb: ColourSpace | ImageCms.ImageCmsTransform | None = None if profile else find_colour_space(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(depth.scale_to_eight_bits(np.asarray(image)))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    if profile and isinstance(profile, bytes):
        to_srgb = _build_colour_transform(profile, image.mode)
    as_stored = make_thumbnail(image.convert("RGB")) if to_srgb or turn is not None else None
    if to_srgb:
        image = to_srgb.apply(image)
    elif borrowed or image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    upright = image if turn is None else image.transpose(turn)
    # The rest goes, so that decoding the result again changes nothing.
    upright.info = {THUMBNAIL_AS_STORED: as_stored} if as_stored else {}
    return upright


@lru_cache(maxsize=32)
def _build_colour_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Give None for sRGB itself, and for a profile that is damaged or of another mode, as viewers do."""
    try:
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Without its one-pixel cache, a transform can be shared by threads.
        transform = ImageCms.buildTransform(
            embedded, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        # The many sRGB profiles differ by rounding. Leaving such pixels alone agrees with stock loaders.
        levels = np.arange(0, 256, 17, dtype=np.uint8)
        colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(64, 64, 3)
        if np.abs(np.asarray(transform.apply(Image.fromarray(colours)), dtype=int) - colours).max() <= 2:
            return None
    return transform
