"""Results that a model earned after its training, stored beside the weights that earned them."""

from collections.abc import Sequence
from typing import Literal, Self

from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.identity import Identities
from fairdisco_hub.records.migrations import Json, migrate_later_tests
from fairdisco_hub.records.operating_point import Level
from fairdisco_hub.records.result import DatasetResult, Overlap, Record
from fairdisco_hub.records.robustness import Robustness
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


class RobustnessTest(Strict):
    data: DataInfo
    result: Robustness
    leaks: list[str]

    def key(self, identities: Identities) -> tuple[object, ...]:
        """A card has room for one result on a test set, so a new one replaces it at any threshold."""
        rows = identities.of_pool(self.data) if self.result.folds else identities.of_test_set(self.data)
        return rows, self.result.positive


class LaterTests(Strict):
    format: Literal[2] = 2
    """Format 2 adds digests of a test's pictures, the images left out, `levels` and `robustness`."""
    weights_digest: str
    results: list[LaterTest] = []
    robustness: list[RobustnessTest] = []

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

    def with_robustness(self, new: RobustnessTest) -> Self:
        identities = Identities(one.data for one in (*self.robustness, new))
        tests = {one.key(identities): one for one in (*self.robustness, new)}
        return self.model_copy(update={"robustness": list(tests.values())})
