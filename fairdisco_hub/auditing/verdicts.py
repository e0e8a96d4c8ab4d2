"""A comparison in a few plain sentences."""

from collections.abc import Iterator
from typing import NamedTuple

from fairdisco_hub.auditing.wording import (
    capitalise,
    find_banding,
    format_count,
    format_interval,
    format_p,
    format_per_thousand,
    name_cases,
    name_diagnosis_cases,
    name_precancerous,
    phrase_band,
    phrase_group,
)
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.audit import Change, Comparison, GroupChange, PairedMisses, SubsetChange
from fairdisco_hub.tables.diagnoses import KINDS, PRECANCEROUS_KINDS


class _Part(NamedTuple):
    """A group, a band or a diagnosis, with what a sentence calls it."""

    phrase: str
    missed: PairedMisses
    sensitivity: Change
    specificity: Change


def list_verdicts(comparison: Comparison) -> list[str]:
    return [
        *_describe_misses(comparison),
        *_describe_accuracy_by_group(comparison),
        *_describe_metrics(comparison),
        *_list_cautions(comparison),
    ]


def list_leading_verdicts(comparison: Comparison) -> list[str]:
    """List the verdicts on missed cases or, with no positive class, on the metrics."""
    return [*_describe_misses(comparison)] or [
        *_describe_accuracy_by_group(comparison),
        *_describe_metrics(comparison),
    ]


def _format_test(change: Change) -> str:
    return format_p(change.p_value or 0, change.p_floor)


def _find_worse(change: Change) -> str | None:
    """Find the model that is lower beyond noise, if either is."""
    if not change.value or change.p_value is None or change.p_value >= LEVEL:
        return None
    return "B" if change.value < 0 else "A"


def _list_parts(comparison: Comparison) -> list[_Part]:
    banding = find_banding(comparison)
    named: list[tuple[str, GroupChange | SubsetChange | None]] = [
        *((phrase_group(comparison, name), one) for name, one in comparison.groups.items()),
        *((phrase_band(banding, band), one) for band, one in comparison.bands.items()),
        (f"rows of unknown {comparison.attribute}", comparison.ungrouped),
        *comparison.diagnoses.items(),
    ]
    return [
        _Part(phrase, one.missed, one.sensitivity, one.specificity)
        for phrase, one in named
        # A part that is the whole test set says nothing new.
        if one and one.missed and one.sensitivity and one.specificity and one.n < comparison.n
    ]


def _describe_misses(comparison: Comparison) -> Iterator[str]:
    if comparison.positive is None or (missed := comparison.missed) is None:
        return
    cases, change = name_cases(comparison.positive), comparison.metrics["sensitivity"]
    if change.p_value is None or change.low is None or change.high is None:
        yield f"The test set has no {cases}, so it says nothing of how many either model misses."
        return
    on_average = "On average over their runs, " if comparison.a.seeds + comparison.b.seeds > 2 else ""
    parts, (fewer, more) = _list_parts(comparison), "BA" if missed.b < missed.a else "AB"
    # The totals favour one model, so the first line must say whom that one serves worse.
    losses = {
        side: [part.phrase for part in parts if _find_worse(part.sensitivity) == side]
        for side in ("AB" if missed.a == missed.b else fewer)
    }
    exceptions = "".join(
        f" But {side} misses more in {', '.join(found)}." for side, found in losses.items() if found
    )
    yield (
        f"{on_average}A missed {format_count(missed.a)} of {missed.positives:,} {cases}, and B missed "
        f"{format_count(missed.b)} of {missed.positives:,}. Both missed {format_count(missed.both)}, A alone "
        f"{format_count(max(missed.a - missed.both, 0))} "
        f"and B alone {format_count(max(missed.b - missed.both, 0))}.{exceptions}"
    )
    yield from _describe_diagnoses(comparison, missed)
    if change.p_value >= LEVEL:
        verdict = f"The {'overall ' if exceptions else ''}difference in missed cases is within noise"
    elif exceptions:
        verdict = f"{fewer} misses fewer overall, beyond noise, though not for everyone"
    else:
        verdict = f"{fewer} misses fewer, beyond noise"
    yield (
        f"{verdict} ({_format_test(change)}, a paired test of missed cases). B's sensitivity less A's "
        f"could be {change.low * 100:+.1f} to {change.high * 100:+.1f} points."
    )
    for side in (fewer, more):
        yield from _describe_losses(parts, side, within_noise=side in losses)
    groups = comparison.groups.items()
    if unseen := [
        phrase_group(comparison, name) for name, one in groups if one.missed and not one.missed.positives
    ]:
        yield f"With no {cases} in {listing(unseen, 6)}, no gap or ratio says how many are missed there."
    yield from _describe_false_alarms(comparison.metrics["specificity"], parts)
    yield from _describe_clinic(comparison, cases)


def _describe_diagnoses(comparison: Comparison, overall: PairedMisses) -> Iterator[str]:
    kinds = {name: one.missed for name, one in comparison.diagnoses.items() if one.missed.positives}
    each = [
        f"of {one.positives:,} {name_diagnosis_cases(name)}, "
        f"A missed {format_count(one.a)} and B {format_count(one.b)}"
        for name, one in kinds.items()
    ]
    if each:
        rest = f"; and so on for {len(each) - len(KINDS):,} more" if len(each) > len(KINDS) else ""
        yield f"{capitalise('; '.join(each[: len(KINDS)]))}{rest}."
    for own in (kinds[name] for name in PRECANCEROUS_KINDS if name in kinds):
        yield (
            f"The {own.positives:,} {name_precancerous(comparison.scale)} are precancerous. "
            f"Without them, A missed {format_count(overall.a - own.a)} "
            f"and B {format_count(overall.b - own.b)} of {overall.positives - own.positives:,}."
        )


