"""How a dataset is read and split."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from fairdisco_hub.errors import invalid, unknown
from fairdisco_hub.records.class_maps import read_class_map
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
    """A file of `id,split`, or named splits with commas between them."""
    classes: int | None = None
    images: str | None = None
    image_column: str | None = None
    label_column: str | None = None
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
        """Options from flags or keywords, where None means that one was not given."""
        try:
            return cls(**{name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            raise invalid("An option", error) from error

    @model_validator(mode="before")
    @classmethod
    def _rows_of_the_protocol(cls, given: Any) -> Any:
        if isinstance(given, dict) and str(given.get("protocol")).startswith(("paper-", "out-domain-")):
            return {"keep_unknown_groups": False, **given}
        return given

    @field_validator("split", "images", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value

    @field_validator("group_column")
    @classmethod
    def _one_column_as_text(cls, value: str | list[str] | None) -> str | list[str] | None:
        """As every release has stored it, so that a run resumes however its one column is given."""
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
