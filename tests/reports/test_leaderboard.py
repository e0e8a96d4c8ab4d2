import csv
import itertools
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import expit

from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.auditing.compare import Pair
from fairdisco_hub.auditing.ranking import find_fewer_misses, rank_entries, share_ranks
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.predictions.predictions import Predictions
from fairdisco_hub.records.result import Overlap
from fairdisco_hub.reports.boards import paper
from fairdisco_hub.reports.boards.build import build_leaderboard
from fairdisco_hub.reports.boards.findings import describe_board
from tests.support.makers import CLASSES, FORMULA, MARKUP, edit_json, write_result

BANDS = ["1-2", "3-4", "5-6"]
PARTIAL = "33% of Fitzpatrick17k (1,800 of 5,400 images). Not comparable with the paper."


def names(board):
    return [entry.name for entry in board.entries]


def test_the_worst_case_auc_orders_the_board(tmp_path):
    add = partial(write_result, tmp_path, copies=10)
    add("equally bad", 3)
    add("fails dark skin", [10, 10, 10, 10, 7, 5])
    add("even", [7, 9, 8, 8, 8, 8])
    add("kept no scores", 10, scored=False)
    (board,) = read_boards(tmp_path)
    assert names(board) == ["even", "fails dark skin", "equally bad", "kept no scores"]
    # With two scores, an AUC is the mean of the band's sensitivity and the specificity over all.
    expected = [(0.8 + 0.9) / 2, (0.6 + 112 / 120) / 2, (0.3 + 0.65) / 2, None]
    assert [entry.standing.score.value for entry in board.entries] == pytest.approx(expected)
    assert [entry.standing.rank for entry in board.entries] == [1, 2, None, None]
    assert [entry.worst_band.estimate.value for entry in board.entries] == pytest.approx([0.8, 0.6, 0.3, 1])
    said = (
        "Not ranked: 1 entry kept no probabilities; 1 entry cannot be told from chance where it is weakest."
    )
    assert said in describe_board(board)


def test_a_small_test_set_says_so_and_gives_no_ranks(tmp_path):
    write_result(tmp_path, "bad", 3)
    write_result(tmp_path, "perfect", 10)
    (board,) = read_boards(tmp_path)
    assert [entry.standing.rank for entry in board.entries] == [None, None]
    assert describe_board(board)[0].startswith("This test set is too small to rank, which takes 30 malignant")


def test_folds_are_pooled_and_seeds_averaged(tmp_path):
    for fold, right in enumerate([9, 8, 7, 6, 5]):
        write_result(tmp_path, "full", right, fold=fold)
        write_result(tmp_path, "full", right + 1, fold=fold, seed=1)
    write_result(tmp_path, "full", 2, seed=2)
    write_result(tmp_path, "single")
    pooled, first = read_boards(tmp_path)
    assert (pooled.folds, pooled.n, names(pooled)) == ([0, 1, 2, 3, 4], 900, ["full"])
    entry = pooled.entries[0]
    assert entry.seeds == [0, 1]
    assert (entry.value("accuracy"), entry.worst_band.estimate.value) == pytest.approx((0.75, 0.75))
    assert (entry.spread["accuracy"], entry.worst_band.spread) == pytest.approx([0.1 / 2**0.5] * 2)
    assert entry.probe.linear == pytest.approx(0.35)
    # With one-hot scores, each class's AUC is the mean of its recall and 1 - (1 - recall) / 2.
    assert entry.value("auc") == pytest.approx((0.75 + 0.875) / 2)
    assert (first.folds, names(first)) == ([0], ["full", "single"])
    assert first.entries[0].value("accuracy") == pytest.approx(0.7)


def test_every_record_appears_and_test_sets_never_mix(tmp_path):
    write_result(tmp_path, "a")
    write_result(tmp_path, "a", fold=3)
    write_result(tmp_path, "b", fold=None, data={"test_digest": "test0", "split": "a file"})
    write_result(tmp_path, "c", fold=None, data={"test_digest": "other"})
    write_result(tmp_path, "d", fold=None, data={"test_digest": "other", "protocol": "all"})
    assert sorted(map(names, read_boards(tmp_path))) == [["a"], ["a", "b"], ["c"], ["d"]]


def test_one_name_with_other_settings_is_listed_apart(tmp_path, caplog):
    write_result(tmp_path, "base", 8)
    write_result(tmp_path, "base", 6, seed=1, settings={"seed": 1, "lr": 0.1})
    assert names(read_boards(tmp_path)[0]) == ["base (lr=0.001)", "base (lr=0.1)"]
    assert "differ in lr" in caplog.text


