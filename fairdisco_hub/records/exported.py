"""What an exported ONNX file says of itself, in its metadata. See docs/deploy.md."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.licences import is_licence_id
from fairdisco_hub.records.model import Familiarity, Lineage, Stage, TrainingData
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.strict import Strict

PRODUCER = "fairdisco-hub"
EXPORT_MARK = rb"(?s)\A.{0,8}" + PRODUCER.encode()
PIXELS, GROUPS, LOGITS, REPRESENTATION = "pixel_values", "groups", "logits", "representation"
KINDS = "kinds"
Precision = Literal["fp32", "fp16", "int8"]
_TEXT = ("licence", "weights_digest")


class Preprocessing(Strict):
    """RGB; scale the short side to `resize`, crop the central `crop`, and take (pixel / 255 - mean) / std."""

    whole_frame: bool = False
    """Whether both sides are scaled to `resize`, so that nothing is cropped."""
    resize: int
    crop: int = Field(ge=8, le=2048)
    interpolation: Literal["bilinear"] = "bilinear"
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class OnnxMetadata(Strict):
    fairdisco_format: Literal[1, 2] = 2
    classes: list[str] = Field(min_length=2, max_length=limits.CLASSES)
    kinds: list[str] = Field([], max_length=limits.CLASSES)
    """Only for a model that has a third output, with a logit for each."""
    preprocessing: Preprocessing
    precision: Precision = "fp32"
    threshold: float | None = None
    """The operating point's, repeated for programs that want only the number."""
    operating_point: OperatingPoint | None = None
    licence: str
    trained_on: list[str] = []
    datasets: list[str] = []
    """The names in `trained_on`, without their credits."""
    groups: list[str] = []
    """Only for a model that takes the group as a second input."""
    weights_digest: str
    """Of the model that it came from, at any precision."""
    familiarity: Familiarity | None = None

    @model_validator(mode="after")
    def _point_fits(self) -> Self:
        if self.operating_point and max(self.operating_point.outputs) >= len(self.classes):
            raise ValueError("the operating point names a class that is not there")
        return self

    def describe_lineage(self, name: str) -> Lineage:
        """Give all its trainings as one, which is as much as the file tells."""
        names = self.datasets or [credit.partition(". ")[0] for credit in self.trained_on]
        data = [TrainingData(name=one) for one in names]
        licence = self.licence if is_licence_id(self.licence) else None
        stage = Stage(name=name, weights_digest=self.weights_digest, data=data, licence=licence)
        return Lineage(stages=[stage])

    def to_properties(self) -> dict[str, str]:
        """ONNX holds only text, so what is not text already is JSON."""
        return {
            name: value if name in _TEXT else json.dumps(value, ensure_ascii=False)
            for name, value in self.model_dump(mode="json").items()
        }


def read_metadata(metadata: Mapping[str, str], path: Path) -> OnnxMetadata:
    """Read our keys, and ignore those that other tools have added."""
    if "fairdisco_format" not in metadata:
        raise FairDiscoError(
            f"{path} does not say what its classes and preprocessing are. Make it with `fairdisco export`."
        )
    own = {name: text for name, text in metadata.items() if name in OnnxMetadata.model_fields}
    try:
        fields = {name: text if name in _TEXT else json.loads(text) for name, text in own.items()}
    except (ValueError, RecursionError) as error:
        raise FairDiscoError(f"The metadata of {path} is damaged ({error}). Export it again.") from error
    return OnnxMetadata.read_versioned(fields, f"The metadata of {path}", "Export it again.")
