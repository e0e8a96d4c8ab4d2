"""The rows that a model may be tested on, or given a threshold on: those that it has not seen."""

from itertools import product

import numpy as np

from fairdisco_hub.data.combine import leave_out
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.data.overlap import find_trained_on, list_hashes
from fairdisco_hub.data.protocols import digest_rows
from fairdisco_hub.data.splits import NAMED_SPLITS, NEW_SPLIT
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.data import CHOSE_THRESHOLD, PATIENT_TRAINED_ON, TRAINED_ON, DataInfo
from fairdisco_hub.records.operating_point import ValidationSet
from fairdisco_hub.records.result import Overlap
from fairdisco_hub.scoring.checkpoint import Checkpoint
from fairdisco_hub.scoring.labels import Rule, match_data
from fairdisco_hub.scoring.own_split import ModelData, OwnRun
from fairdisco_hub.scoring.stored_points import read_hashes_of_point
from fairdisco_hub.tables import band_of


def leave_out_trained_tests(
    checkpoint: Checkpoint, prepared: Prepared, own: OwnRun | None
) -> tuple[Prepared, Overlap | None]:
    """Leave out the test rows that the model or an ancestor has seen. An overlap of None is unknown."""
    seen = _mark_own_split(prepared, "test", own, ["train", "validation"])
    if checkpoint.hashes:
        seen = seen | find_trained_on(checkpoint.hashes, prepared)
    elif not seen.any():
        return prepared, None
    if _is_own_fixed_test(checkpoint, prepared, own):
        return prepared, Overlap(images=int(seen.sum()))
    return _leave_out_seen(prepared, "test", seen), Overlap(images=0, left_out=int(seen.sum()))


def _is_own_fixed_test(checkpoint: Checkpoint, prepared: Prepared, own: OwnRun | None) -> bool:
    """A named or paper's split exists to compare figures on the same rows, so copies across it stay in.

    That holds only for the test rows of the model's own record, and only if no ancestor trained on them.
    """
    if not (own and own.prepared and checkpoint.record):
        return False
    fixed = own.recorded.protocol.startswith("paper-") or own.recorded.split in NAMED_SPLITS
    same_rows = set(_list_ids(prepared, "test")) == set(_list_ids(own.prepared, "test"))
    return fixed and same_rows and not _count_seen_by_ancestors(checkpoint)


def leave_out_threshold_rows(
    checkpoint: Checkpoint, rule: Rule, data: ModelData, prepared: Prepared
) -> Prepared:
    """Leave out the test rows that the rule's stored threshold, if it has one, was chosen on."""
    if rule.point is None or rule.point.folds:  # Out-of-fold rows are among those that it trained on.
        return prepared
    tested = (prepared.rows["split"] == "test").to_numpy()
    if hashes := checkpoint.net is not None and read_hashes_of_point(checkpoint.folder, rule.point):
        used = find_trained_on(hashes, prepared)
    else:
        ids = [
            name
            for chosen in rule.point.chosen_on
            if chosen.name == prepared.info.name
            for name in _find_chosen_ids(checkpoint, rule, chosen, data, prepared)
        ]
        used = tested & prepared.rows["id"].isin(ids).to_numpy()
    used = _add_their_patients(prepared, "test", used)
    if used.sum() == tested.sum():
        raise FairDiscoError(
            f"Its threshold was chosen on all {used.sum():,} of these test images. Give other --data."
        )
    return leave_out(prepared, used, CHOSE_THRESHOLD) if used.any() else prepared


def _find_chosen_ids(
    checkpoint: Checkpoint, rule: Rule, chosen: ValidationSet, data: ModelData, prepared: Prepared
) -> list[str]:
    """Find the rows of a point that came without their hashes, by splitting the data as it was then."""

    def has_the_rows(tried: Prepared) -> bool:
        try:
            rows = match_data(checkpoint, tried, rule)[0].rows.query("split == 'validation'")
        except FairDiscoError:
            return False
        groupings = (rows["group"], rows["group"].map(band_of, na_action="ignore"))
        return any(digest_rows(rows["id"], rows["label"], groups) == chosen.digest for groups in groupings)

    if has_the_rows(prepared):
        return []
    assert prepared.survey
    now = prepared.survey.options
    split = chosen.split if chosen.split in NAMED_SPLITS else now.split if chosen.split else NEW_SPLIT
    then = {"protocol": chosen.protocol, "fold": chosen.fold or 0, "split": split}
    for untyped, copies, patients in product((True, False), (True, False), (now.patient_column, "none")):
        rows = {"keep_unknown_groups": untyped, "find_duplicates": copies, "patient_column": patients}
        options = now.model_copy(update=then | rows)
        found = data.try_split(options, checkpoint.classifier.framing)
        if found and has_the_rows(found):
            return _list_ids(found, "validation")
    raise FairDiscoError(
        f"Its threshold was chosen on rows of {chosen.name} that may be among these test rows, and that "
        "cannot be found again. Give the data and --split that it was chosen with, or run "
        "`fairdisco threshold` again. If this is other data, rename it."
    )


def describe_seen(data: DataInfo, overlap: Overlap | None) -> list[str]:
    """Say which test rows were left out because the model had seen them, and which were not."""
    causes = {
        TRAINED_ON: "it or an ancestor trained on them",
        PATIENT_TRAINED_ON: "it trained on other photographs of their patients",
        CHOSE_THRESHOLD: "its threshold was chosen on them or on their patients",
    }
    sentences = []
    for reason, cause in causes.items():
        if count := data.count_left_out(reason):
            sentences.append(f"Test images left out of its figures, since {cause}: {count:,}.")
    if overlap and overlap.images:
        sentences.append(
            f"It trained on copies of {overlap.images:,} of the test images, so its figures are too good and "
            "it gets no rank. They stay in, since this is the fixed split of its own record."
        )
    return sentences


