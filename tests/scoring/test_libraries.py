"""What timm and transformers save, we load, and we answer as they do."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from fairdisco_hub import FairDisCo, FairDiscoError, train_model
from fairdisco_hub.models import storage
from fairdisco_hub.records.licences import Terms, settle_licence
from fairdisco_hub.records.model import Lineage, Stage, TrainingData
from tests.scoring.conftest import run_benchmark
from tests.support.makers import CLASSES, DATA, edit_json, timm_checkpoint

COLUMNS = [f"prob_{name}" for name in CLASSES]


@pytest.mark.filterwarnings("ignore:Mapping deprecated")
@pytest.mark.parametrize(
    ("architecture", "named"),
    [
        ("test_vit", "test_vit"),
        ("test_resnet", "test_resnet.r160_in1k"),
        ("tf_efficientnet_b0", "tf_efficientnet_b0_ns"),
    ],
)
def test_what_timm_loads_is_scored_as_timm_scores_it(photos, tmp_path, architecture, named):
    folder = timm_checkpoint(tmp_path / "timm", architecture=architecture, input_size=(3, 32, 32))
    edit_json(folder / "config.json", architecture=named, model_args={})
    (scored,) = run_benchmark(folder, data=photos, out=tmp_path)
    assert scored.error is None
    table = pd.read_csv(scored.path.with_suffix(".predictions.csv"))
    net = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    with torch.no_grad():
        expected = net(torch.stack([transform(Image.open(photos / name)) for name in table["id"]])).softmax(1)
    np.testing.assert_allclose(table[COLUMNS], expected, atol=1e-5)


def test_a_classifier_that_does_not_fit_is_never_replaced_by_a_random_one(photos, tmp_path):
    folder = timm_checkpoint(tmp_path / "timm", [*CLASSES, "other"])
    config = json.loads((folder / "config.json").read_text())
    del config["num_classes"], config["pretrained_cfg"]["num_classes"]
    config |= {"label_names": CLASSES, "model_args": {"num_classes": 3}}
    (folder / "config.json").write_text(json.dumps(config))
    assert "size mismatch" in run_benchmark(folder, data=photos, out=tmp_path)[0].error


def test_a_network_that_timm_loads_leniently_is_refused_without_its_head(photos, tmp_path):
    folder = timm_checkpoint(tmp_path / "timm", architecture="dla46_c", input_size=(3, 32, 32))
    tensors = load_file(folder / "model.safetensors")
    save_file(
        {name: one for name, one in tensors.items() if name != "fc.weight"}, folder / "model.safetensors"
    )
    assert "Missing key" in run_benchmark(folder, data=photos, out=tmp_path)[0].error


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"max_shard_size": "500KB", "save_original_format": False}])
def test_our_model_saved_again_by_transformers_works_everywhere(run, photos, tmp_path, hub, online, options):
    from transformers import AutoModelForImageClassification

    again = tmp_path / "again"
    AutoModelForImageClassification.from_pretrained(run / "model").save_pretrained(again, **options)
    assert not (again / storage.HEADS).exists()
    ours, theirs = (FairDisCo.from_pretrained(folder) for folder in (run, again))
    assert theirs.predict(photos) == ours.predict(photos)
    assert theirs.record is None and theirs.lineage.data == ours.lineage.data
    theirs.save_pretrained(tmp_path / "third")
    assert FairDisCo.from_pretrained(tmp_path / "third").weights_digest() == theirs.weights_digest()
    assert run_benchmark(again, data=photos, out=tmp_path)[0].record.overlap is None
    assert train_model(DATA, tmp_path / "child", init_from=again, epochs=1).model.method == "fairdisco"
    assert online("publish", again, "owner/again").code == 0
    assert storage.HEADS in hub.repos["owner/again"].files


@pytest.mark.slow
def test_only_what_is_fetched_counts_toward_the_limit(hub, online, photos, tmp_path):
    folder = timm_checkpoint(tmp_path / "timm")
    for step in range(3):
        shutil.copytree(folder, folder / f"checkpoint-{step}", ignore=shutil.ignore_patterns("checkpoint-*"))
    hub.add("someone/trained", folder)
    size = (folder / "model.safetensors").stat().st_size
    places = {"data": str(photos), "out": str(tmp_path / "out")}

    def score_within(limit):
        return online(
            python="from unittest.mock import patch\nfrom fairdisco_hub import run_benchmark\n"
            f"with patch('fairdisco_hub.limits.WEIGHTS_BYTES', {limit}):\n"
            f"    print(run_benchmark('someone/trained', **{places})[0].error)"
        ).out

    assert "the limit is" in score_within(size // 2)
    assert score_within(2 * size).strip() == "None"
    assert not any("checkpoint-" in str(request) for request in hub.requests)


def test_timms_licence_unknown_restricts_nothing(model):
    name = next(one for one in timm.list_pretrained() if timm.get_pretrained_cfg(one).license == "unknown")
    assert (
        storage.describe_stored_backbone(
            storage.read_spec(model).model_copy(update={"backbone": name})
        ).licence
        is None
    )
    config = json.loads((model / "config.json").read_text())["fairdisco"]
    as_released = {"backbone_licence": "unknown", "pretrained_from": f"timm/{name}"}
    edit_json(model / "config.json", fairdisco=config | as_released)
    terms = storage.describe_model(FairDisCo.from_pretrained(model)).terms
    assert terms.binding == [] and settle_licence(terms, "apache-2.0") == "apache-2.0"
    with pytest.raises(FairDiscoError, match="does not follow"):
        settle_licence(terms, None)
    answered = Stage(
        name="published", weights_digest="", data=[TrainingData(name="a")], licence="cc-by-nc-4.0"
    )
    assert Terms.of(Lineage(stages=[answered]), name, "unknown").settled == "cc-by-nc-4.0"
