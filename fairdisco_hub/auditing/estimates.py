"""From coded predictions to the audit's figures."""

import math

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics import scores
from fairdisco_hub.metrics.cells import effective_sizes, wilson
from fairdisco_hub.metrics.chance import chance_ranges
from fairdisco_hub.metrics.figures import FIGURES, RATIOS, why_undefined, within
from fairdisco_hub.metrics.intervals import Measured
from fairdisco_hub.metrics.resampling import Resampled, permute, resample
from fairdisco_hub.records.audit import Audit, Chance, Estimate, Group

TITLES = {name: figure.title for name, figure in FIGURES.items()} | {
    "auc": "AUC",
    "calibration_error": "Calibration error",
}


def outward(low: float, high: float) -> dict[str, float]:
    """An interval's ends to four decimals, since further digits are the simulation's noise."""
    return {"low": math.floor(low * 1e4) / 1e4, "high": math.ceil(high * 1e4) / 1e4}


def estimate(value: float, low: float, high: float) -> Estimate:
    return Estimate.model_validate({"value": value} | outward(min(low, value), max(high, value)))


def measure(coded: Coded, positive: str | None) -> Audit:
    """Everything but the findings."""
    (model,) = resample(coded.label, [coded.prediction], coded.group, coded.shape, coded.patient)
    metrics = {}
    for name, figure in FIGURES.items():
        reason = why_undefined(figure, model.counts, coded.classes)
        metrics[name] = Estimate(reason=reason) if reason else estimate(*Measured(figure, [model]).interval)
    gap_p_value = None
    if defined := [name for name in RATIOS if metrics[name].value is not None]:
        permuted = permute(coded.label, coded.prediction, coded.group, coded.shape, coded.patient)
        ranges, gap_p_value = chance_ranges(defined, model.counts, permuted)
        for name, chance in ranges.items():
            metrics[name].chance = Chance(**chance._asdict())
    actual = model.counts.actual
    if len(coded.groups) > 1:
        metrics["dpm"].perfect = float(FIGURES["dpm"](table.Counts(actual, actual, actual)))
    return Audit(
        n=len(coded.label),
        unknown_group=int(actual[-1].sum()),
        patients=None if coded.patient is None else int(coded.patient.max()) + 1,
        attribute=coded.read.attribute,
        classes=coded.classes,
        positive=positive,
        metrics=metrics | _from_probabilities(coded),
        gap_p_value=gap_p_value,
        groups=_groups(coded, model, positive),
        left_out={
            name: [coded.groups[group] for group in np.flatnonzero(sizes == 0)]
            for name, sizes in zip(coded.classes, actual[:-1].T, strict=True)
            if not sizes.all()
        },
    )


def why_unscored(coded: Coded) -> dict[str, str | None]:
    """For `auc` and `calibration_error`, the reason that each has no value, or None."""
    one_class = "every row has the same true class" if np.ptp(coded.label) == 0 else None
    return {
        "auc": coded.read.why_no_probabilities if coded.probabilities is None else one_class,
        "calibration_error": coded.read.why_no_probabilities if coded.confidence is None else None,
    }


def scored(name: str, coded: Coded) -> scores.Scored:
    if name == "auc":
        return scores.auc(coded.label, np.asarray(coded.probabilities))
    return scores.calibration_error(coded.correct, np.asarray(coded.confidence))


def _from_probabilities(coded: Coded) -> dict[str, Estimate]:
    metrics = {name: Estimate(reason=reason) for name, reason in why_unscored(coded).items()}
    if not metrics["auc"].reason:
        metrics["auc"] = estimate(*scores.auc_interval(scored("auc", coded), coded.label, coded.patient))
    if not metrics[name := "calibration_error"].reason:
        metrics[name] = estimate(*scores.calibration_interval(scored(name, coded), coded.patient))
    return metrics


def _groups(coded: Coded, model: Resampled, positive: str | None) -> dict[str, Group]:
    def rates(read: table.RateReader, kinds: list[str], lacks: str) -> list[dict[str, Estimate]]:
        """For each group, Wilson's interval for each kind of rate."""
        values = read(model.counts).values
        by_group = np.stack([values, *wilson(values, effective_sizes(read, model))]).T
        return [
            {
                kind: Estimate(reason=f"{coded.read.attribute} {group} has no row {lacks} {kind!r}")
                if np.isnan(cell[0])
                else estimate(*cell)
                for kind, cell in zip(kinds, cells, strict=True)
            }
            for group, cells in zip(coded.groups, by_group, strict=True)
        ]

    accuracy = rates(table.accuracies, ["all"], "of")
    recall = rates(table.recalls, coded.classes, "of")
    precision = rates(table.precisions, coded.classes, "predicted as")
    specificity = rates(table.specificities, coded.classes, "other than")
    return {
        name: Group(
            n=int(model.counts.actual[code].sum()),
            accuracy=accuracy[code]["all"],
            balanced_accuracy=estimate(*Measured(within(code, table.recalls), [model]).interval),
            support=dict(zip(coded.classes, model.counts.actual[code].tolist(), strict=True)),
            recall=recall[code],
            precision=precision[code],
            sensitivity=None if positive is None else recall[code][positive],
            specificity=None if positive is None else specificity[code][positive],
        )
        for code, name in enumerate(coded.groups)
    }
