"""Which entries meet on which board. Results on different test sets never share a ranking."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import mode

import numpy as np

from fairdisco_hub.auditing.compare import Pair
from fairdisco_hub.auditing.entries import Entry, Repeats, list_flags, pool_runs
from fairdisco_hub.auditing.findings import list_data_caveats
from fairdisco_hub.auditing.ranking import rank_entries
from fairdisco_hub.auditing.wording import name_cases
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import slug
from fairdisco_hub.metrics.counts import accuracies
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.metrics.statistics import within
from fairdisco_hub.predictions.pooling import group_by_experiment, group_by_seed
from fairdisco_hub.records.audit import Change
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.identity import SHOWN_DIGITS
from fairdisco_hub.records.leaks import attribute_sentences, describe_left_out
from fairdisco_hub.records.runs import Run, read_runs
from fairdisco_hub.records.settings import FOLDS
from fairdisco_hub.tables.groups import Banding

TestSets = tuple[str, ...]
"""The identity of each fold that a board pools."""


@dataclass(frozen=True)
class Board:
    data: DataInfo
    """As in one of its records, the first fold's."""
    folds: list[int]
    """All five, one, or none where the protocol has no folds."""
    digest: str
    """Of its rows."""
    identity: str
    """Of its rows and, unless they are public, its pictures."""
    entries: list[Entry]
    """In the default order, best first."""
    has_namesake: bool = False
    """Whether another board would have the same title."""

    @property
    def protocol(self) -> str:
        return self.data.protocol

    @property
    def pooled(self) -> bool:
        return len(self.folds) > 1

    @property
    def part(self) -> list[str]:
        """The words for its folds, if it has any."""
        return ["five folds pooled"] if self.pooled else [f"fold {fold}" for fold in self.folds]

    @property
    def title(self) -> str:
        words = [self.data.name, f"{len(self.data.classes)} classes", self.protocol, *self.part]
        return ", ".join([*words, f"test set {self.identity[:SHOWN_DIGITS]}"] if self.has_namesake else words)

    @property
    def slug(self) -> str:
        return f"{slug(self.title)}-{(self.identity if self.has_namesake else self.digest)[:SHOWN_DIGITS]}"

    @property
    def n(self) -> int:
        return len(self.entries[0].predictions[0])

    @property
    def groups(self) -> list[str]:
        return list(self.entries[0].audit.groups)

    @property
    def caveats(self) -> list[str]:
        left_out = {f"“{entry.name}”": describe_left_out(entry.overlap) for entry in self.entries}
        return [*list_data_caveats(self.data), *attribute_sentences(left_out)]

    @property
    def leaks(self) -> list[str]:
        return attribute_sentences({f"“{entry.name}”": entry.leaks for entry in self.entries})

    @property
    def banding(self) -> Banding:
        return Banding(self.data.scale, self.data.attribute, self.data.group_names)

    @property
    def bands(self) -> list[str]:
        """Those that have a test image."""
        return self.entries[0].in_bands[0].groups

    @property
    def positive(self) -> str | None:
        return self.entries[0].positive

    @property
    def cases(self) -> str:
        """What its sentences call the rows of the positive class."""
        return name_cases(self.positive or "positive")

    @property
    def has_scores(self) -> bool:
        """Whether some entry has an AUC for the positive class."""
        found = (entry.band_audit for entry in self.entries)
        return any(one and one.metrics["positive_auc"].value is not None for one in found)

    @property
    def ranked(self) -> bool:
        return self.entries[0].standing.rank is not None

    @property
    def ranked_by(self) -> str:
        return "worst_case_auc" if self.positive else "worst_group_balanced_accuracy"

    @property
    def darkest_band(self) -> str | None:
        """The darkest band of its scale, if that has a positive case here."""
        truth, band = self.entries[0].in_bands[0], self.banding.darkest
        if not self.positive or band not in truth.groups:
            return None
        return band if truth.counts.actual[truth.groups.index(band), truth.positive_code] else None

    def tied_with(self, entry: Entry) -> list[Entry]:
        rank = entry.standing.rank
        return [
            other for other in self.entries if rank and other.standing.rank == rank and other is not entry
        ]

    def rank_text(self, entry: Entry) -> str:
        return f"{'=' if self.tied_with(entry) else ''}{entry.standing.rank or 'none'}"


def read_boards(results: str | Path | Iterable[Path]) -> list[Board]:
    """Build a board for each test set and protocol under `results`, a folder or several."""
    return build_boards(read_runs([Path(results)] if isinstance(results, str | Path) else results))


def build_boards(runs: list[Run]) -> list[Board]:
    """Build the boards. Records with folds give one of the five pooled and one of fold 0.

    Another fold gets a board only if one of its records would otherwise appear nowhere.
    """
    families: dict[tuple[str, str], list[Run]] = defaultdict(list)
    # A given split may be the very test set of one fold, and then belongs with the folds.
    pools = {run.test_set: run.pool for run in runs if run.record.data.pool_digest}
    for run in runs:
        families[run.record.data.protocol, pools.get(run.test_set, run.test_set)].append(run)
    boards = [board for family in families.values() for board in _build_family(family)]
    titles = Counter(board.title for board in boards)
    return sorted(
        (replace(board, has_namesake=titles[board.title] > 1) for board in boards), key=_place_on_page
    )


