"""Every setting of a dataset and of a run, with its default, and the suite that varies them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from fairdisco_hub.errors import FairDiscoError, unknown
from fairdisco_hub.files import read_mapping
from fairdisco_hub.records.model import Activation, published_backbone
from fairdisco_hub.records.strict import Strict
from fairdisco_hub.tables import BANDS, label_key

PathAsText = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]


def read_class_map(given: Iterable[str | Path], kind: str = "class map") -> dict[str, str]:
    """Read a map whose every item is `FROM=TO`, or a YAML or JSON file of `FROM: TO`."""
    pairs: list[tuple[str, str]] = []
    for item in given:
        if "=" in str(item) and not Path(item).is_file():
            source, _, target = str(item).rpartition("=")
            pairs.append((source.strip(), target.strip()))
        else:
            pairs += _read_pairs(Path(item), kind).items()
    target_of: dict[str, str] = {}
    for source, target in pairs:
        earlier = target_of.setdefault(label_key(source), target)
        if label_key(earlier) != label_key(target):
            raise FairDiscoError(
                f"The {kind} takes {source!r} to both {earlier!r} and {target!r}. Keep one of them."
            )
    return dict(pairs)


def _read_pairs(path: Path, kind: str) -> dict[str, str]:
    read_mapping(path, kind)
    # Again, with every value as text: to plain YAML, the labels `no` and `01` are False and 1.
    pairs = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    if not all(isinstance(target, str) for target in pairs.values()):
        raise FairDiscoError(f"The {kind} {path} must give one class for each label, as `LABEL: CLASS`.")
    return pairs


SPLITS = ("train", "validation", "test")
FOLDS = 5
TRAINING_BANDS = dict(zip("abc", BANDS, strict=True))
PROTOCOLS = (
    "in-domain",
    *(f"out-domain-{letter}" for letter in TRAINING_BANDS),
    "paper-in-domain",
    *(f"paper-out-domain-{letter}" for letter in TRAINING_BANDS),
    "all",
)


class DataOptions(Strict):
    protocol: str = "in-domain"
    fold: int = 0
    split: PathAsText | None = None
    """A file of `id,split`, or named splits with commas between them."""
    classes: int | None = None
    images: PathAsText | None = None
    image_column: str | None = None
    label_column: str | None = None
    diagnosis_column: str | None = None
    group_column: str | list[str] | None = None
    """Several columns are crossed."""
    patient_column: str | None = None
    skip_unreadable: bool = False
    keep_unknown_groups: bool = True
    """Unless it is given, the `paper-*` and `out-domain-*` protocols leave such rows out."""
    find_duplicates: bool = True
    class_map: dict[str, str] = {}
    """From a class of the data to the class that it counts as. A blank one leaves its rows out."""
    encoding: str | None = None

    @property
    def group_columns(self) -> list[str]:
        return [self.group_column] if isinstance(self.group_column, str) else self.group_column or []

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        """Read options from flags or keywords, where None means that one was not given."""
        given = {name: value for name, value in arguments.items() if value is not None}
        return cls.validate_fields(given, "An option")

    @model_validator(mode="before")
    @classmethod
    def _rows_of_the_protocol(cls, given: Any) -> Any:
        if isinstance(given, dict) and str(given.get("protocol")).startswith(("paper-", "out-domain-")):
            return {"keep_unknown_groups": False, **given}
        return given

    @field_validator("group_column")
    @classmethod
    def _one_column_as_text(cls, value: str | list[str] | None) -> str | list[str] | None:
        """Store it as every release has, so that a run resumes however its one column is given."""
        return next(iter(value), None) if isinstance(value, list) and len(value) < 2 else value

    @field_validator("class_map", mode="before")
    @classmethod
    def _read_class_map(cls, value: object) -> object:
        if isinstance(value, Mapping):
            return {str(name): "" if target is None else str(target) for name, target in value.items()}
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return read_class_map(item if isinstance(item, Path) else str(item) for item in items)

    @model_validator(mode="after")
    def _check_protocol(self) -> Self:
        if self.protocol not in PROTOCOLS:
            raise unknown("protocol", self.protocol, PROTOCOLS)
        if not 0 <= self.fold < FOLDS:
            raise ValueError(f"There is no fold {self.fold}. Give --fold 0 to {FOLDS - 1}")
        if self.fold and self.protocol != "in-domain":
            raise ValueError(f"{self.protocol} has no folds. Leave out --fold, or use --protocol in-domain")
        return self


class Settings(DataOptions):
    """The defaults are the recipe `default`. docs/training.md explains each."""

    method: str = "fairdisco"
    recipe: str = "default"
    seed: int = Field(default=0, ge=0, lt=2**32)
    backbone: PathAsText = "resnet18.a1_in1k"
    pretrained: bool = True
    init_from: PathAsText | None = None
    image_size: int = Field(default=224, ge=8, le=2048)
    whole_frame: bool = True
    trainable_blocks: int | None = Field(default=None, ge=0)
    cache_features: bool = True
    neck_width: int = Field(default=512, ge=0, le=16384)
    neck_activation: Activation = "relu"
    neck_dropout: float = Field(default=0.0, ge=0, lt=1)
    standardise: bool = False
    predict_kinds: bool = False
    epochs: int = Field(default=20, ge=1)
    batch_size: int = Field(default=64, ge=2)
    gradient_accumulation_steps: int = Field(default=1, ge=1, le=4096)
    lr: float = Field(default=1e-3, gt=0)
    schedule: Literal["cosine", "step"] = "cosine"
    warmup: float = Field(default=0.05, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    head_rate: float = Field(default=1.0, gt=0)
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    feature_dropout: float = Field(default=0.0, ge=0, lt=1)
    averaging: float = Field(default=0.0, ge=0, lt=1)
    alpha: float = Field(default=1.0, ge=0)
    beta: float = Field(default=0.8, ge=0)
    condition_weight: float = Field(default=0.0, ge=0)
    method_options: dict[str, JsonValue] = {}
    keep: Literal["best", "last"] = "best"
    calibrate: bool = False
    half_weights: bool = False
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False

    def published(self) -> dict[str, Any]:
        """Give the settings with placeholders for local paths, whose contents the data's digest covers."""
        values = self.model_dump(mode="json")
        if self.images:
            values["images"] = "IMAGES"
        if self.split and Path(self.split).is_file():
            values["split"] = "SPLIT_FILE"
        if self.init_from and Path(self.init_from).expanduser().exists():
            values["init_from"] = "MODEL"
        return values | {"backbone": published_backbone(self.backbone)}


class Suite(Strict):
    format: Literal[1] = 1
    methods: list[str] = Field(min_length=1)
    protocols: list[str] = Field(["in-domain"], min_length=1)
    folds: list[int] = Field([0], min_length=1)
    seeds: list[int] = Field([0], min_length=1)
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    method_settings: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    vary: list[dict[str, list[JsonValue]]] = Field([{}], min_length=1)
    """Grids of settings. Every combination within a grid is run."""
    label: str = ""
    """Added to each entry's name."""


@dataclass(frozen=True)
class PlannedRun:
    name: str
    folder: Path
    settings: dict[str, Any]
    varied: dict[str, Any]
