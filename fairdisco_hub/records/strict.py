"""The base of every stored form: an unknown field is a mistake, not something to skip."""

import json
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fairdisco_hub.errors import FairDiscoError, invalid


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def read_versioned(cls, contents: bytes, place: object, remedy: str) -> Self:
        """From the JSON of a file that states the `format` which is this form's default."""
        try:
            fields = json.loads(contents)
        except (ValueError, RecursionError) as error:
            raise FairDiscoError(f"{place} is not valid JSON ({error}). {remedy}") from error
        found, known = (
            fields.get("format") if isinstance(fields, dict) else None,
            cls.model_fields["format"].default,
        )
        if found != known:
            raise FairDiscoError(
                f"{place} has format {found!r}, and this version reads format {known}. Upgrade fairdisco-hub."
            )
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise FairDiscoError(f"{invalid(place, error)} {remedy}") from error
