import copy

import numpy as np
import pytest
import torch

from fairdisco_hub import FairDisCo
from fairdisco_hub.data.prepare import prepare
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images import decoding
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.scoring.features import Cut, before_classifier, cached_features, features_folder


@pytest.fixture
def net():
    return FairDisCo("test_vit", image_size=32).eval()


def folder_of(model, precision="fp32"):
    return features_folder(model, before_classifier(model), precision)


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
    cut = before_classifier(net)
    folders = [folder_of(net), folder_of(net, "bf16")]
    folders.append(features_folder(net, Cut("block 1", cut.tensors, cut.compute)))
    monkeypatch.setattr(decoding, "DECODER_VERSION", 99)
    assert len({*folders, folder_of(net)}) == 4


def test_models_that_differ_only_after_the_cut_share_it(net):
    other = FairDisCo("test_vit", 5, image_size=32, neck_width=8, heads=[])
    other.net.load_state_dict(net.net.state_dict(), strict=False)
    assert folder_of(other) == folder_of(net)


def test_only_missing_and_damaged_entries_are_computed_and_to_the_same_bits(net):
    prepared = prepare("synthetic:n=36", DataOptions(protocol="all"), net.framing)
    whole, sizes, everything = before_classifier(net), [], np.arange(len(prepared.rows))
    cut = Cut(whole.name, whole.tensors, lambda images: sizes.append(len(images)) or whole.compute(images))
    features = cached_features(net, prepared, everything, cut)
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
    np.testing.assert_array_equal(cached_features(net, prepared, everything, cut).read(everything), first)
    cached_features(net, prepared, everything, cut)
    assert sizes == [1, 16, 1]  # One image tells the shape.
