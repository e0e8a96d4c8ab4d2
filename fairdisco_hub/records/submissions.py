"""A submission to the leaderboard: one small file that names a checkpoint and claims no score."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from fairdisco_hub.files import read_mapping
from fairdisco_hub.records.strict import Strict

SUFFIXES = (".yaml", ".yml")


class Submission(Strict):
    format: Literal[1] = 1
    hub_id: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str = Field(pattern=r"^[0-9a-f]{40}$")
    """A whole commit id. A branch or a tag could move after the model was scored."""
    name: str | None = Field(None, min_length=1, max_length=100)
    label_map: dict[str, str] = {}


def read_submission(path: Path) -> Submission:
    remedy = "It takes a hub_id, and a 40-digit commit as revision."
    return Submission.validate_fields(read_mapping(path, "leaderboard entry"), f"The entry {path}", remedy)
