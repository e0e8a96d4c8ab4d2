"""Each image decoded and scaled once, into a file named by the image's content.

An entry is H x W x 3 raw bytes, two thumbnails of the whole frame (as shown and as stored), a mark and a
checksum. It is put in place by a rename, so runs that share a cache need no lock. `fill` checks each entry,
once in a run, so that `read` need not in every epoch. Thumbnails share the entry because a file of their own
would cost more than making them.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from PIL import Image

from fairdisco_hub import files
from fairdisco_hub.background import count_cores
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images import decoding
from fairdisco_hub.images.hashing import THUMBNAIL_SHAPE, compute_points, make_thumbnail
from fairdisco_hub.progress import progress

_STORED = "embedded-v1"
# Embeddings lie in folders beside the pixels, and end in no thumbnail.
_MARK = b"thumbnails"
_TAIL_BYTES = 2 * math.prod(THUMBNAIL_SHAPE) + len(_MARK)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Scaler(Protocol):
    @property
    def key(self) -> str:
        """This differs whenever the pixels would, and names a folder."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    def __call__(self, image: Image.Image) -> np.ndarray: ...


class CheckedImage(NamedTuple):
    content: str = ""
    """SHA-256 of the file."""
    fault: str = ""


class ImageCache:
    """Without a scaler, an entry holds only the thumbnails."""

    def __init__(self, scaler: Scaler | None) -> None:
        self.scaler = scaler
        self.shape = scaler.shape if scaler else (0, 0, 3)
        self.root = files.cache_folder().absolute() / f"images-v{decoding.DECODER_VERSION}"
        self.folder = self.root / (scaler.key if scaler else "checked")
        self._thumbnails: dict[str, bytes] = {}

    def fill(self, paths: Sequence[Path]) -> list[CheckedImage]:
        """Hash every file, and decode those that have no sound entry yet."""
        # An image that was decoded for any scaler needs no second check.
        folders = [self.folder] if self.scaler else sorted(self.root.glob("*/"))
        return list(map_on_every_core("Checking images", lambda path: self._add(path, folders), paths))

    def read(self, contents: Sequence[str], out: np.ndarray | None = None) -> np.ndarray:
        """Read uint8 [n, H, W, 3], into `out` if given."""
        count = len(contents)
        pixels = np.empty((count, *self.shape), dtype=np.uint8) if out is None else out[:count]
        for content, image in zip(contents, pixels, strict=True):
            try:
                with open(_name_entry(self.folder, content), "rb", buffering=0) as file:  # noqa: PTH123
                    whole = file.readinto(image.data) == image.nbytes
            except FileNotFoundError:
                whole = False
            if not whole:
                raise FairDiscoError(
                    f"The cache {self.folder} was cleared while in use. Run the command again."
                )
        return pixels

    def read_thumbnails(self, contents: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Give the thumbnails of images that `fill` has seen, and the position in `contents` of each.

        An image that the decoder turned or recoloured has two. They are the same for every scaler.
        """
        joined = b"".join(self._thumbnails[content] for content in contents)
        both = np.frombuffer(joined, dtype=np.uint8).reshape(-1, 2, *THUMBNAIL_SHAPE)
        distinct = np.ones((len(both), 2), dtype=bool)
        distinct[:, 1] = (both[:, 0] != both[:, 1]).any(axis=(1, 2, 3))
        return both[distinct], distinct.nonzero()[0]

    def read_points(self, contents: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Give the points of those thumbnails that are not blank, and the position in `contents` of each."""
        thumbnails, owners = self.read_thumbnails(contents)
        points = compute_points(thumbnails)
        shown = ~np.isnan(points[:, 0])
        return points[shown], owners[shown]

    def _add(self, path: Path, folders: list[Path]) -> CheckedImage:
        try:
            decoding.check_bytes(path.stat().st_size)
            # One read for the digest and the pixels, so that they agree even if the file changes.
            encoded = path.read_bytes()
        except FairDiscoError as error:
            return CheckedImage(fault=str(error))
        except OSError as error:
            return CheckedImage(fault=error.strerror or str(error))
        content = hashlib.sha256(encoded).hexdigest()
        thumbnails = self._find_thumbnails(content, folders)
        if thumbnails is None:
            try:
                image = decoding.decode(encoded)
                shown = make_thumbnail(image)
                thumbnails = shown + image.info.get(decoding.THUMBNAIL_AS_STORED, shown)
                pixels = self.scaler(image).tobytes() if self.scaler else b""
            except FairDiscoError as error:
                return CheckedImage(fault=str(error))
            files.write_cached(Path(_name_entry(self.folder, content)), b"".join([pixels, thumbnails, _MARK]))
        self._thumbnails[content] = thumbnails
        return CheckedImage(content)

    def _find_thumbnails(self, content: str, folders: list[Path]) -> bytes | None:
        """Take them from the first sound entry, if there is one."""
        for folder in folders:
            entry = files.read_cached(_name_entry(folder, content)) or b""
            fits = self.scaler is None or len(entry) == math.prod(self.shape) + _TAIL_BYTES
            if fits and entry.endswith(_MARK):
                return entry[-_TAIL_BYTES : -len(_MARK)]
        return None


def _name_entry(folder: Path, content: str) -> str:
    """Name an entry as text, because building a Path takes longer than reading the entry."""
    return f"{folder}/{content[:2]}/{content}"


def store(encoded: bytes) -> Path:
    """Write a file for an image that came inside a dataset."""
    content = hashlib.sha256(encoded).hexdigest()
    path = Path(_name_entry(files.cache_folder().absolute() / _STORED, content))
    if not path.is_file() or path.read_bytes() != encoded:
        files.write_file(path, encoded, durable=False)
    return path


def is_stored(path: Path) -> bool:
    return _STORED in path.parts


def map_on_every_core(
    description: str, work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Map with a progress bar. Threads are enough: hashing, decoding and scaling release the GIL."""
    cores = count_cores()
    step = max(1, min(32, len(items) // (4 * cores)))
    with progress(description, len(items)) as advance, ThreadPoolExecutor(cores) as pool:
        starts = range(0, len(items), step)
        for results in pool.map(lambda start: [work(item) for item in items[start : start + step]], starts):
            advance(len(results))
            yield from results


@dataclass(frozen=True)
class CacheContents:
    """This says what the cache holds or, if it was `cleared`, what was deleted from it."""

    folder: Path
    files: dict[str, int]
    """The number of files in each of its folders."""
    bytes: dict[str, int]
    """The size of each of its folders."""
    cleared: bool


def list_cache() -> CacheContents:
    """Count the cached pictures, features and unpacked archives, as `fairdisco cache` does."""
    return _count_entries(clear=False)


def clear_cache() -> CacheContents:
    """Delete all that is cached, as `fairdisco cache --clear` does. Other files in its folder stay."""
    return _count_entries(clear=True)


def _count_entries(*, clear: bool) -> CacheContents:
    folder = files.cache_folder().absolute()
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for part in files.cache_parts(folder):
        for path in files.cache_entries(part):
            with suppress(FileNotFoundError):  # A run that is under way renames its scratch files.
                sizes[part.name] += path.lstat().st_size
                counts[part.name] += 1
                if clear:
                    path.unlink()
        if clear:
            for emptied in [*sorted(part.rglob("*"), reverse=True), part]:
                with suppress(OSError):  # It is, or holds, a file that is not ours.
                    emptied.rmdir()
    return CacheContents(folder, dict(counts), dict(sizes), cleared=clear)
