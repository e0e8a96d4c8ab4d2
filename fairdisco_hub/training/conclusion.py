"""After the last epoch: the method's last step, the test split scored once, and the run's files."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import nn
from torch.nn import functional

from fairdisco_hub.auditing.predictions import write_predictions
from fairdisco_hub.auditing.probe import probe
from fairdisco_hub.auditing.single import audit_scored
from fairdisco_hub.data.hashes import training_hashes
from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.methods.base import Batch
from fairdisco_hub.models import storage
from fairdisco_hub.models.network import inference_parameters
from fairdisco_hub.records.outcomes import write_outcomes
from fairdisco_hub.records.result import ModelInfo, Record, TrainingInfo, library_versions, write_record
from fairdisco_hub.training import history
from fairdisco_hub.training.folder import RECORD, ResumeState
from fairdisco_hub.training.loop import Trainer
from fairdisco_hub.training.processes import on_main

# The probe and a method's last step see at most this many training rows, which keeps memory flat.
MOST_FEATURE_ROWS = 20_000


def selection_split(prepared: Prepared) -> str | None:
    """The split that is scored after each epoch, if there is one."""
    if prepared.info.protocol.startswith("paper-"):
        return "test"
    return "validation" if (prepared.rows["split"] == "validation").any() else None


def round_to_half(model: nn.Module) -> None:
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(tensor.half())


def _calibrate(classifier: nn.Linear, held_out: Batch) -> None:
    """Temperature scaling, folded into the classifier so that every loader gives the same answer."""

    def loss(log_scale: float) -> float:
        return float(functional.cross_entropy(held_out.logits * float(np.exp(log_scale)), held_out.labels))

    scale = float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))
    for tensor in classifier.state_dict().values():
        tensor.mul_(scale)


def conclude(
    trainer: Trainer, out: Path, checkpoint: ResumeState, name: str, command: str, resumed_from: int | None
) -> Record:
    model, settings, prepared = trainer.model, trainer.settings, trainer.prepared
    sample = np.random.default_rng(settings.seed).permutation(trainer.train_rows)[:MOST_FEATURE_ROWS]
    train = trainer.score(np.sort(sample), trainer.precision)
    as_classified = trainer.method.finish(model.get_classifier(), train)
    validation, test_rows = trainer.positions("validation"), trainer.positions("test")
    if settings.calibrate and len(validation):
        _calibrate(model.get_classifier(), trainer.score(validation, trainer.precision))
    if settings.half_weights:
        round_to_half(model)
    # In fp32, so that the record describes what `predict` and the stock loaders give.
    test = trainer.score(test_rows, "fp32")

    def write() -> Record:
        rows = prepared.rows.iloc[test_rows]
        probabilities = test.logits.double().softmax(dim=1).numpy()
        figures, predictions = audit_scored(rows, probabilities, prepared.classes)
        groups = trainer.dataset_groups
        record = Record(
            resumed_from_epoch=resumed_from,
            kind="training",
            name=name,
            model=_model_info(trainer),
            data=prepared.info,
            training=_training_info(trainer, checkpoint, command),
            settings=settings.published(),
            probe=probe(
                *(as_classified(train.z).numpy(), train.labels.numpy(), groups[np.sort(sample)]),
                *(as_classified(test.z).numpy(), test.labels.numpy(), groups[test_rows]),
                seed=settings.seed,
            ),
            audit=figures,
            versions=library_versions(),
        )
        storage.attach(model, record, training_hashes(prepared))
        model.save_pretrained(out / "model")
        write_predictions(out / "predictions.csv", rows, probabilities, prepared.classes)
        write_outcomes(out / RECORD, rows, predictions, prepared.classes, prepared.groups)
        history.write_history(out, checkpoint.history)
        history.plot_history(out, checkpoint.history, checkpoint.kept_epoch)
        write_record(record, out / RECORD)  # Last, because a run with a record counts as finished.
        return record

    return on_main(trainer.accelerator, write)


def _model_info(trainer: Trainer) -> ModelInfo:
    model = trainer.model
    return ModelInfo(
        method=model.spec.method,
        backbone=model.spec.backbone,
        pretrained_from=model.spec.pretrained_from,
        backbone_licence=model.spec.backbone_licence,
        parameters=inference_parameters(model),
        weights_digest=model.weights_digest(),
        needs_group=model.needs_group,
    )


def _training_info(trainer: Trainer, checkpoint: ResumeState, command: str) -> TrainingInfo:
    settings, device = trainer.settings, trainer.device
    seconds = sum(row["seconds"] for row in checkpoint.history)
    selected_on: Any = selection_split(trainer.prepared) if settings.keep == "best" else None
    return TrainingInfo(
        seed=settings.seed,
        recipe=settings.recipe,
        command=command,
        selected_on=selected_on or "last epoch",
        kept_epoch=checkpoint.kept_epoch,
        augmentation=trainer.encoder.augments,
        precision=trainer.precision,
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        processes=trainer.accelerator.num_processes,
        seconds=round(seconds, 2),
        images_per_second=round(settings.epochs * trainer.steps_an_epoch * settings.batch_size / seconds, 1),
    )
