import json
import shlex

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import accuracy_score, balanced_accuracy_score, log_loss

from fairdisco_hub import FairDisCo, FairDiscoError, load_dataset, load_run
from fairdisco_hub.methods.base import Method
from fairdisco_hub.methods.registry import BUILT_IN_METHODS, method_class, register_method
from fairdisco_hub.records.result import read_record
from fairdisco_hub.training import feed
from fairdisco_hub.training.optimiser import build_optimiser, learning_rate
from fairdisco_hub.training.run_folder import RunFolder
from fairdisco_hub.training.settings import RECIPES, resolve
from tests.support.flags import override
from tests.training.conftest import DATA, SMALL_FLAGS, small_run, weights


def assert_predicts_what_it_recorded(run):
    test = load_dataset(DATA)["test"]
    table = pd.read_csv(run / "predictions.csv", dtype={"id": str, "group": str}).set_index("id")
    table = table.loc[list(test["id"])]
    model = FairDisCo.from_pretrained(run / "model")
    answers = pd.DataFrame(model.predict(list(test["image"]), skin_type=list(table["group"])))
    np.testing.assert_allclose(answers, table[[f"prob_{name}" for name in answers]], atol=1e-4)
    assert model.record == read_record(run / "result.json")


def assert_same_weights(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)


@pytest.mark.parametrize("method", BUILT_IN_METHODS)
def test_every_method_trains_saves_loads_and_predicts(tmp_path, method):
    # Cached features keep the run's precision, which `predict` does not.
    record = small_run(tmp_path, method=method, epochs=1, precision="fp32" if method == "groh" else "auto")
    assert record.model.needs_group == (method == "atrb")
    assert record.training.augmentation == (method != "groh")
    assert_predicts_what_it_recorded(tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"trainable_blocks": 0, "feature_dropout": 0.2, "method": "atrb", "precision": "fp32"},
        {"backbone": "test_vit", "trainable_blocks": 2, "feature_dropout": 0.5, "layer_decay": 0.8}
        | {"averaging": 0.9, "calibrate": True, "half_weights": True, "precision": "fp32"},
        {"precision": "fp16", "backbone": "test_vit"},
        {"trainable_blocks": 0, "cache_features": False, "device": "cpu"},
    ],
)
def test_every_way_of_training_saves_the_model_that_it_scored(tmp_path, settings):
    small_run(tmp_path, **settings)
    assert_predicts_what_it_recorded(tmp_path)


def test_a_run_holds_its_files_and_they_agree(finished):
    record = read_record(finished / "result.json")
    table, split, history = (
        pd.read_csv(finished / f"{name}.csv") for name in ("predictions", "split", "history")
    )
    assert {path.name for path in finished.iterdir()} >= {"history.png", "model"}
    assert not (finished / "checkpoint.safetensors").exists()
    assert list(table.columns[:4]) == ["id", "label", "group", "prediction"]
    assert sorted(table["id"]) == sorted(split.loc[split["split"] == "test", "id"])
    assert split["split"].value_counts().to_dict() == record.data.sizes
    for name, oracle in [("accuracy", accuracy_score), ("balanced_accuracy", balanced_accuracy_score)]:
        assert record.audit.metrics[name].value == pytest.approx(
            oracle(table.label, table.prediction), abs=1e-5
        )
    assert list(history["epoch"]) == [1, 2]
    equation_3 = history.eval("loss_diagnosis + loss_confusion + loss_skin_type + 0.8 * loss_contrastive")
    np.testing.assert_allclose(history["loss"], equation_3, rtol=1e-4)
    assert record.training.kept_epoch == history["validation_balanced_accuracy"].argmax() + 1
    assert str(finished) not in (finished / "result.json").read_text()


def test_the_seed_decides_the_weights_and_not_the_split(tmp_path, finished, monkeypatch):
    monkeypatch.setattr(feed, "room_on", lambda device: 0)  # Nor does the way that batches arrive.
    small_run(tmp_path / "same")
    assert_same_weights(tmp_path / "same", finished)
    small_run(tmp_path / "other", seed=1)
    assert not torch.equal(weights(tmp_path / "other")["fc.weight"], weights(finished)["fc.weight"])
    assert (tmp_path / "other" / "split.csv").read_text() == (finished / "split.csv").read_text()


