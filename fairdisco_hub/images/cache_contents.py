"""Listing and clearing the cache, which holds copies of the photographs that were read."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fairdisco_hub.files import cache_entries, cache_folder, cache_parts


@dataclass(frozen=True)
class CacheContents:
    """What the cache holds or, if it was `cleared`, what was deleted from it."""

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
    folder = cache_folder().absolute()
    files: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for part in cache_parts(folder):
        for path in cache_entries(part):
            with suppress(FileNotFoundError):  # A run that is under way renames its scratch files.
                sizes[part.name] += path.lstat().st_size
                files[part.name] += 1
                if clear:
                    path.unlink()
        if clear:
            for emptied in [*sorted(part.rglob("*"), reverse=True), part]:
                with suppress(OSError):  # It is, or holds, a file that is not ours.
                    emptied.rmdir()
    return CacheContents(folder, dict(files), dict(sizes), cleared=clear)
