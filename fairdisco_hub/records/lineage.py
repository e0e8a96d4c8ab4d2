"""Every training that a model's weights have been through. It holds no path, because it is published."""

from pydantic import Field

from fairdisco_hub.records.strict import Strict


class TrainingData(Strict):
    """What must be known of a dataset for as long as weights remember it."""

    name: str
    licence: str | None = None
    credit: str | None = None
    public: bool = False
    synthetic: bool = False


class Stage(Strict):
    """One training, and the weights that came of it."""

    name: str
    method: str | None = None
    weights_digest: str
    data: list[TrainingData] = []
    """Empty for weights that came with no record."""
    hashed: bool = False
    """Whether its images are in the model's list of training hashes."""
    licence: str | None = Field(default=None, max_length=64)
    """A restrictive licence that a publisher gave these weights."""


class Lineage(Strict):
    stages: list[Stage] = []
    """The oldest first."""

    @property
    def data(self) -> list[TrainingData]:
        """Each dataset once."""
        found = (data for stage in self.stages for data in stage.data)
        return list({data.model_dump_json(): data for data in found}.values())

    @property
    def public(self) -> bool:
        """Whether all the data is known, and public."""
        return bool(self.data) and all(data.public for data in self.data)

    @property
    def fully_hashed(self) -> bool:
        """Whether the list of training hashes is whole. If not, an overlap counted with it may be too low."""
        return bool(self.stages) and all(stage.hashed for stage in self.stages)

    def then(self, stage: Stage) -> "Lineage":
        return Lineage(stages=[*self.stages, stage])
