"""The view across datasets shows how each model fares at another clinic, in a sheet and a few sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from fairdisco_hub.auditing.across import CrossDatasetEntry, Merged, find_cross_dataset_entries, find_lowest
from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.findings import find_most_missed, summarise_misses
from fairdisco_hub.metrics.registry import METRICS
from fairdisco_hub.records.leaks import attribute_sentences
from fairdisco_hub.reports.boards.findings import find_lowest_sensitivity, quantify_without_precancerous
from fairdisco_hub.reports.boards.glossary import FLAG_MEANINGS, explain_method, explain_metric, list_keywords
from fairdisco_hub.reports.boards.links import Links, locate_page
from fairdisco_hub.reports.boards.sheet import Column, Sheet, SheetCell, SheetRow
from fairdisco_hub.reports.caveats import describe_precancerous, has_many_precancerous
from fairdisco_hub.reports.sections import WITHOUT_PRECANCEROUS, count_missed, find_missable, name_metric
from fairdisco_hub.reports.table import Quantity
from fairdisco_hub.tables.diagnoses import MELANOMA

_COMPARED = ("positive_auc", "sensitivity", "balanced_accuracy")
"""These depend least on a test set's mix of classes."""
_OWN = (
    "On held-out images of the dataset that it learnt from; with several, their mean. It is measured on the "
    "weights that were tested elsewhere, so it may differ from the figure over five folds."
)
_EXTERNAL = "On a dataset that it never learnt from; with several, the lowest."
_DROP = "The own-data figure less the external one: what is lost at another clinic."


@dataclass(frozen=True)
class Across:
    travellers: list[CrossDatasetEntry]
    """In the default order."""
    metrics: dict[str, str]
    """The title of each metric that some model has. The first gives the order."""

    @property
    def datasets(self) -> list[str]:
        return sorted({dataset for traveller in self.travellers for dataset in traveller.trials})

    @property
    def caveats(self) -> list[str]:
        """They are those of each dataset's largest test set."""
        trials = [trial for one in self.travellers for trial in one.trials.values()]
        largest = {trial.dataset: trial.board for trial in sorted(trials, key=lambda trial: trial.board.n)}
        caveats = (caveat for name in self.datasets for caveat in largest[name].caveats)
        return [*dict.fromkeys(caveats), *self.precancerous.values()]

    @property
    def precancerous(self) -> dict[str, str]:
        """A sentence on the largest test set of each dataset where many positive cases are precancerous."""
        trials = [trial for one in self.travellers for trial in one.trials.values()]
        return {
            trial.dataset: " ".join(describe_precancerous(audit, trial.dataset))
            for trial in sorted(trials, key=lambda trial: trial.board.n)
            if (audit := trial.entry.band_audit) and has_many_precancerous(audit)
        }

    @property
    def leaks(self) -> list[str]:
        trials = (trial for one in self.travellers for trial in one.trials.values())
        return attribute_sentences({f"“{t.entry.name}” on {t.dataset}": t.entry.leaks for t in trials})

    @property
    def order(self) -> str:
        title = _lower_first(next(iter(self.metrics.values())))
        return (
            f"Models tested on the most datasets come first, in order of their lowest {title}. The order is "
            "no test of significance: each dataset's own board has that. Test sets differ in their mix of "
            "diagnoses, and one column may hold several, so each figure says how many images it is from."
        )


def look_across(boards: list[Board], merged: Merged) -> Across | None:
    """Gather the view across datasets. There is none unless some weights were tested on two."""
    found = find_cross_dataset_entries(boards, merged)
    trials = [trial for traveller in found for trial in traveller.trials.values()]
    positives = {trial.board.positive for trial in trials} - {None}
    positive = positives.pop() if len(positives) == 1 else None
    metrics = {
        name: name_metric(name, positive)
        for name in _COMPARED
        if any(trial.figure(name).value is not None for trial in trials)
    }
    if not metrics:
        return None
    first = next(iter(metrics))

    def find_floor(traveller: CrossDatasetEntry) -> float:
        trial = find_lowest(list(traveller.trials.values()), first)
        return (trial and trial.figure(first).value) or 0

    found.sort(key=lambda one: (-len(one.trials), -find_floor(one), one.home.entry.name))
    return Across(found, metrics)


