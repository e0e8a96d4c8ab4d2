import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.data_fixtures", "tests.support.hub_fixtures"]

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FAIRDISCO_CACHE"] = folder
        yield


@pytest.fixture(autouse=True)
def seeded_weights():
    """Or a model's random weights would depend on the tests that ran before."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real photographs and reference files (../shared) are absent")
    return SHARED


@pytest.fixture
def cli(capsys):
    """Run `fairdisco ...` in this process; gives .code, .out and .err."""
    from fairdisco_hub.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="module")
def browser():
    import shutil

    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH; install it or set CHROMIUM")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as opened:
        yield opened


@pytest.fixture
def page(browser):
    """A page in headless Chromium. The test fails on any console error, dialog or network request."""
    tab = browser.new_page()
    faults = []
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(str(error)))
    tab.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    tab.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    yield tab
    tab.close()
    assert faults == []


@pytest.fixture(scope="module")
def skin():
    """The recommended model, whose backbones are a download of 1.6 GB."""
    from fairdisco_hub import FairDisCo, FairDiscoError

    try:
        return FairDisCo.from_pretrained("fairdisco-skin")
    except FairDiscoError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("the backbones of fairdisco-skin cannot be fetched")
