"""A model is tested on rows that it has not seen, and no result replaces another."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit, choose_threshold, run_benchmark, train_model
from tests.support.makers import edit_json, photo_folder, timm_checkpoint

RELEASED = Path(__file__).parents[1] / "released"
TINY = {"backbone": "test_resnet", "pretrained": False, "image_size": 32, "epochs": 1, "method": "base"}


def predictions(scored):
    assert scored.error is None
    return pd.read_csv(scored.path.with_suffix(".predictions.csv"), index_col="id")


def ids_in(run, split):
    return set(pd.read_csv(run / "split.csv").query("split == @split")["id"])


@pytest.mark.parametrize("with_hashes", [True, False])
def test_a_model_is_tested_on_its_own_fold_and_refused_on_another(frozen_run, tmp_path, with_hashes):
    run, data = frozen_run
    model = shutil.copytree(run / "model", tmp_path / "alone")
    if not with_hashes:
        (model / "fairdisco/training-hashes.txt").unlink()
    (scored,) = run_benchmark(model, data=data, out=tmp_path)
    assert set(predictions(scored).index) == ids_in(run, "test") and scored.record.data.fold == 2
    assert "trained on 30 of these 30 test" in run_benchmark(model, data=data, fold=0, out=tmp_path)[0].error


def test_another_column_of_groups_moves_no_row(frozen_run, tmp_path):
    run, data = frozen_run
    copy = shutil.copytree(data, tmp_path / "own")
    pd.read_csv(data / "table.csv").assign(sex=["f", "m"] * 75).to_csv(copy / "table.csv", index=False)
    table = predictions(run_benchmark(run, data=copy, group_column="sex", out=tmp_path)[0])
    assert set(table.index) == ids_in(run, "test") and set(table["group"]) == {"f", "m"}


def test_the_table_says_how_many_are_left_out(frozen_run, tmp_path, cli):
    run, data = frozen_run
    done = cli("benchmark", run, "--data", data, "--protocol", "all", "--out", tmp_path)
    assert "120 left out" in done.out.splitlines()[2]
    assert set(pd.read_csv(next(tmp_path.glob("*.csv")))["id"]) == ids_in(run, "test")


def test_a_run_on_several_datasets_finds_its_rows_in_each(frozen_run, photos, tmp_path):
    run = tmp_path / "run"
    train_model([frozen_run[1], photos], run, fold=1, **TINY)
    for model in (run, shutil.copytree(run / "model", tmp_path / "alone")):
        table = predictions(run_benchmark(model, data=photos, out=tmp_path / "out")[0])
        assert set("clinic/" + table.index) == {one for one in ids_in(run, "test") if "clinic/" in one}


def test_a_copy_across_its_own_fixed_split_stays_in_and_is_counted(photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "clinic")
    for number in range(30):
        shutil.copy(data / f"{number}.jpg", data / f"{number + 30}.jpg")
    train_model(data, run := tmp_path / "run", protocol="paper-in-domain", **TINY)
    (scored,) = run_benchmark(run, data=data, out=tmp_path / "out")
    tested = [int(name.removesuffix(".jpg")) % 30 for name in ids_in(run, "test")]
    assert set(predictions(scored).index) == ids_in(run, "test")
    assert scored.record.overlap.images == sum(tested.count(number) == 1 for number in tested) > 0


@pytest.mark.parametrize("release", ["c007734", "872c28b"])
def test_a_released_model_finds_its_own_rows(release, tmp_path):
    run, data = RELEASED / release / "run", RELEASED / release / "synthetic.zip"
    shutil.unpack_archive(data, tmp_path / "files")
    contents = {path.name: path.read_bytes() for path in (tmp_path / "files").iterdir()}
    seen = {contents[name] for name in ids_in(run, "train") | ids_in(run, "validation")}
    model = shutil.copytree(run / "model", tmp_path / "alone")
    threshold = "stored" if release == "872c28b" else None
    (scored,) = run_benchmark(model, data=data, threshold=threshold, out=tmp_path / "out")
    assert set(predictions(scored).index) == {one for one in ids_in(run, "test") if contents[one] not in seen}


def test_a_trained_patients_other_photographs_are_left_out(frozen_run, tmp_path):
    run, own = frozen_run
    data = photo_folder(tmp_path / "elsewhere", seed=7, count=30, size=40)
    shutil.copy(own / min(ids_in(run, "train")), data / "0.jpg")
    table = pd.read_csv(data / "table.csv")
    table.assign(patient_id=[f"P{row // 3}" for row in table.index]).to_csv(data / "table.csv", index=False)
    (scored,) = run_benchmark(run, data=data, protocol="all", out=tmp_path / "out")
    assert set(predictions(scored).index) == set(table["image"][3:])
    assert scored.record.overlap.left_out == 1
    assert any(note.endswith("other photographs of their patients: 2.") for note in scored.record.notes)


def test_no_threshold_is_chosen_where_an_ancestor_trained_on_another_split(frozen_run, tmp_path):
    parent, data = frozen_run
    untrained, others = sorted(ids_in(parent, "test")), sorted(ids_in(parent, "train"))
    roles = dict.fromkeys(others, "train") | dict.fromkeys([*untrained, *others[:5]], "test")
    roles |= dict.fromkeys(ids_in(parent, "validation"), "validation")
    pd.Series(roles, name="split").rename_axis("id").to_csv(split := tmp_path / "other.csv")
    train_model(data, tmp_path / "child", init_from=parent, split=split, method="base", epochs=1)
    with pytest.raises(FairDiscoError, match="another split of own, with 5 of"):
        choose_threshold(tmp_path / "child", data, 0.4, confidence=None)


def test_a_runs_own_list_finds_the_rows_of_a_split_file_that_is_gone(photos, tmp_path):
    roles = {f"{row}.jpg": ("test", "validation", "train", "train")[row // 15] for row in range(60)}
    pd.Series(roles, name="split").rename_axis("id").to_csv(split := tmp_path / "mine.csv")
    train_model(photos, run := tmp_path / "run", split=split, **TINY)
    split.unlink()
    (run / "model/fairdisco/training-hashes.txt").unlink()
    (scored,) = run_benchmark(run, data=photos, out=tmp_path / "out")
    assert set(predictions(scored).index) == {f"{row}.jpg" for row in range(15)}
    (run / "split.csv").unlink()
    assert "does not split into the rows" in run_benchmark(run, data=photos, out=tmp_path / "out")[0].error


@pytest.mark.parametrize(("given", "stored"), [(None, True), (False, False)])
def test_a_record_says_whether_copies_were_looked_for(photos, tmp_path, given, stored):
    model = timm_checkpoint(tmp_path / "timm")
    (scored,) = run_benchmark(model, data=photos, find_duplicates=given, out=tmp_path / "out")
    assert json.loads(scored.path.read_text())["find_duplicates"] is stored


def test_two_clinics_with_one_table_keep_their_results(photos, tmp_path):
    model, other = timm_checkpoint(tmp_path / "timm"), photo_folder(tmp_path / "other/clinic", seed=5)
    for reused in (False, True):
        results = [run_benchmark(model, data=data, out=tmp_path / "out")[0] for data in (photos, other)]
        assert [result.reused for result in results] == [reused, reused]
    assert len(list((tmp_path / "out").glob("*.json"))) == 2


def test_a_result_under_an_earlier_releases_name_is_reused(photos, tmp_path):
    model, out = timm_checkpoint(tmp_path / "timm"), tmp_path / "out"
    (scored,) = run_benchmark(model, data=photos, out=out)
    stored = json.loads(scored.path.read_text())
    del stored["data"]["pictures_digest"], stored["data"]["pool_pictures_digest"]
    edit_json(scored.path, format=2, data=stored["data"])
    identity = f"timm {stored['model']['weights_digest']} in-domain {stored['data']['test_digest']}"
    earlier = f"timm-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    for path in list(out.iterdir()):
        path.rename(out / path.name.replace(scored.path.stem, earlier))
    (again,) = run_benchmark(model, data=photos, out=out)
    assert again.reused and again.path.stem == earlier


def test_a_config_that_asks_for_a_sigmoid_gets_one(frozen_run, tmp_path):
    data = frozen_run[1]
    folder = timm_checkpoint(tmp_path / "timm", ["melanoma", "benign", "psoriasis", "basal cell carcinoma"])
    net = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    common = {"data": data, "out": tmp_path / "out", "precision": "fp32"}
    choose_threshold(folder, data, 0.4)
    edit_json(folder / "config.json", problem_type="multi_label_classification")
    assert "other scores" in run_benchmark(folder, threshold="stored", **common)[0].error

    point = choose_threshold(folder, data, 0.4)
    (scored,) = run_benchmark(folder, threshold="stored", **common)
    table = predictions(scored)
    with torch.no_grad():
        scores = net(torch.stack([transform(Image.open(data / name)) for name in table.index])).sigmoid()
    np.testing.assert_allclose(table["prob_malignant"], scores[:, [0, 3]].amax(dim=1), atol=1e-5)
    assert point.above(scores.numpy()).tolist() == (table["prediction"] == "malignant").tolist()
    audited = audit(scored.path.with_suffix(".predictions.csv")).audit
    expected = roc_auc_score(table["label"] == "malignant", table["prob_malignant"])
    assert audited.metrics["positive_auc"].value == pytest.approx(expected, abs=1e-4)
    assert audited.cases == scored.record.audit.cases
    edit_json(folder / "config.json", problem_type="regression")
    assert "no probabilities" in run_benchmark(folder, **common)[0].error
