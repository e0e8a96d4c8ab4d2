"""The rows that a threshold may be chosen on: those that the model neither trained on nor is tested on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fairdisco_hub.data.hashes import find_trained_on
from fairdisco_hub.data.prepare import Prepared, prepare
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.records.data import DataInfo
from fairdisco_hub.records.data_options import DataOptions
from fairdisco_hub.scoring.checkpoints import Checkpoint
from fairdisco_hub.scoring.framed import data_reporting
from fairdisco_hub.scoring.provenance import own_data

_SPLITTING = ("protocol", "fold", "split")
_LOCAL_PATHS = {"images": "IMAGES", "split": "SPLIT_FILE"}
"""What a record has in place of a path."""


@dataclass(frozen=True)
class _OwnRun:
    """The data as the model's own run read and split it."""

    options: dict[str, Any]
    recorded: DataInfo
    prepared: Prepared | None
    """None unless its rows are the very ones of the record."""


def validation_data(
    checkpoint: Checkpoint, data: Any, given: dict[str, Any], in_model_classes: Callable[[Prepared], Prepared]
) -> tuple[Prepared, list[str]]:
    """The data, split as the model's run split it unless `given` says otherwise, and what to say of it."""
    own = _own_run(checkpoint, data, given, in_model_classes)
    inherited = own.options if own else {}
    if given.get("protocol", inherited.get("protocol")) != inherited.get("protocol"):
        inherited = {name: value for name, value in inherited.items() if name not in _SPLITTING}
    options = DataOptions.from_arguments(**inherited | given)
    if options.protocol == "all" or options.protocol.startswith("paper-"):
        raise FairDiscoError(
            f"The protocol {options.protocol} has no validation rows, and a threshold is never chosen on "
            "test rows. Give other --data with --protocol in-domain, or a --split file that marks them."
        )
    prepared = prepare(data, options, checkpoint.classifier.framing)
    if own and own.prepared:
        _refuse_used_rows(prepared, own.prepared, own.recorded)
        ancestors = checkpoint.lineage.stages[:-1]
        if not any(used.name == prepared.info.name for stage in ancestors for used in stage.data):
            return prepared, []
        return prepared, [
            f"An ancestor of this model was trained on {prepared.info.name} too. If it trained on these "
            "validation rows, the threshold is too high for new images."
        ]
    return prepared, _doubts(checkpoint, prepared)


def _own_run(
    checkpoint: Checkpoint, data: Any, given: dict[str, Any], in_model_classes: Callable[[Prepared], Prepared]
) -> _OwnRun | None:
    """Data is the model's own if it has the name or the test rows of the record's."""
    if checkpoint.record is None:
        return None
    settings = {name: checkpoint.record.settings.get(name) for name in DataOptions.model_fields}
    options = {name: value for name, value in settings.items() if value != _LOCAL_PATHS.get(name)}
    needs_file = settings["split"] == _LOCAL_PATHS["split"]
    overrides = {name: value for name, value in given.items() if name not in _SPLITTING}
    overrides |= {"split": given.get("split")} if needs_file else {}
    trial = None
    with suppress(FairDiscoError), data_reporting(lambda line: False):
        tried = DataOptions.from_arguments(**options | overrides)
        trial = in_model_classes(prepare(data, tried, checkpoint.classifier.framing))
    if trial is None:
        return None
    for recorded in own_data(checkpoint):
        if (trial.info.test_digest, trial.info.sizes) == (recorded.test_digest, recorded.sizes):
            return _OwnRun(options, recorded, trial)
    recorded_as = next((one for one in own_data(checkpoint) if one.name == trial.info.name), None)
    if recorded_as and needs_file and "split" not in given:
        raise FairDiscoError(
            f"The model was trained on {recorded_as.name} with a file of splits, which its record does not "
            "hold. Give that file with --split."
        )
    return _OwnRun(options, recorded_as, None) if recorded_as else None


def _refuse_used_rows(prepared: Prepared, own: Prepared, recorded: DataInfo) -> None:
    wanted = prepared.rows["id"][prepared.rows["split"] == "validation"]
    roles = own.rows["split"][own.rows["id"].isin(wanted)].value_counts()
    if "train" in roles or "test" in roles:
        fold = "" if recorded.fold is None else f", fold {recorded.fold}"
        raise FairDiscoError(
            f"Of these {len(wanted):,} validation rows, the model was trained on {roles.get('train', 0):,} "
            f"and tested on {roles.get('test', 0):,}. Leave out --protocol, --fold and --split to use its "
            f"own ({recorded.protocol}{fold}), or give other --data."
        )


def _doubts(checkpoint: Checkpoint, prepared: Prepared) -> list[str]:
    name = prepared.info.name
    if not checkpoint.hashes:
        return [
            f"The model does not list its training images, so it may have trained on these rows of {name}."
        ]
    if seen := int(find_trained_on(checkpoint.hashes, prepared, "validation").sum()):
        return [
            f"{seen:,} of the {prepared.info.sizes['validation']:,} validation rows of {name} were among the "
            "model's training or validation images. If it trained on them, the threshold is too high for "
            "new images."
        ]
    return []
