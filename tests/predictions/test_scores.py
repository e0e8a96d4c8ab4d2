"""Scores in every shape. Most tests stop at what was read, since measuring it is tested elsewhere."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit, softmax
from sklearn.metrics import roc_auc_score

from fairdisco_hub import FairDiscoError, audit
from fairdisco_hub.predictions.columns import TableOptions
from fairdisco_hub.predictions.from_arrays import from_arrays
from tests.support.predictions import values
from tests.support.reading import BINARY, SCORE, TRUTH, as_frame, notes, read

BARE = BINARY.drop(columns="y_pred")


def shapes(truth, chances, groups, classes):
    """By name, one set of predictions as (a table or arrays, what the caller must say)."""
    names, codes = np.array(classes), chances.argmax(axis=1)
    logits, one_hot, ids = np.log(chances) + 3, np.eye(len(classes), dtype=int)[truth], range(len(truth))
    named = pd.DataFrame({"label": names[truth], "skin_type": groups})
    numbered, listed = named.assign(label=truth), {"classes": classes}

    def headed(pattern, numbers, heads=classes):
        return {pattern.format(head): column for head, column in zip(heads, numbers.T, strict=True)}

    usual = named.assign(**headed("prob_{}", chances))
    arrays = {"labels": names[truth], "groups": groups}
    found = {
        "prob_": (usual, {}),
        "with decisions": (usual.assign(y_pred=names[codes]), {}),
        "backward": (usual.iloc[:, ::-1], {}),
        "P()": (named.assign(**headed("P({})", chances)), {}),
        "_score": (named.assign(**headed("{} Score", chances)), {}),
        "bare": (named.assign(**headed("{}", chances)), {}),
        "per cent": (named.assign(**headed("score_{}", chances * 100)), {}),
        "logit_": (named.assign(**headed("logit_{}", logits)), {}),
        "log_prob_": (named.assign(**headed("log_prob_{}", np.log(chances))), {}),
        "numbered": (numbered.assign(**headed("prob_class_{}", chances, range(len(classes)))), listed),
        "named columns": (
            named.assign(**headed("x{}", chances, "abc"[: len(classes)])),
            {"scores": ["xa", "xb", "xc"][: len(classes)]},
        ),
        "JSON lists": (named.assign(probs=[json.dumps(row) for row in chances.tolist()]), {}),
        "printed arrays": (
            numbered.assign(logits=[f"[{' '.join(map(str, row))}]" for row in logits]),
            listed,
        ),
        "arrays in cells": (named.assign(y_pred=list(chances)), {}),
        "one-hot cells": (usual.assign(label=[str(row) for row in one_hot.tolist()]), {}),
        "one-hot columns": (usual.drop(columns="label").assign(**headed("true_{}", one_hot)), {}),
        "bare one-hot columns": (usual.drop(columns="label").assign(**headed("{}", one_hot * 1.0)), {}),
        "training rows": (pd.concat([usual.assign(Subset="Test"), usual.assign(Subset="TRAIN")]), {}),
        "copies": (pd.concat([usual.assign(img_id=ids, run=run) for run in "ab"]), {}),
        "unlabelled": (pd.concat([usual, usual[:2].assign(label="Unknown")]), {}),
        "matrix": (arrays | {"probabilities": chances}, {}),
        "logits=": (arrays | {"logits": logits}, {}),
        "frame": (arrays | {"probabilities": pd.DataFrame(chances, columns=classes).iloc[:, ::-1]}, listed),
        "dict of classes": (arrays | {"probabilities": headed("{}", chances)}, {}),
        "one-hot array": (arrays | {"labels": one_hot, "probabilities": chances}, listed),
        "(n, 1) labels": (arrays | {"labels": truth[:, None], "probabilities": chances}, listed),
        "dicts": (
            {
                "labels": dict(enumerate(names[truth])),
                "groups": dict(reversed(list(enumerate(groups)))),
                "probabilities": dict(reversed(list(enumerate(chances)))),
            },
            {},
        ),
    }
    if len(classes) == 2:
        first, second = chances.T
        found |= {
            "score": (named.assign(score=second), {}),
            "one class": (named.assign(**{f"prob_{classes[0]}": first}), {}),
            "positive": (named.assign(risk=first), {"scores": ["risk"], "positive": classes[0]}),
            "one logit": (named.assign(logit=logit(second)), {}),
            "confidence": (named.assign(y_pred=names[codes], confidence=chances.max(axis=1)), {}),
            "(n, 1)": (arrays | {"probabilities": second[:, None]}, {}),
            "positive=": (arrays | {"probabilities": first}, {"positive": classes[0]}),
        }
    return found


def drawn(seed, count):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(40) % count)
    chances = softmax(rng.standard_normal((40, count)) + np.eye(count)[truth], axis=1)
    return truth, chances, rng.choice([1, 3, 6], 40), ["benign", "malignant", "other"][:count]


@pytest.mark.parametrize("count", [2, 3])
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6))
def test_every_shape_is_read_as_the_same_rows(count, seed):
    truth, chances, groups, classes = made = drawn(seed, count)
    for shape, (source, said) in shapes(*made).items():
        coded = (
            from_arrays(source, TableOptions(**said)) if isinstance(source, dict) else read(source, **said)
        )
        assert coded.classes == classes, shape
        assert coded.label.tolist() == truth.tolist(), shape
        assert coded.prediction.tolist() == chances.argmax(axis=1).tolist(), shape
        assert [coded.groups[code] for code in coded.group] == list(map(str, groups)), shape
        assert coded.probabilities == pytest.approx(chances), shape
        assert coded.confidence == pytest.approx(chances.max(axis=1)), shape


@pytest.mark.slow
def test_every_shape_gives_one_audit_from_a_file(tmp_path):
    truth, chances, _, _ = made = drawn(0, 2)
    audits = {}
    for shape, (source, said) in shapes(*made).items():
        said = {"score_column" if name == "scores" else name: value for name, value in said.items()}
        if said.get("positive"):
            continue  # The figures of another class.
        if isinstance(source, dict):
            audits[shape] = values(audit(**source, **said))
        else:
            path = tmp_path / ("t.parquet" if shape == "arrays in cells" else "t.csv")
            getattr(source, f"to_{path.suffix[1:]}")(path)
            audits[shape] = values(audit(path, **said))
    assert audits["prob_"]["auc"] == pytest.approx(roc_auc_score(truth, chances[:, 1]))
    for shape, figures in audits.items():
        assert figures == pytest.approx(audits["prob_"]), shape


def test_a_score_alone_is_decided_at_a_stated_threshold(cli, tmp_path):
    BARE.assign(risk=SCORE).to_csv(path := tmp_path / "t.csv")
    for flags, threshold in (((), 0.5), (("--threshold", "0.3"), 0.3)):
        document = json.loads(cli("audit", path, "--score-column", "risk", *flags, "--json").out)
        assert document["threshold"] == threshold
        assert document["metrics"]["accuracy"]["value"] == np.mean((threshold <= SCORE) == TRUTH)
        assert document["metrics"]["auc"]["value"] == pytest.approx(roc_auc_score(TRUTH, SCORE))
        assert ("threshold of 0.5" in " ".join(document["notes"])) == (not flags)


@pytest.mark.parametrize(
    ("header", "score"),
    [
        ("y_score", 0.6 + SCORE / 3),
        ("score", 0.6 + SCORE / 3),
        ("confidence", 0.6 + SCORE / 3),
        ("pred_proba", SCORE),
    ],
)
def test_a_score_that_sorts_the_predictions_is_one_classes(header, score):
    found = read(BINARY.assign(**{header: score}))
    assert found.probabilities[:, 1] == pytest.approx(score)
    assert "that of '1'" in notes(found)
    assert "likeliest" not in notes(found)


def test_scores_below_a_half_are_of_the_class_never_predicted():
    assert read(BINARY.assign(y_pred=0, prob=SCORE / 3)).probabilities[:, 1] == pytest.approx(SCORE / 3)


@pytest.mark.parametrize(
    "table",
    [
        BINARY.assign(score=BINARY["y_pred"]),
        BARE.assign(score=BINARY["y_pred"] * 1.0),
        BARE.assign(prob_0=1 - BINARY["y_pred"], prob_1=BINARY["y_pred"]),
    ],
)
def test_hard_decisions_are_not_probabilities(table):
    found = read(table)
    assert as_frame(found)["prediction"].tolist() == BINARY["y_pred"].astype(str).tolist()
    assert found.probabilities is None
    assert "confidence" not in as_frame(found)
    assert "decisions" in found.why_no_probabilities


def test_a_score_in_its_own_units_has_an_auc_and_no_calibration():
    metrics = audit(BARE.assign(score=SCORE * 100), threshold=30).audit.metrics
    assert metrics["accuracy"].value == np.mean((SCORE * 100 >= 30) == TRUTH)
    assert metrics["auc"].value == pytest.approx(roc_auc_score(TRUTH, SCORE))
    assert metrics["calibration_error"].value is None


def test_guesses_about_scores_are_said():
    assert "read as logits" in notes(read(BARE.assign(score=logit(SCORE))))
    assert "do not sum to 1" in notes(read(BARE.assign(prob_0=0.9, prob_1=SCORE)))
    assert "sum to 1" not in notes(read(BARE.assign(prob_0=(1 - SCORE).round(2), prob_1=SCORE.round(2))))
    words = BARE.assign(y_true=np.where(TRUTH, "mel", "nevus"), probs=[[one, 1 - one] for one in SCORE])
    assert "in the order mel, nevus" in notes(read(words))


def test_a_summary_beside_the_probabilities_is_no_class():
    assert read(BARE.assign(prob_0=1 - SCORE, prob_1=SCORE, prob_max=1.0)).classes == ["0", "1"]


def test_a_threshold_decides_anew_among_any_number_of_classes():
    table = pd.DataFrame(
        [
            ["malignant", "benign", 1, 0.5, 0.3, 0.2],
            ["other", "malignant", 1, 0.1, 0.6, 0.3],
            ["benign", "other", 6, 0.3, 0.2, 0.5],
        ],
        columns=["label", "prediction", "group", "prob_benign", "prob_malignant", "prob_other"],
    )
    assert as_frame(read(table, threshold=0.3))["prediction"].tolist() == ["malignant", "malignant", "other"]
    assert as_frame(read(table, threshold=0.7))["prediction"].tolist() == ["benign", "other", "other"]
    found = read(table, threshold=0.3, positive="Benign")
    assert as_frame(found)["prediction"].tolist() == ["benign", "malignant", "benign"]
    assert "changes 1 of 3" in notes(found)


@pytest.mark.parametrize(
    ("table", "said", "message"),
    [
        (BARE, {}, "no prediction column.*--score-column"),
        (BINARY, {"threshold": 0.3}, "threshold needs scores"),
        (BINARY.assign(y_pred=SCORE), {}, "probability.*--score-column"),
        (BARE.assign(score=SCORE, prob=SCORE), {}, "several columns that could be the score.*--score-column"),
        (BARE.assign(score=SCORE * 100), {}, "no probability.*--threshold in its units"),
        (BARE.assign(score=SCORE), {"threshold": 50}, "not between 0 and 1"),
        (BARE.assign(logit=logit(SCORE)), {"threshold": 0}, "logit of 0 is a probability of 0.5"),
        (BARE.assign(score=TRUTH), {"threshold": 0.2}, "decisions of 0 and 1"),
        (
            BARE.assign(score=SCORE, y_true=np.where(TRUTH, "malignant", "non-malignant")),
            {},
            "unclear.*--positive",
        ),
        (BARE.assign(score=SCORE, y_true=np.arange(len(BARE)) % 3), {}, "between two classes"),
        (
            BARE.assign(probs="[0.1, 0.2, 0.7]", y_true=np.where(TRUTH, "a", "b")),
            {},
            "3 scores a row.*--class-names",
        ),
        (
            BARE.assign(probs=["[0.1, 0.9]", *["[1]"] * (len(BARE) - 1)]),
            {},
            "row 2, column 'probs'.*not a list",
        ),
        (BARE.assign(prob_0=0.2, prob_1=0.8, y_true=np.where(TRUTH, "a", "b")), {}, "--class-names"),
        (BARE.assign(probs="[0.1, 0.9]", y_true=["n/a", *TRUTH[1:]]), {}, "row 1, column 'y_true'.*blank"),
        (BINARY.assign(y_true="[1, 1]"), {}, "not one 1 among 0s"),
    ],
)
def test_doubtful_scores_are_refused(table, said, message):
    with pytest.raises(FairDiscoError, match=message):
        read(table, **said)
