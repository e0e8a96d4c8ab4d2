import numpy as np
import pytest
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fairdisco_hub.data.sources.synthetic import make_synthetic_source
from fairdisco_hub.duplicates.by_hash import find_copies
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.records.settings import DataOptions
from tests.images.test_decoding import swapped_profile
from tests.support.data_fixtures import encoded, picture

pytestmark = pytest.mark.usefixtures("empty_cache")


def photograph(seed):
    coarse = np.random.default_rng(seed).integers(60, 200, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((240, 180), Image.Resampling.BICUBIC)


def scaled(image, factor):
    return image.resize((round(image.width * factor), round(image.height * factor)))


def pairs_of(paths, scaler=None):
    cache = ImageCache(scaler)
    pairs = find_copies([checked.content for checked in cache.fill(paths)], cache)
    return list(pairs.itertuples(index=False, name=None))


def saved(folder, files):
    paths = [folder / f"{number}.jpg" for number in range(len(files))]
    for path, contents in zip(paths, files, strict=True):
        path.write_bytes(contents)
    return paths


def sets_of(pairs, count):
    a, b, _ = np.array(pairs).T
    return connected_components(coo_array((np.ones(len(a)), (a, b)), shape=(count, count)), directed=False)[1]


@pytest.mark.parametrize("scaler", [None, Framing(14), Framing(64)])
def test_identical_resaved_and_resized_copies_are_found_whatever_the_scaler(tmp_path, scaler):
    originals = [photograph(seed) for seed in range(6)]
    copies = [
        encoded(originals[0]),
        encoded(originals[1], "JPEG", quality=60),
        encoded(scaled(originals[2], 0.75), "JPEG"),
        encoded(scaled(originals[3], 0.5), "WEBP"),
        encoded(originals[4].resize((224, 224))),
    ]
    paths = saved(tmp_path, [*map(encoded, originals), *copies])
    assert pairs_of(paths, scaler) == [(number, number + 6, number == 0) for number in range(5)]


def test_a_copy_that_lost_its_profile_or_its_turn_is_found(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    files = [
        encoded(photograph(0), "JPEG", icc_profile=swapped_profile()),
        encoded(scaled(photograph(0), 0.75), "JPEG"),
        encoded(photograph(1), "JPEG", exif=exif),
        encoded(scaled(photograph(1), 0.75), "JPEG"),
        encoded(photograph(1).transpose(Image.Transpose.ROTATE_270)),
    ]
    assert pairs_of(saved(tmp_path, files)) == [(0, 1, False), (2, 3, False), (2, 4, False)]


def test_thumbnails_are_made_once_for_every_scaler(tmp_path, decodes):
    paths = saved(tmp_path, [encoded(photograph(0)), encoded(photograph(0), "JPEG")])
    for scaler in (Framing(14), Framing(14), None):
        assert pairs_of(paths, scaler) == [(0, 1, False)]
    assert len(decodes) == 2


def test_blank_pictures_are_copies_only_as_identical_files(tmp_path):
    assert pairs_of(saved(tmp_path, [encoded(picture(number)) for number in (1, 2, 1)])) == [(0, 2, True)]
    assert pairs_of([]) == []


def test_many_copies_of_two_photographs_make_two_sets_with_few_pairs(tmp_path):
    files = [
        encoded(scaled(photograph(number % 2), 0.5), "JPEG", quality=60 + number // 10) + bytes(number)
        for number in range(200)
    ]
    pairs = pairs_of(saved(tmp_path, files))
    assert sets_of(pairs, 200).tolist() == [0, 1] * 100
    assert len(pairs) < 4 * 200


def test_a_shared_black_frame_makes_no_copies(tmp_path):
    y, x = np.mgrid[-1:1:128j, -1:1:128j]
    inside = 200 * (np.hypot(x, y) < 0.9)
    views = [inside - 60 * (np.hypot(x - centre, y) < 0.15) for centre in (-0.3, 0, 0.3)]
    assert pairs_of(saved(tmp_path, [encoded(Image.fromarray(v.astype(np.uint8))) for v in views])) == []


@pytest.mark.slow
def test_the_demos_pictures_hold_no_copies():
    rows = make_synthetic_source("synthetic:n=1800,link=0.8,test_link=0", DataOptions()).rows
    assert pairs_of(rows["path"].tolist()) == []


@pytest.mark.slow
def test_real_originals_are_paired_with_their_scaled_copies_alone(shared):
    originals = sorted((shared / "originals").iterdir())
    copies = [shared / "fitzpatrick17k/images" / path.name for path in originals]
    count = len(originals)
    assert pairs_of([*originals, *copies]) == [(number, number + count, False) for number in range(count)]
