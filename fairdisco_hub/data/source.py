"""A dataset once it is read, whatever form it came in."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class About:
    name: str
    licence: str | None = None
    credit: str | None = None
    public: bool = False
    synthetic: bool = False
    obtain: str = ""
    """A sentence on where its images come from."""
    stratify_paper: bool = True


@dataclass
class Source:
    about: About
    rows: pd.DataFrame
    """Every row of the table, in its order.

    Always: `id`, `label`, `group` (None if unknown), `stratum` (the class that splits balance), `condition`
    (the finest label), `image` (as the table names it) and `path` (None if there is no such file).
    Where the data has them: `patient` and `source` ('' if unknown), and `given` (the table's own split).
    """
    taxonomy: dict[str, list[str]] = field(default_factory=dict)
    duplicates: Path | None = None
    searched: str = ""
    """Where images were looked for."""
