import pytest
import torch

from fairdisco_hub.training import feed
from fairdisco_hub.training.loop import Trainer
from tests.support.precision import choosing_fp32_precision
from tests.training.conftest import small_run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("method", ["fairdisco", "rewt", "groupdro"])
def test_a_step_never_waits_for_the_gpu(tmp_path, monkeypatch, precision, resident, method):
    step = Trainer.step

    def watched(trainer, number, *args):
        assert (trainer.feed.resident is not None) == resident
        torch.cuda.set_sync_debug_mode("error" if number else "default")  # The first step sets things up.
        try:
            return step(trainer, number, *args)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "step", watched)
    if not resident:
        monkeypatch.setattr(feed, "room_on", lambda device: 0)
    record = small_run(tmp_path, precision=precision, method=method)
    assert record.training.device == torch.cuda.get_device_name()
    assert record.training.precision in ("bf16", "fp16")


def test_a_run_ends_after_tf32_was_turned_off_in_the_newer_way(tmp_path):
    with choosing_fp32_precision("ieee"):
        assert small_run(tmp_path, precision="fp32").training.precision == "fp32"
