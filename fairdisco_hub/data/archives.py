"""A ZIP, unpacked once into the cache."""

import hashlib
import logging
import lzma
import re
import shutil
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import PARTIAL_SUFFIX, cache_folder
from fairdisco_hub.progress import progress

log = logging.getLogger(__name__)


def unpack(path: Path) -> Path:
    """The folder that holds the members. It is named by their names, sizes and checksums."""
    try:
        _check_directory(path)
        with zipfile.ZipFile(path) as archive:
            members = _members(path, archive)
            listed = repr([(name, member.file_size, member.CRC) for name, member in members.items()])
            folder = (
                cache_folder().absolute() / "archives-v1" / hashlib.sha256(listed.encode()).hexdigest()[:32]
            )
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.is_dir():
                    _extract(path, archive, members, folder)
            return folder
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError) as error:
        raise FairDiscoError(
            f"{path} is damaged or only partly downloaded ({error}). Download it again."
        ) from error
    except (RuntimeError, NotImplementedError) as error:
        raise FairDiscoError(
            f"{path} has a password or an unusual compression. Unpack it yourself and give the folder."
        ) from error


def _check_directory(path: Path) -> None:
    """zipfile parses the whole list of members on opening, which for millions takes gigabytes."""
    with path.open("rb") as file:
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    # An entry of the list takes 46 bytes at least, whatever count the archive claims.
    if end and (end[4] > limits.ZIP_MEMBERS or end[5] > 256 * limits.ZIP_MEMBERS):
        raise _too_many(path)


def _too_many(path: Path) -> FairDiscoError:
    return FairDiscoError(
        f"{path} has over {limits.ZIP_MEMBERS:,} members, which is the limit. "
        "Unpack it yourself and give the folder."
    )


def _members(path: Path, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    if len(archive.infolist()) > limits.ZIP_MEMBERS:
        raise _too_many(path)
    members = {}
    for member in archive.infolist():
        name = member.filename.replace("\\", "/")
        if re.match(r"/|[A-Za-z]:", name) or ".." in name.split("/"):
            raise FairDiscoError(
                f"{path} has a member, {member.filename!r}, that would land outside its folder. "
                "Make the archive again with relative names."
            )
        if not name.endswith("/"):
            members[name] = member
    return members


def _extract(path: Path, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], folder: Path) -> None:
    # zipfile never yields more than a member's declared size, so this sum is a true bound.
    size = sum(member.file_size for member in members.values())
    if (
        size > max(limits.GIBIBYTE, limits.ZIP_RATIO * path.stat().st_size)
        or size > limits.ZIP_UNPACKED_BYTES
    ):
        raise FairDiscoError(
            f"{path} unpacks to {size / limits.GIBIBYTE:,.1f} GiB. The limit is "
            f"{limits.ZIP_UNPACKED_BYTES // limits.GIBIBYTE} GiB, and {limits.ZIP_RATIO} times its own "
            "size. If you trust it, unpack it yourself and give the folder."
        )
    if size > shutil.disk_usage(folder.parent).free:
        raise FairDiscoError(
            f"{path} unpacks to {size / limits.GIBIBYTE:,.1f} GiB, and {folder.parent} has no room for that. "
            "Free some space, or set FAIRDISCO_CACHE to a folder on another disk."
        )
    log.info("Unpacking %s into %s", path, folder)
    scratch = folder.with_suffix(PARTIAL_SUFFIX)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        with progress("Unpacking", len(members)) as advance:
            for name, member in members.items():
                target = scratch / name
                target.parent.mkdir(parents=True, exist_ok=True)
                # Written as plain files, so a link in the archive leads nowhere.
                with archive.open(member) as packed, target.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                advance(1)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
