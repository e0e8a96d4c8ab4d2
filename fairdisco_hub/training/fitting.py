"""The epochs of a run, their history, the choice of the one to keep, and what is done to it afterwards."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn import functional

from fairdisco_hub.auditing.probe import probe
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.files import write_file
from fairdisco_hub.methods.base import Batch
from fairdisco_hub.metrics.counts import decide, tally
from fairdisco_hub.metrics.novelty import FEWEST_HELD_OUT, find_limit_for_parts, fit_cloud
from fairdisco_hub.metrics.registry import list_statistics
from fairdisco_hub.metrics.statistics import why_undefined
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.heads import KindsHead, sum_kinds
from fairdisco_hub.progress import progress
from fairdisco_hub.records.model import Familiarity
from fairdisco_hub.records.result import Probe
from fairdisco_hub.reports.pages import fraction
from fairdisco_hub.reports.runs import WATCHED_METRICS, draw_history
from fairdisco_hub.tables.groups import Banding
from fairdisco_hub.training.building import round_to_half
from fairdisco_hub.training.loop import Trainer, copy_tensors
from fairdisco_hub.training.run_folder import ResumeState

log = logging.getLogger(__name__)


Epoch = dict[str, Any]


def measure_held_out(split: str, scored: Batch, groups: np.ndarray, classes: list[str]) -> Epoch:
    """`groups` are the rows' positions among the dataset's groups, of which the model may know only some."""
    predictions = decide(scored.logits.numpy())
    counts = tally(scored.labels.numpy(), predictions, groups, (int(groups.max(initial=0)) + 1, len(classes)))
    row: Epoch = {f"{split}_loss": functional.cross_entropy(scored.logits, scored.labels).item()}
    for name in WATCHED_METRICS:
        metric = list_statistics()[name]
        row[f"{split}_{name}"] = None if why_undefined(metric, counts, classes) else float(metric(counts))
    return row


def describe_epoch(row: Epoch, epochs: int) -> str:
    terms = ", ".join(f"{name[5:]} {value:.3f}" for name, value in row.items() if name.startswith("loss_"))
    parts = [f"Epoch {row['epoch']}/{epochs}: loss {row['loss']:.3f} ({terms})"]
    for split in ("validation", "test"):
        if f"{split}_eom" in row:
            accuracy, balanced, eom = (
                fraction(row[f"{split}_{name}"]) for name in ("accuracy", "balanced_accuracy", "eom")
            )
            parts.append(f"{split} accuracy {accuracy}, balanced {balanced}, EOM {eom}")
    return "; ".join([*parts, f"{row['images_per_second']:,.0f} images/s"])


def write_history(out: Path, history: list[Epoch]) -> None:
    write_file(out / "history.csv", pd.DataFrame(history).to_csv(index=False))


def plot_history(out: Path, history: list[Epoch], kept_epoch: int) -> None:
    write_file(out / "history.png", draw_history(pd.DataFrame(history).set_index("epoch"), kept_epoch)[1])


_WANTED_HELD_OUT = 100


def fit_familiarity(
    model: FairDisCo,
    train: np.ndarray,
    groups: np.ndarray,
    held_out: np.ndarray,
    held_out_bands: Sequence[object] | np.ndarray,
    held_out_datasets: Sequence[object] | np.ndarray,
) -> None:
    """Give a model whose weights are final its check for unfamiliar pictures, tried on some with no skin.

    The limit holds in each dataset and in each of its bands, or else the most varied would get nearly all
    the refusals.

    Args:
        train: z of the training rows, whose `groups` all weigh the same.
        held_out: z of other rows, which set the limit.
        held_out_bands: Each one's band of skin types; None where it is unknown.
    """
    # A small validation split is topped up with training rows, which the fit then does not see.
    lacking = min(max(_WANTED_HELD_OUT - len(held_out), 0), len(train) // 2)
    lent, kept = np.split(np.random.default_rng(0).permutation(len(train)), [lacking])
    if len(held_out) + lacking < FEWEST_HELD_OUT:
        log.info("There are too few photographs to fit the check for unfamiliar pictures.")
        model.familiarity = None
        return
    cloud = fit_cloud(train[kept], groups[kept])
    distances = cloud.distances(np.concatenate([held_out, train[lent]]))
    rows = pd.DataFrame({"dataset": list(held_out_datasets), "band": list(held_out_bands)})
    parts = [
        *rows.groupby("dataset").indices.values(),
        *rows.dropna().groupby(["dataset", "band"]).groups.values(),
    ]
    model.familiarity = Familiarity(
        weights_digest=model.weights_digest(),
        limit=find_limit_for_parts(distances, map(np.asarray, parts)),
        held_out=len(distances),
        centre=cloud.centre.tolist(),
        axes=cloud.axes.round(6).tolist(),
        variances=cloud.variances.tolist(),
    )
    if not model._probe_familiarity():
        log.info("Its check passes pictures that show no skin, so the model will say that it cannot tell.")


def _name_bands_and_datasets(prepared: Prepared) -> tuple[np.ndarray, np.ndarray]:
    bands, datasets = np.full((2, len(prepared.rows)), None, object)
    for number, part in enumerate(prepared.parts or [prepared]):
        rows = part.positions if prepared.parts else slice(None)
        banding = Banding(part.info.scale, part.info.attribute, {})
        bands[rows] = part.rows["group"].map(banding.band_of, na_action="ignore")
        datasets[rows] = number
    return bands, datasets


def choose_selection_split(prepared: Prepared) -> str | None:
    """Name the split that is scored after each epoch, if there is one."""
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
    if trainer.steps_an_update > 1:
        log.info(
            "Each update averages %d batches. The losses, the contrastive one too, see %d images at a time.",
            *(trainer.steps_an_update, settings.batch_size),
        )
    if first:
        log.info("Resuming after epoch %d.", first)
        trainer.restore(state.tensors)
    accelerator.init_trackers("fairdisco", {name: str(value) for name, value in settings.published().items()})
    split = choose_selection_split(trainer.prepared)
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
                    row |= measure_held_out(split, scored, groups, trainer.prepared.classes)
                chooses = split and settings.keep == "best" and state.history
                if not chooses or row[criterion] > state.history[state.kept_epoch - 1][criterion]:
                    state.kept_epoch, state.tensors["kept"] = epoch + 1, copy_tensors(trainer.weights)
            state.history.append(row)
            state.tensors |= trainer.state()
            after_epoch()
            accelerator.log({key: value for key, value in row.items() if value is not None}, step=epoch + 1)
            left = (time.monotonic() - started) / (epoch + 1 - first) * (settings.epochs - epoch - 1)
            log.info("%s; %s left", describe_epoch(row, settings.epochs), timedelta(seconds=round(left)))
    trainer.use_weights(state.tensors["kept"])


def finalise(trainer: Trainer) -> Callable[[Batch, np.ndarray], Probe]:
    """Do the method's last step, calibration, rounding, and the check for unfamiliar pictures.

    Returns the probe of scored rows at positions.
    """
    model, settings = trainer.model, trainer.settings
    sample = trainer.sample_train_rows()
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
    if model.spec.standardise:
        z = trainer.read_standardised(sample).numpy()
        validation_z = trainer.read_standardised(validation).numpy() if len(validation) else z[:0]
    bands, datasets = _name_bands_and_datasets(trainer.prepared)
    fit_familiarity(
        model, z, trainer.data_groups[sample], validation_z, bands[validation], datasets[validation]
    )

    def side(scored: Batch, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z: Tensor = as_classified(scored.z)
        return z.detach().numpy(), scored.labels.numpy(), trainer.data_groups[positions]

    return lambda scored, positions: probe(*side(train, sample), *side(scored, positions), seed=settings.seed)


def _calibrate(classifier: nn.Linear, held_out: Batch) -> None:
    """Temperature scaling, folded into the classifier so that every loader gives the same answer."""

    def loss(log_scale: float) -> float:
        scale = float(np.exp(log_scale))
        if isinstance(classifier, KindsHead) and held_out.kind_logits is not None:
            logits = sum_kinds(held_out.kind_logits * scale, classifier.membership.cpu())
        else:
            logits = held_out.logits * scale
        return float(functional.cross_entropy(logits, held_out.labels))

    scale = float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))
    for tensor in classifier.state_dict().values():
        tensor.mul_(scale)
