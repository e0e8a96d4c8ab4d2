"""The stored forms of an audit, which is published and so holds no id or path, and of a comparison."""

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from fairdisco_hub.records.strict import Strict


class Chance(Strict):
    """What equal treatment scores on this test set: its central 95%, and how often it is this low."""

    low: float
    high: float
    p_value: float


class Estimate(Strict):
    """A fraction with its 95% interval, or None with the reason."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    chance: Chance | None = None
    """For PQD, DPM and EOM."""
    perfect: float | None = None
    """For DPM: what a classifier with no errors scores, since prevalence differs between groups."""

    @model_serializer(mode="wrap")
    def _without_unused(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        always = ("value", "low", "high")
        return {name: item for name, item in serialise(self).items() if name in always or item is not None}


class Group(Strict):
    n: int
    accuracy: Estimate
    balanced_accuracy: Estimate
    support: dict[str, int]
    """Rows of each true class."""
    recall: dict[str, Estimate]
    precision: dict[str, Estimate]
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    """Both for the audit's `positive` class, where it has one."""


class Audit(Strict):
    format: Literal[1] = 1
    n: int
    unknown_group: int = 0
    """Rows that count toward the overall figures and toward no group."""
    patients: int | None = None
    """Where given, patients are resampled and permuted in place of rows."""
    attribute: str = "skin type"
    """What the groups are."""
    classes: list[str]
    positive: str | None = None
    metrics: dict[str, Estimate]
    """accuracy, balanced_accuracy, macro_f1, auc, calibration_error, worst_group_accuracy,
    worst_group_balanced_accuracy, equalized_odds_gap, pqd, dpm and eom."""
    gap_p_value: float | None = None
    """One test of equal treatment that allows for looking at all three ratios."""
    groups: dict[str, Group]
    left_out: dict[str, list[str]] = {}
    """By class, the groups that have no row of it. Figures built on recall skip those cells."""
    findings: list[str] = []
    """Plain sentences: who fares worst, whether that is beyond chance, what is too small to tell."""


class Change(Strict):
    """A figure for models A and B, each the mean over its seeds. `value` is B minus A."""

    a: float | None = None
    b: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    reason: str | None = None


class GroupChange(Strict):
    n: int
    accuracy: Change
    balanced_accuracy: Change


class Side(Strict):
    name: str
    seeds: int


class Comparison(Strict):
    format: Literal[1] = 1
    n: int
    patients: int | None = None
    attribute: str
    classes: list[str]
    a: Side
    b: Side
    metrics: dict[str, Change]
    groups: dict[str, GroupChange]
    levelling_down: dict[str, Literal["a", "b"]] = {}
    """By ratio, the model whose better score comes from a worse best group, with no gain for the worst."""
    findings: list[str] = []
