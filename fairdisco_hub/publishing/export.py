"""A model as one ONNX file, checked against torch before it takes its name."""

import copy
import logging
import os
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fairdisco_hub import limits
from fairdisco_hub.errors import FairDiscoError, cause_of, is_out_of_memory, require_extra
from fairdisco_hub.files import check_output, whole_file
from fairdisco_hub.models import storage
from fairdisco_hub.models.answering.onnx_model import OnnxModel
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.network import count_inference_parameters
from fairdisco_hub.records import exported as form
from fairdisco_hub.records.licences import UNKNOWN_LICENCE

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
"""On a probability, and on a logit as a share of the largest."""
_OPSET = 18
_CHECKED_BATCHES = (1, 3)


@dataclass(frozen=True)
class ExportResult:
    """The file, and the most by which a probability from it differed from torch's."""

    path: Path
    difference: float


class _Graph(nn.Module):
    def __init__(self, model: FairDisCo) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor, groups: Tensor | None = None) -> tuple[Tensor, ...]:
        return tuple(self.model.compute_outputs(pixels, groups))


def export_model(
    model: FairDisCo | str | os.PathLike[str], out: str | os.PathLike[str], *, revision: str | None = None
) -> ExportResult:
    """Write a model as one ONNX file: normalised pixels in, logits first out, for any batch size.

    The file's metadata holds the classes, the preprocessing, the threshold and the licence. Nothing is
    written unless ONNX Runtime gives torch's answers. It needs the extra `onnx`.

    Args:
        model: A loaded model, a folder, a run or a Hub id.
        out: The file, whose name ends in `.onnx`. Only an earlier export is replaced.
        revision: A commit, branch or tag on the Hub.
    """
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx":
        raise FairDiscoError(f"{path} does not end in .onnx, by which `predict` knows it. Change --out.")
    check_output(path, form.EXPORT_MARK)
    if isinstance(model, FairDisCo):
        network = copy.deepcopy(model)
    else:
        source = model if isinstance(model, str) else Path(model)
        network = FairDisCo.from_pretrained(source, revision=revision)
    metadata = _describe_export(network)
    if 4 * count_inference_parameters(network) > limits.ONNX_BYTES:
        raise FairDiscoError(
            f"Its weights are over {limits.ONNX_BYTES // limits.GIBIBYTE} GiB in fp32, which is the most "
            "that one ONNX file holds. Export a smaller model."
        )
    network.to("cpu", torch.float32).eval()
    graph = _trace(network)
    graph.producer_name, graph.producer_version = form.PRODUCER, version(form.PRODUCER)
    graph.doc_string = "A skin-lesion classifier. It is research software, and no medical device."
    for key, value in metadata.to_properties().items():
        graph.metadata_props.add(key=key, value=value)
    with whole_file(path) as scratch:
        scratch.write_bytes(graph.SerializeToString())
        difference = _check_difference(network, OnnxModel(scratch))
    return ExportResult(path, difference)


def _describe_export(model: FairDisCo) -> form.OnnxMetadata:
    spec, point = model.spec, model.operating_point
    if spec.model_args.get("in_chans", 3) != 3:
        raise FairDiscoError("Only a model of RGB pictures can be exported, and this one has other channels.")
    terms = storage.describe_model(model).terms
    return form.OnnxMetadata(
        classes=model.classes,
        kinds=model.kinds,
        preprocessing=form.Preprocessing.model_validate(
            spec.model_dump(include={"whole_frame", "mean", "std"})
            | {"resize": model.framing.side, "crop": spec.image_size}
        ),
        threshold=point.threshold if point else None,
        operating_point=point,
        licence=terms.kept or " AND ".join(terms.binding) or UNKNOWN_LICENCE,
        trained_on=[". ".join(filter(None, (data.name, data.credit))) for data in model.lineage.data],
        groups=model.group_names if model.needs_group else [],
        weights_digest=model.weights_digest(),
        familiarity=model.familiarity,
    )


def _trace(model: FairDisCo) -> Any:
    size = model.spec.image_size
    # Two rows, since the tracer takes a batch of one for a constant.
    inputs = {form.PIXELS: torch.zeros(2, 3, size, size)}
    inputs |= {form.GROUPS: torch.zeros(2, dtype=torch.long)} if model.needs_group else {}
    batch, chatter = torch.export.Dim("batch"), logging.getLogger("torch.onnx")
    level = chatter.level
    log.info("Tracing the model.")
    try:
        chatter.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about the exporter's own insides.
            program: Any = torch.onnx.export(
                _Graph(model).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=[form.LOGITS, form.REPRESENTATION, *([form.KINDS] if model.kinds else [])],
                dynamic_shapes=[{0: batch} for _ in inputs],
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # Tracing runs the backbone's code, which may raise anything.
        if is_out_of_memory(error):
            raise
        raise FairDiscoError(
            f"torch cannot export {model.spec.backbone} ({cause_of(error.__cause__ or error)}). "
            "Upgrade torch and onnxscript, or use another backbone."
        ) from error
    finally:
        chatter.setLevel(level)
    graph = program.model_proto
    # The exporter notes where each step came from, with this computer's paths.
    for part in (graph.graph, *graph.graph.node, *(node for one in graph.functions for node in one.node)):
        del part.metadata_props[:]
    return graph


def _check_difference(model: FairDisCo, exported: OnnxModel) -> float:
    random, side, largest = np.random.default_rng(0), model.framing.side, 0.0
    for count in _CHECKED_BATCHES:
        blotches = random.integers(0, 256, (count, 6, 6, 3), dtype=np.uint8)
        squares = np.stack([np.asarray(Image.fromarray(one).resize((side, side))) for one in blotches])
        codes = np.arange(count) % len(model.group_names) if model.needs_group else None
        ours, theirs = (one._outputs(squares, codes, "fp32") for one in (model, exported))
        difference = float(np.abs(ours.probabilities - theirs.probabilities).max())
        # A sure model has the same probabilities whatever is wrong, so the logits are compared too.
        in_logits = float(np.abs(ours.logits - theirs.logits).max() / max(np.abs(ours.logits).max(), 1))
        if not (difference <= TOLERANCE and in_logits <= TOLERANCE):
            raise FairDiscoError(
                f"In ONNX Runtime the exported model differs from torch by {max(difference, in_logits):.2g}, "
                "so nothing was written. Upgrade torch, onnxscript and onnxruntime, or use another backbone."
            )
        largest = max(largest, difference)
    return largest
