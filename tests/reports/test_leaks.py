"""A result that is too good says so in every output."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import ModelCard

from fairdisco_hub import FairDiscoError, audit, compare, load_run
from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.records.later_tests import LATER_TESTS, LaterTests
from fairdisco_hub.records.result import Overlap, read_record
from fairdisco_hub.reports.boards.links import write_scoring_command
from fairdisco_hub.reports.card import CARD_FILE, PLOT_FILE, CardSubject, generate_card_files
from fairdisco_hub.reports.sweep import format_tables
from tests.support.makers import CLASSES, write_result

RELEASED = Path(__file__).parents[1] / "released/872c28b"
ABOUT = CardSubject("resnet18", "base", CLASSES, True, False, None, None)
CROSSING = "Patients in more than one split: 4, with 9 images. Scores may be too high."
LEAKS = {
    "trained on 30 of these test images": {"overlap": Overlap(images=30)},
    "Patients in more than one split: 4": {"data": {"notes": [CROSSING], "crossings": [CROSSING]}},
    "chosen on the test split": {"training": {"selected_on": "test"}},
}
each_leak = pytest.mark.parametrize("words", LEAKS)


def first_line(text):
    return str(text).splitlines()[0]


@pytest.mark.parametrize("pattern", ["*.json", "*.predictions.csv", "*.outcomes"])
def test_the_audit_of_a_released_contaminated_record_opens_with_it(pattern):
    (file,) = (RELEASED / "benchmark").glob(pattern)
    assert first_line(audit(file)).startswith("Contaminated: the model trained on 115 of these test images")


@each_leak
def test_every_form_of_an_audit_says_so(tmp_path, words):
    report = audit(write_result(tmp_path, "leaky", **LEAKS[words]))
    assert words in first_line(report)
    assert words in report.to_dict()["findings"][0]
    assert words in report.html().partition("<h1")[0]
    assert report.latex().count(words) == report.latex().count(r"\caption") > 0
    assert pd.read_csv(report.save(tmp_path / "audit.csv"))["caveat"].str.contains(words).all()
    assert words in " ".join(report.plot().get_suptitle().split())


def test_a_contaminated_model_is_never_called_better(tmp_path):
    clean = write_result(tmp_path, "clean", 5)
    assert "B misses fewer, beyond noise" in str(compare(clean, write_result(tmp_path, "good", 10)))
    report = compare(clean, write_result(tmp_path, "leaky", 10, overlap=Overlap(images=30)))
    assert first_line(report).startswith("B: Contaminated")
    assert "beyond noise" not in str(report) + json.dumps(report.to_dict())
    assert "B: Contaminated" in report.latex()
    assert r"\textbf" not in report.latex()


@each_leak
def test_a_board_and_a_sweeps_tables_say_so(cli, tmp_path, words):
    write_result(tmp_path, "clean", 5)
    write_result(tmp_path, "leaky", 10, **LEAKS[words])
    line = first_line(cli("leaderboard", tmp_path, "--out", tmp_path / "site").out)
    assert line.startswith("“leaky”: ")
    assert words in line
    for name in ("index.html", "leaderboard.md", "leaderboard.csv"):
        assert words in (tmp_path / "site" / name).read_text()
    assert all(words in text for text in format_tables(read_boards(tmp_path), []).values())


def test_a_sweep_does_not_mark_a_contaminated_entry_as_best(tmp_path):
    write_result(tmp_path, "clean", 5)
    write_result(tmp_path, "leaky", 10, overlap=Overlap(images=30))
    files = format_tables(read_boards(tmp_path), [])
    assert "| leaky (contaminated) | ours |" in files["tables.md"]
    assert "**" not in files["tables.md"]


@each_leak
def test_a_card_says_so_before_any_figure_and_in_its_metadata(tmp_path, words):
    files = generate_card_files(read_record(write_result(tmp_path, "leaky", **LEAKS[words])), ABOUT)
    card = ModelCard(files[CARD_FILE].decode())
    assert words in card.text.partition("An image classifier")[0]
    assert all(words in result.dataset_name for result in card.data.eval_results)
    assert words in files[PLOT_FILE].decode()


def test_a_released_later_test_is_read_and_says_so():
    stored = (RELEASED / "run/model" / LATER_TESTS).read_bytes()
    tests = LaterTests.read_versioned(stored, "tests.json", "")
    assert (json.loads(stored)["format"], json.loads(tests.text())["format"]) == (1, 2)
    card = generate_card_files(None, replace(ABOUT, later_tests=tests.results))[CARD_FILE].decode()
    assert "**Contaminated: the model trained on 10 of these test images" in card


def test_a_loaded_run_says_so():
    assert first_line(load_run(RELEASED / "run")).startswith("Identical files in more than one split: 15")


def test_images_that_were_left_out_are_counted_and_are_no_leak(tmp_path):
    report = audit(write_result(tmp_path, "clean", overlap=Overlap(images=0, left_out=7)))
    assert first_line(report).startswith("Audit of clean")
    assert "that are left out: 7." in str(report)
    (board,) = read_boards(tmp_path)
    assert not board.entries[0].contaminated
    assert "that are left out: 7." in board.caveats[-1]


def test_predictions_are_not_audited_without_their_damaged_record(tmp_path):
    folder = shutil.copytree(RELEASED / "benchmark", tmp_path / "benchmark")
    next(folder.glob("*.json")).write_text("{")
    with pytest.raises(FairDiscoError, match="Only that record says"):
        audit(folder)


def test_a_released_records_command_chooses_the_rows_that_it_had():
    (board,) = read_boards(RELEASED / "tested")
    assert "--fold 0 --drop-unknown-groups --no-find-duplicates" in write_scoring_command(board.entries[0])
