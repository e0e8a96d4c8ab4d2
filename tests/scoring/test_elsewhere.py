"""A model scored on data that is not its own."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from sklearn.metrics import recall_score, roc_auc_score

from fairdisco_hub import FairDisCo, audit, train_model
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models import precision
from fairdisco_hub.records.outcomes import read_outcomes
from fairdisco_hub.scoring.labels import match_labels
from tests.scoring.conftest import run_benchmark
from tests.support.known_datasets import count_as_published
from tests.support.makers import CLASSES, edit_json, timm_checkpoint, transformers_checkpoint

DIAGNOSES = ["BCC", "NEV", "ACK", "SEK", "MEL", "SCC"]


def predictions(scored):
    return pd.read_csv(scored.path.with_suffix(".predictions.csv"), index_col="id")


def with_table(photos, folder, name, columns):
    shutil.copytree(photos, folder, ignore=shutil.ignore_patterns("*.csv"))
    pd.DataFrame(columns).to_csv(folder / name, index=False)
    return folder


@pytest.fixture
def pad(photos, tmp_path):
    """Made-up rows under PAD-UFES-20's headers."""
    columns = {
        "patient_id": [f"PAT_{index // 2}" for index in range(60)],
        "lesion_id": range(60),
        "gender": ["FEMALE", "MALE", "MALE", "MALE"] * 15,
        "fitspatrick": [1, 2, 3, None, 2] * 12,
        "diagnostic": DIAGNOSES * 10,
        "img_id": [f"{index}.jpg" for index in range(60)],
        "biopsed": True,
    }
    return count_as_published(with_table(photos, tmp_path / "pad", "metadata.csv", columns))


@pytest.fixture
def clinic(photos, tmp_path):
    columns = {"image": [f"{index}.jpg" for index in range(60)], "label": ["bad", "fine", "worse"] * 20}
    return with_table(photos, tmp_path / "clinic", "table.csv", columns | {"skin_type": [2, 5] * 30})


def test_a_known_dataset_is_mapped_and_the_map_is_printed(frozen_run, pad, tmp_path, cli):
    flags = ["--data", pad, "--protocol", "all", "--keep-unknown-groups", "--keep-columns"]
    done = cli("benchmark", frozen_run[0], *flags, "--out", tmp_path / "out")
    said = " ".join(done.err.split())
    assert "nev, sek as benign; ack, bcc, mel, scc as malignant" in said
    assert "No test image is of the class non-neoplastic" in said

    (path,) = (tmp_path / "out").glob("*.csv")
    table = pd.read_csv(path)
    truth = ~table["diagnostic"].isin(["NEV", "SEK"])
    called = table["prediction"] == "malignant"
    figures = (recall_score(truth, called), recall_score(~truth, ~called))
    figures += (roc_auc_score(truth, table["prob_malignant"]),)
    header, _, row, *_ = (re.split(" {2,}", line) for line in done.out.splitlines())
    cells = dict(zip(header, row, strict=True))
    assert cells["Missed"] == f"{(truth & ~called).sum()} of 40"
    shown = [cells[title] for title in ("Sensitivity", "Specificity", "Malignancy AUC")]
    assert shown == [f"{one:.3f}" for one in figures]
    assert len(table) == 60 and table["group"].isna().sum() == 12
    assert sorted(one.n for one in audit(path, group_column="gender").audit.groups.values()) == [15, 45]


def test_models_with_other_classes_share_the_test_set_and_name_their_origin(frozen_run, pad, tmp_path):
    run, own = frozen_run
    finer = timm_checkpoint(tmp_path / "finer", ["melanoma", "NV", "psoriasis"])
    ours, stock = run_benchmark([run, finer], data=pad, protocol="all", out=tmp_path, name="one")
    assert ours.record.data.test_digest == stock.record.data.test_digest
    assert stock.record.audit.classes == CLASSES and stock.record.origin is None
    origin = {"name": "head", "datasets": ["own"], "protocol": "in-domain", "fold": 2, "external": True}
    assert ours.record.origin.model_dump() == origin and ours.record.settings["trained_on"] == "own"
    assert not run_benchmark(run, data=own, fold=2, out=tmp_path)[0].record.origin.external
    expected = predictions(ours)["prob_malignant"].to_numpy()
    np.testing.assert_allclose(read_outcomes(ours.path).score, expected, atol=1e-3)


