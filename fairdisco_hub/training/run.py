"""A run from start to end: settings, data, epochs with their checkpoints, and the record."""

import logging
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from fairdisco_hub.data.prepare import Prepared, prepare
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.methods.registry import method_class
from fairdisco_hub.models.backbones import describe_backbone
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.prediction import evaluating
from fairdisco_hub.progress import progress
from fairdisco_hub.records.result import Record, read_record
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.training import history
from fairdisco_hub.training.conclusion import conclude, round_to_half, selection_split
from fairdisco_hub.training.encoders import EndToEnd, encoder_for, linear_classifier
from fairdisco_hub.training.folder import CHECKPOINT, RECORD, ResumeState, RunFolder
from fairdisco_hub.training.loop import Trainer, copied
from fairdisco_hub.training.processes import on_main, processes
from fairdisco_hub.training.settings import chosen_settings, command_line, resolve

log = logging.getLogger(__name__)


def train_model(
    data: Any,
    out: str | Path,
    *,
    config: str | Path | None = None,
    name: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    tracker: str | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Record:
    """Train one model, audit it on the test split, write the run to `out`, and return its record.

    Args:
        data: Whatever `load_dataset` takes.
        config: A YAML or JSON file of settings, which override the recipe's.
        name: The entry's name on a leaderboard; the method's by default.
        resume: Go on from the last finished epoch. A finished run is left as it is.
        overwrite: Replace the run that is in `out`.
        tracker: `tensorboard` or `wandb`.
        threads: CPU threads for each process.
        settings: `method`, `recipe`, `epochs` and the rest of docs/training.md. They override `config`.
    """
    chosen = chosen_settings(config, settings)
    wanted = resolve(chosen)
    describe_backbone(wanted.backbone)
    if wanted.protocol == "all":
        raise FairDiscoError(
            "The train split is empty under the protocol all, which makes every row a test row. "
            "Choose another --protocol, or score a model on it with `fairdisco benchmark`."
        )
    folder = RunFolder(Path(out))
    with processes(folder.path / "logs", tracker, threads) as accelerator, ExitStack() as held:
        if wanted.batch_size % accelerator.num_processes:
            raise FairDiscoError(
                f"The batch size of {wanted.batch_size} is shared by all {accelerator.num_processes} "
                "processes. Make --batch-size a multiple of that."
            )
        on_main(accelerator, lambda: folder.check_free(resume=resume, overwrite=overwrite))
        with accelerator.local_main_process_first():
            prepared = prepare(data, wanted, Framing(wanted.image_size))
            final = resolve(chosen, prepared.info.name)
        identity = final.published(), prepared.info.digest
        if resume and (record := on_main(accelerator, lambda: _finished(folder, *identity))):
            return record
        encoder = build_encoder(final, prepared, accelerator.device)

        def claim() -> ResumeState:
            held.enter_context(folder.locked())
            # Again, now under the lock: another run may have begun while the data was read.
            folder.check_free(resume=resume, overwrite=overwrite)
            folder.begin(*identity, overwrite=overwrite)
            if (folder.path / RECORD).exists():
                raise FairDiscoError(f"Another run has just finished {folder.path}. Nothing is left to do.")
            folder.write_split(prepared)
            return folder.load()

        checkpoint = on_main(accelerator, claim)
        resumed_from = len(checkpoint.history) or None
        trainer = Trainer(accelerator, encoder, prepared)
        _fit(accelerator, trainer, folder, checkpoint)
        command = command_line(final, data)
        record = conclude(trainer, folder.path, checkpoint, name or final.method, command, resumed_from)
        on_main(accelerator, lambda: (folder.path / CHECKPOINT).unlink())
        return record


def _finished(folder: RunFolder, settings: dict[str, Any], data_digest: str) -> Record | None:
    if not (folder.path / RECORD).exists():
        return None
    folder.check_same(settings, data_digest)
    log.info("%s is finished already.", folder.path)
    return read_record(folder.path / RECORD)


def build_encoder(settings: Settings, prepared: Prepared, device: torch.device) -> EndToEnd:
    method = method_class(settings.method)
    trained_on = set(prepared.rows.loc[prepared.rows["split"] == "train", "group"])
    takes_group = "group_input" in method.heads
    torch.manual_seed(settings.seed)
    try:
        model = FairDisCo(
            settings.backbone,
            pretrained=settings.pretrained,
            label_names=prepared.classes,
            group_names=[group for group in prepared.groups if takes_group or group in trained_on],
            image_size=settings.image_size,
            method=settings.method,
            heads=method.heads,
            neck_width=settings.neck_width if settings.trainable_blocks == 0 else 0,
        )
        with evaluating(model):
            model.forward_features(torch.zeros(1, 3, settings.image_size, settings.image_size))
    except (RuntimeError, AssertionError) as error:
        raise FairDiscoError(
            f"{settings.backbone} does not take images of {settings.image_size} pixels ({error}). "
            "Choose another --image-size."
        ) from error
    if method.refits_classifier or settings.calibrate:
        linear_classifier(model, "Refitting or calibrating")
    if settings.half_weights:
        round_to_half(model)  # Now too, so that cached features are those of the weights that get saved.
    return encoder_for(model.to(device), settings)


def _fit(accelerator: Accelerator, trainer: Trainer, folder: RunFolder, checkpoint: ResumeState) -> None:
    """Train the epochs that are left, and leave the model with the kept epoch's weights."""
    settings, first = trainer.settings, len(checkpoint.history)
    log.info(
        "Training %s on %s images: %s, %d process(es) on %s, %s.",
        *(settings.method, f"{len(trainer.train_rows):,}", settings.backbone),
        *(accelerator.num_processes, trainer.device.type, trainer.precision),
    )
    if first:
        log.info("Resuming after epoch %d.", first)
        trainer.restore(checkpoint.tensors)
    accelerator.init_trackers("fairdisco", {name: str(value) for name, value in settings.published().items()})
    split = selection_split(trainer.prepared)
    # The authors kept the most accurate epoch; everywhere else, balanced accuracy decides.
    criterion = "test_accuracy" if split == "test" else "validation_balanced_accuracy"
    steps, started = (settings.epochs - first) * trainer.steps_an_epoch, time.monotonic()
    with progress("Training", steps, show=accelerator.is_main_process) as advance:
        for epoch in range(first, settings.epochs):
            row = {"epoch": epoch + 1} | trainer.train_epoch(epoch, advance)
            with trainer.averaged_weights():
                if split:
                    held_out = trainer.positions(split)
                    scored, groups = (
                        trainer.score(held_out, trainer.precision),
                        trainer.dataset_groups[held_out],
                    )
                    row |= history.held_out_figures(split, scored, groups, trainer.prepared.classes)
                chooses = split and settings.keep == "best" and checkpoint.history
                if not chooses or row[criterion] > checkpoint.history[checkpoint.kept_epoch - 1][criterion]:
                    checkpoint.kept_epoch, checkpoint.tensors["kept"] = epoch + 1, copied(trainer.weights)
            checkpoint.history.append(row)
            checkpoint.tensors |= trainer.state()
            on_main(accelerator, lambda: _save_epoch(folder, checkpoint))
            accelerator.log({key: value for key, value in row.items() if value is not None}, step=epoch + 1)
            left = (time.monotonic() - started) / (epoch + 1 - first) * (settings.epochs - epoch - 1)
            log.info("%s; %s left", history.epoch_line(row, settings.epochs), timedelta(seconds=round(left)))
    trainer.use_weights(checkpoint.tensors["kept"])


def _save_epoch(folder: RunFolder, checkpoint: ResumeState) -> None:
    folder.save(checkpoint)
    history.write_history(folder.path, checkpoint.history)
