"""Which entries meet on which board. Results on different test sets never share a ranking."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import slug
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.data_options import FOLDS
from fairdisco_hub.records.pooling import by_experiment, by_seed, pooled
from fairdisco_hub.records.runs import Run, read_runs
from fairdisco_hub.reports.boards.entries import Entry, Repeats, flags, summarise_entry
from fairdisco_hub.reports.boards.ranking import standings
from fairdisco_hub.reports.cards.caveats import data_caveats

TestSets = tuple[str, ...]
"""The test digest of each fold that a board pools."""


@dataclass(frozen=True)
class Board:
    data: DataInfo
    """As in one of its records, the first fold's."""
    folds: list[int]
    """All five, one, or none where the protocol has no folds."""
    digest: str
    entries: list[Entry]
    """In the default order, best first."""

    @property
    def protocol(self) -> str:
        return self.data.protocol

    @property
    def pooled(self) -> bool:
        return len(self.folds) > 1

    @property
    def title(self) -> str:
        folds = ["five folds pooled"] if self.pooled else [f"fold {fold}" for fold in self.folds]
        classes = [f"{len(self.data.classes)} classes"]
        return ", ".join([self.data.name, *classes, self.protocol, *folds])

    @property
    def slug(self) -> str:
        return f"{slug(self.title)}-{self.digest[:6]}"

    @property
    def n(self) -> int:
        return self.entries[0].audit.n

    @property
    def groups(self) -> list[str]:
        return list(self.entries[0].audit.groups)

    @property
    def caveats(self) -> list[str]:
        return data_caveats(self.data)


def read_boards(results: str | Path) -> list[Board]:
    """A board for each test set and protocol under `results`; none if it holds no record.

    Records with folds give a board of the five pooled and one of fold 0. Another fold gets a board
    only if one of its records would otherwise appear nowhere.
    """
    families: dict[tuple[str, str], list[Run]] = defaultdict(list)
    runs = read_runs(Path(results))
    # A given split may be the very test set of one fold, and then belongs with the folds.
    pools = {
        (run.record.data.test_digest): run.record.data.pool_digest
        for run in runs
        if run.record.data.pool_digest
    }
    for run in runs:
        data = run.record.data
        families[data.protocol, pools.get(data.test_digest, data.test_digest)].append(run)
    boards = [board for family in families.values() for board in _boards_of(family)]
    return sorted(
        boards, key=lambda b: (b.data.synthetic, b.data.name, b.protocol, not b.pooled, b.folds, b.digest)
    )


def _boards_of(family: list[Run]) -> list[Board]:
    contests: dict[TestSets, dict[str, Repeats]] = defaultdict(lambda: defaultdict(list))
    wanted: set[TestSets] = set()
    for name, runs in by_experiment(family).items():
        in_order = sorted(runs, key=lambda run: run.record.data.fold or 0)
        repeats, left_over = by_seed(in_order, lambda run: run.record.data.test_digest, lambda run: run.seed)
        for folds in [*repeats, *([run] for run in left_over)]:
            complete = _cover_the_data(folds)
            for part in [*([folds] if complete else []), *([run] for run in folds)]:
                test_sets = tuple(run.record.data.test_digest for run in part)
                contests[test_sets][name].append(part)
                if not complete or not part[0].record.data.fold:
                    wanted.add(test_sets)
    return [_board(test_sets, contests[test_sets]) for test_sets in wanted]


def _cover_the_data(folds: list[Run]) -> bool:
    rows = sum(folds[0].record.data.sizes.values())
    each_once = [run.record.data.fold for run in folds] == list(range(FOLDS))
    return each_once and sum(len(run.outcomes) for run in folds) == rows


def _board(test_sets: TestSets, contest: dict[str, Repeats]) -> Board:
    outcomes = {name: [pooled(folds) for folds in repeats] for name, repeats in contest.items()}
    first = next(iter(contest))
    for name, seeds in outcomes.items():
        for folds, rows in zip(contest[name], seeds, strict=True):
            truth = outcomes[first][0]
            if not (np.array_equal(rows.label, truth.label) and np.array_equal(rows.group, truth.group)):
                raise FairDiscoError(
                    f"{folds[0].path} and {contest[first][0][0].path} name one test set, but their outcomes "
                    "hold different labels or groups. Score the models again."
                )
    unranked = {name for name, repeats in contest.items() if "contaminated" in flags(repeats)}
    places = standings(
        outcomes, unranked, skin_types=contest[first][0][0].record.audit.attribute == "skin type"
    )
    entries = [summarise_entry(name, repeats, places[name]) for name, repeats in contest.items()]
    entries.sort(key=lambda entry: (entry.name in unranked, -round(entry.standing.score, 9), entry.name))
    # The record with most to warn of speaks for the board.
    data = max(
        (entry.record.data for entry in entries), key=lambda data: (data.partial, data.fold is not None)
    )
    folds_shown = list(range(FOLDS)) if len(test_sets) > 1 else [] if data.fold is None else [data.fold]
    digest = test_sets[0] if len(test_sets) == 1 else hashlib.sha256("".join(test_sets).encode()).hexdigest()
    return Board(data, folds_shown, digest, entries)