def test_another_table_needs_a_class_map_and_no_map_is_silent(clinic, tmp_path, caplog):
    folder = timm_checkpoint(tmp_path / "timm")

    def scored(**maps):
        return run_benchmark(folder, data=clinic, protocol="all", out=tmp_path, **maps)[0]

    assert "--class-map" in scored().error
    partial = {"bad": "malignant", "fine": "benign"}
    assert "no label for" in (error := scored(class_map=partial).error) and "'worse'" in error
    whole = scored(class_map=partial | {"worse": "malignant"}, label_map={"mel": "malignant"})
    assert whole.record.audit.cases.positives == 40
    assert "fine as benign; bad, worse as malignant" in " ".join(whole.record.data.notes)
    assert "'mel' is not used" in whole.record.notes[-1] and "'mel' is not used" in caplog.text


def test_a_label_is_absent_only_where_it_is_known_to_be_another_class():
    two = ["benign", "malignant"]
    assert match_labels([*two, "scar"], two, {}, {}).classes == [*two, "scar"]
    assert match_labels(["melanoma", "benign", "psoriasis"], two, {}, {}).targets[2] == "non-neoplastic"
    for label_map in ({"a": "benign", "b": "malignant"}, {"a": "benign", "b": "malignant", "c": "malignnt"}):
        with pytest.raises(FairDiscoError, match="'c' match none"):
            match_labels(["a", "b", "c"], two, label_map, {})


def test_one_logit_is_a_sigmoid_and_its_class_is_never_guessed(photos, tmp_path):
    folder = timm_checkpoint(tmp_path / "timm", ["malignant"])
    net = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))

    def scored(**options):
        return run_benchmark(folder, data=photos, protocol="all", out=tmp_path, **options)[0]

    table = predictions(scored())
    with torch.no_grad():
        expected = net(torch.stack([transform(Image.open(photos / name)) for name in table.index])).sigmoid()
    np.testing.assert_allclose(table[["prob_malignant"]], expected, atol=1e-5)
    assert table["label"].value_counts().to_dict() == {"non-malignant": 40, "malignant": 20}
    edit_json(folder / "config.json", label_names=["benign", "malignant"])
    pd.testing.assert_frame_equal(predictions(scored()), table)
    edit_json(folder / "config.json", label_names=None)
    assert "--label-map 'LABEL_0=CLASS'" in scored().error
    pd.testing.assert_frame_equal(predictions(scored(label_map={"LABEL_0": "malignant"})), table)


@pytest.mark.slow
def test_one_logit_of_transformers_is_scored_as_its_pipeline_does(photos, tmp_path):
    from transformers import pipeline

    folder = transformers_checkpoint(tmp_path / "vit", ["malignant"], "vit")
    table = predictions(run_benchmark(folder, data=photos, out=tmp_path)[0])
    answers = pipeline("image-classification", model=str(folder))(
        [str(photos / name) for name in table.index]
    )
    np.testing.assert_allclose(table["prob_malignant"], [one[0]["score"] for one in answers], atol=1e-5)


def test_a_card_that_names_the_test_set_is_said(photos, tmp_path):
    folder = timm_checkpoint(tmp_path / "timm")
    (folder / "README.md").write_text("---\ndatasets:\n- someone/clinic\n---\n")
    (named,) = run_benchmark(folder, data=photos, protocol="all", out=tmp_path)
    assert "pretraining may have included clinic" in named.record.notes[-1]
    assert (
        run_benchmark(folder, data=shutil.copytree(photos, tmp_path / "other"), out=tmp_path)[0].record.notes
        == []
    )


def test_a_frozen_backbone_is_run_once_for_all_its_heads(frozen_run, photos, tmp_path, caplog):
    run = frozen_run[0]
    caplog.set_level("INFO", "fairdisco_hub")
    run_benchmark(run, data=photos, protocol="all", out=tmp_path / "first")
    caplog.clear()
    (scored,) = run_benchmark(run, data=photos, protocol="all", out=tmp_path / "second")
    assert "Scoring" in caplog.text and "Computing" not in caplog.text
    table = predictions(scored)
    expected = FairDisCo.from_pretrained(run / "model").predict([photos / name for name in table.index])
    np.testing.assert_allclose(table.filter(like="prob_"), pd.DataFrame(expected), atol=1e-5)


