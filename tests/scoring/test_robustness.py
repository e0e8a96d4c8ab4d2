import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairdisco_hub import FairDisCo, FairDiscoError, audit
from fairdisco_hub.auditing.robustness import measure_trial
from fairdisco_hub.images.changes import CHANGES
from fairdisco_hub.models import features
from fairdisco_hub.predictions.own_table import from_probabilities
from fairdisco_hub.records.result import read_record
from fairdisco_hub.records.robustness import Robustness
from fairdisco_hub.reports.robustness import tabulate_robustness
from tests.scoring.conftest import run_benchmark
from tests.support.makers import DATA, timm_checkpoint


def test_each_change_is_counted_as_the_model_answers_for_changed_photographs(frozen_run, photos, tmp_path):
    run, _ = frozen_run
    model, table = FairDisCo.from_pretrained(run), pd.read_csv(photos / "table.csv")
    originals = [Image.open(photos / name).convert("RGB") for name in table["image"]]
    scores = np.sort([one["malignant"] for one in model.predict(originals)])
    threshold, cancer = scores[29:31].mean(), table["label"] == "malignant"

    def judge(pictures):
        answers = model.assess(pictures)
        flagged = np.array([one["probabilities"]["malignant"] >= threshold for one in answers])
        return flagged, np.where([one["verdict"] == "no answer" for one in answers], -1, flagged)

    (result,) = run_benchmark(
        run, data=photos, protocol="all", threshold=threshold, robustness=True, out=tmp_path
    )
    found, (was_flagged, was) = read_record(result.path).robustness, judge(originals)
    assert found.original.overall.missed == result.record.audit.cases.missed
    assert list(found.changes) == list(CHANGES)
    for name, change in CHANGES.items():
        flagged, now = judge(list(map(change.apply, originals)))
        tally = found.changes[name].bands["1-2"]
        assert (tally.missed, tally.false_alarms) == ((cancer & ~flagged).sum(), (~cancer & flagged).sum())
        assert (tally.changed_verdicts, tally.unanswered) == ((was != now).sum(), (now < 0).sum())
        assert tally.newly_missed == (cancer & was_flagged & ~flagged).sum()
    assert found.changes["darker"].overall.changed_verdicts > 5


def test_the_sample_is_capped_in_each_band_and_each_picture_passes_the_backbone_once(
    frozen_run, tmp_path, monkeypatch
):
    score = partial(run_benchmark, frozen_run[0], data="synthetic:n=90,seed=3", protocol="all")
    plain = score(out=tmp_path)[0]
    computed, write = [], features.write_cached
    monkeypatch.setattr(features, "write_cached", lambda *entry: (computed.append(entry), write(*entry)))
    (first,) = score(out=tmp_path, robustness=True, robustness_sample=2)
    found = first.record.robustness
    assert first.path == plain.path and first.record.audit == plain.record.audit
    assert [(one.positives, one.negatives) for one in found.original.bands.values()] == [(2, 2)] * 3
    assert len(computed) == 7 * found.original.overall.n
    assert "of the 90 test photographs: at most 2 malignant cases" in tabulate_robustness(found)[0].note
    assert score(out=tmp_path, robustness=True, robustness_sample=2)[0].reused
    assert score(out=tmp_path, keep_columns=True)[0].record.robustness == found


def test_a_loss_in_one_band_is_named_and_tested_in_pairs():
    rows = pd.DataFrame({"label": ["malignant"] * 40, "group": ["1", "2", "5", "6"] * 10})

    def predict(missed):
        score = np.where(missed, 0.1, 0.9)
        return from_probabilities(rows, np.c_[1 - score, score], ["benign", "malignant"], scale="fitzpatrick")

    original, dark = predict(rows.index == 0), predict((rows.index < 20) & (rows["group"] > "4"))
    trial = measure_trial("", original, dark)
    light, darkest = trial.bands.values()
    assert (light.missed, light.changed_verdicts, darkest.missed, darkest.newly_missed) == (0, 1, 10, 10)
    assert (darkest.sensitivity.value, darkest.sensitivity.p_value) == pytest.approx((-0.5, 2 / 2**10))
    facts = {"positive": "malignant", "threshold": None, "melanoma_threshold": None, "attribute": "skin type"}
    facts |= {"scale": "fitzpatrick", "group_names": {}, "test_rows": 40, "sample": 100}
    same = measure_trial("", original, original)
    for changes, said in [
        ({"darker": trial} | dict.fromkeys("abcdef", same), "these raise the misses: darker (types 5-6)."),
        ({"darker": same}, "none raises the misses"),
    ]:
        assert said in tabulate_robustness(Robustness(**facts, original=same, changes=changes))[0].note


def test_the_command_prints_it_and_puts_it_on_the_card(model, cli, tmp_path):
    command = ["benchmark", model, "--data", DATA, "--out", tmp_path, "--robustness", "--add-to-card"]
    for sample in (1, 3):
        done = cli(*command, "--robustness-sample", sample)
        assert done.code == 0 and "Verdicts that differ" in done.out and "off-centre" in done.out
    (stored,) = FairDisCo.from_pretrained(model).later_tests.robustness
    cells = [f"{one.missed} of {one.positives}" for one in stored.result.changes["darker"].bands.values()]
    assert (
        stored.result.sample == 3 and f"| darker | {' | '.join(cells)} |" in (model / "README.md").read_text()
    )


def test_what_cannot_be_measured_is_refused(photos, tmp_path):
    with pytest.raises(FairDiscoError, match="from 1 up"):
        run_benchmark("model", data=photos, out=tmp_path, robustness=True, robustness_sample=0)
    with pytest.raises(FairDiscoError, match="Give both"):
        run_benchmark("model", data=photos, out=tmp_path, robustness_sample=5)
    letters = {"benign": "a", "malignant": "b", "non-neoplastic": "c"}
    stock = timm_checkpoint(tmp_path / "timm", "abc")
    score = partial(run_benchmark, stock, data=photos, class_map=letters, robustness=True, out=tmp_path)
    assert "with --positive" in score()[0].error
    assert score(positive="b")[0].record.robustness.changes["blurred"].overall.positives == 4


def test_our_models_refusals_are_counted_and_change_no_figure(model, tmp_path):
    data = tmp_path / "strange"
    data.mkdir()
    colours = ["blue", "green", "navy", "lime"]
    for colour in colours:
        Image.new("RGB", (50, 50), colour).save(data / f"{colour}.png")
    table = {"image": [f"{one}.png" for one in colours], "label": ["malignant", "benign"] * 2}
    pd.DataFrame(table | {"skin_type": [6, 5, 1, 6]}).to_csv(data / "table.csv", index=False)
    assert {one["verdict"] for one in FairDisCo.from_pretrained(model).assess(data)} == {"no answer"}
    unchecked = shutil.copytree(model, tmp_path / "unchecked")
    (unchecked / "fairdisco/familiarity.json").unlink()
    declining, answering = (
        run_benchmark(one, data=data, protocol="all", out=tmp_path / f"{one.name}-out", add_to_card=True)[0]
        for one in (model, unchecked)
    )
    assert declining.record.audit.metrics == answering.record.audit.metrics
    assert answering.record.audit.unanswered is None
    assert "Types 5-6 3 of 3 1 of 1" in " ".join(str(audit(declining.path)).split())
    card = (model / "README.md").read_text()
    assert "no answer for 4 of the 4 photographs, and so for 2 of" in card.partition("## Intended use")[0]
