"""ONNX files and functions, through the same loop as checkpoints."""

import json
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDisCo, FairDiscoError, audit, choose_threshold, export_model
from fairdisco_hub.auditing.boards import read_boards
from fairdisco_hub.predictions.own_table import from_probabilities
from fairdisco_hub.scoring.results import score_blanks_as_wrong
from tests.scoring.conftest import run_benchmark
from tests.support.makers import CLASSES, DATA

COLUMNS = [f"prob_{name}" for name in CLASSES]
WEIGHTS = np.random.default_rng(0).normal(size=(3 * 8 * 8, 3)).astype(np.float32) / 8
NORMALISED = {"onnx_mean": 0.5, "onnx_std": "0.25,0.5,1"}
HOW_TO = (Path(__file__).parents[2] / "docs/how-to/benchmark-any-model.md").read_text()


def predictions(result):
    assert result.error is None
    return pd.read_csv(result.path.with_suffix(".predictions.csv"))


def by_redness(images):
    scores = [np.asarray(image)[..., 0].mean() / 255 for image in images]
    return [
        {"benign": 0.7 * (1 - one), "malignant": one, "non-neoplastic": 0.3 * (1 - one)} for one in scores
    ]


def write_onnx(path, shape=("n", 3, 8, 8), last="Identity", kind=TensorProto.FLOAT, width=3, **saving):
    """A linear classifier on 8 by 8 pixels."""
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["floats"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["scores"]),
        helper.make_node(last, ["scores"], ["y"]),
    ]
    ends = (
        helper.make_tensor_value_info("x", kind, shape),
        helper.make_tensor_value_info("y", 1, [shape[0], width]),
    )
    graph = helper.make_graph(
        nodes, "linear", ends[:1], ends[1:], [numpy_helper.from_array(WEIGHTS[:, :width], "w")]
    )
    path.parent.mkdir(exist_ok=True, parents=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path, **saving
    )
    return path


def by_hand(photos, names, *, side=8, scale=lambda x: (x / 255 - 0.5) / [0.25, 0.5, 1], axes=(2, 0, 1)):
    margin = slice((side - 8) // 2, (side + 8) // 2)
    pixels = [np.array(Image.open(photos / name).resize((side, side), Image.BILINEAR)) for name in names]
    return np.stack([scale(one[margin, margin]).transpose(axes).ravel() for one in pixels]) @ WEIGHTS


def test_one_model_as_a_checkpoint_an_onnx_file_and_a_function_gives_one_record(model, tmp_path):
    choose_threshold(model, DATA, 0.8, confidence=None)
    exported = export_model(model, tmp_path / "tiny.onnx").path
    score = partial(run_benchmark, data="synthetic:n=90,seed=4", protocol="all", out=tmp_path / "out")
    first, *others = results = score([model, exported, FairDisCo.from_pretrained(model).predict])
    assert [one.record.model.library for one in results] == ["fairdisco", "onnx", "function"]
    for other in others:
        assert other.record.data == first.record.data and other.record.audit.cases == first.record.audit.cases
        for name in ("positive_auc", "auc", "worst_case_auc"):
            assert other.record.audit.metrics[name].value == pytest.approx(
                first.record.audit.metrics[name].value, abs=0.01
            )
        np.testing.assert_allclose(predictions(other)[COLUMNS], predictions(first)[COLUMNS], atol=1e-4)
    ours, from_file = (one.record.audit for one in score([model, exported], threshold="stored"))
    assert (ours.threshold, ours.cases, ours.unanswered) == (
        from_file.threshold,
        from_file.cases,
        from_file.unanswered,
    )
    (at_home,) = score([exported], data=DATA)
    assert "Its metadata says that it was trained on" in " ".join(at_home.record.notes)
    assert not others[0].record.notes
    assert others[0].record.settings["trained_on"] == first.record.settings["trained_on"]


def test_a_file_scored_again_with_its_classes_mended_is_not_hidden_by_the_first_result(photos, tmp_path):
    path = write_onnx(tmp_path / "theirs.onnx")
    for classes in (CLASSES[::-1], CLASSES):
        run_benchmark(path, data=photos, out=tmp_path / "out", onnx_classes=classes, **NORMALISED)
    (board,) = read_boards(tmp_path / "out")
    assert len(board.entries) == 2


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        ({}, NORMALISED, {}),
        ({"last": "Softmax", "shape": (5, 3, 8, 8)}, NORMALISED, {}),
        ({"save_as_external_data": True, "location": "weights.data"}, NORMALISED, {}),
        ({"shape": ("n", "c", "h", "w")}, NORMALISED | {"onnx_size": 8, "onnx_resize": 12}, {"side": 12}),
        (
            {"shape": (1, 8, 8, 3)},
            {"onnx_mean": 0, "onnx_std": "1/255"},
            {"scale": np.array, "axes": (0, 1, 2)},
        ),
        ({"kind": TensorProto.UINT8}, {}, {"scale": np.array}),
    ],
)
def test_a_strangers_onnx_file_is_scored_as_the_flags_say(photos, tmp_path, file, options, expected):
    path = write_onnx(tmp_path / "theirs.onnx", **file)
    (result,) = run_benchmark(path, data=photos, out=tmp_path, onnx_classes=CLASSES[::-1], **options)
    table = predictions(result).query("id != '0.jpg'")  # The one that is not square.
    by_class = softmax(by_hand(photos, table["id"], **expected), axis=1)[:, ::-1]
    np.testing.assert_allclose(table[COLUMNS], by_class, atol=1e-3)
    assert (result.record.name, result.record.model.parameters) == ("theirs", WEIGHTS.size)


