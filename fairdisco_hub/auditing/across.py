"""One model across datasets: its figure on its own data, its figure elsewhere, and the drop."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.identity import Identities

DecisionRule = tuple[str, bool]
"""Weights by their digest, and whether they decide by a threshold."""


@dataclass(frozen=True)
class Trial:
    """An entry, where it was tested."""

    board: Board
    entry: Entry
    dataset: str
    """The data's name, made different where two clinics share one."""

    @property
    def rules(self) -> set[DecisionRule]:
        records = (run.record for run in self.entry.runs)
        return {(record.model.weights_digest, "threshold" in record.settings) for record in records}

    def figure(self, name: str) -> Estimate:
        audit = self.entry.band_audit if METRICS[name].needs_positive else self.entry.audit
        return audit.metrics.get(name, Estimate()) if audit else Estimate()


@dataclass(frozen=True)
class Traveller:
    """An experiment whose weights were tested on several datasets."""

    trials: dict[str, Trial]
    """By dataset."""
    trained_on: list[str]
    """Empty where the records do not say."""

    @property
    def home(self) -> Trial:
        """The trial that names it."""
        return next(iter(self.own or self.trials.values()))

    @property
    def own(self) -> list[Trial]:
        return [trial for trial in self.trials.values() if self.is_own(trial)]

    @property
    def external(self) -> list[Trial]:
        return [trial for trial in self.trials.values() if self.trained_on and not self.is_own(trial)]

    def is_own(self, trial: Trial) -> bool:
        """Where the trial's record does not say what the weights learnt from, only a name can tell."""
        run = trial.entry.runs[0]
        return not run.external if run.trained_on else trial.board.data.name in self.trained_on

    def own_figure(self, name: str) -> Estimate:
        """The mean over its own datasets."""
        return _sum_weighted([(1 / len(self.own), trial.figure(name)) for trial in self.own])

    def drop(self, name: str, elsewhere: Trial) -> Estimate:
        return _sum_weighted([(1, self.own_figure(name)), (-1, elsewhere.figure(name))])


def lowest(trials: list[Trial], name: str) -> Trial | None:
    """None unless all have the figure."""
    values = [value for trial in trials if (value := trial.figure(name).value) is not None]
    return trials[values.index(min(values))] if trials and len(values) == len(trials) else None


def travellers(boards: list[Board]) -> list[Traveller]:
    """Entries are one experiment when they share weights, whatever each board calls them."""
    trials = [Trial(board, entry, board.data.name) for board in boards for entry in board.entries]
    first_with: dict[DecisionRule, int] = {}
    links = sparse.dok_array((len(trials), len(trials)), dtype=bool)
    for place, trial in enumerate(trials):
        for rule in trial.rules:
            links[place, first_with.setdefault(rule, place)] = True
    linked: dict[int, list[Trial]] = defaultdict(list)
    for component, trial in zip(connected_components(links, directed=False)[1], trials, strict=True):
        if trial.entry.standing.rank:
            linked[component].append(trial)
    travelled = [own for own in linked.values() if len(set(map(_identify_place, own))) > 1]
    identities = Identities(trial.board.data for own in travelled for trial in own)
    return [
        _choose_results([replace(trial, dataset=identities.title(trial.board.data)) for trial in own])
        for own in travelled
    ]


def _identify_place(trial: Trial) -> tuple[str, str | None]:
    """Two splits of a model's own private data have different identities, and are one place."""
    run = trial.entry.runs[0]
    by_name = run.record.data.public or (run.trained_on and not run.external)
    return run.record.data.name, None if by_name else run.pool


def _choose_results(linked: list[Trial]) -> Traveller:
    """Of a dataset's boards, the one that tests most nearly the weights that were tested everywhere."""
    by_dataset: dict[str, list[Trial]] = defaultdict(list)
    for trial in linked:
        by_dataset[trial.dataset].append(trial)
    everywhere = set.intersection(
        *({rule for trial in trials for rule in trial.rules} for trials in by_dataset.values())
    )

    def likeness(trial: Trial) -> tuple[float, int]:
        return len(trial.rules & everywhere) / len(trial.rules | everywhere), trial.board.n

    chosen = {dataset: max(trials, key=likeness) for dataset, trials in by_dataset.items()}
    trained_on = {name for trial in chosen.values() for name in trial.entry.runs[0].trained_on}
    return Traveller(chosen, sorted(trained_on))


def _sum_weighted(terms: list[tuple[float, Estimate]]) -> Estimate:
    """Of figures from independent test sets, with the interval recovered from theirs (Zou and Donner)."""
    value, below, above = 0.0, [], []
    for weight, one in terms:
        if one.value is None or one.low is None or one.high is None:
            return Estimate()
        low, high = sorted((weight * one.low, weight * one.high))
        value += weight * one.value
        below.append(weight * one.value - low)
        above.append(high - weight * one.value)
    if not terms:
        return Estimate()
    return Estimate(value=value, low=value - math.hypot(*below), high=value + math.hypot(*above))
