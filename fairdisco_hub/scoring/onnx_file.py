"""Someone else's ONNX classifier, with its classes and preprocessing from flags or the files beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torchvision import transforms

from fairdisco_hub import limits
from fairdisco_hub.background import in_batches
from fairdisco_hub.errors import FairDiscoError, cause_of, listing, require_extra
from fairdisco_hub.models.answering.predictor import to_probabilities
from fairdisco_hub.models.guards import CONFIG, PREPROCESSOR, read_config
from fairdisco_hub.models.network import name_probabilities
from fairdisco_hub.predictions.score_columns import sums_to_one
from fairdisco_hub.scoring.stock import (
    Preprocessing,
    StockFraming,
    asks_for_sigmoid,
    check_side,
    name_framing,
    read_processor,
)

Numbers = float | str | Sequence[float]
"""One number or one for each of red, green and blue; as text, with commas between, and perhaps as 1/255."""
_INPUT_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
_PASS_VALUES_ON = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "QuantizeLinear", "DequantizeLinear")
_PLAIN_KEYS = {
    *("do_resize", "size", "resample", "do_center_crop", "crop_size", "do_convert_rgb"),
    *("do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"),
}
_BILINEAR = 2
_OR_A_FUNCTION = "Wrap it in a function, and give that to `run_benchmark`."


@dataclass(frozen=True)
class OnnxOptions:
    """What a user says of a file that does not describe itself. None is not said."""

    classes: str | Sequence[str] | None = None
    size: int | None = None
    resize: int | None = None
    mean: Numbers | None = None
    std: Numbers | None = None

    @property
    def given(self) -> list[str]:
        return [f"--onnx-{name}" for name, value in vars(self).items() if value is not None]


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
            f"Its weights are over {limits.ONNX_BYTES // limits.GIBIBYTE} GiB, the limit for ONNX. {_OR_A_FUNCTION}"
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

        # On the Hub, the configs lie above a folder named onnx.
        folders = [path.parent, *([path.parent.parent] if path.parent.name == "onnx" else [])]
        found = {
            name: next((folder for folder in folders if (folder / name).is_file()), None)
            for name in (CONFIG, PREPROCESSOR)
        }
        config = read_config(folder) if (folder := found[CONFIG]) else {}
        labels, lacking = _list_labels(options, config), []
        if not labels:
            lacking.append(f"its classes (--onnx-classes, or id2label in a {CONFIG} beside it)")
        try:
            self._preprocessing, how = _find_preprocessing(
                options, found[PREPROCESSOR], sides, takes_bytes=self._type is np.uint8
            )
        except _LackingError as error:
            lacking.append(str(error))
        if lacking:
            raise FairDiscoError(f"It does not say {', nor '.join(lacking)}. Give what it was trained with.")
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
                    f"It fails on an input of the shape {filled.shape} ({cause_of(error)}). Check --onnx-size."
                ) from error
            if not (
                isinstance(outputs, np.ndarray) and outputs.dtype.kind == "f" and outputs.shape[:1] == (size,)
            ):
                raise FairDiscoError(
                    f"Its output {self._output!r} is no score for each image. {_OR_A_FUNCTION}"
                )
            passes.append(outputs.reshape(size, -1)[: len(rows)])
        return np.concatenate(passes).astype(float)


class _LackingError(Exception):
    """Its text is what is lacking, with where that may be given."""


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


def _find_preprocessing(
    options: OnnxOptions, folder: Path | None, sides: list[int | None], *, takes_bytes: bool
) -> tuple[Preprocessing, str]:
    """Give it with a sentence on what it is. Any flag for it sets the file in `folder` aside."""
    stated: dict[str, Any] = {"image_mean": options.mean, "image_std": options.std}
    if folder and set(options.given) <= {"--onnx-classes"}:
        stated = read_config(folder, PREPROCESSOR)
        if {"image_processor_type", "feature_extractor_type"} & stated.keys():
            return read_processor(folder), f"Images are prepared as its {PREPROCESSOR} says."
        if others := stated.keys() - _PLAIN_KEYS:
            raise FairDiscoError(
                f"Its {PREPROCESSOR} has {listing(sorted(others))}, and no image_processor_type that says "
                "what is meant. Add that, or give --onnx-mean and the other flags."
            )
    elif options.resize is None:
        stated["size"] = options.size
    else:
        stated |= {"size": {"shortest_edge": options.resize}, "crop_size": options.size}
    if takes_bytes and (options.mean, options.std) != (None, None):
        raise FairDiscoError(
            "It takes bytes, and normalises them itself. Leave out --onnx-mean and --onnx-std."
        )
    return _follow_plain_config(
        stated | ({"do_normalize": False, "do_rescale": False} if takes_bytes else {}), sides
    )


def _follow_plain_config(stated: dict[str, Any], sides: list[int | None]) -> tuple[Preprocessing, str]:
    def read_sides(size: Any) -> list[int | None]:
        return [size.get("height"), size.get("width")] if isinstance(size, dict) else [size, size]

    size, crop = stated.get("size"), stated.get("crop_size") if stated.get("do_center_crop", True) else None
    short = size.get("shortest_edge") if isinstance(size, dict) else size if crop else None
    scaled = read_sides(size)
    height, width = next(
        (pair for pair in (read_sides(crop), scaled, sides) if None not in pair), (None, None)
    )
    normalises = stated.get("do_normalize", True)
    needed = {"its size (--onnx-size)": height}
    needed |= {
        f"its {name} (--onnx-{name})": stated.get(f"image_{name}") for name in ("mean", "std") if normalises
    }
    if lacking := [name for name, value in needed.items() if value is None]:
        raise _LackingError(f"{' or '.join(lacking)}, which a {PREPROCESSOR} beside it can also give")
    resize: Any = short if short is not None else [height, width] if None in scaled else scaled
    if not (height and width and min(height, width) > 0 and np.min(resize) >= min(height, width)):
        raise FairDiscoError(
            "Its size must be above 0, and at most that to which images are scaled. Mend that."
        )
    check_side(max(np.max(resize), height, width))
    mean, std = (
        _read_numbers(stated[f"image_{name}"], name) if normalises else np.full(3, usual)
        for name, usual in (("mean", 0), ("std", 1))
    )
    if not (std > 0).all():
        raise FairDiscoError("Its std must be above 0. Mend --onnx-std.")
    top = 255 * (stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 1)
    resample = stated.get("resample", _BILINEAR)
    steps = [
        transforms.Resize(resize, resample),
        transforms.CenterCrop((height, width)),
        transforms.PILToTensor(),
    ]
    key = name_framing("onnx", {"resize": resize, "crop": [height, width], "resample": resample})
    framing = StockFraming(key, (height, width, 3), transforms.Compose(steps))
    how = f"squeezed whole to {height} by {width}"
    if resize != [height, width]:
        how = f"scaled to {resize}{' on the short side' if short else ''}, and cropped to {height} by {width}"
    numbers = [", ".join(f"{one:.4g}" for one in values) for values in (mean, std)]
    how += f", as RGB from 0 to {top:g}" + (
        f", less {numbers[0]} and over {numbers[1]}" if normalises else ""
    )
    black, white = (torch.tensor((level - mean) / std).float() for level in (0, top))
    return Preprocessing(framing, black, white), f"Images are {how}."


def _read_numbers(given: Numbers, name: str) -> np.ndarray:
    try:
        numbers = [float(Fraction(part)) for part in given.split(",")] if isinstance(given, str) else given
        return np.broadcast_to(np.asarray(numbers, float), 3)
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise FairDiscoError(
            f"Its {name} is {given!r}. Give --onnx-{name} one number or three, such as 0.5,0.5,0.5."
        ) from error
