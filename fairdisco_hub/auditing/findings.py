"""An audit in a few plain sentences."""

from collections.abc import Iterator

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.missed import about_misses
from fairdisco_hub.auditing.missed import misses as misses
from fairdisco_hub.auditing.wording import TITLES, group_phrase, p_text, with_interval
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.figures import RATIOS
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Audit

# Below this many rows, a recall's 95% interval can be wider than a third of the whole scale.
SMALL_CELL = 30


def findings(audit: Audit, coded: Coded) -> list[str]:
    return [
        *misses(audit),
        *about_misses(audit),
        *_worst(audit),
        *_beyond_chance(audit),
        *_thin_cells(audit),
        *_odd_rows(audit, coded),
    ]


def headline(audit: Audit) -> list[str]:
    """The findings that come first: who is missed, or with no positive class, who is served worst."""
    return misses(audit) or [*_worst(audit), *_beyond_chance(audit)]


def _worst(audit: Audit) -> Iterator[str]:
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
            yield f"{TITLES[field]} is {lowest:.3f} in every group."
            continue
        # Groups that tie differ in size, so each keeps its own interval.
        worst = [
            f"{group_phrase(audit, name)}, at {with_interval(figures[name])}"
            for name, value in values.items()
            if value == lowest
        ]
        more = f", and as low for {len(worst) - 3} more" if len(worst) > 3 else ""
        best = listing((group_phrase(audit, name) for name, value in values.items() if value == highest), 3)
        yield (
            f"{TITLES[field]} is lowest for {', and for '.join(worst[:3])}{more}. "
            f"It is highest for {best}, at {highest:.3f}."
        )


def _beyond_chance(audit: Audit) -> Iterator[str]:
    if audit.gap_p_value is None:
        return
    chances = {TITLES[name]: chance for name in RATIOS if (chance := audit.metrics[name].chance)}
    low = listing(f"{name} ({p_text(one.p_value)})" for name, one in chances.items() if one.p_value < LEVEL)
    test = f"{p_text(audit.gap_p_value)}, testing {listing(chances)}" + " together" * (len(chances) > 1)
    in_misses = audit.metrics["sensitivity_gap"].p_value if "sensitivity_gap" in audit.metrics else None
    opening = "Counting every class and every kind of error, the difference between groups is"
    if audit.gap_p_value < LEVEL:
        aside = " That test does not single out missed cases." * (in_misses is not None)
        yield f"{opening} beyond chance ({test})." + f" It shows in {low}." * bool(low) + aside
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


def _thin_cells(audit: Audit) -> Iterator[str]:
    least = audit.min_group_size or 1
    if few := [
        f"{group_phrase(audit, name)} ({one.n:,})" for name, one in audit.groups.items() if one.n < least
    ]:
        yield f"Left out of every figure that compares groups, with under {least:,} rows: {listing(few, 6)}."
    small = sorted(
        (label != audit.positive, rows, f"{label} in {group_phrase(audit, name)} ({rows})")
        for name, group in audit.groups.items()
        for label, rows in group.support.items()
        if 0 < rows < SMALL_CELL
    )
    if small:
        cells = _cells([cell for *_, cell in small])
        yield f"With under {SMALL_CELL} rows, these say little on their own: {cells}."
    if empty := [
        f"{label} in {group_phrase(audit, name)}"
        for label, names in audit.left_out.items()
        for name in names
        if label not in audit.absent_classes
    ]:
        yield f"Left out of the figures built on recall, such as EOM, having no rows: {_cells(empty)}."


def _cells(found: list[str]) -> str:
    """Six of them, or two where the names are long."""
    return listing(found, 6 if len("".join(found[:6])) < 240 else 2)


def _odd_rows(audit: Audit, coded: Coded) -> Iterator[str]:
    if audit.unknown_group:
        yield (
            f"Rows of unknown {audit.attribute} ({audit.unknown_group:,}) count toward the overall figures "
            "and toward no group or ratio."
        )
    if audit.absent_classes:
        yield (
            f"Absent from the test set, and so untested: {listing(audit.absent_classes, 6)}. "
            "Balanced accuracy, AUC and EOM are means over the other classes."
        )
    predicted = dict(zip(audit.classes, coded.counts.predicted.sum(axis=0), strict=True))
    if strays := [f"{name} ({predicted[name]:,})" for name in audit.absent_classes if predicted[name]]:
        yield f"Predicted but never the true class, so always counted wrong: {listing(strays, 6)}."
