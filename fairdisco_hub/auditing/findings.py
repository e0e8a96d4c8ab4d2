"""An audit in a few plain sentences: who is missed, how often and how surely."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from fairdisco_hub.auditing.wording import (
    find_banding,
    format_interval,
    format_missed,
    format_p,
    format_p_number,
    format_per_thousand,
    format_percent,
    format_points,
    name_cases,
    name_diagnosis_cases,
    name_precancerous,
    phrase_band,
    phrase_group,
)
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.metrics.registry import METRICS, RATIOS
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Audit, Bound, Cases, Estimate
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.tables.diagnoses import KINDS, MELANOMA, find_kind

# A group's AUC this close to the others' counts as ranking no worse, unless it could be this far below.
_SAME_AUC, _WORSE_AUC = 0.02, 0.1
# A mix that predicts less of a difference in sensitivity than this hides nothing.
_SAME_SENSITIVITY = 0.01
# Below this many rows, a recall's 95% interval can be wider than a third of the whole scale.
SMALL_CELL = 30
_IN_THE_PAPER = ("fitzpatrick17k", "ddi")


def list_findings(audit: Audit, read: Predictions) -> list[str]:
    return [
        *describe_misses(audit),
        *explain_misses(audit),
        *_describe_worst(audit),
        *_judge_ratios(audit),
        *_describe_thin_cells(audit),
        *_describe_odd_rows(audit, read),
    ]


def list_leading_findings(audit: Audit) -> list[str]:
    """Give the findings that come first: who is missed, or with no positive class, who is served worst."""
    return describe_misses(audit) or [*_describe_worst(audit), *_judge_ratios(audit)]


def describe_misses(audit: Audit, subject: str = "The model") -> list[str]:
    """Say who is missed, and whether that is beyond chance. It needs the counts of misses."""
    if audit.positive is None or audit.cases is None:
        return []
    cases = name_cases(audit.positive)
    if not audit.cases.positives:
        unseen = f"The test set has no {cases}, so it says nothing of how many the model misses."
        return [*_describe_gate(audit), unseen]
    return [
        *_describe_gate(audit),
        _describe_total(audit, subject),
        *_describe_diagnoses(audit),
        *_describe_precancerous(audit),
        *_describe_most_missed(audit),
        *_judge_gap(audit),
        *_describe_unseen(audit, cases),
        *_describe_clinic(audit, cases),
    ]


def summarise_misses(audit: Audit, subject: str = "The model") -> list[str]:
    """Say only who and what is missed, and at what price in false alarms."""
    if not (audit.cases and audit.cases.positives):
        return []
    mix = _judge_mix(audit)
    return [
        _describe_total(audit, subject),
        *_describe_diagnoses(audit),
        *_describe_precancerous(audit),
        *_describe_most_missed(audit),
        *([mix.verdict] if mix and (_is_real(audit) or mix.overrules) else []),
        *_describe_false_alarms(audit, audit.cases),
        *_admit_no_diagnoses(audit),
    ]


def find_most_missed(audit: Audit) -> list[str]:
    """Find the group of the lowest sensitivity, or all that tie for it; none unless another does better."""
    rates = {name: round(rate.value or 0, 9) for name, (_, rate) in _list_compared(audit).items()}
    lowest = [name for name, rate in rates.items() if rate == min(rates.values())]
    return lowest if len(lowest) < len(rates) else []


def describe_repeats(seeds: Sequence[Audit], repeats: str, unit: str) -> Iterator[str]:
    """Say what the mean of several audits hides. `repeats` is such as "3 seeds", whose `unit` is "seeds"."""
    if len(seeds) < 2:
        return
    each = ", ".join(str(seed.cases.missed) for seed in seeds if seed.cases)
    yield f"Counts are means over {repeats}, which missed {each}."
    gaps = [seed.metrics.get("sensitivity_gap", Estimate()) for seed in seeds]
    tests = {"The difference in missed cases": [gap.p_value for gap in gaps]}
    if _has_mix(seeds[0]):
        tests = {
            "With diagnosis ignored, the difference in missed cases": [gap.p_value for gap in gaps],
            "Within each diagnosis, it": [gap.adjusted_p_value for gap in gaps],
        }
    for subject, found in tests.items():
        if p_values := [p for p in found if p is not None]:
            yield (
                f"{subject} is beyond chance in {sum(p < LEVEL for p in p_values)} of {len(seeds)} "
                f"{unit} (p from {format_p_number(min(p_values))} to {format_p_number(max(p_values))}); "
                "the verdict takes the largest p."
            )


def list_data_caveats(data: DataInfo) -> list[str]:
    """Say what limits any result on this data."""
    caveats = []
    if data.synthetic:
        caveats.append("Synthetic data: these figures say nothing about real skin.")
    if data.partial:
        used, whole = sum(data.sizes.values()), max(data.table_rows, 1)
        caveats.append(f"Partial data: {used / whole:.0%} of {data.name} ({used:,} of {whole:,} images).")
        if data.name.lower().startswith(_IN_THE_PAPER):
            caveats[-1] += " Not comparable with the paper."
    return caveats


def _describe_total(audit: Audit, subject: str) -> str:
    cases, rate = name_cases(str(audit.positive)), _describe_miss_rate(audit.metrics["sensitivity"])
    return f"{subject} missed {format_missed(audit.cases)} {cases} ({rate})."


def _describe_gate(audit: Audit) -> Iterator[str]:
    if (gate := audit.gate) is None:
        return
    banding, target = find_banding(audit), f"{gate.min_sensitivity:g}"
    parts = {"overall": gate.overall}
    parts |= {f"in {phrase_band(banding, band)}": bound for band, bound in gate.bands.items()}

    def describe_bound(place: str, bound: Bound) -> str:
        # Rounded down, so that a bound that fails never prints as the minimum.
        low = math.floor((bound.low or 0) * 1000) / 1000
        return f"{low:.3f} {place} (missed {bound.missed:,} of {bound.positives:,})"

    if gate.passed:
        where = (
            f"overall and in every {banding.unit}" if gate.bands else "overall; there are no groups to judge"
        )
        lowest = describe_bound(*min(parts.items(), key=lambda part: part[1].low or 0))
        yield f"Passed: sensitivity is at least {target} {where}. The lowest 95% bound is {lowest}."
        return
    sentences = [f"Failed: sensitivity is not shown to be at least {target}."]
    if gate.contaminated:
        sentences.append("The model trained on some of these test images.")
    if short := [
        describe_bound(place, one) for place, one in parts.items() if one.positives and not one.passed
    ]:
        sentences.append(f"Its lower 95% bound is {', '.join(short)}.")
    if empty := [place for place, one in parts.items() if not one.positives]:
        sentences.append(f"There are no {name_cases(str(audit.positive))} {' or '.join(empty)}.")
    yield " ".join(sentences)


def _describe_diagnoses(audit: Audit) -> Iterator[str]:
    counts = {name: (one.cases.missed, one.cases.positives) for name, one in audit.diagnoses.items()}
    if found := _list_by_diagnosis(counts):
        if (rest := count_cases_without_diagnosis(audit)) and rest.positives:
            found += f", and {format_missed(rest)} with no diagnosis"
        yield f"It missed {found}."


def _list_by_diagnosis(counts: dict[str, tuple[int, int]]) -> str:
    """List errors among cases: the shared kinds in order, then other names with the most errors first."""
    names = sorted(counts, key=lambda name: (name not in KINDS, 0 if name in KINDS else -counts[name][0]))
    each = (
        f"{errors:,} of {cases:,} {name_diagnosis_cases(name)} ({format_percent(errors / cases)})"
        for name, (errors, cases) in zip(names, map(counts.__getitem__, names), strict=True)
        if cases
    )
    return listing(each, len(KINDS))


def _admit_no_diagnoses(audit: Audit) -> Iterator[str]:
    # A class such as melanoma is its own diagnosis.
    if not any(one.cases.positives for one in audit.diagnoses.values()) and not find_kind(
        str(audit.positive)
    ):
        yield "No diagnoses were recorded for these cases, so nothing says which kinds are missed."


def _describe_precancerous(audit: Audit) -> Iterator[str]:
    if (rest := audit.without_precancerous) is None or audit.cases is None:
        return
    count, cases = audit.cases.positives - rest.cases.positives, name_cases(str(audit.positive))
    text = (
        f"{count:,} of the {audit.cases.positives:,} {cases} are {name_precancerous(audit.scale)}, "
        "which are precancerous."
    )
    if rest.cases.positives:
        auc = (
            "" if rest.positive_auc.value is None else f" and an AUC of {format_interval(rest.positive_auc)}"
        )
        text += (
            f" Without them it missed {format_missed(rest.cases)}, "
            f"for a sensitivity of {format_interval(rest.sensitivity)}{auc}."
        )
    yield text


def _describe_clinic(audit: Audit, cases: str) -> Iterator[str]:
    sensitivity, specificity = (
        audit.metrics.get(name, Estimate()).value for name in ("sensitivity", "specificity")
    )
    if (prevalence := audit.prevalence) is None or sensitivity is None or specificity is None:
        return
    flagged = prevalence * sensitivity + (1 - prevalence) * (1 - specificity)
    yield (
        f"Of 1,000 people at a prevalence of {prevalence * 100:g}%, about {format_per_thousand(flagged)} are "
        f"flagged, and {format_per_thousand(prevalence * (1 - sensitivity))} of the "
        f"{format_per_thousand(prevalence)} {cases} are missed. PPV, how often a flag is right, is "
        f"{format_interval(audit.metrics['ppv'])}, and NPV is {format_interval(audit.metrics['npv'])}. "
        "That assumes that sensitivity and specificity carry over to the people at your clinic."
    )


def count_cases_without_group(audit: Audit) -> Cases | None:
    """Count what the overall counts hold beyond the groups'. None where all rows have a group, or none."""
    groups = [group.cases for group in audit.groups.values() if group.cases]
    return _subtract(audit.cases, groups) if audit.cases and audit.unknown_group and groups else None


