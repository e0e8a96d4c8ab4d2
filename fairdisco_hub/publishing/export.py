"""A model as one ONNX file, checked against torch before it takes its name."""

import copy
import logging
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fairdisco_hub import limits
from fairdisco_hub.background import in_batches
from fairdisco_hub.errors import FairDiscoError, cause_of, is_out_of_memory, listing, require_extra, unknown
from fairdisco_hub.files import check_output, whole_file
from fairdisco_hub.models import storage
from fairdisco_hub.models.answering.onnx_model import OnnxModel
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.features import skipping_unread_patches
from fairdisco_hub.models.network import count_inference_parameters
from fairdisco_hub.publishing.changed_verdicts import (
    ChangedVerdicts,
    count_changed_verdicts,
    prepare_datasets,
    refuse_too_many,
)
from fairdisco_hub.records import exported as form
from fairdisco_hub.records.licences import UNKNOWN_LICENCE
from fairdisco_hub.scoring.own_split import ModelData

log = logging.getLogger(__name__)

TOLERANCES = {"fp32": 1e-3, "fp16": 0.05, "int8": 0.25}
"""On a probability, and on a logit as a share of the largest. The wider ones only catch a broken file."""
_OPSET = 18
_CHECKED_BATCHES = (1, 3)


@dataclass(frozen=True)
class ExportResult:
    """The file, and how its answers differed from torch's."""

    path: Path
    difference: float
    """The most by which a probability differed, on a few test pictures."""
    precision: str = "fp32"
    verdicts: list[ChangedVerdicts] = field(default_factory=list)
    """For each band of each dataset that was given."""


class _Graph(nn.Module):
    def __init__(self, model: FairDisCo) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor, groups: Tensor | None = None) -> tuple[Tensor, ...]:
        with skipping_unread_patches(self.model.net):
            return tuple(self.model.compute_outputs(pixels, groups))


def export_model(
    model: FairDisCo | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    precision: str = "fp32",
    data: Any = None,
    revision: str | None = None,
    **data_options: Any,
) -> ExportResult:
    """Write a model as one ONNX file: normalised pixels in, logits first out, for any batch size.

    The file's metadata holds the classes, the preprocessing, the threshold and the licence. Nothing is
    written unless ONNX Runtime gives torch's answers. It needs the extra `onnx`.

    Args:
        model: A loaded model, `fairdisco-skin`, a folder, a run or a Hub id.
        out: The file, whose name ends in `.onnx`. Only an earlier export is replaced.
        precision: `fp32`; `fp16`, which is half the size and for a GPU; or `int8`, which is a quarter of the
            size, and faster on a CPU for a transformer.
        data: A dataset, or a list of them. The verdicts that the file changes are counted on its validation
            photographs, and nothing is written if they are over 5% of any band's.
        revision: A commit, branch or tag on the Hub.
        data_options: As `load_dataset` takes them. On the model's own data, the defaults are its run's.
    """
    if precision not in TOLERANCES:
        raise unknown("precision", precision, TOLERANCES)
    given = [] if data is None else data if isinstance(data, list | tuple) else [data]
    if data_options and not given:
        raise FairDiscoError(f"There is no data to apply {listing(data_options)} to. Give --data too.")
    datasets = [ModelData(one, data_options) for one in given]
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
    if 4 * count_inference_parameters(network) > limits.ONNX_BYTES:
        raise FairDiscoError(
            f"Its weights are over {limits.ONNX_BYTES // limits.GIBIBYTE} GiB in fp32, which is the most "
            "that one ONNX file holds. Export a smaller model."
        )
    network.to("cpu", torch.float32).eval()
    metadata = _describe_export(network)
    prepared = []
    if datasets:
        saved = network if isinstance(model, FairDisCo) else storage.locate(source, revision)[0]
        prepared = prepare_datasets(saved, datasets)
    graph = _trace(network)
    with whole_file(path) as scratch:
        exported = _write_graph(graph, metadata, scratch)
        differences = _measure_differences(network, exported)
        _check_differences(differences, "fp32")
        if precision != "fp32":
            metadata = metadata.model_copy(update={"precision": precision})
            for smaller in _shrink(graph, exported, precision):
                exported = _write_graph(smaller, metadata, scratch)
                differences = _measure_differences(network, exported)
                if differences.max() <= TOLERANCES[precision]:
                    break
            _check_differences(differences, precision)
        verdicts = [count for one in prepared for count in count_changed_verdicts(network, exported, one)]
        refuse_too_many(verdicts, precision)
    if precision != "fp32" and not verdicts:
        log.warning("Rounding to %s may change verdicts. Give --data to count them by skin type.", precision)
    return ExportResult(path, float(differences[0]), precision, verdicts)


