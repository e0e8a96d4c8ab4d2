"""The files in a model's folder, and which of them a save may replace."""

import logging
from pathlib import Path

from fairdisco_hub.files import check_output, is_ours, may_write
from fairdisco_hub.models.card_edits import add_edits, is_card, read_edits
from fairdisco_hub.models.guards import CONFIG, WEIGHTS
from fairdisco_hub.models.unsealed_cards import drop_inferred_seal, read_card
from fairdisco_hub.records.familiarity import FAMILIARITY
from fairdisco_hub.records.later_tests import LATER_TESTS
from fairdisco_hub.records.operating_point import OPERATING_POINT
from fairdisco_hub.reports.cards.card import CARD, PLOT

log = logging.getLogger(__name__)

# In a subfolder, because some timm releases fail on a second safetensors file in the root.
HEADS = "fairdisco/heads.safetensors"
RECORD = "fairdisco/result.json"
HASHES = "fairdisco/training-hashes.txt"
ATTACHMENTS = (CARD, RECORD, HASHES, PLOT, OPERATING_POINT, FAMILIARITY, LATER_TESTS)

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


def card_to_write(folder: Path, card: bytes) -> dict[str, bytes]:
    """The `card` with the edits of the one in `folder`, by its name. A README that we did not write stays."""
    present = read_card(folder)
    if present == card:
        return {}
    if not is_card(present) and not may_write(folder / CARD, _NO_MARK):
        log.warning("%s is your own, so it is kept, and the model's card is not written.", folder / CARD)
        return {}
    edits = read_edits(present)
    if not (edits.above_notes or edits.notes.strip()):
        return {CARD: drop_inferred_seal(card)}
    return {CARD: add_edits(card, edits) if is_card(card) else present}


def check_free(folder: Path) -> None:
    """The weights are a stock file with no mark. They are ours if our config or our heads lie beside them."""
    if not is_ours(folder / CONFIG, _MARKS[CONFIG]):
        for name, mark in _MARKS.items():
            check_output(folder / name, mark)
        if not (folder / HEADS).exists():
            check_output(folder / WEIGHTS, _NO_MARK)
