import json
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from fairdisco_hub import FairDiscoError
from fairdisco_hub.duplicates import by_embedding
from fairdisco_hub.images.cache import ImageCache
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.models.backbones import building as backbones


def texture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((160, 120), Image.Resampling.BICUBIC)


def unit_vectors(count, width):
    vectors = np.random.default_rng(0).standard_normal((count, width), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def lines_up(original, copy):
    scale = by_embedding.WholePicture()
    return by_embedding.correlate_windows(
        scale(original), by_embedding.compute_whole_pattern(scale(copy))[None]
    )[0]


@pytest.fixture
def small(tmp_path, empty_cache):
    """Ten textures, of which 7 is a crop of 0, 8 a mirror image of 1, and 9 the same file as 2."""
    images = [
        *map(texture, range(7)),
        texture(0).crop((20, 5, 148, 101)),
        ImageOps.mirror(texture(1)),
        texture(2),
    ]
    (tmp_path / "data").mkdir()
    for number, image in enumerate(images):
        image.save(tmp_path / f"data/{number}.jpg")
    columns = {"image": range(10), "label": [*"abababa", "=b", *"ba"], "group": [1] * 8 + [2, -1]}
    pd.DataFrame(columns).to_csv(tmp_path / "data/table.csv", index=False)
    return tmp_path / "data"


def test_the_search_equals_a_full_sort():
    vectors = unit_vectors(100, 8)
    positions, cosines = by_embedding.find_nearest(vectors, 3)
    assert (positions == np.argsort(-vectors @ vectors.T, axis=1)[:, 1:4]).all()
    assert cosines == pytest.approx(np.einsum("nd,nkd->nk", vectors, vectors[positions]), abs=1e-6)


def test_the_search_never_holds_all_the_cosines():
    vectors = unit_vectors(20_000, 16)  # Their cosines are 1.6 GB.
    vectors[-1] = vectors[0]
    tracemalloc.start()
    positions, _ = by_embedding.find_nearest(vectors, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (positions[0, 0], positions[-1, 0]) == (19_999, 0)
    assert peak < 400e6


@pytest.mark.parametrize("box", [(0, 0, 128, 120), (16, 12, 144, 108), (29, 3, 157, 99), (0, 0, 160, 120)])
def test_a_crop_lines_up_mirrored_or_not(box):
    crop = texture(0).crop(box)
    assert (
        min(lines_up(texture(0), crop), lines_up(texture(0), ImageOps.mirror(crop)))
        > by_embedding.LEAST_ALIGNMENT
    )
    assert lines_up(texture(1), crop) < 0.5


def test_blank_pictures_line_up_with_nothing():
    assert lines_up(Image.new("RGB", (9, 9), (91, 7, 3)), Image.new("RGB", (9, 9), (200, 100, 51))) < 0.5


def test_pairs_are_written_marked_and_keep_a_cluster_on_one_side(small, cli, monkeypatch):
    embedded = []

    def tokens(pixels):  # These are all far apart, so only alignment can find the copies.
        embedded.extend({picture.tobytes() for picture in pixels})
        return unit_vectors(len(pixels), by_embedding.WIDTH)

    monkeypatch.setattr(by_embedding, "_build_embedder", lambda device: tokens)
    for _ in range(2):
        result = cli("data", small, "--find-duplicates", small / "duplicates.csv", "--json")
    assert len(embedded) == 9
    pairs = pd.read_csv(small / "duplicates.csv").sort_values("a")
    assert pairs[["a", "b", "match", "labels_differ", "groups_differ", "label_b"]].to_numpy().tolist() == [
        [0, 7, "model-labelled", True, False, "'=b"],
        [1, 8, "model-labelled", False, True, "b"],
        [2, 9, "exact", False, False, "a"],
    ]
    counts = {
        "pairs": 3,
        "exact": 1,
        "labels_differ": 1,
        "groups_differ": 1,
        "across_splits": 0,
        "across_datasets": 0,
        "largest_cluster": 2,
    }
    assert json.loads(result.out)["duplicates"] == {"file": str(small / "duplicates.csv"), **counts}


def test_without_weights_exact_copies_can_still_be_found(small, cli, monkeypatch):
    def offline(*_, **__):
        raise FairDiscoError("offline")

    monkeypatch.setattr(backbones, "create_backbone", offline)
    search = ("data", small, "--find-duplicates", small / "duplicates.csv")
    refused = cli(*search)
    assert (refused.code, "--exact-only" in refused.err) == (2, True)
    assert "1 exact, and 0 near" in cli(*search, "--exact-only").out
    (small / "9.jpg").unlink()
    assert "0 exact, and 0 near" in cli(*search, "--exact-only").out


def test_an_embedding_is_made_again_if_it_is_damaged_or_any_input_changes(tmp_path, monkeypatch, empty_cache):
    calls = []

    def tokens(pixels):
        calls.append(len(pixels))
        return np.ones((len(pixels), by_embedding.WIDTH), dtype=np.float32)

    def embedded_anew():
        before, cache = len(calls), ImageCache(by_embedding.WholePicture())
        vectors = by_embedding.embed(cache, [cache.fill([tmp_path / "a.png"])[0].content])
        assert vectors == pytest.approx(by_embedding.WIDTH**-0.5)
        return len(calls) > before

    monkeypatch.setattr(by_embedding, "_build_embedder", lambda device: tokens)
    texture(0).save(tmp_path / "a.png")
    assert embedded_anew() and not embedded_anew()
    (entry,) = empty_cache.glob("features-*/*/*")
    entry.write_bytes(b"\1" + entry.read_bytes()[1:])
    assert embedded_anew()
    texture(1).save(tmp_path / "a.png")
    assert embedded_anew()
    for name, value in [
        ("duplicates.by_embedding.BACKBONE", "another/dinov2-small"),
        ("duplicates.by_embedding.WholePicture.key", "whole-112-nearest"),
        ("images.decoding.DECODER_VERSION", 99),
    ]:
        monkeypatch.setattr(f"fairdisco_hub.{name}", value)
        assert embedded_anew() and not embedded_anew(), name


def test_another_file_is_not_written_over(small, cli):
    before = (small / "table.csv").read_bytes()
    assert cli("data", small, "--find-duplicates", small / "table.csv", "--exact-only").code == 2
    assert (small / "table.csv").read_bytes() == before


@pytest.mark.slow
def test_copies_planted_among_real_photographs_are_found(shared, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(by_embedding.BACKBONE, "model.safetensors"), str):
        pytest.skip(f"{by_embedding.BACKBONE} has not been downloaded")
    paths = [
        shutil.copy(path, tmp_path / f"{n}.jpg")
        for n, path in enumerate(sorted((shared / "originals").iterdir())[:60])
    ]
    for number in range(20):
        image = decode(paths[number])
        image = ImageOps.mirror(
            image.crop((0, image.height // 10, image.width * 8 // 10, image.height * 9 // 10))
        )
        paths.append(tmp_path / f"copy {number}.jpg")
        image.reduce(2).save(paths[-1], quality=50)
    rows = pd.DataFrame({"id": [path.stem for path in paths], "path": paths, "label": "a", "group": "1"})
    pairs = by_embedding.find_duplicates(rows)
    planted = (pairs["b"] == "copy " + pairs["a"]).sum()
    assert planted >= 18
    assert len(pairs) - planted <= 2
