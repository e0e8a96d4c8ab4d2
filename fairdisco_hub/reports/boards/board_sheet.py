"""A board's columns are listed once, here, for its page, its Markdown and the terminal."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry
from fairdisco_hub.auditing.findings import find_most_missed
from fairdisco_hub.auditing.ranking import find_fewer_misses
from fairdisco_hub.metrics.registry import METRICS, RATIOS
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.reports.boards.findings import (
    count_missed_cancers,
    count_missed_kind,
    find_diagnosed_audit,
    find_lowest_sensitivity,
    list_kinds,
    name_score,
    quantify,
    quantify_without_precancerous,
)
from fairdisco_hub.reports.boards.glossary import (
    RANKS,
    SCORE_MEANINGS,
    explain_method,
    explain_metric,
    list_keywords,
)
from fairdisco_hub.reports.boards.links import Links, locate_page
from fairdisco_hub.reports.boards.scatter import letter_place
from fairdisco_hub.reports.boards.sheet import Column, Sheet, SheetCell, SheetRow
from fairdisco_hub.reports.caveats import describe_precancerous, explain_group_titles, has_many_precancerous
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.sections import (
    MISS_METRICS,
    MISSED_MELANOMAS,
    NO_ANSWER,
    WITHOUT_PRECANCEROUS,
    count_missed,
    name_metric,
)
from fairdisco_hub.reports.table import Count, Quantity
from fairdisco_hub.tables.diagnoses import MELANOMA

LEADING_MISSES = ("missed", f"missed-{MELANOMA}", "missed_cancers")
"""The keys of the counts that even a narrow table has."""
UNANSWERED = (
    "The photographs that it declined. They stay in every figure: by the probabilities that it withheld, or "
    "as wrong where there are none."
)
_PROBE = (
    "The balanced accuracy with which a linear classifier reads the group from the model's features, within "
    "each class. Only training runs have it."
)


def lay_out_board(board: Board, links: Links, most_groups: int | None = None) -> Sheet[Entry]:
    """Lay out a board's sheet. Bands or groups get columns of their own only up to `most_groups`."""
    bands, groups = (
        [] if most_groups and len(names) > most_groups else names for names in (board.bands, board.groups)
    )
    views = {"sensitivity": f"Missed {board.cases}", "specificity": "False alarms"} if board.positive else {}
    if board.has_scores:
        views["positive_auc"] = name_metric("positive_auc", board.positive)
    columns = list(_list_miss_columns(board, list(views), bands)) if board.positive else []
    if kinds := list_kinds(board)[:most_groups]:
        views["diagnoses"] = "Missed, by diagnosis"
        columns[1:1] = _list_diagnosis_columns(board, kinds)
    views |= {"accuracy": "Accuracy", "ratios": "Gaps and ratios"}
    if groups:
        views["groups"] = f"Accuracy by {board.banding.attribute}"
    columns = [_define_score(board, list(views)), *columns, *_list_other_columns(board, groups)]
    places = {entry.name: place for place, entry in enumerate(board.entries, 1)}
    rows = [
        SheetRow(
            entry,
            name=entry.name,
            about=_describe_entry(board, entry, links),
            page=locate_page(board, entry),
            weights=links.find_weights(entry.runs),
            flags=entry.flags,
            rank=board.rank_text(entry) if board.ranked else None,
            point=letter_place(places[entry.name]),
            keywords=list_keywords(entry, links),
            stands_for={board.slug: entry.name},
        )
        for entry in board.entries
    ]
    order = f"In order of {name_score(board)}. {RANKS}" if board.ranked else "These entries are not ranked."
    return Sheet(views, columns, rows, order)


def add_verdicts(sheet: Sheet[Entry], board: Board) -> Sheet[Entry]:
    """Add the paired tests of every two entries, in the ranking score and in misses on the darkest skin."""
    places, band = {entry.name: place for place, entry in enumerate(board.entries, 1)}, board.darkest_band
    clean = {entry.name: entry.in_bands for entry in board.entries if not entry.contaminated}
    fewer = find_fewer_misses(clean, band) if band and len(clean) > 1 else set()

    def list_places(names: Iterable[str]) -> str:
        return " ".join(map(str, sorted(places[name] for name in names)))

    def list_facts(entry: Entry) -> dict[str, str | None]:
        standing = entry.standing
        facts: dict[str, str | None] = {"data-untested": standing.why_unranked}
        if standing.beaten_by is not None:
            facts = {"data-beaten-by": list_places(standing.beaten_by)}
        if band and entry.band_audit and (cases := entry.band_audit.groups[band].cases):
            facts["data-missed"] = str(count_missed(cases))
            facts["data-alarms"] = (
                str(Count(cases.false_alarms, cases.negatives)) if cases.negatives else None
            )
            facts["data-misses-more-than"] = list_places(
                better for better, worse in fewer if worse == entry.name
            )
        return facts

    darkest = board.banding.darkest if board.positive else None
    facts = {"data-score": name_score(board), "data-darkest": darkest and board.banding.in_words(darkest)}
    rows = [replace(row, facts=list_facts(row.subject)) for row in sheet.rows]
    return replace(sheet, rows=rows, facts=facts | {"data-cases": board.cases})


