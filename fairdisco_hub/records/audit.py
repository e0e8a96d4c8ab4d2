"""The stored forms of an audit, which is published and so holds no id or path, and of a comparison."""

import math
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from fairdisco_hub.records.strict import Strict


def round_outward(low: float, high: float) -> tuple[float, float]:
    """Round an interval's ends to four decimals, since further digits are the simulation's noise."""
    return math.floor(low * 1e4) / 1e4, math.ceil(high * 1e4) / 1e4


class Chance(Strict):
    """What equal treatment scores on this test set: its central 95%, and how often it is this low."""

    low: float
    high: float
    p_value: float
    floor: float | None = None
    """The one-sided limit that goes with `p_value`: equal treatment scores this or more 95% of the time."""
    p_floor: float | None = None
    """The smallest p-value that the permutations can give, here and in the audit's `gap_p_value`."""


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
    p_value: float | None = None
    """For the sensitivity gap: the test that all groups have the same sensitivity."""
    adjusted_p_value: float | None = None
    """For the sensitivity gap: the same test within each diagnosis."""
    stratum: str | None = None
    """For the worst-case AUC: the band or diagnosis in which it is lowest, as a sentence would name it."""

    @classmethod
    def of(cls, value: float, low: float, high: float) -> "Estimate":
        """Store a value with an interval that holds it."""
        low, high = round_outward(min(low, value), max(high, value))
        return cls(value=value, low=low, high=high)

    @model_serializer(mode="wrap")
    def _without_unused(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        always = ("value", "low", "high")
        return {name: item for name, item in serialise(self).items() if name in always or item is not None}


class Cases(Strict):
    """The counts behind sensitivity and specificity."""

    positives: int
    missed: int
    negatives: int
    false_alarms: int


class Misses(Cases):
    """How one rule fares on some rows. The intervals are Wilson's, widened where patients repeat."""

    sensitivity: Estimate
    specificity: Estimate


class Subset(Strict):
    """Some of the rows. The intervals are Clopper and Pearson's, widened where patients repeat."""

    cases: Cases
    sensitivity: Estimate
    specificity: Estimate


class Diagnosis(Subset):
    """The rows of one diagnosis. Their class says which of them are positive."""

    bands: dict[str, Subset] = {}
    """Those that have a positive case of it. Where the scale has no bands, each group is one."""


class CancersAlone(Subset):
    """All rows but the positive ones that are precancerous."""

    positive_auc: Estimate


class Bound(Strict):
    positives: int
    missed: int
    low: float | None
    """The lower end of the sensitivity's exact 95% interval. None where there is no positive case."""
    passed: bool


class Gate(Strict):
    """Whether sensitivity is shown to reach a minimum, overall and in every band."""

    min_sensitivity: float
    passed: bool
    overall: Bound
    bands: dict[str, Bound]
    """All that the scale has, with rows or without. Where it has no bands, each group is one."""
    contaminated: bool = False
    """The model trained on some of these rows, so it does not pass, whatever the bounds."""


class Power(Strict):
    """What it takes to find a gap in sensitivity four times in five."""

    sensitivity: float
    """Over the groups that are compared. Gaps are measured down from here."""
    gap: float
    cases_needed: int | None
    """Positive cases in each of two groups, to find `gap`. None where sensitivity is below `gap`."""
    detectable_gap: dict[str, float | None]
    """By group, the smallest shortfall that these counts would show. None where none would show."""


class Unanswered(Strict):
    """The rows that the model declined. They stay in every figure."""

    rows: int
    positives: int
    """Those of the audit's positive class."""
    wrong: int
    """Those that count as given the wrong class, as each does that has no probabilities behind it."""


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
    cases: Cases | None = None
    positive_auc: Estimate | None = None
    """These four are for the audit's `positive` class, where it has one."""
    expected_sensitivity: float | None = None
    """What the group's mix of diagnoses predicts, from each one's sensitivity over all groups."""
    calibration_error: Estimate | None = None
    unanswered: Unanswered | None = None
    title: str | None = None
    """The group's name on pages, where that is not its key."""


class Audit(Strict):
    format: Literal[1, 2] = 2
    """2 adds what concerns diagnoses, the prevalence and the gate."""
    n: int
    unknown_group: int = 0
    """Rows that count toward the overall figures and toward no group."""
    patients: int | None = None
    """Where given, patients are resampled and permuted in place of rows."""
    unit: str = "patient"
    """What `patients` counts: patients, lesions or cases."""
    attribute: str = "skin type"
    """What the groups are."""
    scale: str | None = None
    """The groups' scale, as in `tables.groups`. None where it was not recorded."""
    classes: list[str]
    positive: str | None = None
    threshold: float | None = None
    """The probability from which a row counts as `positive`. None where no threshold was applied."""
    melanoma_threshold: float | None = None
    """Beside it, the probability of melanoma from which a row also counts as `positive`."""
    cases: Cases | None = None
    unanswered: Unanswered | None = None
    """None where the model cannot decline a row, or that was not recorded."""
    metrics: dict[str, Estimate]
    """By their names in `METRICS`, as it was when the audit was made."""
    gap_p_value: float | None = None
    """One test of equal treatment that allows for looking at all three ratios."""
    groups: dict[str, Group]
    diagnoses: dict[str, Diagnosis] = {}
    """Melanoma first. Empty where none were recorded, or no class is the positive one."""
    unmatched_groups: list[str] = []
    """Those whose cases share no diagnosis with another group's, so the adjusted test cannot judge them."""
    without_precancerous: CancersAlone | None = None
    """None unless some positive cases are precancerous."""
    prevalence: float | None = None
    """The user's, at which `ppv` and `npv` hold. It is never the test set's."""
    gate: Gate | None = None
    left_out: dict[str, list[str]] = {}
    """By class, the groups that have no row of it. Figures built on recall skip those cells."""
    absent_classes: list[str] = []
    """Classes that no row truly has."""
    min_group_size: int | None = None
    """The rows that a group needs to be compared with others; for the sensitivity gap, the positive cases."""
    power: Power | None = None
    findings: list[str] = []
    """Plain sentences: who is missed, whether that is beyond chance, what is too small to tell."""
    notes: list[str] = []
    """What was read, guessed or left out on the way in."""


class Change(Strict):
    """A figure for models A and B, each the mean over its seeds. `value` is B minus A."""

    a: float | None = None
    b: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    p_floor: float | None = None
    """The smallest p-value that the simulation can give. None where the test is exact."""
    reason: str | None = None
    perfect: float | None = None
    """For DPM: what a classifier with no errors scores."""


class PairedMisses(Strict):
    """How many positive cases each model missed, as means over its seeds."""

    positives: int
    a: float
    b: float
    both: float


class SubsetChange(Strict):
    n: int
    missed: PairedMisses
    sensitivity: Change
    specificity: Change


class DiagnosisChange(SubsetChange):
    bands: dict[str, PairedMisses] = {}
    """Those that have a positive case of it. Where the scale has no bands, each group is one."""


class GroupChange(Strict):
    n: int
    accuracy: Change
    balanced_accuracy: Change
    missed: PairedMisses | None = None
    sensitivity: Change | None = None
    specificity: Change | None = None
    positive_auc: Change | None = None
    title: str | None = None


class Side(Strict):
    name: str
    seeds: int
    threshold: float | None = None
    melanoma_threshold: float | None = None


class Comparison(Strict):
    format: Literal[1, 2] = 2
    n: int
    patients: int | None = None
    unit: str = "patient"
    attribute: str
    scale: str | None = None
    classes: list[str]
    positive: str | None = None
    a: Side
    b: Side
    missed: PairedMisses | None = None
    min_group_size: int | None = None
    metrics: dict[str, Change]
    groups: dict[str, GroupChange]
    bands: dict[str, SubsetChange] = {}
    """Those that join several groups. Like the next two, it is empty with no positive class."""
    ungrouped: SubsetChange | None = None
    """The rows of unknown group, where others have one."""
    diagnoses: dict[str, DiagnosisChange] = {}
    prevalence: float | None = None
    levelling_down: dict[str, Literal["a", "b"]] = {}
    """By ratio, the model whose better score comes from a worse best group, with no gain for the worst."""
    findings: list[str] = []
    notes: list[str] = []
