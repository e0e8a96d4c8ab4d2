import copy

import numpy as np
import pandas as pd
import pytest
import torch

from fairdisco_hub import FairDisCo, run_benchmark, train_model
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images import decoding
from fairdisco_hub.models import precision as precisions
from fairdisco_hub.models.features import (
    Cut,
    cache_features,
    choose_pass_size,
    cut_before_classifier,
    name_features_folder,
)
from fairdisco_hub.records.settings import DataOptions


@pytest.fixture
def net():
    return FairDisCo("test_vit", image_size=32).eval()


def folder_of(model, precision="fp32"):
    return name_features_folder(model, cut_before_classifier(model), precision)


CHANGES = {
    "weights": lambda model: model.net.norm.bias.data.add_(1e-4),
    "architecture": lambda model: model.net.pretrained_cfg.update(architecture="deit_tiny_patch16_224"),
    "model_args": lambda model: model.spec.model_args.update(global_pool="avg"),
    "mean": lambda model: setattr(model.spec, "mean", (0.1, 0.2, 0.3)),
    "std": lambda model: setattr(model.spec, "std", (0.1, 0.2, 0.3)),
    "framing": lambda model: setattr(model.spec, "image_size", 48),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_part_of_the_model_invalidates_the_cache(net, change):
    changed = copy.deepcopy(net)
    assert folder_of(changed) == folder_of(net)
    CHANGES[change](changed)
    assert folder_of(changed) != folder_of(net)


def test_so_do_the_cut_the_precision_and_the_decoder(net, monkeypatch):
    cut = cut_before_classifier(net)
    folders = [folder_of(net), folder_of(net, "bf16")]
    folders.append(name_features_folder(net, Cut("block 1", cut.tensors, cut.compute)))
    monkeypatch.setattr(decoding, "DECODER_VERSION", 99)
    assert len({*folders, folder_of(net)}) == 4


def test_models_that_differ_only_after_the_cut_share_it(net):
    other = FairDisCo("test_vit", 5, image_size=32, neck_width=8, heads=[])
    other.net.load_state_dict(net.net.state_dict(), strict=False)
    assert folder_of(other) == folder_of(net)


def test_only_missing_and_damaged_entries_are_computed_and_to_the_same_bits(net):
    prepared = prepare("synthetic:n=36", DataOptions(protocol="all"), net.framing)
    whole, sizes, everything = cut_before_classifier(net), [], np.arange(len(prepared.rows))
    cut = Cut(whole.name, whole.tensors, lambda images: sizes.append(len(images)) or whole.compute(images))
    features = cache_features(net, prepared.cache, list(prepared.rows["content"]), everything, cut)
    first = features.read(everything)
    with torch.no_grad():
        pixels = net.normalise(net.framing.test_view(torch.from_numpy(prepared.read(everything))))
        np.testing.assert_allclose(
            first, net.net.forward_head(net.net.forward_features(pixels), True), atol=1e-5
        )

    damaged = features.folder / features.contents[21]
    damaged.write_bytes(b"\0\0\0\0" + damaged.read_bytes()[4:])
    (features.folder / features.contents[3]).unlink()
    with pytest.raises(FairDiscoError, match="changed while in use"):
        features.read(np.array([21]))
    sizes.clear()
    np.testing.assert_array_equal(
        cache_features(net, prepared.cache, list(prepared.rows["content"]), everything, cut).read(everything),
        first,
    )
    cache_features(net, prepared.cache, list(prepared.rows["content"]), everything, cut)
    assert sizes == [1, choose_pass_size(net.device, "fp32"), 1]  # One image tells the shape.


@pytest.mark.parametrize(
    "backbone", ["test_vit", "test_vit2", "test_vit3", "deit_tiny_distilled_patch16_224", "test_convnext"]
)
def test_pooled_features_are_timms_however_it_pools_and_the_network_is_left_as_it_was(backbone):
    model, images = FairDisCo(backbone, image_size=32).eval(), torch.randn(3, 3, 32, 32)
    with torch.no_grad():
        tokens = model.net.forward_features(images)
        expected = model.net.forward_head(tokens, pre_logits=True)
        torch.testing.assert_close(cut_before_classifier(model).compute(images), expected)
        assert torch.equal(model.net.forward_features(images), tokens)


@pytest.mark.parametrize(
    ("device", "threads", "precision", "images"),
    [("cpu", 2, "fp32", 8), ("cpu", 2, "bf16", 32), ("cpu", 96, "fp32", 64), ("cuda", 1, "fp16", 64)],
)
def test_a_pass_fits_the_device(monkeypatch, device, threads, precision, images):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert choose_pass_size(torch.device(device), precision) == images


@pytest.mark.parametrize(("asked", "used"), [("auto", "bf16"), ("fp32", "fp32")])
def test_training_and_a_benchmark_share_features_in_the_hardwares_precision(
    monkeypatch, tmp_path, asked, used
):
    monkeypatch.setattr(precisions, "_cpu_gains_from_bf16", lambda: True)
    monkeypatch.setenv("FAIRDISCO_CACHE", str(tmp_path / "cache"))
    how = {"device": "cpu", "precision": asked}
    tiny = {"backbone": "test_vit", "pretrained": False, "image_size": 32, "epochs": 1}
    run = train_model("synthetic:n=120", tmp_path / "run", recipe="frozen", **tiny, **how)
    (scored,) = run_benchmark(tmp_path / "run", data="synthetic:n=120", out=tmp_path / "scored", **how)

    assert run.training.precision == scored.record.settings["scoring_precision"] == used
    model = FairDisCo.from_pretrained(tmp_path / "run" / "model")
    assert list((tmp_path / "cache" / "features-v2").iterdir()) == [folder_of(model, used)]
    trained, benchmarked = (
        pd.read_csv(next(tmp_path.glob(f"{at}/*predictions.csv"))) for at in ("run", "scored")
    )
    pd.testing.assert_frame_equal(trained, benchmarked, atol=1e-5)
