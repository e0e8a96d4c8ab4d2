"""Two models on one test set."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from fairdisco_hub.auditing.coded import Coded, encode, merged_skin_types
from fairdisco_hub.auditing.estimates import scored, why_unscored
from fairdisco_hub.auditing.pairing import in_order_of
from fairdisco_hub.auditing.reading import Predictions
from fairdisco_hub.auditing.rounding import outward
from fairdisco_hub.auditing.wording import TITLES, p_text, with_interval
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.counts import accuracies, recalls
from fairdisco_hub.metrics.figures import FIGURES, Metric, levels_down, why_undefined, within
from fairdisco_hub.metrics.intervals import LEVEL, Difference, Measured, difference
from fairdisco_hub.metrics.resampling import resample
from fairdisco_hub.metrics.scores import score_difference
from fairdisco_hub.records.audit import Change, Comparison, GroupChange, Side
from fairdisco_hub.tables import label_key


def compare_predictions(
    a: list[Predictions], b: list[Predictions], *, merge_skin_types: bool = False
) -> tuple[Comparison, list[Coded], list[Coded]]:
    """Each side is one set of predictions for each seed. They come back paired and coded alike."""
    runs = [merged_skin_types(run) if merge_skin_types else run for run in (*a, *b)]
    runs[1:] = [in_order_of(runs[0], run) for run in runs[1:]]
    spelling: dict[str, str] = {}
    for name in (name for run in runs for name in run.classes):
        spelling.setdefault(label_key(name), name)
    coded = [encode(run, list(spelling.values())) for run in runs]
    first, second = coded[: len(a)], coded[len(a) :]
    comparison = _measure(first, second)
    comparison.findings = list(_findings(comparison))
    return comparison, first, second


def _measure(a: list[Coded], b: list[Coded]) -> Comparison:
    shared, runs = a[0], [*a, *b]
    patients = next((run.patient for run in runs if run.patient is not None), None)
    resampled = resample(shared.label, [run.prediction for run in runs], shared.group, shared.shape, patients)

    def by_counts(figure: Metric) -> Change:
        if undefined := _undefined(
            [why_undefined(figure, run.counts, shared.classes) for run in runs], len(a)
        ):
            return undefined
        first, second = Measured(figure, resampled[: len(a)]), Measured(figure, resampled[len(a) :])
        return _change(first.value, second.value, difference(first, second))

    def by_scores(name: str) -> Change:
        if undefined := _undefined([why_unscored(run)[name] for run in runs], len(a)):
            return undefined
        first, second = ([scored(name, run) for run in side] for side in (a, b))
        means = [float(np.mean([run.value for run in side])) for side in (first, second)]
        return _change(means[0], means[1], score_difference(first, second, patients))

    metrics = {
        name: by_counts(FIGURES[name]) if name in FIGURES else by_scores(name)
        for name in (*FIGURES, "auc", "calibration_error")
    }
    levelling: dict[str, Literal["a", "b"]] = {}
    # DPM's rates are of predictions, right or wrong, so no group is better off for a higher one.
    for name in ("pqd", "eom"):
        if change := metrics[name].value:
            rates = [np.stack([FIGURES[name].rates(run.counts).values for run in side]) for side in (a, b)]
            if levels_down(*(rates if change > 0 else rates[::-1])):
                levelling[name] = "b" if change > 0 else "a"
    return Comparison(
        n=len(shared.label),
        patients=None if patients is None else int(patients.max()) + 1,
        attribute=shared.read.attribute,
        classes=shared.classes,
        a=Side(name=a[0].read.name, seeds=len(a)),
        b=Side(name=b[0].read.name, seeds=len(b)),
        metrics=metrics,
        groups={
            name: GroupChange(
                n=int(shared.counts.actual[code].sum()),
                accuracy=by_counts(within(code, accuracies)),
                balanced_accuracy=by_counts(within(code, recalls)),
            )
            for code, name in enumerate(shared.groups)
        },
        levelling_down=levelling,
    )


def _undefined(reasons: list[str | None], runs_of_a: int) -> Change | None:
    for place, reason in enumerate(reasons):
        if reason:
            side = "both" if len(set(reasons)) == 1 else "A" if place < runs_of_a else "B"
            return Change(reason=f"for {side}, {reason}")
    return None


def _change(a: float, b: float, found: Difference) -> Change:
    return Change.model_validate({"a": a, "b": b} | found._asdict() | outward(found.low, found.high))


def _findings(comparison: Comparison) -> Iterator[str]:
    found: dict[str, list[str]] = {"B is better": [], "A is better": [], "within noise": []}
    for name, change in comparison.metrics.items():
        if change.value is None or change.p_value is None:
            continue
        if change.p_value >= LEVEL:
            found["within noise"].append(TITLES[name])
        else:
            lower_is_better = FIGURES[name].kind == "gap" if name in FIGURES else name == "calibration_error"
            b_better = (change.value > 0) != lower_is_better
            found["B is better" if b_better else "A is better"].append(
                f"{TITLES[name]} ({p_text(change.p_value)})"
            )
    for verdict in ("B is better", "A is better"):
        if found[verdict]:
            yield f"{verdict} beyond noise in: {listing(found[verdict], 20)}."
    if found["within noise"]:
        yield f"This test set cannot tell them apart in: {listing(found['within noise'], 20)}."
    for name, side in comparison.levelling_down.items():
        yield (
            f"Levelling down: {side.upper()} has the higher {TITLES[name]} as its best group does worse, "
            f"with no gain for the worst (B minus A: {with_interval(comparison.metrics[name], '+')})."
        )
    if single := [
        name for name, side in zip("AB", (comparison.a, comparison.b), strict=True) if side.seeds == 1
    ]:
        yield (
            f"With one run of {' and of '.join(single)}, the intervals leave out the luck of training. "
            "To compare methods, give folders with several seeds."
        )
    yield "Each p-value stands alone: among this many, one under 0.05 can be luck."
