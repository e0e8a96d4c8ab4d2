"""Which entry is best in a figure, where that is beyond noise."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from fairdisco_hub.auditing.changes import Pair
from fairdisco_hub.auditing.coded import Coded
from fairdisco_hub.auditing.outcomes import coded_outcomes
from fairdisco_hub.metrics.counts import accuracies, recalls
from fairdisco_hub.metrics.figures import FIGURES, detection_figures, of_class, within
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Change
from fairdisco_hub.reports.boards.boards import Board

Values = Mapping[str, float | None]
"""A figure, by entry."""


class Leaders:
    """An entry leads only if the paired test of `compare` sets it apart from every other ranked one."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._pair = cache(self._new_pair)
        self._positive = board.entries[0].outcomes[0].classes.index(board.positive) if board.positive else -1

    def overall(self, metric: str, values: Values) -> str | None:
        """DPM ranks nothing, and the stored outcomes cannot test the AUC over all classes."""
        if metric == "sensitivity_gap":
            gap = detection_figures(self._positive)[metric]
            return self._leader(values, lambda pair: pair.by_counts(gap), banded=True, sign=-1)
        if metric in ("sensitivity", "specificity"):
            figure = detection_figures(self._positive)[metric]
            return self._leader(
                values,
                lambda pair: pair.detection_rate(
                    figure, self._positive, self._cases(pair.shared) == (metric == "sensitivity")
                ),
            )
        if metric == "dpm" or metric not in FIGURES:
            return None
        return self._leader(values, lambda pair: pair.by_counts(FIGURES[metric]))

    def group_accuracy(self, group: str, values: Values) -> str | None:
        return self._leader(
            values, lambda pair: pair.by_counts(within(pair.shared.groups.index(group), accuracies))
        )

    def band_sensitivity(self, band: str, values: Values) -> str | None:
        def test(pair: Pair) -> Change:
            code = pair.shared.groups.index(band)
            rows = self._cases(pair.shared) & (pair.shared.group == code)
            return pair.detection_rate(within(code, of_class(self._positive, recalls)), self._positive, rows)

        return self._leader(values, test, banded=True)

    def _cases(self, coded: Coded) -> np.ndarray:
        return coded.label == self._positive

    def _leader(
        self, values: Values, test: Callable[[Pair], Change], *, banded: bool = False, sign: int = 1
    ) -> str | None:
        ranked = {entry.name for entry in self._board.entries if entry.standing.rank}
        values = {name: value for name, value in values.items() if name in ranked}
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

    def _new_pair(self, a: str, b: str, banded: bool) -> Pair:
        board, entries = self._board, {entry.name: entry for entry in self._board.entries}

        def seeds(name: str) -> list[Coded]:
            outcomes = entries[name].outcomes
            return [
                coded_outcomes(board.banding.merged(one) if banded else one, board.data) for one in outcomes
            ]

        return Pair(seeds(a), seeds(b))
