"""The files in a model's folder, and which of them a save may replace."""

import logging
import re
from pathlib import Path

from fairdisco_hub.files import check_output, is_ours, may_write, write_file
from fairdisco_hub.models.guards import CONFIG, WEIGHTS
from fairdisco_hub.records.familiarity import FAMILIARITY
from fairdisco_hub.records.later_tests import LATER_TESTS
from fairdisco_hub.records.operating_point import OPERATING_POINT
from fairdisco_hub.reports.cards.card import CARD, NOTES_MARK, PLOT, own_notes

log = logging.getLogger(__name__)

# In a subfolder, because some timm releases fail on a second safetensors file in the root.
HEADS = "fairdisco/heads.safetensors"
RECORD = "fairdisco/result.json"
HASHES = "fairdisco/training-hashes.txt"
ATTACHMENTS = (CARD, RECORD, HASHES, PLOT, OPERATING_POINT, FAMILIARITY, LATER_TESTS)

_CARD_MARK = re.escape(NOTES_MARK).encode()
_MARKS = {
    CONFIG: rb'"fairdisco":\s*\{',
    HEADS: rb'"__metadata__":\{"format":"pt"\}',
    RECORD: rb'"weights_digest"',
    HASHES: rb"fairdisco training hashes",
    PLOT: rb"Results by group, with intervals",
    OPERATING_POINT: rb'"weights_digest"',
    FAMILIARITY: rb'"weights_digest"',
    LATER_TESTS: rb'"weights_digest"',
}
_NO_MARK = rb"(?!)"


def write_card(path: Path, card: bytes) -> None:
    """A README that we did not write stays, and so do the notes under one that we did."""
    if path.is_file() and path.read_bytes() == card:
        return
    if not may_write(path, _CARD_MARK):
        log.warning("%s is your own, so it is kept, and the model's card is not written.", path)
        return
    notes = own_notes(path.read_bytes()) if path.is_file() else b""
    if notes.strip() not in own_notes(card):
        # The notes on disk may be a later edition of those that were loaded.
        card = card.removesuffix(own_notes(card)) + notes
    write_file(path, card)


def check_free(folder: Path) -> None:
    """The weights are a stock file with no mark. They are ours if our config or our heads lie beside them."""
    if not is_ours(folder / CONFIG, _MARKS[CONFIG]):
        for name, mark in _MARKS.items():
            check_output(folder / name, mark)
        if not (folder / HEADS).exists():
            check_output(folder / WEIGHTS, _NO_MARK)
