import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from fairdisco_hub import FairDisCo
from fairdisco_hub.data.sources.synthetic import draw
from fairdisco_hub.records.operating_point import OPERATING_POINT
from tests.app.serving import list_kept, make_level, make_point, run_app
from tests.support.data_fixtures import encoded
from tests.support.makers import MARKUP

pytestmark = pytest.mark.slow
expect.set_options(timeout=180_000)  # The first audit loads its libraries, on a machine that may be busy.
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 360, "height": 740}
BLUE = encoded(Image.new("RGB", (80, 60), "blue"), "JPEG")
UPLOADS = "**/gradio_api/upload*"
PLAIN = "\n".join(
    ["label,prediction", *["malignant,benign"] * 2, *["malignant,malignant", "benign,benign"] * 5]
)
# Of ten cancers, three score highest as naevus.
SCORES = "\n".join(
    [
        "truly,naevus by net,cancer by net,what,group",
        *[f"cancer,0.8,0.2,melanoma,{MARKUP}"] * 3,
        *["cancer,0.1,0.9,basal cell carcinoma,north"] * 7,
        *["naevus,0.7,0.3,naevus,north"] * 10,
    ]
)


@pytest.fixture(scope="module")
def app(run, tmp_path_factory):
    """At a sensitivity of 0.9 it flags `app.skin`, and at 0.8 it does not."""
    home = tmp_path_factory.mktemp("app")
    folder = shutil.copytree(run / "model", home / "model")
    model = FairDisCo.from_pretrained(folder)
    skin = draw(np.random.default_rng(0), 1, 3)
    (found,) = model.assess(skin)
    assert found["unfamiliar"] is False
    score = found["probabilities"]["malignant"]
    levels = [make_level(0.8, (1 + score) / 2, 20, 30), make_level(0.9, score / 2, 9, 60)]
    (folder / OPERATING_POINT).write_text(make_point(levels, model.weights_digest()).text())
    with run_app(folder, home / "scratch") as running:
        running.skin, running.score, running.cases = encoded(skin), score, model.record.audit.cases
        yield running


@pytest.fixture(scope="module")
def open_tab(app, browser):
    """Nothing but the app can be reached from these pages."""
    context = browser.new_context(viewport=LAPTOP)
    context.route(re.compile(f"^(?!{re.escape(app.url)})http"), lambda route: route.abort())
    faults = []

    def open_page():
        page = context.new_page()
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(app.url)
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture
def tab(open_tab):
    with open_tab() as page:
        expect(page.get_by_text("Drop a photograph")).to_be_visible()
        yield page


@pytest.fixture
def audit_tab(tab):
    tab.get_by_role("tab", name="Audit a table").click()
    expect(tab.get_by_text("Drop a table")).to_be_visible()
    return tab


def choose(tab, name, contents):
    box = tab.locator(".drop-box:visible input")
    box.set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": contents})


