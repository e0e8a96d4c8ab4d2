"""A head over kinds, backbones side by side, and the mean of several folds' heads."""

import math
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fairdisco_hub import FairDisCo, FairDiscoError, merge_models, train_model
from fairdisco_hub.methods.adjusted import Adjusted
from fairdisco_hub.methods.base import Method, TrainingRows
from fairdisco_hub.models import storage
from fairdisco_hub.training.building import derive
from fairdisco_hub.training.kinds import choose_kinds, encode_kinds
from fairdisco_hub.training.loop import make_batch
from tests.support.makers import timm_checkpoint

DATA = "synthetic:n=300,diagnoses=true"
BCC = "basal cell carcinoma"
KINDS = {"melanoma": "malignant", BCC: "malignant", "naevus": "benign"}
TWO = ["benign", "malignant"]
COMMIT = "a" * 40


def rows(*cells):
    return pd.DataFrame([cell[:2] for cell in cells for _ in range(cell[2])], columns=["label", "diagnosis"])


def pictures(count=3):
    blotches = np.random.default_rng(0).integers(0, 256, (count, 5, 9, 3), dtype=np.uint8)
    return [Image.fromarray(one).resize((90, 50)) for one in blotches]


def logits_of(model):
    return model._outputs(np.stack([model.framing(one) for one in pictures()]), None, "fp32")


def with_kinds(**options):
    return FairDisCo("test_vit", label_names=TWO, kinds=KINDS, neck_width=4, image_size=32, **options).eval()


def test_kinds_divide_the_classes_and_other_names_are_the_rest_of_theirs():
    train = rows(
        *[("malignant", "melanoma", 20), ("malignant", "Merkel", 2), ("malignant", "", 1)],
        *[("benign", "melanoma", 1), ("benign", "", 3)],
    )
    kinds = choose_kinds(train, TWO, {})
    assert kinds == {"melanoma": "malignant", "other cancer": "malignant", "other benign": "benign"}
    assert encode_kinds(train, kinds).tolist() == [0] * 20 + [1, 1] + [-1] * 5


@pytest.mark.parametrize(
    "train",
    [
        rows(("malignant", "", 5), ("benign", "", 5)),
        rows(("malignant", "", 5), ("benign", "", 5)).drop(columns="diagnosis"),
        rows(("malignant", "melanoma", 5), ("benign", "naevus", 5)),
        rows(("malignant", "melanoma", 5), ("malignant", BCC, 5), ("benign", BCC, 5)),
    ],
    ids=["blank", "no column", "no finer", "in two classes"],
)
def test_data_without_kinds_keeps_a_head_over_its_classes(train):
    assert choose_kinds(train, TWO, {}) == {}


@pytest.mark.parametrize("method", [Method, Adjusted])
def test_the_losses_add_up_to_the_cross_entropy_of_the_kinds(method):
    model = with_kinds(group_names=["1"])
    head = model.get_classifier()
    head.load_state_dict({"weight": torch.zeros(3, 4), "bias": torch.tensor([1.0, 2.0, 5.0]).log()})
    torch.testing.assert_close(head(torch.zeros(1, 4)).softmax(dim=1), torch.tensor([[5 / 8, 3 / 8]]))
    # Three melanomas and a naevus, all of one group. With one added to each count, that is 4 : 1 : 2.
    codes = torch.tensor([[1, 1, 1, 0], [0] * 4, [0] * 4, [-1] * 4, [0, 0, 0, 2]])
    trained = method(torch.tensor([[1], [3]]), 1, 1, {})
    trained.setup(model, TrainingRows(*codes))
    batch = make_batch(model, torch.zeros(4, 4), None, codes)
    melanoma, naevus = (4 / 16, 10 / 16) if method is Adjusted else (1 / 8, 5 / 8)
    total = trained.diagnosis_loss(batch) + trained.kind_loss(batch)
    assert total.item() == pytest.approx(-(3 * math.log(melanoma) + math.log(naevus)) / 4)


def test_a_child_on_data_without_kinds_begins_with_its_parents_answers():
    parent = with_kinds()
    kinds = choose_kinds(rows(("Malignant", "", 5), ("benign", "", 5)), ["Malignant", "benign"], KINDS)
    child = derive(parent, label_names=["Malignant", "benign"], kinds=kinds, neck_width=4).eval()
    np.testing.assert_allclose(logits_of(child).logits[:, ::-1], logits_of(parent).logits, atol=1e-6)


def test_the_ends_of_a_long_frame_are_seen():
    plain = Image.new("RGB", (200, 100), "tan")
    marked = plain.copy()
    marked.paste("black", (0, 30, 30, 70))
    for whole, sees in ((True, True), (False, False)):
        first, second = with_kinds(whole_frame=whole).embed([plain, marked])
        assert (not np.array_equal(first, second)) == sees


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    """Two folds on two backbones that normalise differently, in folders laid out as the Hub's cache."""
    root = tmp_path_factory.mktemp("folds")
    backbones = []
    for name, mean in (("test_vit", 0.5), ("test_vit2", 0.25)):
        backbones.append(root / "hub" / f"models--made-up--{name}" / "snapshots" / COMMIT)
        timm_checkpoint(backbones[-1], architecture=name, mean=[mean] * 3, std=[mean] * 3)
    settings = {"recipe": "skin", "method": "fairdisco-adjusted", "epochs": 2, "neck_width": 16}
    settings |= {"backbone": "+".join(map(str, backbones)), "image_size": 32}
    for fold in (0, 1):
        train_model(DATA, root / "runs" / str(fold), fold=fold, **settings)
    merge_models(root / "runs", root / "merged")
    return root


