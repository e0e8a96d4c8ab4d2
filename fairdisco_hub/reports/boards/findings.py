"""A few plain sentences describe a board and each of its entries, from the mean over the seeds."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry, Unranked
from fairdisco_hub.auditing.findings import (
    SMALL_CELL,
    describe_misses,
    describe_repeats,
    explain_misses,
    find_most_missed,
    summarise_misses,
)
from fairdisco_hub.auditing.wording import format_percent
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.metrics.worst_case import FEWEST_CASES
from fairdisco_hub.records.audit import Audit, Estimate
from fairdisco_hub.reports.sections import count_missed, find_missable
from fairdisco_hub.reports.table import Count, Quantity

_WHY_UNRANKED: dict[Unranked, str] = {
    "contaminated": "trained on some of these test images",
    "no probabilities": "kept no probabilities",
    "could be chance": "cannot be told from chance where {} weakest",
}


def quantify(entry: Entry, name: str) -> Quantity:
    """Give an entry's metric as a board shows it, where those of the positive class go by band."""
    audit = entry.band_audit if METRICS[name].needs_positive else entry.audit
    # An entry's spread is of the gap between single groups.
    spread = None if name == "sensitivity_gap" else entry.spread.get(name)
    return Quantity.of(audit.metrics.get(name) if audit else None, spread=spread)


def find_diagnosed_audit(board: Board) -> Audit | None:
    """Find an entry's audit that has the test set's diagnoses. An old record on the same board has none."""
    return next(
        (one.band_audit for one in board.entries if one.band_audit and one.band_audit.diagnoses), None
    )


def list_kinds(board: Board) -> list[str]:
    """List the diagnoses of the test set's positive cases, melanoma first."""
    return list(find_missable(audit)) if (audit := find_diagnosed_audit(board)) else []


def count_missed_kind(entry: Entry, kind: str) -> Count | Quantity:
    found = entry.band_audit.diagnoses.get(kind) if entry.band_audit else None
    return count_missed(found.cases) if found else Quantity()


def count_missed_cancers(entry: Entry) -> Count | Quantity:
    """Count the misses without the actinic keratoses."""
    rest = entry.band_audit and entry.band_audit.without_precancerous
    return count_missed(rest.cases) if rest else Quantity()


def quantify_without_precancerous(entry: Entry, name: str) -> Quantity:
    return Quantity.of(getattr(entry.band_audit and entry.band_audit.without_precancerous, name, None))


def find_lowest_sensitivity(entry: Entry) -> float | None:
    """Find the lowest of any band, or else the overall one, where no band has a case."""
    rates = (group.sensitivity for group in entry.band_audit.groups.values()) if entry.band_audit else ()
    values = [rate.value for rate in rates if rate and rate.value is not None]
    return min(values, default=quantify(entry, "sensitivity").value)


def name_score(board: Board) -> str:
    """Name, inside a sentence, what ranks a board."""
    return "worst-case AUC" if board.positive else f"balanced accuracy in the worst {board.banding.unit}"


def describe_board(board: Board) -> list[str]:
    return [
        *board.leaks,
        *_name_the_best(board),
        *_explain_unranked(board),
        *_name_the_failed_band(board),
        *_describe_untested(board),
    ]


def describe_entry(board: Board, entry: Entry) -> list[str]:
    audit = entry.band_audit
    if audit and audit.cases and audit.cases.positives:
        sentences = [
            *describe_misses(audit, "It"),
            *describe_repeats(entry.band_audits, entry.describe_repeats(), entry.repeat_unit),
            # Its standing gives the worst-case AUC.
            *explain_misses(
                audit.model_copy(update={"metrics": audit.metrics | {"worst_case_auc": Estimate()}})
            ),
        ]
    else:
        sentences = list(_describe_errors(entry))
    return [*entry.leaks, *sentences, *_describe_standing(board, entry), *_describe_untested(board)]


def _name_the_best(board: Board) -> Iterator[str]:
    best = board.entries[0]
    if len(board.entries) == 1:
        yield f"“{best.name}” is the only entry."
    elif not board.ranked:
        return
    else:
        place = "first" if best.standing.rank == 1 else "the best that has a rank"
        text = f"“{best.name}” is {place}: its {name_score(board)} is {best.standing.score.value:.2f}."
        if tied := len(board.tied_with(best)):
            text += f" This test set cannot tell it from the next{'' if tied == 1 else f' {tied}'}."
        yield text
    if best.band_audit and (brief := summarise_misses(best.band_audit, "It")):
        yield " ".join(brief)


