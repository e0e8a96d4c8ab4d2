import json
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from fairdisco_hub import ChangedVerdicts, FairDisCo, FairDiscoError, OnnxModel, export_model
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.publishing import export, shrinking
from fairdisco_hub.publishing.changed_verdicts import count_changed_verdicts, refuse_too_many
from fairdisco_hub.publishing.shrinking import convert_to_int8
from fairdisco_hub.records.settings import DataOptions
from tests.support.makers import CLASSES, DATA


@pytest.fixture(scope="module")
def traced():
    """A transformer with its graph, since tracing takes most of an export's time."""
    torch.manual_seed(0)
    model = FairDisCo("test_vit", label_names=CLASSES, image_size=32).eval()
    torch.nn.init.normal_(model.get_classifier().weight, std=0.2)
    return model, export._trace(model).SerializeToString()


@pytest.fixture
def transformer(traced, monkeypatch):
    monkeypatch.setattr(export, "_trace", lambda _: onnx.load_from_string(traced[1]))
    return traced[0]


@pytest.mark.parametrize(("precision", "share", "tolerance"), [("fp16", 0.6, 0.005), ("int8", 0.55, 0.05)])
def test_a_smaller_file_answers_nearly_alike(
    transformer, pictures, tmp_path, caplog, precision, share, tolerance
):
    whole = export_model(transformer, tmp_path / "whole.onnx").path
    small = export_model(transformer, tmp_path / "small.onnx", precision=precision).path
    assert small.stat().st_size < share * whole.stat().st_size and "Give --data" in caplog.text
    onnx.checker.check_model(small, full_check=True)
    opened, expected = OnnxModel(small), transformer.predict(pictures)
    answers = opened.predict(pictures, precision=precision)
    assert opened.precision == precision and answers != expected
    assert answers == [pytest.approx(one, abs=tolerance) for one in expected]
    assert answers == [opened.predict(file)[0] for file in sorted(pictures.iterdir())]
    with pytest.raises(FairDiscoError, match=f"runs in {precision}"):
        opened.predict(pictures, precision="bf16")


def test_where_products_in_eight_bits_stray_too_far_only_the_weights_keep_them(
    transformer, tmp_path, monkeypatch
):
    def list_steps():
        path = export_model(transformer, tmp_path / "small.onnx", precision="int8").path
        return {node.op_type for node in onnx.load(path).graph.node}

    def multiply_wrongly(graph, node, values):
        return multiply(graph, node, -values)

    assert "MatMulInteger" in list_steps()
    multiply = shrinking._multiply_in_eight_bits
    monkeypatch.setattr(shrinking, "_multiply_in_eight_bits", multiply_wrongly)
    assert "MatMulInteger" not in list_steps()
    monkeypatch.setitem(export.TOLERANCES, "int8", 1e-9)
    with pytest.raises(FairDiscoError, match="int8 file differs from torch"):
        list_steps()


def convert_layer(kind, weights, inputs):
    """Give the int8 graph of one layer, and its typical error as a share of the typical output."""
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    layer, stored = helper.make_node(kind, ["x", "w"], ["y"]), numpy_helper.from_array(weights, "w")
    graph = helper.make_graph([layer], "layer", *ends, [stored])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    before = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": inputs})[0]
    small = convert_to_int8(model, [{"x": inputs}], shrinking.ROUNDING_LIMITS[0])
    after = onnxruntime.InferenceSession(small.SerializeToString()).run(None, {"x": inputs})[0]
    return small, np.median(np.abs(after - before)) / np.median(np.abs(before))


@pytest.mark.parametrize(
    ("tokens", "outlier", "in_integers"), [(50, 1, True), (50, 300, False), (1, 1, False)]
)
def test_a_product_stays_in_floats_if_one_token_dwarfs_the_rest_or_is_alone(tokens, outlier, in_integers):
    random = np.random.default_rng(0)
    weights, inputs = (random.standard_normal(shape, np.float32) for shape in ((256, 256), (1, tokens, 256)))
    inputs[0, 0] *= outlier
    small, error = convert_layer("MatMul", weights, inputs)
    assert ("MatMulInteger" in [node.op_type for node in small.graph.node]) is in_integers
    assert error < 0.02 and small.ByteSize() < 0.27 * weights.nbytes