def count_cases_without_diagnosis(audit: Audit) -> Cases | None:
    """Count what the overall counts hold beyond the diagnoses'. None where all rows have one, or none."""
    if not (audit.cases and audit.diagnoses):
        return None
    rest = _subtract(audit.cases, [one.cases for one in audit.diagnoses.values()])
    return rest if rest.positives or rest.negatives else None


def _subtract(whole: Cases, parts: list[Cases]) -> Cases:
    # Means over seeds are rounded one by one, so a small rest can come out below 0.
    return Cases(**{name: max(total - sum(getattr(one, name) for one in parts), 0) for name, total in whole})


def explain_misses(audit: Audit) -> list[str]:
    """Describe the false alarms, the likely cause of a gap, and what the counts could have shown."""
    if audit.positive is None or audit.cases is None:
        return []
    return [
        *_describe_false_alarms(audit, audit.cases),
        *_explain_diagnoses(audit),
        *_describe_cause(audit),
        *_describe_power(audit, name_cases(audit.positive)),
    ]


def _explain_diagnoses(audit: Audit) -> Iterator[str]:
    alarms = {name: (one.cases.false_alarms, one.cases.negatives) for name, one in audit.diagnoses.items()}
    if found := _list_by_diagnosis(alarms):
        yield f"By diagnosis, it raised a false alarm for {found}."
    banding = find_banding(audit)
    for name, diagnosis in audit.diagnoses.items():
        if name == MELANOMA and len(diagnosis.bands) > 1:
            each = (
                f"{format_missed(one.cases)} in {phrase_band(banding, band)}"
                for band, one in diagnosis.bands.items()
            )
            yield f"Of the melanomas, it missed {listing(each)}."
    if (worst := audit.metrics.get("worst_case_auc", Estimate())).stratum:
        yield f"The worst-case AUC is that of {worst.stratum}: {format_interval(worst)}."
    if audit.cases and audit.cases.positives:
        yield from _admit_no_diagnoses(audit)


