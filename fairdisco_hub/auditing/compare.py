"""Two models on one test set: their rows paired, and each metric's difference tested."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.audit import (
    apply_metric,
    check_share,
    list_metrics,
    score_perfect_dpm,
    without_small_groups,
)
from fairdisco_hub.auditing.diagnoses import encode_diagnoses, find_strata
from fairdisco_hub.auditing.misses import (
    RATES,
    UNANSWERED,
    find_groups_in_gap,
    find_patients,
    resample_together,
    why_no_gap,
    why_one_sided,
)
from fairdisco_hub.auditing.subsets import join_into_bands
from fairdisco_hub.auditing.verdicts import list_verdicts
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.clinic import define_predictive_value
from fairdisco_hub.metrics.counts import Rates, accuracies, recalls
from fairdisco_hub.metrics.intervals import LEVEL, Difference, Simulation, estimate_difference
from fairdisco_hub.metrics.registry import METRICS, list_statistics
from fairdisco_hub.metrics.resampling import DRAWS, Resampled, encode_jointly
from fairdisco_hub.metrics.scores import Scored, estimate_score_difference, score_class_auc
from fairdisco_hub.metrics.sensitivity import estimate_paired_difference, run_mcnemar_test
from fairdisco_hub.metrics.statistics import Statistic, levels_down, of_class, within
from fairdisco_hub.metrics.worst_case import worst_case_difference
from fairdisco_hub.predictions.predictions import Predictions, choose_positive
from fairdisco_hub.records.audit import (
    Change,
    Comparison,
    DiagnosisChange,
    GroupChange,
    PairedMisses,
    Side,
    SubsetChange,
    round_outward,
)
from fairdisco_hub.tables import label_key, map_values

log = logging.getLogger(__name__)

# With fewer rows on either side, the rows cannot show the variance of an AUC.
FEWEST_FOR_AUC = 20
_REMEDY = "Score both models on one test set, or audit each alone."

Simulated = tuple[float, float, Difference]
"""A's value, B's, and their difference with its ends unrounded."""


def resample_models(models: Sequence[Sequence[Predictions]]) -> list[list[Resampled]]:
    """Draw the same resamples for every seed of every model, so that their differences are paired."""
    drawn = iter(resample_together([run for seeds in models for run in seeds]))
    return [[next(drawn) for _ in seeds] for seeds in models]


class Pair:
    """The seeds of A and of B, with their rows in one order and one coding.

    A `group` is a group's code, or None for all rows. Every change is B less A.
    """

    def __init__(self, a: list[Predictions], b: list[Predictions], min_group_size: int | None = None) -> None:
        self.a, self.b, self.runs, self.shared = a, b, [*a, *b], a[0]
        self.min_group_size = min_group_size
        self.patients = find_patients(self.runs)

    @cached_property
    def draws(self) -> list[list[Resampled]]:
        return resample_models([self.a, self.b])

    @cached_property
    def between_groups(self) -> "Pair":
        """The pair with only the groups that are large enough to be compared."""
        a, b = ([without_small_groups(run, self.min_group_size) for run in side] for side in (self.a, self.b))
        return self if a[0] is self.shared else Pair(a, b)

    @cached_property
    def diagnoses(self) -> tuple[list[str], np.ndarray]:
        """The names and each row's code, from the first run that has any."""
        return encode_diagnoses(next((run for run in self.runs if "diagnosis" in run.columns), self.shared))

    def regroup(self, names: list[str], codes: np.ndarray) -> "Pair":
        """Take other subsets of the rows as the groups."""
        a, b = ([replace(run, groups=names, group=codes) for run in side] for side in (self.a, self.b))
        return Pair(a, b)

    def compare(self, name: str, prevalence: float | None = None) -> Change:
        """Compare the models in one of `METRICS`."""
        if name in RATES:
            return self.compare_rate(name)
        if name == "positive_auc":
            return self.compare_auc()
        if name == "sensitivity_gap":
            return self._compare_gap()
        if name == "worst_case_auc":
            return self._compare_worst_cases()
        if METRICS[name].needs_prevalence:
            return self._compare_predictive_values(name, prevalence)
        found = [apply_metric(name, run) for run in self.between_groups.runs]
        if undefined := self._explain([one if isinstance(one, str) else None for one in found]):
            return undefined
        if isinstance(statistic := found[0], Statistic):
            return (self if statistic.kind == "mean" else self.between_groups).compare_counts(statistic)
        return _as_change(
            *self._simulate_scores([one for one in found if isinstance(one, Scored)], self.patients)
        )

    def compare_counts(self, statistic: Statistic) -> Change:
        return _as_change(*self.simulate(statistic), self._p_floor)

    def simulate(self, statistic: Statistic) -> Simulated:
        first, second = (Simulation(statistic, runs) for runs in self.draws)
        return first.value, second.value, estimate_difference(first, second)

    def compare_rate(self, name: str, group: int | None = None) -> Change:
        """Compare sensitivity or specificity. For single runs on independent rows, the test is exact."""
        shared, positive, rows = self.shared, self.shared.positive_code, self._select(group)
        of_cases = name == "sensitivity"
        rows &= (shared.label == positive) == of_cases
        if not rows.any():
            return Change(reason=why_one_sided(shared, name))
        in_group = None if group is None else within(group, of_class(positive, RATES[name]))
        a, b, found = self.simulate(in_group or METRICS[name].define(shared))
        if all(np.array_equal(run.prediction, shared.prediction) for run in self.runs):
            return _as_change(a, b, found, self._p_floor)
        by_a, by_b = (
            np.mean([(run.prediction[rows] == positive) == of_cases for run in side], axis=0)
            for side in (self.a, self.b)
        )
        # The simulation allows for patients and seeds, and the formula for having few cases.
        least = estimate_paired_difference(by_b - by_a)
        low, high = min(found.low, least.low), max(found.high, least.high)
        p_value = max(found.p_value, least.p_value)
        p_floor: float | None = self._p_floor
        linked = self.patients is not None and len(np.unique(self.patients[rows])) < rows.sum()
        if not linked and len(self.runs) == 2:
            p_value, p_floor = run_mcnemar_test(int((by_a > by_b).sum()), int((by_b > by_a).sum())), None
            # At the margin, the interval yields to the exact test.
            if (low <= 0 <= high) == (p_value < LEVEL):
                low, high = (0.0, high) if found.value > 0 else (low, 0.0)
        return _as_change(a, b, Difference(found.value, low, high, p_value), p_floor)

    def compare_auc(self, group: int | None = None) -> Change:
        """Compare the AUC of the positive class."""
        rows = self._select(group)
        negatives, positives = np.bincount(self.shared.label[rows] == self.shared.positive_code, minlength=2)
        if not (negatives and positives):
            return Change(reason=why_one_sided(self.shared, "specificity" if positives else "sensitivity"))
        if undefined := self._explain_no_scores():
            return undefined
        change = _as_change(*self.simulate_auc(rows))
        if min(negatives, positives) < FEWEST_FOR_AUC:
            reason = f"under {FEWEST_FOR_AUC} rows are positive, or under {FEWEST_FOR_AUC} are not"
            return Change(a=change.a, b=change.b, reason=reason)
        return change

    def simulate_auc(self, rows: np.ndarray | slice = slice(None)) -> Simulated:
        is_positive = self.shared.label[rows] == self.shared.positive_code
        areas = [score_class_auc(is_positive, np.asarray(run.positive_score)[rows]) for run in self.runs]
        return self._simulate_scores(areas, None if self.patients is None else self.patients[rows])

    def count_paired_misses(self, group: int | None = None, among: np.ndarray | bool = True) -> PairedMisses:
        """Set each seed of A against each seed of B."""
        rows = self._select(group) & among & (self.shared.label == self.shared.positive_code)
        by_a, by_b = (np.mean([~run.correct[rows] for run in side], axis=0) for side in (self.a, self.b))
        return PairedMisses(positives=int(rows.sum()), a=by_a.sum(), b=by_b.sum(), both=by_a @ by_b)

    def compare_subset(self, group: int) -> SubsetChange:
        return SubsetChange(
            n=int(self._select(group).sum()),
            missed=self.count_paired_misses(group),
            sensitivity=self.compare_rate("sensitivity", group),
            specificity=self.compare_rate("specificity", group),
        )

    @property
    def _p_floor(self) -> float:
        return 2 / (1 + len(self.draws[0][0].draws.actual))

    def _explain_no_scores(self) -> Change | None:
        return self._explain(
            [run.why_no_probabilities if run.positive_score is None else None for run in self.runs]
        )

    def _compare_worst_cases(self) -> Change:
        if undefined := self._explain_no_scores():
            return undefined
        strata = find_strata(self.shared, self.diagnoses[1], self.patients)
        a, b = ([np.asarray(run.positive_score) for run in side] for side in (self.a, self.b))
        if (found := worst_case_difference(strata, a, b)) is None:
            return Change(reason=str(METRICS["worst_case_auc"].apply(self.shared)))
        before = float(np.mean([min(area for area, _ in strata.measure(scores)) for scores in a]))
        return _as_change(before, before + found.value, found, None)

    def _compare_predictive_values(self, name: str, prevalence: float | None) -> Change:
        if prevalence is None:
            return Change(reason=str(METRICS[name].apply(self.shared)))
        is_positive = self.shared.label == self.shared.positive_code
        if not np.ptp(is_positive.astype(int)):
            return Change(
                reason=why_one_sided(self.shared, "specificity" if is_positive[0] else "sensitivity")
            )
        statistic = define_predictive_value(name, self.shared.positive_code, prevalence)
        reasons = [UNANSWERED[name] if np.isnan(statistic(run.counts)) else None for run in self.runs]
        return self._explain(reasons) or self.compare_counts(statistic)

    def _select(self, group: int | None) -> np.ndarray:
        return np.ones(len(self.shared), bool) if group is None else self.shared.group == group

    def _explain(self, reasons: list[str | None]) -> Change | None:
        """Give the first run's reason for having no value, if any has one."""
        for place, reason in enumerate(reasons):
            if reason:
                side = "both" if len(set(reasons)) == 1 else "A" if place < len(self.a) else "B"
                return Change(reason=f"for {side}, {reason}")
        return None

    def _simulate_scores(self, runs: Sequence[Scored], patients: np.ndarray | None) -> Simulated:
        first, second = runs[: len(self.a)], runs[len(self.a) :]
        a, b = (float(np.mean([run.value for run in side])) for side in (first, second))
        return a, b, estimate_score_difference(first, second, patients)

    def _compare_gap(self) -> Change:
        compared = find_groups_in_gap(self.shared, self.min_group_size)
        if len(compared) < 2:
            return Change(reason=why_no_gap(self.shared, self.min_group_size))
        gap = METRICS["sensitivity_gap"].define(self.shared)
        return self.compare_counts(
            replace(gap, rates=lambda counts: Rates(*(part[..., compared] for part in gap.rates(counts))))
        )