def _write_graph(graph: Any, metadata: form.OnnxMetadata, path: Path) -> OnnxModel:
    graph.producer_name, graph.producer_version = form.PRODUCER, version(form.PRODUCER)
    graph.doc_string = "A skin-lesion classifier. It is research software, and no medical device."
    del graph.metadata_props[:]
    for key, value in metadata.to_properties().items():
        graph.metadata_props.add(key=key, value=value)
    path.write_bytes(graph.SerializeToString())
    return OnnxModel(path, device="cpu")


def _shrink(graph: Any, exported: OnnxModel, precision: str) -> Iterator[Any]:
    """Yield the graph in fewer bits, each time closer to the original and slower than the last."""
    from fairdisco_hub.publishing import shrinking  # It needs the extra `onnx`.

    log.info("Converting it to %s.", precision)
    if precision == "fp16":
        yield shrinking.convert_to_fp16(graph)
        return
    squares, codes = _draw_test_pictures(exported, 2)
    samples = [exported._make_inputs(squares, codes, rows) for rows in in_batches(np.arange(len(squares)), 1)]
    for limit in shrinking.ROUNDING_LIMITS:
        yield shrinking.convert_to_int8(graph, samples, limit)


def _describe_export(model: FairDisCo) -> form.OnnxMetadata:
    spec, point = model.spec, model.operating_point
    if spec.model_args.get("in_chans", 3) != 3:
        raise FairDiscoError("Only a model of RGB pictures can be exported, and this one has other channels.")
    model._probe_familiarity()  # Or the file would try its check each time that it is opened.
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
        datasets=[data.name for data in model.lineage.data],
        groups=model.group_names if model.needs_group else [],
        weights_digest=model.weights_digest(),
        familiarity=model.familiarity,
    )


def _trace(model: FairDisCo) -> Any:
    size = model.spec.image_size
    # Two rows, since the tracer takes a batch of one for a constant.
    inputs = {form.PIXELS: torch.zeros(2, 3, size, size)}
    inputs |= {form.GROUPS: torch.zeros(2, dtype=torch.long)} if model.needs_group else {}
    chatter = logging.getLogger("torch.onnx")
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
                dynamic_shapes=[{0: "batch"} for _ in inputs],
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


def _draw_test_pictures(model: OnnxModel, count: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Draw blotches of colour, with groups for a model that takes them."""
    blotches = np.random.default_rng(count).integers(0, 256, (count, 6, 6, 3), dtype=np.uint8)
    squares = np.stack([np.asarray(Image.fromarray(one).resize(model.framing.shape[:2])) for one in blotches])
    return squares, np.arange(count) % len(model.group_names) if model.needs_group else None


def _measure_differences(model: FairDisCo, exported: OnnxModel) -> np.ndarray:
    """Give the most by which a probability differs, and a logit as a share of the largest."""
    differences = []
    for count in _CHECKED_BATCHES:
        squares, codes = _draw_test_pictures(exported, count)
        ours = model._outputs(squares, codes, "fp32")
        theirs = exported._run_pass(squares, codes, np.arange(count))
        # A sure model has the same probabilities whatever is wrong, so the logits are compared too.
        in_logits = np.abs(ours.logits - theirs.logits).max() / max(np.abs(ours.logits).max(), 1)
        differences.append([np.abs(ours.probabilities - theirs.probabilities).max(), in_logits])
    return np.max(differences, axis=0)


def _check_differences(differences: np.ndarray, precision: str) -> None:
    if not differences.max() <= TOLERANCES[precision]:
        remedy = "Upgrade torch, onnxscript and onnxruntime, or use another backbone."
        raise FairDiscoError(
            f"In ONNX Runtime the {precision} file differs from torch by "
            f"{differences.max():.2g}, so nothing was written. "
            + (remedy if precision == "fp32" else "Give a --precision with more bits.")
        )