def _list_compared(audit: Audit) -> dict[str, tuple[Cases, Estimate]]:
    found = {
        name: (group.cases, group.sensitivity)
        for name, group in audit.groups.items()
        if group.cases and group.sensitivity and group.cases.positives >= (audit.min_group_size or 1)
    }
    return found if len(found) > 1 else {}


def _describe_miss_rate(sensitivity: Estimate) -> str:
    value, low, high = (1 - (one or 0) for one in (sensitivity.value, sensitivity.high, sensitivity.low))
    if sensitivity.low is None:  # An early audit of patients has no interval.
        return format_percent(value)
    return f"{format_percent(value)}; the true rate could be {format_percent(low)} to {format_percent(high)}"


def _is_real(audit: Audit) -> bool:
    p_value = audit.metrics.get("sensitivity_gap", Estimate()).p_value
    return p_value is not None and p_value < LEVEL


def _find_clearest(audit: Audit, *, given_mix: bool = False) -> str:
    """Find the group that most surely has a low sensitivity, which one missed case does not show."""
    cases = {name: counts for name, (counts, _) in _list_compared(audit).items()}
    pooled = sum(one.missed for one in cases.values()) / sum(one.positives for one in cases.values())

    def find_tail(name: str) -> float:
        rate = 1 - (audit.groups[name].expected_sensitivity or 0) if given_mix else pooled
        return float(bdtrc(cases[name].missed - 1, cases[name].positives, min(max(rate, 0), 1)))

    return min(cases, key=find_tail)


