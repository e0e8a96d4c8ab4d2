import json
import os
import runpy
import socket
import subprocess
import sys

import pandas as pd
import pytest
import torch

from fairdisco_hub.methods import registry
from fairdisco_hub.records.result import read_record
from tests.training.conftest import DATA, FLAGS, SMALL, small_run, weights

pytestmark = pytest.mark.slow

# No BatchNorm in the backbone, whose statistics are each process's own.
SETTINGS = {"backbone": "test_convnext", "precision": "fp32", "lr": 1e-4, "keep": "last"}
SAME = [*FLAGS, "--epochs", "2", *(f"--set={name}={value}" for name, value in SETTINGS.items())]


PLUG_IN = """
import sys
import torch
from accelerate import Accelerator
from fairdisco_hub import Method, register_method, train_model

@register_method("sometimes")
class Sometimes(Method):
    def setup(self, model, train):
        self.level, self.calls = torch.nn.Parameter(torch.ones(())), 0

    def losses(self, model, batch, progress):
        self.calls += 1
        own = {{"own": (self.level - batch.z.mean()).square()}} if self.calls % 4 == 1 else {{}}
        return super().losses(model, batch, progress) | own

if __name__ == "__main__":
    theirs = Accelerator(cpu=True, mixed_precision="bf16")
    train_model({data!r}, sys.argv[1], method="sometimes", **{settings!r})
    assert theirs.gather(torch.ones(1)).sum() == theirs.num_processes == int(sys.argv[2])
"""


def launch(port, out, *topology, **environment):
    return start(port, *topology, "-m", "fairdisco_hub.train", *SAME, "--out", out, "--json", **environment)


def start(port, *arguments, **environment):
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port)]
    return subprocess.Popen(
        [*launcher, *address, *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""} | environment,
        stdout=subprocess.PIPE,
    )


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    small_run(out, **SETTINGS)
    return out


def assert_matches(out, alone):
    assert read_record(out / "result.json").training.processes == 2
    # Twelve steps of 1e-4 move a weight by up to 6e-4, so a wrong gradient would show.
    torch.testing.assert_close(weights(out), weights(alone), atol=2e-5, rtol=1e-3)
    together, single = (pd.read_csv(run / "predictions.csv") for run in (out, alone))
    pd.testing.assert_frame_equal(together, single, atol=1e-4)


def test_two_processes_match_one(tmp_path, port, alone):
    process = launch(port, tmp_path, "--num_machines", "1")
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    assert json.loads(printed)["training"]["processes"] == 2
    assert_matches(tmp_path, alone)


def test_two_machines_with_their_own_disks_match_one_process(tmp_path, port, alone):
    machines = [
        launch(
            port,
            tmp_path / f"run{rank}",
            *("--num_machines", "2", "--machine_rank", str(rank)),
            FAIRDISCO_CACHE=str(tmp_path / f"cache{rank}"),
        )
        for rank in (0, 1)
    ]
    printed = [machine.communicate(timeout=300)[0] for machine in machines]
    assert [machine.returncode for machine in machines] == [0, 0]
    assert_matches(tmp_path / "run0", alone)
    assert not (tmp_path / "run1").exists() and not printed[1]


def test_a_plug_in_whose_parameter_sits_out_accumulates_as_in_one_process(tmp_path, port, monkeypatch):
    script = tmp_path / "plug_in.py"
    script.write_text(PLUG_IN.format(data=DATA, settings=SMALL | SETTINGS))
    process = start(port, "--gradient_accumulation_steps", "2", script, tmp_path / "two", "2")
    monkeypatch.setattr(registry, "_registered", {})
    runpy.run_path(str(script))
    small_run(tmp_path / "one", method="sometimes", gradient_accumulation_steps=2, **SETTINGS)
    process.communicate(timeout=300)
    assert process.returncode == 0
    assert read_record(tmp_path / "two/result.json").settings["gradient_accumulation_steps"] == 2
    assert_matches(tmp_path / "two", tmp_path / "one")
