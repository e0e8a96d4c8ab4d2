"""Finding copies: what it adds to the first caching of a dataset, and how its time grows.

    python benchmark/speed/copies.py DATA

Times are CPU time. Finding copies is making the thumbnails, timed inside the first caching, and the search.
It is given as a share of filling the cache alone, and of all of `prepare`, which also reads and splits.
Thumbnails cost the same for each image, so growth is measured on the search, with thumbnails made from the
dataset's: distinct ones, copies of a single photograph, and pictures that are nearly copies of it.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np
from PIL import Image

from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.duplicates.by_hash import find_copies
from fairdisco_hub.images import cache as caching
from fairdisco_hub.images import decoding
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.images.hashing import make_thumbnail
from fairdisco_hub.records.settings import DataOptions

Result = TypeVar("Result")


class Thumbnails(caching.ImageCache):
    """A stand-in for a filled cache, whose contents are positions."""

    def __init__(self, thumbnails: np.ndarray) -> None:
        self.thumbnails = thumbnails

    def read_thumbnails(self, contents: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        return self.thumbnails[[int(content) for content in contents]], np.arange(len(contents))


def time_call(function: Callable[..., Result], *arguments: object) -> tuple[float, Result]:
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def measure_share(data: Path) -> np.ndarray:
    spent: list[float] = []
    fills: list[float] = []
    contents: list[str] = []
    fill = caching.ImageCache.fill

    def make_timed_thumbnail(image: Image.Image) -> bytes:
        start = time.thread_time()
        thumbnail = make_thumbnail(image)
        spent.append(time.thread_time() - start)
        return thumbnail

    def fill_timed(cache: caching.ImageCache, paths: Any) -> Any:
        seconds, checked = time_call(fill, cache, paths)
        fills.append(seconds)
        contents.extend(image.content for image in checked if image.content)
        return checked

    with (
        patch.object(caching, "make_thumbnail", make_timed_thumbnail),
        patch.object(decoding, "make_thumbnail", make_timed_thumbnail),
        patch.object(caching.ImageCache, "fill", fill_timed),
    ):
        preparing, prepared = time_call(prepare, data, DataOptions(), Framing(224))
    cache = prepared.cache
    search, pairs = time_call(find_copies, contents, cache)
    added = sum(spent) + search
    print(f"{len(contents):,} images, {len(pairs):,} pairs of copies")
    print(f"Thumbnails {sum(spent):.2f} s, search {search:.2f} s")
    for name, rest in {"filling the cache": sum(fills) - sum(spent), "preparing": preparing - added}.items():
        print(f"Finding copies adds {added / rest:.1%} to {name} for the first time ({rest:.2f} s)")
    return cache.read_thumbnails(contents)[0]


def mix(thumbnails: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    one, other = random.integers(len(thumbnails), size=(2, count))
    return thumbnails[one] // 2 + thumbnails[other, ::-1] // 2


def disturb(thumbnail: np.ndarray, count: int, levels: int, random: np.random.Generator) -> np.ndarray:
    noise = random.integers(-levels, levels + 1, (count, *thumbnail.shape), dtype=np.int16)
    return (thumbnail + noise).clip(0, 255).astype(np.uint8)


def time_search(thumbnails: np.ndarray) -> float:
    contents = [f"{position:064d}" for position in range(len(thumbnails))]
    return min(time_call(find_copies, contents, Thumbnails(thumbnails))[0] for _ in range(3))


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["FAIRDISCO_CACHE"] = empty
        thumbnails = measure_share(data)
    count, random = len(thumbnails), np.random.default_rng(0)
    cases = {
        "distinct pictures": mix(thumbnails, 10 * count, random),
        "copies of one": disturb(thumbnails[0], 10 * count, 1, random),
        "nearly copies of one": disturb(thumbnails[0], 10 * count, 10, random),
    }
    for case, many in cases.items():
        small, large = time_search(many[:count]), time_search(many)
        print(f"Ten times the {case}: {large / small:.1f} times the time ({small:.2f} s, {large:.2f} s)")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
