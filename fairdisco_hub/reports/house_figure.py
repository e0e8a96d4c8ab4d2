"""Matplotlib's figure in the house style. It is slow to import, so only the functions that draw do."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

# Matplotlib's own font has no Chinese, Japanese, Korean, Thai or Indian scripts. These have, where installed.
_OTHER_SCRIPTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Bengali", "Noto Sans Tamil"),
    *("Noto Sans Thai", "Noto Sans Ethiopic", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"),
    *("Nirmala UI", "Leelawadee UI", "Ebrima"),
)


@cache
def _fonts() -> list[str]:
    installed = set(get_font_names())
    return ["sans-serif", *(name for name in _OTHER_SCRIPTS if name in installed)]


@contextmanager
def house_style(**more: Any) -> Iterator[None]:
    style: Any = {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.family": _fonts(),
        "font.size": 9,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "fairdisco",
        "text.parse_math": False,  # A label with dollar signs is text.
    }
    with matplotlib.rc_context(style | more), warnings.catch_warnings():
        # In an SVG the browser draws the text, with its own fonts. Elsewhere a box stands in.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class HouseFigure(Figure):
    """Keeps the style wherever it is drawn later, and shows in a notebook without pyplot."""

    def draw(self, renderer: Any) -> None:
        with house_style():
            super().draw(renderer)

    def get_tightbbox(self, *arguments: Any, **options: Any) -> Any:
        with house_style():
            return super().get_tightbbox(*arguments, **options)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()