def fill_size(parameters: int | None) -> SheetCell:
    if not parameters:
        return SheetCell("unknown")
    text = f"{parameters / 1e6:.1f}M" if parameters >= 1e6 else f"{parameters / 1e3:.0f}k"
    return SheetCell(text, order=parameters)


def fill_unanswered(board: Board, entry: Entry) -> SheetCell:
    audit = entry.band_audit
    if not (audit and audit.unanswered):
        return SheetCell("n/a")
    notes = [
        f"{board.banding.short(band)}: {Count(group.unanswered.rows, group.n)}"
        for band, group in audit.groups.items()
        if group.unanswered and audit.unanswered.rows
    ]
    return SheetCell(Count(audit.unanswered.rows, audit.n), notes, order=audit.unanswered.rows / audit.n)


def _describe_entry(board: Board, entry: Entry, links: Links) -> str:
    trained_on, sentences = entry.runs[0].trained_on, [explain_method(entry.record)]
    if trained_on and trained_on != [board.data.name]:
        sentences.append(f"Trained on {' and '.join(trained_on)}.")
    if (folder := links.find_folder(entry.runs)) and folder.name and folder.name not in entry.name:
        sentences.append(
            f"{'It is' if entry.record.model.weights_digest == folder.digest else 'Part of'} {folder.name}."
        )
    return " ".join([*sentences, *(entry.record.notes if entry.record.kind == "training" else [])])


def _fill_worst_band(board: Board, entry: Entry) -> SheetCell:
    worst = entry.worst_band
    notes = [f"in {board.banding.short(worst.band)}"] if worst.band else []
    return SheetCell(Quantity.of(worst.estimate, spread=worst.spread), notes)


def _define_score(board: Board, views: list[str]) -> Column[Entry]:
    def fill(entry: Entry) -> SheetCell:
        standing = entry.standing
        notes = [f"in {standing.score.stratum}"] if standing.score.stratum else []
        notes = notes if board.positive else list(_fill_worst_band(board, entry).notes)
        reason = [standing.why_unranked] if standing.why_unranked and not entry.contaminated else []
        return SheetCell(Quantity.of(standing.score, spread=standing.spread), [*notes, *reason])

    title, meaning = SCORE_MEANINGS[board.ranked_by]
    return Column("score", title, meaning, views, fill, title)


def _define_column(board: Board, name: str, views: list[str]) -> Column[Entry]:
    def fill(entry: Entry) -> SheetCell:
        estimate = entry.band_audit.metrics.get(name) if entry.band_audit else None
        return SheetCell(
            quantify(entry, name), [f"in {estimate.stratum}"] if estimate and estimate.stratum else []
        )

    title, ascending = name_metric(name, board.positive), METRICS[name].better == "lower"
    return Column(name, title, explain_metric(name), views, fill, title, ascending)


def _list_miss_columns(board: Board, views: list[str], bands: list[str]) -> Iterator[Column[Entry]]:
    def get_audit(entry: Entry) -> Audit:
        assert entry.band_audit  # The board has a positive class.
        return entry.band_audit

    def fill_missed(entry: Entry) -> SheetCell:
        cases = get_audit(entry).cases
        return SheetCell(count_missed(cases) if cases else Quantity())

    def fill_band(name: str, band: str, entry: Entry) -> SheetCell:
        group, notes = get_audit(entry).groups[band], []
        if group.cases and name == "sensitivity":
            notes.append(f"missed {count_missed(group.cases)}")
        if group.cases and name == "specificity":
            notes.append(f"{group.cases.false_alarms:,} of {group.cases.negatives:,} false")
        worst = name == "sensitivity" and band in find_most_missed(get_audit(entry))
        return SheetCell(Quantity.of(getattr(group, name)), notes, marked=worst)

    def fill_most_missed(entry: Entry) -> SheetCell:
        worst = ", ".join(map(board.banding.heading, find_most_missed(get_audit(entry))))
        alike = "n/a" if quantify(entry, "sensitivity_gap").value is None else "All alike"
        lowest = find_lowest_sensitivity(entry)
        return SheetCell(worst or alike, [fraction(lowest)], marked=bool(worst), order=lowest)

    rates, meaning = views[:2], "The positive cases that the model called something else."
    yield Column("missed", "Missed", meaning, [*rates, "diagnoses"], fill_missed, "Missed", ascending=True)
    if any(entry.declines for entry in board.entries):
        fill = partial(fill_unanswered, board)
        yield Column("unanswered", NO_ANSWER, UNANSWERED, rates, fill, NO_ANSWER, ascending=True)
    for name in views:
        yield _define_column(board, name, rates if name in rates else [name])
    for name in views:
        for band in bands:
            title = f"{name_metric(name, board.positive)}, {board.banding.short(band)}"
            yield Column(
                f"{name}-{band}", title, explain_metric(name), [name], partial(fill_band, name, band)
            )
    meaning = f"The {board.banding.unit} with the lowest sensitivity. {board.banding.explanation}"
    yield Column("most_missed", "Most missed", meaning, views, fill_most_missed, "Most missed")


