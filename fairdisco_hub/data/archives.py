"""A ZIP, unpacked once into the cache, and mended there if any of it is lost."""

import hashlib
import io
import logging
import lzma
import re
import shutil
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import cache_folder, whole_file
from fairdisco_hub.images.cache import map_on_every_core
from fairdisco_hub.progress import progress

log = logging.getLogger(__name__)

_MEMBER_SIGNATURE = b"PK\x01\x02"


def unpack(path: Path) -> Path:
    """Give the folder that holds the members. It is named by their names, sizes and checksums."""
    try:
        with _ArchiveFile(path) as file, zipfile.ZipFile(file) as archive:
            file.listing_members = False
            members = _list_members(path, archive)
            listed = repr([(name, member.file_size, member.CRC) for name, member in members.items()])
            digest = hashlib.sha256(listed.encode()).hexdigest()[:32]
            folder = cache_folder().absolute() / "archives-v1" / digest
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if lacking := _find_lacking(members, folder):
                    _extract(path, archive, lacking, folder)
                folder.mkdir(exist_ok=True)
            return folder
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError) as error:
        raise FairDiscoError(
            f"{path} is damaged or only partly downloaded ({error}). Download it again."
        ) from error
    except (RuntimeError, NotImplementedError) as error:
        raise FairDiscoError(
            f"{path} has a password or an unusual compression. Unpack it yourself and give the folder."
        ) from error


class _ArchiveFile(io.BufferedReader):
    """This refuses too long a list of members as it is read: parsing millions would take gigabytes."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.path, self.listing_members = path, True

    def read(self, size: int | None = -1) -> bytes:
        if self.listing_members and (size or 0) > max(limits.MEBIBYTE, 256 * limits.ZIP_MEMBERS):
            raise _explain_too_many(self.path)
        block = super().read(size)
        if self.listing_members and block.count(_MEMBER_SIGNATURE) > limits.ZIP_MEMBERS:
            raise _explain_too_many(self.path)
        return block


def _explain_too_many(path: Path) -> FairDiscoError:
    return FairDiscoError(
        f"{path} has over {limits.ZIP_MEMBERS:,} members, which is the limit. "
        "Unpack it yourself and give the folder."
    )


def _list_members(path: Path, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    if len(archive.infolist()) > limits.ZIP_MEMBERS:
        raise _explain_too_many(path)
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


def _find_lacking(members: dict[str, zipfile.ZipInfo], folder: Path) -> dict[str, zipfile.ZipInfo]:
    """Find the members whose files are missing, or differ from the archive's checksums."""

    def is_sound(name: str) -> bool:
        if not (folder / name).is_file():
            return False
        checksum = 0
        with (folder / name).open("rb") as file:
            while block := file.read(limits.MEBIBYTE):
                checksum = zlib.crc32(block, checksum)
        return checksum == members[name].CRC

    if not folder.is_dir():
        return members
    sound = map_on_every_core("Checking unpacked files", is_sound, list(members))
    return {name: members[name] for name, found in zip(members, sound, strict=True) if not found}


def _extract(path: Path, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], folder: Path) -> None:
    # zipfile never yields more than a member's declared size, so this sum is a true bound.
    size = sum(member.file_size for member in members.values())
    plausible = max(limits.GIBIBYTE, limits.ZIP_RATIO * path.stat().st_size)
    if size > min(plausible, limits.ZIP_UNPACKED_BYTES):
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
    mending = folder.is_dir()
    if mending:
        log.info("Unpacking again what was lost or damaged in %s: %s", folder, listing(members, 3))
    else:
        log.info("Unpacking %s into %s", path, folder)
    try:
        with progress("Unpacking", len(members)) as advance:
            for name, member in members.items():
                # Written as plain files, so a link in the archive leads nowhere.
                with (
                    archive.open(member) as packed,
                    whole_file(folder / name, durable=False) as scratch,
                    scratch.open("wb") as unpacked,
                ):
                    shutil.copyfileobj(packed, unpacked)
                advance(1)
    except Exception:
        if not mending:
            shutil.rmtree(folder, ignore_errors=True)
        raise
