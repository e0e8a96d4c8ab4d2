"""A private test set is known by its rows and its pictures, whatever its name."""

from dataclasses import replace

import pytest
from huggingface_hub import ModelCard

from fairdisco_hub import FairDiscoError, audit
from fairdisco_hub.auditing.across import find_lowest
from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.records.later_tests import LaterTests
from fairdisco_hub.records.result import Origin, Overlap, read_record
from fairdisco_hub.reports.boards.across import look_across
from fairdisco_hub.reports.card import CARD_FILE, CardSubject, generate_card_files
from tests.support.makers import CLASSES, write_result

SAME_WEIGHTS = {"weights_digest": "weights"}
# What is stored of two clinics whose tables are alike, with a digest of the pictures and without.
CLINICS = {
    "other rows": [{"test_digest": "a"}, {"test_digest": "b"}],
    "other pictures": [{"pictures_digest": "a", "digest": "a"}, {"pictures_digest": "b", "digest": "b"}],
    "an earlier release": [{"digest": "a"}, {"digest": "b"}],
}
each_pair = pytest.mark.parametrize("clinics", CLINICS.values(), ids=CLINICS)


def train(folder, **fields):
    return write_result(folder, "model", 9, data={"name": "labels"}, model=SAME_WEIGHTS, **fields)


def score(folder, right, data):
    # By its name, the benchmark took this clinic for the model's own.
    origin = Origin(name="model", datasets=["labels"], protocol="in-domain", fold=0, external=False)
    fields = {"kind": "benchmark", "origin": origin, "overlap": Overlap(images=0), "model": SAME_WEIGHTS}
    data = {"name": "labels", "protocol": "all"} | data
    return write_result(folder, "model", right, fold=None, data=data, **fields)


def add_to_card(*records):
    tests = LaterTests(weights_digest="weights")
    for record in records:
        tests = tests.with_result(record)
    return tests.results


@each_pair
def test_each_clinic_has_a_board_and_the_worst_is_the_lowest(tmp_path, clinics):
    train(tmp_path)
    score(tmp_path, 10, clinics[0])
    score(tmp_path, 5, clinics[1])
    boards = read_boards(tmp_path)
    assert len({board.title for board in boards}) == len({board.slug for board in boards}) == 3
    view = look_across(boards, {})
    (model,) = view.travellers
    assert (len(view.datasets), len(model.own), len(model.external)) == (3, 1, 2)
    assert model.own_figure("sensitivity").value == pytest.approx(0.9)
    assert find_lowest(model.external, "sensitivity").figure("sensitivity").value == 0.5


@each_pair
def test_a_card_keeps_both_clinics_under_different_titles(tmp_path, clinics):
    first, second = (read_record(score(tmp_path, *one)) for one in zip((10, 5), clinics, strict=True))
    tests = add_to_card(first, second, first)
    assert [test.audit.cases.missed for test in tests] == [0, 30]
    about = replace(CardSubject("resnet18", "base", CLASSES, True, False, None, None), later_tests=tests)
    card = ModelCard(generate_card_files(read_record(train(tmp_path)), about)[CARD_FILE].decode())
    assert len({line for line in card.text.splitlines() if line.startswith("### External test on")}) == 2
    assert len({result.dataset_type for result in card.data.eval_results}) == 3


def test_another_threshold_replaces_no_result(tmp_path):
    record = read_record(score(tmp_path, 8, {}))
    records = [
        record.model_copy(update={"audit": record.audit.model_copy(update={"threshold": threshold})})
        for threshold in (0.2, 0.1, None, 0.2)
    ]
    assert [test.audit.threshold for test in add_to_card(*records)] == [0.2, 0.1, None]


@each_pair
def test_two_clinics_are_neither_folds_nor_seeds(tmp_path, clinics):
    for clinic in clinics:
        score(tmp_path, 8, clinic)
    with pytest.raises(FairDiscoError, match="different test sets named labels"):
        audit(tmp_path)


def test_an_earlier_releases_folds_pool_with_a_later_seed(tmp_path):
    for fold in range(5):
        write_result(tmp_path, "model", fold=fold)
    write_result(tmp_path, "model", seed=1, data={"pictures_digest": "fold", "pool_pictures_digest": "all"})
    assert [(board.n, board.entries[0].seeds) for board in read_boards(tmp_path)] == [
        (900, [0]),
        (180, [0, 1]),
    ]
