"""The one inference loop: any model's probabilities for some rows of a dataset."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from fairdisco_hub.background import in_batches
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.changes import CHANGES
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.models.answering.predictor import LogitsAndZ, Predictor, encode_groups, to_probabilities
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.features import cache_features, cut_before_classifier, feed_batches
from fairdisco_hub.models.network import evaluating, to_group_input
from fairdisco_hub.models.precision import autocast, choose_device, memory_format
from fairdisco_hub.scoring.checkpoint import Checkpoint, blaming_the_checkpoint
from fairdisco_hub.scoring.foreign.function import FunctionClassifier
from fairdisco_hub.tables.diagnoses import MELANOMA


class Compute:
    """This says where and how to score, and refuses a mistake before any work."""

    def __init__(self, device: str | None, precision: str, batch_size: int) -> None:
        self.device, self.precision, self.batch_size = choose_device(device), precision, batch_size
        self.device_asked = device  # ONNX Runtime may have other devices than torch.
        autocast(self.device, precision)
        if batch_size < 1:
            raise FairDiscoError("The batch size must be at least 1.")


class Scored(NamedTuple):
    """Probabilities in float64, where sure rows do not tie."""

    probabilities: np.ndarray
    """[rows, the model's labels]. NaN where a row has no answer, and nothing behind it."""
    melanoma: np.ndarray | None = None
    """[rows], if that is one of its kinds."""
    unanswered: np.ndarray | None = None
    """[rows], if the model can decline to answer."""

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored._make(None if part is None else part[rows] for part in self)


class _Steps(NamedTuple):
    """What the loop does with each batch of positions."""

    read: Callable[[np.ndarray], Any]
    answer: Callable[[np.ndarray, Any], Scored]


class _Photographs:
    """A dataset's photographs, as they are or after one of `CHANGES`. Changed pixels are never stored."""

    def __init__(self, prepared: Prepared, change: str | None) -> None:
        self._prepared, self._change = prepared, CHANGES[change] if change else None
        self._suffix = f" ({change})" if change else ""
        self.contents: list[str] = prepared.rows["content"].tolist()
        if self._change:
            named = (f"{content} {self._change.description}".encode() for content in self.contents)
            self.contents = [hashlib.sha256(name).hexdigest() for name in named]
        self._paths = dict(zip(self.contents, prepared.paths, strict=True))

    def open(self, content: str) -> Image.Image:
        image = decode(self._paths[content])
        return self._change.apply(image) if self._change else image

    def read(self, contents: Sequence[str]) -> np.ndarray:
        """Read uint8 [n, H, W, 3], as the model frames them."""
        cache = self._prepared.cache
        if self._change and cache.scaler:
            return np.stack([cache.scaler(self.open(content)) for content in contents])
        return cache.read(contents)

    def open_rows(self, positions: np.ndarray) -> list[Image.Image]:
        return [self.open(self.contents[position]) for position in positions]

    def name_rows(self, positions: np.ndarray) -> list[str]:
        return [f"{name}{self._suffix}" for name in self._prepared.rows["id"].iloc[positions]]

    def read_rows(self, positions: np.ndarray) -> np.ndarray:
        return self.read([self.contents[position] for position in positions])


def score_split(checkpoint: Checkpoint, prepared: Prepared, split: str, compute: Compute) -> Scored:
    return score_rows(checkpoint, prepared, np.flatnonzero(prepared.rows["split"] == split), compute)


@blaming_the_checkpoint()
def score_rows(
    checkpoint: Checkpoint,
    prepared: Prepared,
    positions: np.ndarray,
    compute: Compute,
    change: str | None = None,
) -> Scored:
    """Score the rows at `positions`, after the one of `CHANGES` that `change` names."""
    model, photographs = checkpoint.classifier, _Photographs(prepared, change)
    if checkpoint.net is not None:
        checkpoint.net.to(compute.device, memory_format=memory_format(compute.device))  # type: ignore[call-overload]
    if isinstance(model, Predictor):
        steps = _plan_for_ours(checkpoint, model, prepared, photographs, positions, compute)
    elif isinstance(model, FunctionClassifier):
        steps = _plan_for_function(model, photographs)
    else:
        steps = _Steps(
            photographs.read_rows, lambda _, pixels: Scored(model.probabilities(pixels, compute.precision))
        )
    title, answers = ", ".join(filter(None, (checkpoint.name, change))), []
    for batch, inputs in feed_batches(title, positions, compute.batch_size, steps.read):
        answers.append(steps.answer(batch, inputs))
        if not (isinstance(model, FunctionClassifier) or np.isfinite(answers[-1].probabilities).all()):
            raise FairDiscoError("Its outputs are not finite. Check its weights, or use --precision fp32.")
    return Scored._make(
        None if part[0] is None else np.concatenate(part) for part in zip(*answers, strict=True)
    )


@blaming_the_checkpoint()
def learn_classes(model: FunctionClassifier, prepared: Prepared, compute: Compute) -> None:
    """Ask about the first test rows until there is an answer, so that wrong classes are refused early."""
    photographs, tested = _Photographs(prepared, None), np.flatnonzero(prepared.rows["split"] == "test")
    for batch in in_batches(tested, compute.batch_size):
        model.preview(photographs.name_rows(batch), photographs.open_rows(batch))
        if model.classes:
            return
    raise FairDiscoError(
        f"It gave no answer for any of the {len(tested):,} test images. Check what it returns."
    )


def _plan_for_function(model: FunctionClassifier, photographs: _Photographs) -> _Steps:
    def answer(batch: np.ndarray, images: list[Image.Image]) -> Scored:
        probabilities = model.probabilities(photographs.name_rows(batch), images)
        return Scored(probabilities, unanswered=np.isnan(probabilities[:, 0]))

    return _Steps(photographs.open_rows, answer)


def _plan_for_ours(
    checkpoint: Checkpoint,
    model: Predictor,
    prepared: Prepared,
    photographs: _Photographs,
    positions: np.ndarray,
    compute: Compute,
) -> _Steps:
    groups, familiarity = prepared.rows["group"].to_numpy(), model._probe_familiarity()
    if checkpoint.info.needs_group:
        _check_scale(checkpoint, prepared)
    features = None
    if isinstance(model, FairDisCo) and checkpoint.frozen:
        cut = cut_before_classifier(model)
        features = cache_features(model, photographs, photographs.contents, positions, cut, compute.precision)

    def answer(batch: np.ndarray, inputs: np.ndarray) -> Scored:
        codes = encode_groups(model, list(groups[batch]), len(batch))
        if features and isinstance(model, FairDisCo):
            outputs = _classify_features(model, inputs, codes)
        else:
            outputs = model._outputs(inputs, codes, "auto" if checkpoint.net is None else compute.precision)
        kinds = [] if outputs.kinds is None else list(to_probabilities(outputs.kinds).T)
        return Scored(
            outputs.probabilities,
            dict(zip(model.kinds, kinds, strict=True)).get(MELANOMA),
            familiarity.is_unfamiliar(outputs.z) if familiarity else None,
        )

    return _Steps(features.read if features else photographs.read_rows, answer)


def _classify_features(model: FairDisCo, rows: np.ndarray, codes: np.ndarray | None) -> LogitsAndZ:
    """The head runs in fp32 at any precision, as it does in training."""
    head, pooled = model.get_classifier(), torch.from_numpy(rows).to(model.device)
    with evaluating(model):
        z = model.represent(pooled, to_group_input(model, codes))
        checked = model.heads.standardiser(pooled) if model.spec.standardise else z
        outputs = [head(z), checked, *([head.classify_kinds(z)] if model.kinds else [])]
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
