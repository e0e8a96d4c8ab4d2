"""Nothing reports its use or keeps a trace, however the app is started."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import fastapi
import gradio
import pytest

from fairdisco_hub import build_app


@pytest.mark.parametrize("start", ["launch", "mount"])
def test_the_app_is_private_by_itself(start, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", "")
    app = build_app()
    if start == "mount":
        gradio.mount_gradio_app(fastapi.FastAPI(), app, "/app")
    else:
        app.launch(prevent_thread_lock=True, quiet=True)
        app.close(verbose=False)
    settings = [app.config[name] for name in ("run_history", "analytics_enabled", "max_file_size")]
    assert settings == [False, False, 512 * 2**20]
    assert stat.S_IMODE(Path(gradio.utils.get_upload_folder()).stat().st_mode) == 0o700


def test_telemetry_is_off_before_any_library_loads():
    names = ["ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "HF_UPDATE_DOWNLOAD_COUNTS"]
    code = f"import fairdisco_hub, os; print(*map(os.getenv, {names}))"
    clean = {name: value for name, value in os.environ.items() if name not in names}
    assert subprocess.check_output([sys.executable, "-c", code], env=clean, text=True) == "1 1 0\n"
