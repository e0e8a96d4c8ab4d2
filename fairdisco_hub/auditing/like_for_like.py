"""Each method against `base`, on one test set, with the same backbone and the same training data."""

from dataclasses import dataclass

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.compare import Pair
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.predictions.pooling import identify_experiment, list_differing_settings
from fairdisco_hub.records.audit import Change

BASELINE = "base"
DARKEST = "darkest_sensitivity"
"""Beside the names of metrics, this stands for the sensitivity in the darkest band."""
_MUST_AGREE = (
    *("backbone", "pretrained", "trainable_blocks", "parent", "whole_frame", "predict_kinds"),
    *("threshold", "threshold_target"),
)
# These belong to a method, or say only how the same work was computed and stored.
_NO_DIFFERENCE = {
    *("method", "method_options", "alpha", "beta", "recipe", "kind", "trained_on", "label_map"),
    *("half_weights", "precision", "scoring_precision", "cache_features", "compile"),
}


@dataclass(frozen=True)
class MethodTrial:
    board: Board
    base: Entry
    entry: Entry
    also_differs: list[str]
    """The settings, beside the method's own, in which the two were trained differently."""
    changes: dict[str, Change]
    """The entry less `base`, by metric."""


def compare_methods(boards: list[Board]) -> list[MethodTrial]:
    """Pair each entry with the `base` that is most like it. Five folds pooled speak for any one of them."""
    pairs = [
        (board, base, entry)
        for board in boards
        for entry in sorted(board.entries, key=lambda entry: entry.name)
        if (base := _find_base(board, entry))
    ]
    pooled = {run for board, _, entry in pairs if board.pooled for run in entry.runs}
    return [
        MethodTrial(board, base, entry, _list_differences(base, entry), _measure_changes(board, base, entry))
        for board, base, entry in pairs
        if board.pooled or entry.runs[0] not in pooled
    ]


def _find_base(board: Board, entry: Entry) -> Entry | None:
    if entry.record.model.method in (None, BASELINE) or entry.contaminated:
        return None
    alike = [
        other
        for other in board.entries
        if other.record.model.method == BASELINE
        and not other.contaminated
        and _identify_ground(other) == _identify_ground(entry)
    ]
    return min(
        alike,
        key=lambda base: (len(_list_differences(base, entry)), -len(base.repeats), base.name),
        default=None,
    )


def _identify_ground(entry: Entry) -> list[object]:
    facts = identify_experiment(entry.record)
    return [entry.runs[0].trained_on, *map(facts.get, _MUST_AGREE)]


def _list_differences(base: Entry, entry: Entry) -> list[str]:
    differing = list_differing_settings([base.record, entry.record])
    return [name for name in differing if name.partition(".")[0] not in _NO_DIFFERENCE]


def _measure_changes(board: Board, base: Entry, entry: Entry) -> dict[str, Change]:
    pair = Pair(base.in_bands, entry.in_bands)
    changes = {board.ranked_by: pair.compare(board.ranked_by)}
    if board.positive:
        changes["sensitivity"] = pair.compare("sensitivity")
        if band := board.darkest_band:
            changes[DARKEST] = pair.compare_rate("sensitivity", board.bands.index(band))
        changes["specificity"] = pair.compare("specificity")
    return changes | {"balanced_accuracy": pair.compare("balanced_accuracy")}