def test_the_kept_epoch_is_the_one_saved(tmp_path, monkeypatch):
    scores = iter([0.5, 0.9, 0.9, 0.1, 0.2])
    figures = lambda *_: {"validation_balanced_accuracy": next(scores)}  # noqa: E731
    monkeypatch.setattr("fairdisco_hub.training.fitting.measure_held_out", figures)
    steady = {"schedule": "step", "warmup": 0}
    assert small_run(tmp_path / "three", epochs=3, **steady).training.kept_epoch == 2
    small_run(tmp_path / "two", epochs=2, **steady)
    assert_same_weights(tmp_path / "three", tmp_path / "two")


def test_paper_protocols_choose_on_the_test_split_and_say_so(tmp_path):
    record = small_run(tmp_path, recipe="paper", protocol="paper-in-domain")
    history = pd.read_csv(tmp_path / "history.csv")
    assert record.training.selected_on == "test"
    assert record.training.kept_epoch == history["test_accuracy"].argmax() + 1


def test_out_domain_has_a_head_for_the_groups_seen_and_no_probe(tmp_path):
    record = small_run(tmp_path, protocol="out-domain-a", epochs=1)
    assert FairDisCo.from_pretrained(tmp_path / "model").group_names == ["1", "2"]
    assert list(record.audit.groups) == ["3", "4", "5", "6"]
    assert record.probe.linear is None and record.probe.reason


def test_a_frozen_backbone_runs_once_and_stays_as_it_was(tmp_path, monkeypatch):
    small_run(tmp_path / "first", trainable_blocks=0, seed=5)
    seen, forward = [], FairDisCo.forward_features
    monkeypatch.setattr(
        FairDisCo, "forward_features", lambda *args: seen.append(len(args[1])) or forward(*args)
    )
    small_run(tmp_path / "second", trainable_blocks=0, seed=5, method="base")
    # Single images check the size and give the features' shape, 8 check the saved model twice, and the 5
    # pictures with no skin try its check.
    assert sum(seen) == 1 + 1 + 2 * 8 + 5
    torch.manual_seed(5)
    untrained = FairDisCo("test_resnet", neck_width=512).net.state_dict()
    torch.testing.assert_close(FairDisCo.from_pretrained(tmp_path / "second").net.state_dict(), untrained)


def test_calibration_leaves_no_better_temperature_on_validation(tmp_path):
    small_run(tmp_path, calibrate=True, precision="fp32", epochs=4, lr=0.01)
    validation = load_dataset(DATA)["validation"]
    chances = pd.DataFrame(FairDisCo.from_pretrained(tmp_path).predict(list(validation["image"]))).to_numpy()
    tempered = [chances**power / (chances**power).sum(axis=1, keepdims=True) for power in (1, 0.9, 1.1)]
    assert np.argmin([log_loss(list(validation["label"]), table) for table in tempered]) == 0