@pytest.mark.parametrize("last", ["Identity", "Sigmoid"])
def test_a_single_output_gets_one_sigmoid(photos, tmp_path, cli, last):
    path = write_onnx(tmp_path / "one.onnx", last=last, width=1)
    flags = ["--onnx-classes", "malignant", "--onnx-mean", 0.5, "--onnx-std", "0.25,0.5,1"]
    done = cli("benchmark", path, "--data", photos, "--out", tmp_path, *flags)
    assert done.code == 0 and f"read as {'logits' if last == 'Identity' else 'probabilities'}" in done.err
    table = pd.read_csv(next(tmp_path.glob("*.csv")))
    np.testing.assert_allclose(table["prob_malignant"], expit(by_hand(photos, table["id"])[:, 0]), atol=1e-4)


@pytest.mark.parametrize("written_by", ["hand", pytest.param("transformers", marks=pytest.mark.slow)])
def test_the_files_beside_it_give_its_classes_and_preprocessing(photos, tmp_path, written_by):
    path = write_onnx(tmp_path / "theirs/onnx/model.onnx", shape=("n", "c", "h", "w"))
    (tmp_path / "theirs/config.json").write_text(json.dumps({"id2label": dict(enumerate(CLASSES))}))
    stated = {"size": {"shortest_edge": 12}, "crop_size": {"height": 8, "width": 8}, "resample": 2}
    stated |= {"image_mean": [0.5] * 3, "image_std": [0.25, 0.5, 1]}
    if written_by == "hand":
        (tmp_path / "theirs/preprocessor_config.json").write_text(json.dumps(stated))
    else:
        from transformers import BitImageProcessor

        BitImageProcessor(**stated).save_pretrained(tmp_path / "theirs")
    (result,) = run_benchmark(path, data=photos, out=tmp_path)
    table = predictions(result).query("id != '0.jpg'")
    expected = softmax(by_hand(photos, table["id"], side=12), axis=1)
    np.testing.assert_allclose(table[COLUMNS], expected, atol=1e-4 if written_by == "hand" else 0.02)
    assert result.record.name == "theirs" and run_benchmark(path, data=photos, out=tmp_path)[0].reused
    assert not run_benchmark(path, data=photos, out=tmp_path, onnx_classes=CLASSES[::-1])[0].reused


