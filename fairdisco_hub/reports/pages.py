"""Every page and plot shares these: the templates' environment, the style and the colours."""

import html
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import jinja2

from fairdisco_hub.reports.table import escape_markdown, format_cell, format_markdown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fairdisco_hub.reports.house_figure import HouseFigure

# Okabe and Ito's palette, which colour-blind readers can tell apart, and two of Tol's for ten Monk tones.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555", "#b8a800"),
    *("#332288", "#882255"),
)
_MAKER = "fairdisco-hub report"
PLOT_MARK = _MAKER.encode()


def fraction(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


@cache
def load_templates() -> jinja2.Environment:
    """Open the folder templates/. HTML escapes text, and Markdown has `text()` for that."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairdisco_hub.reports"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(fraction=fraction, cell=format_cell)
    environment.globals.update(text=escape_markdown, markdown=format_markdown)
    return environment


def render(template: str, /, **values: Any) -> str:
    return load_templates().get_template(template).render(**values)


def frame_page(page: str) -> str:
    """Put a page in a frame, which keeps its style from leaking into a notebook or the app."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:48rem;border:0"></iframe>'


@contextmanager
def start_plot(width: float, height: float) -> Iterator["HouseFigure"]:
    """Start a plot in the house style, without pyplot's global state. Any script draws without warnings."""
    from matplotlib.rcsetup import cycler

    from fairdisco_hub.reports.house_figure import HouseFigure, house_style

    with house_style(**{"axes.prop_cycle": cycler(color=COLOURS)}):
        yield HouseFigure(figsize=(width, height), layout="constrained")


def encode_plot(figure: "Figure", form: str) -> bytes:
    """Turn a plot into the contents of a file: png, pdf or svg."""
    from fairdisco_hub.reports.house_figure import house_style

    file = io.BytesIO()
    # Publishers refuse Matplotlib's default, Type 3 fonts.
    with house_style(**{"pdf.fonttype": 42}):
        figure.savefig(file, format=form, dpi=150, metadata={"Creator": _MAKER})
    return file.getvalue()


def svg(figure: "Figure", title: str | None = None) -> str:
    """Turn a plot into an `<svg>` element with its text escaped, the same bytes each time."""
    text = io.StringIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type")) | ({"Title": title} if title else {})
    figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
