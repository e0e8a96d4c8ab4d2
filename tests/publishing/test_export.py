import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from PIL import Image

from fairdisco_hub import FairDisCo, FairDiscoError, OnnxModel, choose_threshold, export_model
from fairdisco_hub.publishing import export
from tests.models.conftest import tiny
from tests.support.makers import CLASSES, DATA


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    """A run's model with a threshold, in a folder that has its export beside it."""
    folder = shutil.copytree(run / "model", tmp_path_factory.mktemp("export") / "model")
    choose_threshold(folder, DATA, sensitivity=0.8, confidence=None)
    return folder, export_model(folder, folder.with_suffix(".onnx")).path


def test_the_metadata_is_enough_to_use_the_file(exported):
    folder, path = exported
    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == CLASSES and metadata["licence"] == "apache-2.0"
    assert float(metadata["threshold"]) == FairDisCo.from_pretrained(folder).operating_point.threshold
    stock = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    steps = json.loads(metadata["preprocessing"])
    assert (steps["resize"], steps["crop"], steps["mean"]) == (32, 32, list(stock.pretrained_cfg["mean"]))
    assert steps["whole_frame"] is True
    for count in (1, 7):
        batch = torch.randn(count, 3, 32, 32)
        logits = session.run(None, {session.get_inputs()[0].name: batch.numpy()})[0]
        np.testing.assert_allclose(logits, stock(batch).detach(), atol=1e-4)
    assert sys.prefix.encode() not in path.read_bytes()


@pytest.mark.slow
def test_predict_gives_the_same_answers_with_no_torch(exported, cli, pictures):
    folder, path = exported
    script = "import sys; sys.modules['torch'] = None; from fairdisco_hub.cli.app import main; main()"
    command = [sys.executable, "-c", script, "predict", path, pictures, "--json"]
    ours, theirs = (
        json.loads(subprocess.check_output(command)),
        json.loads(cli("predict", folder, pictures, "--json").out),
    )
    assert len(ours) == 4 and None not in (ours[0]["above_threshold"], ours[0]["unfamiliar"])
    for one, other in zip(ours, theirs, strict=True):
        assert one.pop("probabilities") == pytest.approx(other.pop("probabilities"), abs=1e-5)
        assert one == other


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"backbone": "test_vit", "neck_width": 8}, {"heads": ["group_input"]}], ids=str
)
def test_models_with_no_stock_form(pictures, tmp_path, options):
    model, types = tiny(**options), ["1", "6", None, "3"]
    answers = OnnxModel(export_model(model, tmp_path / "a.onnx").path).predict(pictures, skin_type=types)
    assert answers == [pytest.approx(one, abs=1e-4) for one in model.predict(pictures, skin_type=types)]


def test_an_export_that_disagrees_is_not_written(exported, tmp_path, monkeypatch):
    def other_weights(_):
        graph = onnx.load(exported[1])
        del graph.metadata_props[:]
        return graph

    monkeypatch.setattr(export, "_trace", other_weights)
    with pytest.raises(FairDiscoError, match="differs from torch"):
        export_model(FairDisCo("test_resnet", image_size=32), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"fairdisco_format": None}, "fairdisco export"),
        ({"fairdisco_format": "3"}, "Upgrade"),
        ({"classes": "[oops"}, "damaged"),
        ({"classes": '["a", "b", "c", "d"]'}, "do not fit"),
    ],
)
def test_other_metadata_is_refused(exported, tmp_path, change, said):
    graph = onnx.load(exported[1])
    metadata = {item.key: item.value for item in graph.metadata_props} | change
    onnx.helper.set_model_props(graph, {key: value for key, value in metadata.items() if value})
    onnx.save(graph, tmp_path / "a.onnx")
    with pytest.raises(FairDiscoError, match=said):
        OnnxModel(tmp_path / "a.onnx").predict(Image.new("RGB", (40, 40)))


def test_mistakes_on_the_command_line(exported, cli, pictures, tmp_path):
    folder, path = exported
    (cut := tmp_path / "cut.onnx").write_bytes(path.read_bytes()[:5000])
    for arguments, said in {
        ("predict", cut, pictures): "damaged",
        ("predict", tmp_path / "none.onnx", pictures): "none.onnx",
        ("predict", path, pictures, "--saliency", tmp_path): "--saliency",
        ("export", folder, "--out", tmp_path / "model.bin"): ".onnx",
    }.items():
        result = cli(*arguments)
        assert result.code == 2 and said in result.err, result.err


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [
        ("export model --out a.onnx", "onnxscript", "onnx"),
        ("predict a.onnx .", "onnxruntime", "onnx"),
        ("app", "gradio", "app"),
        ("publish model owner/name --space", "gradio", "app"),
    ],
)
def test_a_missing_extra_gives_the_line_that_installs_it(cli, monkeypatch, pictures, command, module, extra):
    monkeypatch.chdir(pictures)
    monkeypatch.setitem(sys.modules, module, None)
    result = cli(*command.split())
    assert result.code == 2 and "pip install" in result.err and f"[{extra}]" in result.err