def _place_on_page(board: Board) -> tuple[object, ...]:
    data, unusual = board.data, board.protocol != "in-domain"
    return data.synthetic, data.name, unusual, data.protocol, not board.pooled, board.folds, board.identity


def _build_family(family: list[Run]) -> list[Board]:
    contests: dict[TestSets, dict[str, Repeats]] = defaultdict(lambda: defaultdict(list))
    wanted: set[TestSets] = set()
    for name, runs in group_by_experiment(family).items():
        in_order = sorted(runs, key=lambda run: run.record.data.fold or 0)
        repeats, left_over = group_by_seed(in_order, lambda run: run.test_set, lambda run: run.seed)
        for folds in [*repeats, *([run] for run in left_over)]:
            complete = _covers_the_data(folds)
            for part in [*([folds] if complete else []), *([run] for run in folds)]:
                test_sets = tuple(run.test_set for run in part)
                contests[test_sets][name].append(part)
                if not complete or not part[0].record.data.fold:
                    wanted.add(test_sets)
    return [_build_board(test_sets, contests[test_sets]) for test_sets in wanted]


def _covers_the_data(folds: list[Run]) -> bool:
    rows = sum(folds[0].record.data.sizes.values())
    each_once = [run.record.data.fold for run in folds] == list(range(FOLDS))
    return each_once and sum(len(run.outcomes) for run in folds) == rows


def _build_board(test_sets: TestSets, contest: dict[str, Repeats]) -> Board:
    records = [repeats[0][0].record for repeats in contest.values()]
    positives = [record.audit.positive for record in records if record.audit.positive]
    positive = mode(positives) if positives else None
    pooled = {
        name: [pool_runs(name, folds, positive) for folds in repeats] for name, repeats in contest.items()
    }
    first = next(iter(contest))
    truth = pooled[first][0]
    for name, seeds in pooled.items():
        for folds, rows in zip(contest[name], seeds, strict=True):
            if not (np.array_equal(rows.label, truth.label) and np.array_equal(rows.group, truth.group)):
                raise FairDiscoError(
                    f"{folds[0].path} and {contest[first][0][0].path} name one test set, but their outcomes "
                    "hold different labels or groups. Score the models again."
                )
    contaminated = {name for name, repeats in contest.items() if "contaminated" in list_flags(repeats)}
    # The record with most to warn of speaks for the board.
    data = max((record.data for record in records), key=lambda data: (data.partial, data.fold is not None))
    banding = Banding(data.scale, data.attribute, data.group_names)
    in_bands = {name: [one.regroup(banding.band_of) for one in seeds] for name, seeds in pooled.items()}
    entries = [
        Entry(name, contest[name], pooled[name], standing, positive, banding)
        for name, standing in rank_entries(in_bands, contaminated).items()
    ]
    folds_shown = list(range(FOLDS)) if len(test_sets) > 1 else [] if data.fold is None else [data.fold]
    digests = [run.record.data.test_digest for run in contest[first][0]]
    return Board(data, folds_shown, _join_digests(digests), _join_digests(test_sets), entries)


def _join_digests(folds: Sequence[str]) -> str:
    return folds[0] if len(folds) == 1 else hashlib.sha256("".join(folds).encode()).hexdigest()


Values = Mapping[str, float | None]
"""A figure, by entry."""


class Leaders:
    """An entry leads only if the paired test of `compare` sets it apart from every other clean one."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._pair = cache(self._make_pair)

    def overall(self, metric: str, values: Values) -> str | None:
        """Find the leader in a metric. The gap in sensitivity is between bands, as on the board."""
        if METRICS[metric].better == "neither":
            return None
        sign = 1 if METRICS[metric].better == "higher" else -1
        return self._find_leader(
            values, lambda pair: pair.compare(metric), banded=metric == "sensitivity_gap", sign=sign
        )

    def group_accuracy(self, group: str, values: Values) -> str | None:
        code = self._board.entries[0].predictions[0].groups.index(group)
        return self._find_leader(values, lambda pair: pair.compare_counts(within(code, accuracies)))

    def band_sensitivity(self, band: str, values: Values) -> str | None:
        code = self._board.bands.index(band)
        return self._find_leader(values, lambda pair: pair.compare_rate("sensitivity", code), banded=True)

    def _find_leader(
        self, values: Values, test: Callable[[Pair], Change], *, banded: bool = False, sign: int = 1
    ) -> str | None:
        clean = {entry.name for entry in self._board.entries if not entry.contaminated}
        values = {name: value for name, value in values.items() if name in clean}
        known = {name: sign * value for name, value in values.items() if value is not None}
        if len(known) < max(len(values), 2):
            return None
        best, *rivals = sorted(known, key=known.__getitem__, reverse=True)
        # The nearest rival comes first, and usually settles it.
        for rival in rivals:
            if known[rival] == known[best]:
                return None
            p_value = test(self._pair(rival, best, banded)).p_value
            if p_value is None or not p_value < LEVEL:
                return None
        return best

    def _make_pair(self, a: str, b: str, banded: bool) -> Pair:
        seeds = {one.name: one.in_bands if banded else one.predictions for one in self._board.entries}
        return Pair(seeds[a], seeds[b])
