"""Someone else's ONNX classifier, with its classes and preprocessing from flags or the files beside it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from fairdisco_hub import limits
from fairdisco_hub.background import in_batches
from fairdisco_hub.errors import FairDiscoError, cause_of, listing, require_extra
from fairdisco_hub.models.answering.predictor import to_probabilities
from fairdisco_hub.models.guards import CONFIG, PREPROCESSOR, read_config
from fairdisco_hub.models.network import name_probabilities
from fairdisco_hub.predictions.score_columns import sums_to_one
from fairdisco_hub.scoring.foreign.onnx_inputs import OnnxOptions, gather_instructions
from fairdisco_hub.scoring.foreign.stock import (
    asks_for_sigmoid,
)

_INPUT_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
_PASS_VALUES_ON = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "QuantizeLinear", "DequantizeLinear")
_OR_A_FUNCTION = "Wrap it in a function, and give that to `run_benchmark`."


def read_graph(path: Path) -> Any:
    """Read the file, without any weights that lie beside it."""
    require_extra("onnx", "onnx", "onnxruntime")
    import onnx

    limits.check_size(path, limits.ONNX_BYTES, "ONNX file")
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # Protobuf's own kinds.
        raise FairDiscoError(
            f"{path} is damaged, or is not ONNX ({cause_of(error)}). Copy it again."
        ) from error


def count_parameters(model: Any) -> int:
    return sum(math.prod(tensor.dims) for tensor in model.graph.initializer)


def join_weights(model: Any, path: Path) -> bytes:
    """Serialise the model with the weights that it keeps in other files, as torch's exporter has it do."""
    from onnx import external_data_helper, helper

    size = sum(
        math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in model.graph.initializer
    )
    if size > limits.ONNX_BYTES:
        raise FairDiscoError(
            f"Its weights are over the limit of {limits.ONNX_BYTES // limits.GIBIBYTE} GiB. {_OR_A_FUNCTION}"
        )
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))  # Only from that folder.
    except Exception as error:
        raise FairDiscoError(
            f"Its weights are in another file, which cannot be read ({cause_of(error)}). Copy that beside it."
        ) from error
    return bytes(model.SerializeToString())


