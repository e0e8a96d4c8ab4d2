"""The tables of a test of robustness, for the terminal and the card."""

from collections.abc import Callable, Iterator

from fairdisco_hub.auditing.wording import capitalise, name_cases
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Change
from fairdisco_hub.records.robustness import Robustness, Tally, Trial
from fairdisco_hub.reports.sections import NO_ANSWER, count_missed
from fairdisco_hub.reports.table import Cell, Count, Quantity, ReportTable
from fairdisco_hub.tables.groups import Banding


def tabulate_robustness(found: Robustness) -> tuple[ReportTable, ReportTable]:
    """Give the misses and the changed verdicts, each with a row for a change and a column for a band."""
    banding = Banding(found.scale, found.attribute, found.group_names)
    trials = {"original": found.original} | found.changes

    def by_band(trial: Trial, count: Callable[[Tally], Count]) -> dict[str, Cell]:
        cells = {banding.heading(band): count(tally) for band, tally in trial.bands.items()}
        return {**cells, "(all)": count(trial.overall)}

    def list_misses(trial: Trial) -> dict[str, Cell]:
        whole = trial.overall
        change = Quantity.of(whole.sensitivity, signed=True, digits=2) if whole.sensitivity else ""
        alarms = Count(whole.false_alarms, whole.negatives)
        return by_band(trial, count_missed) | {"Change in sensitivity": change, "False alarms": alarms}

    def list_verdicts(trial: Trial) -> dict[str, Cell]:
        cells = by_band(trial, lambda tally: Count(tally.changed_verdicts, tally.n))
        if any(one.overall.unanswered for one in trials.values()):
            cells[NO_ANSWER] = Count(trial.overall.unanswered, trial.overall.n)
        return cells

    meanings = " ".join(f"{capitalise(name)}: {trial.description}." for name, trial in found.changes.items())
    return (
        ReportTable.from_rows(
            f"Missed {name_cases(found.positive)} when the photograph is changed",
            "Photograph",
            [(name, list_misses(trial)) for name, trial in trials.items()],
            note="\n".join([_describe_losses(found, banding), " ".join(_describe_method(found, banding))]),
        ),
        ReportTable.from_rows(
            "Verdicts that differ from the original's",
            "Photograph",
            [(name, list_verdicts(trial)) for name, trial in trials.items()],
            note=f"{meanings} The changes are computed, so they lack the noise and glare of real light.",
        ),
    )


def _describe_losses(found: Robustness, banding: Banding) -> str:
    def is_loss(change: Change | None) -> bool:
        if change is None or change.value is None or change.p_value is None:
            return False
        return change.value < 0 and change.p_value * len(found.changes) < LEVEL

    missing = []
    for name, trial in found.changes.items():
        places = ["overall"] if is_loss(trial.overall.sensitivity) else []
        places += [banding.short(band) for band, one in trial.bands.items() if is_loss(one.sensitivity)]
        missing += [f"{name} ({', '.join(places)})"] if places else []
    flagging = [name for name, trial in found.changes.items() if is_loss(trial.overall.specificity)]
    opening = f"By paired tests that allow for {len(found.changes)} changes,"
    text = f"{opening} none raises the misses beyond chance. That rules out no small loss."
    if missing:
        text = f"{opening} these raise the misses: {'; '.join(missing)}."
    return text + (f" These raise the false alarms: {', '.join(flagging)}." if flagging else "")


def _describe_method(found: Robustness, banding: Banding) -> Iterator[str]:
    if (drawn := found.original.overall.n) < found.test_rows:
        where = f" in each {banding.unit}" if found.original.bands else ""
        yield (
            f"These are {drawn:,} of the {found.test_rows:,} test photographs: at most {found.sample:,} "
            f"{name_cases(found.positive)} and {found.sample:,} others{where}."
        )
    if found.folds:
        yield f"Each is scored by the one of {found.folds} heads that never saw it, and not by their mean."
    if found.threshold is None:
        yield "The rule is the most probable class."
    else:
        melanoma = found.melanoma_threshold
        also = "" if melanoma is None else f", or {melanoma:.3g} for melanoma"
        yield f"The threshold is {found.threshold:.3g}{also}."