def _as_change(a: float, b: float, found: Difference, p_floor: float | None = 2 / (1 + DRAWS)) -> Change:
    low, high = round_outward(found.low, found.high)
    return Change(a=a, b=b, value=found.value, low=low, high=high, p_value=found.p_value, p_floor=p_floor)


def pair_up(a: list[Predictions], b: list[Predictions], positive: object, min_group_size: int | None) -> Pair:
    """Put two models' seeds in one order and one coding, and refuse different test sets."""
    runs = [a[0], *(_put_in_order(a[0], run) for run in (*a[1:], *b))]
    spelling: dict[str, str] = {}
    for name in (name for run in runs for name in run.classes):
        spelling.setdefault(label_key(name), name)
    classes = list(spelling.values())
    if positive is None:
        positive = next((run.positive for run in runs if run.positive is not None), None)
    runs = [replace(run.in_classes(classes), positive=choose_positive(classes, positive)) for run in runs]
    return Pair(runs[: len(a)], runs[len(a) :], min_group_size)


def _put_in_order(first: Predictions, other: Predictions) -> Predictions:
    """Give `other` the order of `first`'s, which must be the same images, labels and groups."""
    if counted := [read.name for read in (first, other) if read.from_counts]:
        raise FairDiscoError(
            f"{counted[0]} is a table of counts, which does not say which cases both models missed. "
            "Give tables with a row for each image, or audit each alone."
        )
    apart = f"{first.name} and {other.name} are different test sets"
    if first.scale != other.scale and "categories" not in (first.scale, other.scale):
        raise FairDiscoError(
            f"{apart}: their groups are on the scales {first.scale} and {other.scale}. {_REMEDY}"
        )
    by_id = "id" in first.columns and "id" in other.columns
    if by_id and not (first.sure_of_ids and other.sure_of_ids):  # Such as paths on two machines.
        by_id = first.columns["id"].isin(other.columns["id"]).any()
    if by_id:
        ours, theirs = first.columns["id"], other.columns["id"]
        order = pd.Index(theirs).get_indexer(ours)
        if len(ours) != len(theirs) or (order < 0).any():
            alone = {"first": ours[order < 0], "second": theirs[~theirs.isin(ours)]}
            ways = [
                f"{len(ids):,} only in the {side} ({listing(ids, 2)})"
                for side, ids in alone.items()
                if len(ids)
            ]
            raise FairDiscoError(
                f"{apart}: {(order >= 0).sum():,} ids are in both, {', '.join(ways)}. {_REMEDY}"
            )
        other = other.take(order)
        names, remedy = ours, _REMEDY
    else:
        remedy = "With no ids, rows are paired by position. Name the ids' column with --id-column."
        if len(first) != len(other):
            raise FairDiscoError(f"{apart}: they have {len(first):,} and {len(other):,} rows. {remedy}")
        names = "row " + pd.Series(np.arange(len(first)) + 1).astype(str)
    for column, known in (("label", "classes"), ("group", "groups")):
        left, right = (
            np.array([*getattr(one, known), "unknown"], object)[getattr(one, column)]
            for one in (first, other)
        )
        keys = {name: label_key(name) for name in {*left, *right}}
        if len(
            changed := np.flatnonzero(map_values(pd.Series(left), keys) != map_values(pd.Series(right), keys))
        ):
            row = changed[0]
            raise FairDiscoError(
                f"{apart}: the {column} differs in {len(changed):,} of {len(left):,} rows, such as "
                f"{names[row]} ({left[row]!r} and {right[row]!r}). {remedy}"
            )
    if not by_id:
        _check_order(first, other)
        log.warning("There are no ids to pair by, so rows are paired by position.")
    return other


