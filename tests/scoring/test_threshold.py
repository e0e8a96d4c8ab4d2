import json
import shutil

import numpy as np
import pandas as pd
import pytest

from fairdisco_hub import FairDisCo, audit, run_benchmark
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models import storage
from fairdisco_hub.records.operating_point import OPERATING_POINT, read_operating_point
from fairdisco_hub.scoring.threshold import choose_threshold, restore_threshold
from tests.support.makers import edit_json, photo_folder, timm_checkpoint


@pytest.fixture
def own(frozen_run, tmp_path):
    run, data = frozen_run
    return shutil.copytree(run, tmp_path / "run"), data


def test_it_is_chosen_on_the_runs_own_validation_rows_and_stored(own, cli):
    run, data = own
    weights = (run / "model/model.safetensors").read_bytes()
    done = cli("threshold", run, "--data", data, "--sensitivity", 0.75, "--unbounded", "--json")
    model = FairDisCo.from_pretrained(run / "model")
    point = model.operating_point
    assert json.loads(done.out) == point.model_dump(mode="json") and point.chosen_on[0].fold == 2

    rows = pd.read_csv(run / "split.csv").merge(
        pd.read_csv(data / "table.csv"), left_on="id", right_on="image"
    )
    rows = rows[rows["split"] == "validation"].reset_index()
    scores = pd.DataFrame(model.predict([data / name for name in rows["id"]]))
    malignant, score = rows["label"] == "malignant", scores["malignant"]
    best = max(cut for cut in score if (score[malignant] >= cut).mean() >= 0.75)
    assert point.above(scores.to_numpy()).tolist() == (score >= best).tolist()
    assert point.at_threshold.specificity.value == (score[~malignant] < best).mean()
    assert point.most_probable.missed == (scores[malignant].idxmax(axis="columns") != "malignant").sum()
    assert (run / "model/model.safetensors").read_bytes() == weights


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Its split has 30 malignant cases to validate on, and 15 rows to test on."""
    folder = photo_folder(tmp_path_factory.mktemp("other") / "clinic", seed=7, count=111, size=40)
    table = pd.read_csv(folder / "table.csv")
    table.assign(split=["validation"] * 90 + ["test"] * 15 + ["train"] * 6).to_csv(
        folder / "table.csv", index=False
    )
    return folder


def test_the_terminal_gives_the_cost_and_each_dataset(own, clinic, cli):
    run, data = own
    done = cli("threshold", run, "--data", data, "--data", clinic, "--sensitivity", 0.4)
    point = FairDisCo.from_pretrained(run / "model").operating_point
    assert [(one.name, one.fold) for one in point.chosen_on] == [("own", 2), ("clinic", None)]
    assert f"Threshold {point.threshold} " in done.out and "Specificity goes from" in done.out
    assert "with confidence 0.95" in done.out


def test_the_bound_is_the_default_and_a_replaced_point_comes_back(own, clinic, cli, tmp_path):
    run, data = own
    first = choose_threshold(run, clinic, 0.9)
    # Of 30 cases, a tenth would be 3. The bound allows none: 0.9 ** 30 + 3 * 0.9 ** 29 is above 0.05.
    assert (first.confidence, first.at_threshold.positives, first.at_threshold.missed) == (0.95, 30, 0)
    for flags, needed in (([], 29), (["--unbounded"], 10)):
        done = cli("threshold", run, "--data", data, "--sensitivity", 0.9, *flags)
        assert done.code == 2 and f"takes {needed}," in " ".join(done.err.split())
    assert "none to go back to" in " ".join(cli("threshold", run, "--restore").err.split())

    second = choose_threshold(run, clinic, 0.9, confidence=None)
    assert second.at_threshold.missed == 3
    FairDisCo.from_pretrained(run / "model").save_pretrained(run / "model")
    assert not run_benchmark(run, data=data, out=tmp_path / "out", add_to_card=True)[0].error
    assert cli("threshold", run, "--restore").code == 0
    assert FairDisCo.from_pretrained(run / "model").operating_point == first
    assert "with 95% confidence" in (run / "model/README.md").read_text()
    assert restore_threshold(run) == second and restore_threshold(run, back=3) == first


def test_a_failure_leaves_the_point_and_the_card_as_they_were(own, clinic, monkeypatch):
    run, _ = own
    choose_threshold(run, clinic, 0.9)
    files = [run / "model" / name for name in (OPERATING_POINT, "README.md")]
    before, store = [path.read_bytes() for path in files], storage.store_operating_point

    def store_and_fail(*arguments):
        store(*arguments)
        raise OSError("The disk is full.")

    monkeypatch.setattr(storage, "store_operating_point", store_and_fail)
    with pytest.raises(OSError, match="full"):
        choose_threshold(run, clinic, 0.5)
    assert [path.read_bytes() for path in files] == before and not list(run.rglob("replaced-*"))


@pytest.mark.parametrize("with_hashes", [True, False])
def test_the_rows_that_chose_it_do_not_test_it(own, clinic, tmp_path, with_hashes):
    run, _ = own
    choose_threshold(run, clinic, 0.9)
    if not with_hashes:
        shutil.rmtree(run / "model/fairdisco/thresholds")
    (scored,) = run_benchmark(run, data=clinic, protocol="all", threshold="stored", out=tmp_path / "out")
    ids = pd.read_csv(scored.path.with_suffix(".predictions.csv"))["id"]
    assert set(ids) == {f"{number}.jpg" for number in range(90, 111)}
    assert "threshold was chosen on them or on their patients: 90." in scored.record.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": 0}, r"trained on [1-9]\d* and tested on 0"),
        ({"fold": 1}, r"trained on 0 and tested on [1-9]"),
        ({"protocol": "all"}, "never chosen on test rows"),
        ({"protocol": "paper-in-domain"}, "never chosen on test rows"),
        ({}, "too few malignant cases.* takes 29"),
        ({"positive": "malign"}, "Did you mean 'malignant'"),
    ],
)
def test_unfit_rows_are_refused_and_nothing_is_stored(own, options, message):
    with pytest.raises(FairDiscoError, match=message):
        choose_threshold(*own, 0.9, **options)
    assert not (own[0] / "model" / OPERATING_POINT).exists()


def test_a_renamed_copy_is_its_own_data(own, tmp_path):
    run, data = own
    assert choose_threshold(run, shutil.copytree(data, tmp_path / "copy"), 0.4).chosen_on[0].fold == 2


def test_validation_rows_that_it_trained_on_are_left_out(own, clinic, tmp_path):
    run, data = own
    mixed = shutil.copytree(clinic, tmp_path / "mixed")
    trained = pd.read_csv(run / "split.csv").query("split == 'train'")["id"]
    for number, name in enumerate(trained[:9]):
        shutil.copy(data / name, mixed / f"{number}.jpg")
    point = choose_threshold(run, mixed, 0.5)
    assert point.at_threshold.positives == 27 and "9 of the 90 validation rows" in point.notes[-1]


def test_a_benchmark_uses_it_only_when_asked(own, tmp_path):
    run, data = own
    common = {"data": data, "fold": 2, "out": tmp_path / "out"}
    assert "no stored threshold" in run_benchmark(run, threshold="stored", **common)[0].error
    (before,) = run_benchmark(run, **common)
    point = choose_threshold(run, data, 0.4)
    assert run_benchmark(run, **common)[0].reused

    (stored,) = run_benchmark(run, threshold="stored", **common)
    table = pd.read_csv(stored.path.with_suffix(".predictions.csv"))
    assert ((table["prediction"] == "malignant") == (table["prob_malignant"] >= point.threshold)).all()
    assert (stored.record.name, stored.record.audit.threshold) == ("run at sensitivity 0.4", point.threshold)
    assert audit(stored.path.with_suffix(".predictions.csv")).audit.cases == stored.record.audit.cases
    assert before.path.is_file() and stored.record.notes == []
    assert run_benchmark(run, threshold=0, **common)[0].record.audit.cases.missed == 0


def test_a_stock_model_gets_one_for_the_sum_of_its_finer_labels_in_a_copy(clinic, tmp_path, caplog):
    photos = clinic
    folder = timm_checkpoint(tmp_path / "timm", ["melanoma", "benign", "psoriasis", "basal cell carcinoma"])
    point = choose_threshold(folder, photos, 0.5, out=tmp_path / "copy")
    assert point.outputs == [0, 3] and "does not list its training images" in point.notes[0]
    assert point.above(np.array([point.threshold / 1.9, 0, 0, point.threshold / 1.9]))
    assert read_operating_point(folder, point.weights_digest) is None
    assert read_operating_point(tmp_path / "copy", point.weights_digest) == point
    with pytest.raises(FairDiscoError, match="is not empty"):
        choose_threshold(folder, photos, 0.5, out=photos)

    (other_sum,) = run_benchmark(
        tmp_path / "copy", data=photos, out=tmp_path, threshold="stored", label_map={"melanoma": "benign"}
    )
    assert "stored threshold is for 'malignant'" in other_sum.error
    assert read_operating_point(tmp_path / "copy", "other weights") is None and "other weights" in caplog.text
    edit_json(tmp_path / "copy" / OPERATING_POINT, format=4)
    with pytest.raises(FairDiscoError, match="Upgrade"):
        read_operating_point(tmp_path / "copy", point.weights_digest)