class _MixVerdict(NamedTuple):
    verdict: str
    evidence: str
    overrules: bool
    """Whether it takes the place of the verdict that ignores diagnosis, which would mislead."""


def _has_mix(audit: Audit) -> bool:
    """Say whether the positive cases are of several diagnoses, of which one may be the unknown one."""
    cases = [count_cases_without_diagnosis(audit), *(one.cases for one in audit.diagnoses.values())]
    return sum(bool(one and one.positives) for one in cases) > 1


def _measure_shortfall(audit: Audit, name: str) -> tuple[float, float]:
    """Measure how far a group's sensitivity lies below the others': as seen, and as the mixes predict."""
    cases = {key: counts for key, (counts, _) in _list_compared(audit).items()}

    def pool(keys: Iterable[str]) -> np.ndarray:
        rows = [(cases[key], audit.groups[key].expected_sensitivity or 0) for key in keys]
        rates = [(1 - one.missed / one.positives, expected) for one, expected in rows]
        return np.average(rates, axis=0, weights=[one.positives for one, _ in rows])

    seen, predicted = pool(key for key in cases if key != name) - pool([name])
    return seen, predicted


def _set_against_mix(audit: Audit, name: str) -> str:
    seen, expected = (
        (audit.groups[name].sensitivity or Estimate()).value,
        audit.groups[name].expected_sensitivity,
    )
    return f"a sensitivity of {seen:.2f} where its mix predicts {expected:.2f}"


def _judge_mix(audit: Audit) -> _MixVerdict | None:
    """Say whether the mix of diagnoses explains a gap, hides one, or neither. None where there is no mix."""
    gap = audit.metrics.get("sensitivity_gap", Estimate())
    if gap.p_value is None or not _has_mix(audit):
        return None
    pooled, within = _is_real(audit), gap.adjusted_p_value is not None and gap.adjusted_p_value < LEVEL
    name = _find_clearest(audit, given_mix=within)
    group = phrase_group(audit, name)
    if gap.adjusted_p_value is None or (pooled and not within and name in audit.unmatched_groups):
        verdict = f"The mix of diagnoses cannot be allowed for, as {group} shares none with another group."
        return _MixVerdict(verdict, "", overrules=False)
    (seen, predicted), rates = _measure_shortfall(audit, name), _set_against_mix(audit, name)
    adjusted = format_p(gap.adjusted_p_value)
    tests = f"{adjusted}, against {format_p(gap.p_value)} with diagnosis ignored"
    beyond = f"Within each diagnosis, the difference between groups is beyond chance ({tests})."
    if pooled and within:
        # The group that makes the gap need not be the one that falls furthest short of its mix.
        lowest = _find_clearest(audit)
        seen, predicted = _measure_shortfall(audit, lowest)
        part = "explains only part of" if predicted > max(seen / 4, _SAME_SENSITIVITY) else "does not explain"
        each = (
            f"{phrase_group(audit, one)} has {_set_against_mix(audit, one)}"
            for one in dict.fromkeys([lowest, name])
        )
        verdict = f"The mix of diagnoses {part} the gap: {', and '.join(each)}."
        return _MixVerdict(verdict, f"It remains within each diagnosis ({adjusted}).", overrules=False)
    if within and predicted < -_SAME_SENSITIVITY:
        verdict = (
            f"The mix of diagnoses hides a gap: {group} has more of the kinds that are easily found, "
            f"and {rates}."
        )
        return _MixVerdict(verdict, beyond, overrules=True)
    if within:
        return _MixVerdict(
            f"Diagnosis for diagnosis, {group} is missed more often, with {rates}.", beyond, overrules=True
        )
    if pooled and predicted >= seen / 2 > 0:
        amount = "the gap" if predicted >= seen * 0.9 else "most of the gap"
        verdict = (
            f"The mix of diagnoses explains {amount}: {group} has more of the kinds that are often missed, "
            f"and {rates}."
        )
        evidence = (
            f"Within each diagnosis, the difference between groups is within chance ({tests}). "
            "That is no proof of equal treatment, and those cases are still missed."
        )
        return _MixVerdict(verdict, evidence, overrules=True)
    if pooled:
        verdict = f"The mix of diagnoses does not explain the gap: {group} has {rates}."
        evidence = f"The test within each diagnosis does not confirm it, though ({adjusted})."
        return _MixVerdict(verdict, evidence, overrules=False)
    verdict = (
        f"Allowing for the mix of diagnoses changes nothing: no gap shows within them either ({adjusted})."
    )
    return _MixVerdict(verdict, "", overrules=False)


