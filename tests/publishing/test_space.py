import json
import os
import socket
import subprocess
import sys
import time

import httpx
import psutil
import pytest
import yaml

from fairdisco_hub import FairDisCo
from tests.support.loopback import Repo

pytestmark = pytest.mark.slow
REPO, SPACE = "someone/tiny", "spaces/someone/tiny"


def test_the_uploaded_files_run_as_an_app(run, hub, online, tmp_path, pictures):
    done = online("publish", run, REPO, "--space")
    assert done.code == 0, done.err
    files = hub.repos[SPACE].files
    card = yaml.safe_load(files["README.md"].decode().split("---\n")[1])
    assert (card["sdk"], card["app_file"], card["models"]) == ("gradio", "app.py", [REPO])
    assert hub.repos[SPACE].private and not any("hashes.txt" in name for name in files)
    assert not any("fairdisco-skin" in name for name in files)
    assert files["model/model.safetensors"] == hub.repos[REPO].files["model.safetensors"]
    assert b"timm" in files["requirements.txt"] and b"pytest" not in files["requirements.txt"]
    assert online("publish", run, REPO, "--space").code == 0 and len(hub.repos[SPACE].commits) == 2

    for name, contents in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(contents)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port)}
    with subprocess.Popen([sys.executable, "app.py"], cwd=tmp_path, env=os.environ | settings) as app:
        try:
            while not any(one.status == "LISTEN" for one in psutil.Process(app.pid).net_connections()):
                assert app.poll() is None
                time.sleep(0.2)
            url, photograph = f"http://127.0.0.1:{port}", (pictures / "0.png").read_bytes()
            page = httpx.get(url, timeout=60).text
            (answer,) = httpx.post(f"{url}/assess", content=photograph, timeout=60).json()
        finally:
            app.kill()
    assert "Drop a photograph" in page
    assert answer["probabilities"] == pytest.approx(
        FairDisCo.from_pretrained(run).predict(pictures / "0.png")[0]
    )


def test_a_dry_run_sends_nothing(run, hub, online):
    done = online("publish", run, REPO, "--space", "--dry-run", "--json")
    assert "app.py" in json.loads(done.out)["space"]["files"] and not hub.writes()


def test_someone_elses_app_is_not_replaced(run, hub, online):
    hub.repos[SPACE] = theirs = Repo(private=True)
    theirs.commit({"app.py": b"mine"})
    done = online("publish", run, REPO, "--space")
    assert done.code == 2 and "did not write" in done.err and theirs.files == {"app.py": b"mine"}
    assert not hub.writes()


def test_a_space_that_is_refused_stops_the_model_too(run, hub, online):
    hub.repos[SPACE] = space = Repo(private=False)
    space.commit({"fairdisco_hub.dist-info/METADATA": b"", "model/model.safetensors": b"other weights"})
    for flags, remedy in [([], "--public"), (["--public"], "--overwrite")]:
        done = online("publish", run, REPO, "--space", *flags)
        assert done.code == 2 and "The Space" in done.err and remedy in done.err and not hub.writes()


def test_a_space_that_needs_payment_says_so_and_that_the_model_is_published(run, hub, online):
    hub.pays = False
    done = online("publish", run, REPO, "--space")
    assert done.code == 2 and "paid plan" in done.err and "HTTP 402" in done.err
    assert f"The model was published at {hub.url}/{REPO}/commit/{hub.repos[REPO].head}" in done.err
    assert "model.safetensors" in hub.repos[REPO].files and SPACE not in hub.repos
    hub.pays = True
    assert online("publish", run, REPO, "--space").code == 0 and len(hub.repos[REPO].commits) == 2


def test_a_licence_that_the_hub_does_not_list_is_linked_by_a_url(run, hub, online):
    done = online("publish", run, REPO, "--space", "--licence", "clinic-terms")
    assert done.code == 0, done.err
    for repo, card in [(REPO, "README.md"), (SPACE, "README.md"), (SPACE, "model/README.md")]:
        metadata = yaml.safe_load(hub.repos[repo].files[card].decode().split("---\n")[1])
        assert metadata["license_link"] == f"https://huggingface.co/{REPO}#licence"