def _check_order(first: Predictions, other: Predictions) -> None:
    """Refuse files sorted into blocks of label and group, which would agree row by row in any order."""
    # Outcomes are stored in the order of their ids, and what a program passes is in the order that it means.
    sources = [Path(read.name) for read in (first, other) if not read.records]
    if not any(source.exists() and source.suffix != ".outcomes" for source in sources):
        return
    cells = encode_jointly([first.label, first.group])
    blocks = 1 + np.count_nonzero(np.diff(cells))
    if blocks == cells.max() + 1 < len(cells):
        raise FairDiscoError(
            f"{first.name} and {other.name} have no ids in common to pair by, and both are sorted by label "
            "and group, so nothing shows that a row is the same image in both. Name the ids' column with "
            "--id-column. If the rows are in one order, add a column `id` that numbers them."
        )


def compare_pair(pair: Pair, prevalence: float | None = None) -> Comparison:
    """Compare the models in every metric and every group, and word the result."""
    shared, between = pair.shared, pair.between_groups
    check_share("--prevalence", prevalence, "0.02 for 2%", shared)
    metrics = {name: pair.compare(name, prevalence) for name in list_metrics(shared)}
    if metrics["dpm"].value is not None:
        metrics["dpm"].perfect = score_perfect_dpm(between.shared)
    comparison = Comparison(
        n=len(shared),
        patients=None if pair.patients is None else int(pair.patients.max()) + 1,
        unit=next((run.unit for run in pair.runs if run.patient is not None), shared.unit),
        attribute=shared.attribute,
        scale=shared.scale,
        classes=shared.classes,
        positive=shared.positive_class,
        a=_describe_side(pair.a),
        b=_describe_side(pair.b),
        missed=None if shared.positive_class is None else pair.count_paired_misses(),
        min_group_size=pair.min_group_size,
        metrics=metrics,
        groups={name: _compare_group(pair, code) for code, name in enumerate(shared.groups)},
        levelling_down=_find_levelling_down(between, metrics),
        prevalence=None if prevalence is None else float(prevalence),
        notes=[*_join_notes(pair), *_note_other_diagnoses(pair)],
    )
    if shared.positive_class is not None:
        _add_subsets(comparison, pair)
    comparison.findings = list_verdicts(comparison)
    return comparison


