"""Results that a model earned after its training, stored beside the weights that earned them."""

from typing import Literal, Self

from fairdisco_hub.records.result import DatasetResult, Overlap, Record
from fairdisco_hub.records.strict import Strict

LATER_TESTS = "fairdisco/tests.json"
"""Their place in a model's folder."""


class LaterTest(DatasetResult):
    overlap: Overlap | None
    external: bool
    """Whether the dataset is known to be none that the weights were trained on."""
    notes: list[str]

    @property
    def key(self) -> tuple[object, ...]:
        """A new result takes the place of one with the same key."""
        return self.data.name, self.data.protocol, self.data.fold, self.audit.threshold is None


class LaterTests(Strict):
    format: Literal[1] = 1
    weights_digest: str
    results: list[LaterTest] = []

    def with_result(self, record: Record) -> Self:
        new = LaterTest(
            data=record.data,
            audit=record.audit,
            overlap=record.overlap,
            external=bool(record.origin and record.origin.external),
            notes=record.notes,
        )
        results = {one.key: one for one in (*self.results, new)}
        return self.model_copy(update={"results": list(results.values())})

    def text(self) -> str:
        return self.model_dump_json() + "\n"
