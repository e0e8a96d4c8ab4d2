"""An exported graph in fewer bits. Its inputs and outputs stay in float32."""

import copy

import numpy as np
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel as GraphEditor

ROUNDING_LIMITS = (0.025, 0.0)
"""The share of a typical token's output by which an input in 8 bits may change it; the fastest first."""
_LEAST_WEIGHTS = 2**14
"""A smaller layer, such as a stem or a depthwise convolution, saves little and is often sensitive."""


def convert_to_fp16(graph: ModelProto) -> ModelProto:
    editor = GraphEditor(convert_float_to_float16(graph, keep_io_types=True))
    editor.topological_sort()  # The conversion puts its casts last.
    return editor.model


def convert_to_int8(whole: ModelProto, samples: list[dict[str, np.ndarray]], limit: float) -> ModelProto:
    """Store the backbone's weights in 8 bits, and compute in 8 bits those products that bear it.

    `samples` are the inputs for a few pictures, one at a time. The heads, which are `Gemm`, stay as they are.
    """
    graph = copy.deepcopy(whole)
    weights = {tensor.name: tensor for tensor in graph.graph.initializer}
    layers = [node for node in graph.graph.node if node.op_type in ("MatMul", "Conv")]
    layers = [node for node in layers if node.input[1] in weights]
    rounding = _measure_rounding(graph, [node for node in layers if node.op_type == "MatMul"], samples)
    replacements = {}
    for node in layers:
        values = numpy_helper.to_array(weights[node.input[1]])
        if rounding.get(node.output[0], np.inf) < limit and values.ndim == 2:
            replacements[node.output[0]] = _multiply_in_eight_bits(graph, node, values)
        elif values.size >= _LEAST_WEIGHTS:
            replacements[node.output[0]] = _store_in_eight_bits(graph, node, values)
    nodes = [new for node in graph.graph.node for new in replacements.get(node.output[0], [node])]
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.graph.initializer if tensor.name in used]
    small = helper.make_graph(nodes, graph.graph.name, graph.graph.input, graph.graph.output, kept)
    return helper.make_model(
        small, ir_version=graph.ir_version, opset_imports=graph.opset_import, functions=graph.functions
    )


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
            worst[node.output[0]] = max(lost, worst.get(node.output[0], 0))
    return worst


def _measure_loss(inputs: np.ndarray, weights: np.ndarray) -> float:
    tokens = inputs.reshape(-1, inputs.shape[-1])
    if len(tokens) == 1:  # A layer after the pooling takes no time, and no later one averages its errors out.
        return np.inf
    step = (tokens.max(initial=1e-30) - tokens.min(initial=0)) / 255
    errors, outputs = ((tokens / step).round() * step - tokens) @ weights, tokens @ weights
    return float(np.median(np.linalg.norm(errors, axis=1) / (np.linalg.norm(outputs, axis=1) + 1e-30)))


def _multiply_in_eight_bits(graph: ModelProto, node: NodeProto, values: np.ndarray) -> list[NodeProto]:
    """Give ONNX's dynamic quantisation of a product, with a scale for each of the weights' columns.

    A processor without VNNI adds the products of neighbouring weights in 16 bits, so their sum must fit in 8.
    ONNX Runtime's own quantiser ensures that by halving every weight's range, which nearly doubles the error.
    """
    largest = np.abs(np.concatenate([values, values[:-1] + values[1:]])).max(axis=0)
    steps, scales = _add_rounded_weights(graph, node, values, largest)
    rounded, scale, zero, sums, floats, both_scales = (
        f"{node.output[0]}.{part}" for part in ("rounded", "scale", "zero", "sums", "floats", "both_scales")
    )
    return [
        helper.make_node("DynamicQuantizeLinear", [node.input[0]], [rounded, scale, zero]),
        helper.make_node("Mul", [scale, scales], [both_scales]),
        helper.make_node("MatMulInteger", [rounded, steps, zero], [sums]),
        helper.make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
        helper.make_node("Mul", [floats, both_scales], node.output),
    ]


def _store_in_eight_bits(graph: ModelProto, node: NodeProto, values: np.ndarray) -> list[NodeProto]:
    """Give the layer with weights that a runtime turns back into floats as it loads them."""
    inputs = tuple(range(1, values.ndim)) if node.op_type == "Conv" else -2
    steps, scales = _add_rounded_weights(graph, node, values, np.abs(values).max(axis=inputs, keepdims=True))
    floats, node.input[1] = f"{node.output[0]}.floats", f"{node.output[0]}.weights"
    # Not DequantizeLinear, which ONNX Runtime would compute again for every picture.
    cast = helper.make_node("Cast", [steps], [floats], to=TensorProto.FLOAT)
    return [cast, helper.make_node("Mul", [floats, scales], [node.input[1]]), node]


def _add_rounded_weights(
    graph: ModelProto, node: NodeProto, values: np.ndarray, largest: np.ndarray
) -> tuple[str, str]:
    """Add the weights as whole steps, 127 of which make `largest`, and the steps' sizes. Give their names."""
    scales = largest.clip(min=1e-30) / 127
    names = f"{node.output[0]}.steps", f"{node.output[0]}.scales"
    arrays = (values / scales).round().astype(np.int8), scales
    graph.graph.initializer.extend(map(numpy_helper.from_array, arrays, names))
    return names
