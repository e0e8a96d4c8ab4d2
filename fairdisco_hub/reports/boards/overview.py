"""The site, its Markdown and the README open on this: one sentence, and one table of the models."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from fairdisco_hub.auditing.across import find_lowest
from fairdisco_hub.auditing.findings import SMALL_CELL, list_data_caveats
from fairdisco_hub.auditing.wording import capitalise, format_percent, name_cases
from fairdisco_hub.records.leaks import attribute_sentences
from fairdisco_hub.reports.boards.board_sheet import UNANSWERED, fill_size, fill_unanswered
from fairdisco_hub.reports.boards.glossary import FLAG_MEANINGS, SCORE_MEANINGS, explain_method, list_keywords
from fairdisco_hub.reports.boards.links import Links, locate_page
from fairdisco_hub.reports.boards.models import Model, ModelTest
from fairdisco_hub.reports.boards.sheet import Column, Sheet, SheetCell, SheetRow
from fairdisco_hub.reports.caveats import SYNTHETIC
from fairdisco_hub.reports.misses_at_a_glance import Glance
from fairdisco_hub.reports.sections import NO_ANSWER
from fairdisco_hub.reports.table import Code, Count, Quantity
from fairdisco_hub.tables.diagnoses import PRECANCEROUS_KINDS

_VIEW = ["models"]
_MELANOMAS, _OTHER_CANCERS = "Melanomas", "Other cancers"
ORDER = "Models that can be loaded come first; then those tested on the most datasets, by their lowest score."
FROM_THE_WORST = "Each figure is from the test set on which that model does worst."
_WORST = (
    f"On the test set where that share is highest, of those with {SMALL_CELL} such cases or more, if any has."
)
_HIGHEST = "It is from the test set where that share is highest, of those on which it was counted."

Counter = Callable[[ModelTest, Glance], Count | None]


def _count_kind(title: str, test: ModelTest, misses: Glance) -> Count | None:
    return misses.list_cancers(str(test.trial.board.positive)).get(title)


def _count_rest(test: ModelTest, misses: Glance) -> Count | None:
    """Count the cases that are not known to be melanomas."""
    counts = misses.list_cancers(str(test.trial.board.positive))
    return next((count for title, count in counts.items() if title != _MELANOMAS), None)


def _count_darkest(_: ModelTest, misses: Glance) -> Count | None:
    cases = misses.bands.get(misses.banding.darkest or "")
    return None if cases is None else Count(cases.missed, cases.positives)


def _count_false_alarms(_: ModelTest, misses: Glance) -> Count:
    return Count(misses.overall.false_alarms, misses.overall.negatives)


def _weigh(count: Count) -> tuple[bool, float]:
    """A share of a handful of cases is the worst only where there is no other."""
    return count.whole >= SMALL_CELL, count.value / count.whole


def _find_worst(model: Model, counter: Counter) -> tuple[Count, ModelTest] | None:
    found = [(count, test) for test in model.tests if test.misses and (count := counter(test, test.misses))]
    return max((one for one in found if one[0].whole), key=lambda one: _weigh(one[0]), default=None)


def _format_share(count: Count) -> str:
    return format_percent(count.value / count.whole)


def give_answer(models: list[Model]) -> str:
    """Name the first model, what it is worst at, and what no test at another clinic has shown."""
    model, name = models[0], f"“{models[0].name}”"
    if model.folder and model.folder.recommended:
        opening = f"For research, use {model.name}"
    elif len(models) == 1:
        opening = f"{name} is the only model here"
    elif not any(test.trial.entry.standing.rank for test in model.tests):
        opening = f"{name} is listed first, though no test set here gives it a rank"
    elif model.loading:
        opening = f"Of the models that can be loaded, {name} comes first"
    else:
        opening = f"No model here has published weights, and {name} comes first"
    *clauses, last = *_describe_worst(model), _describe_external(model)
    return f"{opening}: {''.join(f'{clause}; ' for clause in clauses)}{'and ' if clauses else ''}{last}."


def _describe_worst(model: Model) -> Iterator[str]:
    parts: list[tuple[Count, str, str]] = []
    for test in model.tests:
        if misses := test.misses:
            kinds = misses.list_cancers(str(test.trial.board.positive))
            if _MELANOMAS not in kinds and misses.bands:
                kinds = {}  # The whole is no weak spot.
            parts += [(count, f"at {title.lower()}", misses.title) for title, count in kinds.items()]
            parts += [(count, f"on {band}", misses.title) for band, count in misses.list_bands().items()]
    if parts := [part for part in parts if part[0].whole]:
        count, what, where = max(parts, key=lambda part: _weigh(part[0]))
        if any(part[0].value for part in parts):
            yield f"it is worst {what}, missing {count} ({_format_share(count)}) in {where}"
            few, what, where = max(parts, key=lambda part: part[0].value / part[0].whole)
            if few.value / few.whole > count.value / count.whole:
                yield f"{what} it misses {few} in {where}, which are too few to judge"
        else:
            yield "it missed no case"
    elif (trial := model.weakest) and (band := trial.entry.worst_band.band):
        score = f"a balanced accuracy of {trial.entry.standing.score.value:.2f}"
        yield f"it is worst on {trial.board.banding.in_words(band)}, with {score} in {trial.dataset}"
    if (alarms := _find_worst(model, _count_false_alarms)) and alarms[0].value:
        others = "harmless lesions" if alarms[1].trial.board.positive == "malignant" else "other cases"
        yield f"it flags {_format_share(alarms[0])} of the {others} in {alarms[1].trial.dataset}"


def _describe_external(model: Model) -> str:
    if not model.results.trained_on:
        return "nothing says what it was trained on"
    if not (external := model.results.external):
        return "it has had no test at another clinic"
    if not (toned := [trial for trial in external if trial.board.banding.darkest]):
        return "no external test of it records skin colour"
    if not (dark := [trial for trial in toned if trial.board.banding.darkest in trial.board.bands]):
        return "no external test of it has dark skin"
    found = [_count_darkest(test, test.misses) for test in model.tests if test.misses and test.trial in dark]
    if not (cases := sum(count.whole for count in found if count)):
        return "no external test counts its misses on dark skin"
    missed = sum(count.value for count in found if count)
    return f"at other clinics it missed {Count(missed, cases)} cases on the darkest skin"


def _list_leaks(model: Model) -> list[str]:
    several = len({test.trial.dataset for test in model.tests}) > 1
    leaks = (
        f"{leak.removesuffix('.')} on {test.trial.dataset}." if several else leak
        for test in model.tests
        for leak in test.trial.entry.leaks
    )
    return list(dict.fromkeys(leaks))


def _attribute_leaks(models: list[Model], about: list[Model]) -> list[str]:
    leaks = {one.name: _list_leaks(one) for one in about}
    return attribute_sentences({f"“{one.name}”": leaks.get(one.name, []) for one in models})


def _list_rivals(models: list[Model]) -> list[Model]:
    """List those whose leaks bear on the answer. A recommended model is first whatever the others score."""
    return models[:1] if models[0].folder and models[0].folder.recommended else models


def list_warnings(models: list[Model]) -> list[str]:
    """List what must be read before the answer."""
    synthetic = any(test.trial.board.data.synthetic for test in models[0].tests)
    return [*_attribute_leaks(models, _list_rivals(models)), *([SYNTHETIC] if synthetic else [])]


def list_scope(models: list[Model]) -> list[str]:
    """List what stands under the table."""
    sentences = _attribute_leaks(models, models[len(_list_rivals(models)) :])
    tests = [test for model in models for test in model.tests]
    for model in models:
        if pooled := [test.trial.dataset for test in model.tests if test.out_of_fold]:
            sentences.append(
                f"{model.name} is the mean of several folds' heads. Its figures on {' and '.join(pooled)} "
                "are the folds' own, pooled, each judged by thresholds chosen without it."
            )
    largest = {
        test.trial.dataset: test.trial.board for test in sorted(tests, key=lambda one: one.trial.board.n)
    }
    sentences += [said for name in sorted(largest) for said in list_data_caveats(largest[name].data)]
    if any(test.misses and test.misses.kinds.keys() & set(PRECANCEROUS_KINDS) for test in tests):
        sentences.append("Actinic keratoses, which are precancerous, count among the other cancers.")
    return [sentence for sentence in dict.fromkeys(sentences) if sentence != SYNTHETIC]


def lay_out_models(models: list[Model], links: Links) -> Sheet[Model]:
    rows = [
        SheetRow(
            model,
            name=model.name,
            about=_describe_model(model),
            page=locate_page(model.results.home.board, model.entry),
            weights=links.find_weights([run for test in model.tests for run in test.trial.entry.runs]),
            flags=[
                flag
                for flag in FLAG_MEANINGS
                if flag != "partial data" and any(flag in test.trial.entry.flags for test in model.tests)
            ],
            keywords=list_keywords(model.entry, links),
        )
        for model in models
    ]
    return Sheet(
        dict.fromkeys(_VIEW, "Models"),
        list(_list_columns(models)),
        rows,
        f"{FROM_THE_WORST} {ORDER}",
        noun="Model",
    )


def _describe_model(model: Model) -> str:
    sentences = [explain_method(model.entry.record)]
    if trained_on := model.results.trained_on:
        sentences.append(f"Trained on {' and '.join(trained_on)}.")
    return " ".join(
        [*sentences, *(model.entry.record.notes if model.entry.record.kind == "training" else [])]
    )


def _fill_worst(counter: Counter, model: Model) -> SheetCell:
    if not (worst := _find_worst(model, counter)):
        return SheetCell("n/a")
    count, test = worst
    where, banding = test.trial.dataset, test.trial.board.banding
    if counter is _count_darkest:
        where += f", {banding.short(str(banding.darkest))}"
    if len({one.rule for one in model.tests}) > 1:
        where += f", {test.rule}"
    return SheetCell(_format_share(count), [str(count), where], order=count.value / count.whole)


def _fill_unanswered(model: Model) -> SheetCell:
    cells = [(fill_unanswered(test.trial.board, test.trial.entry), test) for test in model.tests]
    cell, test = max(cells, key=lambda pair: pair[0].order or 0)
    return replace(cell, notes=[test.trial.dataset, *cell.notes]) if cell.order else cell


def _fill_external(model: Model) -> SheetCell:
    if not model.results.external:
        return SheetCell("not tested" if model.results.trained_on else "unknown")
    trial = find_lowest(model.results.external, "positive_auc")
    if not trial:
        return SheetCell(Quantity())
    area = Quantity.of(trial.figure("positive_auc"), digits=2)
    return SheetCell(area, [trial.dataset], page=locate_page(trial.board, trial.entry))


def _fill_score(model: Model) -> SheetCell:
    if not (trial := model.weakest):
        return SheetCell(Quantity())
    score = trial.entry.standing.score
    where = ", ".join(filter(None, [trial.dataset, score.stratum]))
    return SheetCell(Quantity.of(score, digits=2), [where], page=locate_page(trial.board, trial.entry))


def _fill_licence(model: Model) -> SheetCell:
    terms = model.terms
    licence = " and ".join(terms.conflict) or terms.kept or "unknown"
    notes = ["non-commercial"] if "-nc" in licence else []
    return SheetCell(licence, [*notes, "and unknown terms"] if terms.kept and not terms.settled else notes)


def _list_columns(models: list[Model]) -> Iterator[Column[Model]]:
    def define(
        key: str, title: str, meaning: str, fill: Callable[[Model], SheetCell], *, up: bool = True
    ) -> Column[Model]:
        return Column(key, title, meaning, _VIEW, fill, title, ascending=up)

    def has(counter: Counter) -> bool:
        return any(_find_worst(model, counter) for model in models)

    boards = [test.trial.board for model in models for test in model.tests]
    if positives := {board.positive for board in boards if board.positive}:
        melanomas = partial(_count_kind, _MELANOMAS)
        rest = capitalise(name_cases(positives.pop() if len(positives) == 1 else "positive"))
        counted: list[tuple[str, str, str, Counter]] = [
            ("melanomas", f"{_MELANOMAS} missed", _WORST, melanomas),
            (
                "missed",
                f"{_OTHER_CANCERS if has(melanomas) else rest} missed",
                "The same, for every case that is not known to be a melanoma." if has(melanomas) else _WORST,
                _count_rest,
            ),
            (
                "darkest",
                "Missed on the darkest skin",
                "The same, for the cases in the darkest band.",
                _count_darkest,
            ),
            ("alarms", "False alarms", "The same, for the other cases that it flags.", _count_false_alarms),
        ]
        for key, title, meaning, counter in counted:
            if has(counter):
                yield define(key, title, meaning, partial(_fill_worst, counter))
        if any(test.trial.entry.declines for model in models for test in model.tests):
            yield define("unanswered", NO_ANSWER, f"{UNANSWERED} {_HIGHEST}", _fill_unanswered)
        meaning = (
            "The rule by which those cases are counted. A sensitivity is the aim of the model's operating "
            "point. A lower threshold misses fewer and flags more, so compare models by their AUCs."
        )
        yield define(
            "rule",
            "Counted at",
            meaning,
            lambda one: SheetCell(" or ".join(dict.fromkeys(t.rule for t in one.tests))),
        )
        meaning = "The lowest on any dataset that it never learnt from. 0.5 is a guess."
        yield define("external", "AUC at another clinic", meaning, _fill_external, up=False)
    scores = list(dict.fromkeys(board.ranked_by for board in boards))
    title = SCORE_MEANINGS[scores[0]][0] if len(scores) == 1 else "Ranking score"
    meaning = " ".join([*(SCORE_MEANINGS[name][1] for name in scores), "It ranks each test set's board."])
    yield define("score", title, meaning, _fill_score, up=False)
    yield define("size", "Size", "The parameters used at inference.", lambda one: fill_size(one.parameters))
    yield define(
        "licence", "Licence", "What the weights inherit from their data and backbone.", _fill_licence
    )
    meaning = (
        "In Python. A path is from the folder in which the board was built, or a clone of our repository."
    )
    if any(model.folder and model.folder.source.startswith("RESULTS") for model in models):
        meaning += " RESULTS is the folder from which this board was built."
    yield define(
        "loading",
        "To load it",
        meaning,
        lambda one: SheetCell(Code(one.loading) if one.loading else "no weights"),
    )
