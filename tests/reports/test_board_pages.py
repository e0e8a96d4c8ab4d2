"""The site in a browser. Each test walks through several things, since a browser is slow to start."""

import itertools
import math
from functools import partial

import pytest
from playwright.sync_api import expect

from fairdisco_hub.reports.boards.build import build_leaderboard
from tests.support.makers import FORMULA, MARKUP, write_result, write_three_datasets

pytestmark = pytest.mark.slow

TWINS = [f"twin {number}" for number in range(1, 7)]
OWN = {
    "twin 1": {"hub_id": "x/y", "revision": "a" * 40},
    "twin 2": {"method": "fairdisco"},
    **{name: {"method": "dfr"} for name in TWINS[2:]},
}
IN_ORDER = ["textbook", *TWINS, MARKUP, FORMULA]
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const [range, broken] = [new Range(), []];
  while (texts.nextNode()) {
    if (texts.currentNode.parentElement.closest("code")) continue;
    for (const word of texts.currentNode.data.matchAll(/[A-Za-z]+/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    results = write_three_datasets(folder / "results", copies=2)
    add = partial(write_result, results, data={"public": True}, copies=2)
    for name in TWINS:
        add(name, 8, model=OWN.get(name, {}))
    add(MARKUP, [10, 10, 10, 10, 4, 4], probe=None, model={"method_description": "Ordinary training."})
    add(FORMULA, 1, training={"selected_on": "test"}, model={"parameters": 90_000})
    add("twin 1", fold=None, data={"public": True, "protocol": "out-domain-a", "test_digest": "a"})
    return build_leaderboard(results, folder / "out").as_uri()


def open_board(page, index):
    page.goto(index)
    page.locator("nav div", has_text="Fitzpatrick17k").get_by_text("fold 0").click()


def shown(page):
    page.wait_for_load_state()  # Until its script has run, a page shows every board.
    return page.locator(".sheet a.entry:visible").all_inner_texts()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_ranks_follow_the_order_and_every_choice_is_in_the_address(index, page):
    page.goto(index)
    page.get_by_role("link", name="Across datasets").click()
    assert shown(page) == ["close-up", "textbook"]
    open_board(page, index)
    assert shown(page) == IN_ORDER and page.locator("img").count() == 0
    assert page.locator("td.rank:visible").all_inner_texts() == ["=1"] * 7 + ["8", "none"]
    assert "share a rank" in page.locator(".default-order:visible").inner_text()

    press(page, "Sensitivity, types 1-2")
    by_light_skin = ["textbook", MARKUP, *TWINS, FORMULA]
    assert shown(page) == by_light_skin and page.locator("td.rank:visible").count() == 0
    # Every entry here is on partial data, so that flag is no filter.
    assert page.locator("[name=hide]:visible").evaluate_all("all => all.map(box => box.value)") == [
        "test-selected"
    ]
    page.get_by_role("checkbox", name="test-selected").check()
    page.locator("[type=search]:visible").press_sequentially("IMG")
    assert shown(page) == [MARKUP] and page.locator("a.dot:visible").count() == 1

    address = page.url
    page.reload()
    assert shown(page) == [MARKUP]
    page.locator("a.entry:visible").click()
    assert page.inner_text("h1") == MARKUP and page.locator("img").count() == 0
    page.get_by_role("link", name="Back to the board").click()
    page.wait_for_url(address)
    assert (page.url, shown(page)) == (address, [MARKUP])
    page.go_back()
    page.go_back()
    assert (page.url, shown(page)) == (address, [MARKUP])
    page.go_back()
    assert shown(page) == by_light_skin[:-1]
    page.go_back()
    assert shown(page) == by_light_skin
    page.goto("about:blank")
    page.goto(address + "&hide=partial+data")
    assert shown(page) == [MARKUP] and page.locator("[type=search]:visible").input_value() == "IMG"

    page.locator("[type=search]:visible").fill("nothing")
    press(page, "Show all")
    page.locator("[data-show=accuracy]:visible").click()
    press(page, "Size")
    assert shown(page)[0] == FORMULA
    press(page, "Gaps and ratios")
    for _ in ("ascending", "descending"):
        page.get_by_role("button", name="Probe").click()
        assert shown(page)[-1] == MARKUP
    press(page, "Back to the ranking")
    assert shown(page) == IN_ORDER


def test_a_reader_learns_who_is_missed_compares_rows_and_finds_the_weights(index, page):
    open_board(page, index)
    board = page.locator(".board:visible")
    assert "in types 5-6 (the darkest skin)" in board.locator(".answer").inner_text()
    said = board.inner_text()
    assert all(
        part in said for part in ("Protocol in-domain:", "Ordinary training", "Sensitivity. The share")
    )
    row = board.locator("tr", has_text="textbook")
    assert row.locator("[data-label='Sensitivity, types 5-6']").inner_text().splitlines() == [
        "0.800",
        "0.65 to 0.90",
        "missed 8 of 40",
    ]
    assert row.locator("[data-label='Most missed']").inner_text().startswith("Types 5-6")

    for name in ("textbook", "twin 1", FORMULA):
        page.get_by_role("checkbox", name=f"Compare {name}").check()
    assert page.get_by_role("checkbox", name="Compare twin 2").is_disabled()
    page.reload()
    press(page, "Compare")
    side_by_side = board.locator(".comparison")
    assert side_by_side.locator("thead th").all_inner_texts() == ["textbook", "twin 1", FORMULA]
    missed = side_by_side.locator("tbody tr").nth(1).locator("th, td").all_inner_texts()
    assert missed == ["Missed", "12 of 120", "24 of 120", "108 of 120"]
    verdicts = side_by_side.locator("li").all_inner_texts()
    assert ["beyond noise" in verdict for verdict in verdicts] == [False, False, True, True, True, True]
    assert verdicts[3] == (
        f"In types 5-6 (the darkest skin), “textbook” missed 8 of 40 malignant cases and “{FORMULA}” "
        "36 of 40. “textbook” misses fewer there, beyond noise. "
        "Their false alarms there are 8 of 80 and 36 of 80."
    )

    assert [link.get_attribute("href") for link in board.get_by_role("link", name="Weights").all()] == [
        f"https://huggingface.co/x/y/tree/{'a' * 40}"
    ]
    row.locator("a.entry").click()
    assert page.locator(".answer li").first.inner_text().startswith("It missed 12 of 120 malignant cases")
    origin = page.locator("#provenance")
    assert (
        "The training command makes them" in origin.inner_text() and "fairdisco train" in origin.inner_text()
    )
    origin.get_by_role("link", name="MILK10k").click()
    assert "Tones 0-1" in page.inner_text("main") and "T1" not in page.inner_text("main")
    assert origin.get_by_role("link", name="MILK10k").get_attribute("href") == "https://example.org/tones"
    page.get_by_role("link", name="Back to the board").click()
    expect(page.locator("[name=pick]:checked")).to_have_count(3)

    page.get_by_role("link", name="Across datasets").click()
    page.get_by_role("checkbox", name="Compare close-up").check()
    assert "no malignant cases in types 5-6" in page.locator(".comparison:visible ul").inner_text()


def test_the_first_screen_answers_on_a_phone_too_and_a_reader_finds_the_rest(index, page):
    for width, height in ((360, 640), (1280, 720)):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(index)
        lead = page.locator(".lead")
        assert all(part in lead.inner_text() for part in ("“twin 1”", "missing 8 of 40", 'pretrained("x/y"'))
        assert lead.bounding_box()["y"] + lead.bounding_box()["height"] < height
    assert sorted(shown(page)) == sorted([*IN_ORDER, "close-up"])

    page.get_by_role("link", name="out of domain").click()
    assert "out-domain-a" in page.locator("h2:visible").inner_text()
    open_board(page, index)
    for words, found in (("baseline", {"twin 1"}), ("fairdisco base", {"twin 1", "twin 2"})):
        page.locator("[type=search]:visible").fill(words)
        assert set(shown(page)) & set(TWINS) == found
    page.get_by_role("link", name="Methods").click()
    # Of the baselines that are alike, the first by name counts. It finds 4 in 10 on dark skin, and a twin 8.
    assert f"Less “{MARKUP}”" in page.inner_text("#methods")
    assert "fairdisco: worst-case AUC is better in 1 and worse in 0" in page.inner_text(".answer:visible")
    page.get_by_role("link", name="Help").click()
    assert "docs/leaderboard.md" in page.locator("#guide").inner_text()


def test_the_focus_is_never_under_the_header_and_no_word_is_broken(index, page):
    page.set_viewport_size({"width": 1000, "height": 400})
    open_board(page, index)
    page.locator("a.entry:visible").last.focus()
    for _ in range(2 * len(IN_ORDER) - 2):
        page.keyboard.press("Shift+Tab")
        header = page.locator("th.name:visible").bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= header["y"] + header["height"]

    for name in ("textbook", "twin 1", "twin 2"):
        page.get_by_role("checkbox", name=f"Compare {name}").check()
    entry = page.locator("a.entry:visible").first.evaluate("link => link.href")
    page.set_viewport_size({"width": 320, "height": 640})
    for address in (page.url, f"{index}#models", f"{index}#methods", entry):
        page.goto(address)
        assert page.evaluate(BROKEN_WORDS) == [], address


def test_the_pages_suit_a_long_table_a_dark_theme_a_phone_and_paper(index, page):
    def overflow():
        return page.evaluate("document.documentElement.scrollWidth - innerWidth")

    def lightness(style):
        colour = page.evaluate(f"getComputedStyle(document.body).{style}")
        return sum(map(int, colour[4:-1].split(","))) / (3 * 255)

    page.set_viewport_size({"width": 1000, "height": 400})
    open_board(page, index)
    page.locator(".sheet tr:visible").nth(7).evaluate("row => row.scrollIntoView()")
    assert page.locator("th.name:visible").bounding_box()["y"] == pytest.approx(0, abs=1) and overflow() <= 0
    for view in reversed(page.locator("[data-show]:visible").all()):
        view.click()
        assert overflow() <= 0, view.inner_text()
    marks = [mark.bounding_box() for mark in page.locator("a.dot:visible circle").all()]
    assert len(marks) == len(IN_ORDER)
    for one, other in itertools.combinations(marks, 2):
        assert math.dist((one["x"], one["y"]), (other["x"], other["y"])) >= one["width"] - 1

    assert lightness("backgroundColor") > 0.9
    page.emulate_media(color_scheme="dark")
    assert lightness("backgroundColor") < 0.2 and lightness("color") > 0.8

    entry = page.locator("a.entry:visible").first.evaluate("link => link.href")
    addresses = [entry, index, f"{index}#methods", f"{index}#paper", f"{page.url}?show=accuracy", page.url]
    # 680 pixels is the printable width of A4.
    for media, width in (("print", 680), ("screen", 360)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 700})
        for address in addresses:
            page.goto(address)
            ends = page.locator("td:visible").evaluate_all(
                "all => all.map(td => td.getBoundingClientRect().right)"
            )
            assert overflow() <= 0 and max(ends) <= width, (media, address)
        if media == "print":
            assert lightness("color") < 0.2 and page.locator("nav").is_hidden()
    assert page.locator("[data-label='Sensitivity, types 5-6']:visible").count() == len(IN_ORDER)
    page.locator("select:visible").select_option(label="Entry")
    assert shown(page)[-1] == TWINS[-1]