def test_what_an_onnx_file_lacks_is_named(photos, tmp_path):
    def refuse(path, **options):
        return run_benchmark(path, data=photos, out=tmp_path, **options)[0].error

    free, fixed = write_onnx(tmp_path / "free.onnx", ("n", 3, "h", "w")), write_onnx(tmp_path / "fixed.onnx")
    whole = NORMALISED | {"onnx_classes": CLASSES, "onnx_size": 8}
    assert set(re.findall(r"--onnx-\w+", refuse(free))) == {"--" + one.replace("_", "-") for one in whole}
    for name in whole:
        assert re.findall(r"--onnx-\w+", refuse(free, **whole | {name: None})) == [
            "--" + name.replace("_", "-")
        ]
    for change, said in [
        ({"onnx_classes": "a,b"}, "has 3 values"),
        ({"onnx_classes": "a,a,b"}, "a name each"),
        ({"onnx_size": 9}, "takes images of 8 by 8"),
        ({"onnx_size": 10**6}, "the limit"),
        ({"onnx_resize": 4}, "at most that"),
        ({"onnx_std": 0}, "above 0"),
        ({"onnx_mean": "1,2"}, "one number or three"),
    ]:
        assert said in refuse(fixed, **whole | change)
    assert "Check --onnx-size" in refuse(free, **whole | {"onnx_size": 9})
    assert "not one batch of RGB" in refuse(write_onnx(tmp_path / "flat.onnx", ("n", 192)), **whole)
    apart = write_onnx(tmp_path / "apart.onnx", save_as_external_data=True, location="gone")
    (tmp_path / "gone").unlink()
    fixed.write_bytes(fixed.read_bytes()[:500])
    assert "in another file" in refuse(apart, **whole) and "damaged" in refuse(fixed, **whole)
    with pytest.raises(FairDiscoError, match="No model is an ONNX file"):
        refuse(by_redness, onnx_size=8)


def test_a_function_sees_each_whole_photograph_once_and_is_asked_again_next_time(photos, tmp_path):
    sizes = []

    def watching(images):
        sizes.extend(image.size for image in images)
        return ({"malignant": np.float32(one["malignant"])} for one in by_redness(images))

    for times in (1, 2):
        (result,) = run_benchmark(watching, data=photos, protocol="all", out=tmp_path)
        assert len(sizes) == 60 * times and sizes[0] == (130, 70) and len(list(tmp_path.glob("*.json"))) == 1
    table = predictions(result)
    scores = [one["malignant"] for one in by_redness([Image.open(photos / name) for name in table["id"]])]
    expected = roc_auc_score(table["label"] == "malignant", scores)
    assert result.record.audit.metrics["positive_auc"].value == pytest.approx(expected)
    assert result.record.name == "watching"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (ZeroDivisionError("oops"), "ZeroDivisionError at line"),
        ("benign", "it returned 'benign'"),
        (dict.fromkeys(CLASSES, 2.5), "no probability"),
        (dict.fromkeys(CLASSES, np.nan), "no probability"),
        (dict.fromkeys(CLASSES, "0.3"), "no probability"),
        (dict.fromkeys(CLASSES, 0.1), "add up to 0.3"),
        ({"benign": 0.5, "malignant": 0.5}, "differ from its first answer's in non-neoplastic"),
    ],
)
def test_a_functions_fault_names_the_photograph(photos, tmp_path, answer, said):
    faulty = Image.open(photos / "41.jpg").tobytes()

    def classify(images):
        at_fault = [image.tobytes() == faulty for image in images]
        if any(at_fault) and isinstance(answer, Exception):
            raise answer
        return [answer if bad else good for bad, good in zip(at_fault, by_redness(images), strict=True)]

    (result,) = run_benchmark(classify, data=photos, protocol="all", out=tmp_path)
    assert said in result.error and " 41.jpg" in result.error and not any(tmp_path.iterdir())


def test_what_is_no_list_of_answers_or_no_function_is_refused(run, photos, tmp_path):
    score = partial(run_benchmark, data=photos, out=tmp_path)
    assert "a list of 11" in score(lambda images: by_redness(images)[1:])[0].error
    assert "it returned None" in score(lambda images: None)[0].error
    assert "no answer for any of the 12" in score(lambda images: [None] * len(images))[0].error
    assert (
        "none of them alone"
        in score(lambda images: by_redness([*images, *[None] * (len(images) - 1)][::-1]))[0].error
    )
    for models, said in [
        ([lambda x: x, lambda x: x], "both called"),
        (FairDisCo.from_pretrained(run), "`predict`"),
    ]:
        with pytest.raises(FairDiscoError, match=said):
            score(models)


