"""Files that are written whole or not at all, the rule on what an output may replace, and checked reads.

The rule: an output never replaces one of its command's inputs, nor a file that this package did not write.
A file of ours is known by its mark, a regular expression that every file of its kind has ever matched.
"""

import os
import re
import stat
import unicodedata
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError

PARTIAL_SUFFIX = ".partial"
PAGE_MARK = rb"<footer[^>]*>\s*Made by fairdisco-hub"
_MARK_WINDOW = 2 * limits.MEBIBYTE
_CHECKSUM_BYTES = 4
_OWNER_ONLY = 0o700
# The cache's folders, and the paths of their entries. A user's own folder may be called images-v2 too.
_CACHE_PARTS = {
    r"images-v\d+": r"(.+/)?[0-9a-f]{2}/[0-9a-f]{64}",
    r"embedded-v\d+": r"[0-9a-f]{2}/[0-9a-f]{64}",
    r"converted-v\d+": r"[0-9a-f]{64}\.png",
    r"features(-v\d+)?": r"[0-9a-f]{32}[^/]*/.+",
    r"archives-v\d+": r"\.?[0-9a-f]{32}(\.lock|(\.partial)?/.+)",
    r"synthetic-v\d+": r"\d+/\d+-\d-\d\.png",
}
_SCRATCH = rf"(.+/)?\.[0-9a-f]{{32}}\{PARTIAL_SUFFIX}"


class _SafeLoader(yaml.SafeLoader):
    """Reads `1e-3` as a number, as JSON and YAML 1.2 do, and refuses a name that is given twice."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(
                    f"{key.value!r} is given a second time on line {line}. Keep one of them."
                )
            seen.add(key.value)
        return mapping


_SafeLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def cache_folder() -> Path:
    """Find where pictures, features and unpacked archives are kept, and make them their owner's alone."""
    folder = _locate_cache()
    with suppress(OSError):  # It may be missing, or read-only.
        _close_cache(folder.absolute(), folder.stat().st_ctime_ns)
    return folder


def _locate_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FAIRDISCO_CACHE") or home / "fairdisco-hub")


def cache_parts(folder: Path) -> list[Path]:
    """Find the cache's own folders in `folder`: by their names, and by holding entries or nothing."""
    named = (path for path in sorted(folder.glob("*")) if _find_pattern(path.name) and path.is_dir())
    return [part for part in named if any(cache_entries(part)) or not any(_walk_files(part))]


def cache_entries(part: Path) -> Iterator[Path]:
    """Find the files that this package wrote in one of the cache's folders."""
    pattern = re.compile(f"{_find_pattern(part.name)}|{_SCRATCH}", re.DOTALL)
    return (path for path in _walk_files(part) if pattern.fullmatch(path.relative_to(part).as_posix()))


def _find_pattern(name: str) -> str | None:
    return next((entry for part, entry in _CACHE_PARTS.items() if re.fullmatch(part, name)), None)


def _walk_files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


@lru_cache(maxsize=1)
def _close_cache(folder: Path, changed_at: int) -> None:
    """Close the cache's folders to other users, and `folder` too unless it holds other things.

    `changed_at` makes this run again once the folder has changed, and not for every picture.
    """
    parts = cache_parts(folder)
    is_shared = folder.stat().st_mode & stat.S_ISVTX or set(folder.iterdir()) - set(parts)
    for path in parts if is_shared else [folder, *parts]:
        with suppress(OSError):  # Another user's. Writing there is refused.
            _close_folder(path)


def _close_folder(folder: Path) -> None:
    if (mode := folder.stat().st_mode) & (stat.S_IRWXG | stat.S_IRWXO):
        folder.chmod(mode & _OWNER_ONLY)


def _make_private_if_cached(path: Path) -> None:
    """Before an entry of the cache is written, see that only its owner can enter its folder."""
    folder, path = _locate_cache().absolute(), path.absolute()
    names = path.relative_to(folder).parts if path.is_relative_to(folder) else ()
    if len(names) < 2 or not _find_pattern(names[0]):
        return
    part = folder / names[0]
    for needed in (folder, part):
        needed.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
    cache_folder()
    try:
        _close_folder(part)
    except PermissionError as error:
        raise FairDiscoError(
            f"The cache {part} would hold photographs, and cannot be closed to other users. "
            "Set FAIRDISCO_CACHE to a folder of your own."
        ) from error


