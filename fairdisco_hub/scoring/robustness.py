"""Score a sample of the test photographs again after each change, and pair them with the originals."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.auditing.robustness import measure_trial
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.images.changes import CHANGES
from fairdisco_hub.models import storage
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.predictions.own_table import from_probabilities
from fairdisco_hub.predictions.pooling import pool
from fairdisco_hub.predictions.predictions import Predictions, choose_positive
from fairdisco_hub.records.later_tests import RobustnessTest
from fairdisco_hub.records.leaks import describe_leaks
from fairdisco_hub.records.robustness import Robustness
from fairdisco_hub.scoring.checkpoint import Checkpoint, load_checkpoint
from fairdisco_hub.scoring.inference import Compute, Scored, score_rows, score_split
from fairdisco_hub.scoring.labels import Matching, Rule
from fairdisco_hub.scoring.out_of_fold import Runs, find_runs, read_folds
from fairdisco_hub.scoring.own_split import ModelData
from fairdisco_hub.scoring.results import add_answers, gather_probabilities
from fairdisco_hub.scoring.unseen import leave_out_trained_tests
from fairdisco_hub.tables.groups import Banding

log = logging.getLogger(__name__)

DEFAULT_SAMPLE = 100


@dataclass(frozen=True)
class Tested:
    """A model with its answers for the original photographs of its test split."""

    checkpoint: Checkpoint
    prepared: Prepared
    matching: Matching
    scored: Scored

    @property
    def positions(self) -> np.ndarray:
        return np.flatnonzero(self.prepared.rows["split"] == "test")


def check_sample(sample: int) -> None:
    if not isinstance(sample, Integral) or sample < 1:
        raise FairDiscoError(f"--robustness-sample must be a whole number from 1 up; it is {sample!r}.")


def find_missable_class(rule: Rule, matching: Matching) -> str:
    if positive := rule.positive_in(matching) or choose_positive(matching.classes, None):
        return positive
    raise FairDiscoError(
        f"--robustness counts the misses of one class. Name one of {listing(matching.classes)} with "
        "--positive."
    )


def measure_robustness(folds: Sequence[Tested], rule: Rule, compute: Compute, sample: int) -> Robustness:
    """Measure one model, or several that each have one fold of a dataset, as one test."""
    positive, info = find_missable_class(rule, folds[0].matching), folds[0].prepared.info
    drawn = _draw_sample(folds, positive, sample)
    facts: dict[str, Any] = info.model_dump(include={"attribute", "scale", "group_names"})
    facts |= {"positive": positive, "threshold": rule.threshold}
    facts |= {"melanoma_threshold": rule.melanoma_threshold}
    count = sum(int(kept.sum()) for kept in drawn)
    log.info("Scoring %s of the test images %d more times.", f"{count:,}", len(CHANGES))

    def predict(fold: Tested, kept: np.ndarray, change: str | None) -> Predictions:
        positions, checkpoint = fold.positions[kept], fold.checkpoint
        if change is None:
            scored = fold.scored.take(kept)
        else:
            scored = score_rows(checkpoint, fold.prepared, positions, compute, change)
        rows = add_answers(fold.prepared.rows.iloc[positions], scored.melanoma, scored.unanswered)
        chances = gather_probabilities(checkpoint, fold.matching, scored, rows["label"], positive)
        return from_probabilities(rows, chances, fold.matching.classes, **facts)

    def predict_all(change: str | None) -> Predictions:
        parts = zip(folds, drawn, strict=True)
        return pool(info.name, [predict(fold, kept, change) for fold, kept in parts if kept.any()])

    original = predict_all(None)
    return Robustness(
        **facts,
        test_rows=sum(map(len, drawn)),
        sample=sample,
        folds=len(folds) if len(folds) > 1 else None,
        original=measure_trial("as it was taken", original, original),
        changes={
            name: measure_trial(change.description, original, predict_all(name))
            for name, change in CHANGES.items()
        },
    )


def _draw_sample(folds: Sequence[Tested], positive: str, sample: int) -> list[np.ndarray]:
    """Mark the chosen test rows of each fold. A hash of the id decides, so every model gets the same."""
    tests = [fold.prepared.rows.iloc[fold.positions] for fold in folds]
    rows, info = pd.concat(tests, ignore_index=True), folds[0].prepared.info
    bands = rows["group"].map(Banding(info.scale, info.attribute, {}).band_of, na_action="ignore")
    lots = rows["id"].map(lambda name: int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]))
    places = lots.groupby([bands, rows["label"] == positive], dropna=False).rank(method="first")
    return np.split((places <= sample).to_numpy(), np.cumsum(list(map(len, tests)))[:-1])


def add_robustness_out_of_fold(
    model: str | Path, runs: Runs, data: Any, compute: Compute, sample: int = DEFAULT_SAMPLE
) -> Robustness:
    """Measure a merged model on data that it trained on, and store the result on its card.

    Each of the `runs` that it was merged from scores its own test rows, at the merged model's thresholds.
    """
    check_sample(sample)
    merged = load_checkpoint(model)
    network = merged.classifier
    members = read_folds(runs, network.spec.member_digests if isinstance(network, FairDisCo) else [], None)
    assert isinstance(network, FairDisCo)
    storage.check_free(merged.folder)
    point = network.operating_point
    rule, dataset, folds = Rule(None, point.threshold, point) if point else Rule(), ModelData(data, {}), []
    for run in find_runs(runs):
        member = load_checkpoint(run)
        prepared, matching, own = dataset.prepare_for(member, rule)
        if not (own and own.prepared):
            raise FairDiscoError(
                f"{run} was not trained on this data. On other data, test the merged model itself with "
                "`fairdisco benchmark --robustness --add-to-card`."
            )
        prepared, _ = leave_out_trained_tests(member, prepared, own)
        folds.append(Tested(member, prepared, matching, score_split(member, prepared, "test", compute)))
    found = measure_robustness(folds, rule, compute, sample)
    info = folds[0].prepared.info.model_copy(update={"fold": None})
    leaks = describe_leaks([record for part in members.get(info.name, []) for record in part.records])
    storage.store_robustness(network, merged.folder, RobustnessTest(data=info, result=found, leaks=leaks))
    return found
