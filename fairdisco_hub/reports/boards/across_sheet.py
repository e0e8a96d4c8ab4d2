"""The view across datasets, as a table and in a few sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

from fairdisco_hub.auditing.across import Traveller, Trial, lowest, travellers
from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.findings import summarise_misses
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.leaks import attribute_sentences
from fairdisco_hub.reports.boards import findings
from fairdisco_hub.reports.boards.glossary import FIGURES, FLAGS, method_meaning
from fairdisco_hub.reports.boards.links import Links, entry_page
from fairdisco_hub.reports.boards.sheet import Cell, Column, Row, Sheet, estimate_cell
from fairdisco_hub.reports.table import with_span

_OWN = (
    "On held-out images of the dataset that it learnt from; with several, their mean. It is measured on the "
    "weights that were tested elsewhere, so it may differ from the figure over five folds."
)
_EXTERNAL = "On a dataset that it never learnt from; with several, the lowest."
_DROP = "The own-data figure less the external one: what is lost at another clinic."


@dataclass(frozen=True)
class Across:
    travellers: list[Traveller]
    """In the default order."""
    figures: dict[str, str]
    """The title of each figure that some model has. The first gives the order."""

    @property
    def datasets(self) -> list[str]:
        return sorted({dataset for traveller in self.travellers for dataset in traveller.trials})

    @property
    def boards(self) -> list[Board]:
        return list({t.board.slug: t.board for one in self.travellers for t in one.trials.values()}.values())

    @property
    def caveats(self) -> list[str]:
        """Of each dataset's largest test set."""
        trials = [trial for one in self.travellers for trial in one.trials.values()]
        largest = {trial.dataset: trial.board for trial in sorted(trials, key=lambda trial: trial.board.n)}
        return list(dict.fromkeys(caveat for name in self.datasets for caveat in largest[name].caveats))

    @property
    def leaks(self) -> list[str]:
        trials = (trial for one in self.travellers for trial in one.trials.values())
        return attribute_sentences({f"“{t.entry.name}” on {t.dataset}": t.entry.leaks for t in trials})

    @property
    def order(self) -> str:
        title = findings.in_sentence(next(iter(self.figures.values())))
        return (
            f"Models tested on the most datasets come first, in order of their lowest {title}. The order is "
            "no test of significance: each dataset's own board has that. Test sets differ in their mix of "
            "diagnoses, and one column may hold several, so each figure says how many images it is from."
        )


def across(boards: list[Board]) -> Across | None:
    """None unless some weights were tested on two datasets."""
    found = travellers(boards)
    trials = [trial for traveller in found for trial in traveller.trials.values()]
    positives = {trial.board.positive for trial in trials} - {None}
    titles = {
        "positive_auc": findings.auc_title(positives.pop() if len(positives) == 1 else None),
        "sensitivity": "Sensitivity",
        "balanced_accuracy": "Balanced accuracy",
    }
    figures = {name: titles[name] for name in titles if any(t.figure(name).value is not None for t in trials)}
    if not figures:
        return None
    first = next(iter(figures))
    found.sort(key=lambda one: (-len(one.trials), -(_floor(one, first).value or 0), one.home.entry.name))
    return Across(found, figures)


def answer(view: Across) -> Iterator[str]:
    yield from view.leaks
    name, title = next(iter(view.figures.items()))
    title, best = findings.in_sentence(title), view.travellers[0]
    rivals = sum(set(one.trials) == set(best.trials) for one in view.travellers)
    if weakest := lowest(list(best.trials.values()), name):
        where = f"{with_span(weakest.figure(name), 2)}, on {weakest.dataset}"
        if rivals > 1:
            yield (
                f"Of the {rivals} models tested on {len(best.trials)} datasets, “{best.home.entry.name}” "
                f"holds up best: its lowest {title} is {where}."
            )
        else:
            yield f"The lowest {title} of “{best.home.entry.name}” is {where}."
    for dataset, trial in best.trials.items():
        if (audit := trial.entry.band_audit) and (brief := summarise_misses(audit, f"On {dataset} it")):
            yield " ".join(brief)
    drops = [
        (drop, one, trial)
        for one in view.travellers
        for trial in one.external
        if (drop := one.drop(name, trial).value) is not None
    ]
    if drops and (largest := max(drops, key=lambda item: item[0]))[0] > 0:
        _, one, trial = largest
        yield (
            f"The largest drop in {title} is that of “{one.home.entry.name}”: from "
            f"{one.own_figure(name).value:.2f} on its own data to {trial.figure(name).value:.2f} on "
            f"{trial.dataset}. Test any model on your own clinic's photographs before you rely on it."
        )


