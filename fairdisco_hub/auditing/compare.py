"""Two models on one test set: their rows paired, and each metric's difference tested."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.audit import (
    in_the_gap,
    outward,
    scored,
    why_no_gap,
    why_one_sided,
    why_unmeasured,
    why_unscored,
    without_small_groups,
)
from fairdisco_hub.auditing.verdicts import verdicts
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.counts import Counts, Rates, accuracies, recalls, specificities
from fairdisco_hub.metrics.intervals import LEVEL, Difference, Measured, difference
from fairdisco_hub.metrics.registry import FIGURES, detection_figures
from fairdisco_hub.metrics.resampling import Resampled, resample
from fairdisco_hub.metrics.scores import Scored, score_class_auc, score_difference
from fairdisco_hub.metrics.sensitivity import paired_difference, paired_misses_p
from fairdisco_hub.metrics.statistics import Statistic, levels_down, of_class, within
from fairdisco_hub.predictions.predictions import (
    Coded,
    Predictions,
    encode,
    merged_skin_types,
    positive_class,
)
from fairdisco_hub.records.audit import Change, Comparison, GroupChange, PairedMisses, Side
from fairdisco_hub.tables import label_key

log = logging.getLogger(__name__)


_REMEDY = "Score both models on one test set, or audit each alone."


def in_order_of(first: Predictions, other: Predictions) -> Predictions:
    """`other` with its rows in the order of `first`'s, which must be the same images, labels and groups."""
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
    by_id = "id" in first.rows and "id" in other.rows
    if by_id and not (first.sure_of_ids and other.sure_of_ids):  # Such as paths on two machines.
        by_id = first.rows["id"].isin(other.rows["id"]).any()
    if by_id:
        ours, theirs = first.rows["id"], other.rows["id"]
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
        other = other.taking(order)
        names, remedy = ours, _REMEDY
    else:
        remedy = "With no ids, rows are paired by position. Name the ids' column with --id-column."
        if len(first.rows) != len(other.rows):
            raise FairDiscoError(
                f"{apart}: they have {len(first.rows):,} and {len(other.rows):,} rows. {remedy}"
            )
        names = "row " + pd.Series(np.arange(len(first.rows)) + 1).astype(str)
    for column in ("label", "group"):
        left, right = (read.rows[column].fillna("unknown") for read in (first, other))
        if len(changed := np.flatnonzero(_keys(left) != _keys(right))):
            row = changed[0]
            raise FairDiscoError(
                f"{apart}: the {column} differs in {len(changed):,} of {len(left):,} rows, such as "
                f"{names[row]} ({left[row]!r} and {right[row]!r}). {remedy}"
            )
    if not by_id:
        log.warning("There are no ids to pair by, so rows are paired by position.")
    return other


def _keys(values: pd.Series) -> pd.Series:
    return values.map({value: label_key(value) for value in values.unique()})


# With fewer rows on either side, the rows cannot show the variance of an AUC.
FEWEST_FOR_AUC = 20


