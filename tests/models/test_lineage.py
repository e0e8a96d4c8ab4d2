"""Licence, hashes and the parent's data follow the weights, from a model that c007734 saved too."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file

from fairdisco_hub import FairDisCo, FairDiscoError
from fairdisco_hub.models import storage
from fairdisco_hub.models.backbones.building import describe_backbone
from fairdisco_hub.models.upload import gather_files
from fairdisco_hub.records.licences import Terms, find_conflicts, find_strictest_licence, settle_licence
from fairdisco_hub.training.building import derive
from tests.models.conftest import tiny
from tests.support.makers import edit_json

RELEASED = Path(__file__).parents[1] / "released/c007734/run/model"
NC, NC_SA = "cc-by-nc-4.0", "cc-by-nc-sa-3.0"
OWN_HASH = b"0123456789abcdef 0123456789abcdef"


def released(folder, **data):
    shutil.copytree(RELEASED, folder)
    path = folder / storage.RECORD
    facts = {"name": "Atlas", "licence": NC_SA, "public": True}
    edit_json(path, data=json.loads(path.read_text())["data"] | facts | data)
    return folder


def fine_tuned(parent, folder, **data):
    """As the trainer does it, but with no training."""
    layout = {"label_names": ["a", "b"], "group_names": ["1"], "heads": [], "neck_width": 0}
    child = derive(parent, method="from-another-package", **layout)
    record = FairDisCo.from_pretrained(RELEASED).record
    facts = {"name": "Clinic", "classes": ["a", "b"], "licence": "cc-by-4.0", "public": True}
    record.data = record.data.model_copy(update=facts | data)
    record.model.weights_digest = child.weights_digest()
    header = (RELEASED / storage.HASHES).read_bytes().splitlines()[0]
    storage.attach(child, record, b"%s\n%s\n" % (header, OWN_HASH))
    child.save_pretrained(folder)
    return folder


def to_send(folder, licence=None):
    model = FairDisCo.from_pretrained(folder)
    return gather_files(model, folder, "a/b", licence=licence, include_hashes=None)


@pytest.mark.parametrize("edited", ["in memory", "on disk"])
def test_an_edit_sheds_the_figures_and_nothing_else(tmp_path, edited):
    folder = released(tmp_path / "old")
    if edited == "on disk":
        tensors = {name: tensor.clone() for name, tensor in load_file(folder / storage.WEIGHTS).items()}
        save_file(tensors | {"classifier.bias": torch.ones(3)}, folder / storage.WEIGHTS)
    for step in ("once", "twice"):
        model = FairDisCo.from_pretrained(folder)
        model.get_classifier().bias.data += edited == "in memory"
        model.save_pretrained(folder := tmp_path / step)
    card = ModelCard.load(folder / "README.md")
    assert card.data.license == NC_SA and card.data.eval_results is None and "Atlas" in card.text
    assert (folder / storage.HASHES).read_bytes() == (RELEASED / storage.HASHES).read_bytes()
    lineage = FairDisCo.from_pretrained(folder).lineage
    assert len(lineage.stages) == 2 and not lineage.fully_hashed
    with pytest.raises(FairDiscoError, match=f"inherit {NC_SA}"):
        to_send(folder, "apache-2.0")


def test_a_child_on_data_of_unknown_licence_keeps_its_parents(tmp_path):
    parent = FairDisCo.from_pretrained(released(tmp_path / "old"))
    child = fine_tuned(parent, tmp_path / "child", licence=None, public=False)
    card = ModelCard.load(child / "README.md")
    assert card.data.license == NC_SA and "fine-tuned from weights that were trained on Atlas" in card.text
    theirs = (RELEASED / storage.HASHES).read_bytes().splitlines()[1:]
    assert sorted((child / storage.HASHES).read_bytes().splitlines()[1:]) == sorted([*theirs, OWN_HASH])
    assert FairDisCo.from_pretrained(child).lineage.fully_hashed and len(parent.lineage.stages) == 1
    for shedding in (None, "apache-2.0", "gpl-3.0", "unlicense", "unknown", "other", NC):
        with pytest.raises(FairDiscoError, match=f"inherit {NC_SA}"):
            to_send(child, shedding)
    assert storage.HASHES not in to_send(child, NC_SA)


@pytest.mark.parametrize("public_parent", [False, True])
def test_hashes_go_by_default_only_if_every_ancestors_data_is_public(tmp_path, public_parent):
    parent = FairDisCo.from_pretrained(released(tmp_path / "old", public=public_parent))
    assert (storage.HASHES in to_send(fine_tuned(parent, tmp_path / "child"))) == public_parent


def test_a_publishers_restriction_binds_those_who_download(tmp_path):
    folder = released(tmp_path / "old", licence=None, public=False)
    (folder / "README.md").write_bytes(to_send(folder, NC)["README.md"])
    (folder / storage.HASHES).unlink()
    child = fine_tuned(FairDisCo.from_pretrained(folder), tmp_path / "child")
    assert ModelCard(to_send(child)["README.md"].decode()).data.license == NC
    assert not FairDisCo.from_pretrained(child).lineage.fully_hashed


def test_a_parent_with_no_record_leaves_the_licence_unknown(tmp_path):
    with pytest.raises(FairDiscoError, match="does not follow"):
        to_send(fine_tuned(tiny(), tmp_path))


@pytest.mark.parametrize(
    ("licences", "strictest", "conflict"),
    [
        ([NC, NC_SA, "cc-by-4.0", "apache-2.0"], NC_SA, []),
        ([NC_SA, "cc-by-nc-sa-4.0"], "cc-by-nc-sa-4.0", []),
        (["apache-2.0", "cc-by-4.0"], "cc-by-4.0", []),
        (["ddi-research-use", "bsd-3-clause"], "ddi-research-use", []),
        ([NC, "cc-by-sa-4.0"], None, [NC, "cc-by-sa-4.0"]),
        (["ddi-research-use", NC, None], None, [NC, "ddi-research-use"]),
        ([NC_SA, None], None, []),
    ],
)
def test_the_strictest_licence_or_the_conflict(licences, strictest, conflict):
    assert (find_strictest_licence(licences), find_conflicts(licences)) == (strictest, conflict)


def test_a_conflict_is_published_only_under_all_its_terms():
    terms = Terms((NC, "ddi-research-use"))
    for one_sided in (None, NC, "ddi-research-use"):
        with pytest.raises(FairDiscoError, match=f"{NC} and ddi-research-use.*--licence other"):
            settle_licence(terms, one_sided)
    assert settle_licence(terms, "other") == "other"


def test_weights_from_outside_the_hub_bring_their_licence():
    backbone = describe_backbone("vit_huge_patch14_gap_224.in1k_ijepa")
    assert backbone.pretrained_from.startswith("https://") and backbone.licence == NC


def test_a_stored_model_on_such_weights_gets_their_licence_back(tmp_path):
    folder = released(tmp_path / "old", licence="cc-by-4.0")
    stored = json.loads((folder / "config.json").read_text())["fairdisco"]
    edit_json(folder / "config.json", fairdisco=stored | {"pretrained_from": None, "backbone_licence": NC})
    FairDisCo.from_pretrained(folder).save_pretrained(tmp_path / "new")
    assert ModelCard.load(tmp_path / "new/README.md").data.license == NC
    with pytest.raises(FairDiscoError, match=f"inherit {NC}"):
        to_send(folder, "cc-by-4.0")
