import onnx
import onnxruntime
import pytest
from PIL import Image

from fairdisco_hub import FairDiscoError, OnnxModel
from tests.app.serving import write_colour_model

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@pytest.fixture
def exported(tmp_path):
    return write_colour_model(tmp_path / "colours.onnx")


@pytest.fixture
def install(monkeypatch):
    """Pretend that ONNX Runtime has these providers, and give the list of those that are then asked for."""

    def pretend(*providers, starts=True):
        asked = []
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [*providers, CPU])
        monkeypatch.setattr(
            onnxruntime.InferenceSession, "set_providers", lambda _, given: asked.append(given[0])
        )
        monkeypatch.setattr(
            onnxruntime.InferenceSession,
            "get_providers",
            lambda _: [asked[-1][0]] if asked and starts else [CPU],
        )
        return asked

    return pretend


def test_a_gpu_is_used_where_its_provider_is_installed(exported, install):
    asked = install("TensorrtExecutionProvider", CUDA, "AzureExecutionProvider")
    assert OnnxModel(exported, device="cpu").provider == CPU and not asked
    model, colours = OnnxModel(exported), [Image.new("RGB", (8, 8), name) for name in ("red", "lime", "blue")]
    assert model.provider == CUDA and [one["label"] for one in model.assess(colours)] == model.classes
    OnnxModel(exported, device="cuda:1")
    assert asked == [(CUDA, {"device_id": number, "use_tf32": "0"}) for number in "01"]


def test_int8_stays_on_the_cpu_unless_a_gpu_is_asked_for(exported, install):
    graph = onnx.load(exported)
    metadata = {item.key: item.value for item in graph.metadata_props}
    onnx.helper.set_model_props(graph, metadata | {"precision": '"int8"'})
    onnx.save(graph, exported)
    install(CUDA)
    assert [OnnxModel(exported, device=device).provider for device in (None, "cuda")] == [CPU, CUDA]


def test_a_gpu_that_does_not_start_is_said_or_if_asked_for_refused(exported, install, caplog):
    install(CUDA, starts=False)
    assert OnnxModel(exported).provider == CPU and "The CPU is used" in caplog.text
    with pytest.raises(FairDiscoError, match="cannot start its CUDA"):
        OnnxModel(exported, device="cuda")


@pytest.mark.parametrize(("device", "said"), [("cuda", "onnxruntime-gpu"), ("mps", "cannot run on 'mps'")])
def test_a_device_that_is_not_there_is_refused(exported, install, cli, pictures, device, said):
    install("AzureExecutionProvider")
    result = cli("predict", exported, pictures, "--device", device)
    assert result.code == 2 and said in result.err


@pytest.mark.skipif(CUDA not in onnxruntime.get_available_providers(), reason="it needs onnxruntime-gpu")
def test_cuda_answers_as_the_cpu_does(exported, pictures):
    expected = OnnxModel(exported, device="cpu").predict(pictures)
    assert OnnxModel(exported, device="cuda").predict(pictures) == [pytest.approx(one) for one in expected]
