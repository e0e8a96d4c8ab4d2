"""Which rows count, and under which class and group."""

import json

import numpy as np
import pandas as pd
import pytest

from fairdisco_hub import FairDiscoError, audit, compare
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_arrays import as_classes, from_arrays
from fairdisco_hub.predictions.from_runs import read_seeds
from tests.support.reading import BINARY, SCORE, TRUTH, as_frame, notes, read

ROWS = len(BINARY)
NAMED = BINARY.assign(filename=[f"{row}.jpg" for row in range(ROWS)])


def stacked(column, table=NAMED, values=(0, 1, 2)):
    """The same images, with the first `n` predictions turned over in the `n`th set."""
    return pd.concat(
        [
            table.assign(**{column: value}, y_pred=table["y_pred"] ^ (np.arange(ROWS) < n))
            for n, value in enumerate(values)
        ],
        ignore_index=True,
    )


@pytest.mark.parametrize(
    "table",
    [
        stacked("seed"),
        stacked("Random Seed", BINARY),
        stacked("run_id", NAMED.rename(columns={"filename": "img_path"})),
        stacked("fold"),
        stacked("fold", BINARY),
        stacked("seed", BINARY).assign(id=range(3 * ROWS)),
        stacked("seed").assign(id=range(3 * ROWS)),
        stacked("seed", NAMED.assign(fold=np.arange(ROWS) % 5)),
        stacked("run").assign(run=lambda table: table["run"] * 2 + table.index % 2),
    ],
)
def test_seeds_in_one_table_are_kept_apart(table):
    assert [len(seed) for seed in read_seeds(table, TableOptions())] == [ROWS] * 3
    with pytest.raises(FairDiscoError, match=r"3 runs on each test set.*--where"):
        audit(table)


@pytest.mark.parametrize(
    "table",
    [
        stacked("model_id"),
        stacked("Model", BINARY),
        stacked("method"),
        stacked("method", BINARY),
        stacked("epoch"),
    ],
)
def test_several_models_are_refused_until_one_is_chosen(table):
    with pytest.raises(FairDiscoError, match=r"not independent.*--where \w+=0"):
        read_seeds(table, TableOptions())
    found = read(table, where={table.columns[-1]: 0})
    assert as_frame(found)["prediction"].tolist() == BINARY["y_pred"].astype(str).tolist()


def test_repeated_images_that_no_column_explains_are_refused():
    with pytest.raises(FairDiscoError, match=r"row 31, column 'img_id'.*repeated from row 1"):
        read(stacked("crop", NAMED.rename(columns={"filename": "img_id"})))


@pytest.mark.parametrize("column", ["fold", "cv_fold", "run", "model", "method"])
def test_parts_that_share_no_image_are_pooled(column):
    assert len(as_frame(read(NAMED.assign(**{column: np.arange(ROWS) % 3})))) == ROWS


def test_folds_without_ids_are_pooled_and_that_is_said():
    assert "no ids to check" in notes(read(BINARY.assign(fold=np.arange(ROWS) % 3)))


def test_compare_takes_seeds_and_two_models_from_one_table(cli, tmp_path):
    assert compare(stacked("seed"), NAMED).comparison.a.seeds == 3
    table = stacked("model", values="abc")
    table.to_csv(path := tmp_path / "t.csv")
    flags = ("--where-a", "model=a", "--where-b", "model=C", "--positive", "0")
    result = cli("compare", path, path, *flags, "--json")
    document = json.loads(result.out)
    assert "B: Read 30 of 90 rows" in result.err
    right = (table["y_true"] == table["y_pred"]).groupby(table["model"]).mean()
    assert document["metrics"]["accuracy"]["value"] == pytest.approx(right["c"] - right["a"])
    assert document["positive"] == "0"