class OnnxClassifier:
    """It runs on the CPU. `notes` say what was read from the file, since a wrong guess gives no error."""

    def __init__(self, path: Path, model: Any, contents: bytes, options: OnnxOptions) -> None:
        self._session = _start_session(contents)
        self._input, *others = self._session.get_inputs()
        self._type = _INPUT_TYPES.get(self._input.type.removeprefix("tensor(").removesuffix(")"))
        shape = [side if isinstance(side, int) and side > 0 else None for side in self._input.shape]
        self._channels_last = len(shape) == 4 and shape[3] == 3
        if others or not self._type or len(shape) != 4 or not (self._channels_last or shape[1] in (3, None)):
            inputs = listing(f"{one.name} {one.shape}" for one in self._session.get_inputs())
            raise FairDiscoError(f"It takes {inputs}, and not one batch of RGB images. {_OR_A_FUNCTION}")
        self._batch, sides = shape[0], shape[1:3] if self._channels_last else shape[2:]
        outputs = [one.name for one in self._session.get_outputs()]
        self._output = "logits" if "logits" in outputs else outputs[0]

        config = read_config(folder) if (folder := _find_folder_of(CONFIG, path)) else {}
        labels, folder = _list_labels(options, config), _find_folder_of(PREPROCESSOR, path)
        instructions = gather_instructions(options, folder, sides, takes_bytes=self._type is np.uint8)
        lacking = [] if labels else [f"its classes (--onnx-classes, or id2label in a {CONFIG} beside it)"]
        if lacking := [*lacking, *instructions.list_lacking()]:
            raise FairDiscoError(f"It does not say {', nor '.join(lacking)}. Give what it was trained with.")
        self._preprocessing, how = instructions.follow()
        self.framing = self._preprocessing.framing
        if any(side not in (None, framed) for side, framed in zip(sides, self.framing.shape, strict=False)):
            raise FairDiscoError(
                f"It takes images of {sides[0]} by {sides[1]}, and its preprocessing gives "
                f"{self.framing.shape[0]} by {self.framing.shape[1]}. Mend that."
            )

        trial = self._run(np.random.default_rng(0).integers(0, 256, (2, *self.framing.shape), dtype=np.uint8))
        width = trial.shape[1]
        if len(labels) not in ((1, 2) if width == 1 else (width,)):
            raise FairDiscoError(
                f"Its output {self._output!r} has {width:,} values, and its classes are {listing(labels)}. "
                "Name one for each, in order."
            )
        self.classes = name_probabilities(labels)
        ends_in_sigmoid = _find_last_operation(model.graph, self._output) == "Sigmoid"
        sums = width > 1 and bool(trial.min() >= 0 and sums_to_one(trial).all())
        self._gives_probabilities = ends_in_sigmoid or sums
        self.sigmoid = asks_for_sigmoid(config, width) or (ends_in_sigmoid and width > 1)
        kind = "probabilities" if self._gives_probabilities else "logits"
        named = listing(labels[-1:] if width == 1 else labels, 30)
        self.notes = [f"{how} Its output {self._output!r} is read as {kind}, for {named}."]

    def describe(self) -> list[object]:
        """Give all that decides the probabilities beside the weights."""
        scaling = self._preprocessing
        return [self.classes, self.sigmoid, self.framing.key, scaling.black.tolist(), scaling.white.tolist()]

    def probabilities(self, squares: np.ndarray, precision: str) -> np.ndarray:
        """Turn uint8 (B, H, W, 3) into (B, classes). The file has its own precision."""
        outputs = self._run(squares)
        if not self._gives_probabilities:
            return expit(outputs) if self.sigmoid else to_probabilities(outputs)
        if outputs.min() < 0 or outputs.max() > 1.001:
            raise FairDiscoError(
                f"Its outputs are neither logits nor probabilities throughout. {_OR_A_FUNCTION}"
            )
        return (np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs).clip(0, 1)

    def _run(self, squares: np.ndarray) -> np.ndarray:
        pixels = (
            squares if self._type is np.uint8 else self._preprocessing.scale(torch.tensor(squares)).numpy()
        )
        pixels = pixels if self._channels_last else pixels.transpose(0, 3, 1, 2)
        size, passes = self._batch or len(squares), []
        for rows in in_batches(np.arange(len(squares)), size):
            filled = np.ascontiguousarray(pixels[np.resize(rows, size)], self._type)
            try:
                (outputs,) = self._session.run([self._output], {self._input.name: filled})
            except Exception as error:  # ONNX Runtime's errors share no base.
                raise FairDiscoError(
                    f"It fails on an input of shape {filled.shape} ({cause_of(error)}). Check --onnx-size."
                ) from error
            if not (
                isinstance(outputs, np.ndarray) and outputs.dtype.kind == "f" and outputs.shape[:1] == (size,)
            ):
                raise FairDiscoError(
                    f"Its output {self._output!r} is no score for each image. {_OR_A_FUNCTION}"
                )
            passes.append(outputs.reshape(size, -1)[: len(rows)])
        return np.concatenate(passes).astype(float)


def _find_folder_of(name: str, path: Path) -> Path | None:
    """Look beside the file, and above a folder named onnx, as a repository on the Hub has it."""
    folders = [path.parent, *([path.parent.parent] if path.parent.name == "onnx" else [])]
    return next((folder for folder in folders if (folder / name).is_file()), None)


def _start_session(contents: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors arrive as exceptions too.
    try:
        return onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise FairDiscoError(
            f"ONNX Runtime cannot run it ({cause_of(error)}). Copy it again, or upgrade onnxruntime."
        ) from error


def _find_last_operation(graph: Any, output: str) -> str | None:
    for node in reversed(graph.node):  # They are stored in the order in which they run.
        if output in node.output:
            if node.op_type not in _PASS_VALUES_ON:
                return str(node.op_type)
            output = node.input[0]
    return None


def _list_labels(options: OnnxOptions, config: dict[str, Any]) -> list[str]:
    names = options.classes
    if names is None:
        by_index = config.get("id2label") or {}
        names = config.get("label_names") or [by_index[index] for index in sorted(by_index, key=int)]
    labels = [str(name).strip() for name in (names.split(",") if isinstance(names, str) else names)]
    if len(set(labels) - {""}) < len(labels):
        raise FairDiscoError(
            f"Its classes {listing(map(repr, labels))} need a name each. Mend --onnx-classes."
        )
    return labels
