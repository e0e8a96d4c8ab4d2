"""Choose a model's operating point on validation rows, and store it with the model."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.data.protocols import rows_digest
from fairdisco_hub.errors import FairDiscoError, listing
from fairdisco_hub.files import check_output
from fairdisco_hub.metrics.counts import decide
from fairdisco_hub.metrics.intervals import wilson
from fairdisco_hub.metrics.thresholds import lowest_kept, lowest_of_each, positives_needed, threshold_under
from fairdisco_hub.models.lineage import united_hashes
from fairdisco_hub.predictions.predictions import natural_order
from fairdisco_hub.records.audit import Estimate
from fairdisco_hub.records.operating_point import OPERATING_POINT, Detection, OperatingPoint, ValidationSet
from fairdisco_hub.scoring import labels
from fairdisco_hub.scoring.checkpoint import (
    Checkpoint,
    blaming_the_checkpoint,
    load_checkpoint,
    parse_address,
)
from fairdisco_hub.scoring.inference import Compute, score_split
from fairdisco_hub.scoring.labels import Rule
from fairdisco_hub.scoring.own_split import ModelData
from fairdisco_hub.scoring.stored_points import read_replaced_points, store_point
from fairdisco_hub.scoring.unseen import hash_split, leave_out_trained_validation, refuse_without_validation
from fairdisco_hub.tables import band_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredRows:
    name: str
    attribute: str
    rows: pd.DataFrame
    """score; positive, the truth; likeliest, whether that class is the most probable; group; patient."""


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


def find_threshold(target: Target, datasets: Sequence[ScoredRows], positive: str) -> tuple[float, list[str]]:
    """Find the highest threshold that meets the target in each dataset, or group too, with notes on it."""
    parts = dict(_split_positives(datasets, target.every_group))
    # Bonferroni's, so that all the bounds hold at once.
    each = target.confidence and 1 - (1 - target.confidence) / len(parts)
    patients = {
        name: lowest_of_each(cases["score"].to_numpy(), cases["patient"].to_numpy())
        for name, cases in parts.items()
    }
    _refuse_too_few({name: len(found) for name, found in patients.items()}, target, each, positive)
    kept = {name: lowest_kept(cases["score"], target.sensitivity) for name, cases in parts.items()}
    if each:
        for name, found in patients.items():
            kept[name] = min(kept[name], lowest_kept(found, target.sensitivity, each))
    decisive = min(kept, key=kept.__getitem__)
    scores = np.concatenate([data.rows["score"] for data in datasets])
    notes = [f"The threshold is set by {decisive}, which needs the lowest."] if len(parts) > 1 else []
    return threshold_under(kept[decisive], scores), notes


def _split_positives(datasets: Sequence[ScoredRows], every_group: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the positive rows of each set in which the target must be met."""
    for data in datasets:
        yield data.name, data.rows[data.rows["positive"]]
        for group, rows in data.rows.groupby("group") if every_group else ():
            within = f" of {data.name}" if len(datasets) > 1 else ""
            yield f"{data.attribute} {group}{within}", rows[rows["positive"]]


def _refuse_too_few(cases: dict[str, int], target: Target, each: float | None, positive: str) -> None:
    """`each` is the confidence with which the target must hold in each part."""
    needed = positives_needed(target.sensitivity, each)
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
            f"{positives_needed(target.sensitivity, None)}, and gives a threshold that "
            "falls short about half the time."
        )
    raise FairDiscoError(message)


def detection(positive: pd.Series, called: pd.Series) -> Detection:
    """From each row's truth, and whether the rule calls it positive."""
    positives, negatives = int(positive.sum()), int((~positive).sum())
    missed, false_alarms = int((positive & ~called).sum()), int((~positive & called).sum())
    return Detection(
        positives=positives,
        missed=missed,
        negatives=negatives,
        false_alarms=false_alarms,
        sensitivity=_rate(positives - missed, positives, "no row is positive"),
        specificity=_rate(negatives - false_alarms, negatives, "no row is negative"),
    )


