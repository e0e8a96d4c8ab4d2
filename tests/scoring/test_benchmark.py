import json
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from fairdisco_hub import FairDisCo, limits, train_model
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.images.hashing import hash_look, looks_agree
from fairdisco_hub.records.result import read_record
from fairdisco_hub.records.settings import read_class_map
from fairdisco_hub.scoring.labels import match_labels
from tests.scoring.conftest import run_benchmark
from tests.support.makers import (
    CLASSES,
    DATA,
    edit_json,
    photo_folder,
    timm_checkpoint,
    transformers_checkpoint,
)

COLUMNS = [f"prob_{name}" for name in CLASSES]


def predictions(scored):
    return pd.read_csv(scored.path.with_suffix(".predictions.csv"), index_col="id")


def test_our_model_scores_what_its_run_did(run, tmp_path):
    (scored,) = run_benchmark(run, data=DATA, out=tmp_path)
    trained = read_record(run / "result.json")
    assert read_record(scored.path) == scored.record
    assert (scored.record.name, scored.record.kind) == ("tiny", "benchmark")
    assert (scored.record.model, scored.record.data) == (trained.model, trained.data)
    expected = pd.read_csv(run / "predictions.csv", index_col="id")
    pd.testing.assert_frame_equal(predictions(scored).drop(columns="no_answer"), expected, atol=1e-5)


@pytest.mark.parametrize("preprocessing", [{}, {"crop_mode": "squash", "mean": (0.2, 0.3, 0.4)}])
def test_timm_is_scored_with_its_own_preprocessing_and_label_order(photos, tmp_path, preprocessing):
    labels = ["Non-Neoplastic", "benign", "MALIGNANT"]
    folder = timm_checkpoint(tmp_path / "timm", labels, **preprocessing)
    (scored,) = run_benchmark(folder, data=photos, protocol="all", out=tmp_path)
    net = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    table = predictions(scored)
    with torch.no_grad():
        expected = net(torch.stack([transform(Image.open(photos / name)) for name in table.index])).softmax(1)
    np.testing.assert_allclose(table[COLUMNS], expected[:, [1, 2, 0]], atol=1e-5)
    assert scored.record.overlap is None and scored.record.model.library == "timm"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_transformers_is_scored_as_its_pipeline_does(photos, tmp_path, kind):
    from transformers import pipeline

    folder = transformers_checkpoint(tmp_path / kind, CLASSES[::-1], kind)
    (scored,) = run_benchmark(folder, data=photos, protocol="all", out=tmp_path)
    table = predictions(scored)
    answers = pipeline("image-classification", model=str(folder))(
        [str(photos / name) for name in table.index]
    )
    expected = pd.DataFrame([{item["label"]: item["score"] for item in answer} for answer in answers])
    np.testing.assert_allclose(table[COLUMNS], expected[CLASSES], atol=1e-5)


@pytest.mark.slow
def test_an_image_processor_is_found_by_its_old_name(photos, tmp_path):
    folder = transformers_checkpoint(tmp_path / "vit", kind="vit")
    (new,) = run_benchmark(folder, data=photos, protocol="all", out=tmp_path / "new")
    edit_json(folder / "preprocessor_config.json", image_processor_type="ViTFeatureExtractor")
    (old,) = run_benchmark(folder, data=photos, protocol="all", out=tmp_path / "old")
    pd.testing.assert_frame_equal(predictions(old), predictions(new))


