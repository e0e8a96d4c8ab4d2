"""The audit of one model: from its predictions to its metrics."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.findings import findings
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics import scores
from fairdisco_hub.metrics.intervals import (
    Measured,
    chance_ranges,
    effective_sizes,
    estimate_intervals,
    wilson,
)
from fairdisco_hub.metrics.registry import FIGURES, RATIOS, detection_figures, why_undefined, within
from fairdisco_hub.metrics.resampling import Resampled, permute, resample
from fairdisco_hub.metrics.sensitivity import (
    DEFAULT_GAP,
    cases_needed,
    detectable_gaps,
    equal_sensitivity_p,
    gap_interval,
)
from fairdisco_hub.predictions.columns import Asked
from fairdisco_hub.predictions.from_table import read_predictions
from fairdisco_hub.predictions.predictions import (
    SCALE,
    Coded,
    Predictions,
    encode,
    merged_skin_types,
    positive_class,
    predictions_table,
)
from fairdisco_hub.records.audit import Audit, Cases, Chance, Estimate, Group, Power


def outward(low: float, high: float) -> dict[str, float]:
    """An interval's ends to four decimals, since further digits are the simulation's noise."""
    return {"low": math.floor(low * 1e4) / 1e4, "high": math.ceil(high * 1e4) / 1e4}


def estimate(value: float, low: float, high: float) -> Estimate:
    return Estimate.model_validate({"value": value} | outward(min(low, value), max(high, value)))


def in_the_gap(coded: Coded, positive: int, min_group_size: int | None) -> np.ndarray:
    """The codes of the groups whose sensitivities are compared."""
    return np.flatnonzero(coded.counts.actual[:-1, positive] >= (min_group_size or 1))


def why_no_gap(positive: str, min_group_size: int | None) -> str:
    rows = f"{min_group_size:,} rows" if min_group_size else "a row"
    return f"fewer than two groups have {rows} of {positive!r}"


def why_one_sided(labels: np.ndarray, code: int, positive: str) -> dict[str, str]:
    """The figures that these rows leave undefined by lacking the positive class or all others, and why."""
    if not (labels == code).any():
        return dict.fromkeys(("sensitivity", "positive_auc"), f"no row is {positive!r}")
    if (labels == code).all():
        return dict.fromkeys(("specificity", "positive_auc"), f"every row is {positive!r}")
    return {}


class Detection:
    def __init__(self, coded: Coded, model: Resampled, positive: str, min_group_size: int | None) -> None:
        self._coded, self._model, self._positive = coded, model, positive
        self._code = coded.classes.index(positive)
        self._figures = detection_figures(self._code)
        self._compared = in_the_gap(coded, self._code, min_group_size)
        self._why_no_gap = why_no_gap(positive, min_group_size)

    def metrics(self) -> dict[str, Estimate]:
        reasons = why_one_sided(self._coded.label, self._code, self._positive)
        metrics = {
            name: Estimate(reason=reasons[name]) if name in reasons else self._rate(name)
            for name in ("sensitivity", "specificity")
        }
        return metrics | {"sensitivity_gap": self._gap(), "positive_auc": self.auc()}

    def cases(self, group: int | None = None) -> Cases:
        """In one group, or over all rows."""
        picked = slice(None) if group is None else [group]
        correct, actual, predicted = (part[picked].sum(axis=0) for part in self._coded.counts)
        found, positives = int(correct[self._code]), int(actual[self._code])
        return Cases(
            positives=positives,
            missed=positives - found,
            negatives=int(actual.sum()) - positives,
            false_alarms=int(predicted[self._code]) - found,
        )

    def auc(self, group: int | None = None) -> Estimate:
        coded = self._coded
        if coded.probabilities is None:
            return Estimate(reason=coded.read.why_no_probabilities)
        rows = slice(None) if group is None else coded.group == group
        labels, patients = coded.label[rows], None if coded.patient is None else coded.patient[rows]
        if reason := why_one_sided(labels, self._code, self._positive).get("positive_auc"):
            return Estimate(reason=reason)
        area = scores.score_class_auc(labels == self._code, coded.ranking[rows, self._code])
        sizes = self._sizes[:, -1 if group is None else group]
        return estimate(*area.estimate_class_interval(patients, *sizes))

    def power(self, gap: float) -> Power | None:
        if len(self._compared) < 2:
            return None
        hits, trials = (part[self._compared, self._code].sum() for part in self._coded.counts[:2])
        sensitivity = float(hits / trials)
        gaps = detectable_gaps(sensitivity, self._sizes[0, self._compared])
        return Power(
            sensitivity=sensitivity,
            gap=gap,
            cases_needed=cases_needed(sensitivity, gap),
            detectable_gap={
                self._coded.groups[group]: one for group, one in zip(self._compared, gaps, strict=True)
            },
        )

    @cached_property
    def _sizes(self) -> np.ndarray:
        """[positives and negatives, each group and then all rows]: their worth in independent rows."""
        readers = {"sensitivity": table.recalls, "specificity": table.specificities}
        return np.array(
            [
                np.append(
                    effective_sizes(read, self._model)[self._code],
                    effective_sizes(self._figures[name].rates, self._model),
                )
                for name, read in readers.items()
            ]
        )

    def _rate(self, name: str) -> Estimate:
        value = self._figures[name](self._coded.counts)
        low, high = wilson(value, self._sizes[int(name == "specificity"), -1])
        return estimate(float(value), float(low), float(high))

    def _gap(self) -> Estimate:
        if len(self._compared) < 2:
            return Estimate(reason=self._why_no_gap)
        coded = self._coded
        rows = (coded.label == self._code) & np.isin(coded.group, self._compared)
        patients = None if coded.patient is None else coded.patient[rows]
        p_value = equal_sensitivity_p(coded.correct[rows], coded.group[rows], patients)
        rates = table.recalls(coded.counts).values[self._code, self._compared]
        gap = estimate(*gap_interval(rates, self._sizes[0, self._compared], p_value))
        return gap.model_copy(update={"p_value": p_value})


def measure(
    coded: Coded, positive: str | None, *, min_group_size: int | None = None, detect_gap: float | None = None
) -> Audit:
    """Everything but the findings. `detect_gap` is the gap in sensitivity to give the cases needed for."""
    detect_gap = DEFAULT_GAP if detect_gap is None else detect_gap
    if not (isinstance(detect_gap, int | float) and 0.001 <= detect_gap <= 1):
        raise FairDiscoError(
            f"--detect-gap must be a fraction from 0.001 to 1, such as 0.1; it is {detect_gap!r}."
        )
    compared = without_small_groups(coded, min_group_size)
    model = _resampled(coded)
    metrics, gap_p_value = _from_counts(coded, model, compared, positive)
    detection = None if positive is None else Detection(coded, model, positive, min_group_size)
    actual = model.counts.actual
    return Audit(
        n=len(coded.label),
        unknown_group=int(actual[-1].sum()),
        patients=None if coded.patient is None else int(coded.patient.max()) + 1,
        unit=coded.read.unit,
        attribute=coded.read.attribute,
        scale=coded.read.scale,
        classes=coded.classes,
        positive=positive,
        threshold=coded.read.threshold,
        cases=detection.cases() if detection else None,
        metrics=(detection.metrics() if detection else {}) | metrics | _from_probabilities(coded),
        gap_p_value=gap_p_value,
        groups=_groups(coded, model, positive, detection),
        left_out={
            name: [coded.groups[group] for group in np.flatnonzero(sizes == 0)]
            for name, sizes in zip(coded.classes, actual[:-1].T, strict=True)
            if not sizes.all()
        },
        absent_classes=[coded.classes[code] for code in np.flatnonzero(~actual.any(axis=0))],
        min_group_size=min_group_size,
        power=detection.power(detect_gap) if detection else None,
        notes=list(coded.read.notes),
    )


def without_small_groups(coded: Coded, min_group_size: int | None) -> Coded:
    """The rows of groups under the minimum join those of unknown group. With none such, `coded` itself."""
    if min_group_size is None:
        return coded
    if not isinstance(min_group_size, Integral) or min_group_size < 1:
        raise FairDiscoError(f"--min-group-size must be a whole number from 1 up; it is {min_group_size!r}.")
    small = np.flatnonzero(coded.counts.actual[:-1].sum(axis=1) < min_group_size)
    return (
        replace(coded, group=np.where(np.isin(coded.group, small), -1, coded.group)) if len(small) else coded
    )


def why_unmeasured(name: str, coded: Coded, positive: str | None) -> str | None:
    """Why one of `FIGURES` has no value, or None. `coded` is `without_small_groups`."""
    figure, actual = FIGURES[name], coded.counts.actual[:-1]
    if reason := why_undefined(figure, coded.counts, coded.classes):
        sizes = actual.sum(axis=1)
        too_few = not sizes.all() and np.count_nonzero(sizes) < 2
        return "too few groups reach the minimum size" if too_few else reason
    # From the other classes alone these could read as perfect, with nothing known of missed cases.
    if positive and name in ("eom", "equalized_odds_gap"):
        lone = np.count_nonzero(actual[:, coded.classes.index(positive)]) == 1
        return why_no_gap(positive, None) if lone else None
    return None


def why_unscored(coded: Coded) -> dict[str, str | None]:
    """For `auc` and `calibration_error`, the reason that each has no value, or None."""
    one_class = "every row has the same true class" if np.ptp(coded.label) == 0 else None
    return {
        "auc": coded.read.why_no_probabilities if coded.probabilities is None else one_class,
        "calibration_error": coded.read.why_no_probabilities if coded.confidence is None else None,
    }


def scored(name: str, coded: Coded) -> scores.Scored:
    if name == "auc":
        return scores.score_macro_auc(coded.label, coded.ranking)
    return scores.score_calibration(coded.correct, np.asarray(coded.confidence))


def _resampled(coded: Coded) -> Resampled:
    return resample(coded.label, [coded.prediction], coded.group, coded.shape, coded.patient)[0]


def _from_counts(
    coded: Coded, model: Resampled, compared: Coded, positive: str | None
) -> tuple[dict[str, Estimate], float | None]:
    """`FIGURES`, and the p-value of the ratios together."""
    between = model if compared is coded else _resampled(compared)
    reasons = {name: why_unmeasured(name, compared, positive) for name in FIGURES}
    found = estimate_intervals({name: FIGURES[name] for name in FIGURES if not reasons[name]}, model, between)
    metrics = {name: Estimate(reason=why) if why else estimate(*found[name]) for name, why in reasons.items()}
    gap_p_value = None
    if defined := [name for name in RATIOS if metrics[name].value is not None]:
        permuted = permute(coded.label, coded.prediction, compared.group, coded.shape, coded.patient)
        ranges, gap_p_value = chance_ranges(
            {name: FIGURES[name] for name in defined}, between.counts, permuted
        )
        for name, chance in ranges.items():
            metrics[name].chance = Chance(**chance._asdict())
    actual = between.counts.actual
    if np.count_nonzero(actual[:-1].sum(axis=1)) > 1:
        metrics["dpm"].perfect = float(FIGURES["dpm"](table.Counts(actual, actual, actual)))
    return metrics, gap_p_value


def _from_probabilities(coded: Coded) -> dict[str, Estimate]:
    metrics = {name: Estimate(reason=reason) for name, reason in why_unscored(coded).items()}
    if not metrics["auc"].reason:
        metrics["auc"] = estimate(*scored("auc", coded).estimate_interval(coded.patient))
    if not metrics[name := "calibration_error"].reason:
        metrics[name] = estimate(*scores.calibration_interval(scored(name, coded), coded.patient))
    return metrics


def _calibration_within(group: int, coded: Coded) -> Estimate:
    if coded.confidence is None:
        return Estimate(reason=coded.read.why_no_probabilities)
    rows = coded.group == group
    confidence, patients = coded.confidence[rows], None if coded.patient is None else coded.patient[rows]
    error = scores.score_calibration(coded.correct[rows], confidence)
    return estimate(*scores.calibration_interval(error, patients, confidence))


def _groups(
    coded: Coded, model: Resampled, positive: str | None, detection: Detection | None
) -> dict[str, Group]:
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
            for group, cells in zip(titles, by_group, strict=True)
        ]

    titles = [coded.read.group_names.get(name, name) for name in coded.groups]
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
            cases=detection.cases(code) if detection else None,
            positive_auc=detection.auc(code) if detection else None,
            calibration_error=_calibration_within(code, coded),
            title=coded.read.group_names.get(name),
        )
        for code, name in enumerate(coded.groups)
    }


def audit_predictions(
    read: Predictions,
    *,
    merge_skin_types: bool = False,
    min_group_size: int | None = None,
    detect_gap: float | None = None,
) -> tuple[Audit, Coded]:
    coded = encode(merged_skin_types(read) if merge_skin_types else read)
    positive = positive_class(coded.classes, read.positive)
    figures = measure(coded, positive, min_group_size=min_group_size, detect_gap=detect_gap)
    figures.findings = findings(figures, coded)
    return figures, coded


def audit_scored(
    rows: pd.DataFrame,
    probabilities: np.ndarray,
    classes: list[str],
    *,
    attribute: str | None = None,
    scale: str | None = None,
    group_names: Mapping[str, str] | None = None,
    positive: str | None = None,
    threshold: float | None = None,
) -> tuple[Audit, list[str]]:
    """The audit and the predicted classes of a dataset's rows, from their probabilities [rows, classes]."""
    table = predictions_table(
        rows.drop(columns="id", errors="ignore"),
        probabilities,
        classes,
        attribute=attribute,
        scale=scale,
        group_names=group_names,
        positive=positive,
        threshold=threshold,
    )
    (read,) = read_predictions(table.assign(**{SCALE: scale or ""}), Asked(classes=classes))
    return audit_predictions(read)[0], table["prediction"].tolist()