def drop(target, *files):
    """Drop pairs of a name and contents, as from a file manager."""
    script = """(target, files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        target.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    target.evaluate(script, [[name, list(contents)] for name, contents in files])


def see_answer(tab, name):
    answer = tab.locator("#answer", has_text=f"For {name}.")
    expect(answer).to_be_visible()
    return answer


def see_alert(tab, text):
    alert = tab.get_by_role("alert").filter(has_text=text)
    expect(alert).to_be_visible()
    return alert.inner_text()


def see_report(tab, text):
    expect(report := tab.frame_locator("#report iframe").locator("body")).to_contain_text(text)
    expect(report.locator("footer")).to_be_visible()
    return report.inner_text()


def pick(tab, control, *choices):
    for choice in choices:
        tab.get_by_label(control, exact=True).click()
        tab.get_by_role("option", name=choice, exact=True).click()
        tab.get_by_label(control, exact=True).blur()
        expect(tab.get_by_role("option")).to_have_count(0)


def audit_scores(tab):
    choose(tab, "theirs.csv", SCORES.encode())
    see_alert(tab, "“Label column”")
    pick(tab, "Label column", "truly")
    pick(tab, "Score columns", "naevus by net", "cancer by net")
    pick(tab, "Diagnosis column", "what")
    tab.get_by_label("Class names").fill("naevus, cancer")
    tab.get_by_role("button", name="Audit again").click()
    report = see_report(tab, "“Positive class”")
    tab.get_by_text("Options for this table").click()
    pick(tab, "Positive class", "cancer")
    tab.get_by_role("button", name="Audit again").click()
    return report, see_report(tab, "missed 3 of 10")


def test_it_listens_on_loopback_alone_and_reports_to_nobody(app, tab):
    assert {one.laddr.ip for one in app.process.net_connections()} == {"127.0.0.1"}
    assert tab.evaluate("window.gradio_config.analytics_enabled") is False
    expect(tab.get_by_text("not a medical device")).to_be_visible()


def test_a_picture_that_is_no_skin_gets_no_class(app, tab):
    choose(tab, "blue.jpg", BLUE)
    answer = see_answer(tab, "blue.jpg")
    assert answer.locator("h2").inner_text() == "No answer"
    assert "unlike the skin" in answer.inner_text() and "benign" not in answer.text_content()
    assert not list_kept(app, BLUE)


def test_the_figures_are_those_of_the_rule_that_gave_the_verdict(app, tab):
    choose(tab, "skin.png", app.skin)
    answer, record = see_answer(tab, "skin.png"), tab.locator("#track-record")
    assert answer.locator("h2").inner_text() == "Flagged as possibly malignant"
    assert (
        f"{100 * app.score:.3g}%, which reaches its threshold of {50 * app.score:.3g}%" in answer.inner_text()
    )
    assert "missed 9 of 101" in answer.inner_text() and "60 of 203" in record.inner_text()
    assert answer.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    by_most_probable = f"{app.cases.missed} of {app.cases.positives}"
    assert by_most_probable not in record.inner_text() and by_most_probable in record.text_content()

    tab.get_by_label("80%").check()
    expect(answer.locator("h2")).to_have_text("Not flagged")
    expect(answer).to_contain_text("missed 20 of 101")
    expect(record).to_contain_text("30 of 203")
    assert "60 of 203" not in record.text_content() and not list_kept(app, app.skin)


def test_a_failed_upload_leaves_no_answer_and_the_next_one_works(app, tab, tmp_path):
    def fail_in_transit():
        tab.route(UPLOADS, lambda route: route.abort())
        choose(tab, "lost.png", app.skin)

    with (huge := tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(513 * 2**20)
    failures = {
        "notes.jpg cannot be read": lambda: choose(tab, "notes.jpg", b"no picture"),
        "cut.png cannot be read": lambda: choose(tab, "cut.png", app.skin[:200]),
        "empty.jpg cannot be read": lambda: choose(tab, "empty.jpg", b""),
        "huge.jpg was not uploaded: it is larger": lambda: tab.locator("#photograph input").set_input_files(
            huge
        ),
        "That was 2 files": lambda: drop(tab.locator("body"), ("a.png", app.skin), ("b.jpg", BLUE)),
        "lost.png was not uploaded": fail_in_transit,
    }
    for reason, fail in failures.items():
        choose(tab, "good.png", app.skin)
        see_answer(tab, "good.png")
        fail()
        see_alert(tab, reason)
        expect(tab.locator("#answer")).to_be_hidden()
    assert not list_kept(app, b"no picture")


def test_a_second_photograph_gets_its_answer_wherever_and_whenever_it_is_dropped(app, tab):
    drop(tab.locator("#photograph"), ("first.png", app.skin))
    drop(see_answer(tab, "first.png").locator("img"), ("second.jpg", BLUE))
    see_answer(tab, "second.jpg")

    held = []
    tab.route(UPLOADS, lambda route: held.append(route), times=1)
    with tab.expect_request(UPLOADS):
        drop(tab.locator("#photograph"), ("slow.png", app.skin))
    expect(tab.locator("#answer")).to_be_hidden()
    drop(tab.locator("#photograph"), ("last.jpg", BLUE))
    held[0].continue_()
    assert see_answer(tab, "last.jpg").locator("h2").inner_text() == "No answer"
    assert not list_kept(app, app.skin)


def test_one_file_in_two_tabs_gets_two_answers(app, tab, open_tab):
    """Both copies are on the server before either is read."""
    other, held, joining = open_tab(), [], "**/queue/join*"
    for page in (tab, other):
        page.route(joining, lambda route: held.append(route), times=1)
        with page.expect_request(joining):
            choose(page, "same.png", app.skin)
    assert len(list_kept(app, app.skin)) == 2
    other.wait_for_timeout(1)
    for page, route in zip((tab, other), held, strict=True):
        route.continue_()
        see_answer(page, "same.png")
    other.close()
    assert not list_kept(app, app.skin)


def test_a_refusal_names_a_control_that_is_in_sight(app, audit_tab):
    choose(audit_tab, "broken.xlsx", b"no workbook")
    see_alert(audit_tab, "broken.xlsx")
    choose(audit_tab, "training.csv", b"label,prediction,split\nmalignant,benign,train\nbenign,benign,train")
    refusal = see_alert(audit_tab, "set the option “Rows” to split=train")
    assert "--" not in refusal and str(app.scratch) not in refusal
    audit_tab.get_by_role("textbox", name="Rows").fill("split=train")
    audit_tab.get_by_role("button", name="Audit again").click()
    assert "--" not in see_report(audit_tab, "missed 1 of 1")
    drop(audit_tab.locator("body"), ("a.csv", b"a"), ("b.csv", b"b"))
    see_alert(audit_tab, "That was 2 files")
    expect(audit_tab.locator("#report iframe")).to_be_hidden()


def test_a_table_with_several_score_columns_is_audited_and_its_options_stay_with_it(app, audit_tab):
    without_positive, report = audit_scores(audit_tab)
    assert "--" not in without_positive and MARKUP in report and "diagnoses from 'what'" in report
    assert not list_kept(app, SCORES.encode())

    choose(audit_tab, "next.csv", PLAIN.encode())
    see_report(audit_tab, "missed 2 of 7")
    audit_tab.get_by_text("Options for this table").click()
    expect(audit_tab.get_by_label("Label column", exact=True)).to_have_value("Automatic")
    expect(audit_tab.get_by_label("Class names")).to_have_value("")
    pick(audit_tab, "Positive class", "benign")
    audit_tab.get_by_role("button", name="Audit again").click()
    see_report(audit_tab, "of 5 benign")


def test_a_phone_shows_the_verdict_on_its_first_screen_and_nothing_sticks_out(app, tab):
    widest = """() => Math.max(...[document.documentElement, ...document.querySelectorAll(".scroll")]
        .map(one => one.scrollWidth - one.clientWidth))"""
    tab.set_viewport_size(PHONE)
    choose(tab, "a-long-name-" * 4 + ".png", app.skin)
    verdict = see_answer(tab, "a-long-name-" * 4 + ".png").locator("h2")
    tab.evaluate("scrollTo(0, 0)")
    expect(verdict).to_be_in_viewport(ratio=1)
    assert tab.evaluate(widest) == 0 and tab.locator("#answer").bounding_box()["width"] > 0.9 * PHONE["width"]
    tab.get_by_role("tab", name="Audit a table").click()
    expect(tab.get_by_text("Drop a table")).to_be_visible()
    choose(tab, "phone.csv", PLAIN.encode())
    see_report(tab, "phone.csv")
    assert (
        tab.evaluate(widest) == 0
        and tab.locator("#report iframe").element_handle().content_frame().evaluate(widest) == 0
    )
    tab.get_by_text("Options for this table").click()
    expect(label := tab.get_by_text("Join skin types")).to_be_visible()
    assert label.bounding_box()["height"] < 30 and tab.evaluate(widest) == 0
    tab.get_by_label("Threshold").fill("high")
    tab.get_by_role("button", name="Audit again").click()
    expect(tab.get_by_role("alert").filter(has_text="must be a number")).to_be_in_viewport()