@pytest.mark.slow
def test_transformers_code_is_never_run_and_a_missing_head_is_refused(photos, tmp_path):
    custom, headless = (transformers_checkpoint(tmp_path / name) for name in ("custom", "headless"))
    (custom / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_json(custom / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    weights = load_file(headless / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "classifier" not in k}, headless / "model.safetensors")
    first, second = run_benchmark([custom, headless], data=photos, out=tmp_path)
    assert "never run" in first.error and not (tmp_path / "ran").exists()
    assert "weights lack classifier" in second.error


def test_each_bad_checkpoint_fails_alone_with_its_cause(photos, tmp_path, cli):
    good = timm_checkpoint(tmp_path / "good")
    causes = {
        "pickled": "never read",
        "truncated": "damaged",
        "not-finite": "not finite",
        "unknown": "no architecture",
        "steering": "would load other files",
        "vast": "parameters; the limit",
        "pets": "match none of the data's classes",
        "no-config": "has no config.json",
    }
    for name in causes:
        shutil.copytree(good, tmp_path / name)
    weights = load_file(good / "model.safetensors")
    (tmp_path / "pickled/model.safetensors").unlink()
    torch.save(weights, tmp_path / "pickled/pytorch_model.bin")
    (tmp_path / "truncated/model.safetensors").write_bytes((good / "model.safetensors").read_bytes()[:999])
    save_file(weights | {"fc.bias": torch.full((3,), torch.nan)}, tmp_path / "not-finite/model.safetensors")
    edit_json(tmp_path / "unknown/config.json", architecture=f"local-dir:{good}")
    edit_json(tmp_path / "steering/config.json", model_args={"checkpoint_path": "x.pt"})
    edit_json(tmp_path / "vast/config.json", num_classes=10**9)
    edit_json(tmp_path / "pets/config.json", label_names=["cat", "dog", "benign"])
    (tmp_path / "no-config/config.json").unlink()
    causes["absent"] = "There is no folder"

    models = [*(tmp_path / name for name in causes), good]
    done = cli("benchmark", *models, "--data", photos, "--out", tmp_path / "out", "--json")
    *failed, scored = json.loads(done.out)
    assert done.code == 2 and scored["error"] is None
    for result, cause in zip(failed, causes.values(), strict=True):
        assert cause in result["error"] and result["record"] is None
    assert len(list((tmp_path / "out").glob("*.json"))) == 1


def test_oversized_weights_are_refused(run, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WEIGHTS_BYTES", 1000)
    assert "the limit is" in run_benchmark(run, data=DATA, out=tmp_path)[0].error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--protocol", "nope"], "protocol"),
        (["--precision", "fp8"], "precision"),
        (["--batch-size", 0], "batch"),
    ],
)
def test_a_mistake_in_the_flags_stops_everything(run, tmp_path, cli, flags, message):
    done = cli("benchmark", run, "--data", DATA, "--out", tmp_path, *flags)
    assert done.code == 2 and done.err.startswith("Error") and message in done.err


def test_finished_work_is_not_repeated_but_changed_work_is(photos, tmp_path):
    folder = timm_checkpoint(tmp_path / "timm")

    def reused(**options):
        return run_benchmark(folder, data=photos, out=tmp_path / "out", **options)[0].reused

    assert [reused(), reused(), reused(fold=1), reused()] == [False, True, False, True]
    assert not reused(label_map={"benign": "malignant", "malignant": "benign"})
    assert reused()
    timm_checkpoint(folder, mean=(0.1, 0.1, 0.1))
    assert not reused()
    for table in (tmp_path / "out").glob("*.csv"):
        table.unlink()
    assert [reused(), reused()] == [False, True]


def test_a_fitzpatrick_model_is_tested_on_ddi(photos, tmp_path):
    ddi = shutil.copytree(photos, tmp_path / "ddi", ignore=shutil.ignore_patterns("*.csv"))
    rows = {"DDI_ID": range(60), "DDI_file": [f"{i}.jpg" for i in range(60)], "skin_tone": [12, 34, 56] * 20}
    pd.DataFrame(rows | {"malignant": [True, False] * 30, "disease": "x"}).to_csv(ddi / "ddi_metadata.csv")
    folder = timm_checkpoint(tmp_path / "timm")
    (coarse,) = run_benchmark(folder, data=ddi, protocol="all", out=tmp_path)
    (fine,) = run_benchmark(folder, data=photos, protocol="all", out=tmp_path)
    three = predictions(fine).rename(index=lambda name: int(name.removesuffix(".jpg"))).sort_index()
    two = predictions(coarse).sort_index()
    np.testing.assert_allclose(two["prob_non-malignant"], 1 - three["prob_malignant"], atol=1e-6)
    assert coarse.record.settings["label_map"] == dict.fromkeys(["benign", "non-neoplastic"], "non-malignant")


def test_conditions_add_up_to_their_classes():
    labels = ["psoriasis", "melanoma", "Seborrheic Keratosis", "basal cell carcinoma"]
    merged = match_labels(labels, CLASSES, {}, {}).merge(np.array([[0.4, 0.25, 0.1, 0.25]]))
    assert merged.tolist() == [[0.1, 0.5, 0.4]]
    binary = match_labels(labels, ["malignant", "non-malignant"], {}, {})
    assert binary.targets == ["non-malignant", "malignant"] * 2


def test_the_shipped_conditions_are_the_datasets(shared):
    table = pd.read_csv(shared / "fitzpatrick17k/fitzpatrick17k.csv").drop_duplicates("label")
    for column in ("three_partition_label", "nine_partition_label"):
        found = match_labels(list(table["label"]), sorted(set(table[column])), {}, {})
        assert found.targets == list(table[column])


