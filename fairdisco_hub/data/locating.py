"""From an image's name in a table to its file."""

import filecmp
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from fairdisco_hub.data.archives import unpack
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.decoding import IMAGE_SUFFIXES, walk_visible_files

URL = r"[A-Za-z][A-Za-z0-9+.-]+://"
_ZIPS = "*.[zZ][iI][pP]"
# `thumb` alone is a part of the body, and `mask` before other words may begin a diagnosis.
_DERIVED = re.compile(
    r"(?<![a-z])(?:(?:masks|segmentations?|thumbnails?|thumbs|previews?|overlays?|heatmaps?|superpixels)(?![a-z])"
    r"|(?:mask|segs?|gt|ground[ _-]?truth|annotations?)$)"
)


class _Name(NamedTuple):
    folders: tuple[str, ...]
    stem: str
    suffix: str


def _parse(name: str) -> _Name:
    """Parse a name, whatever its case or macOS's decomposed accents. Only an image's extension is one."""
    *folders, file = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
    stem, dot, extension = file.rpartition(".")
    suffix = dot + extension if dot + extension in IMAGE_SUFFIXES else ""
    return _Name(tuple(part for part in folders if part.strip(".")), stem if suffix else file, suffix)


class AmbiguousNameError(FairDiscoError):
    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position


class _File(NamedTuple):
    path: Path
    name: _Name

    @property
    def place(self) -> tuple[tuple[str, ...], str]:
        """Files of one kind share their folder and their extension."""
        return self.name.folders, self.name.suffix


class _Match(NamedTuple):
    wanted: _Name
    file: _File
    as_written: bool

    @property
    def has_its_suffix(self) -> bool:
        return self.wanted.suffix == self.file.name.suffix

    @property
    def has_its_folder(self) -> bool:
        return self.as_written or self.wanted.folders[-1:] in ((), self.file.name.folders[-1:])


