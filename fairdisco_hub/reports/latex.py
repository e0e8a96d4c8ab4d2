"""Tables for a paper, in LaTeX with booktabs."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fairdisco_hub.records.result import Record

LATEX_MARK = rb"\A% Made by fairdisco-hub"
_OPENING = "% Made by fairdisco-hub. It needs \\usepackage{booktabs,graphicx}.\n"
# pandas escapes what would be markup. These would print as other signs, or be read as a row's options.
_SIGNS = str.maketrans(
    {"±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}"}
)
_NO_WIDER_THAN_THE_TEXT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_NO_OVERRIDES = ("data", "out", "method", "seed", "protocol", "fold", "split")


class Cell(NamedTuple):
    text: str
    beneath: str = ""
    """In small print on a line of its own, such as an interval."""
    bold: bool = False


@dataclass(frozen=True)
class LatexTable:
    label: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    text_columns: int = 1


def latex_file(tables: Iterable[LatexTable]) -> str:
    return _OPENING + "\n".join(map(_latex, tables))


def _escaped(texts: list[str]) -> list[str]:
    lines = pd.DataFrame([" ".join(text.split()) for text in texts]).style.format(escape="latex")
    return lines.hide().hide(axis="columns").to_string().translate(_SIGNS).split("\n")[:-1]


def _latex(table: LatexTable) -> str:
    lines = []
    for row in table.rows:
        texts, small = (_escaped([getattr(cell, part) for cell in row]) for part in ("text", "beneath"))
        lines.append(
            [rf"\textbf{{{text}}}" if cell.bold else text for cell, text in zip(row, texts, strict=True)]
        )
        if any(small):
            lines.append([text and rf"{{\scriptsize {text}}}" for text in small])
    titles = _escaped(table.header)
    styled = pd.DataFrame(lines, columns=titles).style.hide()
    text = styled.to_latex(
        hrules=True,
        position_float="centering",
        caption=_escaped([table.caption])[0],
        label=f"tab:{table.label}",
        column_format="l" * table.text_columns + "c" * (len(titles) - table.text_columns),
    )
    text = text.replace(r"\begin{tabular}", f"{_NO_WIDER_THAN_THE_TEXT}\n\\begin{{tabular}}")
    return text.replace(r"\end{tabular}", r"\end{tabular}}")


def how_trained(records: Mapping[str, Iterable[Record]]) -> str:
    """For a caption: the recipe, and every setting that departs from it, for all the entries and for each."""
    own = {
        name: list(dict.fromkeys(setting for record in runs for setting in _overrides(record)))
        for name, runs in records.items()
    }
    shared = [
        setting for setting in next(iter(own.values()), []) if all(setting in one for one in own.values())
    ]
    sentences = [f"Settings: {', '.join(shared)}."] if shared else []
    for name, settings in own.items():
        if further := [setting for setting in settings if setting not in shared and setting not in name]:
            sentences.append(f"For {name}: {', '.join(further)}.")
    return " ".join(sentences)


def _overrides(record: Record) -> Iterator[str]:
    """A run's command holds exactly the settings that its recipe and its method do not give."""
    words = shlex.split(record.training.command) if record.training else []
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        name = word.removeprefix("--").replace("-", "_")
        if not word.startswith("--") or name in _NO_OVERRIDES:
            continue
        if following.startswith("--"):
            yield f"{name.removeprefix('no_')}={'false' if name.startswith('no_') else 'true'}"
        else:
            yield following if name == "set" else f"{name}={following}"
