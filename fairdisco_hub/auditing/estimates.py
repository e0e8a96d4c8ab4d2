"""From coded predictions to the audit's figures."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.detection import Detection, why_no_gap
from fairdisco_hub.auditing.rounding import estimate
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.metrics import counts as table
from fairdisco_hub.metrics import scores
from fairdisco_hub.metrics.bounds import intervals_of
from fairdisco_hub.metrics.cells import effective_sizes, wilson
from fairdisco_hub.metrics.chance import chance_ranges
from fairdisco_hub.metrics.figures import FIGURES, RATIOS, why_undefined, within
from fairdisco_hub.metrics.intervals import Measured
from fairdisco_hub.metrics.power import DEFAULT_GAP
from fairdisco_hub.metrics.resampling import Resampled, permute, resample
from fairdisco_hub.records.audit import Audit, Chance, Estimate, Group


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
        return scores.auc(coded.label, coded.ranking)
    return scores.calibration_error(coded.correct, np.asarray(coded.confidence))


def _resampled(coded: Coded) -> Resampled:
    return resample(coded.label, [coded.prediction], coded.group, coded.shape, coded.patient)[0]


def _from_counts(
    coded: Coded, model: Resampled, compared: Coded, positive: str | None
) -> tuple[dict[str, Estimate], float | None]:
    """`FIGURES`, and the p-value of the ratios together."""
    between = model if compared is coded else _resampled(compared)
    reasons = {name: why_unmeasured(name, compared, positive) for name in FIGURES}
    found = intervals_of((name for name in FIGURES if not reasons[name]), model, between)
    metrics = {name: Estimate(reason=why) if why else estimate(*found[name]) for name, why in reasons.items()}
    gap_p_value = None
    if defined := [name for name in RATIOS if metrics[name].value is not None]:
        permuted = permute(coded.label, coded.prediction, compared.group, coded.shape, coded.patient)
        ranges, gap_p_value = chance_ranges(defined, between.counts, permuted)
        for name, chance in ranges.items():
            metrics[name].chance = Chance(**chance._asdict())
    actual = between.counts.actual
    if np.count_nonzero(actual[:-1].sum(axis=1)) > 1:
        metrics["dpm"].perfect = float(FIGURES["dpm"](table.Counts(actual, actual, actual)))
    return metrics, gap_p_value


def _from_probabilities(coded: Coded) -> dict[str, Estimate]:
    metrics = {name: Estimate(reason=reason) for name, reason in why_unscored(coded).items()}
    if not metrics["auc"].reason:
        metrics["auc"] = estimate(*scores.auc_interval(scored("auc", coded), coded.label, coded.patient))
    if not metrics[name := "calibration_error"].reason:
        metrics[name] = estimate(*scores.calibration_interval(scored(name, coded), coded.patient))
    return metrics


def _calibration_within(group: int, coded: Coded) -> Estimate:
    if coded.confidence is None:
        return Estimate(reason=coded.read.why_no_probabilities)
    rows = coded.group == group
    confidence, patients = coded.confidence[rows], None if coded.patient is None else coded.patient[rows]
    error = scores.calibration_error(coded.correct[rows], confidence)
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