def test_a_run_stores_each_melanoma_probability_and_no_local_path(folds):
    model = FairDisCo.from_pretrained(folds / "runs/0")
    assert model.kinds == ["melanoma", BCC, "naevus", "benign keratosis", "non-neoplastic"]
    table = pd.read_csv(folds / "runs/0/predictions.csv")
    assert (table["melanoma_probability"] > 0).all()
    assert (table["melanoma_probability"] < table["prob_malignant"]).all()
    assert not any(str(folds) in path.read_text() for path in (folds / "runs/0").rglob("*.json"))


def test_each_backbone_gets_its_own_normalisation(folds):
    pair = FairDisCo.from_pretrained(folds / "runs/0")
    squares = torch.from_numpy(np.stack([pair.framing(one) for one in pictures()]))
    pixels = squares.permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        apart = [
            one.net((pixels - mean) / mean) for one, mean in zip(pair.net.branches, (0.5, 0.25), strict=True)
        ]
        torch.testing.assert_close(
            pair.forward_features((pixels - 0.5) / 0.5), torch.cat(apart, 1), atol=1e-4, rtol=0
        )
    assert np.nanmax(pair.explain(pictures())) == 1


def test_a_merged_model_gives_the_mean_of_its_members_logits(folds):
    merged, *members = (FairDisCo.from_pretrained(folds / name) for name in ("merged", "runs/0", "runs/1"))
    mean = np.mean([logits_of(member).kinds for member in members], axis=0)
    np.testing.assert_allclose(logits_of(merged).kinds, mean, atol=1e-2, rtol=2e-3)
    assert merged.spec.member_digests == [member.weights_digest() for member in members]
    assert [data.name for data in merged.lineage.data] == [members[0].record.data.name]
    own, *theirs = (set(one.attachments.training_hashes.splitlines()) for one in (merged, *members))
    assert own == theirs[0] | theirs[1]


def test_merging_refuses_what_is_no_set_of_heads(folds, tmp_path, cli):
    assert "two runs or more" in cli("merge", folds / "runs/0", "--out", tmp_path / "a").err
    assert "is not empty" in cli("merge", folds / "runs", "--out", folds / "merged").err
    shutil.copytree(folds / "runs/0", tmp_path / "copy")
    assert "twice" in cli("merge", folds / "runs", tmp_path / "copy", "--out", tmp_path / "a").err
    tuned = FairDisCo.from_pretrained(folds / "runs/1")
    tuned.net.branches[0].net.norm.bias.data += 1
    tuned.save_pretrained(tmp_path / "tuned")
    assert (
        "different backbones"
        in cli("merge", folds / "runs/0", tmp_path / "tuned", "--out", tmp_path / "a").err
    )
    assert not (tmp_path / "a").exists()


def test_a_merged_model_is_fine_tuned_with_its_backbones_frozen(folds, tmp_path):
    train_model("synthetic:n=90,seed=5", tmp_path, init_from=folds / "merged", epochs=1)
    parent, child = FairDisCo.from_pretrained(folds / "merged"), FairDisCo.from_pretrained(tmp_path)
    assert child.kinds == parent.kinds
    torch.testing.assert_close(child.net.state_dict(), parent.net.state_dict())
    torch.testing.assert_close(child.heads.standardiser.mean, parent.heads.standardiser.mean)
    assert not torch.equal(child.get_classifier().weight, parent.get_classifier().weight)


def test_a_folder_without_its_backbones_takes_them_from_the_hubs_cache(folds, tmp_path):
    model, hub = FairDisCo.from_pretrained(folds / "merged"), folds / "hub"
    for part in model.spec.parts:
        part.hub_id, part.revision = f"made-up/{part.architecture}", COMMIT
    model.save_pretrained(tmp_path / "whole")
    ship = runpy.run_path(str(Path(__file__).parents[2] / "benchmark/ship.py"))
    ship["leave_out_backbones"](tmp_path / "whole", tmp_path / "thin", hub)
    assert not (tmp_path / "thin" / storage.WEIGHTS).exists()
    thin = FairDisCo.from_pretrained(tmp_path / "thin", cache_dir=hub, local_files_only=True)
    assert thin.weights_digest() == model.weights_digest()
    thin.save_pretrained(tmp_path / "again")
    assert FairDisCo.from_pretrained(tmp_path / "again").weights_digest() == model.weights_digest()
    with pytest.raises(FairDiscoError, match=f"hf download made-up/test_vit2 .* --revision {COMMIT}"):
        FairDisCo.from_pretrained(tmp_path / "thin", cache_dir=tmp_path / "empty", local_files_only=True)
    # Other weights under the same name and revision.
    shutil.copytree(hub, tmp_path / "other")
    path = tmp_path / "other/models--made-up--test_vit/snapshots" / COMMIT
    tensors = storage.read_tensors(path / storage.WEIGHTS)
    (path / storage.WEIGHTS).write_bytes(storage.serialise_tensors({k: v + 1 for k, v in tensors.items()}))
    with pytest.raises(FairDiscoError, match="not those that thin was trained on"):
        FairDisCo.from_pretrained(tmp_path / "thin", cache_dir=tmp_path / "other", local_files_only=True)
