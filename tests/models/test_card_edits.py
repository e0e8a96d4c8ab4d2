"""A user's edits to a card are kept, or the write is refused, whichever release wrote the card."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from fairdisco_hub import FairDisCo, FairDiscoError
from fairdisco_hub.models import storage
from fairdisco_hub.models.card_edits import Edits, add_edits, read_card, read_edits, seal_card
from fairdisco_hub.models.upload import gather_files
from fairdisco_hub.reports.card import NOTES_MARK
from fairdisco_hub.training.run_folder import RunFolder

RELEASED = Path(__file__).parents[1] / "released"
WARNINGS = [
    "**Do not use on children.**",
    "No T6 in training data.",
    "Ask Dr Okafor first.",
    "# Not reviewed",
]


@pytest.fixture(params=["c007734", "872c28b", "today"])
def folder(request, tmp_path):
    release = "872c28b" if request.param == "today" else request.param
    folder = shutil.copytree(RELEASED / release / "run", tmp_path / "run") / "model"
    if request.param == "today":
        (folder / "README.md").unlink()
        FairDisCo.from_pretrained(folder).save_pretrained(folder)
    return folder


def edit(folder, old, new):
    card = (folder / "README.md").read_text()
    assert old in card
    (folder / "README.md").write_text(card.replace(old, new, 1))


def store_threshold(folder):
    model = FairDisCo.from_pretrained(folder)
    stored = RELEASED / "872c28b/run/model/fairdisco/operating-point.json"
    point = FairDisCo.from_pretrained(stored.parents[1]).operating_point
    changes = {"weights_digest": model.weights_digest(), "threshold": 0.123}
    storage.store_operating_point(model, folder, point.model_copy(update=changes))
    return (folder / "README.md").read_text()


def add_test(folder):
    model = FairDisCo.from_pretrained(folder)
    storage.store_later_test(model, folder, model.record)
    return (folder / "README.md").read_text()


def save_new_weights(folder):
    model = FairDisCo.from_pretrained(folder)
    model.get_classifier().bias.data += 1
    model.save_pretrained(folder)
    return (folder / "README.md").read_text()


def publish(folder):
    model = FairDisCo.from_pretrained(folder)
    return gather_files(model, folder, "a/b", licence="cc-by-nc-sa-3.0", include_hashes=None)[
        "README.md"
    ].decode()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_unedited_card_has_no_edits(folder):
    assert read_edits(read_card(folder)) == Edits()
    assert read_edits(store_threshold(folder).encode()) == Edits()


@pytest.mark.parametrize("write", [store_threshold, add_test, publish])
def test_added_lines_and_metadata_are_kept_once(folder, write):
    edit(folder, "\n## Intended use", f"\n{WARNINGS[0]}\n\n## Intended use")
    edit(folder, "\n## Citation\n", f"\n## Citation\n\n{WARNINGS[1]}\n")
    edit(folder, NOTES_MARK, f"{NOTES_MARK}\n{WARNINGS[2]}")
    edit(folder, "tags:\n", f"{WARNINGS[3]}\nextra_gated_prompt: Adults only\ntags:\n- withdrawn\n")
    write(folder)
    card = write(folder)
    assert [card.count(warning) for warning in WARNINGS] == [1, 1, 1, 1]
    assert card.index(WARNINGS[0]) < card.index("## Citation") < card.index(WARNINGS[1])
    metadata = ModelCard(card).data
    assert metadata["extra_gated_prompt"] == "Adults only" and {"withdrawn", "fairdisco"} <= {*metadata.tags}


def test_a_warning_outlasts_new_weights(folder):
    edit(folder, "---\n", f"{WARNINGS[0]}\n---\n")
    card = save_new_weights(folder)
    assert card.count(WARNINGS[0]) == 1 and ModelCard(card).data.eval_results is None


@pytest.mark.parametrize("folder", ["today"], indirect=True)
@pytest.mark.parametrize(
    "change", [("## Citation", "## Citation, or not"), ("image-classification", "other")]
)
def test_a_change_to_generated_text_is_refused_before_any_write(folder, change):
    edit(folder, *change)
    before = contents(folder)
    for write in (store_threshold, add_test, save_new_weights, publish):
        with pytest.raises(FairDiscoError, match="changed or deleted"):
            write(folder)
    with pytest.raises(FairDiscoError, match="could not keep"):
        RunFolder(folder.parent).check_free(resume=False, overwrite=True)
    assert contents(folder) == before


def test_training_again_keeps_a_warning_or_is_refused(folder):
    edit(folder, "\n## Citation\n", f"\n## Citation\n\n{WARNINGS[0]}\n")
    model = FairDisCo.from_pretrained(RELEASED / "c007734/run")
    try:
        RunFolder(folder.parent).begin({}, "digest", overwrite=True)
    except FairDiscoError:
        assert (folder / "model.safetensors").exists()
    else:
        model.save_pretrained(folder)
    assert (folder / "README.md").read_text().count(WARNINGS[0]) == 1


def test_edits_move_to_a_card_of_other_wording():
    old = seal_card(f"# A\n\nOld words.\n\n## Gone\n\nMore.\n\n{NOTES_MARK}\n".encode())
    edited = old.replace(b"More.\n", b"More.\nMine.\n").replace(b"\n", b"  \r\n")
    new = add_edits(seal_card(f"# A\n\nNew words.\n\n{NOTES_MARK}\n".encode()), read_edits(edited))
    assert new.startswith(b"# A\n\nMine.\n\nNew words.\n")


def test_a_readme_of_ones_own_is_not_silently_left_out_of_an_upload(folder):
    (folder / "README.md").write_text(WARNINGS[0])
    with pytest.raises(FairDiscoError, match="is your own"):
        publish(folder)


@pytest.mark.parametrize("folder", ["today"], indirect=True)
def test_other_files_beside_the_record_are_kept_and_not_sent(folder):
    (other := folder / "fairdisco/earlier.json").write_text("[]")
    model = FairDisCo.from_pretrained(folder)
    model.save_pretrained(folder)
    sent = gather_files(model, folder, "a/b", licence="cc-by-nc-sa-3.0", include_hashes=None)
    assert other.exists() and "fairdisco/earlier.json" not in sent
