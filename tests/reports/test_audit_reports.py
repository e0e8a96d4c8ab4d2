"""An audit's and a comparison's frames, plots, files and pages."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.metrics.scores import trace_roc
from fairdisco_hub.reports.pages import start_plot
from fairdisco_hub.reports.plots import count_confusions
from tests.support.predictions import by_hand, simulated

SITES = {
    "1": "Upper limb, left side, forearm and hand",
    "3": "Upper limb, right side, forearm and hand",
    "6": "頭頸部",
}


@pytest.fixture(scope="module")
def report():
    return audit(by_hand())


@pytest.fixture(scope="module")
def comparison():
    return compare(by_hand(), by_hand().assign(prediction=by_hand()["label"]))


def test_an_audits_frames(report):
    metrics, groups, classes = map(report.to_frame, ("metrics", "groups", "classes"))
    assert metrics.loc["sensitivity", "value"] == 6 / 14
    assert np.isnan(metrics.loc["auc", "value"])
    assert "no probabilities" in metrics.loc["auc", "reason"]
    assert groups[["n", "missed", "sensitivity"]].to_numpy().tolist() == [[20, 4, 0.6], [20, 4, 0]]
    assert classes.loc[("benign", "6"), ["n", "recall"]].tolist() == [16, 0.75]
    with pytest.raises(FairDiscoError, match="Did you mean 'groups'"):
        report.to_frame("group")


def test_a_comparisons_frames(comparison):
    assert comparison.to_frame().loc["accuracy", ["a", "b", "value"]].tolist() == pytest.approx(
        [0.65, 1, 0.35]
    )
    assert comparison.to_frame("groups").loc["6", ["missed_a", "missed_b", "sensitivity"]].tolist() == [
        4,
        0,
        1,
    ]


def test_the_plot_marks_each_groups_operating_point(report):
    figure = report.plot()
    marks = {line.get_label(): line.get_xydata().tolist() for line in figure.axes[1].lines}
    assert (marks["1"], marks["6"]) == ([[0.8, 0.6]], [[0.75, 0]])
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(FairDiscoError, match="confusion"):
        report.plot("roc")


@pytest.mark.parametrize("suffix", [".json", ".csv", ".png", ".svg", ".pdf"])
def test_an_audit_replaces_an_earlier_comparison(suffix, report, comparison, tmp_path):
    path = comparison.save(tmp_path / f"report{suffix}")
    before = path.read_bytes()
    assert report.save(str(path)).read_bytes() != before
    if suffix == ".json":
        assert json.loads(path.read_text()) == report.to_dict()
    if suffix == ".csv":
        assert pd.read_csv(path, index_col="metric").loc["accuracy", "value"] == 0.65


def test_an_unknown_suffix_is_refused(report, tmp_path):
    with pytest.raises(FairDiscoError, match=r"\.html"):
        report.save(tmp_path / "report.docx")


def test_any_script_draws_without_warnings_even_later(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with start_plot(3, 2) as figure:
            figure.add_subplot(title="黒色腫 मेलेनोमा เมลาโนมา ميلانوما $x_$")
        figure.savefig(tmp_path / "later.png", bbox_inches="tight")
    assert (tmp_path / "later.png").stat().st_size


def test_the_diagonal_holds_only_right_answers():
    coded = audit(labels=list("aabbcc"), predictions=list("abbcbc"), groups=[1] * 6)._coded
    assert count_confusions(coded, 0, [0]).tolist() == [[1, 0, 1], [0, 2, 2]]


def test_the_thinned_roc_curve_keeps_its_area():
    random = np.random.default_rng(0)
    positive = random.random(5000) < 0.2
    scores = positive + random.standard_normal(5000)
    false, true = trace_roc(positive, scores)
    assert len(false) < 310
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(positive, scores), abs=1e-3)


def test_the_limit_beside_a_one_sided_p_is_one_sided():
    report = audit(simulated(skill=(2, 2, 1.6)))
    for name in ("pqd", "dpm", "eom"):
        ratio = report.audit.metrics[name]
        assert ratio.chance.low < ratio.chance.floor
        assert (ratio.value < ratio.chance.floor) == (ratio.chance.p_value < 0.05)
        assert re.search(rf"{name.upper()} .* {ratio.chance.floor:.3f} or more", str(report))


def test_other_attributes_keep_their_names_and_are_no_skin_types():
    table = by_hand().rename(columns={"group": "BMI band"}).replace({"BMI band": {"1": "Low", "6": "HIGH"}})
    for shown in (audit(table, group_column="BMI band"), compare(table, table, group_column="BMI band")):
        assert list(shown.to_dict()["groups"]) == ["high", "low"]
        assert re.search(r"^BMI band .*\n-+\nHIGH .*\nLow ", str(shown), re.MULTILINE)
    tones = str(
        audit(
            by_hand().replace({"group": {"6": "0"}}).rename(columns={"group": "skin_tone_class"}),
            group_column="skin_tone_class",
        )
    )
    assert "0, very dark" in tones
    assert "skin type" not in tones.lower()


OUTSIDE = """() => [...document.querySelectorAll('th, td, svg, li')].filter(one => {
    const box = one.getBoundingClientRect();
    const clipped = one.tagName != 'svg' && one.scrollWidth > one.clientWidth + 1;
    return box.width && (box.right > innerWidth + 1 || clipped);
}).map(one => one.textContent.slice(0, 40))"""


@pytest.mark.slow
@pytest.mark.parametrize(("command", "classes"), [("audit", 2), ("audit", 114), ("compare", 3)])
def test_a_page_is_whole_on_a_phone_and_on_paper(command, classes, page, tmp_path):
    names = [
        "malignant",
        *(f"inflammatory_dermatosis_of_subtype_{code}_with_scaling_plaques" for code in range(1, classes)),
    ]
    tables = [simulated(900, seed=seed, classes=names).replace({"group": SITES}) for seed in (0, 1)]
    shown = audit(tables[0]) if command == "audit" else compare(*tables)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(shown.save(tmp_path / "page.html").as_uri())
    headline = page.locator(".headline li").first
    assert re.search(r"missed \d+ of \d+ malignant cases", headline.inner_text())
    assert headline.bounding_box()["y"] < 400
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate(OUTSIDE) == []
    # The header row is gone at this width, so each value must carry its column's name.
    named = page.locator("td").first.evaluate("one => getComputedStyle(one, '::before').content")
    assert "missed" in named.lower()

    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = false)")
    page.set_viewport_size({"width": 680, "height": 960})  # A4, less its margins.
    page.emulate_media(media="print")
    assert page.evaluate(OUTSIDE) == []
    assert page.evaluate("[...document.querySelectorAll('table, thead')].every(one => one.checkVisibility())")