def _rate(hits: int, trials: int, why_none: str) -> Estimate:
    if not trials:
        return Estimate(reason=why_none)
    low, high = wilson(np.array(hits / trials), np.array(trials))
    return Estimate(value=hits / trials, low=float(low), high=float(high))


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
    compute = Compute.checked(device, precision, batch_size)
    datasets = [ModelData(one, data_options) for one in (data if isinstance(data, list | tuple) else [data])]
    for dataset in datasets:
        refuse_without_validation(dataset.options.protocol)
    if not isinstance(model, str | Path):
        raise FairDiscoError(
            "A threshold is stored in a model's folder. Save the model, and give its folder."
        )
    with blaming_the_checkpoint():
        address = parse_address(model)
        checkpoint = load_checkpoint(address)
    folder = _choose_destination(checkpoint, out)
    rule = Rule(positive, threshold=0)  # Only to find the class that a threshold would be about.

    def match(prepared: Prepared) -> tuple[Prepared, labels.Matching]:
        names = {**address.label_map, **(label_map or {})}
        return labels.match_data(checkpoint.classifier.classes, prepared, names, rule.fits)

    scored: list[tuple[Prepared, ScoredRows]] = []
    sought: dict[tuple[int, ...], str] = {}
    notes: list[str] = []
    hashes = None
    for dataset in datasets:
        as_read, own = dataset.prepare_for(checkpoint, lambda prepared: match(prepared)[0])
        prepared, matching = match(as_read)
        dataset.say_new_notes(prepared)
        prepared, doubts = leave_out_trained_validation(checkpoint, prepared, own)
        hashes = united_hashes(hashes, hash_split(prepared, "validation"))
        name = str(rule.positive_in(matching))
        sought.setdefault(tuple(matching.outputs_of(name)), name)
        notes += filter(None, [labels.describe_unused(matching), *doubts])
        if sentence := labels.describe_map(matching):
            log.info("%s: %s", prepared.info.name, sentence)
        with blaming_the_checkpoint():
            rows = _score(checkpoint, prepared, matching, name, compute)
        if merge_skin_types and prepared.info.scale == "fitzpatrick":
            rows["group"] = rows["group"].map(band_of, na_action="ignore")
        taken = sum(earlier.info.name == prepared.info.name for earlier, _ in scored)
        title = f"{prepared.info.name} ({taken + 1})" if taken else prepared.info.name
        scored.append((prepared, ScoredRows(title, prepared.attribute, rows)))
    if not scored:
        raise FairDiscoError("There is no data to choose a threshold on. Give --data.")
    if len(sought) > 1:
        raise FairDiscoError(
            f"The datasets count different labels of the model as positive ({listing(sought.values())}). "
            "Give them the same classes with --class-map."
        )

    ((outputs, name),) = sought.items()
    threshold, findings = find_threshold(target, [rows for _, rows in scored], name)
    pooled = pd.concat([rows.rows for _, rows in scored], ignore_index=True)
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
        at_threshold=detection(pooled["positive"], pooled["score"] >= threshold),
        most_probable=detection(pooled["positive"], pooled["likeliest"]),
        chosen_on=[_describe_validation(prepared, rows.rows, threshold) for prepared, rows in scored],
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
    with blaming_the_checkpoint():
        checkpoint = load_checkpoint(parse_address(model))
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


def _score(
    checkpoint: Checkpoint, prepared: Prepared, matching: labels.Matching, positive: str, compute: Compute
) -> pd.DataFrame:
    rows = prepared.rows[prepared.rows["split"] == "validation"]
    log.info("Scoring %s validation images of %s.", f"{len(rows):,}", prepared.info.name)
    by_label = score_split(checkpoint, prepared, "validation", compute)
    probabilities = matching.merge(by_label, sigmoid=checkpoint.sigmoid)
    code = matching.classes.index(positive)
    alone = "row " + rows["id"]
    linked = rows.get("patient", alone)
    return rows[["id", "label", "group"]].assign(
        score=probabilities[:, code],
        positive=rows["label"] == positive,
        likeliest=decide(probabilities) == code,
        patient=linked.where(linked != "", alone),
    )


def _describe_validation(prepared: Prepared, rows: pd.DataFrame, threshold: float) -> ValidationSet:
    called, groups = rows["score"] >= threshold, rows["group"]
    return ValidationSet(
        **prepared.info.model_dump(
            include={"name", "synthetic", "protocol", "fold", "split", "attribute", "scale"}
        ),
        digest=rows_digest(rows["id"], rows["label"], groups),
        overall=detection(rows["positive"], called),
        groups={
            group: detection(rows["positive"][groups == group], called[groups == group])
            for group in natural_order(groups.dropna().unique())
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
