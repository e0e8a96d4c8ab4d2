"""After the last epoch: the test split scored once, and the run's files."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.data.overlap import find_trained_on, list_training_hashes
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.methods import describe_method
from fairdisco_hub.models import storage
from fairdisco_hub.models.network import count_inference_parameters
from fairdisco_hub.models.precision import precision_used
from fairdisco_hub.records.audit import Audit
from fairdisco_hub.records.data import TRAINED_ON
from fairdisco_hub.records.result import (
    DatasetResult,
    ModelInfo,
    Overlap,
    Record,
    TrainingInfo,
    read_library_versions,
    write_record,
)
from fairdisco_hub.scoring.results import write_test_results
from fairdisco_hub.tables.diagnoses import MELANOMA
from fairdisco_hub.training import round_trip
from fairdisco_hub.training.distributed import on_main
from fairdisco_hub.training.fitting import choose_selection_split, finalise, plot_history, write_history
from fairdisco_hub.training.loop import Trainer
from fairdisco_hub.training.run_folder import RUN_RECORD, ResumeState, RunFolder

log = logging.getLogger(__name__)


def conclude(trainer: Trainer, out: Path, state: ResumeState, command: str, **request: Any) -> Record:
    """Finish the run. `request` has the fields of its record that say how it was asked for."""
    model, prepared = trainer.model, trainer.prepared
    probe = finalise(trainer)
    test_rows = trainer.positions("test")
    # In fp32, so that the record describes what `predict` and the stock loaders give. Cached features
    # are read as they are: over five folds every row is tested, so each would be computed twice.
    test = trainer.score(test_rows, "fp32")

    def write() -> Record:
        probabilities = test.logits.double().softmax(dim=1).numpy()
        by_kind = () if test.kind_logits is None else test.kind_logits.double().softmax(dim=1).numpy().T
        melanoma = dict(zip(model.kinds, by_kind, strict=True)).get(MELANOMA)
        record = Record(
            **request,
            kind="training",
            model=_describe_model(trainer),
            data=prepared.info,
            training=_describe_training(trainer, state, command),
            overlap=_count_overlap(trainer, prepared),
            probe=probe(test, test_rows),
            audit=_write_test_split(out, prepared, probabilities, melanoma),
            versions=read_library_versions(),
        )
        trained_on = [part.info.name for part in prepared.parts]
        apart = []
        for part in prepared.parts:
            folder = out / "datasets" / part.slug
            tested = np.asarray(part.positions)[part.rows["split"] == "test"]
            rows = np.searchsorted(test_rows, tested)
            figures = _write_test_split(
                folder, part, probabilities[rows], None if melanoma is None else melanoma[rows]
            )
            own: dict[str, Any] = {"data": part.info, "audit": figures, "probe": None}
            own["overlap"] = _count_overlap(trainer, part)
            own["settings"] = record.settings | {"trained_on": trained_on}
            write_record(record.model_copy(update=own), folder / RUN_RECORD)
            apart.append(DatasetResult(data=part.info, audit=figures))
        record.datasets = apart
        storage.attach(model, record, list_training_hashes(prepared))
        model.save_pretrained(out / "model")
        try:
            round_trip.check_saved(trainer.encoder, out / "model", *trainer.sample_pictures(test_rows))
        except FairDiscoError:
            RunFolder(out).clear()  # Neither the model nor its figures may be taken for a result.
            raise
        write_history(out, state.history)
        plot_history(out, state.history, state.kept_epoch)
        write_record(record, out / RUN_RECORD)  # Last, because a run with a record counts as finished.
        return record

    return on_main(trainer.accelerator, write)


def _write_test_split(
    folder: Path, prepared: Prepared, probabilities: np.ndarray, melanoma: np.ndarray | None
) -> Audit:
    return write_test_results(
        folder / RUN_RECORD,
        folder / "predictions.csv",
        prepared,
        probabilities,
        prepared.classes,
        melanoma=melanoma,
    )


def _count_overlap(trainer: Trainer, prepared: Prepared) -> Overlap | None:
    """Only a run that an earlier release began can still have such photographs among its test rows."""
    if not (hashes := trainer.model.attachments.training_hashes):
        return None
    cells = prepared.info.left_out.get(TRAINED_ON, {})
    left_out = sum(count for groups in cells.values() for count in groups.values())
    return Overlap(images=int(find_trained_on(hashes, prepared).sum()), left_out=left_out)


def _describe_model(trainer: Trainer) -> ModelInfo:
    model = trainer.model
    return ModelInfo(
        method=model.spec.method,
        method_description=describe_method(trainer.settings.method),
        backbone=model.spec.backbone,
        pretrained_from=model.spec.pretrained_from,
        backbone_licence=model.spec.backbone_licence,
        parameters=count_inference_parameters(model),
        weights_digest=model.weights_digest(),
        needs_group=model.needs_group,
        lineage=model.spec.lineage,
    )


def _describe_training(trainer: Trainer, state: ResumeState, command: str) -> TrainingInfo:
    settings, device = trainer.settings, trainer.device
    seconds = sum(row["seconds"] for row in state.history)
    selected_on: Any = choose_selection_split(trainer.prepared) if settings.keep == "best" else None
    return TrainingInfo(
        seed=settings.seed,
        recipe=settings.recipe,
        command=command,
        selected_on=selected_on or "last epoch",
        kept_epoch=state.kept_epoch,
        augmentation=trainer.encoder.augments,
        precision=precision_used(device, trainer.backbone_precision),
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        processes=trainer.accelerator.num_processes,
        seconds=round(seconds, 2),
        images_per_second=round(settings.epochs * trainer.steps_an_epoch * settings.batch_size / seconds, 1),
    )