def test_a_fold_and_seed_never_counts_twice(tmp_path):
    write_result(tmp_path, "base", model={"weights_digest": "same"})
    write_result(tmp_path, "base", model={"weights_digest": "same"}, kind="benchmark", probe=None)
    (entry,) = read_boards(tmp_path)[0].entries
    assert entry.seeds == [0] and entry.probe
    write_result(tmp_path, "base", 5)
    with pytest.raises(FairDiscoError, match="cannot count twice"):
        read_boards(tmp_path)


def test_flags_and_a_contaminated_model_outranks_nobody(tmp_path):
    add = partial(write_result, tmp_path, copies=2)
    add("leaky", 10, kind="benchmark", overlap=Overlap(images=3))
    add("stranger", 7, kind="benchmark", data={"partial": False})
    add("oracle", 7, training={"selected_on": "test"}, model={"needs_group": True})
    assert [(e.name, e.standing.rank, e.flags) for e in read_boards(tmp_path)[0].entries] == [
        ("oracle", 1, ["test-selected", "partial data", "needs skin type"]),
        ("stranger", 1, ["overlap unknown"]),
        ("leaky", None, ["contaminated", "partial data"]),
    ]


def simulate(random, skills, n=900):
    """Entries with one seed for each of their skills, whose scores err independently."""
    label, band = random.integers(2, size=n), random.integers(3, size=n)

    def predict(skill):
        score = expit(random.standard_normal(n) + skill * (label - 0.5))
        read = Predictions("simulated", CLASSES[:2], label, (score > 0.5) * 1, list(BANDS), band)
        return read.with_columns(prob_malignant=score)

    return {str(index): list(map(predict, seeds)) for index, seeds in enumerate(skills)}


def rank(entries):
    standings = rank_entries(entries, set())
    return [standings[name].rank for name in entries]


def test_equal_entries_rarely_lose_rank_one():
    random = np.random.default_rng(0)
    ranks = np.array([rank(simulate(random, [[1.5]] * 8)) for _ in range(10)])
    assert (ranks > 1).mean() <= 0.05


def test_an_entry_is_beaten_exactly_where_compare_says_so_and_is_then_never_first():
    entries = simulate(np.random.default_rng(0), [[skill] for skill in (2, 1.9, 1.7, 1.5, 1.2, 0.9)])
    standings, fewer = rank_entries(entries, set()), find_fewer_misses(entries, "5-6")
    for a, b in itertools.combinations(entries, 2):
        pair = Pair(entries[a], entries[b])
        area, misses = pair.compare("worst_case_auc"), pair.compare_rate("sensitivity", 2)
        assert (a in standings[b].beaten_by) == (area.p_value < 0.05 and area.value < 0)
        assert ((a, b) in fewer) == (misses.p_value < 0.05 and misses.value < 0)
    assert fewer and {one.rank == 1 for one in standings.values() if one.beaten_by} == {False}


def test_a_lucky_threshold_earns_no_rank_and_nor_does_a_guess():
    entries = simulate(np.random.default_rng(0), [[2.5], [1.2], [0]])
    entries["0"] = [replace(run, prediction=np.zeros_like(run.label)) for run in entries["0"]]
    assert rank(entries) == [1, 2, None]
    assert rank(simulate(np.random.default_rng(0), [[0], [0.1]])) == [None, None]


def test_a_lead_within_the_spread_of_seeds_is_no_lead():
    random = np.random.default_rng(0)
    assert rank(simulate(random, [[2, 2, 2], [1.2, 1.2, 1.2]], n=3000)) == [1, 2]
    assert rank(simulate(random, [[3.5, 2, 1], [1.2, 1.2, 1.2]], n=3000)) == [1, 1]


def test_ranks_never_go_back_up_the_board():
    """Counting who beats each would give 1, 1, 2, 4, 2, 5: e is too noisy to lose to more than a."""
    beaten_by = {"a": "", "b": "", "c": "b", "d": "abc", "e": "a", "f": "abcd"}
    ranks = share_ranks({name: frozenset(better) for name, better in beaten_by.items()})
    assert list(ranks.values()) == [1, 1, 3, 4, 4, 6]
    assert share_ranks({"a": frozenset(["one with no rank"])}) == {"a": 2}
    assert share_ranks({"a": frozenset(["one with no rank"]), "b": frozenset("a")}) == {"a": 2, "b": 3}


