"""Comparing two benchmarks whose records name different test sets."""

import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError, compare
from fairdisco_hub.records.result import Overlap
from tests.support.makers import write_result
from tests.support.predictions import simulated

TABLE = simulated(60)


def score(folder, name, table, left_out):
    overlap = Overlap(images=0, left_out=left_out)
    record = write_result(folder, name, kind="benchmark", overlap=overlap, data={"test_digest": name})
    if table is not None:
        table.to_csv(record.with_suffix(".predictions.csv"), index=False)
    return record


def test_models_are_compared_on_the_rows_that_neither_trained_on(tmp_path):
    report = compare(score(tmp_path, "a", TABLE[5:], 5), score(tmp_path, "b", TABLE[:-7], 7))
    shared = pd.merge(TABLE[5:], TABLE[:-7][["id"]])
    assert report.comparison.n == len(shared) == len(TABLE) - 12
    assert report.comparison.metrics["accuracy"].a == pytest.approx(
        (shared["label"] == shared["prediction"]).mean()
    )
    assert "that neither model had seen" in str(report)


def test_rows_that_are_missing_for_another_reason_are_refused(tmp_path):
    with pytest.raises(FairDiscoError, match="different test sets"):
        compare(score(tmp_path, "a", TABLE[5:], 1), score(tmp_path, "b", TABLE, 0))


def test_outcomes_with_different_rows_left_out_are_not_paired_by_position(tmp_path):
    with pytest.raises(FairDiscoError, match="which has the ids"):
        compare(score(tmp_path, "a", None, 5), score(tmp_path, "b", None, 5))


def test_other_photographs_under_the_same_names_are_refused(tmp_path):
    a, b = (write_result(tmp_path, name, data={"pictures_digest": name}) for name in "ab")
    with pytest.raises(FairDiscoError, match="their photographs are not"):
        compare(a, b)
