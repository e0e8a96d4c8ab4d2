import html
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fairdisco_hub
from fairdisco_hub import FairDisCo, FairDiscoError, OnnxModel
from fairdisco_hub.app import panels, uploads
from fairdisco_hub.app.served_model import ServedModel
from fairdisco_hub.app.table_controls import name_controls
from fairdisco_hub.app.uploads import Upload
from fairdisco_hub.models.answering.predictor import LogitsAndZ
from fairdisco_hub.records.later_tests import LaterTests
from tests.app.serving import make_level, make_point, write_colour_model
from tests.support.data_fixtures import encoded


def read_text(panel):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", panel)).split())


def serve_kinds(tmp_path, melanoma):
    """Every picture has a third for each class, and this probability of melanoma."""
    model = OnnxModel(write_colour_model(tmp_path / "colours.onnx"))
    outputs = LogitsAndZ(np.zeros((1, 3)), np.zeros((1, 3)), np.log([[melanoma, 1 - melanoma]]))
    model.kinds, model._outputs = ["melanoma", "naevus"], lambda *_: outputs
    model.operating_point = make_point([make_level(0.8, 0.6, 20, 30, 0.2), make_level(0.9, 0.5, 9, 60, 0.05)])
    return ServedModel(model)


def test_a_flag_for_melanoma_comes_with_that_threshold_and_that_rules_misses(tmp_path):
    served, grey = serve_kinds(tmp_path, 0.1), Upload("a.png", encoded(Image.new("RGB", (9, 9), "grey")))
    flagged, passed = (read_text(panels.show_answer(served, grey, None, level)) for level in (None, 0.8))
    assert flagged.startswith("Flagged as possibly melanoma")
    assert "melanoma is 10%, which reaches its threshold of 5%" in flagged
    assert "malignant is 33.3%, which is below its threshold of 50%" in flagged
    assert "missed 9 of 101 malignant cases (1 of 11 melanomas), and flagged 60 of 203" in flagged
    assert (
        passed.startswith("Not flagged") and "below its threshold of 20%" in passed and "20 of 101" in passed
    )
    record = read_text(panels.show_track_record(served, 0.8))  # This model has no record of a training.
    assert "melanoma 1 of 11" in record and "(all) 20 of 101" in record and "not known" not in record


def test_a_later_test_is_shown_at_the_sensitivity_that_is_chosen(run):
    model = FairDisCo.from_pretrained(run)
    digest, record = model.weights_digest(), model.record
    model.operating_point = make_point([make_level(0.8, 0.6, 20, 30), make_level(0.9, 0.5, 9, 60)], digest)
    tested = record.model_copy(update={"audit": record.audit.model_copy(update={"threshold": 0.5})})
    levels = [make_level(0.8, 0.6, 33, 30), make_level(0.9, 0.5, 17, 60)]
    model.attachments.later_tests = LaterTests(weights_digest=digest).with_result(tested, levels)
    model.attachments.record = None  # As in a mean of several folds' heads.
    lower, usual = (
        read_text(panels.show_track_record(ServedModel(model), level)).partition("Tests of other rules")[0]
        for level in (0.8, 0.9)
    )
    assert "33 of 101" in lower and "at the threshold 0.5" not in lower
    assert "at the threshold 0.5" in usual and "33 of 101" not in usual


def test_a_model_with_no_threshold_and_no_test_says_so(tmp_path):
    served = ServedModel(OnnxModel(write_colour_model(tmp_path / "colours.onnx")))
    red = Upload("a.png", encoded(Image.new("RGB", (9, 9), "red")))
    answer = read_text(panels.show_answer(served, red, None, None))
    assert answer.startswith("Not flagged") and "most probable class: benign" in answer
    assert "cannot tell whether a picture shows skin" in answer
    record = panels.show_track_record(served, None)
    assert "misses are not known" in record and "cc0-1.0" in record


@pytest.mark.parametrize(
    ("table", "values", "remedy"),
    [
        ("a,prediction\nx,x", {}, "with the option “Label column”, or add the true classes"),
        ("label,score\ncat,0.2\ndog,0.9", {}, "Name that class with the option “Positive class”"),
        ("label,prediction,skin\nx,x,II\ny,y,V", {}, "or set the option “Group columns” to none."),
        ("label,prediction,split\nx,x,train\ny,y,train", {}, "set the option “Rows” to split=train"),
        ("label,score\n0,0.2\n1,0.9", {"threshold": "runs/a"}, "The option “Threshold” must be a number"),
        ("label,prediction\nx,x\ny,y", {"class_map": "map.yaml"}, "The option “Class map” takes"),
    ],
)
def test_a_refusal_names_controls(table, values, remedy):
    refusal = read_text(panels.show_audit(Upload("t.csv", table.encode()), values).refusal)
    assert remedy in refusal and "--" not in refusal and "/t.csv" not in refusal


def test_every_flag_that_the_reading_of_a_table_names_has_a_control():
    package = Path(fairdisco_hub.__file__).parent
    sources = "".join(
        path.read_text() for name in ("predictions", "tables") for path in package.glob(f"{name}/*.py")
    )
    # These are named only to those who compare, benchmark, predict, or give a second table.
    elsewhere = {"--where-a", "--where-b", "--keep-columns", "--truth", "--csv", "--json"}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", name_controls(sources))) <= elsewhere


def test_only_an_upload_is_taken(tmp_path):
    token, folder = "0f" * 16, tmp_path / "uploads"
    for path in (tmp_path / "other/digest" / token, folder / "digest" / token):
        path.parent.mkdir(parents=True)
        path.write_text(token + "contents")
    with pytest.raises(FairDiscoError, match="Drop the file again"):
        uploads.take(str(tmp_path / "other/digest" / token), "a.csv", str(folder))
    assert uploads.take(str(path), "../a.csv", str(folder)) == Upload("_a.csv", b"contents")
    assert not list(folder.iterdir()) and (tmp_path / "other/digest" / token).exists()
