"""The first table and its sentence, and the comparison of methods."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.auditing.like_for_like import DARKEST, compare_methods
from fairdisco_hub.records.audit import Estimate, Misses
from fairdisco_hub.records.model import Lineage, Spec, Stage, TrainingData
from fairdisco_hub.records.operating_point import OPERATING_POINT, Level, OperatingPoint, Performance
from fairdisco_hub.records.result import Overlap
from fairdisco_hub.reports.boards.build import read_leaderboard
from fairdisco_hub.reports.boards.folders import find_shipped
from fairdisco_hub.reports.boards.methods import describe_methods, tabulate_methods
from fairdisco_hub.reports.boards.overview import give_answer, lay_out_models
from fairdisco_hub.reports.boards.views import Leaderboard
from tests.support.makers import CLASSES, MARKUP, write_result, write_three_datasets

RELEASED = Path(__file__).resolve().parents[1] / "released/872c28b/run"
CLINIC = {
    "kind": "benchmark",
    "fold": None,
    "overlap": Overlap(images=0),
    "groups": list("1234"),
    "data": {"name": "Clinic", "protocol": "all", "test_digest": "clinic"},
}


def read_table(shown):
    sheet = lay_out_models(shown.models, shown.links)
    table = sheet.tabulate([column.key for column in sheet.columns], notes=True)
    return {row[0]: dict(zip(table.header, map(str, row), strict=True)) for row in table.rows}


def misses(missed, positives, false_alarms=0, negatives=0):
    counts = {"missed": missed, "positives": positives, "false_alarms": false_alarms, "negatives": negatives}
    return Misses(**counts, sensitivity=Estimate(), specificity=Estimate())


def write_merged(folder, members):
    """A model of several folds' heads, as far as a board reads it."""
    data = [TrainingData(name="Fitzpatrick17k", licence="cc-by-nc-sa-3.0")]
    spec = Spec(
        **{
            "backbone": "resnet18",
            "image_size": 32,
            "mean": (0,),
            "std": (1,),
            "method": "base",
            "heads": [],
        },
        **{"label_names": CLASSES, "group_names": ["1"], "member_digests": members},
        lineage=Lineage(stages=[Stage(name="merged", weights_digest="merged", data=data)]),
    )
    found = Performance(
        **{"name": "Fitzpatrick17k", "attribute": "skin type", "scale": "fitzpatrick"},
        overall=misses(18, 300, 240, 600),
        kinds={"melanoma": misses(10, 50)},
        bands={"1-2": misses(3, 100), "3-4": misses(6, 100), "5-6": misses(9, 100)},
    )
    rule = {"threshold": 0.1, "melanoma_threshold": 0.05}
    point = OperatingPoint(
        **{"format": 3, "weights_digest": "merged", "positive": "malignant", "outputs": [1], **rule},
        **{"target_sensitivity": 0.9, "at_threshold": found.overall, "most_probable": found.overall},
        **{"chosen_on": [], "folds": 5, "levels": [Level(sensitivity=0.9, datasets=[found], **rule)]},
    )
    (folder / "fairdisco").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"label_names": CLASSES, "fairdisco": spec.model_dump()}))
    (folder / "fairdisco/adapted.safetensors").touch()
    (folder / OPERATING_POINT).write_text(point.text())


def test_the_recommended_model_leads_at_its_operating_point_and_stands_once(tmp_path):
    results, members = tmp_path / "results", [f"fold {fold}" for fold in range(5)]
    for fold, digest in enumerate(members):
        write_result(results, "heads", 6, fold=fold, model={"weights_digest": digest})
        write_result(results, "better, with no weights", 9, fold=fold)
    settings = {"trained_on": "Fitzpatrick17k", "threshold": 0.1, "threshold_target": 0.9}
    merged = {"weights_digest": "merged", "parameters": 12_000_000}
    write_result(results, "merged at 0.9", 9, settings=settings, model=merged, **CLINIC)
    write_merged(tmp_path / "fairdisco_hub/weights/ours", members)
    shown = Leaderboard(read_boards(results), find_shipped(tmp_path, "cards"))
    assert give_answer(shown.models) == (
        "For research, use ours: it is worst at melanomas, missing 10 of 50 (20%) in Fitzpatrick17k; "
        "it flags 40% of the harmless lesions in Fitzpatrick17k; and no external test of it has dark skin."
    )
    table = read_table(shown)
    assert list(table) == ["ours", "better, with no weights"]
    expected = {
        "Melanomas missed": "20% (10 of 50, Fitzpatrick17k)",
        "Other cancers missed": "10% (4 of 40, Clinic)",
        "Missed on the darkest skin": "9% (9 of 100, Fitzpatrick17k, types 5-6)",
        "Counted at": "sensitivity 0.9",
        "Size": "12.0M",
        "Licence": "cc-by-nc-sa-3.0 (non-commercial)",
        "To load it": 'FairDisCo.from_pretrained("ours")',
    }
    assert expected.items() <= table["ours"].items()
    # With two scores, an AUC is the mean of the sensitivity, 0.9, and the specificity, 0.95.
    assert shown.models[0].results.external[0].figure("positive_auc").value == pytest.approx(0.925)
    rival = table["better, with no weights"]
    assert (rival["AUC at another clinic"], rival["To load it"]) == ("not tested", "no weights")


