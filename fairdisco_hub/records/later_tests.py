"""Results that a model earned after its training, stored beside the weights that earned them."""

from collections.abc import Sequence
from typing import Literal, Self

from fairdisco_hub.records.identity import Identities
from fairdisco_hub.records.migrations import Json, migrate_later_tests
from fairdisco_hub.records.operating_point import Level
from fairdisco_hub.records.result import DatasetResult, Overlap, Record
from fairdisco_hub.records.strict import Strict

LATER_TESTS = "fairdisco/tests.json"
"""Their place in a model's folder."""


class LaterTest(DatasetResult):
    overlap: Overlap | None
    external: bool
    """Whether the dataset is known to be none that the weights were trained on."""
    notes: list[str]
    levels: list[Level] = []
    """What each level of the operating point finds and flags here, where the test was at that point."""

    def key(self, identities: Identities) -> tuple[object, ...]:
        """A new result takes the place only of one with the same test set and the same decision."""
        data, audit = self.data, self.audit
        decision = audit.positive, audit.threshold, audit.melanoma_threshold
        return identities.of_test_set(data), data.protocol, data.fold, *decision


class LaterTests(Strict):
    format: Literal[2] = 2
    """Format 2 adds the digests of a test's pictures, the count of images left out, and `levels`."""
    weights_digest: str
    results: list[LaterTest] = []

    @classmethod
    def migrate(cls, stored: Json) -> Json:
        return migrate_later_tests(stored) | {"format": 2}

    def with_result(self, record: Record, levels: Sequence[Level] = ()) -> Self:
        new = LaterTest(
            data=record.data,
            audit=record.audit,
            overlap=record.overlap,
            external=bool(record.origin and record.origin.external),
            notes=record.notes,
            levels=list(levels),
        )
        identities = Identities(one.data for one in (*self.results, new))
        results = {one.key(identities): one for one in (*self.results, new)}
        return self.model_copy(update={"results": list(results.values())})
