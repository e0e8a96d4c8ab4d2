"""A metric, a method or a column is added in one place, and appears everywhere."""

import csv

from fairdisco_hub import Method, audit, build_leaderboard, register_method
from fairdisco_hub.methods import registry
from fairdisco_hub.metrics import counts
from fairdisco_hub.metrics.registry import METRICS, Metric
from fairdisco_hub.metrics.statistics import Statistic, find_largest_gap
from fairdisco_hub.records.result import read_record
from fairdisco_hub.reports import sections
from fairdisco_hub.reports.card import CARD_FILE, CardSubject, generate_card_files
from tests.support.makers import CLASSES, write_result
from tests.training.conftest import small_run

FACTS = CardSubject("resnet18", "base", CLASSES, True, False, None, None)


def show_everywhere(folder):
    path = write_result(folder / "results", "model", [9, 9, 8, 8, 7, 5])
    site = build_leaderboard(folder / "results", folder / "site").parent
    report = audit(path)
    return {
        "text": str(report),
        "latex": report.latex(),
        "card": generate_card_files(read_record(path), FACTS)[CARD_FILE].decode(),
        "entry": next(site.glob("audits/*.html")).read_text(),
        **{name: (site / name).read_text() for name in ("index.html", "leaderboard.md", "leaderboard.csv")},
    }


def test_a_new_metric_is_in_an_audit_a_card_and_a_board(tmp_path, monkeypatch):
    statistic = Statistic(counts.accuracies, find_largest_gap, "gap")
    monkeypatch.setitem(
        METRICS, "accuracy_gap", Metric("Accuracy gap", "Best less worst.", "lower", statistic)
    )
    shown = show_everywhere(tmp_path)
    (row,) = csv.DictReader(shown.pop("leaderboard.csv").splitlines())
    assert row["accuracy_gap"] == "0.4000"
    for name, text in shown.items():
        assert "0.400" in text.partition("Accuracy gap")[2], name
    assert "Best less worst." in shown["index.html"] and "Best less worst." in shown["entry"]


def test_a_new_column_of_misses_is_in_an_audit_a_card_and_an_entrys_page(tmp_path, monkeypatch):
    plain = sections.list_misses
    monkeypatch.setattr(
        sections, "list_misses", lambda cases, *rest: plain(cases, *rest) | {"Cases in all": cases.positives}
    )
    shown = show_everywhere(tmp_path)
    assert all("Cases in all" in shown[name] for name in ("text", "latex", "card", "entry"))


def test_a_new_method_is_explained_on_a_card_and_a_board(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})

    @register_method("mine")
    class Mine(Method):
        """Trains in a way of its own."""

    small_run(tmp_path / "run", method="mine", epochs=1)
    site = build_leaderboard(tmp_path / "run", tmp_path / "site").parent
    for path in (tmp_path / "run/model" / CARD_FILE, site / "index.html", *site.glob("audits/*.html")):
        assert "Trains in a way of its own." in path.read_text(), path
