"""Files that are written whole or not at all, the rule on what an output may replace, and checked reads.

The rule: an output never replaces one of its command's inputs, nor a file that this package did not write.
A file of ours is known by its mark, a regular expression that every file of its kind has ever matched.
"""

import os
import re
import unicodedata
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError

PARTIAL_SUFFIX = ".partial"
PAGE_MARK = rb"<footer[^>]*>\s*Made by fairdisco-hub"
_MARK_WINDOW = 2 * limits.MEBIBYTE
_CHECKSUM_BYTES = 4


class _SafeLoader(yaml.SafeLoader):
    """Reads `1e-3` as a number, as JSON and YAML 1.2 do."""


_SafeLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def cache_folder() -> Path:
    """Where scaled images, features and unpacked archives are kept. It is safe to delete."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FAIRDISCO_CACHE") or home / "fairdisco-hub")


@contextmanager
def whole_file(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes.

    `durable=False` skips the flush to disk, for files that can be made again.
    """
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in the system's error, which names a scratch file or, on a full disk, nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"Could not write {path}: {error.strerror or error}. "
            "Check that its folder may be written to, and that the disk has room.",
        ) from error


def write_file(path: Path, contents: str | bytes, *, durable: bool = True) -> None:
    with whole_file(path, durable=durable) as scratch:
        scratch.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def is_ours(path: Path, mark: bytes) -> bool:
    """Whether `path` is a file with `mark` near its start or its end."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        ends = file.read(_MARK_WINDOW)
        file.seek(max(len(ends), path.stat().st_size - _MARK_WINDOW))
        return re.search(mark, ends + file.read()) is not None


def may_write(path: Path, mark: bytes) -> bool:
    """Whether `path` is free, empty or ours."""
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
    """What `write_cached` wrote, or None if it is missing or damaged and must be made again."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as the read)
            stored = file.readall()
    except FileNotFoundError:
        return None
    contents = stored[:-_CHECKSUM_BYTES]
    return contents if contents and stored[-_CHECKSUM_BYTES:] == _checksum(contents) else None


def _checksum(contents: bytes) -> bytes:
    return zlib.crc32(contents).to_bytes(_CHECKSUM_BYTES)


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
    """A name as a file name."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:80].strip("-") or "model"
