"""Two models on one test set."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fairdisco_hub.auditing.changes import Pair
from fairdisco_hub.auditing.coded import Coded, encode, merged_skin_types
from fairdisco_hub.auditing.detection import in_the_gap, why_no_gap, why_one_sided
from fairdisco_hub.auditing.estimates import scored, why_unmeasured, why_unscored, without_small_groups
from fairdisco_hub.auditing.pairing import in_order_of
from fairdisco_hub.auditing.predictions import Predictions, positive_class
from fairdisco_hub.auditing.verdicts import verdicts
from fairdisco_hub.metrics.counts import Counts, Rates, accuracies, recalls, specificities
from fairdisco_hub.metrics.figures import FIGURES, detection_figures, levels_down, of_class, within
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Change, Comparison, GroupChange, Side
from fairdisco_hub.tables import label_key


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
