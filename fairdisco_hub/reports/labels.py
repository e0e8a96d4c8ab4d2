"""Anyone's names are fitted into a plot by wrapping them, so that no two read the same."""

import textwrap
from collections import Counter
from collections.abc import Iterable

from rich.cells import cell_len


def wrap_label(text: str, width: int, lines: int = 4) -> str:
    """Wrap text to `width` Latin letters. Only what would overflow `lines` lines loses its middle."""
    text = " ".join(text.split())
    letters = width if cell_len(text) <= len(text) else width // 2
    if len(text) > (most := letters * lines):
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    text = textwrap.fill(text, letters)
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    return "\u200b" + text if text.startswith("_") else text


def wrap_labels(names: Iterable[str], width: int, lines: int = 4) -> list[str]:
    """Wrap names, and number any that would then be alike."""
    labels = [wrap_label(name, width, lines) for name in names]
    repeats = Counter(labels)
    return [label if repeats[label] == 1 else f"{place}: {label}" for place, label in enumerate(labels, 1)]


def measure_labels(labels: Iterable[str]) -> tuple[int, int]:
    """Give the longest line's width in Latin letters, and the most lines in one label."""
    parts = [label.split("\n") for label in labels]
    return max((cell_len(line) for lines in parts for line in lines), default=0), max(
        map(len, parts), default=1
    )


def fit_row(labels: Iterable[str]) -> float:
    """Give the height in inches of a row that has room for any of the labels."""
    return 0.09 + 0.15 * measure_labels(labels)[1]
