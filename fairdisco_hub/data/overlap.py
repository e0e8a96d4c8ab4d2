"""Hashes of the images that a model has seen, to tell later whether it is tested on any of them.

An image counts as seen if its bytes are those of a training image, or its fingerprint is close to one's.
Neither depends on its name, or on how a model frames it.
"""

import re

import numpy as np

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.images.hash_lists import format_line, format_list, parse_list, shorten
from fairdisco_hub.images.hashing import hash_look, looks_agree, match_any, take_fingerprints

_DIGEST = re.compile(r"[0-9a-f]{32,}")
_EXTENSION = re.compile(r"\.(jpe?g|png|webp|tiff?|hei[cf]|bmp|gif)$")


def list_training_hashes(prepared: Prepared) -> bytes:
    """List the training and validation images."""
    return list_hashes(prepared.rows["content"][prepared.rows["split"] != "test"].tolist(), prepared.cache)


def list_hashes(contents: list[str], cache: ImageCache) -> bytes:
    """List the images of these contents, which `cache` was filled with."""
    points, owners = cache.read_points(contents)
    hashes = take_fingerprints(points)
    lines = [format_line(contents[owner], one.tobytes()) for one, owner in zip(hashes, owners, strict=True)]
    blank = np.setdiff1d(np.arange(len(contents)), owners)
    return format_list([*lines, *(format_line(contents[position]) for position in blank)])


def find_trained_on(stored: bytes, prepared: Prepared, split: str = "test") -> np.ndarray:
    """Mark, among all rows, those of `split` that are in the `stored` list."""
    listed = parse_list(stored)
    positions = np.flatnonzero(prepared.rows["split"] == split)
    contents = prepared.rows["content"].iloc[positions].tolist()
    seen = np.zeros(len(prepared.rows), dtype=bool)
    seen[positions] = [shorten(content) in listed.contents for content in contents]
    if listed.fingerprints:
        points, owners = prepared.cache.read_points(contents)
        hashes = take_fingerprints(points)
        known = np.frombuffer(b"".join(listed.fingerprints), dtype=np.uint8).reshape(-1, hashes.shape[1])
        seen[positions[owners[match_any(hashes, known)]]] = True
    if listed.looks:
        for position in positions[~seen[positions]]:
            seen[position] = _has_listed_id_and_look(prepared, position, listed.looks)
    return seen


def _has_listed_id_and_look(prepared: Prepared, position: int, looks: dict[str, list[str]]) -> bool:
    """Match as format 1 does. Its looks agree too often by chance to be trusted without the id.

    They are of the central square that such a model was trained on, so they match only under a like framing.
    """
    stem = _EXTENSION.sub("", re.split(r"[/\\]", prepared.rows["id"].iloc[position])[-1].lower())
    if shorten(stem) not in looks:
        return False
    if _DIGEST.fullmatch(stem):
        return True
    scaler = prepared.cache.scaler
    if scaler is None:
        return False
    if isinstance(scaler, Framing) and scaler.whole:
        look = hash_look(Framing(scaler.size)(decode(prepared.paths[position])))
    else:
        look = hash_look(prepared.read([position])[0])
    return any(looks_agree(look, listed) for listed in looks[shorten(stem)])
