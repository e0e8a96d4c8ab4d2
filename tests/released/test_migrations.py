"""What a record of the first release gains on reading."""

import json
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import binomtest

from fairdisco_hub import FairDiscoError
from fairdisco_hub.methods import describe_method
from fairdisco_hub.records.later_tests import LaterTests
from fairdisco_hub.records.result import Record, read_record, serialise_record

FIRST = Path(__file__).with_name("c007734")


def read_edited(**changes):
    stored = json.loads((FIRST / "run/result.json").read_text())
    return Record.read_versioned(stored | {key: stored[key] | new for key, new in changes.items()}, "it", "")


def test_an_early_audit_gains_the_counts_of_its_predictions():
    table = pd.read_csv(FIRST / "run/predictions.csv", dtype=str)
    sick, flagged = table["label"] == "malignant", table["prediction"] == "malignant"
    audit = read_edited(audit={"patients": None}).audit
    counted = pd.DataFrame(
        {"positives": sick, "missed": sick & ~flagged, "negatives": ~sick, "false_alarms": ~sick & flagged}
    )
    assert dict(audit.cases) == counted.sum().to_dict()
    by_group = counted.groupby(table["group"]).sum().to_dict("index")
    assert {key: dict(group.cases) for key, group in audit.groups.items()} == by_group
    expected, found = binomtest((sick & flagged).sum(), sick.sum()), audit.metrics["sensitivity"]
    assert (found.value, found.low, found.high) == pytest.approx(
        (expected.statistic, *expected.proportion_ci(method="wilson"))
    )


def test_what_an_early_audit_cannot_tell_stays_unknown():
    assert read_edited().audit.metrics["sensitivity"].low is None  # Its rows share patients.
    audit = read_edited(audit={"unknown_group": 3}).audit
    assert audit.cases is None and all(group.cases for group in audit.groups.values())


def test_an_early_dataset_gains_its_page_scale_and_crossings():
    notes = ["Some images are absent.", "3 patients are in more than one split."]
    data = read_edited(data={"name": "DDI", "groups": ["female", "male"], "notes": notes}).data
    assert (data.url, data.scale, data.crossings) == (
        "https://ddi-dataset.github.io",
        "categories",
        notes[1:],
    )
    assert not read_edited(data={"notes": notes, "protocol": "all"}).data.crossings


def test_a_migrated_record_is_stored_whole():
    (path,) = FIRST.glob("benchmark/*.json")
    record = read_record(path)
    assert record.model.method_description == describe_method(record.model.method)
    assert record.find_duplicates is False
    assert Record.read_versioned(serialise_record(record).encode(), "it", "") == record


def test_later_tests_are_migrated_too():
    stored = json.loads(FIRST.with_name("872c28b").joinpath("run/model/fairdisco/tests.json").read_text())
    stored["results"][0]["data"] |= {"protocol": "in-domain", "notes": ["Scores may be too high."]}
    (result,) = LaterTests.read_versioned(stored, "it", "").results
    assert result.data.crossings == ["Scores may be too high."]


@pytest.mark.parametrize("damage", [{"audit": {"groups": 3}}, {"data": {"groups": None}}])
def test_a_record_that_cannot_be_migrated_is_refused_by_its_field(damage):
    with pytest.raises(FairDiscoError, match="groups"):
        read_edited(**damage)
