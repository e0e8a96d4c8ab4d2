import pytest

from fairdisco_hub import FairDisCo
from tests.support.makers import DATA

pytestmark = pytest.mark.slow


def test_a_rate_limit_is_named(hub, online, tmp_path):
    hub.limited = True
    for asked in ("someone/model", "--from-hub"):
        done = online("benchmark", asked, "--data", DATA, "--out", tmp_path)
        assert done.code == 2 and "HTTP 429" in done.err, done.err


def test_a_model_on_the_hub_gets_its_threshold_in_a_copy(run, hub, online, tmp_path):
    hub.add("someone/model", run / "model")
    command = ["threshold", "someone/model", "--data", DATA, "--sensitivity", 0.8, "--unbounded"]
    assert "Give --out" in online(*command).err
    assert online(*command, "--out", tmp_path / "copy").code == 0
    point = FairDisCo.from_pretrained(tmp_path / "copy").operating_point
    assert point.at_threshold.sensitivity.value >= 0.8
    assert not any(path.is_symlink() for path in (tmp_path / "copy").rglob("*"))
