import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.loopback import Hub
from tests.support.makers import DATA


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A real, tiny run on fold 0 of DATA. Do not change it; take `model` for a copy."""
    from fairdisco_hub import train_model

    out = tmp_path_factory.mktemp("trained") / "tiny"
    train_model(data=DATA, out=out, backbone="test_resnet", pretrained=False, epochs=1, image_size=32)
    return out


@pytest.fixture
def model(run, tmp_path):
    return shutil.copytree(run / "model", tmp_path / "copy")


@pytest.fixture(scope="session")
def hub_and_worker(tmp_path_factory):
    home = tmp_path_factory.mktemp("hub")
    server = Hub(home / "hf")
    command = [sys.executable, "-P", Path(__file__).with_name("worker.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=server.environment(), cwd=home, **pipes) as worker:
        yield server, worker
    server.shutdown()
    server.server_close()


@pytest.fixture
def hub(hub_and_worker):
    """An empty Hub on loopback."""
    server = hub_and_worker[0]
    server.clear()
    return server


@pytest.fixture
def online(hub, hub_and_worker):
    """Like `cli`, in a process whose Hub is the loopback one. `python=` runs that code instead."""
    worker = hub_and_worker[1]

    def call(*arguments, **options):
        print(json.dumps({"arguments": list(map(str, arguments)), **options}), file=worker.stdin, flush=True)
        return SimpleNamespace(**json.loads(worker.stdout.readline()))

    return call
