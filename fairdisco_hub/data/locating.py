"""From an image's name in a table to its file."""

import filecmp
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fairdisco_hub.data.archives import unpack
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.decoding import IMAGE_SUFFIXES, visible_files

URL = r"[A-Za-z][A-Za-z0-9+.-]+://"
_ZIPS = "*.[zZ][iI][pP]"


class _Name(NamedTuple):
    folders: tuple[str, ...]
    stem: str
    suffix: str


def _parse(name: str) -> _Name:
    """Without regard to case or to macOS's decomposed accents. Only an image's extension counts as one."""
    *folders, file = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
    stem, dot, extension = file.rpartition(".")
    suffix = dot + extension if dot + extension in IMAGE_SUFFIXES else ""
    return _Name(tuple(part for part in folders if part.strip(".")), stem if suffix else file, suffix)


class ImageFinder:
    """Finds files below `folder` by name: with or without the extension, at any depth, with either slash.

    In a folder with no images, its ZIPs are searched, or else those one folder down. With no folder, only
    absolute paths are found. Of two files with one name, that in the folder `split` is preferred.
    """

    def __init__(self, folder: Path | None, split: str = "") -> None:
        self.split = split.casefold()
        self.folder = folder.absolute() if folder else None

    def find(self, name: str) -> Path | None:
        if not name or re.match(URL, name):
            return None
        name = name.replace("\\", "/")
        # Once there is an index it answers for bare names, which saves a look at the disk for each row.
        if ("/" in name or "_by_stem" not in vars(self)) and (exact := self._as_written(name)):
            return exact
        wanted = _parse(name)
        candidates = self._by_stem.get(wanted.stem, [])
        # An absolute path was written on another machine, so its folders may have other names here.
        if len(candidates) > 1 or not re.match(r"/|[A-Za-z]:", name):
            candidates = [
                (path, found) for path, found in candidates if _same_ending(wanted.folders, found.folders)
            ]
        candidates = [
            (path, found) for path, found in candidates if self.split in found.folders
        ] or candidates
        if len(candidates) < 2:
            return candidates[0][0] if candidates else None
        return self._as_written(name) or _closest(name, wanted, candidates)

    def _as_written(self, name: str) -> Path | None:
        path = self.folder / name if self.folder else Path(name)
        try:
            return path if path.is_absolute() and path.is_file() else None
        except OSError:  # Too long to be a name.
            return None

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[Path, _Name]]]:
        index = defaultdict(list)
        folders = [self.folder] if self.folder else []
        for folder in folders:
            has_images = False
            for parent, name in visible_files(folder):
                parsed = _parse(f"{parent[len(str(folder)) :]}/{name}")
                index[parsed.stem].append((Path(parent, name), parsed))
                has_images |= bool(parsed.suffix)
            if folder == self.folder and not has_images:
                folders += map(unpack, sorted(folder.glob(_ZIPS)) or sorted(folder.glob(f"*/{_ZIPS}")))
        return index


def _same_ending(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """`p1/a.jpg` may be `images/p1/a.jpg` or `a.jpg`, but never `p2/a.jpg`."""
    return all(mine == theirs for mine, theirs in zip(one[::-1], other[::-1], strict=False))


def _closest(name: str, wanted: _Name, candidates: list[tuple[Path, _Name]]) -> Path:
    def fit(found: _Name) -> tuple[int, bool]:
        return min(len(found.folders), len(wanted.folders)), found.suffix == wanted.suffix

    best = max(fit(found) for _, found in candidates)
    first, *others = (path for path, found in candidates if fit(found) == best)
    if not all(filecmp.cmp(first, other, shallow=False) for other in others):
        raise FairDiscoError(
            f"{name!r} could be any of {listing([first, *others], 4)}. "
            "Write its folder and extension in the table, or name one folder with --images."
        )
    return first


def file_stem(name: str) -> str:
    return _parse(name).stem
