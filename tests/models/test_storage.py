import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from fairdisco_hub import FairDisCo, FairDiscoError
from tests.models.conftest import stock_answers, tiny


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture
def saved(tmp_path):
    tiny().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.slow
def test_stock_loaders_agree_or_refuse(tmp_path, pictures):
    faithful = [tiny(name) for name in ("test_resnet", "test_vit", "test_convnext", "mobilenetv3_small_050")]
    faithful.append(tiny("test_vit").half().float())  # Stored in half precision.
    unfaithful = [tiny(heads=["group_input"]), tiny(neck_width=16)]
    folders = [tmp_path / str(index) for index in range(7)]
    for model, folder in zip(faithful + unfaithful, folders, strict=True):
        model.save_pretrained(folder)
    answers = stock_answers(pictures, *folders)
    for model, by_loader in zip(faithful, answers, strict=False):
        for theirs in by_loader:
            assert theirs == [pytest.approx(ours, abs=1e-4) for ours in model.predict(pictures)]
    assert all(answer.startswith("refused") for by_loader in answers[5:] for answer in by_loader)


@pytest.mark.parametrize("options", [{}, {"heads": []}, {"heads": ["group_input"]}, {"neck_width": 16}])
def test_every_tensor_survives(tmp_path, options):
    model = tiny(**options).to(memory_format=torch.channels_last)
    model.save_pretrained(tmp_path)
    loaded = FairDisCo.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0, check_stride=False)
    assert loaded.spec == model.spec and not loaded.training


def test_half_precision_stays_half(tmp_path):
    tiny().half().save_pretrained(tmp_path / "a")
    FairDisCo.from_pretrained(tmp_path / "a").save_pretrained(tmp_path / "b")
    assert load_file(tmp_path / "b" / "model.safetensors")["fc.weight"].dtype == torch.float16


def test_a_new_classifier_is_saved_as_it_now_is(tmp_path):
    model = tiny()
    model.reset_classifier(9)
    model.save_pretrained(tmp_path)
    assert FairDisCo.from_pretrained(tmp_path).num_classes == 9


def test_weights_with_no_stock_form_do_not_fit_the_bare_backbone(tmp_path):
    tiny(heads=["group_input"]).save_pretrained(tmp_path)
    with pytest.raises(RuntimeError, match="Missing key"):
        timm.create_model("test_resnet", num_classes=0, checkpoint_path=tmp_path / "model.safetensors")


def test_loading_fetches_no_backbone_weights(saved, monkeypatch):
    edit_config(
        saved, lambda config: config["fairdisco"].update(pretrained_from="timm/test_resnet.r160_in1k")
    )
    monkeypatch.setattr(timm.models._builder, "load_pretrained", lambda *_, **__: pytest.fail("fetched"))
    assert FairDisCo.from_pretrained(saved).spec.pretrained_from == "timm/test_resnet.r160_in1k"


@pytest.mark.parametrize("file", ["model.safetensors", "fairdisco/heads.safetensors"])
@pytest.mark.parametrize("damage", ["missing tensor", "extra tensor", "truncated", "absent"])
def test_loading_is_strict(saved, file, damage):
    path = saved / file
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    if damage == "missing tensor":
        del tensors[next(name for name in tensors if name.endswith("weight"))]
    save_file(tensors | ({"stray": torch.zeros(1)} if damage == "extra tensor" else {}), path)
    if damage == "truncated":
        path.write_bytes(path.read_bytes()[:-10])
    if damage == "absent":
        path.rename(saved / "pytorch_model.bin")
    with pytest.raises(FairDiscoError, match=r"do not fit|damaged|no safetensors file|no model\.safetensors"):
        FairDisCo.from_pretrained(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade"),
        ({"backbone": "local-dir:elsewhere"}, "Unknown backbone"),
        ({"model_args": {"checkpoint_path": "weights.pkl"}}, "would load other files"),
        ({"model_args": {"pretrained": True}}, "would load other files"),
        ({"model_args": {"channels": [10**5] * 4}}, "parameters; the limit"),
        ({"image_size": 10**6}, "image_size"),
    ],
)
def test_a_config_cannot_ask_for_more_than_a_network(saved, change, message):
    edit_config(saved, lambda config: config["fairdisco"].update(change))
    with pytest.raises(FairDiscoError, match=message):
        FairDisCo.from_pretrained(saved)


@pytest.mark.parametrize("path", ["runs/typo", "runs/a/model", "./typo", "typo"])
def test_a_mistyped_folder_says_so(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    with pytest.raises(FairDiscoError, match=r"There is no folder .* Check the path"):
        FairDisCo.from_pretrained(path)


def test_a_users_readme_is_kept(tmp_path, caplog):
    (tmp_path / "README.md").write_text("# My project")
    for _ in range(2):
        tiny().save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "# My project" and "is your own" in caplog.text
    assert FairDisCo.from_pretrained(tmp_path).weights_digest() == tiny().weights_digest()


def test_notes_under_our_card_outlast_new_weights(saved):
    with (saved / "README.md").open("a") as card:
        card.write("Ask the registrar.\n")
    tiny("test_vit").save_pretrained(saved)
    text = (saved / "README.md").read_text()
    assert "test_vit" in text and text.endswith("-->\nAsk the registrar.\n")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "fairdisco/result.json"])
def test_any_other_file_of_a_users_stops_the_save_before_it_writes(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(FairDiscoError, match="left as it is"):
        tiny().save_pretrained(tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["{}"]


def test_a_save_that_was_cut_short_can_be_repeated(saved):
    (saved / "config.json").unlink()
    tiny("test_vit").save_pretrained(saved)
    assert FairDisCo.from_pretrained(saved).spec.backbone == "test_vit"


def test_renamed_classes_are_saved_and_the_card_says_so(model):
    loaded = FairDisCo.from_pretrained(model)
    loaded.label_names = np.array(["mole", "malignant", "non-neoplastic"])
    loaded.save_pretrained(model)
    assert FairDisCo.from_pretrained(model).label_names == ["mole", "malignant", "non-neoplastic"]
    assert "benign is now mole" in (model / "README.md").read_text()


def test_class_names_are_plain_distinct_and_as_many_as_the_outputs():
    assert FairDisCo("test_resnet", label_names=np.arange(2)).label_names == ["0", "1"]
    with pytest.raises(FairDiscoError, match="'a' is given twice"):
        FairDisCo("test_resnet", label_names=["a", "b", "a"])
    model = tiny()
    for names, message in [
        (["a", "b"], r"reset_classifier\(2\)"),
        ("abc", "as a list"),
        ([1, "1", 2], "twice"),
    ]:
        with pytest.raises(FairDiscoError, match=message):
            model.label_names = names
