"""Figures as text, and tables of them for the terminal."""

import io
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rich import box
from rich.console import Console
from rich.table import Table

LEVEL = 0.05
DISCLAIMER = "Brackets hold 95% intervals. Research software, not a medical device."


class Bounded(Protocol):
    value: float | None
    low: float | None
    high: float | None


class Grid(NamedTuple):
    """A table of text, which the terminal and the page both show."""

    header: list[str]
    rows: list[list[str]]


def with_interval(figure: Bounded | None, sign: str = "") -> str:
    if figure is None or figure.value is None:
        return "n/a"
    return f"{figure.value:{sign}.3f} [{figure.low:{sign}.3f}, {figure.high:{sign}.3f}]"


def p_text(p_value: float) -> str:
    return f"p = {p_value:.3f}"


def as_text(parts: Sequence[str | Grid]) -> str:
    """Tables keep their full width, and sentences are left for the terminal to wrap."""
    text = io.StringIO()
    console = Console(
        file=text,
        width=10_000,
        markup=False,
        highlight=False,
        emoji=False,
        force_jupyter=False,
        color_system=None,
    )
    for part in parts:
        if isinstance(part, Grid):
            table = Table(
                *part.header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
            )
            for row in part.rows:
                table.add_row(*row)
            console.print(table)
        else:
            console.print(part)
        console.print()
    return "\n".join(line.rstrip() for line in text.getvalue().replace("─", "-").rstrip().splitlines())
