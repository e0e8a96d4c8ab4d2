"""`load_dataset`, and data that comes as a `datasets` dataset."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import datasets
import numpy as np
import pytest
from PIL import Image

from fairdisco_hub import FairDiscoError, load_dataset
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import Tiny, encoded, numbers_shown, picture

COMMIT = "c" * 40


@pytest.fixture
def dataset(rows):
    """With the trap of `ClassLabel`: the skin type "1" is the number 0."""
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["malignant", "benign"]),
        "skin_type": datasets.ClassLabel(names=[*"123456"]),
    }
    columns = {
        "image": [
            {"bytes": encoded(picture(number)), "path": name} for number, name in rows["image"].items()
        ],
        "label": [1, 0] * 30,
        "skin_type": [number // 10 for number in range(60)],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


@pytest.fixture
def hub():
    """As much of the Hub as `datasets` asks for, on the loopback. `.files` are those of `clinic/lesions`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path = unquote(urlsplit(self.path).path)
            server.requests.append(path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            files = [
                {"type": "file", "path": name, "size": len(body), "oid": COMMIT}
                for name, body in server.files.items()
            ]
            status, headers, body = 200, {"X-Repo-Commit": COMMIT}, b""
            if "clinic/lesions" not in path:
                status, headers = 404, {"X-Error-Code": "RepoNotFound"}
            elif "/tree/" in path or "/paths-info/" in path:
                body = json.dumps(files).encode()
            elif path.startswith("/api/"):
                siblings = [{"rfilename": name} for name in server.files]
                body = json.dumps({"id": "clinic/lesions", "sha": COMMIT, "siblings": siblings}).encode()
            elif (name := path.split("/", 6)[-1]) in server.files:
                body = server.files[name]
                headers["ETag"] = hashlib.sha256(body).hexdigest()
            else:
                status, headers["X-Error-Code"] = 404, "EntryNotFound"
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_load_dataset_gives_the_rows_that_training_uses(folder, rows):
    loaded, prepared = load_dataset(folder, fold=2), prepare(folder, DataOptions(fold=2))
    assert list(loaded) == ["train", "validation", "test"]
    for split, part in loaded.items():
        assert list(part["id"]) == prepared.rows["id"][prepared.rows["split"] == split].tolist()
        for example in part:
            number = example["image"].getpixel((0, 0))[0]
            label = part.features["label"].int2str(example["label"])
            assert [example["id"], label, example["group"]] == rows.loc[number].tolist()
    assert list(load_dataset(folder, protocol="all")) == ["test"]
    again = prepare(loaded, DataOptions())
    assert again.info.digest == prepared.info.digest


def test_load_dataset_has_our_colours_numbered_classes_and_warnings(folder, rows):
    Image.fromarray(np.full((8, 8), 90 * 257, dtype=np.uint16)).save(folder / "images/000.png")
    (folder / "images/059.png").unlink()
    test = load_dataset(rows.assign(label=[1, 10, 2] * 20), images=folder, protocol="all")["test"]
    assert test[0]["image"].getpixel((0, 0)) == (90, 90, 90)
    assert (test.features["label"].names, test[:3]["label"]) == (["1", "2", "10"], [0, 2, 1])
    assert "Partial data: 59 of the 60" in test.info.description


def test_a_dataset_in_every_form_equals_the_folder(folder, dataset, tmp_path):
    dataset.save_to_disk(tmp_path / "saved")
    (tmp_path / "repository/data").mkdir(parents=True)
    dataset.to_parquet(parquet := tmp_path / "repository/data/train-00000-of-00001.parquet")
    wanted = prepare(folder, DataOptions()).info.digest
    forms = [
        dataset,
        dataset.shuffle(0),
        datasets.DatasetDict(train=dataset),
        tmp_path / "saved",
        parquet,
        parquet.parents[1],
    ]
    assert [prepare(form, DataOptions()).info.digest for form in forms] == [wanted] * len(forms)


def test_pictures_in_memory_and_with_no_names(rows):
    frame = rows.drop(columns="image").assign(photo=[picture(number) for number in range(60)])
    for data in (frame, datasets.Dataset.from_dict(frame.to_dict("list"))):
        prepared = prepare(data, DataOptions(), Tiny())
        assert prepared.rows["id"].tolist() == [f"row-{number + 1}" for number in numbers_shown(prepared)]
        assert len(prepared.rows) == 60
    with pytest.raises(FairDiscoError, match="The data is a list"):
        load_dataset([1, 2])


def test_a_url_is_not_fetched(hub, rows):
    rows["image"] = f"{hub.url}/" + rows["image"]
    for data in (rows, datasets.Dataset.from_pandas(rows).cast_column("image", datasets.Image())):
        with pytest.raises(FairDiscoError, match="URLs are not fetched"):
            load_dataset(data)
    assert hub.requests == []


@pytest.mark.slow
def test_a_hub_dataset_through_the_real_client(hub, dataset, tmp_path):
    for split, numbers in {"train": range(48), "test": range(48, 60)}.items():
        dataset.select(numbers).to_parquet(tmp_path / "part")
        hub.files[f"{split}.parquet"] = (tmp_path / "part").read_bytes()
    environment = os.environ | {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_XET": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    }

    def run(name):
        script = "from fairdisco_hub.cli.app import main; main()"
        command = [sys.executable, "-c", script, "data", name, "--json"]
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    found = run("clinic/lesions")
    assert found.returncode == 0, found.stderr
    summary = json.loads(found.stdout)
    assert (summary["name"], summary["usable_rows"]) == ("clinic/lesions", 60)
    assert summary["splits"]["test"] == {"benign": {"5": 1, "6": 5}, "malignant": {"5": 1, "6": 5}}
    absent = run("clinic/typo")
    assert absent.returncode == 2
    assert "did not load as a Hub dataset" in absent.stderr