def _list_diagnosis_columns(board: Board, kinds: list[str]) -> Iterator[Column[Entry]]:
    """Give the misses of each kind, and the figures without actinic keratoses."""

    def fill_kind(kind: str, entry: Entry) -> SheetCell:
        return SheetCell(count_missed_kind(entry, kind))

    def fill_cancers(entry: Entry) -> SheetCell:
        return SheetCell(count_missed_cancers(entry))

    def fill_auc(entry: Entry) -> SheetCell:
        return SheetCell(quantify_without_precancerous(entry, "positive_auc"))

    own, also_first = ["diagnoses"], ["sensitivity", "diagnoses"]
    meaning = "The same for one diagnosis. It is n/a for a record that has no diagnoses."
    for kind in kinds:
        title, views = (MISSED_MELANOMAS, also_first) if kind == MELANOMA else (f"Missed, {kind}", own)
        term = title if kind == kinds[0] else None
        yield Column(f"missed-{kind}", title, meaning, views, partial(fill_kind, kind), term, ascending=True)
    if (audit := find_diagnosed_audit(board)) and (said := describe_precancerous(audit)):
        many, meaning = has_many_precancerous(audit), f"{said[0]} This leaves them out."
        title, views = f"Missed, {WITHOUT_PRECANCEROUS}", also_first if many else own
        yield Column("missed_cancers", title, meaning, views, fill_cancers, title, ascending=True)
        if board.has_scores:
            title = f"{name_metric('positive_auc', board.positive)}, {WITHOUT_PRECANCEROUS}"
            yield Column("auc_cancers", title, meaning, ["positive_auc"], fill_auc, title)


def _list_other_columns(board: Board, groups: list[str]) -> Iterator[Column[Entry]]:
    def fill_group(group: str, entry: Entry) -> SheetCell:
        return SheetCell(Quantity.of(entry.audit.groups[group].accuracy))

    def fill_probe(entry: Entry) -> SheetCell:
        return SheetCell(Quantity(entry.probe.linear if entry.probe else None))

    def fill_seeds(entry: Entry) -> SheetCell:
        several = len(entry.repeats) > 1 and entry.repeat_unit != "seeds"
        return SheetCell(len(entry.seeds) or 1, [f"{len(entry.repeats)} models"] if several else [])

    if board.positive:
        title, meaning = SCORE_MEANINGS["worst_group_balanced_accuracy"]
        yield Column("worst_band", title, meaning, ["accuracy"], partial(_fill_worst_band, board), title)
    for name, metric in METRICS.items():
        if name in (*MISS_METRICS, "worst_case_auc") or metric.needs_prevalence:
            continue
        if board.positive or not metric.needs_positive:
            yield _define_column(
                board, name, ["ratios" if name in RATIOS or metric.better == "lower" else "accuracy"]
            )
    meaning = f"{explain_metric('accuracy')} {explain_group_titles(board.data.scale)}".strip()
    for group in groups:
        title = f"Accuracy, {board.banding.group_title(group)}"
        term = f"Accuracy by {board.banding.attribute}" if group == groups[0] else None
        yield Column(f"accuracy-{group}", title, meaning, ["groups"], partial(fill_group, group), term)
    yield Column("probe", "Probe", _PROBE, ["ratios"], fill_probe, "Probe", ascending=True)
    meaning = "The parameters used at inference."
    yield Column(
        "size",
        "Size",
        meaning,
        ["accuracy"],
        lambda one: fill_size(one.record.model.parameters),
        "Size",
        True,
    )
    meaning = "How many times the training was repeated. At another clinic, each fold's model is tested."
    yield Column("seeds", "Seeds", meaning, ["accuracy"], fill_seeds, "Seeds")
