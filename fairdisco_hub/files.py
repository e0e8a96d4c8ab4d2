"""Files that are written whole or not at all, and small structured files read within a limit."""

import os
import re
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError

PARTIAL_SUFFIX = ".partial"


def cache_folder() -> Path:
    """Where scaled images, features and unpacked archives are kept. It is safe to delete."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FAIRDISCO_CACHE") or home / "fairdisco-hub")


@contextmanager
def whole_file(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes.

    `durable=False` skips the flush to disk, for files that can be made again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, contents: str | bytes, *, durable: bool = True) -> None:
    with whole_file(path, durable=durable) as scratch:
        scratch.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def read_mapping(path: Path, kind: str) -> dict[str, Any]:
    """Read a YAML (or JSON) file of names and values that a person wrote."""
    limits.check_size(path, limits.CONFIG_BYTES, kind)
    try:
        contents = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise FairDiscoError(f"The {kind} {path} is not valid YAML or JSON: {error}") from error
    if not isinstance(contents, dict | None):
        raise FairDiscoError(f"The {kind} {path} must hold `name: value` lines.")
    return {str(name): value for name, value in (contents or {}).items()}


def slug(name: str) -> str:
    """A name as a file name."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:80].strip("-") or "model"
