"""A board and each of its entries in a few plain sentences, written from the mean over the seeds."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.auditing.findings import SMALL_CELL, about_misses, describe_seeds, misses, summarise_misses
from fairdisco_hub.auditing.wording import percent
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.table import span


def auc_title(positive: str | None) -> str:
    return "Malignancy AUC" if positive == "malignant" else f"AUC for {positive or 'the positive class'}"


def in_sentence(title: str) -> str:
    return title if title.startswith("AUC") else title[0].lower() + title[1:]


def board_findings(board: Board) -> list[str]:
    return [*board.leaks, *_which_model(board), *_for_whom(board), *_untested(board)]


def entry_findings(board: Board, entry: Entry) -> list[str]:
    audit = entry.band_audit
    if audit and audit.cases and audit.cases.positives:
        sentences = [*misses(audit, "It"), *describe_seeds(entry.band_audits), *about_misses(audit)]
    else:
        sentences = list(_by_class(entry))
    return [*entry.leaks, *sentences, *_standing(board, entry), *_untested(board)]


def _named(board: Board, bands: list[str]) -> str:
    return " and ".join(map(board.banding.in_words, bands))


def _failed(rate: Estimate) -> str:
    return percent(1 - (rate.value or 0))


def _failed_range(rate: Estimate) -> str:
    return f"{_failed(rate)}, plausibly {percent(1 - (rate.high or 0))} to {percent(1 - (rate.low or 0))}"


def _which_model(board: Board) -> Iterator[str]:
    first = [entry for entry in board.entries if entry.standing.rank == 1]
    if not first:
        yield "No entry is ranked, since all trained on some of these test images."
        return
    best = max(first, key=lambda one: one.screening.lowest.sensitivity.value or 0 if one.screening else 0)
    found, unit = best.screening, board.banding.unit
    if len(first) == 1:
        yield f"“{best.name}” is {'first' if len(board.entries) > 1 else 'the only entry'}."
    else:
        tie = f"{len(first)} entries share first place: this test set cannot tell their ranking scores apart."
        choice = f" Of these, “{best.name}” has the highest sensitivity in its weakest {unit}."
        yield tie + (choice if found else "")
    if best.band_audit and (brief := summarise_misses(best.band_audit, "It")):
        yield " ".join(brief)


def _for_whom(board: Board) -> Iterator[str]:
    entries = board.entries
    if board.positive:
        worst = Counter(band for entry in entries if entry.screening for band in entry.screening.most_missed)
        failing = f"miss {board.cases} most often"
    else:
        worst = Counter(entry.standing.band for entry in entries if entry.standing.band)
        failing = "have their lowest balanced accuracy"
    if worst and len(entries) > 1 and len(board.bands) > 1:
        ((band, count),) = worst.most_common(1)
        if count > 1:
            yield f"{count} of the {len(entries)} entries {failing} in {board.banding.in_words(band)}."


def _untested(board: Board) -> Iterator[str]:
    truth, found = board.entries[0].predictions[0], board.entries[0].screening
    if absent := [band for band in board.banding.bands if band not in board.bands]:
        yield f"This test set has no image of {_named(board, absent)}, so it says nothing about them."
    by_band = found.by_group if found else {}
    if few := [
        f"{board.banding.short(band)} ({finds.cases.positives})"
        for band, finds in by_band.items()
        if finds.cases.positives < SMALL_CELL
    ]:
        yield f"There are too few {board.cases} to judge {', '.join(few)}."
    if untyped := int((truth.group < 0).sum()):
        yield (
            f"Images of unknown {board.banding.attribute} ({untyped:,}) count in the overall figures, and in "
            f"no {board.banding.unit}."
        )


def _by_class(entry: Entry) -> Iterator[str]:
    """In place of the misses, where no class is the positive one."""
    yield f"Its share of wrongly classed images is {_failed_range(entry.audit.metrics['accuracy'])}."
    truth, names = entry.predictions[0].label, entry.predictions[0].classes
    rows = np.bincount(truth)
    wrong = np.mean([np.bincount(truth, seed.prediction != truth) for seed in entry.predictions], axis=0)
    judged = [code for code in range(len(rows)) if rows[code] >= SMALL_CELL and round(wrong[code])]
    hardest = sorted(judged, key=lambda code: -wrong[code] / rows[code])[:3]
    if hardest:
        listed = ", ".join(f"{names[code]} ({wrong[code]:,.0f} of {rows[code]:,})" for code in hardest)
        yield f"Of the classes with at least {SMALL_CELL} images, it most often misses {listed}."


def _standing(board: Board, entry: Entry) -> Iterator[str]:
    standing = entry.standing
    score = f"{standing.score:.3f} ({span(standing.low, standing.high)})"
    where = f"is lowest in {board.banding.in_words(standing.band)}, at" if standing.band else "is"
    sharing = len(board.tied_with(entry))
    place = (
        f"That gives it rank {standing.rank} of {len(board.entries)}" if standing.rank else "It has no rank"
    )
    tie = f", one of {sharing + 1} entries whose scores are too close to call" if sharing else ""
    yield f"Its balanced accuracy {where} {score}. {place}{tie}."