def _is_overruled(audit: Audit) -> bool:
    return (mix := _judge_mix(audit)) is not None and mix.overrules


def _describe_most_missed(audit: Audit) -> Iterator[str]:
    compared = _list_compared(audit)
    rates = {name: cases.missed / cases.positives for name, (cases, _) in compared.items()}
    if not rates:
        return
    if not (worst := find_most_missed(audit)):
        share = max(rates.values())
        amount = format_percent(share) if share else "none"
        yield f"It missed {amount} in each of the groups that are compared."
        return

    def set_against_rest(names: list[str]) -> str:
        each = (
            f"{phrase_group(audit, name)}: {format_missed(cases)} ({_describe_miss_rate(rate)})"
            for name, (cases, rate) in compared.items()
            if name in names[:3]
        )
        more = f", and as often in {len(names) - 3} more" if len(names) > 3 else ""
        rest = [cases for name, (cases, _) in compared.items() if name not in names]
        lost, total = sum(one.missed for one in rest), sum(one.positives for one in rest)
        others = "the other groups" if len(rest) > 1 else phrase_group(audit, min(rates.keys() - set(names)))
        elsewhere = f"{lost:,} of {total:,} ({format_percent(lost / total)}) in {others}"
        return f"{' and '.join(each)}{more}, against {elsewhere}."

    yield f"It missed most often in {set_against_rest(worst)}"
    if (
        _is_real(audit)
        and not _is_overruled(audit)
        and (clearest := _find_clearest(audit)) not in worst
        and rates[clearest] > min(rates.values())
    ):
        yield f"The evidence is strongest for {set_against_rest([clearest])}"


def _judge_gap(audit: Audit) -> Iterator[str]:
    gap = audit.metrics.get("sensitivity_gap", Estimate())
    if gap.value is None or gap.low is None or gap.high is None or gap.p_value is None:
        if gap.reason and len(audit.groups) > 1:
            yield f"Missed cases cannot be compared between groups, as {gap.reason}."
        return
    test = f"{format_p(gap.p_value)}, testing whether all groups have the same sensitivity"
    mix = _judge_mix(audit)
    on_mix = [f"{mix.verdict} {mix.evidence}".rstrip()] if mix else []
    if mix and audit.unmatched_groups and gap.adjusted_p_value is not None:
        unmatched = listing(phrase_group(audit, name) for name in audit.unmatched_groups)
        on_mix.append(
            f"The test within diagnoses says nothing of {unmatched}, whose cases match no other group's."
        )
    if mix and mix.overrules:
        yield from on_mix
        return
    if _is_real(audit):
        yield (
            f"The difference in missed cases is beyond chance ({test}). The gap between the best and the "
            f"worst group is {format_points(gap.value)}, "
            f"and could be {gap.low * 100:.0f} to {format_points(gap.high)}."
        )
    else:
        yield (
            f"The difference in missed cases is within chance ({test}). That is no proof of equal treatment: "
            f"the true gap could be as large as {format_points(gap.high)}."
        )
    yield from on_mix


def _describe_unseen(audit: Audit, cases: str) -> Iterator[str]:
    sizes = {
        phrase_group(audit, name): one.cases.positives for name, one in audit.groups.items() if one.cases
    }
    if none := [name for name, size in sizes.items() if not size]:
        yield f"With no {cases} in {listing(none, 6)}, no gap or ratio says how often they are missed there."
    if (untyped := count_cases_without_group(audit)) and untyped.positives:
        counts = format_missed(untyped)
        yield f"Where the {audit.attribute} is unknown, it missed {counts}. No gap counts those."
    least = audit.min_group_size or 1
    if few := [f"{name} ({size:,})" for name, size in sizes.items() if 0 < size < least]:
        yield f"Left out of the sensitivity gap, with under {least:,} {cases}: {listing(few, 6)}."


