import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.predictions.from_runs import from_outcomes
from fairdisco_hub.records.outcomes import outcomes_path, read_outcomes, store_outcomes, write_outcomes
from tests.support.makers import CLASSES, GROUPS, edit_json

ROW = st.tuples(
    st.sampled_from(CLASSES), st.sampled_from([*GROUPS, None]), st.sampled_from([*CLASSES, "other"])
)


@given(st.dictionaries(st.text("0123456789aAé", min_size=1), ROW, min_size=1))
def test_rows_come_back_in_id_order(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "property.json"
    table = pd.DataFrame([(id, *row) for id, row in rows.items()], columns=["id", "label", "group", "said"])
    write_outcomes(path, table, table["said"], CLASSES, GROUPS)
    read = read_outcomes(path)
    columns = zip(read.label, read.group, read.prediction, strict=True)
    found = [(read.classes[y], [*read.groups, None][s], read.classes[p]) for y, s, p in columns]
    assert found == [rows[id] for id in sorted(rows)]


def test_patients_are_numbered_and_no_id_is_kept(tmp_path):
    rows = pd.DataFrame({"id": list("vwxyz"), "label": "benign", "group": "1"})
    rows["patient"] = ["secret-b", "secret-a", "secret-b", "", ""]
    write_outcomes(tmp_path / "r.json", rows, ["benign"] * 5, CLASSES, GROUPS)
    assert read_outcomes(tmp_path / "r.json").patient.tolist() == [0, 1, 0, 2, 3]
    assert "secret" not in (tmp_path / "r.outcomes").read_text()


@pytest.fixture
def stored(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "r.json"
    rows = {"id": range(5000), "label": random.choice(CLASSES, 5000), "group": random.choice(GROUPS, 5000)}
    write_outcomes(path, pd.DataFrame(rows), random.choice(CLASSES, 5000), CLASSES, GROUPS)
    return path


def test_a_thousand_rows_take_under_two_kilobytes(stored):
    assert outcomes_path(stored).stat().st_size < 5 * 2000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 10}, "does not hold 10 rows"),
        ({"classes": ["a"]}, "out of range"),
        ({"label": "not base64"}, "damaged"),
        ({"format": 3}, "format"),
    ],
)
def test_damage_is_refused(stored, change, message):
    edit_json(outcomes_path(stored), **change)
    with pytest.raises(FairDiscoError, match=message):
        read_outcomes(stored)


def test_scores_follow_their_rows_exactly(tmp_path):
    rows = pd.DataFrame({"id": list("dcba"), "label": "x", "group": ["1", None, "1", "1"]})
    write_outcomes(
        tmp_path / "r.json", rows, list("xxxx"), ["x"], ["1"], np.array([1e-300, 0.3, 1 - 1e-15, 1 + 1e-7])
    )
    read = read_outcomes(tmp_path / "r.json")
    assert read.score.tolist() == [1 + 1e-7, 1 - 1e-15, 0.3, 1e-300]
    assert read.group.tolist() == [0, 0, -1, 0]


def test_diagnoses_follow_their_rows_and_a_rare_name_is_not_kept(tmp_path):
    said = ["naevus", "melanoma", "", "Mrs Roe's rash", *["psoriasis"] * 5, *["one patient's ulcer"] * 5]
    rows = pd.DataFrame({"id": list("nmlkjihgfedcba"), "label": "x", "group": "1", "diagnosis": said})
    rows["patient"] = list("123456789zzzzz")
    write_outcomes(tmp_path / "r.json", rows, ["x"] * 14, ["x"], ["1"])
    read = read_outcomes(tmp_path / "r.json")
    assert read.diagnoses == ["melanoma", "naevus", "psoriasis"]
    found = from_outcomes("r", read, None).columns["diagnosis"].tolist()
    assert found == [*[""] * 5, *["psoriasis"] * 5, "", "", "melanoma", "naevus"]
    assert not any(word in (tmp_path / "r.outcomes").read_text() for word in ("Mrs Roe", "ulcer"))


def test_outcomes_with_no_diagnoses_have_none(stored):
    assert "diagnosis" not in from_outcomes("r", read_outcomes(stored), None).columns


def test_the_first_formats_scores_are_stored_again_exactly_and_as_small(stored):
    # That format packed a score's step, from 0 to 8,192, as every format packs a patient's number.
    steps = np.r_[0, 4096, 8192, np.random.default_rng(0).integers(0, 8193, 4997)]
    store_outcomes(stored, replace(read_outcomes(stored), patient=steps))
    first = json.loads(outcomes_path(stored).read_text())
    first |= {"format": 1, "score": first.pop("patient")}
    outcomes_path(stored).write_text(json.dumps(first))
    old, size = read_outcomes(stored), outcomes_path(stored).stat().st_size
    assert old.score[:3] == pytest.approx([1 / (1 + np.exp(16)), 0.5, 1 / (1 + np.exp(-16))])
    store_outcomes(stored, old)
    assert read_outcomes(stored).score.tolist() == old.score.tolist()
    assert outcomes_path(stored).stat().st_size < size + 20
