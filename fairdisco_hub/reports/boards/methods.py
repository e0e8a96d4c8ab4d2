"""The comparison of methods is shown as one table for each test set, backbone and training data."""

from collections import defaultdict
from collections.abc import Iterator

from fairdisco_hub.auditing.like_for_like import BASELINE, DARKEST, MethodTrial
from fairdisco_hub.auditing.wording import capitalise
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.audit import Change
from fairdisco_hub.reports.table import Cell, Quantity, ReportTable

TITLE = "Does a method beat the baseline?"
EXPLANATION = (
    f"Each figure is a method's less that of “{BASELINE}”, the ordinary training, with the same backbone and "
    "training data, on the same test images. Brackets hold 95% intervals of the paired difference. “Better” "
    "and “worse” mark those that leave out 0; among this many, a few can be luck. With one seed, the luck of "
    "training is not counted. An AUC is n/a where a record kept no probabilities."
)
_SUMMARISED = {
    "worst_case_auc": "worst-case AUC",
    "worst_group_balanced_accuracy": "the worst group's balanced accuracy",
    DARKEST: "sensitivity on the darkest skin",
}


def _judge(change: Change) -> str:
    if not change.value or change.p_value is None or change.p_value >= LEVEL:
        return ""
    return "better" if change.value > 0 else "worse"


def describe_methods(trials: list[MethodTrial]) -> Iterator[str]:
    """Count how often each method is better and worse. Those that never differ share a sentence."""
    by_method: dict[str, list[MethodTrial]] = defaultdict(list)
    for trial in trials:
        by_method[str(trial.entry.record.model.method)].append(trial)
    alike = []
    for method, own in sorted(by_method.items(), key=lambda item: (-len(item[1]), item[0])):
        verdicts = {
            title: [
                _judge(one) for trial in own if (one := trial.changes.get(name)) and one.value is not None
            ]
            for name, title in _SUMMARISED.items()
        }
        if any(any(found) for found in verdicts.values()):
            each = (
                f"{title} is better in {found.count('better')} and worse in {found.count('worse')} of "
                f"{len(found)} comparison{'' if len(found) == 1 else 's'}"
                for title, found in verdicts.items()
                if found
            )
            yield f"{method}: {'; '.join(each)}."
        elif any(verdicts.values()):
            alike.append(method)
    if alike:
        measured = {name for trial in trials for name in trial.changes}
        titles = " or ".join(title for name, title in _SUMMARISED.items() if name in measured)
        yield f"{', '.join(alike)}: no difference beyond noise in {titles}, where that could be tested."


def tabulate_methods(trials: list[MethodTrial]) -> dict[str, list[ReportTable]]:
    """Give the tables by their board's title."""
    grouped: dict[tuple[str, str], list[MethodTrial]] = defaultdict(list)
    for trial in trials:
        grouped[trial.board.title, trial.base.name].append(trial)
    tables: dict[str, list[ReportTable]] = defaultdict(list)
    for (title, _), own in grouped.items():
        base, model = own[0].base, own[0].base.record.model
        data = f", trained on {' and '.join(names)}" if (names := base.runs[0].trained_on) else ""
        notes = [
            f"“{trial.entry.name}” also differs in {', '.join(trial.also_differs)}."
            for trial in own
            if trial.also_differs
        ]
        rows = [(trial.entry.name, _list_cells(trial)) for trial in own]
        heading = f"Less “{base.name}”: {model.backbone}{data}"
        tables[title].append(ReportTable.from_rows(heading, "Entry", rows, note=" ".join(notes)))
    return dict(tables)


def _list_cells(trial: MethodTrial) -> dict[str, Cell]:
    banding, cells = trial.board.banding, {}
    for name, change in trial.changes.items():
        title = (
            f"Sensitivity, {banding.short(str(banding.darkest))}" if name == DARKEST else METRICS[name].title
        )
        cells[capitalise(title)] = Quantity.of(change, signed=True, remark=_judge(change))
    return {**cells, "Seeds": max(min(len(trial.base.seeds), len(trial.entry.seeds)), 1)}
