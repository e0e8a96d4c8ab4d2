"""Tables and sentences for the terminal, and a page for a notebook."""

import html
import io
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import rich.table
from rich import box
from rich.console import Console

from fairdisco_hub.records.audit import Change, Estimate

DISCLAIMER = "Brackets hold 95% intervals. Research software, not a medical device."


class Grid(NamedTuple):
    """A table of text, which the terminal and the page both show."""

    header: list[str]
    rows: list[list[str]]


def why_missing(figures: Mapping[str, Estimate | Change], titles: Mapping[str, str]) -> str:
    return "\n".join(f"{titles[name]} is n/a: {one.reason}." for name, one in figures.items() if one.reason)


def framed(page: str) -> str:
    """A page for a notebook, in a frame that keeps its style from leaking out."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:48rem;border:0"></iframe>'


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
        if not (part.rows if isinstance(part, Grid) else part):
            continue
        if isinstance(part, Grid):
            table = rich.table.Table(
                *map(_printable, part.header),
                box=box.SIMPLE_HEAD,
                show_edge=False,
                pad_edge=False,
                padding=(0, 1, 0, 0),
            )
            for row in part.rows:
                table.add_row(*map(_printable, row))
            console.print(table)
        else:
            console.print(_printable(part))
        console.print()
    return "\n".join(line.rstrip() for line in text.getvalue().replace("─", "-").rstrip().splitlines())


def _printable(text: str) -> str:
    """A label must not be able to recolour or rewrite the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)
