"""The audit of one model: from its predictions to its metrics."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.diagnoses import add_diagnoses
from fairdisco_hub.auditing.findings import list_findings
from fairdisco_hub.auditing.gate import apply_gate
from fairdisco_hub.auditing.misses import MissCounter, resample_together, why_no_gap, why_no_rate
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics.intervals import (
    Simulation,
    estimate_effective_sizes,
    estimate_intervals,
    find_chance_ranges,
    wilson,
)
from fairdisco_hub.metrics.registry import METRICS, RATIOS, list_statistics
from fairdisco_hub.metrics.resampling import Resampled, permute
from fairdisco_hub.metrics.scores import Scored, estimate_calibration_interval, score_calibration
from fairdisco_hub.metrics.sensitivity import DEFAULT_GAP
from fairdisco_hub.metrics.statistics import Statistic, why_undefined, within
from fairdisco_hub.predictions.own_table import from_probabilities
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Audit, Chance, Estimate, Group, Unanswered


def audit_scored(
    rows: pd.DataFrame, probabilities: np.ndarray, classes: list[str], **facts: Any
) -> tuple[Audit, list[str]]:
    """Audit a dataset's rows, and give their predicted classes. The arguments are `from_probabilities`'."""
    read = from_probabilities(rows, probabilities, classes, **facts)
    return audit_predictions(read), [classes[code] for code in read.prediction]


def audit_predictions(
    read: Predictions,
    *,
    min_group_size: int | None = None,
    detect_gap: float | None = None,
    prevalence: float | None = None,
    min_sensitivity: float | None = None,
) -> Audit:
    """Measure and word an audit.

    `detect_gap` is the gap in sensitivity to give the cases needed for, `prevalence` the share of positive
    cases at which to give the predictive values, and `min_sensitivity` what the gate asks for.
    """
    check_share("--prevalence", prevalence, "0.02 for 2%", read)
    check_share("--min-sensitivity", min_sensitivity, "0.9 for 90%", read)
    detect_gap = DEFAULT_GAP if detect_gap is None else detect_gap
    if not (isinstance(detect_gap, int | float) and 0.001 <= detect_gap <= 1):
        raise FairDiscoError(
            f"--detect-gap must be a fraction from 0.001 to 1, such as 0.1; it is {detect_gap!r}."
        )
    audit = measure(read, min_group_size=min_group_size, detect_gap=detect_gap, prevalence=prevalence)
    audit.gate = None if min_sensitivity is None else apply_gate(read, min_sensitivity)
    audit.findings = list_findings(audit, read)
    return audit


def check_share(flag: str, share: float | None, example: str, read: Predictions) -> None:
    """Refuse an option on the positive class that is no fraction, or that has no such class."""
    if share is None:
        return
    if not (isinstance(share, Real) and 0 < share < 1):
        raise FairDiscoError(f"{flag} must be above 0 and below 1, such as {example}; it is {share!r}.")
    if read.positive_class is None:
        raise FairDiscoError(f"{flag} is for one class. Name one of {listing(read.classes)} with --positive.")


def measure(
    read: Predictions,
    names: Iterable[str] | None = None,
    *,
    min_group_size: int | None = None,
    detect_gap: float = DEFAULT_GAP,
    prevalence: float | None = None,
) -> Audit:
    """Measure every group, and the metrics `names`, or all that apply. The audit has no findings yet."""
    compared, (model,) = without_small_groups(read, min_group_size), resample_together([read])
    actual = model.counts.actual
    audit = Audit(
        n=len(read),
        unknown_group=int(actual[-1].sum()),
        patients=None if read.patient is None else int(read.patient.max()) + 1,
        unit=read.unit,
        attribute=read.attribute,
        scale=read.scale,
        classes=read.classes,
        threshold=read.threshold,
        melanoma_threshold=None if read.threshold is None else read.melanoma_threshold,
        unanswered=_count_unanswered(read),
        metrics={},
        groups=_measure_groups(read, model),
        left_out={
            name: [read.groups[group] for group in np.flatnonzero(sizes == 0)]
            for name, sizes in zip(read.classes, actual[:-1].T, strict=True)
            if not sizes.all()
        },
        absent_classes=[read.classes[code] for code in np.flatnonzero(~actual.any(axis=0))],
        min_group_size=min_group_size,
        prevalence=None if prevalence is None else float(prevalence),
        notes=list(read.notes),
    )
    if read.positive_class is not None:
        audit = add_diagnoses(_add_misses(audit, read, model, detect_gap), read)
    names = list_metrics(read) if names is None else list(names)
    others = _estimate([name for name in names if name not in audit.metrics], read, compared, model)
    audit.metrics = {name: (audit.metrics | others)[name] for name in names}
    _add_chance(audit, compared)
    return audit


def complete_audit(stored: Audit, read: Predictions) -> Audit:
    """Add to a stored audit what its rows can tell and it lacks, having been made by an earlier release."""
    audit, (model,) = stored, resample_together([read])
    if read.positive is not None:
        lacks_refusals = read.unanswered is not None and audit.unanswered is None
        lacks_scores = not audit.metrics.get("positive_auc", Estimate()).value
        if audit.positive != read.positive or lacks_scores or lacks_refusals:
            audit = _add_misses(audit, read, model, DEFAULT_GAP)
        knows_less = "diagnosis" in read.columns and not audit.diagnoses
        if audit is not stored or knows_less or "worst_case_auc" not in audit.metrics:
            audit = add_diagnoses(audit, read)
    lacking = [name for name in list_metrics(read) if name not in audit.metrics]
    return audit.model_copy(update={"metrics": audit.metrics | _estimate(lacking, read, read, model)})


def _add_misses(audit: Audit, read: Predictions, model: Resampled, detect_gap: float) -> Audit:
    """Add to an audit all that concerns the positive class of `read`, overall and in each group."""
    counter, groups = MissCounter(read, model, audit.min_group_size), dict(audit.groups)
    for code, name in enumerate(read.groups):
        if name in groups:
            groups[name] = groups[name].model_copy(
                update={
                    "cases": counter.count_cases(code),
                    "sensitivity": counter.estimate_rate("sensitivity", code),
                    "specificity": counter.estimate_rate("specificity", code),
                    "positive_auc": counter.estimate_auc(code),
                    "unanswered": _count_unanswered(read, code),
                }
            )
    predictive = counter.estimate_predictive_values(audit.prevalence) if audit.prevalence else {}
    return audit.model_copy(
        update={
            "positive": read.positive_class,
            "cases": counter.count_cases(),
            "unanswered": _count_unanswered(read),
            "metrics": audit.metrics | counter.estimate_metrics() | predictive,
            "groups": groups,
            "power": counter.estimate_power(detect_gap),
        }
    )


def list_metrics(read: Predictions) -> list[str]:
    """List the metrics that apply, which with no positive class are not all."""
    return [
        name for name, one in METRICS.items() if read.positive_class is not None or not one.needs_positive
    ]


def without_small_groups(read: Predictions, min_group_size: int | None) -> Predictions:
    """Make groups under the minimum unknown, and keep the codes. With none such, give `read` itself."""
    if min_group_size is None:
        return read
    if not isinstance(min_group_size, Integral) or min_group_size < 1:
        raise FairDiscoError(f"--min-group-size must be a whole number from 1 up; it is {min_group_size!r}.")
    small = np.flatnonzero(read.counts.actual[:-1].sum(axis=1) < min_group_size)
    return replace(read, group=np.where(np.isin(read.group, small), -1, read.group)) if len(small) else read


def apply_metric(name: str, read: Predictions) -> Statistic | Scored | str:
    """Apply a metric, or say why it has no value. `read` is `without_small_groups`."""
    found, actual = METRICS[name].apply(read), read.counts.actual[:-1]
    if not isinstance(found, Statistic):
        return found
    if reason := why_undefined(found, read.counts, read.classes):
        sizes = actual.sum(axis=1)
        too_few = not sizes.all() and np.count_nonzero(sizes) < 2
        return "too few groups reach the minimum size" if too_few else reason
    # From the other classes alone these could read as perfect, with nothing known of missed cases.
    if read.positive_class and name in ("eom", "equalized_odds_gap", "eopp1", "eodd"):
        if np.count_nonzero(actual[:, read.positive_code]) == 1:
            return why_no_gap(read, None)
        if np.count_nonzero(found.rates(read.counts).trials[read.positive_code]) == 1:
            return f"types 1-3 and 4-6 do not both have a row of {read.positive_class!r}"
    return "its rates are 0/0" if np.isnan(found(read.counts)) else found


def score_perfect_dpm(read: Predictions) -> float:
    """Give the DPM of a classifier with no errors."""
    return float(list_statistics()["dpm"](table.Counts(*[read.counts.actual] * 3)))


def _estimate(
    names: list[str], read: Predictions, compared: Predictions, model: Resampled
) -> dict[str, Estimate]:
    estimates, statistics = {}, {}
    for name in names:
        found = apply_metric(name, compared)
        if isinstance(found, Statistic):
            statistics[name] = found
        elif isinstance(found, Scored):
            estimates[name] = Estimate.of(*found.estimate_interval(read.patient))
        else:
            estimates[name] = Estimate(reason=found)
    between = model if compared is read else resample_together([compared])[0]
    intervals = estimate_intervals(statistics, model, between)
    return estimates | {name: Estimate.of(*interval) for name, interval in intervals.items()}


def _add_chance(audit: Audit, compared: Predictions) -> None:
    """Set the ratios against what equal treatment, and a model with no errors, would score."""
    defined = [name for name in RATIOS if audit.metrics.get(name, Estimate()).value is not None]
    if defined:
        permuted = permute(
            compared.label, compared.prediction, compared.group, compared.shape, compared.patient
        )
        ratios = {name: list_statistics()[name] for name in defined}
        ranges, audit.gap_p_value = find_chance_ranges(ratios, compared.counts, permuted)
        for name, chance in ranges.items():
            audit.metrics[name].chance = Chance(**chance._asdict())
    if "dpm" in audit.metrics and np.count_nonzero(compared.counts.actual[:-1].sum(axis=1)) > 1:
        audit.metrics["dpm"].perfect = score_perfect_dpm(compared)


def _measure_groups(read: Predictions, model: Resampled) -> dict[str, Group]:
    def estimate_rates(rates: table.RateReader) -> np.ndarray:
        """Give [groups, kinds of rate, 3]: each value, with the ends of Wilson's interval."""
        values = rates(model.counts).values
        return np.stack([values, *wilson(values, estimate_effective_sizes(rates, model))]).T

    def name_classes(cells: np.ndarray, group: int, lacks: str) -> dict[str, Estimate]:
        return {
            read.classes[code]: Estimate(reason=why_no_rate(read, group, lacks, code))
            if np.isnan(cell[0])
            else Estimate.of(*cell)
            for code, cell in enumerate(cells[group])
        }

    accuracy, recall, precision = map(estimate_rates, (table.accuracies, table.recalls, table.precisions))
    return {
        name: Group(
            n=int(model.counts.actual[code].sum()),
            accuracy=Estimate.of(*accuracy[code, 0]),
            balanced_accuracy=Estimate.of(*Simulation(within(code, table.recalls), [model]).interval),
            support=dict(zip(read.classes, model.counts.actual[code].tolist(), strict=True)),
            recall=name_classes(recall, code, "of"),
            precision=name_classes(precision, code, "predicted as"),
            calibration_error=_estimate_calibration(read, code),
            unanswered=_count_unanswered(read, code),
            title=read.group_names.get(name),
        )
        for code, name in enumerate(read.groups)
    }


def _count_unanswered(read: Predictions, group: int | None = None) -> Unanswered | None:
    if (rows := read.unanswered) is None:
        return None
    rows = rows if group is None else rows & (read.group == group)
    positives = 0 if read.positive_class is None else (read.label[rows] == read.positive_code).sum()
    return Unanswered(rows=int(rows.sum()), positives=int(positives), wrong=int((~read.correct[rows]).sum()))


def _estimate_calibration(read: Predictions, group: int) -> Estimate:
    if read.confidence is None:
        return Estimate(reason=read.why_no_probabilities)
    rows = read.group == group
    confidence, patients = read.confidence[rows], None if read.patient is None else read.patient[rows]
    error = score_calibration(read.correct[rows], confidence)
    return Estimate.of(*estimate_calibration_interval(error, patients, confidence))