def leave_out_trained_validation(
    checkpoint: Checkpoint, prepared: Prepared, own: OwnRun | None
) -> tuple[Prepared, list[str]]:
    """Leave out the validation rows that the model trained on, and say what was done or cannot be known."""
    name, notes = prepared.info.name, []
    refuse_without_validation(prepared.info.protocol)
    if own and own.prepared:
        _refuse_used_rows(prepared, own)
        notes += _check_ancestors(checkpoint, own.recorded)
        # The model's hashes hold its validation rows too, so copies are looked for among the others.
        seen = find_trained_on(hash_split(own.prepared, "train"), prepared, "validation")
    elif checkpoint.hashes:
        seen = find_trained_on(checkpoint.hashes, prepared, "validation")
    else:
        return prepared, [
            f"The model does not list its training images, so it may have trained on these rows of {name}."
        ]
    unseen = _leave_out_seen(prepared, "validation", seen)
    if left_out := prepared.info.sizes["validation"] - unseen.info.sizes["validation"]:
        notes.append(
            f"{left_out:,} of the {prepared.info.sizes['validation']:,} validation rows of {name} are left "
            "out, since the model has seen those photographs or their patients."
        )
    return unseen, notes


def refuse_without_validation(protocol: str) -> None:
    if protocol == "all" or protocol.startswith("paper-"):
        raise FairDiscoError(
            f"The protocol {protocol} has no validation rows, and a threshold is never chosen on "
            "test rows. Give other --data with --protocol in-domain, or a --split file that marks them."
        )


def hash_split(prepared: Prepared, split: str) -> bytes:
    """List the photographs of one split as a model's training hashes do."""
    return list_hashes(prepared.rows["content"][prepared.rows["split"] == split].tolist(), prepared.cache)


def _refuse_used_rows(prepared: Prepared, own: OwnRun) -> None:
    trained, tested = (
        _mark_own_split(prepared, "validation", own, [role]).sum() for role in ("train", "test")
    )
    if trained or tested:
        fold = "" if own.recorded.fold is None else f", fold {own.recorded.fold}"
        raise FairDiscoError(
            f"Of these {prepared.info.sizes['validation']:,} validation rows, the model was trained on "
            f"{trained:,} and tested on {tested:,}. Leave out --protocol, --fold and --split to use its "
            f"own ({own.recorded.protocol}{fold}), or give other --data."
        )


def _check_ancestors(checkpoint: Checkpoint, recorded: DataInfo) -> list[str]:
    """An ancestor that saw none of the test rows had the same split. One that saw some had another."""
    name, seen = recorded.name, _count_seen_by_ancestors(checkpoint)
    ancestors = [
        stage for stage in checkpoint.lineage.stages[:-1] if any(used.name == name for used in stage.data)
    ]
    # Under another name, a few shared photographs are stray copies, and many are the same data.
    if seen > (0 if ancestors else recorded.sizes["test"] / 10):
        raise FairDiscoError(
            f"An ancestor of this model was trained on another split of {name}, with {seen:,} of this "
            "one's test rows, so it has probably trained on the validation rows too. Give other --data."
        )
    if all(stage.hashed for stage in ancestors):
        return []
    return [
        f"An ancestor of this model was trained on {name} too, and does not list its images. If it trained "
        "on these validation rows, the threshold is too high for new images."
    ]


def _count_seen_by_ancestors(checkpoint: Checkpoint) -> int:
    """Count how many of its own run's test rows an ancestor had seen."""
    overlap = checkpoint.record.overlap if checkpoint.record else None
    return overlap.images + overlap.left_out if overlap and len(checkpoint.lineage.stages) > 1 else 0


def _leave_out_seen(prepared: Prepared, split: str, seen: np.ndarray) -> Prepared:
    if not seen.any():
        return prepared
    related, size = _add_their_patients(prepared, split, seen), prepared.info.sizes[split]
    if related.sum() == size:
        others = "" if seen.sum() == size else ", and on the patients of the rest"
        raise FairDiscoError(
            f"It was trained on {seen.sum():,} of these {size:,} {split} images{others}, so none is left. "
            "Leave out --protocol, --fold and --split to use its own rows, or give other --data."
        )
    prepared = leave_out(prepared, seen, TRAINED_ON)
    return leave_out(prepared, related[~seen], PATIENT_TRAINED_ON)


def _add_their_patients(prepared: Prepared, split: str, marked: np.ndarray) -> np.ndarray:
    rows = prepared.rows
    if "patient" not in rows:
        return marked
    patients = set(rows["patient"][marked]) - {""}
    return marked | ((rows["split"] == split) & rows["patient"].isin(patients)).to_numpy()


def _mark_own_split(prepared: Prepared, split: str, own: OwnRun | None, roles: list[str]) -> np.ndarray:
    """Mark the rows of `split` that had one of these roles in the model's own run."""
    ids = [name for role in roles for name in _list_ids(own.prepared, role)] if own and own.prepared else []
    return ((prepared.rows["split"] == split) & prepared.rows["id"].isin(ids)).to_numpy()


def _list_ids(prepared: Prepared, split: str) -> list[str]:
    return prepared.rows["id"][prepared.rows["split"] == split].tolist()
