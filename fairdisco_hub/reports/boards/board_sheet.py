"""A board's columns, each with its cell for an entry."""

from collections.abc import Callable, Iterator
from functools import partial

from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry, Screening
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.reports.boards.findings import auc_title
from fairdisco_hub.reports.boards.glossary import FIGURES, METRICS, method_meaning
from fairdisco_hub.reports.boards.links import Links, entry_page
from fairdisco_hub.reports.boards.scatter import letters
from fairdisco_hub.reports.boards.sheet import Cell, Column, Row, Sheet, estimate_cell
from fairdisco_hub.reports.pages import fraction

# Past this the table outgrows a screen. It still names the worst, and an entry's page has them all.
MOST_BANDS_SHOWN = 6

Filled = tuple[Column, Callable[[Entry], Cell]]


def board_sheet(board: Board, links: Links) -> Sheet:
    views = {"accuracy": "Accuracy and ratios"}
    if board.positive:
        views = {
            "sensitivity": f"Missed {board.cases}",
            "specificity": "False alarms",
            **({"positive_auc": auc_title(board.positive)} if board.has_scores else {}),
        } | views
    filled = [*(_screening_columns(board, views) if board.positive else ()), *_other_columns(board, views)]
    places = {entry.name: place for place, entry in enumerate(board.entries, 1)}
    rows = [
        Row(
            name=entry.name,
            about=_about(board, entry),
            page=entry_page(board, entry),
            weights=links.weights(entry),
            flags=entry.flags,
            cells=[cell(entry) for _, cell in filled],
            rank=board.rank_text(entry),
            beaten_by=sorted(map(places.__getitem__, entry.standing.beaten_by))
            if entry.standing.rank
            else None,
            point=letters(places[entry.name]),
        )
        for entry in board.entries
    ]
    order = (
        f"In order of the ranking score: the balanced accuracy in an entry's worst {board.banding.unit}. "
        "Entries share a rank (=) until one is beaten beyond noise by one of them."
    )
    return Sheet(views, [column for column, _ in filled], rows, order)


def parameters(entry: Entry) -> str:
    count = entry.record.model.parameters
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k"


def _about(board: Board, entry: Entry) -> str:
    trained_on, sentences = entry.runs[0].trained_on, [method_meaning(entry.record)]
    if trained_on and trained_on != [board.data.name]:
        sentences.append(f"Trained on {' and '.join(trained_on)}.")
    return " ".join(sentences)


def _screening_columns(board: Board, views: dict[str, str]) -> Iterator[Filled]:
    def filled(column: Column, cell: Callable[[Screening], Cell]) -> Filled:
        return column, lambda entry: cell(entry.screening) if entry.screening else Cell("n/a")

    def missed(found: Screening) -> Cell:
        return Cell(found.overall.missed, found.overall.cases.missed)

    def overall(figure: str, found: Screening) -> Cell:
        return estimate_cell(getattr(found.overall, figure))

    def within(band: str, figure: str, found: Screening) -> Cell:
        finds = found.by_group[band]
        if figure == "sensitivity":
            return estimate_cell(
                finds.sensitivity, f"missed {finds.missed}", marked=band in found.most_missed
            )
        alarms = f"{finds.cases.false_alarms:,} of {finds.cases.negatives:,} false"
        return estimate_cell(getattr(finds, figure), alarms if figure == "specificity" else "")

    def most_missed(found: Screening) -> Cell:
        bands = ", ".join(map(board.banding.heading, found.most_missed))
        alike = "All alike" if len(found.sensitivities) > 1 else "n/a"
        value = found.lowest.sensitivity.value
        return Cell(bands or alike, value, [fraction(value)], marked=bool(bands))

    rates = ["sensitivity", "specificity"]
    titles = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
    titles |= {name: views[name] for name in views if name == "positive_auc"}
    yield filled(Column("missed", "Missed", FIGURES["missed"], rates, "Missed", ascending=True), missed)
    for figure, title in titles.items():
        shown_in = rates if figure in rates else [figure]
        yield filled(Column(figure, title, FIGURES[figure], shown_in, title), partial(overall, figure))
    for figure, title in titles.items():
        for band in board.bands if len(board.bands) <= MOST_BANDS_SHOWN else ():
            name = "AUC" if figure == "positive_auc" else title
            heading = f"{name}, {board.banding.short(band)}"
            column = Column(f"{figure}-{band}", heading, FIGURES[figure], [figure])
            yield filled(column, partial(within, band, figure))
    meaning = f"The {board.banding.unit} with the lowest sensitivity. {board.banding.explanation}"
    yield filled(Column("most_missed", "Most missed", meaning, list(titles), "Most missed"), most_missed)


def _other_columns(board: Board, views: dict[str, str]) -> Iterator[Filled]:
    def spread(value: float | None) -> str:
        return "" if value is None else f"±{value:.3f}"

    def score(entry: Entry) -> Cell:
        standing = entry.standing
        band = f"in {board.banding.short(standing.band)}" if standing.band else ""
        figure = Estimate(value=standing.score, low=standing.low, high=standing.high)
        return estimate_cell(figure, f"{band} {spread(standing.spread)}".strip())

    def metric(name: str, entry: Entry) -> Cell:
        return estimate_cell(entry.audit.metrics.get(name, Estimate()), spread(entry.spread.get(name)))

    def probe(entry: Entry) -> Cell:
        value = entry.probe.linear if entry.probe else None
        return Cell(fraction(value), value)

    def column(key: str, title: str, ascending: bool = False) -> Column:
        return Column(key, title, FIGURES[key], ["accuracy"], title, ascending)

    yield Column("score", "Ranking score", FIGURES["score"], list(views), "Ranking score"), score
    for name, title in METRICS.items():
        yield column(name, title), partial(metric, name)
    yield column("probe", "Probe", ascending=True), probe
    yield (
        column("size", "Size", ascending=True),
        lambda one: Cell(parameters(one), one.record.model.parameters),
    )
    yield column("seeds", "Seeds"), lambda one: Cell(str(len(one.repeats)), len(one.repeats))
