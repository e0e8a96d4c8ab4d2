"""What an audit and a comparison say of diagnoses, of a clinic and of a gate. All tables are made up."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, chi2, fisher_exact, hypergeom

from fairdisco_hub import audit, compare

MELANOMA, CARCINOMA = "melanoma", "basal cell carcinoma"


def tabulate(cells, column="skin_type"):
    """Make rows from {(group, diagnosis): (wrong, rows)}. A naevus is benign, and all else malignant."""
    classes = ["malignant", "benign"]
    rows = [
        (group, kind, classes[kind == "naevus"], classes[(kind == "naevus") ^ (row < wrong)])
        for (group, kind), (wrong, size) in cells.items()
        for row in range(size)
    ]
    return pd.DataFrame(rows, columns=[column, "diagnosis", "label", "prediction"])


def say(report):
    return " ".join(report.to_dict()["findings"])


def test_a_gap_that_the_mix_explains_is_not_called_real():
    cells = {
        (2, MELANOMA): (4, 8),
        (2, CARCINOMA): (12, 120),
        (5, MELANOMA): (25, 50),
        (5, CARCINOMA): (1, 10),
    }
    report = audit(tabulate(cells))
    found, gap = report.audit, report.audit.metrics["sensitivity_gap"]
    assert gap.p_value == pytest.approx(fisher_exact([[16, 112], [26, 34]]).pvalue, rel=0.01)
    assert gap.adjusted_p_value == pytest.approx(1)
    assert found.groups["5"].expected_sensitivity == pytest.approx(34 / 60)
    assert list(found.diagnoses) == [MELANOMA, CARCINOMA]
    assert "29 of 58 melanomas" in say(report)
    assert "The mix of diagnoses explains the gap: skin type 5" in say(report)
    assert "missed cases is beyond chance" not in say(report)
    assert "missed cases is beyond chance" in say(audit(tabulate(cells), diagnosis_column="none"))


def test_a_gap_that_the_mix_hides_is_named():
    cells = {
        (2, MELANOMA): (29, 100),
        (2, CARCINOMA): (1, 50),
        (5, MELANOMA): (12, 20),
        (5, CARCINOMA): (18, 130),
    }
    report = audit(tabulate(cells))
    gap = report.audit.metrics["sensitivity_gap"]
    # Cochran, Mantel and Haenszel's test of type 5's 30 misses.
    kinds = hypergeom(*np.array([[120, 180], [41, 19], [20, 130]]))
    theirs = chi2.sf((30 - kinds.mean().sum()) ** 2 / kinds.var().sum(), 1)
    assert gap.p_value == pytest.approx(1) and theirs / 3 < gap.adjusted_p_value < theirs * 3 < 0.01
    assert "The mix of diagnoses hides a gap: skin type 5" in say(report)
    assert "missed cases is within chance" not in say(report)


def test_a_prevalence_gives_what_a_thousand_people_can_expect():
    report = audit(tabulate({(2, MELANOMA): (10, 50), (2, "naevus"): (10, 100)}), prevalence=0.05)
    # Of 50 cases 40 are flagged, and of 950 others 95.
    assert report.audit.metrics["ppv"].value == pytest.approx(40 / 135)
    assert report.audit.metrics["npv"].value == pytest.approx(855 / 865)
    assert "about 135 are flagged, and 10 of the 50 malignant cases are missed" in say(report)


@pytest.mark.parametrize(("darkest", "passes"), [((2, 100), True), ((0, 10), False), (None, False)])
def test_a_gate_needs_evidence_in_every_band(darkest, passes):
    cells = {(1, MELANOMA): (2, 100), (4, MELANOMA): (2, 100), (6, "naevus"): (0, 50)}
    report = audit(tabulate(cells | ({(6, MELANOMA): darkest} if darkest else {})), min_sensitivity=0.9)
    gate = report.audit.gate
    assert gate.overall.passed and gate.passed == gate.bands["5-6"].passed == passes
    assert report.audit.findings[0].startswith("Passed" if passes else "Failed")
    if darkest:
        missed, cases = darkest
        assert gate.bands["5-6"].low == pytest.approx(binomtest(cases - missed, cases).proportion_ci().low)
    else:
        assert "There are no malignant cases in types 5-6" in report.audit.findings[0]


def test_a_comparisons_first_line_says_for_whom_the_better_model_is_worse():
    def miss(most, darkest):
        cells = {(tone, MELANOMA): (most if tone < 9 else darkest, 40) for tone in range(1, 11)}
        return tabulate(cells, "monk_skin_tone")

    first, *rest = compare(miss(15, 5), miss(2, 20)).to_dict()["findings"]
    assert "A missed 130 of 400" in first and "B missed 56 of 400" in first
    losers = first.partition("But B misses more in")[2]
    assert " 9" in losers and " 10" in losers and " 8" not in losers
    assert "B misses fewer overall, beyond noise, though not for everyone" in " ".join(rest)