def test_the_command_scores_in_the_hardwares_precision_and_keeps_a_result_in_fp32(
    cli, monkeypatch, photos, tmp_path
):
    monkeypatch.setattr(precision, "_cpu_gains_from_bf16", lambda: True)
    folder = timm_checkpoint(tmp_path / "timm")

    def scored(*flags):
        where = ("--data", photos, "--out", tmp_path / "out", "--device", "cpu")
        (result,) = json.loads(cli("benchmark", folder, *where, "--json", *flags).out)
        return result["record"]["settings"]["scoring_precision"], result["reused"]

    assert scored() == ("bf16", False)
    assert scored("--precision", "fp32") == ("fp32", False)
    assert scored() == ("fp32", True)
    assert scored("--precision", "bf16") == ("bf16", True)


def test_a_users_file_is_kept_and_a_damaged_record_is_made_again(photos, tmp_path):
    folder = timm_checkpoint(tmp_path / "timm")
    (scored,) = run_benchmark(folder, data=photos, out=tmp_path)
    scored.path.write_text("{")
    assert run_benchmark(folder, data=photos, out=tmp_path)[0].record == scored.record
    scored.path.unlink()
    (table := scored.path.with_suffix(".predictions.csv")).write_text("my notes")
    with pytest.raises(FairDiscoError, match="left as it is"):
        run_benchmark(folder, data=photos, out=tmp_path)
    assert table.read_text() == "my notes"


def test_a_model_that_takes_the_skin_type_is_not_given_another_scale(clinic, tmp_path):
    model = FairDisCo("test_resnet", label_names=CLASSES, method="atrb", heads=["group_input"], image_size=32)
    model.save_pretrained(tmp_path / "atrb")
    table = pd.read_csv(clinic / "table.csv").rename(columns={"skin_type": "monk_tone"})
    table.assign(label=CLASSES * 20).to_csv(clinic / "table.csv", index=False)
    (scored,) = run_benchmark(tmp_path / "atrb", data=clinic, group_column="monk_tone", out=tmp_path)
    assert "on another scale" in scored.error


def test_overlap_counts_the_images_of_an_ancestor(frozen_run, photos, tmp_path):
    run, own = frozen_run
    train_model(photos, tmp_path / "tuned", init_from=run, method="base", epochs=1, trainable_blocks=0)
    (scored,) = run_benchmark(tmp_path / "tuned", data=own, protocol="all", out=tmp_path / "out")
    assert scored.record.overlap.left_out == (pd.read_csv(run / "split.csv")["split"] != "test").sum()
    assert scored.record.settings["trained_on"] == ["own", "clinic"] and not scored.record.origin.external


def test_an_external_result_goes_on_the_card_and_follows_the_weights(frozen_run, pad, tmp_path, cli):
    folder = shutil.copytree(frozen_run[0] / "model", tmp_path / "model")
    flags = ["--data", pad, "--protocol", "all", "--keep-unknown-groups", "--out", tmp_path / "out"]
    for _ in range(2):
        assert cli("benchmark", folder, *flags, "--add-to-card").code == 0
    table = pd.read_csv(next((tmp_path / "out").glob("*.csv")))
    lost = (table["label"] == "malignant") & (table["prediction"] != "malignant")
    untyped = table["group"].isna() & (table["label"] == "malignant")
    card = (folder / "README.md").read_text()
    assert card.count("External test on PAD-UFES-20") == 1 and f"| (all) | {lost.sum()} of 40 |" in card
    assert "says nothing about dark skin: types 5 and 6 have none" in card.partition("## Intended use")[0]
    assert f"| (unknown) | {(lost & untyped).sum()} of {untyped.sum()} |" in card

    cli("benchmark", folder, *flags, "--add-to-card", "--threshold", 0)
    card = (folder / "README.md").read_text()
    assert "| PAD-UFES-20 | PAD-UFES-20, at the threshold 0 |" in card and "| (all) | 0 of 40 |" in card
    assert card.count("## External test on PAD-UFES-20") == 2

    model = FairDisCo.from_pretrained(folder)
    model.save_pretrained(tmp_path / "copy")
    assert (tmp_path / "copy/README.md").read_text() == card
    model.get_classifier().bias.data += 1
    model.save_pretrained(folder)
    assert "PAD-UFES-20" not in (folder / "README.md").read_text()
    assert not (folder / "fairdisco/tests.json").exists()


def test_a_stock_checkpoint_has_no_card_of_ours_to_add_to(pad, tmp_path):
    stock = timm_checkpoint(tmp_path / "stock", CLASSES)
    (result,) = run_benchmark([stock], data=pad, protocol="all", out=tmp_path / "out", add_to_card=True)
    assert "needs one of our models" in result.error and not list((tmp_path / "out").iterdir())
