import json
import shutil

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from fairdisco_hub import FairDisCo, FairDiscoError
from fairdisco_hub.models.backbones.cards import find_related_datasets, read_backbone_card
from fairdisco_hub.records.model import published_backbone
from tests.models.conftest import tiny
from tests.support.makers import edit_json, timm_checkpoint

IMAGES = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
CARD = (
    "---\nlicense: other\nlicense_name: Clinic Terms\ndatasets: [imagenet-1k]\n---\nTuned on HAM10000. Basic."
)


@pytest.fixture
def source(tmp_path):
    folder = timm_checkpoint(tmp_path / "ward-7", mean=(0.1, 0.2, 0.3), std=(0.4, 0.5, 0.6))
    (folder / "README.md").write_text(CARD)
    return folder


def z(model):
    return model.eval().forward_head(model.forward_features(IMAGES), pre_logits=True)


@pytest.mark.parametrize("prefix", ["local-dir:", ""])
def test_a_timm_folder_gives_its_weights_normalisation_and_licence(source, tmp_path, prefix):
    theirs = timm.create_model(f"local-dir:{source}", pretrained=True)
    model = FairDisCo(f"{prefix}{source}", pretrained=True, image_size=32)
    assert torch.equal(z(model), z(theirs))
    assert not torch.equal(model.get_classifier().weight, theirs.get_classifier().weight)
    assert published_backbone(f"{prefix}{source}") == "local-dir:BACKBONE"

    model.save_pretrained(tmp_path / "saved")
    shutil.rmtree(source)
    loaded = FairDisCo.from_pretrained(tmp_path / "saved")
    assert torch.equal(z(loaded), z(theirs))
    assert (loaded.spec.mean, loaded.spec.backbone_licence) == ((0.1, 0.2, 0.3), "clinic-terms")
    assert loaded.spec.pretraining_data == ["imagenet-1k", "HAM10000"]
    for name in ("config.json", "README.md"):
        text = (tmp_path / "saved" / name).read_text()
        assert "ward-7" not in text and "base_model" not in text


def test_what_cannot_be_a_backbone_is_refused(source, tmp_path):
    def refused(folder, message):
        with pytest.raises(FairDiscoError, match=message):
            FairDisCo(f"local-dir:{folder}", pretrained=True)

    weights = source / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(weights).items()}
    save_file({name: tensor for name, tensor in tensors.items() if name != "bn1.bias"}, weights)
    refused(source, "do not fit.*missing: bn1.bias")
    weights.rename(source / "pytorch_model.bin")
    refused(source, "never read")
    edit_json(source / "config.json", model_args={"checkpoint_path": "pytorch_model.bin"})
    refused(source, "would load other files")
    edit_json(source / "config.json", architecture=f"local-dir:{source}", model_args={})
    refused(source, "Unknown backbone")
    (source / "config.json").write_text(json.dumps({"model_type": "bert"}))
    refused(source, "'bert'.*dinov2")
    refused(tmp_path / "absent", "no folder")
    tiny().save_pretrained(tmp_path / "ours")
    refused(tmp_path / "ours", "--init-from")


@pytest.mark.parametrize(
    ("test_set", "expected"),
    [
        ("ISIC 2019", ["marmal88/ham10000", "ISIC"]),
        ("MILK10k", ["ISIC"]),
        ("Fitzpatrick17k", []),
        ("Our Clinic", ["someone/our-clinic"]),
    ],
)
def test_a_card_tells_whether_a_test_set_may_have_been_seen(tmp_path, test_set, expected):
    card = (
        "---\ndatasets: [marmal88/ham10000, someone/our-clinic]\n---\nAlso ISIC_2020, for fascinating skin."
    )
    (tmp_path / "README.md").write_text(card)
    assert find_related_datasets(read_backbone_card(tmp_path).datasets, test_set) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Dinov2Model", {}),
        ("Dinov2ForImageClassification", {"use_swiglu_ffn": True}),
        ("Dinov2WithRegistersModel", {"num_register_tokens": 2}),
        ("ViTModel", {"intermediate_size": 29}),
        ("ViTForImageClassification", {"intermediate_size": 32, "qkv_bias": False}),
        ("SiglipVisionModel", {"intermediate_size": 32}),
        ("SiglipModel", {"intermediate_size": 32}),
    ],
)
def test_transformers_weights_give_transformers_features(tmp_path, kind, options):
    import transformers

    build = getattr(transformers, kind)
    layers = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes = layers | {"image_size": 32, "patch_size": 8} | options
    both = {"vision_config": sizes, "text_config": layers | {"intermediate_size": 8}}
    torch.manual_seed(0)
    theirs = build(build.config_class(**both if kind == "SiglipModel" else sizes)).eval()
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    theirs.save_pretrained(tmp_path / "theirs")
    processor = {"image_mean": [0.1, 0.2, 0.3], "image_std": 0.25}
    (tmp_path / "theirs/preprocessor_config.json").write_text(json.dumps(processor))

    FairDisCo(str(tmp_path / "theirs"), pretrained=True, image_size=32).save_pretrained(tmp_path / "ours")
    ours = FairDisCo.from_pretrained(tmp_path / "ours")
    output = (theirs.vision_model if kind == "SiglipModel" else theirs.base_model)(pixel_values=IMAGES)
    expected = output.pooler_output if "Siglip" in kind else output.last_hidden_state[:, 0]
    torch.testing.assert_close(z(ours), expected, atol=1e-4, rtol=0)
    assert (ours.spec.mean, ours.spec.std) == ((0.1, 0.2, 0.3), (0.25, 0.25, 0.25))
    assert torch.equal(
        timm.create_model(f"local-dir:{tmp_path}/ours", pretrained=True).eval()(IMAGES), ours(IMAGES)
    )


@pytest.mark.slow
def test_a_backbone_from_the_hub_is_fetched_once_and_never_as_a_pickle(source, tmp_path, hub, online):
    (source / "pytorch_model.bin").write_text("a pickle")
    hub.add("someone/skin", source)
    made = f"FairDisCo('hf-hub:someone/skin', pretrained=True).save_pretrained({str(tmp_path / 'saved')!r})"
    assert online(python=f"from fairdisco_hub import FairDisCo; {made}").code == 0
    assert not [request for request in hub.requests if request.endswith(".bin")]
    hub.clear()
    done = online("predict", tmp_path / "saved", tmp_path / "absent.jpg")
    assert "no file or folder" in done.err and hub.requests == []
    card = (tmp_path / "saved/README.md").read_text()
    assert "base_model: someone/skin" in card and "license_link: https://huggingface.co/someone/skin" in card