class Pair:
    """The runs of A and of B, with their rows in one order. `rows` is always a mask over them."""

    def __init__(self, a: list[Coded], b: list[Coded]) -> None:
        self.a, self.b, self.shared = a, b, a[0]
        self.patients = next((run.patient for run in (*a, *b) if run.patient is not None), None)

    @cached_property
    def _resampled(self) -> list[Resampled]:
        shared, predictions = self.shared, [run.prediction for run in (*self.a, *self.b)]
        return resample(shared.label, predictions, shared.group, shared.shape, self.patients)

    def undefined(self, why: Callable[[Coded], str | None]) -> Change | None:
        """The first run's reason for having no value, if any has one."""
        reasons = [why(run) for run in (*self.a, *self.b)]
        for place, reason in enumerate(reasons):
            if reason:
                side = "both" if len(set(reasons)) == 1 else "A" if place < len(self.a) else "B"
                return Change(reason=f"for {side}, {reason}")
        return None

    def by_counts(self, figure: Statistic) -> Change:
        return _change(*self._simulated(figure))

    def _simulated(self, figure: Statistic) -> tuple[float, float, Difference]:
        runs, of_a = self._resampled, len(self.a)
        first, second = Measured(figure, runs[:of_a]), Measured(figure, runs[of_a:])
        return first.value, second.value, difference(first, second)

    def by_scores(self, score: Callable[[Coded], Scored], rows: np.ndarray | slice = slice(None)) -> Change:
        first, second = ([score(run) for run in side] for side in (self.a, self.b))
        means = [float(np.mean([run.value for run in side])) for side in (first, second)]
        patients = None if self.patients is None else self.patients[rows]
        return _change(means[0], means[1], score_difference(first, second, patients))

    def detection_rate(self, figure: Statistic, positive: int, rows: np.ndarray) -> Change:
        """Sensitivity or specificity on `rows`. For single runs on independent rows, the test is exact."""
        a, b, found = self._simulated(figure)
        if all(np.array_equal(run.prediction, self.shared.prediction) for run in (*self.a, *self.b)):
            return _change(a, b, found)
        by_a, by_b = (
            np.mean(
                [(run.prediction[rows] == positive) == (run.label[rows] == positive) for run in side], axis=0
            )
            for side in (self.a, self.b)
        )
        # The simulation allows for patients and seeds, and the formula for having few cases.
        least = paired_difference(by_b - by_a)
        low, high, p_value = (
            min(found.low, least.low),
            max(found.high, least.high),
            max(found.p_value, least.p_value),
        )
        linked = self.patients is not None and len(np.unique(self.patients[rows])) < rows.sum()
        if not linked and len(self.a) == len(self.b) == 1:
            p_value = paired_misses_p(int((by_a > by_b).sum()), int((by_b > by_a).sum()))
            # At the margin, the interval yields to the exact test.
            if (low <= 0 <= high) == (p_value < LEVEL):
                low, high = (0.0, high) if found.value > 0 else (low, 0.0)
        return _change(a, b, Difference(found.value, low, high, p_value))

    def positive_auc(self, positive: int, rows: np.ndarray) -> Change:
        if undefined := self.undefined(
            lambda run: run.read.why_no_probabilities if run.probabilities is None else None
        ):
            return undefined
        labels = self.shared.label[rows]
        change = self.by_scores(
            lambda run: score_class_auc(labels == positive, run.ranking[rows, positive]), rows
        )
        if np.bincount(labels == positive).min() < FEWEST_FOR_AUC:
            reason = f"under {FEWEST_FOR_AUC} rows are positive, or under {FEWEST_FOR_AUC} are not"
            return Change(a=change.a, b=change.b, reason=reason)
        return change

    def misses(self, rows: np.ndarray) -> PairedMisses:
        """`rows` are positive cases. Each seed of A is set against each seed of B."""
        by_a, by_b = (np.mean([~run.correct[rows] for run in side], axis=0) for side in (self.a, self.b))
        return PairedMisses(positives=int(rows.sum()), a=by_a.sum(), b=by_b.sum(), both=by_a @ by_b)


def _change(a: float, b: float, found: Difference) -> Change:
    return Change.model_validate({"a": a, "b": b} | found._asdict() | outward(found.low, found.high))


def compare_predictions(
    a: list[Predictions],
    b: list[Predictions],
    *,
    merge_skin_types: bool = False,
    positive: object = None,
    min_group_size: int | None = None,
) -> tuple[Comparison, list[Coded], list[Coded]]:
    """Each side is one set of predictions for each seed. They come back paired and coded alike."""
    runs = [merged_skin_types(run) if merge_skin_types else run for run in (*a, *b)]
    runs[1:] = [in_order_of(runs[0], run) for run in runs[1:]]
    spelling: dict[str, str] = {}
    for name in (name for run in runs for name in run.classes):
        spelling.setdefault(label_key(name), name)
    coded = [encode(run, list(spelling.values())) for run in runs]
    pair = Pair(coded[: len(a)], coded[len(a) :])
    if positive is None:
        positive = next((run.positive for run in runs if run.positive is not None), None)
    comparison = _measure(pair, positive_class(pair.shared.classes, positive), min_group_size)
    comparison.findings = verdicts(comparison)
    return comparison, pair.a, pair.b