def test_declining_its_errors_gains_a_model_nothing_and_shows_by_band(tmp_path, cli):
    def cautious(images):
        return [None if one["malignant"] < 0.6 else one for one in by_redness(images)]

    data = {"data": "synthetic:n=150", "protocol": "all", "robustness": True, "robustness_sample": 3}
    always, seldom = run_benchmark([by_redness, cautious], out=tmp_path / "out", **data)
    table = predictions(always)
    declined, cancer = table["prob_malignant"] < 0.6, table["label"] == "malignant"
    assert 0 < declined.sum() < 150 and predictions(seldom)["no_answer"].eq(declined).all()
    found = seldom.record.audit
    assert found.n == 150 and found.unanswered.rows == found.unanswered.wrong == declined.sum()
    assert found.cases.missed == (declined & cancer).sum() == found.unanswered.positives
    for name in ("sensitivity", "specificity", "positive_auc", "worst_case_auc", "balanced_accuracy"):
        assert found.metrics[name].value <= always.record.audit.metrics[name].value
    darker = seldom.record.robustness.changes["darker"].overall
    assert darker.unanswered > seldom.record.robustness.original.overall.unanswered

    dark = table["group"] >= 5
    row = "Types 5-6 " + " ".join(
        f"{(declined & rows).sum()} of {rows.sum()}" for rows in (dark, dark & cancer)
    )
    for stored in (seldom.path.with_suffix(".predictions.csv"), seldom.path.with_suffix(".outcomes")):
        assert row in " ".join(str(audit(stored)).split())
    assert cli("leaderboard", tmp_path / "out", "--out", tmp_path / "board").code == 0
    pages = [page.read_text() for page in (tmp_path / "board").glob("*/*.html")]
    assert sum("No answer by skin type" in page for page in pages) == 1
    listed = pd.read_csv(tmp_path / "board/leaderboard.csv").set_index("name")
    assert listed["unanswered_band_5-6"].to_dict() == {"by_redness": 0, "cautious": (declined & dark).sum()}
    assert (
        f"types 5-6: {(declined & dark).sum()} of {dark.sum()}" in (tmp_path / "board/index.html").read_text()
    )


@given(st.integers(0, 2**32 - 1), st.integers(2, 4), st.sampled_from([None, 0.0, 0.3, 1.0]))
def test_no_choice_of_rows_to_decline_mends_a_prediction_or_a_pairs_order(seed, count, threshold):
    random, classes = np.random.default_rng(seed), ["a", "malignant", "b", "c"][:count]
    rows = pd.DataFrame({"label": random.choice(classes, 20), "group": "1"})
    answered = random.dirichlet(np.full(count, 0.3), 20)
    declined = np.where(random.random((20, 1)) < 0.5, np.nan, answered)
    declined = score_blanks_as_wrong(declined, rows["label"], classes, None)
    before, after = (
        from_probabilities(rows, one, classes, threshold=threshold) for one in (answered, declined)
    )
    cancer = (rows["label"] == "malignant").to_numpy()
    assert (after.correct <= before.correct).all()
    assert (((after.prediction == 1) == cancer) <= ((before.prediction == 1) == cancer)).all()
    assert (np.where(cancer, 1, -1) * (after.positive_score - before.positive_score) <= 0).all()


def follow_the_how_to(script, data, cli):
    exec(script.replace("DATA", str(data)), {"__name__": "__main__"})
    (command,) = re.findall(r"^fairdisco (leaderboard .*)$", HOW_TO, re.MULTILINE)
    assert cli(*shlex.split(command)).code == 0
    assert "zero-shot SigLIP2" in Path("board/index.html").read_text()
    return pd.read_csv("board/leaderboard.csv")


def test_a_function_reaches_a_local_board_in_the_how_tos_two_commands(photos, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = re.findall(r"```python\n(.*?)```", HOW_TO, re.DOTALL)[0]
    own_model = f"import fairdisco_hub\nfrom {__name__} import by_redness as classify\n"
    assert len(follow_the_how_to(own_model + script[script.index("(result,) =") :], photos, cli)) == 1


@pytest.mark.slow
def test_the_how_tos_siglip_tells_real_cancers_from_other_lesions(skin, shared, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, data = shared / "fitzpatrick17k", tmp_path / "photographs"
    table = pd.read_csv(source / "fitzpatrick17k.csv").query("fitzpatrick_scale > 0")
    table = table.assign(image=table["md5hash"] + ".jpg")
    table = table[table["image"].isin([path.name for path in (source / "images").iterdir()])]
    table = table.groupby("three_partition_label").sample(12, random_state=0)
    data.mkdir()
    for name in table["image"]:
        shutil.copy(source / "images" / name, data)
    columns = {"image": "image", "three_partition_label": "label", "fitzpatrick_scale": "skin_type"}
    table[list(columns)].rename(columns=columns).to_csv(data / "table.csv", index=False)
    script = re.findall(r"```python\n(.*?)```", HOW_TO, re.DOTALL)[0]
    assert len(follow_the_how_to(script, data, cli)) == 1
    assert audit("results").audit.metrics["positive_auc"].value > 0.6
