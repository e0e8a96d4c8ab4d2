"""Who is missed, how often and how surely, in words that need no statistics."""

from collections.abc import Iterator

from scipy.special import bdtrc

from fairdisco_hub.auditing.wording import cases_of, group_phrase, missed, p_text, percent, points
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Audit, Cases, Estimate

# A group's AUC this close to the overall one counts as ranking no worse.
_SAME_AUC = 0.02


def misses(audit: Audit) -> list[str]:
    """The sentences that lead a report. There are none for an audit that has no counts of misses."""
    if audit.positive is None or audit.cases is None:
        return []
    cases = cases_of(audit.positive)
    if not audit.cases.positives:
        return [f"The test set has no {cases}, so it says nothing of how many the model misses."]
    overall = f"The model missed {missed(audit.cases)} {cases} ({_miss_rate(audit.metrics['sensitivity'])})."
    return [overall, *_most_missed(audit), *_verdict(audit), *_unseen(audit, cases)]


def cases_without_group(audit: Audit) -> Cases | None:
    """What the overall counts hold beyond the groups'. None where every row has a group, or none has."""
    groups = [group.cases for group in audit.groups.values() if group.cases]
    if not (audit.cases and audit.unknown_group and groups):
        return None
    return Cases(**{name: total - sum(getattr(one, name) for one in groups) for name, total in audit.cases})


def about_misses(audit: Audit) -> list[str]:
    """What follows them: false alarms, the likely cause of a gap, and what the counts could have shown."""
    if audit.positive is None or audit.cases is None:
        return []
    return [*_false_alarms(audit, audit.cases), *_cause(audit), *_power(audit, cases_of(audit.positive))]


def _compared(audit: Audit) -> dict[str, tuple[Cases, Estimate]]:
    found = {
        name: (group.cases, group.sensitivity)
        for name, group in audit.groups.items()
        if group.cases and group.sensitivity and group.cases.positives >= (audit.min_group_size or 1)
    }
    return found if len(found) > 1 else {}


def _miss_rate(sensitivity: Estimate) -> str:
    value, low, high = (1 - (one or 0) for one in (sensitivity.value, sensitivity.high, sensitivity.low))
    return f"{percent(value)}; the true rate could be {percent(low)} to {percent(high)}"


def _is_real(audit: Audit) -> bool:
    p_value = audit.metrics["sensitivity_gap"].p_value
    return p_value is not None and p_value < LEVEL


def _clearest(audit: Audit) -> str:
    """The group that most surely has a low sensitivity, which a group of one missed case need not be."""
    cases = {name: counts for name, (counts, _) in _compared(audit).items()}
    rate = sum(one.missed for one in cases.values()) / sum(one.positives for one in cases.values())
    return min(cases, key=lambda name: bdtrc(cases[name].missed - 1, cases[name].positives, rate))


def _most_missed(audit: Audit) -> Iterator[str]:
    compared = _compared(audit)
    rates = {name: cases.missed / cases.positives for name, (cases, _) in compared.items()}
    if not rates:
        return
    if len(set(rates.values())) == 1:
        share = max(rates.values())
        yield f"It missed {percent(share) if share else 'none'} in each of the groups that are compared."
        return

    def against_the_rest(names: list[str]) -> str:
        each = (
            f"{group_phrase(audit, name)}: {missed(compared[name][0])} ({_miss_rate(compared[name][1])})"
            for name in names[:3]
        )
        more = f", and as often in {len(names) - 3} more" if len(names) > 3 else ""
        rest = [cases for name, (cases, _) in compared.items() if name not in names]
        lost, total = sum(one.missed for one in rest), sum(one.positives for one in rest)
        others = "the other groups" if len(rest) > 1 else group_phrase(audit, min(rates.keys() - set(names)))
        elsewhere = f"{lost:,} of {total:,} ({percent(lost / total)}) in {others}"
        return f"{' and '.join(each)}{more}, against {elsewhere}."

    worst = [name for name, rate in rates.items() if rate == max(rates.values())]
    yield f"It missed most often in {against_the_rest(worst)}"
    if (
        _is_real(audit)
        and (clearest := _clearest(audit)) not in worst
        and rates[clearest] > min(rates.values())
    ):
        yield f"The evidence is strongest for {against_the_rest([clearest])}"


