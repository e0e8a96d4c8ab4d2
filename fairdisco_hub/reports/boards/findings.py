"""A board and each of its entries in a few plain sentences, written from the mean over the seeds."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry, Screening
from fairdisco_hub.auditing.wording import p_number, p_text, percent
from fairdisco_hub.metrics.intervals import LEVEL
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.table import span

# Below this many cases, a sensitivity's 95% interval can be wider than a third of the whole scale.
FEW_CASES = 30


def auc_title(positive: str | None) -> str:
    return "Malignancy AUC" if positive == "malignant" else f"AUC for {positive or 'the positive class'}"


def in_sentence(title: str) -> str:
    return title if title.startswith("AUC") else title[0].lower() + title[1:]


def misses_in_brief(board: Board, found: Screening) -> str:
    """Sentences to follow "It": who is missed, and at what price."""
    overall = found.overall
    text = f"misses {overall.missed} {board.cases} ({_failed(overall.sensitivity)})"
    if found.most_missed:
        banded = sum(one.cases.positives for one in found.by_group.values()) == overall.cases.positives
        text += "," if banded else f". Where the {board.banding.attribute} is known, it does so"
        text += (
            f" most often in {_named(board, found.most_missed)}: {_failed_range(found.lowest.sensitivity)}"
        )
    alarms = f" It raises a false alarm on {_failed(overall.specificity)} of the other images."
    return f"{text}.{alarms if overall.cases.negatives else ''}"


def board_findings(board: Board) -> list[str]:
    return [*board.leaks, *_which_model(board), *_for_whom(board), *_untested(board)]


def entry_findings(board: Board, entry: Entry) -> list[str]:
    found = entry.screening
    if found and found.overall.cases.positives:
        sentences = [*_who_is_missed(board, found), *_how_sure(board, found), *_auc_by_band(board, found)]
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
    if found and found.overall.cases.positives:
        yield f"It {misses_in_brief(board, found)}"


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
    truth, found = board.entries[0].outcomes[0], board.entries[0].screening
    if absent := [band for band in board.banding.bands if band not in board.bands]:
        yield f"This test set has no image of {_named(board, absent)}, so it says nothing about them."
    by_band = found.by_group if found else {}
    if few := [
        f"{board.banding.short(band)} ({finds.cases.positives})"
        for band, finds in by_band.items()
        if finds.cases.positives < FEW_CASES
    ]:
        yield f"There are too few {board.cases} to judge {', '.join(few)}."
    if untyped := int((truth.group < 0).sum()):
        yield (
            f"Images of unknown {board.banding.attribute} ({untyped:,}) count in the overall figures, and in "
            f"no {board.banding.unit}."
        )


def _who_is_missed(board: Board, found: Screening) -> Iterator[str]:
    overall = found.overall
    yield f"It misses {overall.missed} {board.cases}: {_failed_range(overall.sensitivity)}."
    if found.most_missed:
        best = max(found.sensitivities, key=found.sensitivities.__getitem__)
        each = " and ".join(
            f"{board.banding.in_words(band)}, with {found.by_group[band].missed} "
            f"({_failed_range(found.by_group[band].sensitivity)})"
            for band in found.most_missed
        )
        yield (
            f"It misses them most often in {each}, against {_failed(found.by_group[best].sensitivity)} in "
            f"{board.banding.in_words(best)}."
        )
    if overall.cases.negatives:
        yield (
            f"It raises a false alarm on {overall.cases.false_alarms:,} of the {overall.cases.negatives:,} "
            f"other images: {_failed_range(overall.specificity)}."
        )


def _by_class(entry: Entry) -> Iterator[str]:
    """In place of the misses, where no class is the positive one."""
    yield f"Its share of wrongly classed images is {_failed_range(entry.audit.metrics['accuracy'])}."
    truth, names = entry.outcomes[0].label, entry.outcomes[0].classes
    rows = np.bincount(truth)
    wrong = np.mean([np.bincount(truth, seed.prediction != truth) for seed in entry.outcomes], axis=0)
    judged = [code for code in range(len(rows)) if rows[code] >= FEW_CASES and round(wrong[code])]
    hardest = sorted(judged, key=lambda code: -wrong[code] / rows[code])[:3]
    if hardest:
        listed = ", ".join(f"{names[code]} ({wrong[code]:,.0f} of {rows[code]:,})" for code in hardest)
        yield f"Of the classes with at least {FEW_CASES} images, it most often misses {listed}."


def _how_sure(board: Board, found: Screening) -> Iterator[str]:
    seeds, p_values = found.missed_by_seed, found.gap_p_values
    if p_values:
        beyond = sum(p_value < LEVEL for p_value in p_values)
        least, most = min(p_values), max(p_values)
        p = p_text(most) if p_number(least) == p_number(most) else f"p from {p_number(least)} to {most:.3f}"
        if beyond and len(seeds) > 1:
            verdict = f"beyond chance in {beyond} of {len(seeds)} seeds ({p})."
        elif beyond:
            verdict = f"beyond chance ({p})."
        else:
            verdict = f"within chance ({p}), though a gap of {found.gap.high:.2f} is not ruled out."
        yield f"The difference in sensitivity between the {board.banding.unit}s is {verdict}"
    if len(seeds) > 1:
        yield f"Counts are means over {len(seeds)} seeds, which missed {', '.join(map(str, seeds))}."


def _auc_by_band(board: Board, found: Screening) -> Iterator[str]:
    areas = [
        f"{finds.positive_auc.value:.2f} in {board.banding.short(band)}"
        for band, finds in found.by_group.items()
        if finds.positive_auc.value is not None
    ]
    if len(areas) > 1:
        yield (
            f"{auc_title(board.positive)} is {', '.join(areas)}. More misses with no lower AUC point to the "
            "threshold, and not to a worse model."
        )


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