def _explain_too_small(board: Board) -> str:
    needs = f"{FEWEST_CASES} images in one {board.banding.unit}"
    if board.positive:
        needs = f"{FEWEST_CASES} {board.cases} of one {board.banding.unit} or diagnosis, and as many others"
    return f"This test set is too small to rank, which takes {needs}."


def _explain_unranked(board: Board) -> Iterator[str]:
    reasons = Counter(entry.standing.why_unranked for entry in board.entries)
    if reasons["too few cases"]:
        yield _explain_too_small(board)
    elif each := [
        f"1 entry {words.format('it is')}" if count == 1 else f"{count} entries {words.format('they are')}"
        for reason, words in _WHY_UNRANKED.items()
        if (count := reasons[reason])
    ]:
        yield f"{'Not ranked' if board.ranked else 'No entry is ranked'}: {'; '.join(each)}."


def _name_the_failed_band(board: Board) -> Iterator[str]:
    entries = board.entries
    if board.positive:
        audits = (entry.band_audit for entry in entries if entry.band_audit)
        worst = Counter(band for audit in audits for band in find_most_missed(audit))
        failing = f"miss {board.cases} most often"
    else:
        worst = Counter(entry.worst_band.band for entry in entries if entry.worst_band.band)
        failing = "have their lowest balanced accuracy"
    if worst and len(entries) > 1 and len(board.bands) > 1:
        ((band, count),) = worst.most_common(1)
        if count > 1:
            yield f"{count} of the {len(entries)} entries {failing} in {board.banding.in_words(band)}."


def _describe_untested(board: Board) -> Iterator[str]:
    truth, audit = board.entries[0].predictions[0], board.entries[0].band_audit
    if absent := [band for band in board.banding.bands if band not in board.bands]:
        named = " and ".join(map(board.banding.in_words, absent))
        yield f"This test set has no image of {named}, so it says nothing about them."
    if few := [
        f"{board.banding.short(band)} ({group.cases.positives})"
        for band, group in (audit.groups.items() if audit else ())
        if group.cases and group.cases.positives < SMALL_CELL
    ]:
        yield f"There are too few {board.cases} to judge {', '.join(few)}."
    if untyped := int((truth.group < 0).sum()):
        yield (
            f"Images of unknown {board.banding.attribute} ({untyped:,}) count in the overall figures, and in "
            f"no {board.banding.unit}."
        )


def _describe_errors(entry: Entry) -> Iterator[str]:
    """Say what it gets wrong, where no class is the positive one."""
    right = entry.audit.metrics["accuracy"]
    share, least, most = (format_percent(1 - (end or 0)) for end in (right.value, right.high, right.low))
    yield f"Its share of wrongly classed images is {share}, plausibly {least} to {most}."
    truth, names = entry.predictions[0].label, entry.predictions[0].classes
    rows = np.bincount(truth)
    wrong = np.mean([np.bincount(truth, seed.prediction != truth) for seed in entry.predictions], axis=0)
    judged = [code for code in range(len(rows)) if rows[code] >= SMALL_CELL and round(wrong[code])]
    hardest = sorted(judged, key=lambda code: -wrong[code] / rows[code])[:3]
    if hardest:
        listed = ", ".join(f"{names[code]} ({wrong[code]:,.0f} of {rows[code]:,})" for code in hardest)
        yield f"Of the classes with at least {SMALL_CELL} images, it most often misses {listed}."


def _describe_standing(board: Board, entry: Entry) -> Iterator[str]:
    standing, sentences = entry.standing, []
    if (score := Quantity.of(standing.score)).value is not None:
        band = None if board.positive else entry.worst_band.band
        where = standing.score.stratum or (band and board.banding.in_words(band))
        sentences.append(f"Its {name_score(board)} is {score}{f', in {where}' if where else ''}.")
    if standing.why_unranked == "too few cases":
        sentences.append(_explain_too_small(board))
    elif standing.why_unranked:
        sentences.append(f"It has no rank, since it {_WHY_UNRANKED[standing.why_unranked].format('it is')}.")
    else:
        sharing = len(board.tied_with(entry))
        tie = f", one of {sharing + 1} entries whose scores are too close to call" if sharing else ""
        sentences.append(f"That gives it rank {standing.rank} of {len(board.entries)}{tie}.")
    yield " ".join(sentences)
