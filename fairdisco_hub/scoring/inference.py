"""A checkpoint's probabilities for some rows of a dataset."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models.answering.predictor import LogitsAndZ, encode_groups, to_probabilities
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.features import cache_features, cut_before_classifier, feed_batches
from fairdisco_hub.models.network import evaluating, to_group_input
from fairdisco_hub.models.precision import autocast, choose_device, memory_format
from fairdisco_hub.scoring.checkpoint import Checkpoint, blaming_the_checkpoint
from fairdisco_hub.tables.diagnoses import MELANOMA


class Compute:
    """This says where and how to score, and refuses a mistake before any work."""

    def __init__(self, device: str | None, precision: str, batch_size: int) -> None:
        self.device, self.precision, self.batch_size = choose_device(device), precision, batch_size
        autocast(self.device, precision)
        if batch_size < 1:
            raise FairDiscoError("The batch size must be at least 1.")


class Scored(NamedTuple):
    """Probabilities in float64, where sure rows do not tie."""

    probabilities: np.ndarray
    """[rows, the model's labels]"""
    kinds: np.ndarray | None = None
    """[rows, the model's kinds], if it has any."""
    melanoma: np.ndarray | None = None
    """[rows], if that is one of its kinds."""


@blaming_the_checkpoint()
def score_split(checkpoint: Checkpoint, prepared: Prepared, split: str, compute: Compute) -> Scored:
    model, precision = checkpoint.classifier, compute.precision
    checkpoint.net.to(compute.device, memory_format=memory_format(compute.device))  # type: ignore[call-overload]
    positions = np.flatnonzero(prepared.rows["split"] == split)
    groups = prepared.rows["group"].to_numpy()
    if checkpoint.info.needs_group:
        _check_scale(checkpoint, prepared)
    features = None
    if isinstance(model, FairDisCo) and checkpoint.frozen:
        contents, cut = prepared.rows["content"].tolist(), cut_before_classifier(model)
        features = cache_features(model, prepared.cache, contents, positions, cut, precision)
    read, scored, kinds = features.read if features else prepared.read, [], []
    for batch, inputs in feed_batches(checkpoint.name, positions, compute.batch_size, read):
        if not isinstance(model, FairDisCo):
            logits = model.logits(inputs, precision)
            scored.append(expit(logits.astype(float)) if model.sigmoid else to_probabilities(logits))
            continue
        codes = encode_groups(model, list(groups[batch]), len(batch))
        outputs = (
            _classify_features(model, inputs, codes) if features else model._outputs(inputs, codes, precision)
        )
        scored.append(outputs.probabilities)
        kinds += [] if outputs.kinds is None else [to_probabilities(outputs.kinds)]
    probabilities = np.concatenate(scored)
    if not np.isfinite(probabilities).all():
        raise FairDiscoError("Its outputs are not finite. Check its weights, or use --precision fp32.")
    if not (kinds and isinstance(model, FairDisCo)):
        return Scored(probabilities)
    by_kind = np.concatenate(kinds)
    return Scored(probabilities, by_kind, dict(zip(model.kinds, by_kind.T, strict=True)).get(MELANOMA))


def _classify_features(model: FairDisCo, rows: np.ndarray, codes: np.ndarray | None) -> LogitsAndZ:
    """The head runs in fp32 at any precision, as it does in training."""
    head = model.get_classifier()
    with evaluating(model):
        z = model.represent(torch.from_numpy(rows).to(model.device), to_group_input(model, codes))
        outputs = [head(z), z, *([head.classify_kinds(z)] if model.kinds else [])]
    return LogitsAndZ(*(output.float().cpu().numpy() for output in outputs))


def _check_scale(checkpoint: Checkpoint, prepared: Prepared) -> None:
    """Tone 3 of one scale is not type 3 of another, though the model would take it for that."""
    trained = checkpoint.record.data if checkpoint.record else None
    scales = {trained.scale if trained else "fitzpatrick", prepared.info.scale}
    if prepared.groups and len(scales) > 1 and scales - {"fitzpatrick", "categories"}:
        raise FairDiscoError(
            f"It takes each image's group as an input, and the data's {prepared.info.attribute} is on "
            "another scale than the one it was trained with. Choose another --group-column, or another model."
        )
