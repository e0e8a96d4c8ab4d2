"""From scored rows to the thresholds for each sensitivity, and to what those find and flag."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.metrics.thresholds import (
    SEARCH_RISK,
    Pair,
    Quota,
    choose_threshold_under,
    count_allowed_misses,
    count_positives_needed,
    find_best_pair,
    find_lowest_kept,
    list_cancer_thresholds,
    take_lowest_of_each,
)
from fairdisco_hub.predictions.predictions import MELANOMA_PROBABILITY, Predictions
from fairdisco_hub.records.operating_point import USUAL_SENSITIVITIES, Level
from fairdisco_hub.tables.diagnoses import MELANOMA


class TooFewCasesError(FairDiscoError):
    """The rows cannot support this sensitivity, though they may a lower one."""


@dataclass(frozen=True)
class Target:
    sensitivity: float
    confidence: float | None = None
    every_group: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity <= 1:
            raise FairDiscoError(f"The sensitivity {self.sensitivity} is no fraction. Give one such as 0.9.")
        if self.confidence is not None and not 0.5 <= self.confidence < 1:
            raise FairDiscoError(
                f"The confidence must be from 0.5 to below 1, such as 0.95, not {self.confidence}."
            )
        if self.confidence is not None and self.sensitivity == 1:
            raise FairDiscoError(
                "No number of cases can bound a sensitivity of 1. Lower --sensitivity, or give --unbounded."
            )


def find_threshold(target: Target, datasets: Sequence[Predictions]) -> tuple[float, list[str]]:
    """Find the highest threshold that meets the target in each dataset, or group too, with notes on it."""
    scores, patients = {}, {}
    for name, data, cases in _split_positives(datasets, target.every_group):
        scores[name] = _read_scores(data)[cases]
        patients[name] = take_lowest_of_each(scores[name], number_patients(data)[cases])
    each = _share_risk(target, len(scores))
    counts = {name: len(found) for name, found in patients.items()}
    _refuse_too_few(counts, target, each, str(datasets[0].positive))
    kept = {name: find_lowest_kept(found, target.sensitivity) for name, found in scores.items()}
    if each:
        for name, found in patients.items():
            kept[name] = min(kept[name], find_lowest_kept(found, target.sensitivity, each))
    decisive = min(kept, key=kept.__getitem__)
    notes = [f"The threshold is set by {decisive}, which needs the lowest."] if len(scores) > 1 else []
    return choose_threshold_under(kept[decisive], np.concatenate(list(map(_read_scores, datasets)))), notes


def _split_positives(
    datasets: Sequence[Predictions], every_group: bool
) -> Iterator[tuple[str, Predictions, np.ndarray]]:
    """Name each set in which the target must be met, and mark its positive rows."""
    for data in datasets:
        cases = data.label == data.positive_code
        yield data.name, data, cases
        within = f" of {data.name}" if len(datasets) > 1 else ""
        for code, group in enumerate(data.groups if every_group else []):
            yield f"{data.attribute} {group}{within}", data, cases & (data.group == code)


def _read_scores(data: Predictions) -> np.ndarray:
    assert data.positive_score is not None
    return data.positive_score


def number_patients(data: Predictions) -> np.ndarray:
    return np.arange(len(data)) if data.patient is None else data.patient


def _refuse_too_few(cases: dict[str, int], target: Target, each: float | None, positive: str) -> None:
    """`each` is the confidence with which the target must hold in each part."""
    needed = count_positives_needed(target.sensitivity, each)
    few = [f"{name} has {count}" for name, count in cases.items() if count < needed]
    if not few:
        return
    sure = f" with confidence {target.confidence:g}" if target.confidence else ""
    where = " in each part" if len(cases) > 1 else ""
    message = (
        f"There are too few {positive} cases among the rows to choose on. A sensitivity of "
        f"{target.sensitivity:g}{sure} takes {needed}{where}, counting a patient once, and {listing(few)}. "
        "Give more data or a --split file with more validation rows, or lower --sensitivity."
    )
    if target.every_group:
        message += " --merge-skin-types makes the groups larger."
    if target.confidence:
        message += (
            " --unbounded (in Python, confidence=None) takes "
            f"{count_positives_needed(target.sensitivity, None)}, and gives a threshold that "
            "falls short about half the time."
        )
    raise TooFewCasesError(message)


class Chosen(NamedTuple):
    levels: list[Level]
    """The lowest sensitivity first. They have no figures yet."""
    notes: list[str]


def choose_levels(target: Target, datasets: Sequence[Predictions]) -> Chosen:
    """Choose thresholds for the target, and for each usual sensitivity that the cases suffice for.

    A higher level flags every row that a lower one does.
    """
    asked, notes = choose_level(target, datasets)
    levels = [asked]
    for sensitivity in sorted(set(USUAL_SENSITIVITIES), key=lambda one: abs(one - target.sensitivity)):
        if sensitivity == target.sensitivity:
            continue
        neighbour = levels[0 if sensitivity < target.sensitivity else -1]
        with suppress(TooFewCasesError):
            level, said = choose_level(replace(target, sensitivity=sensitivity), datasets, neighbour)
            levels = sorted([*levels, level], key=lambda one: one.sensitivity)
            notes += said if level.melanoma_threshold is not None else []
    if asked.melanoma_threshold is None and _has_melanoma_scores(datasets):
        notes.append("No case here is known to be a melanoma, so melanoma has no threshold of its own.")
    return Chosen(levels, notes)


def choose_level(
    target: Target, datasets: Sequence[Predictions], neighbour: Level | None = None
) -> tuple[Level, list[str]]:
    """Choose one threshold, or a pair where the rows have melanomas and a probability for them.

    The pair is nested with that of `neighbour`, which is for another sensitivity.
    """
    if not (_has_melanoma_scores(datasets) and any(mark_melanomas(data).any() for data in datasets)):
        threshold, notes = find_threshold(target, datasets)
        return Level(sensitivity=target.sensitivity, threshold=threshold), notes
    quotas, candidates, notes = _set_quotas(target, datasets)
    beside = {}
    if neighbour and neighbour.melanoma_threshold is not None:
        side = "floor" if neighbour.sensitivity > target.sensitivity else "ceiling"
        beside[side] = Pair(neighbour.threshold, neighbour.melanoma_threshold)
    scores = [_read_both_scores(data) for data in datasets]
    negatives = [rows[data.label != data.positive_code] for rows, data in zip(scores, datasets, strict=True)]
    pair, everyone = find_best_pair(quotas, negatives, candidates, **beside), np.concatenate(scores)
    short = np.array([choose_threshold_under(kept, everyone[:, place]) for place, kept in enumerate(pair)])
    # Shortening lowers a threshold, which must not take it past the neighbour's.
    cancer, melanoma = np.maximum(short, beside.get("floor", 0)).tolist()
    return Level(sensitivity=target.sensitivity, threshold=cancer, melanoma_threshold=melanoma), notes


def _set_quotas(target: Target, datasets: Sequence[Predictions]) -> tuple[list[Quota], np.ndarray, list[str]]:
    """Say how many of each kind may be missed, and which thresholds for cancer to try, with notes."""
    melanomas, others = {}, {}
    for name, data, cases in _split_positives(datasets, target.every_group):
        own = cases & mark_melanomas(data)
        if own.any():
            melanomas[name] = data, own
        if not own.any() or (cases & ~own).any():
            others[name] = data, cases & ~own
    parts = [*melanomas.values(), *others.values()]
    each = _share_risk(target, len(parts) * SEARCH_RISK)
    needed = count_positives_needed(target.sensitivity, each)
    if all(_count_patients(*part) >= needed for part in parts):
        quotas = [quota for part in parts for quota in _list_quotas(*part, target.sensitivity, each)]
        return quotas, list_cancer_thresholds(quotas), []

    # The threshold for cancer then carries the bound alone, and the one for melanoma only adds flags.
    threshold, _ = find_threshold(target, datasets)
    quotas = [
        quota
        for part in melanomas.values()
        for quota in _list_quotas(*part, target.sensitivity if _count_patients(*part) >= needed else 1, each)
    ]
    few = [
        f"{name} has {count} {kind}"
        for kind, found in (("melanomas", melanomas), ("other cancers", others))
        for name, part in found.items()
        if (count := _count_patients(*part)) < needed
    ]
    note = (
        f"A sensitivity of {target.sensitivity:g} is met for all cancers together, and is not promised for "
        f"melanomas and other cancers apart: that takes {needed} of each, and {listing(few)}. Where the "
        "melanomas are too few, every one of them is flagged, but new ones may be missed more often."
    )
    return quotas, np.array([threshold]), [note]


def _list_quotas(
    data: Predictions, cases: np.ndarray, sensitivity: float, confidence: float | None
) -> Iterator[Quota]:
    """Meet the sensitivity on the photographs as they are, and with the bound on the patients."""
    scores = _read_both_scores(data)[cases]
    yield Quota(scores, np.arange(len(scores)), count_allowed_misses(len(scores), sensitivity))
    if confidence and sensitivity < 1:
        misses = count_allowed_misses(_count_patients(data, cases), sensitivity, confidence)
        yield Quota(scores, number_patients(data)[cases], misses)


def _share_risk(target: Target, bounds: int) -> float | None:
    """Give the confidence that each bound needs, so that all of them hold at once (Bonferroni)."""
    return target.confidence and 1 - (1 - target.confidence) / bounds


def _count_patients(data: Predictions, cases: np.ndarray) -> int:
    return len(np.unique(number_patients(data)[cases]))


def _has_melanoma_scores(datasets: Sequence[Predictions]) -> bool:
    return all(MELANOMA_PROBABILITY in data.columns for data in datasets)


def _read_both_scores(data: Predictions) -> np.ndarray:
    return np.column_stack([_read_scores(data), data.columns[MELANOMA_PROBABILITY]])


def mark_melanomas(data: Predictions) -> np.ndarray:
    if "diagnosis" not in data.columns:
        return np.zeros(len(data), bool)
    return (data.columns["diagnosis"] == MELANOMA).to_numpy() & (data.label == data.positive_code)


def decide_at(level: Level, data: Predictions) -> Predictions:
    """Decide each row anew by a level's thresholds."""
    assert data.probabilities is not None
    undecided = replace(data, prediction=np.full(len(data), -1), melanoma_threshold=level.melanoma_threshold)
    return undecided.decide(data.probabilities, level.threshold)