def test_labels_never_match_by_position():
    with pytest.raises(FairDiscoError, match="'LABEL_0', 'LABEL_1', 'LABEL_2' match none"):
        match_labels(["LABEL_0", "LABEL_1", "LABEL_2"], CLASSES, {}, {})
    with pytest.raises(FairDiscoError, match="no label for the data's classes 'non-neoplastic'"):
        match_labels(CLASSES[:2], CLASSES, {}, {})


def test_a_condition_with_no_image_is_only_a_wrong_answer():
    taxonomy = {name: ["malignant"] for name in ("a", "b", "c")}
    assert match_labels(["c", "b", "a"], ["a", "b"], {}, taxonomy).classes == ["a", "b", "c"]


def test_a_label_map_from_pairs_and_files(tmp_path):
    (tmp_path / "map.yaml").write_text("0: benign\nno: non-neoplastic\n")
    mapping = read_class_map([tmp_path / "map.yaml", "mel = Malignant"])
    assert match_labels(["mel", "no", "0"], CLASSES, mapping, {}).targets == [*CLASSES[1:], "benign"]


def test_overlap_counts_the_images_that_were_trained_on(run, tmp_path):
    seen = (pd.read_csv(run / "split.csv")["split"] != "test").sum()

    def overlap(data, **options):
        return run_benchmark(run, data=data, out=tmp_path, **options)[0].record.overlap.left_out

    assert overlap(DATA) == 0
    assert overlap(DATA, protocol="all") == seen
    assert overlap(f"{DATA},seed=1", protocol="all") == 0


def test_overlap_survives_rescaling_and_renaming_and_ignores_shared_names(tmp_path):
    own = photo_folder(tmp_path / "own", seed=0)
    record = train_model(
        own, tmp_path / "run", backbone="test_resnet", pretrained=False, epochs=1, image_size=32
    )
    rescaled = photo_folder(tmp_path / "rescaled", seed=0, size=57, suffix="png")
    unrelated = photo_folder(tmp_path / "elsewhere/own", seed=1)
    renamed = shutil.copytree(own, tmp_path / "renamed")
    for image in list(renamed.glob("*.jpg")):
        with Image.open(image) as picture:
            picture.resize((72, 72)).save(renamed / f"x{image.name}")
        image.unlink()
    pd.read_csv(own / "table.csv").assign(image=lambda t: "x" + t["image"]).to_csv(renamed / "table.csv")
    seen = 60 - record.data.sizes["test"]
    for data, expected in ((rescaled, seen), (renamed, seen), (unrelated, 0)):
        (scored,) = run_benchmark(tmp_path / "run", data=data, protocol="all", out=tmp_path / "out")
        assert (scored.record.overlap.left_out, scored.record.audit.n) == (expected, 60 - expected)


def test_a_damaged_list_of_hashes_is_not_read_as_no_overlap(model, tmp_path):
    (model / "fairdisco/training-hashes.txt").write_text("something else")
    assert "training hashes is damaged" in run_benchmark(model, data=DATA, out=tmp_path)[0].error


def test_a_model_that_needs_the_skin_type_is_given_it(photos, tmp_path):
    model = FairDisCo("test_resnet", label_names=CLASSES, method="atrb", heads=["group_input"], image_size=32)
    torch.nn.init.normal_(model.heads.group_input.weight)
    model.save_pretrained(tmp_path / "atrb")
    (scored,) = run_benchmark(tmp_path / "atrb", data=photos, out=tmp_path)
    table = predictions(scored)
    expected = model.predict([photos / name for name in table.index], skin_type=list(table["group"]))
    np.testing.assert_allclose(table[COLUMNS], pd.DataFrame(expected), atol=1e-5)
    assert scored.record.model.needs_group


@pytest.mark.slow
@pytest.mark.parametrize("size", [32, 224])
def test_looks_tell_real_photographs_apart_and_survive_rescaling(shared, size):
    originals = sorted((shared / "originals").iterdir())
    scaled = [shared / "fitzpatrick17k/images" / path.name for path in originals]
    before, after = (
        [hash_look(Framing(size)(decode(path))) for path in paths] for paths in (originals, scaled)
    )
    matches = np.array([[looks_agree(one, other) for other in after] for one in before])
    assert matches.diagonal().all()
    assert (matches.sum() - len(matches)) / matches.size < 1e-3