def test_a_run_counts_once_whatever_its_folder_is_called(run, tmp_path):
    shutil.copytree(run, tmp_path / "fairdisco")
    (board,) = read_boards(tmp_path)
    assert names(board) == ["fairdisco"] and "Synthetic" in board.caveats[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.with_suffix(".outcomes").unlink(), "beside it"),
        (lambda path: path.write_text("{"), "not JSON"),
        (lambda path: edit_json(path, format=9), "format 9"),
        (lambda path: edit_json(path, surprise=1), "surprise"),
        (lambda path: shutil.copy(path.with_name("0.outcomes"), path.with_suffix(".outcomes")), "not agree"),
        (lambda path: shutil.rmtree(path.parent), "no folder"),
        (lambda path: [file.unlink() for file in path.parent.iterdir()], "no result record"),
    ],
)
def test_bad_results_are_refused(tmp_path, cli, damage, message):
    write_result(tmp_path / "results", "a", 9)
    damage(write_result(tmp_path / "results", "b", 5))
    done = cli("leaderboard", tmp_path / "results", "--out", tmp_path / "site")
    assert done.code == 2 and message in done.err and not (tmp_path / "site").exists()


def test_a_rebuild_removes_only_its_own_pages(tmp_path):
    results, site = tmp_path / "results", tmp_path / "site"
    path = write_result(results, "old")
    build_leaderboard(results, site)
    for own in ("audits/mine.html", "README.md"):
        (site / own).write_text("mine")
    edit_json(path, name="new")
    build_leaderboard(results, site)
    assert sorted(page.name[:4] for page in (site / "audits").iterdir()) == ["mine", "new-"]
    assert (site / "README.md").read_text() == "mine"


def test_a_refused_site_writes_nothing(site, cli, tmp_path):
    mine = tmp_path / next(site.glob("audits/plain-*.html")).relative_to(site)
    mine.parent.mkdir()
    mine.write_text("mine")
    done = cli("leaderboard", site.parent / "results", "--out", tmp_path)
    assert done.code == 2 and str(mine) in done.err
    assert list(tmp_path.rglob("*.*")) == [mine]


def test_the_papers_pqd_follows_from_its_accuracies():
    """A check on our copying: PQD is the lowest accuracy over the highest. One row is printed otherwise."""
    rows = [
        (table, method, {key: cell.value for key, cell in table.list_cells(method).items()})
        for table in paper.TABLES
        for method in table.printed
    ]
    unlike = [
        (table.title, method)
        for table, method, row in rows
        if (rates := [row[f"T{group}"] for group in table.groups])
        and abs(min(rates) / max(rates) - row["PQD"]) > 5e-4
    ]
    assert len(rows) == 31 and unlike == [("Table 3, A", "fairdisco-no-contrast")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    add = partial(write_result, folder / "results", copies=2)
    add(MARKUP, [10, 10, 10, 10, 6, 6], probe=None)
    add(FORMULA, 5, training={"selected_on": "test"}, model={"parameters": 90_000})
    add("plain", 8)
    return build_leaderboard(folder / "results", folder / "out").parent


def test_the_csv_and_markdown_keep_names_as_text_and_the_paper_apart(site):
    with (site / "leaderboard.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [(row["name"], row["score"]) for row in rows] == [
        ("plain", "0.8000"),
        (MARKUP, "0.6000"),
        (f"'{FORMULA}", "0.5000"),
    ]
    released = (
        "board,rank,name,test_digest,n,seeds,score,score_low,score_high,score_sd,balanced_accuracy,"
        "balanced_accuracy_sd,accuracy,accuracy_sd,pqd,pqd_sd,dpm,dpm_sd,eom,eom_sd,auc,auc_sd,"
        "eom_chance_low,eom_chance_high,probe_linear,probe_nonlinear,parameters,hub_id,revision,flags,"
    ) + "".join(f"accuracy_group_{group}," for group in "123456")
    assert set(rows[0]) >= set(f"{released}caveats".split(","))
    assert [(row["missed"], row["sensitivity_band_5-6"]) for row in rows][1] == ("16", "0.6000")
    assert all(row["caveats"].endswith(f"Partial data: {PARTIAL}") for row in rows)
    ours, theirs = (site / "leaderboard.md").read_text(encoding="utf-8").split("## The paper's figures")
    assert "<img" not in ours and PARTIAL in ours
    assert "0.8576" in theirs and theirs.count("not measured by us") == 5


@pytest.mark.slow
def test_another_process_makes_the_same_bytes_without_torch(site, tmp_path):
    script = (
        "import sys; from fairdisco_hub.cli.app import app; "
        "app(sys.argv[1:], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    moved = shutil.copytree(site.parent / "results", tmp_path / "moved")
    command = [sys.executable, "-c", script, "leaderboard", moved, "--out", tmp_path / "out", "--json"]
    assert len(json.loads(subprocess.check_output(command))["boards"]) == 1
    for file in site.rglob("*.*"):
        assert (tmp_path / "out" / file.relative_to(site)).read_bytes() == file.read_bytes()
