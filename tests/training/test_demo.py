from pathlib import Path

import pytest

from fairdisco_hub.records.result import read_record


@pytest.mark.slow
def test_the_demo_learns_offline_and_ends_on_its_board(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = cli("demo", "--out", tmp_path)
    page = Path(result.out.splitlines()[-1].removeprefix("Open "))
    assert result.code == 0 and "Synthetic" in result.out
    for method in ("base", "fairdisco"):
        run = tmp_path / "runs" / method
        accuracy = read_record(run / "result.json").audit.metrics["accuracy"].value
        assert accuracy > 0.6  # Guessing, or going by tone, scores a third.
        assert f"{accuracy:.3f}" in result.out and f"{accuracy:.3f}" in page.read_text()
        assert (run / "audit.html").exists() and "ynthetic" in (run / "model" / "README.md").read_text()
