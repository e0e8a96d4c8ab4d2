"""Figures as words."""

from fairdisco_hub.records.audit import Change, Estimate

LEVEL = 0.05


def with_interval(figure: Estimate | Change | None, sign: str = "") -> str:
    if figure is None or figure.value is None:
        return "n/a"
    return f"{figure.value:{sign}.3f} [{figure.low:{sign}.3f}, {figure.high:{sign}.3f}]"


def p_text(p_value: float) -> str:
    return f"p = {p_value:.3f}"
