import json

import pytest
import timm
import torch
from torch import nn

from fairdisco_hub import FairDisCo, FairDiscoError, Method, register_method
from fairdisco_hub.methods import registry
from fairdisco_hub.training.encoders import require_linear_classifier
from tests.training.conftest import small_run


@pytest.fixture(autouse=True)
def no_methods_of_other_tests(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.mark.parametrize("backbone", ["efficientvit_m0", "shvit_s1", "volo_d1_224"])
def test_our_logits_are_stock_timms_where_the_head_has_more_than_a_classifier(tmp_path, backbone):
    torch.manual_seed(0)
    model = FairDisCo(backbone, image_size=64).eval()
    for name, tensor in model.net.state_dict().items():
        if "head" in name and tensor.is_floating_point():
            tensor.uniform_(0.1, 0.5)
    model.save_pretrained(tmp_path)
    images = torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        stock = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()(images)
        torch.testing.assert_close(model.logits_and_z(model.forward_features(images))[0], stock)
    with pytest.raises(FairDiscoError, match="another kind of head"):
        require_linear_classifier(model, "A frozen backbone")


def test_an_earlier_releases_model_still_gives_the_answers_that_were_tested(tmp_path):
    model = FairDisCo("efficientvit_m0", image_size=64).eval()
    model.net.head.bn.running_mean.fill_(1)
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["fairdisco"]["classifies_z"]
    config["fairdisco"]["format"] = 2
    (tmp_path / "config.json").write_text(json.dumps(config))
    with torch.no_grad():
        features = model.forward_features(torch.randn(2, 3, 64, 64))
        found, _ = FairDisCo.from_pretrained(tmp_path).logits_and_z(features)
        torch.testing.assert_close(found, model.net.head.linear(features.mean(dim=(2, 3))))


def sharpen(model):
    model.net.fc.register_forward_hook(lambda layer, inputs, logits: logits + torch.tensor([3.0, 0, 0]))


def add_a_layer(model):
    model.net.fc = nn.Sequential(model.net.fc, nn.Linear(3, 3))


@pytest.mark.parametrize(("change", "message"), [(sharpen, "is not the one"), (add_a_layer, "does not load")])
def test_a_method_that_changes_the_network_is_refused_before_training(tmp_path, change, message):
    @register_method("changing")
    class Changing(Method):
        def setup(self, model, train):
            change(model)

    with pytest.raises(FairDiscoError, match=message):
        small_run(tmp_path, method="changing")
    assert list(tmp_path.iterdir()) == []


def test_a_change_during_training_leaves_no_model_and_no_figures(tmp_path):
    @register_method("late")
    class Late(Method):
        def losses(self, model, batch, progress):
            if progress == 0:
                sharpen(model)
            return super().losses(model, batch, progress)

    with pytest.raises(FairDiscoError, match="is not the one that is tested"):
        small_run(tmp_path, method="late", epochs=1)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"run.json", ".lock"}