def _add_subsets(comparison: Comparison, pair: Pair) -> None:
    """Compare the misses in each band, among the rows of no group, and in each diagnosis."""
    shared, banded = pair.shared, join_into_bands(pair.shared)
    by_band, by_diagnosis = pair.regroup(banded.groups, banded.group), pair.regroup(*pair.diagnoses)
    comparison.bands = {
        band: by_band.compare_subset(code)
        for code, band in enumerate(banded.groups)
        if np.ptp(shared.group[banded.group == code])
    }
    if shared.groups and (shared.group < 0).any():
        comparison.ungrouped = pair.regroup(["unknown"], np.where(shared.group < 0, 0, -1)).compare_subset(0)
    names, codes = pair.diagnoses
    for code, name in enumerate(names):
        cases = (codes == code) & (shared.label == shared.positive_code) & (banded.group >= 0)
        bands = {
            banded.groups[band]: by_band.count_paired_misses(band, cases)
            for band in np.unique(banded.group[cases])
        }
        comparison.diagnoses[name] = DiagnosisChange(**dict(by_diagnosis.compare_subset(code)), bands=bands)


def _note_other_diagnoses(pair: Pair) -> list[str]:
    given = [run.columns["diagnosis"].to_numpy(object) for run in pair.runs if "diagnosis" in run.columns]
    differing = max((int((other != given[0]).sum()) for other in given[1:]), default=0)
    return (
        [f"The tables differ in the diagnosis of {differing:,} rows. The first's is used."]
        if differing
        else []
    )


