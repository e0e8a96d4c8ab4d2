import hashlib

import numpy as np
import pytest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.data.overlap import find_trained_on, list_hashes
from fairdisco_hub.images import hashing
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.images.hashing import hash_look
from fairdisco_hub.models.lineage import unite_hashes
from fairdisco_hub.records.settings import DataOptions
from tests.data.test_copies import photograph, scaled
from tests.support.data_fixtures import encoded, picture

pytestmark = pytest.mark.usefixtures("empty_cache")


def dataset(folder, images, scaler=None, prefix=""):
    folder.mkdir()
    names = [f"{prefix}{number}.jpg" for number in range(len(images))]
    for name, image in zip(names, images, strict=True):
        (folder / name).write_bytes(encoded(image, "JPEG"))
    lines = [f"{name},{('benign', 'malignant')[number % 2]},1" for number, name in enumerate(names)]
    (folder / "table.csv").write_text("\n".join(["image,label,skin_type", *lines]))
    return prepare(folder, DataOptions(protocol="all"), scaler)


def listed(prepared):
    return list_hashes(prepared.rows["content"].tolist(), prepared.cache)


def short(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@pytest.mark.parametrize("scaler", [None, Framing(64)])
def test_renamed_and_scaled_photographs_are_known_under_any_framing(tmp_path, scaler):
    stored = listed(dataset(tmp_path / "a", [photograph(seed) for seed in range(4)], Framing(14)))
    copies = dataset(tmp_path / "b", [scaled(photograph(seed), 0.75) for seed in (3, 7, 0, 8)], scaler, "new")
    assert find_trained_on(stored, copies).tolist() == [True, False, True, False]
    assert not find_trained_on(stored, copies, "validation").any()
    same_names = dataset(tmp_path / "c", [photograph(seed) for seed in range(4, 8)], scaler)
    assert not find_trained_on(stored, same_names).any()


def test_a_blank_picture_is_known_by_its_bytes_alone(tmp_path):
    stored = listed(dataset(tmp_path / "a", [picture(0), picture(50)]))
    assert find_trained_on(stored, dataset(tmp_path / "b", [picture(50), picture(55)])).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("whole", [False, True])
def test_format_1_is_read_alone_and_in_a_childs_list(tmp_path, whole):
    old = dataset(tmp_path / "a", [photograph(0), photograph(1)], Framing(32))
    lines = [
        f"{short(str(number))} {short(content)} {hash_look(old.read([number])[0])}"
        for number, content in enumerate(old.rows["content"])
    ]
    parent = "\n".join(["fairdisco training hashes, format 1: id, contents, look", *lines, ""]).encode()
    child = listed(dataset(tmp_path / "b", [photograph(2), photograph(3)]))
    images = [scaled(photograph(0), 0.75), photograph(9), photograph(1), scaled(photograph(2), 0.75)]
    tested = dataset(tmp_path / "c", images, Framing(32, whole))
    assert find_trained_on(parent, tested).tolist() == [True, False, True, False]
    assert find_trained_on(unite_hashes(parent, child), tested).tolist() == [True, False, True, True]
    with pytest.raises(FairDiscoError, match="parent's list of training hashes is damaged"):
        unite_hashes(parent + b"cut", child)


def test_a_fingerprint_tells_near_distances_and_nothing_of_far_ones():
    random = np.random.default_rng(0)
    points = random.normal(0, 3, (300, 146))
    steps = random.normal(0, 146**-0.5, points.shape)
    # A normal step of deviation d crosses a stripe of width 5 with probability d * sqrt(2 / pi) / 5.
    for distance, share in [(1, 0.16), (10, 0.5), (100, 0.5)]:
        flipped = hashing.take_fingerprints(points) ^ hashing.take_fingerprints(points + distance * steps)
        assert np.unpackbits(flipped).mean() == pytest.approx(share, abs=0.01)


@pytest.mark.slow
def test_no_other_synthetic_picture_is_taken_for_a_training_one():
    trained, other = (
        prepare(f"synthetic:n=1800,seed={seed}", DataOptions(protocol="all")) for seed in (0, 1)
    )
    assert not find_trained_on(listed(trained), other).any()
