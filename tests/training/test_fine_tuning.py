import json
import shlex

import pandas as pd
import pytest
import torch

from fairdisco_hub import FairDisCo, FairDiscoError, load_dataset, train_model
from fairdisco_hub.training.settings import RECIPES
from tests.training.conftest import DATA, small_run, weights

OTHER = "synthetic:n=120,seed=7"
STILL = {"epochs": 1, "lr": 1e-12}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Two classes, and no skin type for every third row."""
    folder, rows = tmp_path_factory.mktemp("clinic"), []
    for number, row in enumerate(load_dataset(OTHER, protocol="all")["test"]):
        row["image"].save(folder / f"{number}.png")
        rows.append(
            [f"{number}.png", ["leave", "refer"][row["label"] == 1], row["group"] if number % 3 else ""]
        )
    pd.DataFrame(rows, columns=["image", "label", "skin_type"]).to_csv(folder / "table.csv", index=False)
    return folder


@pytest.mark.parametrize("recipe", sorted(RECIPES.keys() - {"best", "default"}))
def test_the_weights_and_their_shape_come_from_the_parent_whatever_the_recipe(tmp_path, finished, recipe):
    record = train_model(OTHER, tmp_path, init_from=finished, recipe=recipe, **STILL)
    assert (record.settings["backbone"], record.settings["image_size"]) == ("test_resnet", 32)
    child, parent = weights(tmp_path), weights(finished)
    # A frozen backbone gets a new layer under its classifier, and so a new classifier.
    frozen = record.settings["trainable_blocks"] == 0
    for name in ["conv1.0.weight", *([] if frozen else ["fc.weight", "group.weight"])]:
        expected = parent[name].half() if record.settings["half_weights"] else parent[name]
        torch.testing.assert_close(child.get(name, child.get(f"net.{name}")), expected)
    assert str(finished) not in (tmp_path / "result.json").read_text()


def test_a_parent_with_a_neck_keeps_it(tmp_path):
    small_run(tmp_path / "parent", trainable_blocks=0, neck_width=24, epochs=1)
    train_model(OTHER, tmp_path / "child", init_from=tmp_path / "parent", **STILL)
    for name in ("neck.0.weight", "diagnosis.weight"):
        torch.testing.assert_close(weights(tmp_path / "child")[name], weights(tmp_path / "parent")[name])


def test_one_command_fine_tunes_on_new_classes_with_untyped_rows(cli, tmp_path, finished, clinic):
    flags = ["--init-from", finished / "model", "--epochs", "1", "--json"]
    record = json.loads(cli("train", "--data", clinic, "--out", tmp_path, *flags).out)
    assert sum(record["data"]["sizes"].values()) == 120
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert record["audit"]["unknown_group"] == table["group"].isna().sum() > 0
    assert record["audit"]["metrics"]["accuracy"]["value"] == pytest.approx(
        (table.label == table.prediction).mean()
    )
    assert FairDisCo.from_pretrained(tmp_path).label_names == ["leave", "refer"]
    assert DATA in (tmp_path / "model/README.md").read_text()
    assert {"--init-from", "MODEL", "fine-tune"} <= set(shlex.split(record["training"]["command"]))


@pytest.mark.parametrize("method", ["atrb", "erasure", "dfr", "groupdro"])
def test_methods_that_index_by_group_take_untyped_rows(tmp_path, clinic, method):
    record = small_run(tmp_path, data=clinic, method=method, epochs=1)
    assert record.audit.n == record.audit.unknown_group + sum(one.n for one in record.audit.groups.values())


def test_test_images_that_the_parent_trained_on_are_left_out(tmp_path, finished):
    splits = pd.read_csv(finished / "split.csv")
    moved = splits.query("split == 'train'").index[:5]
    splits.loc[moved, "split"] = "test"
    splits.to_csv(tmp_path / "moved.csv", index=False)
    run = train_model(DATA, tmp_path / "run", init_from=finished, split=tmp_path / "moved.csv", **STILL)
    assert (run.overlap.images, run.overlap.left_out) == (0, 5)
    assert set(run.predictions["id"]) == set(splits.drop(moved).query("split == 'test'")["id"])


def test_a_fold_that_the_parent_trained_on_whole_is_refused(tmp_path, finished):
    with pytest.raises(FairDiscoError, match="trained on every test photograph"):
        train_model(DATA, tmp_path, init_from=finished, fold=1, **STILL)


def test_what_contradicts_the_parent_is_refused(tmp_path, finished):
    for wrong, message in [
        ({"backbone": "test_vit"}, "Leave out --backbone"),
        ({"image_size": 48}, "image-size"),
    ]:
        with pytest.raises(FairDiscoError, match=message):
            train_model(OTHER, tmp_path, init_from=finished, **wrong)
    with pytest.raises(FairDiscoError, match="is an input"):
        train_model(OTHER, finished, init_from=finished / "model", overwrite=True)


def test_a_run_does_not_resume_from_other_weights_at_the_same_path(tmp_path, finished):
    parent = FairDisCo.from_pretrained(finished)
    parent.save_pretrained(tmp_path / "parent")
    train_model(OTHER, tmp_path / "child", init_from=tmp_path / "parent", **STILL)
    parent.net.fc.bias.data += 1
    parent.save_pretrained(tmp_path / "parent")
    with pytest.raises(FairDiscoError, match="parent_weights was"):
        train_model(OTHER, tmp_path / "child", init_from=tmp_path / "parent", resume=True, **STILL)
