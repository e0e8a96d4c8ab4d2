"""What every page and plot shares: the templates' environment, the style and the colours."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import jinja2

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555", "#b8a800")
_MAKER = "fairdisco-hub report"
FIGURE_MARK = _MAKER.encode()


def fraction(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


@cache
def templates() -> jinja2.Environment:
    """Templates are named from this folder, such as `cards/card.md`. HTML and SVG escape text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairdisco_hub.reports", "."),
        autoescape=jinja2.select_autoescape(("html", "svg")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["fraction"] = fraction
    return environment


def render(template: str, /, **values: Any) -> str:
    return templates().get_template(template).render(**values)


@contextmanager
def new_figure(width: float, height: float) -> Iterator["Figure"]:
    """A figure in the house style, without pyplot's global state. Any script draws without warnings."""
    from matplotlib.rcsetup import cycler

    from fairdisco_hub.reports.house_figure import HouseFigure, house_style

    with house_style(**{"axes.prop_cycle": cycler(color=COLOURS)}):
        yield HouseFigure(figsize=(width, height), layout="constrained")


def figure_bytes(figure: "Figure", form: str) -> bytes:
    """The figure as a file: png, pdf or svg."""
    from fairdisco_hub.reports.house_figure import house_style

    file = io.BytesIO()
    # Publishers refuse Matplotlib's default, Type 3 fonts.
    with house_style(**{"pdf.fonttype": 42}):
        figure.savefig(file, format=form, dpi=150, metadata={"Creator": _MAKER})
    return file.getvalue()


def svg(figure: "Figure") -> str:
    """The figure as an `<svg>` element with its text escaped, the same bytes each time."""
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
