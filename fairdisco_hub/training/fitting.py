"""The epochs of a run, the choice of the one to keep, and what is done to it afterwards."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta

import numpy as np
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.auditing.probe import probe
from fairdisco_hub.data.prepare import Prepared
from fairdisco_hub.methods.base import Batch
from fairdisco_hub.progress import progress
from fairdisco_hub.records.result import Probe
from fairdisco_hub.training import history
from fairdisco_hub.training.building import round_to_half
from fairdisco_hub.training.familiar import fit_familiarity
from fairdisco_hub.training.folder import ResumeState
from fairdisco_hub.training.loop import Trainer, copied

log = logging.getLogger(__name__)

# The probe and a method's last step see at most this many training rows, which keeps memory flat.
MOST_FEATURE_ROWS = 20_000


def selection_split(prepared: Prepared) -> str | None:
    """The split that is scored after each epoch, if there is one."""
    if prepared.info.protocol.startswith("paper-"):
        return "test"
    return "validation" if (prepared.rows["split"] == "validation").any() else None


def fit(trainer: Trainer, state: ResumeState, after_epoch: Callable[[], object] = lambda: None) -> None:
    """Train the epochs that `state` lacks, and leave the model with the kept epoch's weights."""
    accelerator, settings, first = trainer.accelerator, trainer.settings, len(state.history)
    log.info(
        "Training %s on %s images: %s, %d process(es) on %s, %s.",
        *(settings.method, f"{len(trainer.train_rows):,}", settings.backbone),
        *(accelerator.num_processes, trainer.device.type, trainer.backbone_precision),
    )
    if first:
        log.info("Resuming after epoch %d.", first)
        trainer.restore(state.tensors)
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
                    scored, groups = trainer.score(held_out, trainer.precision), trainer.data_groups[held_out]
                    row |= history.held_out_figures(split, scored, groups, trainer.prepared.classes)
                chooses = split and settings.keep == "best" and state.history
                if not chooses or row[criterion] > state.history[state.kept_epoch - 1][criterion]:
                    state.kept_epoch, state.tensors["kept"] = epoch + 1, copied(trainer.weights)
            state.history.append(row)
            state.tensors |= trainer.state()
            after_epoch()
            accelerator.log({key: value for key, value in row.items() if value is not None}, step=epoch + 1)
            left = (time.monotonic() - started) / (epoch + 1 - first) * (settings.epochs - epoch - 1)
            log.info("%s; %s left", history.epoch_line(row, settings.epochs), timedelta(seconds=round(left)))
    trainer.use_weights(state.tensors["kept"])


def finalise(trainer: Trainer) -> Callable[[Batch, np.ndarray], Probe]:
    """The method's last step, calibration, rounding, and the check for unfamiliar pictures.

    Returns the probe of scored rows at positions.
    """
    model, settings = trainer.model, trainer.settings
    sample = np.sort(np.random.default_rng(settings.seed).permutation(trainer.train_rows)[:MOST_FEATURE_ROWS])
    train = trainer.score(sample, trainer.precision)
    as_classified = trainer.method.finish(model.get_classifier(), train)
    z = train.z.numpy()
    validation_z = z[:0]
    if len(validation := trainer.positions("validation")):
        held_out = trainer.score(validation, trainer.precision)
        validation_z = held_out.z.numpy()
        if settings.calibrate:
            _calibrate(model.get_classifier(), held_out)
    if settings.half_weights:
        round_to_half(model)
    datasets = [np.isin(validation, np.asarray(part.positions)) for part in trainer.prepared.parts]
    model.familiarity = fit_familiarity(
        z, trainer.data_groups[sample], validation_z, model.weights_digest(), datasets
    )

    def side(scored: Batch, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z: Tensor = as_classified(scored.z)
        return z.detach().numpy(), scored.labels.numpy(), trainer.data_groups[positions]

    return lambda scored, positions: probe(*side(train, sample), *side(scored, positions), seed=settings.seed)


def _calibrate(classifier: nn.Linear, held_out: Batch) -> None:
    """Temperature scaling, folded into the classifier so that every loader gives the same answer."""

    def loss(log_scale: float) -> float:
        return float(functional.cross_entropy(held_out.logits * float(np.exp(log_scale)), held_out.labels))

    scale = float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))
    for tensor in classifier.state_dict().values():
        tensor.mul_(scale)