@pytest.mark.parametrize(
    ("column", "seen", "test"),
    [
        ("split", "train", "test"),
        ("Partition", "Validation", "Testing"),
        ("set", "val", "holdout"),
        ("phase", "train_0", "external"),
        ("is_train", True, False),
        ("is_test", 0, 1),
        ("fold", "dev", "test"),
    ],
)
def test_training_and_validation_rows_are_left_out_unless_asked_for(column, seen, test):
    table = BINARY.assign(**{column: [seen] * 10 + [test] * 20})
    found = read(table)
    assert as_frame(found)["label"].tolist() == list(map(str, TRUTH[10:]))
    assert f"left out: 10 '{seen}'" in notes(found)
    assert "20 of 30 rows" in found.origin
    assert len(read(table, where={column: seen})) == 10
    with pytest.raises(FairDiscoError, match=f"no test rows.*--where {column}={seen}"):
        read(table[:10])


def test_a_choice_of_rows_that_matches_none_is_refused(cli, tmp_path):
    BINARY.to_csv(path := tmp_path / "t.csv")
    assert "one of: " in cli("audit", path, "--where", "fst=4").err
    assert "COLUMN=VALUE" in cli("audit", path, "--where", "fst").err


def test_columns_that_did_not_count_are_named():
    found = read(BINARY.assign(**{"Sample Weight": 2, "lesion_id": np.arange(ROWS) // 2, "age": 1}))
    assert "'Sample Weight' is not used" in notes(found)
    assert "labels from 'y_true'" in found.origin
    assert "'age'" in found.origin


@pytest.mark.parametrize("mark", [-1, "-1.0", "Unknown", "unlabeled"])
def test_unlabelled_rows_are_left_out_unless_predicted(mark):
    table = BINARY.assign(y_true=[mark] * 4 + list(TRUTH[4:]))
    found = read(table)
    assert (len(found), found.classes) == (ROWS - 4, ["0", "1"])
    assert "4 of 30" in notes(found)
    assert len(read(table.assign(y_pred=table["y_true"]))) == ROWS


def test_signed_labels_are_two_classes():
    found = read(BINARY.drop(columns="y_pred").assign(y_true=2 * TRUTH - 1, score=SCORE))
    assert as_frame(found)["prediction"].tolist() == np.where(SCORE >= 0.5, "1", "-1").tolist()


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [
        ([-1, 1], [0, 1]),
        ([0, 1], [-1, 1]),
        ([1, 2], [0, 1]),
        ([1, 2, 3], [0, 1, 2]),
        ([1, 2, 3], [0, 1, 1]),
        (["benign", "malignant"], ["benign", "melanoma"]),
        (["bcc", "mel", "nv"], ["bcc", "mel", "nevus"]),
    ],
)
def test_two_codings_are_refused(labels, predictions):
    with pytest.raises(FairDiscoError, match="Write both the same way"):
        read(pd.DataFrame({"label": labels * 6, "prediction": predictions * 6, "group": 1}))


def test_a_class_on_one_side_only_is_no_other_coding():
    table = pd.DataFrame({"label": [*"aabbc"], "prediction": [*"adbbb"], "group": 1})
    assert read(table).classes == [*"abcd"]


@pytest.mark.parametrize(
    ("stray", "said"),
    [("benign.", True), ("<b>benign</b>", True), ("malignent", True), ("non-malignant", False)],
)
def test_classes_that_look_alike_are_named(stray, said):
    labels = ["benign", "malignant", stray]
    assert (
        "look alike" in notes(read(pd.DataFrame({"label": labels, "prediction": labels, "group": 1})))
    ) == said


def test_several_group_columns_are_crossed(cli, tmp_path):
    table = BINARY.assign(Sex=["F", "M", "M"] * 9 + [None] * 3)
    table.to_csv(path := tmp_path / "t.csv")
    flags = ("--group-column", "fst", "--group-column", "sex", "--merge-skin-types")
    document = json.loads(cli("audit", path, *flags, "--json").out)
    right = (table["y_true"] == table["y_pred"]).groupby([table["fst"], table["Sex"]]).mean()
    assert list(document["groups"]) == ["1-2 & f", "1-2 & m", "5-6 & f", "5-6 & m"]
    assert [group["accuracy"]["value"] for group in document["groups"].values()] == pytest.approx(list(right))
    assert (document["unknown_group"], document["groups"]["1-2 & f"]["title"]) == (3, "1-2 & F")


@pytest.mark.parametrize("column", ["site", "age_band"])
def test_only_skin_types_are_merged(column):
    table = BINARY.rename(columns={"fst": column})
    with pytest.raises(FairDiscoError, match="Only skin types"):
        read(table, groups=[column]).in_bands()
    settled = read(table, groups=[column], scale="fitzpatrick").in_bands()
    assert set(as_frame(settled)["group"]) == {"1-2", "5-6"}


@pytest.mark.parametrize(
    ("column", "bands"), [("skin_tone_class", ["2-3", "4-5"]), ("monk_tone", ["1-3", "4-6"])]
)
def test_other_scales_have_their_own_bands(column, bands):
    merged = read(BINARY.rename(columns={"fst": column})).in_bands()
    assert as_frame(merged)["group"].tolist() == [bands[tone == 5] for tone in BINARY["fst"]]


def test_asking_to_merge_settles_a_column_that_may_be_skin_types():
    merged = read(BINARY.rename(columns={"fst": "tone"}), groups=["tone"]).in_bands()
    assert set(as_frame(merged)["group"]) == {"1-2", "5-6"}
    assert "taken to hold Fitzpatrick" in notes(merged)


def arrays(said=None, **given):
    return from_arrays(
        {"labels": TRUTH, "groups": BINARY["fst"].to_numpy()} | given, TableOptions(**said or {})
    )


@pytest.mark.parametrize("classes", [["Melanoma", "benign"], ["class 10", "class 2"], ["10", "9"]])
def test_a_bare_matrix_is_refused_where_scikit_learn_sorts_otherwise(classes):
    labels, matrix = np.array(classes)[TRUTH], np.column_stack([1 - SCORE, SCORE])
    assert list(np.unique(labels)) == classes
    for scores in (matrix, SCORE):
        with pytest.raises(FairDiscoError, match=r"scikit-learn.*classes="):
            arrays(labels=labels, probabilities=scores)
    found = arrays({"classes": classes}, labels=labels, probabilities=matrix)
    assert as_frame(found)["prediction"].tolist() == np.array(classes)[BINARY["y_pred"]].tolist()


def test_a_single_score_is_the_positive_classes_or_the_seconds():
    labels = np.where(TRUTH, "melanoma", "nevus")
    assert arrays({"positive": "melanoma"}, labels=labels, probabilities=SCORE).probabilities[
        :, 0
    ] == pytest.approx(SCORE)
    with pytest.raises(FairDiscoError, match=r"unclear.*positive="):
        arrays(labels=labels, probabilities=SCORE)
    unsaid = arrays(probabilities=SCORE)
    assert unsaid.probabilities[:, 1] == pytest.approx(SCORE)
    assert "second class, '1'" in notes(unsaid)


def test_series_and_dicts_are_matched_by_their_keys():
    given = {"labels": BINARY["y_true"], "predictions": BINARY["y_pred"][::-1], "groups": BINARY["fst"]}
    for form in (given, {name: series.to_dict() for name, series in given.items()}):
        assert as_frame(arrays(**form))["prediction"].tolist() == BINARY["y_pred"].astype(str).tolist()
    with pytest.raises(FairDiscoError, match="labels and predictions differ"):
        arrays(**given | {"predictions": BINARY["y_pred"].set_axis(range(1, ROWS + 1))})
    with pytest.raises(FairDiscoError, match="groups could follow either"):
        arrays(**given | {"groups": list(BINARY["fst"])})
    with pytest.raises(FairDiscoError, match="in order"):
        arrays(predictions={0, 1})


def test_a_series_named_as_sites_holds_no_skin_types():
    found = arrays(predictions=TRUTH, groups=BINARY["fst"].rename("site"))
    assert (found.attribute, found.scale) == ("site", "categories")


@pytest.mark.parametrize(
    "classes", [{0: "b", 1: "a"}, {"a": 1, "b": 0}, {"b": 0, "a": 1}.keys(), np.array(["b", "a"])]
)
def test_classes_as_libraries_keep_them(classes):
    assert as_classes(classes) == ["b", "a"]
