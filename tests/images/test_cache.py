import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.data.archives import unpack
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.images import decoding, framing
from fairdisco_hub.images.cache import ImageCache, map_on_every_core, store
from fairdisco_hub.records.settings import DataOptions
from tests.support.data_fixtures import Tiny, numbers_shown, picture, save_pictures

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_unchanged_data_is_decoded_once_wherever_it_lies(folder, decodes):
    prepare(folder, DataOptions(), Tiny())
    assert len(decodes) == 60
    moved = shutil.copytree(folder, folder.with_name("moved"))
    assert numbers_shown(prepare(moved, DataOptions(fold=1), Tiny())) == list(range(60))
    prepare(folder, DataOptions())
    assert len(decodes) == 60


def test_a_check_without_a_scaler_is_remembered(folder, decodes):
    for _ in range(2):
        prepare(folder, DataOptions())
    assert len(decodes) == 60


def test_a_changed_image_is_noticed_even_with_the_same_size_and_time(folder, decodes):
    path = folder / "images/005.png"
    picture(5).save(path, "BMP")
    prepare(folder, DataOptions(), Tiny())
    before = path.stat()
    picture(99).save(path, "BMP")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert numbers_shown(prepare(folder, DataOptions(), Tiny()))[5] == 99
    assert len(decodes) == 61


def test_reading_in_any_order_into_a_buffer_and_in_a_worker(folder):
    prepared = pickle.loads(pickle.dumps(prepare(folder, DataOptions(), Tiny())))
    buffer = np.zeros((3, 4, 4, 3), dtype=np.uint8)
    assert np.shares_memory(prepared.read(np.array([7, 2, 7]), buffer), buffer)
    assert buffer[:, 3, 3].tolist() == [[7, 0, 77], [2, 0, 77], [7, 0, 77]]


def test_a_short_entry_is_never_read_and_is_made_again(folder, empty_cache):
    prepared = prepare(folder, DataOptions(), Tiny())
    next(empty_cache.rglob(prepared.rows["content"][4])).write_bytes(b"cut")
    with pytest.raises(FairDiscoError, match="cleared while in use"):
        prepared.read([4])
    assert numbers_shown(prepare(folder, DataOptions(), Tiny())) == list(range(60))


def damage(path):
    path.write_bytes(bytes(path.stat().st_size))


def test_damage_of_the_same_size_is_made_good(folder, empty_cache, decodes):
    prepared = prepare(folder, DataOptions(), Tiny())
    damage(next(empty_cache.rglob(prepared.rows["content"][4])))
    assert numbers_shown(prepare(folder, DataOptions(), Tiny())) == list(range(60))
    assert len(decodes) == 61
    damage(store(b"a picture"))
    assert store(b"a picture").read_bytes() == b"a picture"


def test_what_an_unpacked_archive_has_lost_is_unpacked_again(folder, tmp_path):
    archive = Path(shutil.make_archive(str(tmp_path / "packed"), "zip", folder))
    unpacked = unpack(archive)
    untouched = (unpacked / "images/007.png").stat().st_mtime_ns
    (unpacked / "images/005.png").unlink()
    damage(unpacked / "table.csv")
    assert unpack(archive) == unpacked
    for name in ("images/005.png", "table.csv"):
        assert (unpacked / name).read_bytes() == (folder / name).read_bytes()
    assert (unpacked / "images/007.png").stat().st_mtime_ns == untouched


def test_every_input_to_the_pixels_makes_a_new_entry(tmp_path, monkeypatch, decodes):
    def decoded_anew(size=14):
        before = len(decodes)
        ImageCache(framing.Framing(size)).fill([tmp_path / "a.png"])
        return len(decodes) > before

    picture(1).save(tmp_path / "a.png")
    assert decoded_anew() and not decoded_anew()
    assert decoded_anew(size=15)
    picture(2).save(tmp_path / "a.png")
    assert decoded_anew()
    for module, name, value in [
        (framing, "CROP_FRACTION", 0.5),
        (framing, "INTERPOLATION", "bicubic"),
        (decoding, "DECODER_VERSION", 99),
    ]:
        monkeypatch.setattr(module, name, value)
        assert decoded_anew() and not decoded_anew(), name


def test_work_runs_on_every_core_at_once(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    all_four = threading.Barrier(4, timeout=30)
    assert list(map_on_every_core("", lambda item: (all_four.wait(), item)[1], range(8))) == list(range(8))


@pytest.mark.slow
def test_two_runs_fill_one_cache_at_once(tmp_path, empty_cache):
    names = [f"{number:04d}.png" for number in range(1500)]
    save_pictures(tmp_path / "data", names)
    lines = [f"{name},{number % 2},1" for number, name in enumerate(names)]
    (tmp_path / "data/table.csv").write_text("\n".join(["image,label,group", *lines]))
    archive = shutil.make_archive(str(tmp_path / "data"), "zip", tmp_path / "data")
    script = f"""
from tests.images.test_cache import *
print(flush=True)
input()
assert numbers_shown(prepare({archive!r}, DataOptions(), Tiny())) == list(range(1500))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    runs = [subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes) for _ in range(2)]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.stdin.write(b"\n")
    for run in runs:
        run.communicate()
    assert [run.returncode for run in runs] == [0, 0]
    assert len(list(empty_cache.glob("images-*/tiny/*/*"))) == 1500
    assert not list(empty_cache.rglob("*.partial"))
