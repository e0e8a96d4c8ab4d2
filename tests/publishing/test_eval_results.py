import json
from pathlib import Path

import datasets
import pandas as pd
import pytest
import yaml
from huggingface_hub import ModelCard, parse_eval_result_entries
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from fairdisco_hub import FairDiscoError, load_dataset, publish_model
from tests.training.conftest import small_run

REPO, BENCHMARK = "someone/tiny", "clinic/benchmark"
FILE = ".eval_results/fairdisco-clinic-benchmark-{}.yaml"


def add_benchmark(hub, folder, splits):
    folder.mkdir()
    whole = datasets.concatenate_datasets(list(load_dataset("synthetic:n=90,seed=7").values()))
    whole = whole.cast_column("image", datasets.Image(decode=False)).map(
        lambda row: {"image": {"bytes": Path(row["image"]["path"]).read_bytes(), "path": None}}
    )
    for split, numbers in splits.items():
        whole.select(numbers).to_parquet(folder / f"{split}.parquet")
    return hub.add(f"datasets/{BENCHMARK}", folder)


@pytest.mark.slow
def test_a_result_on_a_hub_benchmark_goes_beside_the_model_index(model, hub, online, tmp_path):
    commit = add_benchmark(hub, tmp_path / "data", {"train": range(50), "test": range(50, 90)})
    scoring = ["benchmark", model, "--data", BENCHMARK, "--add-to-card", "--out"]
    publishing = ["publish", model, REPO, "--hub-benchmark", BENCHMARK]

    assert online(*scoring, tmp_path / "fold", "--split", "new").code == 0
    refused = online(*publishing)
    assert refused.code == 2 and "holds no result" in refused.err and REPO not in hub.repos

    assert online(*scoring, tmp_path / "scored").code == 0
    done = online(*publishing, "--json")
    assert done.code == 0 and FILE.format("default") in json.loads(done.out)["files"], done.err
    assert online(*publishing, "--hub-task", "plain", "--hub-metric", "accuracy").code == 0
    files, rows = hub.repos[REPO].files, pd.read_csv(next((tmp_path / "scored").glob("*.csv")))
    for task, measure in {"default": balanced_accuracy_score, "plain": accuracy_score}.items():
        (entry,) = parse_eval_result_entries(yaml.safe_load(files[FILE.format(task)]))
        assert (entry.dataset_id, entry.task_id, entry.dataset_revision) == (BENCHMARK, task, commit)
        assert entry.value == pytest.approx(measure(rows["label"], rows["prediction"]), abs=1e-4)
        assert "on 40 images of clinic/benchmark, from its test split" in entry.notes
    assert ModelCard(files["README.md"].decode()).data.eval_results

    hub.repos[REPO].commit(files | {".eval_results/theirs.yaml": b"[]"})
    small_run(tmp_path / "other", epochs=1)
    assert online("publish", tmp_path / "other", REPO, "--overwrite").code == 0
    assert [name for name in hub.repos[REPO].files if "eval_results" in name] == [".eval_results/theirs.yaml"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hub_benchmark": BENCHMARK}, "--data clinic/benchmark --out DIR --add-to-card"),
        ({"hub_benchmark": BENCHMARK, "hub_metric": "acuracy"}, "Unknown metric"),
        ({"hub_task": "default"}, "need --hub-benchmark"),
    ],
)
def test_no_figure_is_claimed_for_a_benchmark_without_a_test_on_it(run, monkeypatch, options, message):
    monkeypatch.setattr("fairdisco_hub.publishing.hub.check_upload", pytest.fail)
    with pytest.raises(FairDiscoError, match=message):
        publish_model(run, REPO, dry_run=True, **options)