def _compare_group(pair: Pair, group: int) -> GroupChange:
    shared = pair.shared
    change = GroupChange(
        n=int(shared.counts.actual[group].sum()),
        accuracy=pair.compare_counts(within(group, accuracies)),
        balanced_accuracy=pair.compare_counts(within(group, recalls)),
        title=shared.group_names.get(shared.groups[group]),
    )
    if shared.positive_class is not None:
        change.missed, change.positive_auc = pair.count_paired_misses(group), pair.compare_auc(group)
        change.sensitivity, change.specificity = (pair.compare_rate(name, group) for name in RATES)
    return change


def _describe_side(runs: list[Predictions]) -> Side:
    thresholds = {(run.threshold, run.melanoma_threshold) for run in runs if run.threshold is not None}
    alike = len(thresholds) == 1 and all(run.threshold is not None for run in runs)
    threshold, melanoma = thresholds.pop() if alike else (None, None)
    return Side(name=runs[0].name, seeds=len(runs), threshold=threshold, melanoma_threshold=melanoma)


def _join_notes(pair: Pair) -> list[str]:
    of_a, of_b = (dict.fromkeys(note for run in side for note in run.notes) for side in (pair.a, pair.b))
    return [
        note if note in of_a and note in of_b else f"{'A' if note in of_a else 'B'}: {note}"
        for note in of_a | of_b
    ]


def _find_levelling_down(pair: Pair, metrics: dict[str, Change]) -> dict[str, Literal["a", "b"]]:
    levelling: dict[str, Literal["a", "b"]] = {}
    for name, ratio in list_statistics().items():
        change = metrics.get(name, Change())
        # DPM's rates are of predictions, right or wrong, so no group is better off for a higher one.
        if ratio.kind != "ratio" or METRICS[name].better != "higher":
            continue
        if not change.value or change.p_value is None or change.p_value >= LEVEL:
            continue
        rates = [np.stack([ratio.rates(run.counts).values for run in side]) for side in (pair.a, pair.b)]
        if levels_down(*(rates if change.value > 0 else rates[::-1])):
            levelling[name] = "b" if change.value > 0 else "a"
    return levelling
