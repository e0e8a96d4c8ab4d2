"""Each model once, with its misses on each dataset counted by the rule that its users get."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from fairdisco_hub.auditing.across import CrossDatasetEntry, EntryOnBoard, find_models
from fairdisco_hub.auditing.boards import Board
from fairdisco_hub.auditing.entries import Entry, pool_runs
from fairdisco_hub.auditing.subsets import measure_performances
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_runs import find_files, read_seeds
from fairdisco_hub.records.licences import Terms
from fairdisco_hub.records.model import Stage, TrainingData
from fairdisco_hub.records.operating_point import OperatingPoint
from fairdisco_hub.records.outcomes import OUTCOMES_SUFFIX
from fairdisco_hub.records.runs import Run
from fairdisco_hub.reports.boards.folders import ModelFolder
from fairdisco_hub.reports.boards.links import Links
from fairdisco_hub.reports.misses_at_a_glance import Glance

MOST_PROBABLE = "most probable class"


@dataclass(frozen=True)
class ModelTest:
    trial: EntryOnBoard
    misses: Glance | None
    """None where there is no positive class."""
    rule: str
    """What decided the rows that are counted."""
    out_of_fold: bool = False


@dataclass(frozen=True)
class Model:
    name: str
    results: CrossDatasetEntry
    tests: list[ModelTest]
    folder: ModelFolder | None
    loading: str | None
    """The line of Python that loads it; None if it cannot be had."""

    @property
    def entry(self) -> Entry:
        return self.results.home.entry

    @property
    def parameters(self) -> int | None:
        """A merged model is a little larger than each of its members."""
        return max((test.trial.entry.record.model.parameters or 0 for test in self.tests), default=0) or None

    @property
    def weakest(self) -> EntryOnBoard | None:
        """The result with its lowest ranking score."""
        scored = [test.trial for test in self.tests if test.trial.entry.standing.score.value is not None]
        return min(scored, key=lambda trial: trial.entry.standing.score.value or 0, default=None)

    @property
    def terms(self) -> Terms:
        if self.folder and (spec := self.folder.spec).lineage.stages:
            return Terms.of(spec.lineage, spec.pretrained_from, spec.backbone_licence)
        model = self.entry.record.model
        known = {data.name: data.licence for data in model.lineage.data}
        known |= {trial.board.data.name: trial.board.data.licence for trial in self.results.own}
        data = [TrainingData(name=name, licence=known.get(name)) for name in self.results.trained_on]
        lineage = model.lineage.then(Stage(name=self.name, weights_digest=model.weights_digest, data=data))
        return Terms.of(lineage, model.pretrained_from, model.backbone_licence)


def gather_models(boards: list[Board], links: Links) -> list[Model]:
    """List the models: those that can be had, then the most widely tested, then by their lowest score."""

    def place(model: Model) -> tuple[object, ...]:
        score = model.weakest and model.weakest.entry.standing.score.value
        recommended = bool(model.folder and model.folder.recommended)
        return model.entry.contaminated, not recommended, not model.loading, -len(model.tests), -(score or 0)

    models = [_describe_model(results, links) for results in find_models(boards, links.merged)]
    models.sort(key=lambda model: (*place(model), model.name))
    namesakes = Counter(model.name for model in models)
    return [
        replace(model, name=f"{model.name} ({number})") if namesakes[model.name] > 1 else model
        for number, model in enumerate(models, 1)
    ]


def _describe_model(results: CrossDatasetEntry, links: Links) -> Model:
    trials = list(results.trials.values())
    runs = [run for trial in trials for run in trial.entry.runs]
    folder = links.find_folder(runs)
    name = (folder and folder.name) or results.home.entry.name
    return Model(
        name, results, [_count_misses(one, folder) for one in trials], folder, links.write_loading(runs)
    )


def _count_misses(trial: EntryOnBoard, folder: ModelFolder | None) -> ModelTest:
    entry, settings = trial.entry, trial.entry.record.settings
    if not entry.band_audit:
        return ModelTest(trial, None, MOST_PROBABLE)
    if folder and (point := folder.point) and point.positive == entry.positive:
        rule = f"sensitivity {point.target_sensitivity:g}"
        if point.folds and trial.digests == set(folder.spec.member_digests) and trial.board.pooled:
            for found in point.get_level().datasets:
                if found.name == trial.board.data.name:
                    return ModelTest(
                        trial, Glance.of_performance(trial.dataset, found), rule, out_of_fold=True
                    )
        own = [run for run in entry.runs if run.record.model.weights_digest == folder.digest]
        if own and (misses := _count_at_point(trial, own[0], folder, point)):
            return ModelTest(trial, misses, rule)
    if "threshold_target" in settings:
        rule = f"sensitivity {settings['threshold_target']}"
    else:
        rule = f"threshold {settings['threshold']}" if "threshold" in settings else MOST_PROBABLE
    return ModelTest(trial, Glance.of_audit(trial.dataset, entry.band_audit, trial.board.data), rule)


def _count_at_point(
    trial: EntryOnBoard, run: Run, folder: ModelFolder, point: OperatingPoint
) -> Glance | None:
    """Count one run's misses at its operating point, if a stored result or its scores can tell them."""
    data, rule = run.record.data, (point.threshold, point.melanoma_threshold)
    read = pool_runs(trial.entry.name, [run], point.positive)
    if (read.threshold, read.melanoma_threshold) != rule:
        for test in folder.later_tests:
            same_rows = test.data.test_digest == data.test_digest
            if same_rows and (test.audit.threshold, test.audit.melanoma_threshold) == rule:
                return Glance.of_audit(trial.dataset, test.audit, data)
        splits = {(one.protocol, one.fold) for one in point.chosen_on if one.name == data.name}
        if splits - {(data.protocol, data.fold)}:  # Some of these test rows may have chosen the threshold.
            return None
        if point.melanoma_threshold is None and read.positive_score is not None:
            flagged = (read.positive_score >= point.threshold).astype(np.int64)
            read = replace(read.against_the_rest(), prediction=flagged)
        elif find_files(run.path)[0].suffix != OUTCOMES_SUFFIX:
            (read,) = read_seeds(run.path, TableOptions(), folder.path)
        else:
            return None
    return Glance.of_performance(trial.dataset, *measure_performances([read], synthetic=data.synthetic))
