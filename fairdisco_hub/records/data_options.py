"""How a dataset is read and split."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from fairdisco_hub.errors import invalid, unknown
from fairdisco_hub.tables import BANDS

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


class DataOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    protocol: str = "in-domain"
    fold: int = 0
    split: str | None = None
    """A named split, or a file of `id,split`."""
    classes: int | None = None
    images: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    patient_column: str | None = None
    skip_unreadable: bool = False

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        """Options from flags or keywords, where None means that one was not given."""
        try:
            return cls(**{name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            raise invalid("An option", error) from error

    @field_validator("split", "images", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value

    @model_validator(mode="after")
    def _check_protocol(self) -> Self:
        if self.protocol not in PROTOCOLS:
            raise unknown("protocol", self.protocol, PROTOCOLS)
        if not 0 <= self.fold < FOLDS:
            raise ValueError(f"There is no fold {self.fold}. Give --fold 0 to {FOLDS - 1}")
        if self.fold and self.protocol != "in-domain":
            raise ValueError(f"{self.protocol} has no folds. Leave out --fold, or use --protocol in-domain")
        return self
