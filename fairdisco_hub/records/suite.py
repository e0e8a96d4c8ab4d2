"""A suite file, and one of the runs that it stands for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, JsonValue

from fairdisco_hub.records.strict import Strict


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
