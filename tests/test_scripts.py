import runpy
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).resolve().parents[1] / "benchmark"
SCRIPTS = sorted(path.relative_to(BENCHMARK).as_posix() for path in BENCHMARK.rglob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_finds_all_that_it_imports_and_says_what_it_does(script, monkeypatch):
    monkeypatch.syspath_prepend((BENCHMARK / script).parent)
    assert runpy.run_path(str(BENCHMARK / script))["__doc__"]
