"""The rule on what an output may replace, checked cache entries, and YAML as people write it."""

import errno
import os

import pytest

from fairdisco_hub import files
from fairdisco_hub.errors import FairDiscoError

PAGE = "<html><footer>Made by fairdisco-hub.</footer></html>"


@pytest.mark.parametrize(
    "before", [None, "", PAGE, " " * 5_000_000 + PAGE], ids=["free", "empty", "ours", "long"]
)
def test_an_output_takes_a_free_name_or_replaces_its_own_kind(tmp_path, before):
    path = tmp_path / "page.html"
    if before is not None:
        path.write_text(before)
    files.write_output(path, "new" + PAGE, files.PAGE_MARK, inputs=["synthetic", None, "x" * 5000, tmp_path])
    assert path.read_text() == "new" + PAGE


def test_an_output_replaces_nothing_else(tmp_path):
    theirs, ours, link = tmp_path / "theirs.html", tmp_path / "ours.html", tmp_path / "link.html"
    theirs.write_text("<html>Notes on fairdisco-hub</html>")
    ours.write_text(PAGE)
    link.symlink_to(ours)
    os.mkfifo(tmp_path / "pipe")
    for path, cause in [
        (theirs, "not an earlier output"),
        (tmp_path / "pipe", "not an earlier output"),
        (tmp_path, "is a folder"),
        (theirs / "below" / "page.html", "is a file"),
        (link, "is an input"),
    ]:
        with pytest.raises(FairDiscoError, match=cause):
            files.write_output(path, "new", files.PAGE_MARK, inputs=[str(ours)])
    assert (theirs.read_text(), ours.read_text()) == ("<html>Notes on fairdisco-hub</html>", PAGE)


def test_a_failed_write_names_its_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"Could not write .*a\.csv: No space left") as caught:
        files.write_file(tmp_path / "a.csv", "new")
    assert caught.value.errno == errno.ENOSPC
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_any_damage_to_a_cache_entry_shows(tmp_path):
    path = tmp_path / "entry"
    assert files.read_cached(path) is None
    files.write_cached(path, b"features")
    assert files.read_cached(path) == b"features"
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:end] for end in range(len(whole))), bytes(len(whole)), bytes(4)]:
        path.write_bytes(damaged)
        assert files.read_cached(path) is None


def test_an_exponent_makes_a_number():
    read = files.parse_yaml("[1e-3, 3E4, -2.5e3, .5e-1, '1e-3', 1e, e3, 1e-3x, 12]")
    assert read == [0.001, 30000.0, -2500.0, 0.05, "1e-3", "1e", "e3", "1e-3x", 12]


@pytest.mark.parametrize("text", ["epochs: 1\nepochs: 2", "a:\n  - {epochs: 1, 'epochs': 2}"])
def test_a_repeated_name_is_refused(tmp_path, text):
    (tmp_path / "suite.yaml").write_text(text)
    with pytest.raises(FairDiscoError, match="'epochs' is given a second time on line 2"):
        files.read_mapping(tmp_path / "suite.yaml", "suite")


def test_a_merged_name_may_be_given_again():
    assert files.parse_yaml("a: &a {x: 1}\nb: {<<: *a, x: 2}")["b"] == {"x": 2}
