"""A model with kinds, from its folds to its card."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard

from fairdisco_hub import (
    FairDisCo,
    FairDiscoError,
    audit,
    choose_threshold,
    compare,
    merge_models,
    run_benchmark,
    train_model,
)
from fairdisco_hub.models import storage
from fairdisco_hub.scoring.inference import Compute
from fairdisco_hub.scoring.robustness import add_robustness_out_of_fold
from tests.support.makers import photo_folder

DATA = "synthetic:n=450,diagnoses=true"
TINY = {"recipe": "frozen", "backbone": "test_vit", "pretrained": False, "image_size": 32, "epochs": 1}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("merged")
    for fold in range(2):
        train_model(DATA, folder / f"runs/{fold}", fold=fold, method="base", neck_width=16, **TINY)
    merge_models(folder / "runs", folder / "model")
    choose_threshold(folder / "model", sensitivity=0.8, folds=folder / "runs", confidence=None)
    return folder


def flag(table, level):
    reached = table["prob_malignant"] >= level.threshold
    return reached | (table["melanoma_probability"] >= level.melanoma_threshold)


def test_the_folds_choose_a_pair_and_the_card_leads_with_their_figures(made):
    model = FairDisCo.from_pretrained(made / "model")
    point = model.operating_point
    table = pd.concat(map(pd.read_csv, sorted(made.glob("runs/*/predictions.csv"))))
    found = flag(table, point).groupby(table["diagnosis"]).mean()
    assert found["melanoma"] >= 0.8 and found["basal cell carcinoma"] >= 0.8 and point.folds == 2
    (honest,) = point.get_level().datasets
    missed, melanomas = honest.melanoma.missed, (table["diagnosis"] == "melanoma").sum()
    assert honest.melanoma.positives == melanomas and list(honest.bands) == ["1-2", "3-4", "5-6"]
    assert honest.positive_auc.value == pytest.approx(
        audit(made / "runs").audit.metrics["positive_auc"].value
    )

    card = ModelCard.load(made / "model/README.md")
    first_screen = card.text.partition("## Operating point")[0]
    assert first_screen.index("model.assess(") < first_screen.index(
        f"| Melanomas missed | {missed} of {melanomas} "
    )
    assert "Synthetic data" in first_screen and "| 0.9 | " in card.text
    figures = {(one.metric_type, one.metric_config): one.metric_value for one in card.data.eval_results}
    assert figures["sensitivity", "melanoma"] == pytest.approx(1 - missed / melanomas, abs=1e-4)
    named = storage.generate_card(model, None, loads_as="our-skin")["README.md"].decode()
    assert 'from_pretrained("our-skin")' in named and "\n# our-skin\n" in named


def test_other_runs_than_its_members_are_refused(made, frozen_run, cli):
    for model, runs, said in [
        (made / "model", [made / "runs/0"], "2 runs, and --folds has 1"),
        (made / "model", [made / "runs", frozen_run[0]], "not one of the runs"),
        (made / "runs/0", [made / "runs"], "fairdisco merge"),
    ]:
        flags = [part for run in runs for part in ("--folds", run)]
        done = cli("threshold", model, *flags, "--sensitivity", 0.8)
        assert done.code == 2 and said in " ".join(done.err.split())


def test_a_single_run_chooses_a_pair_on_its_validation_rows(made, tmp_path, cli):
    done = cli("threshold", made / "runs/0", "--data", DATA, "--sensitivity", 0.5, "--out", tmp_path / "copy")
    point = FairDisCo.from_pretrained(tmp_path / "copy").operating_point
    assert f"{point.melanoma_threshold} on that of melanoma" in done.out and point.folds is None
    assert (
        point.get_level().datasets[0].melanoma.missed == 0 and "not promised for melanomas" in point.notes[0]
    )


def test_a_benchmark_a_table_and_predict_all_decide_alike(made, tmp_path, cli):
    folder = shutil.copytree(made / "model", tmp_path / "model")
    photos = photo_folder(tmp_path / "clinic", seed=3, size=40)
    common = {"data": photos, "protocol": "all", "precision": "fp32"}
    (plain,) = run_benchmark(folder, out=tmp_path / "plain", **common)
    table = pd.read_csv(plain.path.with_suffix(".predictions.csv"))
    # Thresholds at the medians of these rows, so that each flags some that the other does not.
    model = FairDisCo.from_pretrained(folder)
    medians = {"threshold": table["prob_malignant"].median()}
    medians["melanoma_threshold"] = table["melanoma_probability"].median()
    first, *others = model.operating_point.levels
    point = model.operating_point.model_copy(
        update=medians | {"levels": [first.model_copy(update=medians), *others]}
    )
    storage.store_operating_point(model, folder, point)
    flagged, cancer = flag(table, point), table["label"] == "malignant"
    assert flagged.sum() > len(table) / 2

    (tested,) = run_benchmark(folder, out=tmp_path / "tested", add_to_card=True, **common)
    stored = tested.path.with_suffix(".predictions.csv")
    assert ((pd.read_csv(stored)["prediction"] == "malignant") == flagged).all()
    for report in (tested.record, audit(stored), audit(tmp_path / "plain", threshold=folder)):
        found = report.audit
        assert (found.cases.missed, found.cases.false_alarms) == (
            (cancer & ~flagged).sum(),
            (~cancer & flagged).sum(),
        )
        assert found.melanoma_threshold == pytest.approx(point.melanoma_threshold)
    alone = audit(stored, threshold=point.threshold).audit
    assert alone.cases.false_alarms + alone.cases.positives - alone.cases.missed == len(table) / 2
    assert (
        compare(stored, tmp_path / "plain", threshold=folder).to_dict()["metrics"]["specificity"]["value"]
        == 0
    )
    with pytest.raises(FairDiscoError, match="no column 'melanoma_probability'"):
        audit(table.drop(columns="melanoma_probability"), threshold=folder)

    card = (folder / "README.md").read_text()
    for level in point.levels:
        alarms = (flag(table, level) & ~cancer).sum()
        assert re.search(rf"\| {level.sensitivity} \| clinic \|.* {alarms} of 40 \(\d+%\) \|", card)
        pictures = [photos / name for name in table["id"]]
        answers = json.loads(
            cli("predict", folder, *pictures, "--sensitivity", level.sensitivity, "--json").out
        )
        assert np.array_equal([one["above_threshold"] for one in answers], flag(table, level))


def test_robustness_on_its_own_data_comes_from_each_folds_head(made, tmp_path):
    model = shutil.copytree(made / "model", tmp_path / "model")
    compute = Compute("cpu", "fp32", 32)
    found = add_robustness_out_of_fold(model, made / "runs", DATA, compute, sample=500)
    merged = FairDisCo.from_pretrained(model)
    table = pd.concat(map(pd.read_csv, made.glob("runs/*/predictions.csv")))
    flagged, cancer = flag(table, merged.operating_point), table["label"] == "malignant"
    whole = found.original.overall
    assert (whole.n, whole.missed) == (len(table), (cancer & ~flagged).sum())
    assert whole.false_alarms == (flagged & ~cancer).sum()
    assert merged.later_tests.robustness[0].result == found
    assert "the one of 2 heads that never saw it" in (model / "README.md").read_text()
    with pytest.raises(FairDiscoError, match="not trained on this data"):
        add_robustness_out_of_fold(model, made / "runs", "synthetic:n=60,seed=9", compute)
