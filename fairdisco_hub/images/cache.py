"""Each image decoded and scaled once, into a file named by the image's content.

An entry is H x W x 3 raw bytes and a checksum, put in place by a rename, so runs that share a cache need no
lock. `fill` checks each entry, once in a run, so that `read` need not in every epoch.
"""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from PIL import Image

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import cache_folder, read_cached, write_cached, write_file
from fairdisco_hub.images import decoding
from fairdisco_hub.progress import progress

_STORED = "embedded-v1"

Item = TypeVar("Item")
Result = TypeVar("Result")


class Scaler(Protocol):
    @property
    def key(self) -> str:
        """Differs whenever the pixels would; it names a folder."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    def __call__(self, image: Image.Image) -> np.ndarray: ...


class Checked(NamedTuple):
    content: str = ""
    """SHA-256 of the file."""
    fault: str = ""


class ImageCache:
    """Without a scaler, entries are empty and say only that the image decodes."""

    def __init__(self, scaler: Scaler | None) -> None:
        self.scaler = scaler
        self.shape = scaler.shape if scaler else (0, 0, 3)
        self.root = cache_folder().absolute() / f"images-v{decoding.DECODER_VERSION}"
        self.folder = self.root / (scaler.key if scaler else "checked")

    def fill(self, paths: Sequence[Path]) -> list[Checked]:
        """Hash every file, and decode those that have no sound entry yet."""
        # An image that was decoded for any scaler needs no second check.
        folders = [self.folder] if self.scaler else list(self.root.glob("*"))
        return list(on_every_core("Checking images", lambda path: self._add(path, folders), paths))

    def read(self, contents: Sequence[str], out: np.ndarray | None = None) -> np.ndarray:
        """uint8 [n, H, W, 3], written into `out` if given."""
        pixels = (
            np.empty((len(contents), *self.shape), dtype=np.uint8) if out is None else out[: len(contents)]
        )
        for content, image in zip(contents, pixels, strict=True):
            try:
                with open(_entry(self.folder, content), "rb", buffering=0) as file:  # noqa: PTH123
                    whole = file.readinto(image.data) == image.nbytes
            except FileNotFoundError:
                whole = False
            if not whole:
                raise FairDiscoError(
                    f"The cache {self.folder} was cleared while in use. Run the command again."
                )
        return pixels

    def _add(self, path: Path, folders: list[Path]) -> Checked:
        try:
            decoding.check_bytes(path.stat().st_size)
            # One read for the digest and the pixels, so that they agree even if the file changes.
            encoded = path.read_bytes()
        except FairDiscoError as error:
            return Checked(fault=str(error))
        except OSError as error:
            return Checked(fault=error.strerror or str(error))
        content = hashlib.sha256(encoded).hexdigest()
        if not any(self._holds(folder, content) for folder in folders):
            try:
                image = decoding.decode(encoded)
                pixels = self.scaler(image).tobytes() if self.scaler else b""
            except FairDiscoError as error:
                return Checked(fault=str(error))
            write_cached(Path(_entry(self.folder, content)), pixels)
        return Checked(content)

    def _holds(self, folder: Path, content: str) -> bool:
        if self.scaler is None:
            return os.path.isfile(_entry(folder, content))  # noqa: PTH113
        return len(read_cached(_entry(folder, content)) or b"") == math.prod(self.shape)


def _entry(folder: Path, content: str) -> str:
    """As text, because building a Path takes longer than reading the entry."""
    return f"{folder}/{content[:2]}/{content}"


def store(encoded: bytes) -> Path:
    """A file for an image that came inside a dataset."""
    content = hashlib.sha256(encoded).hexdigest()
    path = Path(_entry(cache_folder().absolute() / _STORED, content))
    if not path.is_file() or path.read_bytes() != encoded:
        write_file(path, encoded, durable=False)
    return path


def is_stored(path: Path) -> bool:
    return _STORED in path.parts


def on_every_core(
    description: str, work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`map` with a progress bar. Threads are enough: hashing, decoding and scaling release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    step = max(1, min(32, len(items) // (4 * cores)))
    with progress(description, len(items)) as advance, ThreadPoolExecutor(cores) as pool:
        starts = range(0, len(items), step)
        for results in pool.map(lambda start: [work(item) for item in items[start : start + step]], starts):
            advance(len(results))
            yield from results
