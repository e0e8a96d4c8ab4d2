import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fairdisco_hub import FairDiscoError, OnnxModel
from fairdisco_hub.app.served_model import ServedModel
from tests.app.serving import make_level, make_point, write_colour_model


def test_requests_that_wait_share_a_batch_and_each_keeps_its_answer_or_its_error(tmp_path, monkeypatch):
    point = make_point([make_level(0.8, 0.5, 20, 30), make_level(0.9, 0.3, 9, 60)])
    model = OnnxModel(write_colour_model(tmp_path / "colours.onnx", point))
    served, sizes, outputs, free = ServedModel(model), [], model._outputs, threading.Event()
    monkeypatch.setattr(model, "_outputs", lambda *batch: sizes.append(len(batch[0])) or outputs(*batch))
    served._model_thread.submit(free.wait, 30)
    greens = {0: 0.8, 50: 0.9, 100: 0.8, 150: 0.5, 200: 0.9, 250: 0.9}
    with ThreadPoolExecutor(len(greens)) as pool:
        asked = {
            green: pool.submit(served.assess, np.full((1, 8, 8, 3), (0, green, 0), np.uint8), None, level)
            for green, level in greens.items()
        }
        while served._waiting.qsize() < len(greens):
            time.sleep(0.01)
        free.set()
    with pytest.raises(FairDiscoError, match=r"sensitivity of 0\.5"):
        asked.pop(150).result()
    for green, request in asked.items():
        answer, odds = request.result(), np.exp(green / 255)
        assert answer["probabilities"]["malignant"] == pytest.approx(odds / (odds + 2), abs=1e-5)
        assert answer["sensitivity"] == greens[green]
    assert sorted(sizes) == [2, 3]
