"""Choose a model's operating point on validation or out-of-fold rows, and store it with the model."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairdisco_hub.auditing.findings import list_data_caveats
from fairdisco_hub.auditing.misses import count_misses
from fairdisco_hub.auditing.subsets import measure_performances
from fairdisco_hub.data.protocols import digest_rows
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import check_output
from fairdisco_hub.models import named
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.lineage import unite_hashes
from fairdisco_hub.predictions.own_table import from_probabilities
from fairdisco_hub.predictions.predictions import MELANOMA_PROBABILITY, Predictions, choose_positive
from fairdisco_hub.records.audit import Misses
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.leaks import describe_leaks
from fairdisco_hub.records.operating_point import (
    MELANOMA,
    OPERATING_POINT,
    USUAL_SENSITIVITIES,
    Level,
    OperatingPoint,
    ValidationSet,
)
from fairdisco_hub.scoring import labels
from fairdisco_hub.scoring.checkpoint import Checkpoint, load_checkpoint
from fairdisco_hub.scoring.inference import Compute, score_split
from fairdisco_hub.scoring.labels import Rule
from fairdisco_hub.scoring.levels import Target, choose_levels, decide_at, number_patients
from fairdisco_hub.scoring.out_of_fold import Folds, Runs, decide_each_fold_apart, pool_folds, read_folds
from fairdisco_hub.scoring.own_split import ModelData
from fairdisco_hub.scoring.stored_points import read_replaced_points, store_point
from fairdisco_hub.scoring.unseen import hash_split, leave_out_trained_validation, refuse_without_validation
from fairdisco_hub.tables import band_of

log = logging.getLogger(__name__)

DEFAULT_CONFIDENCE = 0.95
_MARK = rb'"weights_digest"'


@dataclass(frozen=True)
class _Dataset:
    rows: Predictions
    """Each is decided by its most probable class."""
    info: DataInfo
    digest: str
    caveats: list[str]


@dataclass
class _Scores:
    """All that an operating point is chosen from."""

    datasets: list[_Dataset]
    positive: str
    outputs: list[int]
    notes: list[str] = field(default_factory=list)
    hashes: bytes | None = None
    folds: Folds | None = None


def choose_threshold(
    model: str | Path,
    data: Any = None,
    sensitivity: float | None = None,
    *,
    folds: Runs | None = None,
    confidence: float | None = DEFAULT_CONFIDENCE,
    every_group: bool = False,
    merge_skin_types: bool = False,
    positive: str | None = None,
    label_map: Mapping[str, str] | None = None,
    out: str | Path | None = None,
    device: str | None = None,
    precision: str = "fp32",
    batch_size: int = 32,
    **data_options: Any,
) -> OperatingPoint:
    """Find the thresholds that have this sensitivity and flag the fewest others, and store them.

    A model that predicts melanoma as a kind gets a second threshold for it, where the rows have diagnoses.
    Thresholds for 0.8, 0.9 and 0.95 are stored too, where the cases suffice.
    Too few cases are refused. The point that it replaces is kept, and `restore_threshold` goes back to it.

    Args:
        model: A model's folder or a run; with `out`, also a Hub id.
        data: A dataset, or a list of them, on whose validation rows the sensitivity is met, in each.
        folds: In place of `data`, the runs that the model was merged from, or their folder. Their stored
            test scores are used, and no photograph is read.
        confidence: Lower the threshold until the true sensitivity reaches the target with this confidence.
            None gives an unbounded threshold, which falls short about half the time.
        every_group: Meet the sensitivity in every group too.
        merge_skin_types: The groups are the bands 1-2, 3-4 and 5-6.
        positive: The class that is looked for; `malignant` unless given.
        out: A new folder for a copy of the model with its threshold. The model itself is then left as it is.
        precision: fp32 unless given, since `predict` applies the threshold to scores in fp32.
        data_options: As `load_dataset` takes them. On the model's own data, the defaults are its run's.
    """
    if sensitivity is None or (data is None) == (folds is None):
        raise FairDiscoError("Give a sensitivity, and either data or, for a merged model, its folds.")
    if folds is not None and (unused := [*data_options, *(["label_map"] if label_map else [])]):
        raise FairDiscoError(f"The folds' rows are used as they were stored. Leave out {listing(unused)}.")
    target = Target(sensitivity, confidence, every_group)
    compute = Compute(device, precision, batch_size)
    given = [] if data is None else data if isinstance(data, list | tuple) else [data]
    datasets = [ModelData(one, data_options) for one in given]
    for dataset in datasets:
        refuse_without_validation(dataset.options.protocol)
    if not isinstance(model, str | Path):
        raise FairDiscoError(
            "A threshold is stored in a model's folder. Save the model, and give its folder."
        )
    checkpoint = load_checkpoint(model, label_map)
    folder = _choose_destination(checkpoint, out)
    if folds is None:
        scores = _score_validation(checkpoint, datasets, positive, compute, merge_skin_types)
    else:
        scores = _read_out_of_fold(checkpoint, folds, positive, merge_skin_types)
    point = _choose_point(checkpoint, target, scores)
    for note in point.notes:
        log.warning("%s", note)
    if folder != checkpoint.folder:
        shutil.copytree(checkpoint.folder, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    store_point(checkpoint, folder, point, scores.hashes)
    return point


def _score_validation(
    checkpoint: Checkpoint, datasets: list[ModelData], positive: str | None, compute: Compute, in_bands: bool
) -> _Scores:
    rule = Rule(positive, threshold=0)  # Only to find the class that a threshold would be about.
    found: list[_Dataset] = []
    sought: dict[tuple[int, ...], str] = {}
    notes: list[str] = []
    hashes = None
    for dataset in datasets:
        prepared, matching, own = dataset.prepare_for(checkpoint, rule)
        prepared, doubts = leave_out_trained_validation(checkpoint, prepared, own)
        hashes = unite_hashes(hashes, hash_split(prepared, "validation"))
        name = str(rule.positive_in(matching))
        sought.setdefault(tuple(matching.outputs_of(name)), name)
        notes += filter(None, [labels.describe_unused(matching), *doubts])
        if sentence := labels.describe_map(matching):
            log.info("%s: %s", prepared.info.name, sentence)
        rows, info = prepared.rows[prepared.rows["split"] == "validation"], prepared.info
        if in_bands and info.scale == "fitzpatrick":
            rows = rows.assign(group=rows["group"].map(band_of, na_action="ignore"))
        log.info("Scoring %s validation images of %s.", f"{len(rows):,}", info.name)
        scored = score_split(checkpoint, prepared, "validation", compute)
        if _looks_for_melanoma(checkpoint, matching.outputs_of(name)):
            rows = rows.assign(**{MELANOMA_PROBABILITY: scored.melanoma})
        probabilities = matching.merge(scored.probabilities, sigmoid=checkpoint.sigmoid)
        predictions = from_probabilities(
            rows, probabilities, matching.classes, attribute=info.attribute, scale=info.scale, positive=name
        )
        taken = sum(earlier.info.name == info.name for earlier in found)
        predictions = replace(predictions, name=f"{info.name} ({taken + 1})" if taken else info.name)
        digest = digest_rows(rows["id"], rows["label"], rows["group"])
        found.append(_Dataset(predictions, info, digest, list_data_caveats(info)))
    if not found:
        raise FairDiscoError("There is no data to choose a threshold on. Give --data.")
    if len(sought) > 1:
        raise FairDiscoError(
            f"The datasets count different labels of the model as positive ({listing(sought.values())}). "
            "Give them the same classes with --class-map."
        )
    ((outputs, name),) = sought.items()
    return _Scores(found, name, list(outputs), notes, hashes)


def _read_out_of_fold(checkpoint: Checkpoint, runs: Runs, positive: str | None, in_bands: bool) -> _Scores:
    network = checkpoint.classifier
    folds = read_folds(runs, network.spec.member_digests if isinstance(network, FairDisCo) else [], positive)
    name = str(choose_positive(network.classes, next(iter(folds.values()))[0].positive))
    outputs = [network.classes.index(name)]
    for parts in folds.values():
        if in_bands and parts[0].scale == "fitzpatrick":
            parts[:] = [part.in_bands() for part in parts]
        if not _looks_for_melanoma(checkpoint, outputs):
            parts[:] = [part.with_columns(**{MELANOMA_PROBABILITY: None}) for part in parts]
    datasets = []
    for rows in pool_folds(folds):
        info = rows.records[0].data.model_copy(update={"fold": None})
        groups = np.array([*rows.groups, None], object)[rows.group]
        digest = digest_rows(rows.columns["id"], np.array(rows.classes)[rows.label], groups)
        datasets.append(
            _Dataset(rows, info, digest, [*describe_leaks(rows.records), *list_data_caveats(info)])
        )
    return _Scores(datasets, name, outputs, folds=folds)


def _looks_for_melanoma(checkpoint: Checkpoint, outputs: list[int]) -> bool:
    """Tell whether the model has the kind melanoma, as a part of the class that is looked for."""
    network = checkpoint.classifier
    sought = [network.classes[output] for output in outputs]
    return isinstance(network, FairDisCo) and network.spec.kinds.get(MELANOMA) in sought


def _choose_point(checkpoint: Checkpoint, target: Target, scores: _Scores) -> OperatingPoint:
    rows = [dataset.rows for dataset in scores.datasets]
    levels, notes = choose_levels(target, rows)
    decided = {level.sensitivity: [decide_at(level, data) for data in rows] for level in levels}
    judged = decide_each_fold_apart(target, scores.folds) if scores.folds else decided
    if target.sensitivity not in judged:
        raise FairDiscoError(
            f"Without one of the folds, the cases are too few for a sensitivity of {target.sensitivity:g}, "
            "so no fold could be judged apart. Lower --sensitivity, or give --unbounded."
        )
    levels = _add_figures([level for level in levels if level.sensitivity in judged], judged, scores.datasets)
    if lacking := sorted(set(USUAL_SENSITIVITIES) - {level.sensitivity for level in levels}):
        log.info("There are too few cases to store a sensitivity of %s too.", " or ".join(map(str, lacking)))
    (asked,) = (level for level in levels if level.sensitivity == target.sensitivity)
    at_point = decided[target.sensitivity]
    return OperatingPoint(
        format=3,
        weights_digest=checkpoint.info.weights_digest,
        positive=scores.positive,
        outputs=scores.outputs,
        sigmoid=checkpoint.sigmoid,
        threshold=asked.threshold,
        melanoma_threshold=asked.melanoma_threshold,
        target_sensitivity=target.sensitivity,
        confidence=target.confidence,
        every_group=target.every_group,
        at_threshold=_count_misses(at_point),
        most_probable=_count_misses(rows),
        chosen_on=list(map(_describe_rows, scores.datasets, at_point)),
        levels=levels,
        folds=len(next(iter(scores.folds.values()))) if scores.folds else None,
        notes=list(dict.fromkeys([*notes, *scores.notes])),
    )


def _add_figures(
    levels: list[Level], judged: Mapping[float, list[Predictions]], datasets: list[_Dataset]
) -> list[Level]:
    by_dataset = [
        measure_performances(
            [judged[level.sensitivity][place] for level in levels],
            synthetic=dataset.info.synthetic,
            caveats=dataset.caveats,
        )
        for place, dataset in enumerate(datasets)
    ]
    by_level = zip(levels, zip(*by_dataset, strict=True), strict=True)
    return [level.model_copy(update={"datasets": list(found)}) for level, found in by_level]


def _count_misses(datasets: Sequence[Predictions]) -> Misses:
    """Count over all the datasets together, as their rows are decided."""
    positive, flagged, patients = [], [], []
    for number, data in enumerate(datasets):
        positive.append(data.label == data.positive_code)
        flagged.append(data.prediction == data.positive_code)
        patients += [f"{number}/{patient}" for patient in number_patients(data)]
    return count_misses(np.concatenate(positive), np.concatenate(flagged), patients)


def _describe_rows(dataset: _Dataset, decided: Predictions) -> ValidationSet:
    facts = {"name", "synthetic", "protocol", "fold", "split", "attribute", "scale"}
    return ValidationSet(
        **dataset.info.model_dump(include=facts),
        digest=dataset.digest,
        overall=_count_misses([decided]),
        groups={
            group: _count_misses([decided.take(np.flatnonzero(decided.group == code))])
            for code, group in enumerate(decided.groups)
        },
    )


def restore_threshold(model: str | Path, back: int = 1) -> OperatingPoint:
    """Go back to an operating point that was replaced. The present one is kept in its turn.

    Args:
        model: A model's folder or a run.
        back: 1 is the point that was replaced last, 2 the one before it, and so on.
    """
    checkpoint = load_checkpoint(model)
    points = read_replaced_points(checkpoint.folder, checkpoint.info.weights_digest)
    if not points:
        raise FairDiscoError(f"No threshold of {model} has been replaced, so there is none to go back to.")
    if not 1 <= back <= len(points):
        choices = [
            f"{number} ({point.threshold}, for a sensitivity of {point.target_sensitivity:g})"
            for number, point in enumerate(points, 1)
        ]
        raise FairDiscoError(f"There is no replaced point {back}. Give --back one of {listing(choices)}.")
    store_point(checkpoint, _choose_destination(checkpoint, None), points[back - 1], None)
    return points[back - 1]


def _choose_destination(checkpoint: Checkpoint, out: str | Path | None) -> Path:
    if out is None:
        if checkpoint.info.hub_id:
            raise FairDiscoError(
                f"{checkpoint.info.hub_id} is on the Hub, where nothing can be stored from here. "
                "Give --out a new folder for a copy of it with its threshold."
            )
        if named.is_named(checkpoint.folder):
            raise FairDiscoError(
                f"{checkpoint.folder.name} is part of the package, and is left as it is. "
                "Give --out a new folder for a copy of it with its threshold."
            )
        check_output(checkpoint.folder / OPERATING_POINT, _MARK)
        return checkpoint.folder
    folder = Path(out)
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise FairDiscoError(
            f"{folder} is not empty, and is left as it is. Give --out a new folder, or give that copy as "
            "the model to change its threshold."
        )
    if folder.resolve().is_relative_to(checkpoint.folder.resolve()):
        raise FairDiscoError(f"{folder} is inside the model's folder. Give --out a folder beside it.")
    return folder
