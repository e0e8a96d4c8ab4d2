"""An audit in a few plain sentences."""

from collections.abc import Iterator

from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.wording import p_text, with_interval
from fairdisco_hub.errors import listing
from fairdisco_hub.metrics.figures import FIGURES, RATIOS
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Audit

# Below this many rows, a recall's 95% interval can be wider than a third of the whole scale.
SMALL_CELL = 30


def findings(audit: Audit, coded: Coded) -> list[str]:
    return [*_worst(audit), *_beyond_chance(audit), *_thin_cells(audit), *_odd_rows(audit, coded)]


def _worst(audit: Audit) -> Iterator[str]:
    if len(audit.groups) < 2:
        yield f"Fewer than two values of {audit.attribute} occur, so there are no groups to compare."
        return
    measures = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy"}
    if audit.positive is not None:
        measures["sensitivity"] = f"Sensitivity for {audit.positive}"
    for field, title in measures.items():
        figures = {name: getattr(group, field) for name, group in audit.groups.items()}
        values = {name: figure.value for name, figure in figures.items() if figure.value is not None}
        if len(values) < 2:
            continue
        lowest, highest = min(values.values()), max(values.values())
        if lowest == highest:
            yield f"{title} is {lowest:.3f} in every group."
            continue
        worst, best = ([name for name in values if values[name] == end] for end in (lowest, highest))
        yield (
            f"{title} is lowest for {audit.attribute} {listing(worst)}, "
            f"at {with_interval(figures[worst[0]])}, and highest for {listing(best)}, at {highest:.3f}."
        )


def _beyond_chance(audit: Audit) -> Iterator[str]:
    if audit.gap_p_value is None:
        return
    low = [
        f"{FIGURES[name].title} ({p_text(chance.p_value)})"
        for name in RATIOS
        if (chance := audit.metrics[name].chance) and chance.p_value < LEVEL
    ]
    joint = f"{p_text(audit.gap_p_value)}, the ratios tested together"
    if audit.gap_p_value < LEVEL:
        yield f"The gap between groups is beyond chance ({joint}). It shows in {listing(low)}."
    else:
        alone = f" Taken alone, {listing(low)} would pass for a gap." if low else ""
        yield (
            f"The gap between groups is within chance ({joint}).{alone} That is no proof of equal treatment: "
            "the intervals show how large a gap this test set could hide."
        )


def _thin_cells(audit: Audit) -> Iterator[str]:
    def cells(found: list[str]) -> str:
        return listing(found, 6)

    small = sorted(
        (rows, f"{label} in {audit.attribute} {name} ({rows})")
        for name, group in audit.groups.items()
        for label, rows in group.support.items()
        if 0 < rows < SMALL_CELL
    )
    if small:
        yield f"Too small to tell, with under {SMALL_CELL} rows: {cells([cell for _, cell in small])}."
    if empty := [
        f"{label} in {audit.attribute} {name}" for label, names in audit.left_out.items() for name in names
    ]:
        yield f"Left out of the figures built on recall, such as EOM, having no rows: {cells(empty)}."


def _odd_rows(audit: Audit, coded: Coded) -> Iterator[str]:
    if audit.unknown_group:
        yield (
            f"Rows of unknown {audit.attribute} ({audit.unknown_group:,}) count toward the overall figures "
            "and toward no group or ratio."
        )
    predicted, actual = coded.counts.predicted.sum(axis=0), coded.counts.actual.sum(axis=0)
    if strays := [
        f"{name} ({predicted[code]:,})"
        for code, name in enumerate(audit.classes)
        if predicted[code] and not actual[code]
    ]:
        yield f"Predicted but never the true class, so always counted wrong: {listing(strays, 6)}."
