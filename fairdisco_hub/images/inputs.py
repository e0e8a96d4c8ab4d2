"""What a user asks a model about: files, folders, PIL images and arrays, framed a batch at a time."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.arrays import holds_pixels, pictures_in
from fairdisco_hub.images.decoding import decode, image_files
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
        """An unreadable file in a folder is passed over. One that was named directly is an error."""
        if self.error and self.named:
            name = self.source if isinstance(self.source, Path) else "An image"
            raise FairDiscoError(f"{name} cannot be read: {self.error}") from self.error


def find_pictures(images: Pictures) -> Iterator[Picture]:
    single = isinstance(images, str | bytes) or holds_pixels(images) or not isinstance(images, Iterable)
    for source in [images] if single else images:
        if isinstance(source, Image.Image):
            yield Picture(source, named=True)
        elif holds_pixels(source):
            yield from (Picture(picture, named=True) for picture in pictures_in(source))
        elif not isinstance(source, str | Path):
            raise FairDiscoError(
                f"Cannot classify a {type(source).__name__}. Give a path, a PIL image, an array or a tensor."
            )
        elif source == "":
            raise FairDiscoError(
                "An image's path is empty. Give a file or a folder; the working folder is '.'."
            )
        elif Path(source).is_dir():
            files = image_files(Path(source))
            if not files:
                raise FairDiscoError(f"There are no images in {source}. Check the path.")
            yield from (Picture(file, named=False) for file in files)
        elif Path(source).exists():
            yield Picture(Path(source), named=True)
        else:
            raise FairDiscoError(f"There is no file or folder at {source}. Check the path.")


def framed_batches(
    pictures: list[Picture], framing: Framing, batch_size: int
) -> Iterator[dict[int, np.ndarray | None]]:
    """Each batch's squares by position, while the next batch is decoded. An unreadable picture has None."""
    if batch_size < 1:
        raise FairDiscoError("The batch size must be at least 1.")

    def frame(picture: Picture) -> np.ndarray | None:
        try:
            return framing(decode(picture.source))
        except FairDiscoError as error:
            picture.error = error
            if not picture.named:
                log.warning("Skipped %s: %s", picture.source, error)
            return None

    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        ahead = pool.map(frame, pictures[:batch_size])
        for start in range(0, len(pictures), batch_size):
            batch = dict(enumerate(ahead, start))
            ahead = pool.map(frame, pictures[start + batch_size : start + 2 * batch_size])
            yield batch