class ImageFinder:
    """This finds files below `folder` by name: with or without extension, at any depth, with any slash.

    In a folder with no images, its ZIPs are searched, or else those one folder down. With no folder, only
    absolute paths are found. Of two files with one name, that in the folder `split` is preferred.
    """

    def __init__(self, folder: Path | None, split: str = "") -> None:
        self.split = split.casefold()
        self.folder = folder.absolute() if folder else None
        self._archive_of: dict[str, str] = {}

    def find_all(self, names: Sequence[str]) -> list[Path | None]:
        """Find each name's file. The other names show where a file of that name is not the photograph."""
        names = ["" if re.match(URL, name) else name.replace("\\", "/") for name in names]
        written = [self._find_as_written(name) if name else None for name in names]
        if all(path or not name for name, path in zip(names, written, strict=True)):
            return written
        matches = {
            position: match
            for position, (name, path) in enumerate(zip(names, written, strict=True))
            if name and (match := self._match(name, path, position))
        }
        strays = self._find_strays(matches)
        return [
            matches[position].file.path if position in matches and position not in strays else None
            for position in range(len(names))
        ]

    def list_folders(self, path: Path) -> tuple[str, ...]:
        """List the folders above a file that was found, with a ZIP's name for where it was unpacked."""
        return tuple(self._archive_of.get(part, part) for part in path.parts[:-1])

    def _match(self, name: str, written: Path | None, position: int) -> _Match | None:
        wanted = _parse(name)
        files = self._by_stem.get(wanted.stem, [])
        if written:
            file = next((file for file in files if file.path == written), _File(written, wanted))
            return _Match(wanted, file, as_written=True)
        files = [file for file in files if not _is_derived(file.name, wanted)]
        # An absolute path was written on another machine, so its folders may have other names here.
        if len(files) > 1 or not re.match(r"/|[A-Za-z]:", name):
            files = [file for file in files if _end_alike(wanted.folders, file.name.folders)]
        files = [file for file in files if self.split in file.name.folders] or files
        return (
            _Match(wanted, _choose_closest(name, wanted, files, position), as_written=False)
            if files
            else None
        )

    def _find_strays(self, matches: dict[int, _Match]) -> set[int]:
        """Pick the matches that stand in for a missing photograph, since they are unlike the others."""
        taken = {match.file.path for match in matches.values()}
        uses = Counter(match.file.place for match in matches.values())
        passed_over = Counter(
            file.place
            for match in matches.values()
            for file in self._by_stem.get(match.wanted.stem, [])
            if file.path not in taken and not _is_second_copy(file, match)
        )
        exact = [match for match in matches.values() if match.has_its_suffix]
        homes = {match.file.name.folders for match in exact}
        in_their_folders = sum(match.has_its_folder for match in matches.values() if match.wanted.folders)
        folders_count = 2 * in_their_folders >= sum(bool(match.wanted.folders) for match in matches.values())

        def is_stray(match: _Match) -> bool:
            place = match.file.place
            if match.as_written:
                return False
            if not match.has_its_folder and folders_count:
                return True
            if match.has_its_suffix or not match.wanted.suffix:
                return passed_over[place] >= uses[place] and not (
                    match.wanted.folders and match.has_its_folder
                )
            is_elsewhere = not match.wanted.folders and match.file.name.folders not in homes
            return bool(passed_over[place]) or (is_elsewhere and 2 * len(exact) >= len(matches))

        return {position for position, match in matches.items() if is_stray(match)}

    def _find_as_written(self, name: str) -> Path | None:
        path = self.folder / name if self.folder else Path(name)
        try:
            return path if path.is_absolute() and path.is_file() else None
        except OSError:  # Too long to be a name.
            return None

    @cached_property
    def _by_stem(self) -> dict[str, list[_File]]:
        index = defaultdict(list)
        folders = [self.folder] if self.folder else []
        for folder in folders:
            has_images = False
            for parent, name in walk_visible_files(folder):
                parsed = _parse(f"{parent[len(str(folder)) :]}/{name}")
                index[parsed.stem].append(_File(Path(parent, name), parsed))
                has_images |= bool(parsed.suffix)
            if folder == self.folder and not has_images:
                for archive in sorted(folder.glob(_ZIPS)) or sorted(folder.glob(f"*/{_ZIPS}")):
                    if holds_derived_pictures(archive.stem):
                        continue
                    folders.append(unpack(archive))
                    self._archive_of[folders[-1].name] = archive.stem
        return index


def _end_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """`p1/a.jpg` may be `images/p1/a.jpg` or `a.jpg`, but never `p2/a.jpg`."""
    return all(mine == theirs for mine, theirs in zip(one[::-1], other[::-1], strict=False))


def _is_derived(found: _Name, wanted: _Name) -> bool:
    """Tell whether a file lies in a folder of masks, thumbnails or the like that its name does not give."""
    return any(_DERIVED.search(folder) for folder in found.folders if folder not in wanted.folders)


def holds_derived_pictures(folder: str) -> bool:
    """Tell whether a folder is named for masks, thumbnails or the like."""
    return bool(_DERIVED.search(folder.casefold()))


def count_common_folders(places: Sequence[Sequence[str]]) -> int:
    """Count the folders with which every place starts, and whose names so tell no images apart."""
    return len(list(takewhile(lambda level: len(set(level)) == 1, zip(*places, strict=False))))


def _is_second_copy(file: _File, match: _Match) -> bool:
    return file.name.suffix == match.file.name.suffix and filecmp.cmp(
        file.path, match.file.path, shallow=False
    )


def _choose_closest(name: str, wanted: _Name, files: list[_File], position: int) -> _File:
    def fit(file: _File) -> tuple[int, bool]:
        return min(len(file.name.folders), len(wanted.folders)), file.name.suffix == wanted.suffix

    best = max(map(fit, files))
    first, *others = (file for file in files if fit(file) == best)
    if not all(filecmp.cmp(first.path, other.path, shallow=False) for other in others):
        raise AmbiguousNameError(
            f"{name!r} could be any of {listing([file.path for file in (first, *others)], 4)}. "
            "Write its folder and extension in the table, or name one folder with --images.",
            position,
        )
    return first


def file_stem(name: str) -> str:
    return _parse(name).stem
