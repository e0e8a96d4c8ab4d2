import json
import shutil

import numpy as np
import pandas as pd
import pytest

from fairdisco_hub import FairDisCo, audit, run_benchmark
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.operating_point import OPERATING_POINT, read_operating_point
from fairdisco_hub.scoring.threshold import choose_threshold
from tests.support.makers import edit_json, timm_checkpoint


@pytest.fixture
def own(frozen_run, tmp_path):
    run, data = frozen_run
    return shutil.copytree(run, tmp_path / "run"), data


def test_it_is_chosen_on_the_runs_own_validation_rows_and_stored(own, cli):
    run, data = own
    weights = (run / "model/model.safetensors").read_bytes()
    done = cli("threshold", run, "--data", data, "--sensitivity", 0.75, "--json")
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


def test_the_terminal_gives_the_cost_and_each_dataset(own, photos, cli):
    run, data = own
    done = cli("threshold", run, "--data", data, "--data", photos, "--sensitivity", 0.9, "--every-group")
    point = FairDisCo.from_pretrained(run / "model").operating_point
    assert [(one.name, one.fold) for one in point.chosen_on] == [("own", 2), ("clinic", 0)]
    assert f"Threshold {point.threshold} " in done.out and "Specificity goes from" in done.out
    assert "too few malignant rows" in done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold": 0}, r"trained on [1-9]\d* and tested on 0"),
        ({"fold": 1}, r"trained on 0 and tested on [1-9]"),
        ({"protocol": "all"}, "never chosen on test rows"),
        ({"protocol": "paper-in-domain"}, "never chosen on test rows"),
        ({"confidence": 0.95}, "too few malignant cases.* takes 29"),
        ({"positive": "malign"}, "Did you mean 'malignant'"),
    ],
)
def test_unfit_rows_are_refused_and_nothing_is_stored(own, options, message):
    with pytest.raises(FairDiscoError, match=message):
        choose_threshold(*own, 0.9, **options)
    assert not (own[0] / "model" / OPERATING_POINT).exists()


def test_a_renamed_copy_is_its_own_data_and_a_changed_one_is_doubted(own, tmp_path):
    run, data = own
    copy = shutil.copytree(data, tmp_path / "copy")
    assert choose_threshold(run, copy, 0.5).chosen_on[0].fold == 2
    pd.read_csv(data / "table.csv").head(90).to_csv(copy / "table.csv", index=False)
    assert "were among the model's training" in choose_threshold(run, copy, 0.5).notes[-1]


def test_a_benchmark_uses_it_only_when_asked(own, tmp_path):
    run, data = own
    common = {"data": data, "fold": 2, "out": tmp_path / "out"}
    assert "no stored threshold" in run_benchmark(run, threshold="stored", **common)[0].error
    (before,) = run_benchmark(run, **common)
    point = choose_threshold(run, data, 0.9)
    assert run_benchmark(run, **common)[0].reused

    (stored,) = run_benchmark(run, threshold="stored", **common)
    table = pd.read_csv(stored.path.with_suffix(".predictions.csv"))
    assert ((table["prediction"] == "malignant") == (table["prob_malignant"] >= point.threshold)).all()
    assert (stored.record.name, stored.record.audit.threshold) == ("run at sensitivity 0.9", point.threshold)
    assert audit(stored.path.with_suffix(".predictions.csv")).audit.cases == stored.record.audit.cases
    assert before.path.is_file() and stored.record.notes == []
    (everything,) = run_benchmark(run, data=data, protocol="all", threshold="stored", out=tmp_path / "all")
    assert "threshold was chosen on rows of own" in everything.record.notes[-1]
    assert run_benchmark(run, threshold=0, **common)[0].record.audit.cases.missed == 0


def test_a_stock_model_gets_one_for_the_sum_of_its_finer_labels_in_a_copy(photos, tmp_path, caplog):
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
    edit_json(tmp_path / "copy" / OPERATING_POINT, format=2)
    with pytest.raises(FairDiscoError, match="Upgrade"):
        read_operating_point(tmp_path / "copy", point.weights_digest)