def _verdict(audit: Audit) -> Iterator[str]:
    gap = audit.metrics["sensitivity_gap"]
    if gap.value is None or gap.low is None or gap.high is None or gap.p_value is None:
        if len(audit.groups) > 1:
            yield f"Missed cases cannot be compared between groups, as {gap.reason}."
        return
    test = f"{p_text(gap.p_value)}, testing whether all groups have the same sensitivity"
    if _is_real(audit):
        yield (
            f"The difference in missed cases is beyond chance ({test}). The gap between the best and the "
            f"worst group is {points(gap.value)}, and could be {gap.low * 100:.0f} to {points(gap.high)}."
        )
    else:
        yield (
            f"The difference in missed cases is within chance ({test}). That is no proof of equal treatment: "
            f"the true gap could be as large as {points(gap.high)}."
        )


def _unseen(audit: Audit, cases: str) -> Iterator[str]:
    sizes = {
        group_phrase(audit, name): one.cases.positives for name, one in audit.groups.items() if one.cases
    }
    if none := [name for name, size in sizes.items() if not size]:
        yield f"With no {cases} in {listing(none, 6)}, no gap or ratio says how often they are missed there."
    if (untyped := cases_without_group(audit)) and untyped.positives:
        yield f"Where the {audit.attribute} is unknown, it missed {missed(untyped)}. No gap counts those."
    least = audit.min_group_size or 1
    if few := [f"{name} ({size:,})" for name, size in sizes.items() if 0 < size < least]:
        yield f"Left out of the sensitivity gap, with under {least:,} {cases}: {listing(few, 6)}."


def _false_alarms(audit: Audit, overall: Cases) -> Iterator[str]:
    def rate(cases: Cases) -> str:
        return (
            f"{cases.false_alarms:,} of {cases.negatives:,} ({percent(cases.false_alarms / cases.negatives)})"
        )

    if not overall.negatives:
        return
    groups = {name: one.cases for name, one in audit.groups.items() if one.cases and one.cases.negatives}
    shares = {name: cases.false_alarms / cases.negatives for name, cases in groups.items()}
    where = ""
    if len(set(shares.values())) > 1:
        worst = (name for name, share in shares.items() if share == max(shares.values()))
        each = (f"{group_phrase(audit, name)}: {rate(groups[name])}" for name in worst)
        lead = f". Where the {audit.attribute} is known, it did so" if audit.unknown_group else ","
        where = f"{lead} most often in {listing(each, 3)}"
    yield f"Among the other cases, it raised a false alarm for {rate(overall)}{where}."


def _cause(audit: Audit) -> Iterator[str]:
    if not _is_real(audit):
        return
    name, overall = _clearest(audit), audit.metrics["positive_auc"].value
    own = audit.groups[name].positive_auc
    if overall is None or own is None or own.value is None or own.high is None:
        return
    if own.high < overall:
        meaning = "The scores rank cases worse there, so another threshold alone would not close the gap."
    elif own.value >= overall - _SAME_AUC:
        meaning = "The scores seem to rank cases as well there, which points to the threshold as the cause."
    else:
        meaning = "That is too uncertain to tell a shifted threshold from a worse ranking."
    yield f"AUC is {own.value:.2f} in {group_phrase(audit, name)}, against {overall:.2f} overall. {meaning}"


def _power(audit: Audit, cases: str) -> Iterator[str]:
    if (power := audit.power) is None:
        return
    gaps = {group_phrase(audit, name): gap for name, gap in power.detectable_gap.items()}
    found = sorted((gap, name) for name, gap in gaps.items() if gap is not None)
    blind = [name for name, gap in gaps.items() if gap is None]
    if found:
        sizes = " and ".join(
            f"{points(gap)} for {name}" for gap, name in dict.fromkeys([found[0], found[-1]])
        )
        if points(found[0][0]) == points(found[-1][0]) and not blind:
            sizes = f"{points(found[0][0])} for any group"
        text = f"The smallest gap in sensitivity that these counts have an 80% chance to detect is {sizes}."
        text += f" No gap has that chance for {listing(blind, 4)}." * bool(blind)
    else:
        text = "These counts are too few for an 80% chance to detect any gap in sensitivity."
    if power.cases_needed is not None:
        rates = f"{percent(power.sensitivity)} from {percent(power.sensitivity - power.gap)}"
        text += f" Telling {rates} takes about {power.cases_needed:,} {cases} in each of two groups."
    yield text