def describe_across(view: Across) -> Iterator[str]:
    yield from view.leaks
    name, title = next(iter(view.metrics.items()))
    title, best = _lower_first(title), view.travellers[0]
    rivals = sum(set(one.trials) == set(best.trials) for one in view.travellers)
    if weakest := find_lowest(list(best.trials.values()), name):
        where = f"{Quantity.of(weakest.figure(name), digits=2)}, on {weakest.dataset}"
        if rivals > 1:
            yield (
                f"No other of the {rivals} models tested on {len(best.trials)} datasets keeps a higher "
                f"{title} on all of them than “{best.home.entry.name}”, whose lowest is {where}."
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


def _lower_first(title: str) -> str:
    return title if title.startswith("AUC") else title[0].lower() + title[1:]


def lay_out_across(view: Across, links: Links) -> Sheet[CrossDatasetEntry]:
    def fill_trained_on(traveller: CrossDatasetEntry) -> SheetCell:
        return SheetCell(" and ".join(traveller.trained_on) or "unknown")

    meaning = "The data that its weights learnt from, where its records say."
    columns = [Column("trained-on", "Trained on", meaning, list(view.metrics), fill_trained_on)]
    columns += [column for name in view.metrics for column in _list_columns(view, name)]
    # Experiments on different datasets may have one name, and a row is picked by its name.
    names = [one.home.entry.name for one in view.travellers]
    rows = [
        SheetRow(
            one,
            name=name if names.count(name) == 1 else f"{name} ({place})",
            about=explain_method(one.home.entry.record),
            page=locate_page(one.home.board, one.home.entry),
            weights=links.find_weights(one.home.entry.runs),
            keywords=list_keywords(one.home.entry, links),
            stands_for={trial.board.slug: trial.entry.name for trial in one.trials.values()},
            flags=[
                flag
                for flag in FLAG_MEANINGS
                if any(flag in trial.entry.flags for trial in one.trials.values())
            ],
        )
        for place, (name, one) in enumerate(zip(names, view.travellers, strict=True), 1)
    ]
    return Sheet(view.metrics, columns, rows, view.order)


def _list_columns(view: Across, name: str) -> Iterator[Column[CrossDatasetEntry]]:
    def fill_own(one: CrossDatasetEntry) -> SheetCell:
        return SheetCell(Quantity.of(one.own_figure(name)))

    def fill_external(one: CrossDatasetEntry) -> SheetCell:
        trial = find_lowest(one.external, name)
        return SheetCell(Quantity.of(trial.figure(name)), [trial.dataset]) if trial else SheetCell(Quantity())

    def fill_drop(one: CrossDatasetEntry) -> SheetCell:
        trial = find_lowest(one.external, name)
        return SheetCell(Quantity.of(one.drop(name, trial) if trial else None))

    def fill_cancers(dataset: str, one: CrossDatasetEntry) -> SheetCell:
        trial = one.trials.get(dataset)
        return SheetCell(quantify_without_precancerous(trial.entry, name) if trial else "not tested")

    metric = view.metrics[name]
    for key, title, meaning, fill in (
        ("own", "Own data", _OWN, fill_own),
        ("external", "External", _EXTERNAL, fill_external),
        ("drop", "Drop", _DROP, fill_drop),
    ):
        yield Column(
            f"{name}-{key}", title, meaning, [name], fill, title, key == "drop", f"{metric}: {title}"
        )
    for place, dataset in enumerate(view.datasets):
        yield Column(
            f"{name}-on-{dataset}",
            dataset,
            explain_metric(name),
            [name],
            partial(_fill_dataset, name, dataset),
            term=None if place else metric,
            full_title=f"{metric}: {dataset}",
        )
        if METRICS[name].needs_positive and (said := view.precancerous.get(dataset)):
            title, fill = f"{dataset}, {WITHOUT_PRECANCEROUS}", partial(fill_cancers, dataset)
            meaning = f"{said} This leaves them out."
            yield Column(
                f"{name}-cancers-{dataset}",
                title,
                meaning,
                [name],
                fill,
                title,
                full_title=f"{metric}: {title}",
            )


def _fill_dataset(name: str, dataset: str, traveller: CrossDatasetEntry) -> SheetCell:
    if not (trial := traveller.trials.get(dataset)):
        return SheetCell("not tested")
    board, audit = trial.board, trial.entry.band_audit
    side = "own" if traveller.is_own(trial) else "external"
    notes = [f"{side}, {board.n:,} images" if traveller.trained_on else f"{board.n:,} images"]
    if name == "sensitivity" and audit and audit.cases:
        notes.append(f"missed {count_missed(audit.cases)}")
        if melanoma := find_missable(audit).get(MELANOMA):
            notes.append(f"and {count_missed(melanoma.cases)} melanomas")
        if bands := ", ".join(map(board.banding.short, find_most_missed(audit))):
            notes.append(f"{find_lowest_sensitivity(trial.entry):.2f} in {bands}")
        if (specificity := audit.metrics["specificity"].value) is not None:
            notes.append(f"specificity {specificity:.2f}")
    return SheetCell(Quantity.of(trial.figure(name)), notes, page=locate_page(board, trial.entry))