def _describe_losses(parts: list[_Part], side: str, *, within_noise: bool) -> Iterator[str]:
    """Name every part in which a model misses more. No list is cut short, as that would hide who loses."""

    def describe(part: _Part) -> str:
        own = part.missed
        counts = f"A {format_count(own.a)} and B {format_count(own.b)} of {own.positives:,}"
        return f"{part.phrase} ({counts}, {_format_test(part.sensitivity)})"

    sign = 1 if side == "B" else -1
    losing = [part for part in parts if sign * (part.missed.b - part.missed.a) > 1e-9]
    if sure := [describe(part) for part in losing if _find_worse(part.sensitivity)]:
        yield f"Testing each alone, {side} misses more in {', '.join(sure)}."
    if within_noise and (unsure := [describe(part) for part in losing if not _find_worse(part.sensitivity)]):
        yield f"{side} missed more, though within noise, in {', '.join(unsure)}."


def _describe_false_alarms(cleared: Change, parts: list[_Part]) -> Iterator[str]:
    if cleared.a is None or cleared.b is None:
        return
    text = (
        f"Among the other cases, A raised a false alarm for {1 - cleared.a:.1%} and B for "
        f"{1 - cleared.b:.1%}, a difference {'beyond' if _find_worse(cleared) else 'within'} noise "
        f"({_format_test(cleared)}, a paired test of false alarms)."
    )
    for side in "AB":
        if worse := [part.phrase for part in parts if _find_worse(part.specificity) == side]:
            text += f" {side} raises more in {', '.join(worse)}."
    yield text


def _describe_clinic(comparison: Comparison, cases: str) -> Iterator[str]:
    found, cleared = comparison.metrics["sensitivity"], comparison.metrics["specificity"]
    if (prevalence := comparison.prevalence) is None or cleared.value is None:
        return

    def count(side: str) -> str:
        sensitivity, specificity = getattr(found, side), getattr(cleared, side)
        flagged = format_per_thousand(prevalence * sensitivity + (1 - prevalence) * (1 - specificity))
        missed = format_per_thousand(prevalence * (1 - sensitivity))
        return f"{side.upper()} flags about {flagged} and misses {missed}"

    yield (
        f"Of 1,000 people at a prevalence of {prevalence * 100:g}%, with {format_per_thousand(prevalence)} "
        f"{cases} among them, {count('a')}; {count('b')}."
    )


def _describe_accuracy_by_group(comparison: Comparison) -> Iterator[str]:
    if comparison.positive is not None or len(comparison.groups) < 2:
        return
    for side in "BA":
        if worse := [
            f"{phrase_group(comparison, name)} (A {one.accuracy.a:.3f} and B {one.accuracy.b:.3f}, "
            f"{_format_test(one.accuracy)})"
            for name, one in comparison.groups.items()
            if _find_worse(one.accuracy) == side
        ]:
            yield f"Testing each group alone, {side} is less accurate in {', '.join(worse)}."


def _describe_metrics(comparison: Comparison) -> Iterator[str]:
    found: dict[str, list[str]] = {"B": [], "A": [], "neither": []}
    for name, change in comparison.metrics.items():
        if change.value is None or change.p_value is None:
            continue
        if change.p_value >= LEVEL:
            found["neither"].append(METRICS[name].title)
        elif METRICS[name].better != "neither":
            better = "B" if (change.value > 0) == (METRICS[name].better == "higher") else "A"
            found[better].append(f"{METRICS[name].title} ({_format_test(change)})")
    for side in "BA":
        if found[side]:
            yield f"{side} is better beyond noise in: {listing(found[side], len(METRICS))}."
    if found["neither"]:
        yield f"This test set cannot tell them apart in: {listing(found['neither'], len(METRICS))}."


def _list_cautions(comparison: Comparison) -> Iterator[str]:
    dpm = comparison.metrics["dpm"]
    if dpm.p_value is not None and dpm.p_value < LEVEL:
        yield (
            f"DPM differs ({_format_test(dpm)}): {dpm.a:.3f} for A and {dpm.b:.3f} for B. That ranks "
            "neither, since DPM ignores whether predictions are right: a model with no errors scores "
            f"{dpm.perfect:.3f}."
        )
    for name, side in comparison.levelling_down.items():
        yield (
            f"Levelling down: {side.upper()} has the higher {METRICS[name].title} as its best group does "
            "worse, with no gain for the worst "
            f"(B minus A: {format_interval(comparison.metrics[name], '+')})."
        )
    if least := comparison.min_group_size:
        gap = (
            f", and the sensitivity gap those with under {least:,} positive cases"
            if comparison.positive
            else ""
        )
        yield f"Figures that compare groups leave out those with under {least:,} rows{gap}."
    if single := [
        name for name, side in zip("AB", (comparison.a, comparison.b), strict=True) if side.seeds == 1
    ]:
        yield (
            f"With one run of {' and of '.join(single)}, the intervals leave out the luck of training. "
            "To compare methods, give folders with several seeds."
        )
    yield "Each p-value is a paired test of one figure: among this many, one under 0.05 can be luck."
