from itertools import pairwise
from pathlib import Path

import datasets
import evaluate
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairdisco_hub import FairDiscoError, evaluate_modules, load_metric
from tests.support.predictions import by_hand

TABLE = by_hand()
NAMED = {
    "predictions": list(TABLE["prediction"]),
    "references": list(TABLE["label"]),
    "groups": list(TABLE["group"]),
}
NUMBERED = {name: np.unique(column, return_inverse=True)[1] + 1 for name, column in NAMED.items()}
RATIOS = {"pqd": 6 / 7, "dpm": 0.625, "eom": 0.46875}


@pytest.fixture(autouse=True, scope="module")
def own_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluate.config, "HF_METRICS_CACHE", tmp_path_factory.mktemp("metrics"))
        patch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
        yield


@pytest.mark.parametrize("inputs", [NAMED, NUMBERED])
def test_names_and_numbers(inputs):
    metric = load_metric("fairness")
    assert isinstance(metric, evaluate.Metric)
    found = metric.compute(**inputs)
    assert {name: found[name] for name in RATIOS} == pytest.approx(RATIOS)
    assert found["accuracy"] == 0.65


@pytest.mark.parametrize("name", ["fairness", *RATIOS])
def test_each_folder_loads_as_its_own_metric(name):
    found = evaluate.load(str(Path(evaluate_modules.__file__).parent / name)).compute(**NAMED)
    assert found == load_metric(name).compute(**NAMED)
    assert name == "fairness" or found == pytest.approx({name: RATIOS[name]})


@pytest.mark.parametrize(("name", "value"), [("eopp0", 1 / 9), ("eopp1", 1 / 6), ("eodd", 5 / 36)])
def test_the_gaps_between_lighter_and_darker_types(name, value):
    # The one error, in types 4-6, halves class 0's recall and takes a third off class 1's specificity.
    rows = {
        "references": [0, 1, 2, 0, 0, 1, 2],
        "predictions": [0, 1, 2, 0, 1, 1, 2],
        "groups": ["I", "II", "III", "IV", "V", "VI", "VI"],
    }
    from_folder = evaluate.load(str(Path(evaluate_modules.__file__).parent / name))
    assert from_folder.compute(**rows) == load_metric(name).compute(**rows) == pytest.approx({name: value})


@settings(max_examples=10)
@given(st.lists(st.integers(0, len(TABLE)), max_size=4))
def test_batching_changes_nothing(cuts):
    metric, edges = load_metric("eom"), [0, *sorted(cuts), len(TABLE)]
    for start, stop in pairwise(edges):
        metric.add_batch(**{name: column[start:stop] for name, column in NAMED.items()})
    assert metric.compute() == pytest.approx({"eom": RATIOS["eom"]})


def test_inside_combine():
    class Rows(evaluate.Metric):
        def _info(self):
            features = datasets.Features(
                dict.fromkeys(("predictions", "references"), datasets.Value("string"))
            )
            return evaluate.MetricInfo(description="", citation="", features=features)

        def _compute(self, predictions, references):
            return {"rows": len(references)}

    assert evaluate.combine([load_metric(name) for name in RATIOS]).compute(**NAMED) == pytest.approx(RATIOS)
    mixed = evaluate.combine([load_metric("pqd"), Rows()])
    mixed.add_batch(**{name: column[1:] for name, column in NAMED.items()})
    mixed.add(prediction="benign", reference="benign", groups="1")
    assert mixed.compute() == pytest.approx({"pqd": 6 / 7, "rows": 40})


def test_tensors_unknown_groups_and_undefined_figures():
    import torch

    metric = load_metric("fairness")
    metric.add_batch(
        predictions=torch.tensor([0, 0]), references=torch.tensor([0.0, 1.0]), groups=[None, "II"]
    )
    metric.add(prediction=torch.tensor(1), reference=1, group=1)
    found = metric.compute(merge_skin_types=True)
    assert (found["accuracy"], found["worst_group_accuracy"]) == (2 / 3, 0.5)
    assert (found["eom"], found["eom_reason"]) == (None, "there is only one group")


@pytest.mark.parametrize(
    "predictions", [[0.9, 0.2], np.float32([1, 0.2]), [[0.1, 0.9], [0.8, 0.2]], ["0.9", "0.2"]]
)
def test_probabilities_are_refused(predictions):
    with pytest.raises(FairDiscoError, match="probabilit"):
        load_metric("eom").compute(predictions=predictions, references=[1, 0], groups=[1, 2])


def test_an_unknown_metric_is_refused():
    with pytest.raises(FairDiscoError, match="Did you mean 'fairness'"):
        load_metric("fairnes")


def test_the_rules_of_an_audit_hold(caplog):
    by_key = {name: dict(enumerate(column)) for name, column in NAMED.items()}
    by_key["predictions"] = dict(reversed(by_key["predictions"].items()))
    assert load_metric("fairness").compute(**by_key)["accuracy"] == 0.65
    found = load_metric("fairness").compute(
        predictions=[0, 0, 1, 1], references=[-1, 0, 1, 0], groups=[-1, -1, 1, 1]
    )
    assert (found["accuracy"], found["pqd"]) == (2 / 3, 0.5)
    assert "left out: 1 of 4" in caplog.text
    with pytest.raises(FairDiscoError, match="Write both the same way"):
        load_metric("pqd").compute(predictions=[0, 1], references=[-1, 1], groups=[1, 2])
