"""The one table type, and the forms that it is written in."""

import html
import io
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
import rich.table
from rich import box
from rich.console import Console

from fairdisco_hub.records.audit import Change, Estimate
from fairdisco_hub.records.result import Record
from fairdisco_hub.reports.pages import fraction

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


METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "auc": "Macro AUC",
    "worst_group_accuracy": "Worst group's accuracy",
    "pqd": "PQD",
    "dpm": "DPM",
    "eom": "EOM",
}


@dataclass(frozen=True)
class TitledTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def markdown_text(text: object) -> str:
    """Anyone's text as one line of Markdown that shows it as it is."""
    line = re.sub(r"([\\`*\[\]|~$#]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(text).split()))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(table: TitledTable) -> str:
    lines = [map(markdown_text, table.header), ["---"] * len(table.header)]
    lines += [map(markdown_text, row) for row in table.rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def span(low: float | None, high: float | None, digits: int = 3) -> str:
    return "" if low is None or high is None else f"{low:.{digits}f} to {high:.{digits}f}"


def with_span(estimate: Estimate | None, digits: int = 3) -> str:
    if estimate is None or estimate.value is None:
        return "n/a"
    interval = span(estimate.low, estimate.high, digits)
    return fraction(estimate.value, digits) + (f" ({interval})" if interval else "")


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
