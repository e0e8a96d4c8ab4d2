import errno
import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.training.loop import Trainer
from tests.support.flags import override
from tests.training.conftest import SMALL_FLAGS, small_run
from tests.training.test_run import assert_same_weights

COMMAND = [sys.executable, "-m", "fairdisco_hub.train"]
# Halts with the second checkpoint half written, so that the kill is sure to land inside a save.
STALL_IN_A_SAVE = """
import pathlib, runpy, time
write, saves = pathlib.Path.write_bytes, []
def stalling(path, data):
    if b"kept_epoch" in data[:100000] and b"optimiser/" in data[:100000]:
        saves.append(path)
        if len(saves) == 2:
            write(path, data[: len(data) // 2])
            (path.parent / "stalled").touch()
            time.sleep(120)
    return write(path, data)
pathlib.Path.write_bytes = stalling
runpy.run_module("fairdisco_hub.train", run_name="__main__")
"""


def wait_for(path, process):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "groupdro", "averaging": 0.8},
        {"backbone": "test_vit", "trainable_blocks": 1, "feature_dropout": 0.5, "precision": "fp16"},
        {"backbone": "test_vit", "weight_decay": 0.1, "method": "adjusted", "gradient_accumulation_steps": 2},
    ],
)
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, settings):
    assert_resumes_exactly(tmp_path, monkeypatch, settings)


def assert_resumes_exactly(tmp_path, monkeypatch, settings):
    settings = settings | {"epochs": 3, "keep": "last"}
    small_run(tmp_path / "unbroken", **settings)
    step = Trainer.step

    def interrupted(trainer, number, *args):
        if number == trainer.steps_an_epoch + 2:
            raise KeyboardInterrupt
        return step(trainer, number, *args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupted)
        small_run(tmp_path / "broken", resume=True, **settings)
    assert small_run(tmp_path / "broken", resume=True, **settings).resumed_from_epoch == 1
    assert_same_weights(tmp_path / "broken", tmp_path / "unbroken")


@pytest.mark.parametrize("failing_write", [b'"optimiser/', b'"fc.weight"', b"pool_digest"])
def test_a_full_disk_costs_nothing_that_was_saved(cli, tmp_path, monkeypatch, finished, failing_write):
    write = Path.write_bytes

    def full(path, data):
        if failing_write in data and (tmp_path / "history.csv").exists():
            write(path, data[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        result = cli("train", *SMALL_FLAGS, "--out", tmp_path)
    assert result.code == 2 and "No space left" in result.err
    assert not list(tmp_path.rglob("*.partial"))
    assert small_run(tmp_path, resume=True).resumed_from_epoch >= 1
    assert_same_weights(tmp_path, finished)


def test_a_finished_run_is_left_alone_and_a_changed_one_refused(finished):
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*")}
    assert small_run(finished, resume=True).resumed_from_epoch is None
    with pytest.raises(FairDiscoError, match=r"lr was 0\.001 and is now 0\.5"):
        small_run(finished, resume=True, lr=0.5)
    with pytest.raises(FairDiscoError, match="the data has changed"):
        small_run(finished, resume=True, data="synthetic:n=240,seed=9")
    assert {path: path.stat().st_mtime_ns for path in finished.rglob("*")} == before


@pytest.mark.slow
def test_real_kills_and_ctrl_c_change_no_bit(tmp_path, request):
    # A shell starts background jobs with SIGINT ignored, and our children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    flags = override(
        SMALL_FLAGS, "--epochs", "30", "--set", "keep=last", "--threads", "1", "--resume", "--out"
    )
    small_run(tmp_path / "unbroken", epochs=30, keep="last", threads=1)
    out, moments = tmp_path / "broken", random.Random(0)

    process = subprocess.Popen([sys.executable, "-c", STALL_IN_A_SAVE, *flags, out])
    wait_for(out / "stalled", process)
    process.kill()
    process.wait()
    assert list(out.glob(".*.partial"))

    # During training, twice, and then among the last files.
    for signal_number, sign in [
        (signal.SIGKILL, "history.csv"),
        (signal.SIGINT, "history.csv"),
        (signal.SIGKILL, "model"),
    ]:
        (out / "history.csv").unlink()
        process = subprocess.Popen([*COMMAND, *flags, out], stderr=subprocess.PIPE, text=True)
        wait_for(out / sign, process)
        time.sleep(moments.uniform(0, 0.2))
        process.send_signal(signal_number)
        errors = process.communicate()[1]
        assert process.returncode == (130 if signal_number == signal.SIGINT else -signal.SIGKILL)
        if signal_number == signal.SIGINT:
            assert "Traceback" not in errors and errors.rstrip().endswith(f"--out {out} --resume")

    subprocess.run([*COMMAND, *flags, out], check=True)
    assert_same_weights(out, tmp_path / "unbroken")
    assert list(json.loads((out / "result.json").read_text()))[:2] == ["format", "resumed_from_epoch"]
    assert len((out / "history.csv").read_text().splitlines()) == 31
    assert not list(out.rglob("*.partial"))
