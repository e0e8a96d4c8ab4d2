import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairdisco_hub.data.combine import leave_out, prepare_several
from fairdisco_hub.records.settings import DataOptions
from tests.support import known_datasets as known

RELEASED = Path(__file__).parents[1] / "released"


def splits_of(prepared):
    return prepared.rows.set_index("id")["split"]


def counted(prepared):
    cells = prepared.info.left_out
    return {reason: int(pd.DataFrame(cells[reason]).sum().sum()) for reason in cells}


def read_split(release):
    return pd.read_csv(RELEASED / release / "run/split.csv", index_col="id")["split"]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    root = tmp_path_factory.mktemp("known")
    return [known.milk(root / "milk"), known.pad(root / "pad")]


def test_the_flags_give_the_split_of_872c28b():
    options = DataOptions(find_duplicates=False, keep_unknown_groups=False, patient_column="none")
    prepared = prepare_several([RELEASED / "872c28b/synthetic.zip"], options)
    assert splits_of(prepared).to_dict() == read_split("872c28b").to_dict()


@pytest.mark.parametrize("release", ["c007734", "872c28b"])
def test_a_stored_run_keeps_its_rows_and_digests_under_todays_defaults(release):
    stored = read_split(release)
    prepared = prepare_several([RELEASED / release / "synthetic.zip"], DataOptions(), stored_split=stored)
    assert splits_of(prepared).to_dict() == stored.to_dict()
    recorded = json.loads((RELEASED / release / "run/result.json").read_text())["data"]
    for name in ("digest", "test_digest", "pool_digest", "fold", "split", "sizes"):
        assert getattr(prepared.info, name) == recorded[name]


def test_a_run_that_ignored_the_tables_split_keeps_its_folds(folder, rows):
    before = prepare_several([folder], DataOptions(fold=2))
    rows.assign(split=["train", "train", "test"] * 20).to_csv(folder / "table.csv", index=False)
    assert prepare_several([folder], DataOptions(fold=2), stored_split=splits_of(before)).info == before.info


def test_a_run_keeps_a_patient_that_crosses_and_says_so(folder, rows):
    rows = rows.assign(split=["train", "validation", "test"] * 20, patient=[1, 2, 1, *range(3, 60)])
    rows.to_csv(folder / "table.csv", index=False)
    (folder / "images/003.png").unlink()
    stored = rows.set_index("image")["split"].drop(["003.png", "004.png"])
    prepared = prepare_several([folder], DataOptions(), stored_split=stored)
    assert splits_of(prepared).to_dict() == stored.to_dict()
    assert counted(prepared) == {"no image": 1, "not in the run's split": 1}
    assert (prepared.info.split, prepared.info.fold) == ("split column", None)
    assert prepared.info.notes[-1].startswith("Patients in more than one split: 1,")


def test_several_datasets_take_their_own_part_of_a_stored_split(both):
    other = prepare_several(both, DataOptions(fold=3))
    again = prepare_several(both, DataOptions(), stored_split=splits_of(other))
    assert (again.info.digest, again.info.test_digest) == (other.info.digest, other.info.test_digest)


def test_rows_are_left_out_of_the_whole_and_its_notes_stay(both):
    whole = prepare_several(both, DataOptions(class_map={"wart": "benign"}))
    assert "wart" in whole.info.notes[-1]
    unwanted = (whole.rows["split"] == "test") & (np.arange(100) % 2 == 0)
    rest = leave_out(whole, unwanted.to_numpy(), "trained on")
    pd.testing.assert_frame_equal(rest.rows, whole.rows[~unwanted].reset_index(drop=True))
    assert rest.paths == list(np.array(whole.paths)[~unwanted])
    assert counted(rest) == {"trained on": unwanted.sum()}
    assert (rest.info.notes[-1], len(rest.info.notes)) == (whole.info.notes[-1], len(whole.info.notes))
    assert np.concatenate([part.positions for part in rest.parts]).tolist() == list(range(len(rest.rows)))
    assert rest.info.test_digest != whole.info.test_digest
    assert len(leave_out(whole, np.arange(100) < 60, "trained on").rows) == 40


def test_a_class_that_is_left_out_stays_a_class(folder):
    prepared = prepare_several([folder], DataOptions(protocol="all"))
    rest = leave_out(prepared, (prepared.rows["label"] == "benign").to_numpy(), "trained on")
    assert (rest.classes, set(rest.rows["label"])) == (["benign", "malignant"], {"malignant"})
    assert counted(rest) == {"trained on": 30}
