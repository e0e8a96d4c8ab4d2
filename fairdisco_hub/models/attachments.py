"""What comes with a model's weights beside the layers: its record, card, hashes, threshold and tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from fairdisco_hub.records.later_tests import LaterTests
from fairdisco_hub.records.model import Familiarity
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import Record

TiedToWeights = TypeVar("TiedToWeights", OperatingPoint, Familiarity, LaterTests)


@dataclass
class Attachments:
    """All that a model carries beside its layers. Each part names the weights that it holds for."""

    weights_digest: str | None = None
    """Of the weights that `record` and `files` describe."""
    record: Record | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    """The card, the plot and the record as they were stored, by their places in the model's folder."""
    card_contents: object = None
    """What the card in `files` was told about the model."""
    training_hashes: bytes | None = None
    """They stay when the weights change, since those still remember the photographs."""
    operating_point: OperatingPoint | None = None
    familiarity: Familiarity | None = None
    later_tests: LaterTests | None = None

    def rename_classes(self, old: list[str], new: list[str]) -> None:
        if (point := self.operating_point) and [old[at] for at in point.outputs] == [point.positive]:
            self.operating_point = point.model_copy(update={"positive": new[point.outputs[0]]})


def keep_if_current(part: TiedToWeights | None, digest_weights: Callable[[], str]) -> TiedToWeights | None:
    """Return `part` unless it is of other weights. Their digest is slow, so it is taken only if needed."""
    return part if part and part.weights_digest == digest_weights() else None
