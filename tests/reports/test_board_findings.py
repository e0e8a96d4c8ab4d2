"""Who is missed, on each board and across datasets."""

import json
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

from fairdisco_hub.auditing.across import find_cross_dataset_entries
from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.auditing.findings import find_most_missed
from fairdisco_hub.auditing.wording import format_missed
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.model import Lineage, Stage, TrainingData
from fairdisco_hub.records.result import DatasetResult, Origin, Overlap, read_record, write_record
from fairdisco_hub.records.runs import read_runs
from fairdisco_hub.reports.boards.build import build_leaderboard
from fairdisco_hub.reports.boards.findings import describe_board, describe_entry
from fairdisco_hub.reports.boards.links import Links, write_scoring_command
from tests.support.makers import write_result, write_three_datasets

BENCHMARK = Path(__file__).resolve().parents[2] / "benchmark"
ELSEWHERE = {"name": "Clinic", "protocol": "all", "test_digest": "clinic"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return write_three_datasets(tmp_path_factory.mktemp("three"))


@pytest.fixture(scope="module")
def boards(results):
    return {(board.data.name, board.protocol): board for board in read_boards(results)}


def scored_elsewhere(folder, name, right, weights, fold=0, **fields):
    origin = Origin(name=name, datasets=["Fitzpatrick17k"], protocol="in-domain", fold=fold, external=True)
    fields = {"kind": "benchmark", "origin": origin, "overlap": Overlap(images=0), "data": ELSEWHERE} | fields
    return write_result(folder, name, right, fold=None, model={"weights_digest": weights}, **fields)


def test_misses_by_band_come_from_the_outcomes_of_each_seed(tmp_path):
    write_result(tmp_path, "old", [10, 10, 9, 9, 3, 1], scored=False)
    write_result(tmp_path, "old", [10, 10, 9, 9, 5, 3], seed=1, scored=False)
    (board,) = read_boards(tmp_path)
    (entry,) = board.entries
    found = entry.band_audit
    assert [format_missed(band.cases) for band in found.groups.values()] == ["0 of 20", "2 of 20", "14 of 20"]
    # Only the wrong benign images are called malignant: 14 of the 40 others in types 5-6.
    dark = found.groups["5-6"]
    assert (dark.sensitivity.value, dark.specificity.value) == pytest.approx((0.3, 0.65))
    # Wilson's intervals for 4 and 8 of 20 are 0.0807 to 0.4160 and 0.2188 to 0.6134.
    assert (dark.sensitivity.low, dark.sensitivity.high) == pytest.approx((0.1497, 0.5147), abs=2e-4)
    assert found.metrics["positive_auc"].value is None and not board.has_scores
    said = " ".join(describe_entry(board, entry))
    assert "It missed 16 of 60 malignant cases (27%" in said
    assert "most often in skin type 5-6 (the darkest): 14 of 20" in said
    assert "beyond chance in 2 of 2 seeds" in said and "which missed 18, 14" in said


def test_a_tie_names_every_band_and_equal_bands_name_none(tmp_path):
    write_result(tmp_path, "tied", [6, 6, 9, 9, 6, 6])
    write_result(tmp_path, "even", 8)
    even, tied = read_boards(tmp_path)[0].entries
    assert (find_most_missed(tied.band_audit), find_most_missed(even.band_audit)) == (["1-2", "5-6"], [])


def test_the_auc_of_two_scores_is_the_mean_of_sensitivity_and_specificity(boards):
    found = boards["Fitzpatrick17k", "in-domain"].entries[0].band_audit
    assert found.metrics["positive_auc"].value == pytest.approx((0.9 + 0.95) / 2)
    assert found.groups["5-6"].positive_auc.value == pytest.approx((0.8 + 0.9) / 2)


def test_tones_keep_their_own_scale_and_absent_skin_is_said(boards):
    tones, clinic = boards["MILK10k", "in-domain"], boards["Clinic", "all"]
    assert tones.bands == ["0-1", "2-3", "4-5"]
    assert "most often in skin tone 0-1 (the darkest): 8 of 20 (40%" in " ".join(describe_board(tones))
    said = " ".join(describe_board(clinic))
    assert "no image of types 5-6 (the darkest skin)" in said and "unknown skin type (20)" in said
    assert format_missed(clinic.entries[0].band_audit.cases) == "5 of 50"


def test_the_view_across_gives_own_external_and_the_drop(results, cli, tmp_path):
    done = cli("leaderboard", results, "--out", tmp_path, "--json")
    close_up, textbook = json.loads(done.out)["across"]
    assert (close_up["trained_on"], textbook["trained_on"]) == (["MILK10k"], ["Fitzpatrick17k"])
    own, external, drop = (textbook["sensitivity"][side] for side in ("own", "external", "drop"))
    assert (own["value"], external["value"], drop["value"]) == pytest.approx((0.9, 0.5, 0.4))
    # Newcombe's interval for 54/60 less 30/60, from Wilson's 0.7985 to 0.9534 and 0.3774 to 0.6226.
    assert (drop["low"], drop["high"]) == pytest.approx((0.2408, 0.5337), abs=5e-4)
    assert textbook["sensitivity"]["datasets"]["Clinic"]["value"] == pytest.approx(0.6)
    tones = (tmp_path / "leaderboard.md").read_text().split("## MILK10k")[1]
    assert "Tone 0" in tones and "T1" not in tones and "types 1-2" not in tones


def test_the_own_figure_is_of_the_weights_that_travelled_whatever_their_name(tmp_path):
    for fold, right in enumerate([9, 5, 5, 5, 5]):
        write_result(tmp_path, "base", right, fold=fold, model={"weights_digest": f"fold {fold}"})
    scored_elsewhere(tmp_path, "renamed", 6, "fold 0")
    scored_elsewhere(tmp_path, "base", 2, "other weights")
    (one,) = find_cross_dataset_entries(read_boards(tmp_path), {})
    assert one.own_figure("sensitivity").value == pytest.approx(0.9)
    assert one.drop("sensitivity", *one.external).value == pytest.approx(0.3)


def test_the_models_of_several_folds_are_repeats_at_one_clinic(tmp_path):
    for fold, right in enumerate([6, 8]):
        stored = {"threshold": 0.2 + fold / 10, "threshold_target": 0.9, "config_digest": str(fold)}
        scored_elsewhere(tmp_path, "base", right, f"fold {fold}", fold, settings=stored)
    ((entry,),) = (board.entries for board in read_boards(tmp_path))
    assert (entry.name, len(entry.repeats), format_missed(entry.band_audit.cases)) == ("base", 2, "18 of 60")
    site = build_leaderboard(tmp_path, tmp_path / "site").parent
    page = next(site.glob("audits/*.html")).read_text()
    assert page.count("over 2 models (2 folds, 1 seed)") == 2 and "2 seeds" not in page
    assert pd.read_csv(site / "leaderboard.csv")[["seeds", "repeats"]].to_numpy().tolist() == [[1, 2]]


def test_a_fine_tuned_model_keeps_its_parents_data_and_parents_are_told_apart(tmp_path):
    for seed, parent in enumerate("ab"):
        stage = Stage(name=parent, weights_digest=parent, data=[TrainingData(name="MILK10k")])
        write_result(tmp_path, "tuned", seed=seed, model={"lineage": Lineage(stages=[stage])})
    entries = read_boards(tmp_path)[0].entries
    assert [entry.name for entry in entries] == ["tuned (parent=a)", "tuned (parent=b)"]
    assert entries[0].runs[0].trained_on == ["Fitzpatrick17k", "MILK10k"]


def test_scoring_an_old_run_again_gives_it_an_auc(tmp_path):
    write_result(tmp_path, "base", model={"weights_digest": "same"}, scored=False)
    write_result(tmp_path, "base", model={"weights_digest": "same"}, kind="benchmark", probe=None)
    (entry,) = read_boards(tmp_path)[0].entries
    assert entry.probe and entry.band_audit.metrics["positive_auc"].value == pytest.approx(0.85)


def test_links_lead_only_to_weights_that_exist_and_to_https(tmp_path):
    hub = {"hub_id": "x/y", "revision": "a" * 40}
    write_result(tmp_path, "hub", 9, kind="benchmark", model=hub, data={"url": "javascript:alert(1)"})
    write_result(tmp_path, "not published", 7)
    (board,) = read_boards(tmp_path)
    links = Links.of([board], [])
    expected = [f"https://huggingface.co/x/y/tree/{'a' * 40}", None]
    assert [links.find_weights(entry.runs) for entry in board.entries] == expected
    assert links.sources == {}
    assert write_scoring_command(board.entries[0]).startswith(
        f"fairdisco benchmark x/y@{'a' * 40} --data DATA"
    )


def test_without_a_positive_class_every_page_still_has_findings(tmp_path):
    classes = [f"condition {number}" for number in range(13)]
    sites = {"scale": "categories", "attribute": "site"}
    for name, right in (("a", [9, 5]), ("b", [8, 4])):
        write_result(
            tmp_path / "results", name, right, classes=classes, groups=["north", "south"], data=sites
        )
    site = build_leaderboard(tmp_path / "results", tmp_path / "site").parent
    assert (
        "2 of the 2 entries have their lowest balanced accuracy in site south"
        in (site / "index.html").read_text()
    )
    page = next(site.glob("audits/a-*.html")).read_text()
    assert (
        re.search(r"worst group is 0.500 \S+ \S+, in site south. That gives it rank 1", page)
        and "wrongly classed images is 30%" in page
    )


def test_collecting_files_every_record_once_and_skips_the_combined_one(results, tmp_path):
    path = write_result(tmp_path / "both", "both")
    record = read_record(path)
    record.datasets = [DatasetResult(data=record.data, audit=record.audit)]
    write_record(record, path)
    collect = runpy.run_path(str(BENCHMARK / "collect.py"))["collect"]
    for _ in ("first", "again"):
        assert collect([results, tmp_path / "both"], tmp_path / "filed") == 6
    assert len(read_runs([tmp_path / "filed"])) == 6
    write_result(tmp_path / "other", "textbook", data={"test_digest": "another split"})
    with pytest.raises(FairDiscoError, match="another test set"):
        collect([tmp_path / "other"], tmp_path / "filed")


def test_the_study_gives_the_gap_and_paired_differences(tmp_path, monkeypatch, capsys):
    write_result(tmp_path, "a", [9, 9, 8, 8, 5, 5])
    write_result(tmp_path, "b", [8, 8, 8, 8, 9, 9])
    monkeypatch.setattr("sys.argv", ["answers.py", "a", "b", "--results", str(tmp_path)])
    runpy.run_path(str(BENCHMARK / "studies/answers.py"), run_name="__main__")
    rows = capsys.readouterr().out.split("\nSensitivity\n")[1].splitlines()[3:6]
    a, _, change = ([cell.strip("* ").split()[0] for cell in row.split("|")[2:-1]] for row in rows)
    assert a == ["0.733", "0.900", "0.800", "0.500", "+0.400"]
    assert change == ["+0.100", "-0.100", "+0.000", "+0.400", "-0.500"]


@pytest.mark.parametrize(("recorded", "asked"), [("fp32", "fp32"), ("tf32", "fp32"), ("bf16", "bf16")])
def test_the_scoring_command_repeats_the_precision_on_any_hardware(tmp_path, recorded, asked):
    write_result(tmp_path, "scored", kind="benchmark", settings={"scoring_precision": recorded})
    (board,) = read_boards(tmp_path)
    assert f" --precision {asked} " in write_scoring_command(board.entries[0])


def test_every_placeholder_in_a_command_is_explained_and_notes_are_shown(tmp_path):
    training = {"command": "fairdisco train --data DATA1 --data DATA2 --out RUN --init-from MODEL"}
    settings = {"trained_on": ["MILK10k", "Fitzpatrick17k"]}
    write_result(tmp_path, "both", training=training, settings=settings, notes=["Other kernels."])
    site = build_leaderboard(tmp_path, tmp_path / "site").parent
    page = next(site.glob("audits/*.html")).read_text()
    assert re.findall(r"(DATA\d) is [^.]* copy of (\w+)", page) == [
        ("DATA1", "MILK10k"),
        ("DATA2", "Fitzpatrick17k"),
    ]
    assert "RUN is a new folder" in page and "MODEL is the model" in page
    assert "Other kernels." in page and "Other kernels." in (site / "index.html").read_text()


def test_every_record_of_the_resnet_runs_and_their_card_admit_the_kernels():
    records = list(BENCHMARK.glob("results/*/*/*resnet-18/*.json"))
    card = BENCHMARK.parent / "model_cards/fairdisco-resnet18/README.md"
    assert len(records) == 6 and all("never committed" in path.read_text() for path in (*records, card))
