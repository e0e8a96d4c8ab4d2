"""The base of every stored form, and the one reader of those that state their format."""

import json
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, invalid


class Strict(BaseModel):
    """A form in which an unknown field is a mistake, not something to skip."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Bring the JSON of any format that is read to today's fields. See `migrations`."""
        return stored

    @classmethod
    def read_versioned(cls, contents: bytes | dict[str, Any], place: object, remedy: str) -> Self:
        """Read JSON, parsed or not, of any format up to the latest that the form's first field allows."""
        try:
            stored = json.loads(contents) if isinstance(contents, bytes) else contents
        except (ValueError, RecursionError) as error:
            raise FairDiscoError(f"{place} is damaged: it is not JSON ({error}). {remedy}") from error
        key, field = next(iter(cls.model_fields.items()))
        latest = max(get_args(field.annotation), default=field.default)
        found = stored.get(key) if isinstance(stored, dict) else None
        if not isinstance(found, int) or found < 1:
            raise FairDiscoError(
                f"{place} is damaged, or another kind of file: it states no format. {remedy}"
            )
        if found > latest:
            raise FairDiscoError(
                f"{place} has format {found}, and this version reads up to {latest}. Upgrade fairdisco-hub."
            )
        # A migration reads JSON that nothing has checked. Where it stumbles, validation names the field.
        try:
            stored = cls.migrate(stored)
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            cls.validate_fields(stored, place, remedy)
            raise FairDiscoError(f"{place} is damaged ({error!r}). {remedy}") from error
        return cls.validate_fields(stored, place, remedy)

    @classmethod
    def read_file(cls, path: Path, kind: str, remedy: str) -> Self:
        limits.check_size(path, limits.RECORD_BYTES, kind)
        return cls.read_versioned(path.read_bytes(), path, remedy)

    @classmethod
    def validate_fields(cls, fields: dict[str, Any], place: object, remedy: str = "") -> Self:
        """Validate, and refuse with a message that names each wrong field."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise FairDiscoError(f"{invalid(place, error)} {remedy}".rstrip()) from error

    def text(self) -> str:
        """Give the contents of its file."""
        return self.model_dump_json() + "\n"
