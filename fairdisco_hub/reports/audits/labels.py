"""Users' labels, made short enough for a plot and still told apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix

from rich.cells import cell_len


def short(text: str, most: int = 22) -> str:
    """On one line, and at most `most` Latin letters wide."""
    text = " ".join(text.split())
    if cell_len(text) > most:
        letters = most if cell_len(text) <= len(text) else most // 2
        text = text[: letters // 2] + "…" + text[1 - letters // 2 :]
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    return "\u200b" + text if text.startswith("_") else text


def distinct(names: Sequence[str], most: int = 22) -> list[str]:
    """Names that would shorten to one text show the part in which they differ, or failing that a number."""
    alike = defaultdict(list)
    for name in names:
        alike[short(name, most)].append(name)
    labels = [_differing_part(name, alike[short(name, most)], most) for name in names]
    repeats = Counter(labels)
    return [label if repeats[label] == 1 else f"{place}: {label}" for place, label in enumerate(labels, 1)]


def _differing_part(name: str, alike: list[str], most: int) -> str:
    if len(alike) == 1:
        return short(name, most)
    # From the start of the word in which they part, where that leaves room for the difference.
    parting = len(commonprefix(alike))  # noqa: RUF071 (these are not paths)
    word = name.rfind(" ", 0, parting) + 1
    start = word if parting - word < most // 2 else parting - most // 4
    rest = name[start:]
    letters = most - 2 if cell_len(rest) <= len(rest) else most // 2 - 1
    return short("…" * bool(start) + rest[:letters] + "…" * (len(rest) > letters), most)