@pytest.mark.parametrize("kept", ["the later test", "the table", "only the outcomes"])
def test_a_run_is_shown_at_its_threshold_with_the_line_that_loads_it(tmp_path, monkeypatch, kept):
    run = shutil.copytree(RELEASED, tmp_path / "runs/mine")
    point = json.loads((run / "model" / OPERATING_POINT).read_text())
    rows = pd.read_csv(run / "predictions.csv")
    flagged, malignant = rows["prob_malignant"] >= point["threshold"], rows["label"] == "malignant"
    assert (flagged != (rows["prediction"] == "malignant")).any()
    if kept != "the later test":
        (run / "model/fairdisco/tests.json").unlink()
    if kept == "only the outcomes":
        (run / "predictions.csv").unlink()
    monkeypatch.chdir(tmp_path)
    (model,) = read_leaderboard(Path("runs")).models
    (test,) = model.tests
    counts = test.misses.overall.missed, test.misses.overall.false_alarms
    assert counts == ((malignant & ~flagged).sum(), (flagged & ~malignant).sum())
    assert (test.rule, model.loading) == ("sensitivity 0.8", 'FairDisCo.from_pretrained("runs/mine/model")')
    assert read_leaderboard(tmp_path / "runs").models[0].folder.source == "RESULTS/mine/model"


def test_a_damaged_model_loses_only_its_loading_line(tmp_path, caplog):
    run = shutil.copytree(RELEASED, tmp_path / "run")
    (run / "model/config.json").write_text('{"fairdisco": {')
    (model,) = read_leaderboard(tmp_path).models
    assert (model.loading, model.tests[0].rule) == (None, "most probable class") and "damaged" in caplog.text


def test_each_figure_is_the_worst_and_the_sentence_follows_the_external_tests(tmp_path):
    shown = read_leaderboard(write_three_datasets(tmp_path))
    table = read_table(shown)
    assert table["textbook"]["Malignant cases missed"] == "50% (30 of 60, MILK10k)"
    assert table["close-up"]["Missed on the darkest skin"] == "40% (8 of 20, MILK10k, tones 0-1)"
    assert "Melanomas missed" not in table["textbook"]
    assert give_answer(shown.models).startswith(
        "“close-up” is listed first, though no test set here gives it"
    )
    assert give_answer(shown.models).endswith("at other clinics it missed 6 of 20 cases on the darkest skin.")


def test_another_protocol_or_threshold_adds_no_row_and_a_stranger_needs_no_facts(tmp_path):
    public = {"public": True}
    write_result(tmp_path, "base", 8, model={"weights_digest": "w"}, data=public)
    write_result(
        tmp_path, "base", 5, fold=None, data=public | {"protocol": "out-domain-a", "test_digest": "a"}
    )
    at_threshold = {"kind": "benchmark", "settings": {"threshold": 0.2, "trained_on": "Fitzpatrick17k"}}
    write_result(
        tmp_path, "base at 0.2", 9, seed=1, model={"weights_digest": "w"}, data=public, **at_threshold
    )
    stranger = {"method": None, "parameters": 0, "library": "timm", "hub_id": "x/y", "revision": "abc"}
    write_result(tmp_path, MARKUP, 7, kind="benchmark", model=stranger, data=public, settings={})
    shown = read_leaderboard(tmp_path)
    assert [model.tests[0].rule for model in shown.models if "base" in model.name].count("threshold 0.2") == 1
    row = read_table(shown)[f"{MARKUP} (overlap unknown)"]
    assert [row[title] for title in ("Size", "Licence", "AUC at another clinic")] == ["unknown"] * 3
    assert row["To load it"] == 'timm.create_model("hf-hub:x/y@abc", pretrained=True)'
    assert len(shown.models) == 2


def test_a_method_is_set_against_the_base_of_its_own_backbone_and_data(tmp_path):
    def add(name, right, method="base", backbone="small", **settings):
        model = {"method": method, "backbone": backbone}
        write_result(tmp_path, name, right, copies=4, model=model, settings=model | settings)

    add("base, small", [9, 9, 9, 9, 5, 5])
    add("base, large", 9, backbone="large")
    add("base, small, both", 9, trained_on=["Fitzpatrick17k", "MILK10k"])
    add("adjusted, small", [9, 9, 9, 9, 9, 9], "adjusted", half_weights=True)
    add("dfr, large", 9, "dfr", "large", epochs=3)
    add("erasure, alone", 9, "erasure", "another")
    add("adjusted, small, over kinds", 9, "adjusted", predict_kinds=True)
    adjusted, dfr = trials = compare_methods(read_boards(tmp_path))
    assert [(one.base.name, one.also_differs) for one in trials] == [
        ("base, small", []),
        ("base, large", ["epochs"]),
    ]
    # The darkest band's sensitivity gains 0.4, and the specificity 0.4 / 6.
    assert adjusted.changes[DARKEST].value == pytest.approx(0.4)
    assert adjusted.changes["worst_case_auc"].value == pytest.approx((0.4 + 0.4 / 6) / 2)
    better, alike = describe_methods(trials)
    assert better.startswith("adjusted: worst-case AUC is better in 1 and worse in 0 of 1 comparison;")
    assert alike.startswith("dfr: no difference beyond noise") and dfr.changes["sensitivity"].value == 0
    (tables,) = tabulate_methods(trials).values()
    assert [table.rows[0][1].remark for table in tables] == ["better", ""]
    assert tables[1].note == "“dfr, large” also differs in epochs."
