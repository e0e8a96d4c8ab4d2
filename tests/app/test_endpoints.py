import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from PIL import Image

from fairdisco_hub import OnnxModel, build_app
from tests.app.serving import list_kept, make_level, make_point, run_app, write_colour_model
from tests.support.data_fixtures import encoded


def paint(colour):
    return encoded(Image.new("RGB", (20, 10), colour))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    point = make_point([make_level(0.8, 0.5, 20, 30), make_level(0.9, 0.3, 9, 60)])
    return write_colour_model(tmp_path_factory.mktemp("exported") / "colours.onnx", point)


@pytest.fixture(scope="module")
def client(exported):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", "")
        app = build_app(OnnxModel(exported))
        _, url, _ = app.launch(prevent_thread_lock=True, quiet=True, max_file_size="2mb")
        with httpx.Client(base_url=url, timeout=60) as opened:
            yield opened
        app.close(verbose=False)


def test_it_answers_as_predict_does(client, exported, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = {"grey.png": paint("grey"), "green.png": paint("lime")}
    for name, contents in pictures.items():
        (tmp_path / name).write_bytes(contents)
    printed = json.loads(cli("predict", exported, *pictures, "--json").out)
    files = [("image", pair) for pair in pictures.items()]
    assert client.post("/assess", files=files).json() == printed
    assert client.post("/assess", content=pictures["grey.png"]).json() == [printed[0] | {"image": "upload"}]
    # Grey has a third for each class, and green has e / (e + 2) = 0.58 for malignant.
    assert [one["verdict"] for one in printed] == ["flagged", "flagged"]
    stricter = client.post("/assess?sensitivity=0.80", files=files).json()
    assert [one["verdict"] for one in stricter] == ["not flagged", "flagged"]
    assert client.get("/health").json()["status"] == "ok"


@pytest.mark.parametrize(
    ("sent", "status", "reason"),
    [
        ({"content": b"no picture"}, 415, "upload cannot be read"),
        ({"files": {"image": ("cut.png", paint("red")[:50])}}, 415, "cut.png cannot be read"),
        ({"content": b""}, 400, "empty"),
        ({"content": bytes(2**21 + 1)}, 413, "over 2 MiB"),
        ({"content": [bytes(2**20)] * 2 + [b"0"]}, 413, "over 2 MiB"),  # It declares no length.
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "form cannot be read"),
        ({"files": {"image": paint("red")}, "data": {"sensitivity": "0.8"}}, 400, "go in the address"),
        ({"content": paint("red"), "params": {"sensitivity": "0.5"}}, 400, "choose from: 0.8, 0.9"),
        ({"content": paint("red"), "params": {"sensitivty": "0.8"}}, 400, "Did you mean 'sensitivity'"),
    ],
    ids=range(9),
)
def test_a_bad_request_gets_its_reason(client, sent, status, reason):
    response = client.post("/assess", **sent)
    assert response.status_code == status and reason in response.json()["error"]


def test_a_large_form_is_not_spooled_to_the_disk(client, monkeypatch):
    monkeypatch.setattr("tempfile.SpooledTemporaryFile.rollover", lambda _: pytest.fail("it was written"))
    large = encoded(Image.new("RGB", (700, 700), "red"), compress_level=0)
    assert len(large) > 2**20
    assert client.post("/assess", files={"image": large}).json()[0]["label"] == "benign"


@pytest.mark.slow
def test_sixteen_clients_each_get_their_own_answers_with_no_torch(exported, tmp_path):
    def ask(number):
        with httpx.Client(base_url=app.url, timeout=60) as own:
            for turn in range(8):
                colour, name = (15 * number, 30 * turn, 0), f"{number}-{turn}.png"
                (answer,) = own.post("/assess", files={"image": (name, paint(colour))}).json()
                odds = np.exp(np.array(colour) / 255)
                assert answer["image"] == name
                assert list(answer["probabilities"].values()) == pytest.approx(odds / odds.sum(), abs=1e-5)

    with run_app(exported, tmp_path / "scratch") as app, ThreadPoolExecutor(16) as pool:
        list(pool.map(ask, range(16)))
        libraries = " ".join(one.path for one in app.process.memory_maps())
        assert "onnxruntime" in libraries and "libtorch" not in libraries
        assert not list_kept(app, b"PNG")
