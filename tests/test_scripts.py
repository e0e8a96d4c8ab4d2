import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from fairdisco_hub.records.outcomes import outcomes_path, store_outcomes
from fairdisco_hub.records.runs import find_runs

BENCHMARK = Path(__file__).resolve().parents[1] / "benchmark"
SCRIPTS = sorted(path.relative_to(BENCHMARK).as_posix() for path in BENCHMARK.rglob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_finds_all_that_it_imports_and_says_what_it_does(script, monkeypatch):
    monkeypatch.syspath_prepend((BENCHMARK / script).parent)
    assert runpy.run_path(str(BENCHMARK / script))["__doc__"]


@pytest.mark.parametrize("in_its_run", [True, False])
def test_an_earlier_models_hashes_are_rebuilt_on_the_rows_that_it_trained_on(in_its_run, tmp_path):
    released = BENCHMARK.parent / "tests/released/872c28b"
    run = shutil.copytree(released / "run", tmp_path / "run")
    hashes = run / "model/fairdisco/training-hashes.txt"
    trained = {line.split()[1] for line in hashes.read_text().splitlines()[1:]}
    if not in_its_run:
        (run / "split.csv").unlink()
    rebuild = runpy.run_path(str(BENCHMARK / "studies/rebuild_training_hashes.py"))["main"]
    rebuild(run / "model", [released / "synthetic.zip"])
    header, *lines = hashes.read_text().splitlines()
    assert "format 2" in header and {line.split()[0] for line in lines} == trained


@pytest.mark.slow
def test_diagnoses_are_added_only_to_the_rows_that_a_record_names(tmp_path):
    if not (dataset := BENCHMARK.parent.parent / "shared/milk10k").is_dir():
        pytest.skip("MILK10k is not in ../shared")
    committed = BENCHMARK / "results/milk10k/in-domain/base-frozen-dinov2-s-milk10k"
    run = find_runs([shutil.copytree(committed, tmp_path / "entry")])[0]
    whole = outcomes_path(run.path).read_bytes()
    run = replace(run, outcomes=replace(run.outcomes, diagnoses=[], diagnosis=None))
    store_outcomes(run.path, run.outcomes)
    add = runpy.run_path(str(BENCHMARK / "studies/add_diagnoses.py"))["add_to_outcomes"]
    other = run.record.model_copy(update={"data": run.record.data.model_copy(update={"fold": 1})})
    assert add([misnamed := replace(run, record=other)], [dataset]) == [misnamed]
    assert b"melanoma" not in outcomes_path(run.path).read_bytes()
    assert add([run], [dataset]) == []
    assert outcomes_path(run.path).read_bytes() == whole