@contextmanager
def whole_file(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes.

    `durable=False` skips the flush to disk, for files that can be made again.
    """
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        _make_private_if_cached(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:  # It names the scratch file or, on a full disk, nothing.
        raise OSError(
            error.errno,
            f"Could not write {path}: {error.strerror or error}. "
            "Check that its folder may be written to, and that the disk has room.",
        ) from error


def write_file(path: Path, contents: str | bytes, *, durable: bool = True) -> None:
    with whole_file(path, durable=durable) as scratch:
        scratch.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def is_ours(path: Path, mark: bytes) -> bool:
    """Tell whether `path` is a file with `mark` near its start or its end."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        ends = file.read(_MARK_WINDOW)
        file.seek(max(len(ends), path.stat().st_size - _MARK_WINDOW))
        return re.search(mark, ends + file.read()) is not None


def may_write(path: Path, mark: bytes) -> bool:
    """Tell whether `path` is free, empty or ours."""
    return not os.path.lexists(path) or (path.is_file() and not path.stat().st_size) or is_ours(path, mark)


def check_output(path: Path, mark: bytes, *, inputs: Iterable[object] = ()) -> None:
    """Refuse an output that would cost the user a file. Call it before the work, so that a refusal is quick.

    Whatever in `inputs` is not the path of a file is ignored, so arguments can be passed as they came.
    """
    given = (source for source in inputs if isinstance(source, str | os.PathLike))
    if path.is_file() and any(os.path.isfile(source) and path.samefile(source) for source in given):  # noqa: PTH113
        raise FairDiscoError(
            f"{path} is an input, and would be replaced. Choose another name for the output."
        )
    if not may_write(path, mark):
        what = "is a folder" if path.is_dir() else "exists, and is not an earlier output of this kind"
        raise FairDiscoError(f"{path} {what}. It is left as it is: move it, or write somewhere else.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise FairDiscoError(f"{folder} is a file, so {path} cannot be written. Write somewhere else.")


def write_output(path: Path, contents: str | bytes, mark: bytes, *, inputs: Iterable[object] = ()) -> None:
    check_output(path, mark, inputs=inputs)
    write_file(path, contents)


def write_cached(path: Path, contents: bytes) -> None:
    """Write an entry of a cache, followed by its checksum."""
    write_file(path, contents + _checksum(contents), durable=False)


def read_cached(path: str | Path) -> bytes | None:
    """Read what `write_cached` wrote, or None if it is missing or damaged and must be made again."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as the read)
            stored = file.readall()
    except FileNotFoundError:
        return None
    contents = stored[:-_CHECKSUM_BYTES]
    return contents if contents and stored[-_CHECKSUM_BYTES:] == _checksum(contents) else None


def _checksum(contents: bytes) -> bytes:
    return zlib.crc32(contents).to_bytes(_CHECKSUM_BYTES)


def read_if_present(path: Path, kind: str) -> bytes | None:
    """Read one of the optional files that come with a model."""
    if not path.is_file():
        return None
    limits.check_size(path, limits.RECORD_BYTES, kind)
    return path.read_bytes()


def parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, _SafeLoader)


def read_mapping(path: Path, kind: str) -> dict[str, Any]:
    """Read a YAML (or JSON) file of names and values that a person wrote."""
    limits.check_size(path, limits.CONFIG_BYTES, kind)
    try:
        contents = parse_yaml(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise FairDiscoError(f"The {kind} {path} is not valid YAML or JSON: {error}") from error
    if not isinstance(contents, dict | None):
        raise FairDiscoError(f"The {kind} {path} must hold `name: value` lines.")
    return {str(name): value for name, value in (contents or {}).items()}


def slug(name: str) -> str:
    """Turn a name into a file name."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:80].strip("-") or "model"
