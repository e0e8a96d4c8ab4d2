"""Storing an operating point with its model, and keeping the points that it replaces."""

import hashlib
import logging
import re
from pathlib import Path

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import read_if_present, write_file
from fairdisco_hub.models import storage
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.records.operating_point import OPERATING_POINT, OperatingPoint
from fairdisco_hub.reports.card import CARD_FILE
from fairdisco_hub.scoring.checkpoint import Checkpoint

log = logging.getLogger(__name__)

THRESHOLDS = "fairdisco/thresholds"
"""The folder, in a model's, of replaced points and of each point's hashes. It is never published."""


def store_point(checkpoint: Checkpoint, folder: Path, point: OperatingPoint, hashes: bytes | None) -> None:
    """Make `point` the one in `folder`. After a failure, the earlier point is there as it was."""
    path, kept = folder / OPERATING_POINT, None
    earlier = path.read_bytes() if path.is_file() else None
    card = (folder / CARD_FILE).read_bytes() if (folder / CARD_FILE).is_file() else None
    if hashes:
        write_file(_hashes_path(folder, point), hashes)
    if earlier and earlier != point.text().encode():
        kept = folder / THRESHOLDS / f"replaced-{max(_replaced_files(folder), default=0) + 1}.json"
        write_file(kept, earlier)
    try:
        if isinstance(checkpoint.classifier, FairDisCo):
            storage.store_operating_point(checkpoint.classifier, folder, point)
        else:
            write_file(path, point.text())
    except BaseException:
        # A rename needs no room on a full disk.
        if kept:
            kept.replace(path)
        elif not earlier:
            path.unlink(missing_ok=True)
        if card and (folder / CARD_FILE).read_bytes() != card:
            write_file(folder / CARD_FILE, card)
        raise
    log.info("Stored in %s.", path)
    if kept:
        log.info("The point that it replaces is kept as %s. To go back: fairdisco threshold --restore", kept)


def read_replaced_points(folder: Path, weights_digest: str) -> list[OperatingPoint]:
    """Read the points that these weights have had, the latest first."""
    points = []
    for _, path in sorted(_replaced_files(folder).items(), reverse=True):
        try:
            points.append(OperatingPoint.read_file(path, "operating point", ""))
        except FairDiscoError as error:
            log.warning("A replaced point is passed over: %s", error)
    return [point for point in points if point.weights_digest == weights_digest]


def read_hashes_of_point(folder: Path, point: OperatingPoint) -> bytes | None:
    """Read the hashes of the photographs that chose the point, where they are in the folder."""
    return read_if_present(_hashes_path(folder, point), "list of hashes")


def _replaced_files(folder: Path) -> dict[int, Path]:
    names = (
        (re.fullmatch(r"replaced-([0-9]+)", path.stem), path) for path in folder.glob(f"{THRESHOLDS}/*.json")
    )
    return {int(match[1]): path for match, path in names if match}


def _hashes_path(folder: Path, point: OperatingPoint) -> Path:
    identity = (point.weights_digest, point.threshold, *(chosen.digest for chosen in point.chosen_on))
    return folder / THRESHOLDS / f"hashes-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.txt"
