"""Choose a model's operating point on validation rows, and store it with the model."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairdisco_hub.auditing.misses import count_misses
from fairdisco_hub.data.protocols import digest_rows
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import check_output
from fairdisco_hub.metrics.thresholds import (
    choose_threshold_under,
    count_positives_needed,
    find_lowest_kept,
    take_lowest_of_each,
)
from fairdisco_hub.models.lineage import unite_hashes
from fairdisco_hub.predictions.own_table import from_probabilities
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.audit import Misses
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.operating_point import OPERATING_POINT, OperatingPoint, ValidationSet
from fairdisco_hub.scoring import labels
from fairdisco_hub.scoring.checkpoint import Checkpoint, load_checkpoint
from fairdisco_hub.scoring.inference import Compute, score_split
from fairdisco_hub.scoring.labels import Rule
from fairdisco_hub.scoring.own_split import ModelData
from fairdisco_hub.scoring.stored_points import read_replaced_points, store_point
from fairdisco_hub.scoring.unseen import hash_split, leave_out_trained_validation, refuse_without_validation
from fairdisco_hub.tables import band_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    sensitivity: float
    confidence: float | None = None
    every_group: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity <= 1:
            raise FairDiscoError(f"The sensitivity {self.sensitivity} is no fraction. Give one such as 0.9.")
        if self.confidence is not None and not 0.5 <= self.confidence < 1:
            raise FairDiscoError(
                f"The confidence must be from 0.5 to below 1, such as 0.95, not {self.confidence}."
            )
        if self.confidence is not None and self.sensitivity == 1:
            raise FairDiscoError(
                "No number of cases can bound a sensitivity of 1. Lower --sensitivity, or give --unbounded."
            )


def find_threshold(target: Target, datasets: Sequence[Predictions]) -> tuple[float, list[str]]:
    """Find the highest threshold that meets the target in each dataset, or group too, with notes on it."""
    scores, patients = {}, {}
    for name, data, cases in _split_positives(datasets, target.every_group):
        scores[name] = _read_scores(data)[cases]
        patients[name] = take_lowest_of_each(scores[name], _number_patients(data)[cases])
    # Bonferroni's, so that all the bounds hold at once.
    each = target.confidence and 1 - (1 - target.confidence) / len(scores)
    counts = {name: len(found) for name, found in patients.items()}
    _refuse_too_few(counts, target, each, str(datasets[0].positive))
    kept = {name: find_lowest_kept(found, target.sensitivity) for name, found in scores.items()}
    if each:
        for name, found in patients.items():
            kept[name] = min(kept[name], find_lowest_kept(found, target.sensitivity, each))
    decisive = min(kept, key=kept.__getitem__)
    notes = [f"The threshold is set by {decisive}, which needs the lowest."] if len(scores) > 1 else []
    return choose_threshold_under(kept[decisive], np.concatenate(list(map(_read_scores, datasets)))), notes


def _split_positives(
    datasets: Sequence[Predictions], every_group: bool
) -> Iterator[tuple[str, Predictions, np.ndarray]]:
    """Name each set in which the target must be met, and mark its positive rows."""
    for data in datasets:
        cases = data.label == data.positive_code
        yield data.name, data, cases
        within = f" of {data.name}" if len(datasets) > 1 else ""
        for code, group in enumerate(data.groups if every_group else []):
            yield f"{data.attribute} {group}{within}", data, cases & (data.group == code)


def _read_scores(data: Predictions) -> np.ndarray:
    assert data.positive_score is not None
    return data.positive_score


def _number_patients(data: Predictions) -> np.ndarray:
    return np.arange(len(data)) if data.patient is None else data.patient


def _count_misses(datasets: Sequence[Predictions], threshold: float | None) -> Misses:
    """Count over all the datasets together. With no threshold, the most probable class decides."""
    positive, flagged, patients = [], [], []
    for number, data in enumerate(datasets):
        code = data.positive_code
        positive.append(data.label == code)
        flagged.append(data.prediction == code if threshold is None else _read_scores(data) >= threshold)
        patients += [f"{number}/{patient}" for patient in _number_patients(data)]
    return count_misses(np.concatenate(positive), np.concatenate(flagged), patients)


def _refuse_too_few(cases: dict[str, int], target: Target, each: float | None, positive: str) -> None:
    """`each` is the confidence with which the target must hold in each part."""
    needed = count_positives_needed(target.sensitivity, each)
    few = [f"{name} has {count}" for name, count in cases.items() if count < needed]
    if not few:
        return
    sure = f" with confidence {target.confidence:g}" if target.confidence else ""
    where = " in each part" if len(cases) > 1 else ""
    message = (
        f"There are too few {positive} cases among the validation rows. A sensitivity of "
        f"{target.sensitivity:g}{sure} takes {needed}{where}, counting a patient once, and {listing(few)}. "
        "Give more data or a --split file with more validation rows, or lower --sensitivity."
    )
    if target.every_group:
        message += " --merge-skin-types makes the groups larger."
    if target.confidence:
        message += (
            " --unbounded (in Python, confidence=None) takes "
            f"{count_positives_needed(target.sensitivity, None)}, and gives a threshold that "
            "falls short about half the time."
        )
    raise FairDiscoError(message)


DEFAULT_CONFIDENCE = 0.95
_MARK = rb'"weights_digest"'


def choose_threshold(
    model: str | Path,
    data: Any,
    sensitivity: float,
    *,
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
    """Find the highest threshold that has this sensitivity on validation rows, and store it with the model.

    Too few cases are refused. The point that it replaces is kept, and `restore_threshold` goes back to it.

    Args:
        model: A model's folder or a run; with `out`, also a Hub id.
        data: A dataset, or a list of them, in each of which the sensitivity is met.
        confidence: Lower the threshold until the true sensitivity reaches the target with this confidence.
            None gives an unbounded threshold, which falls short about half the time.
        every_group: Meet the sensitivity in every group too.
        merge_skin_types: The groups are the bands 1-2, 3-4 and 5-6.
        positive: The class that is looked for; `malignant` unless given.
        out: A new folder for a copy of the model with its threshold. The model itself is then left as it is.
        precision: fp32 unless given, since `predict` applies the threshold to scores in fp32.
        data_options: As `load_dataset` takes them. On the model's own data, the defaults are its run's.
    """
    target = Target(sensitivity, confidence, every_group)
    compute = Compute(device, precision, batch_size)
    datasets = [ModelData(one, data_options) for one in (data if isinstance(data, list | tuple) else [data])]
    for dataset in datasets:
        refuse_without_validation(dataset.options.protocol)
    if not isinstance(model, str | Path):
        raise FairDiscoError(
            "A threshold is stored in a model's folder. Save the model, and give its folder."
        )
    checkpoint = load_checkpoint(model, label_map)
    folder = _choose_destination(checkpoint, out)
    rule = Rule(positive, threshold=0)  # Only to find the class that a threshold would be about.

    scored: list[Predictions] = []
    sources: list[tuple[DataInfo, str]] = []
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
        if merge_skin_types and info.scale == "fitzpatrick":
            rows = rows.assign(group=rows["group"].map(band_of, na_action="ignore"))
        log.info("Scoring %s validation images of %s.", f"{len(rows):,}", info.name)
        by_label = score_split(checkpoint, prepared, "validation", compute).probabilities
        probabilities = matching.merge(by_label, sigmoid=checkpoint.sigmoid)
        predictions = from_probabilities(
            rows, probabilities, matching.classes, attribute=info.attribute, scale=info.scale, positive=name
        )
        taken = sum(earlier.name == info.name for earlier, _ in sources)
        scored.append(replace(predictions, name=f"{info.name} ({taken + 1})" if taken else info.name))
        sources.append((info, digest_rows(rows["id"], rows["label"], rows["group"])))
    if not scored:
        raise FairDiscoError("There is no data to choose a threshold on. Give --data.")
    if len(sought) > 1:
        raise FairDiscoError(
            f"The datasets count different labels of the model as positive ({listing(sought.values())}). "
            "Give them the same classes with --class-map."
        )

    ((outputs, name),) = sought.items()
    threshold, findings = find_threshold(target, scored)
    point = OperatingPoint(
        format=2 if checkpoint.sigmoid else 1,
        weights_digest=checkpoint.info.weights_digest,
        positive=name,
        outputs=list(outputs),
        sigmoid=checkpoint.sigmoid,
        threshold=threshold,
        target_sensitivity=sensitivity,
        confidence=confidence,
        every_group=every_group,
        at_threshold=_count_misses(scored, threshold),
        most_probable=_count_misses(scored, None),
        chosen_on=[
            _describe_validation(info, digest, data, threshold)
            for (info, digest), data in zip(sources, scored, strict=True)
        ],
        notes=list(dict.fromkeys([*findings, *notes])),
    )
    for note in point.notes:
        log.warning("%s", note)
    if folder != checkpoint.folder:
        shutil.copytree(checkpoint.folder, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    store_point(checkpoint, folder, point, hashes)
    return point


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


def _describe_validation(info: DataInfo, digest: str, data: Predictions, threshold: float) -> ValidationSet:
    return ValidationSet(
        **info.model_dump(include={"name", "synthetic", "protocol", "fold", "split", "attribute", "scale"}),
        digest=digest,
        overall=_count_misses([data], threshold),
        groups={
            group: _count_misses([data.take(np.flatnonzero(data.group == code))], threshold)
            for code, group in enumerate(data.groups)
        },
    )


def _choose_destination(checkpoint: Checkpoint, out: str | Path | None) -> Path:
    if out is None:
        if checkpoint.info.hub_id:
            raise FairDiscoError(
                f"{checkpoint.info.hub_id} is on the Hub, where nothing can be stored from here. "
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
