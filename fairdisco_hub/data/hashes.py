"""Hashes of the images that a model has seen, to tell later whether it is tested on any of them.

A test image counts as seen if its bytes are those of a training image, or if it has the id of one and
looks the same. The id survives rescaling; the look keeps two datasets' unrelated `1.jpg` apart. An id
that is itself a digest, as Fitzpatrick17k's are, needs no look.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.hashing import alike, look_of

HEADER = "fairdisco training hashes, format 1: id, contents, look"

_LINE = re.compile(r"([0-9a-f]{16}) ([0-9a-f]{16})(?: ([0-9a-f]{16}))?")
_DIGEST = re.compile(r"[0-9a-f]{32,}")
_EXTENSION = re.compile(r"\.(jpe?g|png|webp|tiff?|hei[cf]|bmp|gif)$")


class _Hashes(NamedTuple):
    id: str
    contents: str
    look: str


def training_hashes(prepared: Prepared) -> bytes:
    """One line for each training and validation image, sorted so that the order gives nothing away."""
    lines = sorted(" ".join(image).strip() for image in _hashes(prepared, prepared.rows["split"] != "test"))
    return "\n".join([HEADER, *lines, ""]).encode()


def find_trained_on(stored: bytes, prepared: Prepared, split: str = "test") -> np.ndarray:
    """Mark, among all rows, those of `split` that are in the `stored` list.

    `prepared` must be framed as in that training.
    """
    header, *lines = stored.decode(errors="replace").splitlines() or [""]
    matches = [match for line in lines if (match := _LINE.fullmatch(line))]
    if header != HEADER or len(matches) != len(lines):
        raise FairDiscoError(
            "Its list of training hashes is damaged, or from a later version. "
            "Fetch the checkpoint again, or upgrade fairdisco-hub."
        )
    contents = {match[2] for match in matches}
    looks = defaultdict(list)
    for match in matches:
        looks[match[1]].append(match[3] or "")
    seen = (prepared.rows["split"] == split).to_numpy(copy=True)
    seen[seen] = [
        image.contents in contents or any(alike(image.look, look) for look in looks.get(image.id, ()))
        for image in _hashes(prepared, prepared.rows["split"] == split, looks)
    ]
    return seen


def _hashes(prepared: Prepared, wanted: pd.Series, only: Container[str] | None = None) -> Iterator[_Hashes]:
    """A look takes time, so with `only` it is taken of those ids alone."""
    rows = prepared.rows[wanted]
    for position, name, contents in zip(rows.index, rows["id"], rows["content"], strict=True):
        stem = _EXTENSION.sub("", re.split(r"[/\\]", name)[-1].lower())
        needs_look = not _DIGEST.fullmatch(stem) and (only is None or _short(stem) in only)
        look = look_of(prepared.read([position])[0]) if needs_look else ""
        yield _Hashes(_short(stem), _short(contents), look)


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