def _describe_false_alarms(audit: Audit, overall: Cases) -> Iterator[str]:
    def rate(cases: Cases) -> str:
        share = format_percent(cases.false_alarms / cases.negatives)
        return f"{cases.false_alarms:,} of {cases.negatives:,} ({share})"

    if not overall.negatives:
        return
    groups = {name: one.cases for name, one in audit.groups.items() if one.cases and one.cases.negatives}
    shares = {name: cases.false_alarms / cases.negatives for name, cases in groups.items()}
    where = ""
    if len(set(shares.values())) > 1:
        worst = (name for name, share in shares.items() if share == max(shares.values()))
        each = (f"{phrase_group(audit, name)}: {rate(groups[name])}" for name in worst)
        lead = f". Where the {audit.attribute} is known, it did so" if audit.unknown_group else ","
        where = f"{lead} most often in {listing(each, 3)}"
    yield f"Among the other cases, it raised a false alarm for {rate(overall)}{where}."


def _describe_cause(audit: Audit) -> Iterator[str]:
    if not _is_real(audit) or _is_overruled(audit):
        return
    name = _find_clearest(audit)
    own = audit.groups[name].positive_auc
    # Not the overall AUC, which holds this group, and which a shift between groups' scores lowers.
    others = {
        key: (area.value, cases.positives)
        for key, (cases, _) in _list_compared(audit).items()
        if key != name and (area := audit.groups[key].positive_auc) and area.value is not None
    }
    if not others or own is None or own.value is None or own.low is None or own.high is None:
        return
    areas, sizes = zip(*others.values(), strict=True)
    elsewhere = float(np.average(areas, weights=sizes))
    if own.high < elsewhere:
        meaning = "The scores rank cases worse there, so another threshold alone would not close the gap."
    elif own.value >= elsewhere - _SAME_AUC and own.low >= elsewhere - _WORSE_AUC:
        meaning = "The scores seem to rank cases as well there, which points to the threshold as the cause."
    else:
        meaning = "That is too uncertain to tell a shifted threshold from a worse ranking."
    rest = "the other groups" if len(others) > 1 else phrase_group(audit, next(iter(others)))
    yield (
        f"AUC is {own.value:.2f} ({own.low:.2f} to {own.high:.2f}) in {phrase_group(audit, name)}, "
        f"against {elsewhere:.2f} in {rest}. {meaning}"
    )


def _describe_power(audit: Audit, cases: str) -> Iterator[str]:
    if (power := audit.power) is None:
        return
    gaps = {phrase_group(audit, name): gap for name, gap in power.detectable_gap.items()}
    found = sorted((gap, name) for name, gap in gaps.items() if gap is not None)
    blind = [name for name, gap in gaps.items() if gap is None]
    if found:
        sizes = " and ".join(
            f"{format_points(gap)} for {name}" for gap, name in dict.fromkeys([found[0], found[-1]])
        )
        if format_points(found[0][0]) == format_points(found[-1][0]) and not blind:
            sizes = f"{format_points(found[0][0])} for any group"
        text = f"The smallest gap in sensitivity that these counts have an 80% chance to detect is {sizes}."
        if blind:
            text += f" No gap has that chance for {listing(blind, 4)}."
    else:
        text = "These counts are too few for an 80% chance to detect any gap in sensitivity."
    if power.cases_needed is not None:
        rates = f"{format_percent(power.sensitivity)} from {format_percent(power.sensitivity - power.gap)}"
        text += f" Telling {rates} takes about {power.cases_needed:,} {cases} in each of two groups."
    yield text


def _describe_worst(audit: Audit) -> Iterator[str]:
    if not audit.groups:
        yield "No row has a known group, so these figures do not say whom the model fails."
        return
    if len(audit.groups) < 2:
        yield f"Fewer than two values of {audit.attribute} occur, so there are no groups to compare."
        return
    compared = {name: group for name, group in audit.groups.items() if group.n >= (audit.min_group_size or 1)}
    if len(compared) < 2:
        return
    for field in ("accuracy", "balanced_accuracy"):
        figures = {name: getattr(group, field) for name, group in compared.items()}
        values = {name: round(figure.value, 12) for name, figure in figures.items()}
        lowest, highest = min(values.values()), max(values.values())
        if lowest == highest:
            yield f"{METRICS[field].title} is {lowest:.3f} in every group."
            continue
        # Groups that tie differ in size, so each keeps its own interval.
        worst = [
            f"{phrase_group(audit, name)}, at {format_interval(figures[name])}"
            for name, value in values.items()
            if value == lowest
        ]
        more = f", and as low for {len(worst) - 3} more" if len(worst) > 3 else ""
        best = listing((phrase_group(audit, name) for name, value in values.items() if value == highest), 3)
        yield (
            f"{METRICS[field].title} is lowest for {', and for '.join(worst[:3])}{more}. "
            f"It is highest for {best}, at {highest:.3f}."
        )


