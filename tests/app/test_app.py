import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from fairdisco_hub import FairDisCo, choose_threshold
from tests.support.makers import DATA, MARKUP

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def app(run, tmp_path_factory):
    home = tmp_path_factory.mktemp("app")
    model = shutil.copytree(run / "model", home / "model")
    choose_threshold(model, DATA, sensitivity=0.8, confidence=None)
    (scratch := home / "scratch").mkdir()
    command = [sys.executable, "-c", "from fairdisco_hub.cli.app import main; main()", "app", model, "--json"]
    settings = {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | settings) as server:
        try:
            lines = iter(server.stdout.readline, "}\n")
            url = json.loads("".join(line or pytest.fail("the app stopped") for line in lines) + "}")["url"]
            yield SimpleNamespace(url=url, model=model, scratch=scratch, process=psutil.Process(server.pid))
        finally:
            server.kill()


@pytest.fixture
def tab(app, browser):
    """Nothing but the app can be reached from it."""
    page, dialogs = browser.new_page(), []
    page.route(
        lambda url: url.startswith("http") and not url.startswith(app.url), lambda route: route.abort()
    )
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    page.goto(app.url)
    yield page
    assert dialogs == []


def drop(tab, name, contents):
    box = tab.locator("[role=tabpanel]:visible input[type=file]")
    box.set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": contents})


def kept(app, contents):
    return [path for path in app.scratch.rglob("*") if path.is_file() and path.read_bytes() == contents]


def test_it_listens_on_loopback_alone_and_reports_to_nobody(app, tab):
    assert {one.laddr.ip for one in app.process.net_connections()} == {"127.0.0.1"}
    config = tab.request.get(app.url + "config").json()
    assert config["analytics_enabled"] is False
    expect(tab.get_by_text("not a medical device")).to_be_visible()


def test_a_photograph_gets_its_answer_and_is_not_kept(app, tab, tmp_path):
    Image.new("RGB", (80, 60), "blue").save(photo := tmp_path / "blue.jpg")
    model = FairDisCo.from_pretrained(app.model)
    (found,), cases = model.assess(photo), model.record.audit.cases
    drop(tab, "blue.jpg", photo.read_bytes())
    answer = tab.locator("#answer")
    expect(answer).to_contain_text(f"Most probable class: {found['label']}")
    expect(answer).to_contain_text(f"{found['probabilities']['malignant']:.1%}")
    expect(answer).to_contain_text(f"{'Above' if found['above_threshold'] else 'Below'} the threshold")
    expect(answer).to_contain_text("Unfamiliar picture")
    assert answer.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    expect(tab.locator("#track-record")).to_contain_text(f"{cases.missed} of {cases.positives}")
    assert not kept(app, photo.read_bytes())


def test_bad_photographs_are_named_and_the_next_one_works(app, tab, pictures):
    good = (pictures / "0.png").read_bytes()
    for name, contents in {"notes.jpg": b"no picture", "cut.png": good[:200], "empty.jpg": b""}.items():
        drop(tab, name, contents)
        expect(tab.get_by_role("alert").filter(has_text=f"{name} cannot be read")).to_be_visible()
        assert not contents or not kept(app, contents)
    drop(tab, "good.png", good)
    expect(tab.locator("#answer")).to_contain_text("good.png")


def test_a_table_is_refused_with_its_remedy_and_then_audited(app, tab):
    rows = [f"malignant,{'benign' if row < 3 else 'malignant'},{MARKUP}" for row in range(10)]
    table = "\n".join(["truly,prediction,group", *rows, *["benign,benign,north"] * 10]).encode()
    tab.get_by_role("tab", name="Audit a table").click()
    drop(tab, "broken.xlsx", b"no workbook")
    expect(tab.get_by_role("alert").filter(has_text="broken.xlsx")).to_be_visible()
    drop(tab, "theirs.csv", table)
    refusal = tab.get_by_role("alert").filter(has_text="--label-column")
    expect(refusal).to_be_visible()
    assert str(app.scratch) not in refusal.inner_text()
    tab.get_by_text("Options, for a table").click()
    tab.get_by_label("--label-column").fill("truly")
    tab.get_by_role("button", name="Audit again").click()
    report = tab.frame_locator("#report iframe").locator("body")
    expect(report).to_contain_text("missed 3 of 10")
    expect(report).to_contain_text(MARKUP)
    assert not kept(app, table)
