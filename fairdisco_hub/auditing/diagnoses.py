"""Which cancers are missed, whether their mix accounts for a gap, and where the scores rank them worst."""

import numpy as np

from fairdisco_hub.auditing.misses import find_groups_in_gap
from fairdisco_hub.auditing.subsets import Subsets, encode_diagnoses, join_into_bands
from fairdisco_hub.auditing.wording import phrase_band
from fairdisco_hub.metrics.mix import compare_within_diagnoses, standardise_sensitivity
from fairdisco_hub.metrics.registry import METRICS, score_positive_auc
from fairdisco_hub.metrics.worst_case import Strata, worst_case_auc
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Audit, CancersAlone, Diagnosis, Estimate
from fairdisco_hub.tables.diagnoses import PRECANCEROUS_KINDS
from fairdisco_hub.tables.groups import Banding


def find_strata(read: Predictions, diagnoses: np.ndarray, patients: np.ndarray | None) -> Strata:
    return Strata(read.label == read.positive_code, join_into_bands(read).group, diagnoses, patients)


def add_diagnoses(audit: Audit, read: Predictions) -> Audit:
    """Copy an audit that has its misses, and add the worst-case AUC and all that needs the diagnoses."""
    names, codes = encode_diagnoses(read)
    metrics = audit.metrics | {"worst_case_auc": estimate_worst_case(read, names, codes)}
    audit = audit.model_copy(update={"metrics": metrics})
    if names:
        audit.diagnoses = _measure_diagnoses(read, names, codes)
        audit.without_precancerous = _measure_cancers_alone(read, names, codes)
        _add_expected_sensitivities(audit, read, codes)
        _add_adjusted_test(audit, read, codes)
    return audit


def _measure_diagnoses(read: Predictions, names: list[str], codes: np.ndarray) -> dict[str, Diagnosis]:
    banded = join_into_bands(read)
    cells = np.arange(len(names) * len(banded.groups)).reshape(len(names), len(banded.groups))
    cell_of_row = np.where((codes < 0) | (banded.group < 0), -1, codes * len(banded.groups) + banded.group)
    whole, by_band = Subsets(read, codes, len(names)), Subsets(read, cell_of_row, cells.size)
    return {
        name: Diagnosis(
            **dict(whole.measure(code)),
            bands={
                band: by_band.measure(cell)
                for band, cell in zip(banded.groups, cells[code], strict=True)
                if by_band.positives[cell]
            },
        )
        for code, name in enumerate(names)
    }


def _measure_cancers_alone(read: Predictions, names: list[str], codes: np.ndarray) -> CancersAlone | None:
    precancerous = np.isin(codes, [code for code, name in enumerate(names) if name in PRECANCEROUS_KINDS])
    kept = ~(precancerous & (read.label == read.positive_code))
    if kept.all():
        return None
    rest = Subsets(read, np.where(kept, 0, -1), 1)
    if isinstance(area := score_positive_auc(read, kept), str):
        return CancersAlone(**dict(rest.measure(0)), positive_auc=Estimate(reason=area))
    patients = None if read.patient is None else read.patient[kept]
    interval = area.estimate_class_interval(
        patients, rest.effective_positives[0], rest.effective_negatives[0]
    )
    return CancersAlone(**dict(rest.measure(0)), positive_auc=Estimate.of(*interval))


def _add_expected_sensitivities(audit: Audit, read: Predictions, codes: np.ndarray) -> None:
    rows = read.label == read.positive_code
    rates = standardise_sensitivity(read.correct[rows], read.group[rows], codes[rows], len(read.groups))
    expected = {
        name: float(rate) for name, rate in zip(read.groups, rates, strict=True) if not np.isnan(rate)
    }
    audit.groups = {
        name: group.model_copy(update={"expected_sensitivity": expected.get(name)})
        for name, group in audit.groups.items()
    }


def _add_adjusted_test(audit: Audit, read: Predictions, codes: np.ndarray) -> None:
    gap = audit.metrics.get("sensitivity_gap", Estimate())
    if gap.p_value is None:
        return
    in_gap = find_groups_in_gap(read, audit.min_group_size)
    rows = (read.label == read.positive_code) & np.isin(read.group, in_gap)
    # With one diagnosis there is no mix, and a second test of the same thing could only disagree by luck.
    p_value: float | None = gap.p_value
    if np.ptp(codes[rows]):
        patients = None if read.patient is None else read.patient[rows]
        test = compare_within_diagnoses(read.correct[rows], read.group[rows], codes[rows], patients)
        audit.unmatched_groups = [read.groups[code] for code in in_gap if code not in test.compared]
        p_value = test.p_value if test.compared else None
    audit.metrics["sensitivity_gap"] = gap.model_copy(update={"adjusted_p_value": p_value})


def estimate_worst_case(read: Predictions, names: list[str], codes: np.ndarray) -> Estimate:
    if (scores := read.positive_score) is None:
        return Estimate(reason=read.why_no_probabilities)
    if (worst := worst_case_auc(find_strata(read, codes, read.patient), scores)) is None:
        return Estimate(reason=str(METRICS["worst_case_auc"].apply(read)))
    if worst.stratum.by == "diagnosis":
        stratum = names[worst.stratum.code]
    else:
        banding = Banding(read.scale, read.attribute, read.group_names)
        stratum = phrase_band(banding, join_into_bands(read).groups[worst.stratum.code])
    return Estimate.of(*worst.interval).model_copy(update={"stratum": stratum})
