"""What a user asks a model about: files, folders, PIL images and arrays, framed a batch at a time."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairdisco_hub.background import in_batches, read_ahead
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.decoding import decode, list_image_files
from fairdisco_hub.images.framing import Framing

log = logging.getLogger(__name__)

Pictures = Any
"""A path, a PIL image, an array or a tensor, or several of these."""
DECODING_THREADS = 4  # Each may hold a photograph at full size.


@dataclass
class Picture:
    source: Path | Image.Image
    named: bool
    """Given directly, as against found in a folder."""
    error: FairDiscoError | None = None

    def check(self) -> None:
        """Refuse an unreadable picture that was named directly. One in a folder is passed over."""
        if self.error and self.named:
            name = self.source if isinstance(self.source, Path) else "An image"
            raise FairDiscoError(f"{name} cannot be read: {self.error}") from self.error


def find_pictures(images: Pictures) -> Iterator[Picture]:
    single = isinstance(images, str | bytes) or _holds_pixels(images) or not isinstance(images, Iterable)
    for source in [images] if single else images:
        if isinstance(source, Image.Image):
            yield Picture(source, named=True)
        elif _holds_pixels(source):
            yield from (Picture(picture, named=True) for picture in _convert_pixels(source))
        elif not isinstance(source, str | Path):
            raise FairDiscoError(
                f"Cannot classify a {type(source).__name__}. Give a path, a PIL image, an array or a tensor."
            )
        elif source == "":
            raise FairDiscoError(
                "An image's path is empty. Give a file or a folder; the working folder is '.'."
            )
        elif Path(source).is_dir():
            files = list_image_files(Path(source))
            if not files:
                raise FairDiscoError(f"There are no images in {source}. Check the path.")
            yield from (Picture(file, named=False) for file in files)
        elif Path(source).exists():
            yield Picture(Path(source), named=True)
        else:
            raise FairDiscoError(f"There is no file or folder at {source}. Check the path.")


def frame_batches(
    pictures: list[Picture], framing: Framing, batch_size: int
) -> Iterator[dict[int, np.ndarray | None]]:
    """Give each batch's squares by position, while the next is decoded. An unreadable picture has None."""
    if batch_size < 1:
        raise FairDiscoError("The batch size must be at least 1.")

    def frame(position: int) -> np.ndarray | None:
        picture = pictures[position]
        try:
            return framing(decode(picture.source, framing.least_decoded_side))
        except FairDiscoError as error:
            picture.error = error
            if not picture.named:
                log.warning("Skipped %s: %s", picture.source, error)
            return None

    with ThreadPoolExecutor(DECODING_THREADS) as pool:

        def read(positions: np.ndarray) -> dict[int, np.ndarray | None]:
            return dict(zip(positions.tolist(), pool.map(frame, positions), strict=True))

        yield from read_ahead(read, in_batches(np.arange(len(pictures)), batch_size))


def _is_tensor(source: object) -> bool:
    """Tell a tensor without importing torch, which an exported model does not need."""
    return hasattr(source, "is_floating_point")


def _holds_pixels(source: object) -> bool:
    """Tell whether this is a tensor or an array of numbers, and not one of paths."""
    return _is_tensor(source) or (isinstance(source, np.ndarray) and source.dtype.kind in "buif")


def _convert_pixels(pixels: Any) -> list[Image.Image]:
    """Convert a picture (H, W), (H, W, C) or (C, H, W), or a batch of the last two, in RGB order."""
    if _is_tensor(pixels):
        pixels = (pixels.detach().cpu().float() if pixels.is_floating_point() else pixels.cpu()).numpy()
    shape = pixels.shape
    if pixels.ndim == 4 and not len(pixels):
        return []
    batch = {2: pixels[None, ..., None], 3: pixels[None], 4: pixels}.get(pixels.ndim)
    first, last = (
        (batch.shape[1] in (1, 3), batch.shape[3] in (1, 3, 4)) if batch is not None else (False, False)
    )
    if batch is None or not batch.size or first == last:
        raise FairDiscoError(
            f"The shape {shape} does not tell which axis holds the colours. Give (H, W, 3) or (3, H, W), "
            "a batch or a list of those, or PIL images."
        )
    batch = _scale_to_bytes(np.moveaxis(batch, 1, 3) if first else batch)
    return [Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture) for picture in batch]


def _scale_to_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    # Resizing leaves floats a rounding error outside their range.
    if pixels.dtype.kind == "f" and low >= -1e-3 and high <= 1 + 1e-3:
        return (pixels.astype(np.float32) * 255).round().astype(np.uint8)
    if pixels.dtype != np.uint16 and low >= 0 and 1 < high <= 255 and np.array_equal(pixels, pixels.round()):
        return pixels.astype(np.uint8)
    raise FairDiscoError(
        f"These {pixels.dtype} values run from {low:.3g} to {high:.3g}, so their scale is unknown. Give "
        "uint8, or floats from 0 to 1. For a batch that is normalised already, call model(batch)."
    )