def _judge_ratios(audit: Audit) -> Iterator[str]:
    if audit.gap_p_value is None:
        return
    chances = {
        METRICS[name].title: chance
        for name in RATIOS
        if (chance := audit.metrics.get(name, Estimate()).chance)
    }
    low = listing(
        f"{name} ({format_p(one.p_value, one.p_floor)})"
        for name, one in chances.items()
        if one.p_value < LEVEL
    )
    floor = max((one.p_floor or 0 for one in chances.values()), default=None)
    test = f"{format_p(audit.gap_p_value, floor)}, testing {listing(chances)}" + (
        " together" if len(chances) > 1 else ""
    )
    in_misses = audit.metrics.get("sensitivity_gap", Estimate()).p_value
    opening = "Counting every class and every kind of error, the difference between groups is"
    if _is_overruled(audit):
        shown = "a" if audit.gap_p_value < LEVEL else "no"
        yield (
            f"The ratios show {shown} difference between groups ({test}). They ignore diagnosis, so the "
            "finding on missed cases stands."
        )
    elif audit.gap_p_value < LEVEL:
        where = f" It shows in {low}." if low else ""
        aside = "" if in_misses is None else " That test does not single out missed cases."
        yield f"{opening} beyond chance ({test}).{where}{aside}"
    elif in_misses is not None and in_misses < LEVEL:
        yield (
            f"The ratios do not show the gap in missed cases ({test}). They mix all classes, and a small "
            "group's noise can drown them, so the finding on missed cases stands."
        )
    else:
        alone = f" Taken alone, {low} would pass for a gap." if low else ""
        yield (
            f"{opening} within chance ({test}).{alone} That is no proof of equal treatment: "
            "the intervals show how large a gap this test set could hide."
        )


def _describe_thin_cells(audit: Audit) -> Iterator[str]:
    least = audit.min_group_size or 1
    if few := [
        f"{phrase_group(audit, name)} ({one.n:,})" for name, one in audit.groups.items() if one.n < least
    ]:
        yield f"Left out of every figure that compares groups, with under {least:,} rows: {listing(few, 6)}."
    small = sorted(
        (label != audit.positive, rows, f"{label} in {phrase_group(audit, name)} ({rows})")
        for name, group in audit.groups.items()
        for label, rows in group.support.items()
        if 0 < rows < SMALL_CELL
    )
    if small:
        cells = _list_cells([cell for *_, cell in small])
        yield f"With under {SMALL_CELL} rows, these say little on their own: {cells}."
    if empty := [
        f"{label} in {phrase_group(audit, name)}"
        for label, names in audit.left_out.items()
        for name in names
        if label not in audit.absent_classes
    ]:
        yield f"Left out of the figures built on recall, such as EOM, having no rows: {_list_cells(empty)}."


def _list_cells(found: list[str]) -> str:
    """List six cells, or two where the names are long."""
    return listing(found, 6 if len("".join(found[:6])) < 240 else 2)


def _describe_odd_rows(audit: Audit, read: Predictions) -> Iterator[str]:
    if audit.unknown_group and audit.groups:
        yield (
            f"Rows of unknown {audit.attribute} ({audit.unknown_group:,}) count toward the overall figures "
            "and toward no group or ratio."
        )
    if audit.absent_classes:
        yield (
            f"Absent from the test set, and so untested: {listing(audit.absent_classes, 6)}. "
            "Balanced accuracy, AUC and EOM are means over the other classes."
        )
    predicted = dict(zip(audit.classes, read.counts.predicted.sum(axis=0), strict=True))
    if strays := [f"{name} ({predicted[name]:,})" for name in audit.absent_classes if predicted[name]]:
        yield f"Predicted but never the true class, so always counted wrong: {listing(strays, 6)}."
