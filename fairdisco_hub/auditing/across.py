"""One model across datasets: its figure on its own data, its figure elsewhere, and the drop."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace

from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.identity import Identities

Merged = Mapping[str, str]
"""For the digest of a run's weights, that of the model into which it was merged."""
ListKeys = Callable[["EntryOnBoard"], set[Hashable]]


@dataclass(frozen=True)
class EntryOnBoard:
    """An entry, where it was tested."""

    board: Board
    entry: Entry
    dataset: str
    """The data's name, made different where two clinics share one."""

    @property
    def digests(self) -> set[str]:
        return {run.record.model.weights_digest for run in self.entry.runs}

    def figure(self, name: str) -> Estimate:
        audit = self.entry.band_audit if METRICS[name].needs_positive else self.entry.audit
        return audit.metrics.get(name, Estimate()) if audit else Estimate()


@dataclass(frozen=True)
class CrossDatasetEntry:
    """An experiment, with its result on each dataset on which its weights were tested."""

    trials: dict[str, EntryOnBoard]
    """By dataset."""
    trained_on: list[str]
    """Empty where the records do not say."""

    @property
    def home(self) -> EntryOnBoard:
        """The result that names it."""
        return next(iter(self.own or self.trials.values()))

    @property
    def own(self) -> list[EntryOnBoard]:
        return [result for result in self.trials.values() if self.is_own(result)]

    @property
    def external(self) -> list[EntryOnBoard]:
        return [result for result in self.trials.values() if self.trained_on and not self.is_own(result)]

    def is_own(self, result: EntryOnBoard) -> bool:
        """Where the result's record does not say what the weights learnt from, only a name can tell."""
        run = result.entry.runs[0]
        return not run.external if run.trained_on else result.board.data.name in self.trained_on

    def own_figure(self, name: str) -> Estimate:
        """Average a metric over its own datasets."""
        return _sum_weighted([(1 / len(self.own), result.figure(name)) for result in self.own])

    def drop(self, name: str, elsewhere: EntryOnBoard) -> Estimate:
        return _sum_weighted([(1, self.own_figure(name)), (-1, elsewhere.figure(name))])


def find_lowest(trials: list[EntryOnBoard], name: str) -> EntryOnBoard | None:
    """Find the result where a metric is lowest; None unless all have it."""
    values = [value for result in trials if (value := result.figure(name).value) is not None]
    return trials[values.index(min(values))] if trials and len(values) == len(trials) else None


def find_cross_dataset_entries(boards: list[Board], merged: Merged) -> list[CrossDatasetEntry]:
    """Join the entries that share weights and a way of deciding, whatever each board calls them."""

    def list_rules(result: EntryOnBoard) -> set[Hashable]:
        return {
            (
                merged.get(digest := run.record.model.weights_digest, digest),
                "threshold" in run.record.settings,
            )
            for run in result.entry.runs
        }

    clean = ([one for one in own if not one.entry.contaminated] for own in _link(boards, list_rules))
    travelled = [own for own in clean if len(set(map(_identify_place, own))) > 1]
    return [_choose_results(own, list_rules, merged) for own in _name_datasets(travelled)]


def find_models(boards: list[Board], merged: Merged) -> list[CrossDatasetEntry]:
    """Give each model once, with one result for each dataset: at a threshold, where it has such a result.

    A model that was trained again under another protocol keeps its name, and stands for those repeats too.
    """

    def list_weights(result: EntryOnBoard) -> set[Hashable]:
        return {merged.get(digest, digest) for digest in result.digests}

    def measure_reach(model: CrossDatasetEntry) -> tuple[bool, int, int]:
        return "out-domain" not in model.home.board.protocol, len(model.trials), model.home.board.n

    linked = [
        [one for one in own if not one.entry.contaminated] or own for own in _link(boards, list_weights)
    ]
    namesakes: dict[tuple[str, ...], list[CrossDatasetEntry]] = defaultdict(list)
    for own in _name_datasets(linked):
        model = _choose_results(own, list_weights, merged)
        # A result at a threshold has a name of its own.
        trained = next((one for one in own if one.entry.record.kind == "training"), model.home)
        namesakes[trained.entry.name, model.home.dataset, *model.trained_on].append(model)
    return [max(models, key=measure_reach) for models in namesakes.values()]


def _link(boards: list[Board], list_keys: ListKeys) -> list[list[EntryOnBoard]]:
    """Group the entries of all boards, so that any two with a key in common are together."""
    trials = [EntryOnBoard(board, entry, board.data.name) for board in boards for entry in board.entries]
    first_with: dict[Hashable, int] = {}
    links = sparse.dok_array((len(trials), len(trials)), dtype=bool)
    for place, result in enumerate(trials):
        for key in list_keys(result):
            links[place, first_with.setdefault(key, place)] = True
    linked: dict[int, list[EntryOnBoard]] = defaultdict(list)
    for component, result in zip(connected_components(links, directed=False)[1], trials, strict=True):
        linked[component].append(result)
    return list(linked.values())


def _name_datasets(linked: list[list[EntryOnBoard]]) -> list[list[EntryOnBoard]]:
    identities = Identities(result.board.data for own in linked for result in own)
    return [
        [replace(result, dataset=identities.title(result.board.data)) for result in own] for own in linked
    ]


def _identify_place(result: EntryOnBoard) -> tuple[str, str | None]:
    """Identify where an entry was tested. Two splits of a model's own private data are one place."""
    run = result.entry.runs[0]
    by_name = run.record.data.public or (run.trained_on and not run.external)
    return run.record.data.name, None if by_name else run.pool


def _choose_results(linked: list[EntryOnBoard], list_keys: ListKeys, merged: Merged) -> CrossDatasetEntry:
    """Choose for each dataset the board that tests most nearly the weights that were tested everywhere."""
    by_dataset: dict[str, list[EntryOnBoard]] = defaultdict(list)
    for result in linked:
        by_dataset[result.dataset].append(result)
    everywhere = set.intersection(
        *({key for result in trials for key in list_keys(result)} for trials in by_dataset.values())
    )

    def likeness(result: EntryOnBoard) -> tuple[float, ...]:
        keys, settings = list_keys(result), result.entry.record.settings
        return (
            not result.digests & merged.keys(),
            "threshold_target" in settings,
            "threshold" in settings,
            len(keys & everywhere) / len(keys | everywhere),
            result.board.n,
        )

    chosen = {dataset: max(trials, key=likeness) for dataset, trials in by_dataset.items()}
    trained_on = {name for result in chosen.values() for name in result.entry.runs[0].trained_on}
    return CrossDatasetEntry(chosen, sorted(trained_on))


def _sum_weighted(terms: list[tuple[float, Estimate]]) -> Estimate:
    """Sum estimates from independent test sets, and recover the interval from theirs (Zou and Donner)."""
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
