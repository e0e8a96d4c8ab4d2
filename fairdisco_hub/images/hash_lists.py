"""The text of a model's list of training hashes, in both of its formats.

A line of format 2 is a digest of a file and, unless the picture is blank, a fingerprint. A line of format 1
is digests of an id and of a file and perhaps a look. Format 2 may hold such lines too, from an ancestor.
"""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from fairdisco_hub.errors import FairDiscoError

HEADER = "fairdisco training hashes, format 2: contents, fingerprint"

_HEADER_1 = "fairdisco training hashes, format 1: id, contents, look"
# Base 64, since hexadecimal would fit far fewer images under the limit on a record's size.
_LINE = re.compile(r"([0-9a-f]{16})(?: ([0-9A-Za-z+/]{43}))?")
_LINE_1 = re.compile(r"([0-9a-f]{16}) ([0-9a-f]{16})(?: ([0-9a-f]{16}))?")


@dataclass
class HashList:
    lines: list[str]
    contents: set[str] = field(default_factory=set)
    fingerprints: list[bytes] = field(default_factory=list)
    looks: dict[str, list[str]] = field(default_factory=dict)
    """From lines of format 1, by id. An id that was itself a digest has an empty look."""


def shorten(text: str) -> str:
    """Digest an id, or a file's SHA-256, as a list holds it."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def format_line(content: str, fingerprint: bytes = b"") -> str:
    return f"{shorten(content)} {base64.b64encode(fingerprint).decode().rstrip('=')}".strip()


def format_list(lines: Iterable[str]) -> bytes:
    """Sort the lines, so that their order gives nothing away."""
    return "\n".join([HEADER, *sorted(set(lines)), ""]).encode()


def parse_list(stored: bytes, whose: str = "Its") -> HashList:
    """Read a list of either format, and refuse one with any line that is not understood."""
    header, *lines = stored.decode(errors="replace").splitlines() or [""]
    damaged = FairDiscoError(
        f"{whose} list of training hashes is damaged, or from a later version. "
        "Fetch the checkpoint again, or upgrade fairdisco-hub."
    )
    if header not in (HEADER, _HEADER_1):
        raise damaged
    parsed = HashList(lines)
    for line in lines:
        if header == HEADER and (match := _LINE.fullmatch(line)):
            parsed.contents.add(match[1])
            if match[2]:
                parsed.fingerprints.append(base64.b64decode(match[2] + "="))
        elif match := _LINE_1.fullmatch(line):
            parsed.contents.add(match[2])
            parsed.looks.setdefault(match[1], []).append(match[3] or "")
        else:
            raise damaged
    return parsed
