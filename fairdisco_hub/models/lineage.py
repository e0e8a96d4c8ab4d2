"""What follows a model's weights: its lineage and training hashes, its record, card, threshold and tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.hash_lists import format_list, parse_list
from fairdisco_hub.records.later_tests import LaterTests
from fairdisco_hub.records.licences import ALL_TERMS, PERMISSIVE, Terms
from fairdisco_hub.records.model import Familiarity, Lineage, Spec, Stage, TrainingData
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.result import Record

UNRECORDED = "Weights with no record"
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


def describe_stage(record: Record, *, hashed: bool) -> Stage:
    datasets = [part.data for part in record.datasets] or [record.data]
    return Stage(
        name=record.name,
        method=record.model.method,
        weights_digest=record.model.weights_digest,
        data=[TrainingData(**data.model_dump(include=set(TrainingData.model_fields))) for data in datasets],
        hashed=hashed,
    )


def extend_lineage(lineage: Lineage, weights_digest: str) -> Lineage:
    """End the lineage in these weights. Changes that left no record are one stage, however many."""
    stages = lineage.stages
    if stages and stages[-1].weights_digest == weights_digest:
        return lineage
    if stages and not (stages[-1].data or stages[-1].licence):
        stages = stages[:-1]
    return Lineage(stages=stages).then(Stage(name=UNRECORDED, weights_digest=weights_digest))


def complete_lineage(
    spec: Spec, weights_digest: str, record: Record | None, *, has_hashes: bool, card_licence: str | None
) -> Lineage:
    """Add to the config's lineage what the other files in its folder tell.

    Format 1 has only its record, which tells of the data even when the weights have changed since.
    A restriction that a publisher added is on the card alone.
    """
    stages = [
        stage.model_copy(update={"hashed": stage.hashed and has_hashes}) for stage in spec.lineage.stages
    ]
    if record:
        own = describe_stage(record, hashed=has_hashes)
        stages = stages or [own]
        if stages[-1].weights_digest == own.weights_digest:
            stages[-1].data = own.data
    lineage = Lineage(stages=stages)
    terms = Terms.of(lineage, spec.pretrained_from, spec.backbone_licence)
    implied = (None, *PERMISSIVE, terms.kept, ALL_TERMS if terms.conflict else None)
    stated = card_licence not in implied and terms.allow(card_licence or "")
    if stages or stated:
        lineage = extend_lineage(lineage, weights_digest)
    if stated:
        lineage.stages[-1].licence = card_licence
    return lineage


def unite_hashes(earlier: bytes | None, later: bytes) -> bytes:
    """Join a parent's list, of either format, and its child's."""
    if earlier is None:
        return later
    try:
        inherited = parse_list(earlier, "The parent's")
    except FairDiscoError as error:
        raise FairDiscoError(f"{error} Then go on with --resume.") from error
    return format_list([*inherited.lines, *parse_list(later).lines])