def test_flags_override_the_file_which_overrides_the_recipe(cli, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("recipe: paper\nalpha: 2\nlr: 3e-4\nepochs: 9\nmethod_options: {temperature: 0.2}\n")
    flags = [*SMALL_FLAGS, "--config", config, "--alpha", "3", "--set", "method_options.alpha_ramp=0.5"]
    record = json.loads(cli("train", *flags, "--out", tmp_path / "run", "--json").out)
    settings = record["settings"]
    assert [settings[name] for name in ("schedule", "lr", "alpha", "epochs")] == ["step", 3e-4, 3, 2]
    assert [settings["method_options"][name] for name in ("temperature", "alpha_ramp")] == [0.2, 0.5]

    command = shlex.split(record["training"]["command"])[1:]
    assert cli(*(tmp_path / "again" if word == "RUN" else word for word in command)).code == 0
    assert_same_weights(tmp_path / "run", tmp_path / "again")


def test_the_paper_recipe_is_the_papers():
    paper = resolve({"recipe": "paper"})
    assert (paper.backbone, paper.batch_size, paper.epochs) == ("resnet18.tv_in1k", 64, 20)
    rates = [learning_rate(paper, 10 * epoch, 10) for epoch in range(5)]
    assert rates == pytest.approx([1e-4, 1e-4, 9e-5, 9e-5, 8.1e-5])
    assert resolve({"recipe": "paper"}, "DDI").epochs == 15
    assert all(resolve({"recipe": recipe}).precision == "auto" for recipe in RECIPES)


@pytest.mark.parametrize(
    ("backbone", "trained"),
    [("test_vit", ("blocks.5.", "norm.", "head.")), ("test_resnet", ("layer4.", "fc."))],
)
def test_the_last_block_trains_on_augmented_images_and_the_rest_stays(tmp_path, backbone, trained):
    record = small_run(tmp_path, backbone=backbone, trainable_blocks=1, cache_features=False, epochs=1)
    torch.manual_seed(0)
    before = FairDisCo(backbone, image_size=32).net.state_dict()
    after = FairDisCo.from_pretrained(tmp_path).net.state_dict()
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert moved == {name for name in before if name.startswith(trained)}
    assert record.training.augmentation
    assert_predicts_what_it_recorded(tmp_path)


def test_weight_decay_spares_what_timm_names_and_moments_keep_their_numbers():
    model = FairDisCo("test_vit", image_size=32)
    method = method_class("base")(torch.ones(3, 6), 1, 1, {})
    optimiser, numbered = build_optimiser(model, method, resolve({"weight_decay": 0.1}))
    decay = {one: group["weight_decay"] for group in optimiser.param_groups for one in group["params"]}
    assert [decay[one] for one in (model.net.pos_embed, model.net.cls_token, model.net.head.weight)] == [
        0,
        0,
        0.1,
    ]
    # The order in which checkpoints of run format 1 number them: the matrices, then the vectors.
    stored = sorted(model.parameters(), key=lambda one: one.ndim == 1)
    assert list(map(id, numbered)) == list(map(id, stored))


def test_a_run_gives_tables_a_plot_and_a_page(finished, tmp_path):
    run = load_run(finished)
    assert run == read_record(finished / "result.json") == run
    assert list(run.history.index) == [1, 2] and "loss_confusion" in run.history
    assert accuracy_score(run.predictions["label"], run.predictions["prediction"]) == pytest.approx(
        run.audit.metrics["accuracy"].value
    )
    assert run.to_frame().equals(run.report().to_frame())
    assert list(run.plot().axes[0].lines[0].get_ydata()) == list(run.history["loss"])
    run.save(tmp_path / "run.html")
    assert "<svg" in (tmp_path / "run.html").read_text() and "<iframe" in run._repr_html_()


@pytest.mark.parametrize("wrong", [{"name": 3}, {"threads": "many"}, {"data": []}])
def test_a_wrong_argument_is_refused_before_training(tmp_path, wrong):
    with pytest.raises(FairDiscoError, match=next(iter(wrong))):
        small_run(tmp_path / "run", **wrong)
    assert not (tmp_path / "run").exists()


def test_each_layer_and_head_gets_its_rate():
    model = FairDisCo("test_vit", image_size=32)
    method = method_class("fairdisco")(torch.ones(3, 6), 1, 1, {"group_head_rate": 4})
    groups = build_optimiser(model, method, resolve({"layer_decay": 0.5, "head_rate": 10}))[0].param_groups
    scale = {parameter: group["scale"] for group in groups for parameter in group["params"]}
    layers = [model.heads.group, model.net.head, model.net.blocks[-1].mlp.fc1, model.net.blocks[-2].mlp.fc1]
    assert [scale[layer.weight] for layer in layers] == [40, 10, 0.5, 0.25]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "fairdisko"], "Did you mean 'fairdisco'"),
        (["--recipe", "fast"], "Unknown recipe"),
        (["--backbone", "resnet81"], "Unknown backbone"),
        (["--backbone", "resnet18.nope"], "a1_in1k"),
        (["--backbone", "vgg11", "--image-size", "8"], "does not take images of 8"),
        (["--data", "./no/such/folder"], "no/such/folder"),
        (["--protocol", "all"], "train split is empty"),
        (["--epochs", "0"], "epochs"),
        (["--lr", "nan"], "lr"),
        (["--set", "epoch=3"], "Did you mean 'epochs'"),
        (["--set", "epochs"], "NAME=VALUE"),
        (["--set", "method_options.tau=1"], "tau"),
        (["--set", "trainable_blocks=2"], "vision transformer"),
        (["--config", "absent.yaml"], "no config file"),
        (["--tracker", "mlflow"], "Unknown tracker"),
        (["--lr", "0.1", "--set", "lr.x=1"], "lr has no parts"),
        (["--set", "method_options=3", "--set", "method_options.a=1"], "has no parts"),
        (["--device", "abacus"], "Unknown device"),
        (["--set", "condition_weight=1"], "finer diagnosis"),
        (["--set", "trainable_blocks=99", "--set", "cache_features=false"], "has 4 blocks"),
    ],
)
def test_bad_input_stops_before_anything_is_written(cli, tmp_path, flags, message):
    result = cli("train", *override([*SMALL_FLAGS, "--out", tmp_path / "run"], *flags))
    assert result.code == 2 and message in result.err
    assert not (tmp_path / "run").exists()


