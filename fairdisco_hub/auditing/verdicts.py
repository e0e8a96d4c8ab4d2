"""A comparison in a few plain sentences."""

from collections.abc import Iterator

from fairdisco_hub.auditing.wording import format_count, format_interval, format_p, name_cases, phrase_group
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.audit import Comparison


def list_verdicts(comparison: Comparison) -> list[str]:
    return [*_describe_misses(comparison), *_describe_metrics(comparison), *_list_cautions(comparison)]


def list_leading_verdicts(comparison: Comparison) -> list[str]:
    """List the verdicts on missed cases or, with no positive class, on the metrics."""
    return [*_describe_misses(comparison)] or [*_describe_metrics(comparison)]


def _describe_misses(comparison: Comparison) -> Iterator[str]:
    if comparison.positive is None or (missed := comparison.missed) is None:
        return
    cases, change = name_cases(comparison.positive), comparison.metrics["sensitivity"]
    if change.p_value is None or change.low is None or change.high is None:
        yield f"The test set has no {cases}, so it says nothing of how many either model misses."
        return
    on_average = "On average over seeds, " if comparison.a.seeds + comparison.b.seeds > 2 else ""
    yield (
        f"{on_average}A missed {format_count(missed.a)} of {missed.positives:,} {cases}, and B missed "
        f"{format_count(missed.b)} of {missed.positives:,}. Both missed {format_count(missed.both)}, A alone "
        f"{format_count(max(missed.a - missed.both, 0))} "
        f"and B alone {format_count(max(missed.b - missed.both, 0))}."
    )
    fewer = f"{'B' if missed.b < missed.a else 'A'} misses fewer, beyond noise"
    verdict = fewer if change.p_value < LEVEL else "The difference in missed cases is within noise"
    yield (
        f"{verdict} ({format_p(change.p_value)}, a paired test of missed cases). B's sensitivity less A's "
        f"could be {change.low * 100:+.1f} to {change.high * 100:+.1f} points."
    )
    yield from _describe_misses_by_group(comparison, cases)
    cleared = comparison.metrics["specificity"]
    if cleared.a is not None and cleared.b is not None and cleared.p_value is not None:
        yield (
            f"Among the other cases, A raised a false alarm for {1 - cleared.a:.1%} and B for "
            f"{1 - cleared.b:.1%}, a difference {'beyond' if cleared.p_value < LEVEL else 'within'} noise "
            f"({format_p(cleared.p_value)}, a paired test of false alarms)."
        )


def _describe_misses_by_group(comparison: Comparison, cases: str) -> Iterator[str]:
    differing, unseen = [], []
    for name, group in comparison.groups.items():
        phrase, own = phrase_group(comparison, name), group.missed
        if own is None or group.sensitivity is None or (p_value := group.sensitivity.p_value) is None:
            unseen.append(phrase)
        elif p_value < LEVEL and len(comparison.groups) > 1:
            counts = f"A {format_count(own.a)} and B {format_count(own.b)} of {own.positives:,}"
            differing.append(f"{phrase} ({counts}, {format_p(p_value)})")
    if differing:
        yield f"Testing each group alone, their misses differ in {listing(differing, 6)}."
    if unseen:
        yield f"With no {cases} in {listing(unseen, 6)}, no gap or ratio says how many are missed there."


def _describe_metrics(comparison: Comparison) -> Iterator[str]:
    found: dict[str, list[str]] = {"B": [], "A": [], "neither": []}
    for name, change in comparison.metrics.items():
        if change.value is None or change.p_value is None:
            continue
        if change.p_value >= LEVEL:
            found["neither"].append(METRICS[name].title)
        elif METRICS[name].better != "neither":
            better = "B" if (change.value > 0) == (METRICS[name].better == "higher") else "A"
            found[better].append(f"{METRICS[name].title} ({format_p(change.p_value)})")
    for side in "BA":
        if found[side]:
            yield f"{side} is better beyond noise in: {listing(found[side], 20)}."
    if found["neither"]:
        yield f"This test set cannot tell them apart in: {listing(found['neither'], 20)}."


def _list_cautions(comparison: Comparison) -> Iterator[str]:
    dpm = comparison.metrics["dpm"]
    if dpm.p_value is not None and dpm.p_value < LEVEL:
        yield (
            f"DPM differs ({format_p(dpm.p_value)}): {dpm.a:.3f} for A and {dpm.b:.3f} for B. That ranks "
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