def across_sheet(view: Across, links: Links) -> Sheet:
    columns = [column for name in view.figures for column in _columns(view, name)]
    rows = [
        Row(
            name=one.home.entry.name + (f" ({place})" if _is_ambiguous(view, one) else ""),
            about=_about(one),
            page=entry_page(one.home.board, one.home.entry),
            weights=links.weights(one.home.entry),
            flags=[flag for flag in FLAGS if any(flag in trial.entry.flags for trial in one.trials.values())],
            cells=[cell for name in view.figures for cell in _cells(view, one, name)],
        )
        for place, one in enumerate(view.travellers, 1)
    ]
    return Sheet(view.figures, columns, rows, view.order)


def _about(traveller: Traveller) -> str:
    record = traveller.home.entry.record
    trained = f"Trained on {' and '.join(traveller.trained_on) or 'data that it does not name'}."
    return " ".join([method_meaning(record), trained])


def _is_ambiguous(view: Across, one: Traveller) -> bool:
    """Experiments on different datasets may have one name, and a row is picked by its name."""
    return sum(other.home.entry.name == one.home.entry.name for other in view.travellers) > 1


def _floor(traveller: Traveller, name: str) -> Estimate:
    trial = lowest(list(traveller.trials.values()), name)
    return trial.figure(name) if trial else Estimate()


def _columns(view: Across, name: str) -> Iterator[Column]:
    figure = view.figures[name]

    def column(key: str, title: str, meaning: str, term: str | None, ascending: bool = False) -> Column:
        return Column(f"{name}-{key}", title, meaning, [name], term, ascending, f"{figure}: {title}")

    yield column("own", "Own data", _OWN, "Own data")
    yield column("external", "External", _EXTERNAL, "External")
    yield column("drop", "Drop", _DROP, "Drop", ascending=True)
    for place, dataset in enumerate(view.datasets):
        yield column(f"on-{dataset}", dataset, FIGURES[name], None if place else figure)


def _cells(view: Across, traveller: Traveller, name: str) -> Iterator[Cell]:
    elsewhere = lowest(traveller.external, name)
    yield estimate_cell(traveller.own_figure(name))
    yield estimate_cell(elsewhere.figure(name), elsewhere.dataset) if elsewhere else Cell("n/a")
    yield estimate_cell(traveller.drop(name, elsewhere)) if elsewhere else Cell("n/a")
    for dataset in view.datasets:
        trial = traveller.trials.get(dataset)
        yield _trial_cell(traveller, trial, name) if trial else Cell("not tested")


def _trial_cell(traveller: Traveller, trial: Trial, name: str) -> Cell:
    board, found = trial.board, trial.entry.screening
    side = "own" if traveller.is_own(trial) else "external"
    notes = [f"{side}, {board.n:,} images" if traveller.trained_on else f"{board.n:,} images"]
    if name == "sensitivity" and found:
        notes.append(f"missed {found.overall.missed}")
        if found.most_missed:
            bands = ", ".join(map(board.banding.short, found.most_missed))
            notes.append(f"{found.lowest.sensitivity.value:.2f} in {bands}")
        if (specificity := found.overall.specificity.value) is not None:
            notes.append(f"specificity {specificity:.2f}")
    return estimate_cell(trial.figure(name), *notes, page=entry_page(board, trial.entry))
