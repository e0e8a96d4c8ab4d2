"""An exported graph in fewer bits. Its inputs and outputs stay in float32."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel as GraphEditor

_MOST_ROUNDING = 0.05
"""The share of a typical token's output by which rounding a layer's input to 8 bits may change it."""
_LEAST_WEIGHTS = 2**14
"""A smaller layer, such as a stem or a depthwise convolution, saves little and is often sensitive."""


def convert_to_fp16(graph: ModelProto) -> ModelProto:
    editor = GraphEditor(convert_float_to_float16(graph, keep_io_types=True))
    editor.topological_sort()  # The conversion puts its casts last.
    return editor.model


def convert_to_int8(graph: ModelProto, samples: list[dict[str, np.ndarray]]) -> ModelProto:
    """Store the backbone's weights in 8 bits, and compute in 8 bits those products that bear it.

    `samples` are the inputs for a few pictures, one at a time. The heads, which are `Gemm`, stay as they are.
    """
    weights = {tensor.name: tensor for tensor in graph.graph.initializer}
    layers = [
        node for node in graph.graph.node if node.op_type in ("MatMul", "Conv") and node.input[1] in weights
    ]
    products = [node for node in layers if node.op_type == "MatMul"]
    rounding = _measure_rounding(graph, products, samples)
    sturdy = [node for node in products if rounding[node.name] <= _MOST_ROUNDING]
    left = {node.input[1]: node for node in layers}
    for name in left.keys() - {node.input[1] for node in sturdy}:
        if np.prod(weights[name].dims) >= _LEAST_WEIGHTS:
            _store_in_eight_bits(graph, weights[name], 0 if left[name].op_type == "Conv" else -1)
    if not sturdy:  # An empty list would mean every layer.
        return graph
    add_pre_process_metadata(graph)  # The exporter has optimised it already.
    with tempfile.TemporaryDirectory() as folder:
        path, names = Path(folder, "int8.onnx"), [node.name for node in sturdy]
        # Without VNNI, a processor's sums overflow unless the weights leave one bit free.
        quantize_dynamic(
            graph, path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=names
        )
        return onnx.load(path)


def _measure_rounding(
    graph: ModelProto, products: list[NodeProto], samples: list[dict[str, np.ndarray]]
) -> dict[str, float]:
    """Measure what each product loses to an input in 8 bits, on the picture where it loses most.

    A whole input shares one scale. In some layers a few tokens are so large that the others round to nothing.
    """
    if not products:
        return {}
    own, names = len(graph.graph.output), list(dict.fromkeys(node.input[0] for node in products))
    graph.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    del graph.graph.output[own:]
    weights = {tensor.name: tensor for tensor in graph.graph.initializer}
    worst: dict[str, float] = {}
    for sample in samples:
        inputs = dict(zip(names, session.run(names, sample), strict=True))
        for node in products:
            lost = _measure_loss(inputs[node.input[0]], numpy_helper.to_array(weights[node.input[1]]))
            worst[node.name] = max(lost, worst.get(node.name, 0))
    return worst


def _measure_loss(inputs: np.ndarray, weights: np.ndarray) -> float:
    tokens = inputs.reshape(-1, inputs.shape[-1])
    if len(tokens) == 1:  # A layer after the pooling takes no time, and no later one averages its errors out.
        return np.inf
    step = (tokens.max(initial=1e-30) - tokens.min(initial=0)) / 255
    errors, outputs = ((tokens / step).round() * step - tokens) @ weights, tokens @ weights
    return float(np.median(np.linalg.norm(errors, axis=1) / (np.linalg.norm(outputs, axis=1) + 1e-30)))


def _store_in_eight_bits(graph: ModelProto, tensor: TensorProto, channel_axis: int) -> None:
    """A runtime turns such weights back into floats as it loads them."""
    name, values = tensor.name, numpy_helper.to_array(tensor)
    others = tuple(np.delete(np.arange(values.ndim), channel_axis))
    scales = np.abs(values).max(axis=others, keepdims=True).clip(min=1e-30) / 127
    tensor.CopyFrom(numpy_helper.from_array((values / scales).round().astype(np.int8), f"{name}.int8"))
    graph.graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
    # Not DequantizeLinear, which ONNX Runtime would compute again for every picture.
    graph.graph.node.insert(0, helper.make_node("Mul", [f"{name}.steps", f"{name}.scales"], [name]))
    graph.graph.node.insert(
        0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.steps"], to=TensorProto.FLOAT)
    )
