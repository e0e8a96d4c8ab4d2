"""A metric is one function and one row."""

import numpy as np
import pytest

from fairdisco_hub import audit, compare
from fairdisco_hub.auditing.findings import summarise_misses
from fairdisco_hub.metrics.counts import precisions
from fairdisco_hub.metrics.registry import METRICS, Metric
from fairdisco_hub.metrics.statistics import of_class, over_all_rows
from tests.support.predictions import by_hand


def define_precision(rows):
    return over_all_rows(of_class(rows.positive_code, precisions))


def test_a_new_row_is_audited_and_compared(monkeypatch):
    metric = Metric(
        "Precision", "How often a flag is right.", "higher", define_precision, needs_positive=True
    )
    monkeypatch.setitem(METRICS, "precision", metric)
    table = by_hand()
    found = audit(table).audit.metrics
    assert list(found) == list(METRICS)
    assert found["precision"].low < found["precision"].value == 6 / 12 < found["precision"].high
    change = compare(table, table.assign(prediction=table["label"])).comparison.metrics["precision"]
    assert (change.a, change.b) == pytest.approx((0.5, 1))
    never_flagged = audit(table.assign(prediction="benign")).audit.metrics["precision"]
    assert never_flagged.value is None and "0/0" in never_flagged.reason
    other = {name: np.where(table[name] == "benign", "a", "b") for name in ("label", "prediction")}
    assert "precision" not in audit(table.assign(**other)).audit.metrics


def test_a_stored_audit_may_lack_a_metric():
    stored = audit(by_hand()).audit
    del stored.metrics["sensitivity_gap"]
    assert "most often in skin type 6: 4 of 4" in summarise_misses(stored)[1]