def _measure(pair: Pair, positive: str | None, min_group_size: int | None) -> Comparison:
    shared, between = pair.shared, pair
    if without_small_groups(shared, min_group_size) is not shared:
        between = Pair(
            *([without_small_groups(run, min_group_size) for run in side] for side in (pair.a, pair.b))
        )

    def by_counts(name: str) -> Change:
        source = pair if FIGURES[name].kind == "mean" else between
        undefined = source.undefined(lambda run: why_unmeasured(name, run, positive))
        return undefined or source.by_counts(FIGURES[name])

    def by_scores(name: str) -> Change:
        return pair.undefined(lambda run: why_unscored(run)[name]) or pair.by_scores(
            lambda run: scored(name, run)
        )

    metrics = _detection(pair, positive)
    missed = metrics.pop("missed", None)
    if positive is not None:
        metrics["sensitivity_gap"] = _gap(pair, positive, min_group_size)
    metrics |= {name: by_counts(name) for name in FIGURES}
    metrics |= {name: by_scores(name) for name in ("auc", "calibration_error")}
    if metrics["dpm"].value is not None:
        actual = between.shared.counts.actual
        metrics["dpm"].perfect = float(FIGURES["dpm"](Counts(actual, actual, actual)))
    return Comparison(
        n=len(shared.label),
        patients=None if pair.patients is None else int(pair.patients.max()) + 1,
        unit=next((run.read.unit for run in (*pair.a, *pair.b) if run.patient is not None), shared.read.unit),
        attribute=shared.read.attribute,
        scale=shared.read.scale,
        classes=shared.classes,
        positive=positive,
        a=_side(pair.a),
        b=_side(pair.b),
        missed=missed,
        min_group_size=min_group_size,
        metrics=metrics,
        groups={
            name: GroupChange(
                n=int(shared.counts.actual[code].sum()),
                accuracy=pair.by_counts(within(code, accuracies)),
                balanced_accuracy=pair.by_counts(within(code, recalls)),
                title=shared.read.group_names.get(name),
                **_detection(pair, positive, code),
            )
            for code, name in enumerate(shared.groups)
        },
        levelling_down=_levelling_down(between, metrics),
        notes=_notes(pair),
    )


def _side(runs: list[Coded]) -> Side:
    thresholds = {run.read.threshold for run in runs}
    threshold = thresholds.pop() if len(thresholds) == 1 else None
    return Side(name=runs[0].read.name, seeds=len(runs), threshold=threshold)


def _notes(pair: Pair) -> list[str]:
    of_a, of_b = (dict.fromkeys(note for run in side for note in run.read.notes) for side in (pair.a, pair.b))
    return [
        note if note in of_a and note in of_b else f"{'A' if note in of_a else 'B'}: {note}"
        for note in of_a | of_b
    ]


def _detection(pair: Pair, positive: str | None, group: int | None = None) -> dict[str, Any]:
    """Misses, sensitivity, specificity and AUC, in one group or over all rows."""
    if positive is None:
        return {}
    shared, code = pair.shared, pair.shared.classes.index(positive)
    rows = np.ones(len(shared.label), bool) if group is None else shared.group == group
    cases, reasons = shared.label == code, why_one_sided(shared.label[rows], code, positive)
    found: dict[str, Any] = {"missed": pair.misses(rows & cases)}
    for name, read, counted in (("sensitivity", recalls, cases), ("specificity", specificities, ~cases)):
        figure = detection_figures(code)[name] if group is None else within(group, of_class(code, read))
        found[name] = (
            Change(reason=reasons[name])
            if name in reasons
            else pair.detection_rate(figure, code, rows & counted)
        )
    found["positive_auc"] = (
        Change(reason=reasons["positive_auc"]) if reasons else pair.positive_auc(code, rows)
    )
    return found


def _gap(pair: Pair, positive: str, min_group_size: int | None) -> Change:
    code = pair.shared.classes.index(positive)
    compared, gap = in_the_gap(pair.shared, code, min_group_size), detection_figures(code)["sensitivity_gap"]
    if len(compared) < 2:
        return Change(reason=why_no_gap(positive, min_group_size))
    return pair.by_counts(
        replace(gap, rates=lambda counts: Rates(*(part[..., compared] for part in gap.rates(counts))))
    )


def _levelling_down(pair: Pair, metrics: dict[str, Change]) -> dict[str, Literal["a", "b"]]:
    levelling: dict[str, Literal["a", "b"]] = {}
    # DPM's rates are of predictions, right or wrong, so no group is better off for a higher one.
    for name in ("pqd", "eom"):
        change = metrics[name]
        if not change.value or change.p_value is None or change.p_value >= LEVEL:
            continue
        rates = [
            np.stack([FIGURES[name].rates(run.counts).values for run in side]) for side in (pair.a, pair.b)
        ]
        if levels_down(*(rates if change.value > 0 else rates[::-1])):
            levelling[name] = "b" if change.value > 0 else "a"
    return levelling
