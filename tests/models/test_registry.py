import copy
import subprocess
import sys

import pytest
import timm
import torch
from timm.models import group_parameters

import fairdisco_hub

NAMES = timm.list_models("fairdisco_*", exclude_filters="fairdisco_skin")


def test_the_registry_holds_the_four_entries():
    backbones = ["convnext_tiny", "resnet18", "resnet50", "vit_small_patch14_dinov2"]
    assert [f"fairdisco_{backbone}" for backbone in backbones] == NAMES


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_timm_contract(name):
    model = timm.create_model(name, num_classes=5, img_size=56).eval()
    images = torch.randn(2, 3, 56, 56)
    features = model.forward_features(images)
    z, logits = model.forward_head(features, pre_logits=True), model(images)
    assert isinstance(model, fairdisco_hub.FairDisCo)
    assert logits.shape == (2, model.num_classes) == (2, 5)
    assert z.shape == (2, model.head_hidden_size)
    assert model.num_features in features.shape
    torch.testing.assert_close(model.get_classifier()(z), logits)
    assert model.heads.group(z).shape == (2, 6)
    assert model.heads.projection(z).shape == (2, 128)
    assert len(model.forward_intermediates(images, intermediates_only=True)) == len(model.feature_info)

    cfg = model.pretrained_cfg
    assert cfg == model.default_cfg and cfg["architecture"] == name
    assert model.get_submodule(cfg["classifier"]) is model.get_classifier()
    assert model.get_submodule(cfg["first_conv"]).in_channels == 3
    assert timm.data.resolve_model_data_config(model)["input_size"] == (3, 56, 56)
    for coarse in (False, True):
        ours = group_parameters(model, model.group_matcher(coarse=coarse))
        stock = group_parameters(model.net, model.net.group_matcher(coarse=coarse))
        inner = [
            [key.removeprefix("net.") for key in keys if key.startswith("net.")] for keys in ours.values()
        ]
        assert [keys for keys in inner if keys] == list(stock.values())

    model.set_grad_checkpointing(True)
    model.set_grad_checkpointing(False)
    torch.testing.assert_close(copy.deepcopy(model)(images), logits)
    model.reset_classifier(0)
    torch.testing.assert_close(model(images), z)
    model.reset_classifier(9)
    assert model(images).shape == (2, 9)

    grey = timm.create_model(name, in_chans=1, img_size=56, features_only=True).eval()
    assert [level.shape[1] for level in grey(images[:, :1])] == grey.feature_info.channels()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_model_can_be_scripted_and_exported():
    model = timm.create_model("fairdisco_resnet18").eval()
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(torch.jit.script(model)(images), model(images))
    torch.testing.assert_close(torch.export.export(model, (images,)).module()(images), model(images))


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["fairdisco_hub, timm", "timm, fairdisco_hub"])
def test_either_import_order_registers(imports):
    code = f"import {imports}; print(timm.create_model('fairdisco_resnet18').num_classes)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3\n"


@pytest.mark.slow
@torch.no_grad()
def test_dinov2_gives_what_transformers_gives():
    from transformers import AutoModel

    try:
        ours = timm.create_model("fairdisco_vit_small_patch14_dinov2", pretrained=True, img_size=518).eval()
    except fairdisco_hub.FairDiscoError as error:
        pytest.skip(str(error))
    images = torch.randn(1, 3, 518, 518, generator=torch.Generator().manual_seed(0))
    expected = AutoModel.from_pretrained("facebook/dinov2-small")(images).pooler_output
    z = ours.forward_head(ours.forward_features(images), pre_logits=True)
    torch.testing.assert_close(z, expected, atol=1e-3, rtol=1e-3)
