"""The cache is its owner's alone, and can be listed and cleared without harm to anything beside it."""

import stat
import zipfile

import pytest

from fairdisco_hub import clear_cache, list_cache
from fairdisco_hub.data.archives import unpack
from fairdisco_hub.files import cache_folder
from fairdisco_hub.images.cache import store

ENTRY = f"images-v1/square-32/ab/{'ab' * 32}"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRDISCO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"12345")
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)


@pytest.mark.parametrize("first", ["picture", "archive"])
def test_a_new_cache_is_private_whatever_makes_it(cache, tmp_path, first):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.jpg", "pixels")
    store(b"pixels") if first == "picture" else unpack(tmp_path / "a.zip")
    assert [mode(path) for path in (cache, *cache.iterdir())] == [0o700, 0o700]
    clear_cache()
    assert list(cache.iterdir()) == []


def test_an_earlier_cache_is_closed_when_it_is_next_used(cache):
    put(cache, ENTRY)
    cache_folder()
    assert mode(cache) == mode(cache / "images-v1") == 0o700


def test_a_folder_with_other_things_keeps_them_and_their_modes(cache):
    theirs = {"notes.txt", "photos/a.jpg", f"images-v7/{'ab' * 16}.jpg", "images-v1/mine.txt"}
    put(cache, ENTRY, *theirs)
    store(b"abc")
    listed = list_cache()
    assert (listed.files, listed.bytes) == (
        {"embedded-v1": 1, "images-v1": 1},
        {"embedded-v1": 3, "images-v1": 5},
    )
    assert {path.name for path in (cache, *cache.iterdir()) if mode(path) != 0o755} == set(listed.files)
    assert clear_cache().files == listed.files
    assert {path.relative_to(cache).as_posix() for path in cache.rglob("*") if path.is_file()} == theirs


def test_listing_makes_no_cache(cache):
    assert list_cache().files == {} and not cache.exists()