def test_neighbouring_products_fit_in_the_sixteen_bits_of_a_processor_without_vnni():
    random = np.random.default_rng(0)
    weights, inputs = (random.standard_normal(shape, np.float32) for shape in ((64, 500), (1, 9, 64)))
    small, _ = convert_layer("MatMul", weights, inputs)
    (steps,) = (one for one in small.graph.initializer if one.data_type == TensorProto.INT8)
    pairs = numpy_helper.to_array(steps).astype(int).reshape(32, 2, 500).sum(axis=1)
    assert 32_000 < 255 * np.abs(pairs).max() < 2**15


def test_a_convolution_keeps_a_scale_for_each_of_its_channels():
    random = np.random.default_rng(0)
    weights, inputs = (random.standard_normal(shape, np.float32) for shape in ((64, 64, 3, 3), (1, 64, 8, 8)))
    weights[0] *= 1000
    weights[1] = 0
    small, error = convert_layer("Conv", weights, inputs)
    assert error < 0.02 and small.ByteSize() < 0.27 * weights.nbytes


def test_changed_verdicts_are_counted_in_each_band_of_the_validation_rows():
    prepared = prepare(DATA, DataOptions(), Framing(32))
    groups = prepared.rows["group"][prepared.rows["split"] == "validation"].tolist()

    def answering(verdicts):
        answers = iter({"verdict": verdict} for verdict in verdicts)
        return SimpleNamespace(
            needs_group=False, _assessing=lambda _: lambda squares, _: [next(answers) for _ in squares]
        )

    before = answering("not flagged" if group == "1" else "flagged" for group in groups)
    after = answering("no answer" if group == "5" else "flagged" for group in groups)
    size = {group: groups.count(str(group)) for group in range(1, 7)}
    assert size[1] and size[5]
    assert [list(vars(one).values())[1:] for one in count_changed_verdicts(before, after, prepared)] == [
        ["types 1-2", size[1] + size[2], size[1], 0],
        ["types 3-4", size[3] + size[4], 0, 0],
        ["types 5-6", size[5] + size[6], size[5], size[5]],
    ]


def test_one_band_over_five_in_a_hundred_is_enough_to_refuse():
    light = ChangedVerdicts("Clinic", "types 1-2", 1000, 50, 0)
    refuse_too_many([light], "int8")
    with pytest.raises(FairDiscoError, match=r"\(2 of 39 for types 5-6 in Clinic\).*--precision fp16"):
        refuse_too_many([light, ChangedVerdicts("Clinic", "types 5-6", 39, 2, 1)], "int8")


def test_the_command_counts_them_and_a_refusal_keeps_the_earlier_file(
    transformer, cli, tmp_path, monkeypatch
):
    transformer.save_pretrained(tmp_path / "model")
    out = tmp_path / "files/model.onnx"
    command = ("export", tmp_path / "model", "--out", out, "--precision", "fp16", "--data", DATA)
    assert "types 5-6" in cli(*command).out
    printed = json.loads(cli(*command, "--protocol", "all", "--json").out)
    assert printed["precision"] == "fp16" and sum(one["photographs"] for one in printed["verdicts"]) == 300
    earlier, assessing = out.read_bytes(), OnnxModel._assessing

    def decline(model, precision):
        assess = assessing(model, precision)
        return lambda *batch: [answer | {"verdict": "no answer"} for answer in assess(*batch)]

    monkeypatch.setattr(OnnxModel, "_assessing", decline)
    refused = cli(*command)
    assert refused.code == 2 and "over 5%" in refused.err
    assert list(out.parent.iterdir()) == [out] and out.read_bytes() == earlier
    assert "Did you mean 'int8'" in cli(*command[:4], "--precision", "int4").err
    assert "Give --data too" in cli(*command[:4], "--fold", "1").err


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_backbones_side_by_side_with_kinds(pictures, tmp_path, precision):
    kinds = {"naevus": "benign", "melanoma": "malignant", "other": "malignant", "rash": "non-neoplastic"}
    layout = {"kinds": kinds, "neck_width": 16, "standardise": True, "image_size": 32}
    model = FairDisCo("test_vit+test_vit3", label_names=CLASSES, **layout)
    answers = OnnxModel(export_model(model, tmp_path / "a.onnx", precision=precision).path).assess(pictures)
    for ours, theirs in zip(answers, model.assess(pictures), strict=True):
        for key in ("probabilities", "kinds"):
            assert ours[key] == pytest.approx(theirs[key], abs=1e-5 if precision == "fp32" else 0.01)