def test_weights_that_cannot_be_downloaded(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = cli("train", *override(SMALL_FLAGS, "--pretrained"), "--out", tmp_path)
    assert result.code == 2 and "could not be downloaded" in result.err and "--no-pretrained" in result.err


def test_a_run_is_replaced_only_when_asked(tmp_path):
    first = small_run(tmp_path, epochs=1)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FairDiscoError, match="already holds a run"):
        small_run(tmp_path, epochs=1, seed=1)
    with pytest.raises(FairDiscoError, match="train split is empty"):
        small_run(tmp_path, protocol="all", overwrite=True)
    with RunFolder(tmp_path).locked(), pytest.raises(FairDiscoError, match="Another run is using"):
        small_run(tmp_path, overwrite=True)
    assert read_record(tmp_path / "result.json") == first
    assert small_run(tmp_path, epochs=1, seed=1, overwrite=True).training.seed == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_that_is_no_run_is_never_cleared(tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(FairDiscoError, match="is not a run"):
        small_run(tmp_path, overwrite=True)


def test_a_loss_that_turns_nan_says_where(tmp_path, monkeypatch):
    @register_method("breaks")
    class Breaks(Method):
        def losses(self, model, batch, progress):
            extra = torch.tensor(float("nan") if progress >= 0.5 else 0.0)
            return super().losses(model, batch, progress) | {"extra": extra}

    with pytest.raises(FairDiscoError, match="epoch 2, step 1, in loss_extra"):
        small_run(tmp_path, method="breaks")
    assert not (tmp_path / "result.json").exists()


@pytest.mark.slow
def test_tensorboard_is_one_flag(cli, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert cli("train", *SMALL_FLAGS, "--out", tmp_path, "--tracker", "tensorboard").code == 0
    logged = EventAccumulator(str(tmp_path / "logs" / "fairdisco")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx(
        list(pd.read_csv(tmp_path / "history.csv").loss), 1e-4
    )


@pytest.mark.slow
def test_a_compiled_step_computes_the_same_loss(tmp_path):
    for name, compiled in [("plain", False), ("compiled", True)]:
        small_run(tmp_path / name, trainable_blocks=0, compile=compiled, epochs=1)
    plain, compiled = (pd.read_csv(tmp_path / name / "history.csv").loss[0] for name in ("plain", "compiled"))
    assert compiled == pytest.approx(plain, rel=1e-3)


@pytest.mark.slow
def test_real_photographs_train_and_are_labelled(cli, shared, tmp_path):
    record = small_run(tmp_path, data=shared / "fitzpatrick17k", epochs=1)
    assert sum(record.data.sizes.values()) == 5711 and record.data.partial
    assert len(json.loads(cli("predict", tmp_path / "model", shared / "originals", "--json").out)) == 250
