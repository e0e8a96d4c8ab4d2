"""A running app, an operating point with figures set by hand, and a model whose answer is a colour."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from onnx import TensorProto, helper

from fairdisco_hub.records.audit import Estimate, Misses
from fairdisco_hub.records.exported import LOGITS, PIXELS, REPRESENTATION, OnnxMetadata, Preprocessing
from fairdisco_hub.records.operating_point import Level, OperatingPoint, Performance
from tests.support.makers import CLASSES


@contextmanager
def run_app(model, scratch):
    """Run `fairdisco app`, with its temporary files in `scratch`."""
    scratch.mkdir()
    command = [sys.executable, "-c", "from fairdisco_hub.cli.app import main; main()", "app", model, "--json"]
    settings = {"TMPDIR": str(scratch), "GRADIO_TEMP_DIR": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | settings) as server:
        try:
            lines = iter(server.stdout.readline, "}\n")
            url = json.loads("".join(line or pytest.fail("the app stopped") for line in lines) + "}")["url"]
            yield SimpleNamespace(url=url, model=model, scratch=scratch, process=psutil.Process(server.pid))
        finally:
            server.kill()


def list_kept(app, contents):
    return [path for path in app.scratch.rglob("*") if path.is_file() and contents in path.read_bytes()]


def count_misses(missed, positives, false_alarms, negatives):
    return Misses(
        **{"positives": positives, "missed": missed, "negatives": negatives, "false_alarms": false_alarms},
        sensitivity=Estimate(value=1 - missed / positives),
        specificity=Estimate(value=1 - false_alarms / negatives),
    )


def make_level(sensitivity, threshold, missed, false_alarms, melanoma_threshold=None):
    """Of 101 cancers, 11 are melanomas, and one of those is missed. There are 203 other rows."""
    figures = Performance(
        **{"name": "made-up", "synthetic": True, "attribute": "skin type", "scale": "fitzpatrick"},
        overall=count_misses(missed, 101, false_alarms, 203),
        melanoma=count_misses(1, 11, false_alarms, 203),
        other_cancers=count_misses(missed - 1, 90, false_alarms, 203),
        kinds={"melanoma": count_misses(1, 11, false_alarms, 203)},
        bands={"1-2": count_misses(missed - 2, 80, false_alarms - 7, 150), "5-6": count_misses(2, 21, 7, 53)},
    )
    return Level(
        sensitivity=sensitivity,
        threshold=threshold,
        melanoma_threshold=melanoma_threshold,
        datasets=[figures],
    )


def make_point(levels, weights_digest=""):
    """The last level is the default."""
    default = levels[-1]
    return OperatingPoint(
        **{"format": 3, "weights_digest": weights_digest, "positive": "malignant", "outputs": [1]},
        threshold=default.threshold,
        melanoma_threshold=default.melanoma_threshold,
        target_sensitivity=default.sensitivity,
        at_threshold=default.datasets[0].overall,
        most_probable=default.datasets[0].overall,
        chosen_on=[],
        levels=levels,
    )


def write_colour_model(path, point=None):
    """Write an ONNX file whose three logits are a picture's mean red, green and blue, from 0 to 1."""
    nodes = [
        helper.make_node("GlobalAveragePool", [PIXELS], ["means"]),
        *(helper.make_node("Flatten", ["means"], [name]) for name in (LOGITS, REPRESENTATION)),
    ]
    pixels = helper.make_tensor_value_info(PIXELS, TensorProto.FLOAT, ["batch", 3, 8, 8])
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 3])
        for name in (LOGITS, REPRESENTATION)
    ]
    graph = helper.make_graph(nodes, "colours", [pixels], outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    scaling = Preprocessing(whole_frame=True, resize=8, crop=8, mean=(0, 0, 0), std=(1, 1, 1))
    metadata = OnnxMetadata(
        classes=CLASSES, preprocessing=scaling, licence="cc0-1.0", weights_digest="", operating_point=point
    )
    helper.set_model_props(model, metadata.to_properties())
    path.write_bytes(model.SerializeToString())
    return path
