"""A run from start to end: settings, data, epochs with their checkpoints, and the record."""

import logging
import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from fairdisco_hub.background import WriteBehind
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.models.backbones import describe_backbone
from fairdisco_hub.records.result import Record, read_record
from fairdisco_hub.reports.runs import RunReport, run_report
from fairdisco_hub.training import history
from fairdisco_hub.training.building import build_encoder, load_parent
from fairdisco_hub.training.command import command_line
from fairdisco_hub.training.conclusion import Provenance, conclude
from fairdisco_hub.training.fitting import fit
from fairdisco_hub.training.folder import CHECKPOINT, RECORD, ResumeState, RunFolder
from fairdisco_hub.training.loop import Trainer
from fairdisco_hub.training.processes import on_main, processes
from fairdisco_hub.training.rows import prepare_rows
from fairdisco_hub.training.settings import check_choices, chosen_settings, resolve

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
    device: str | torch.device | None = None,
    **settings: Any,
) -> RunReport:
    """Train one model, audit it on the test split, write the run to `out`, and return its record.

    Args:
        data: Whatever `load_dataset` takes, or a list of several datasets.
        config: A YAML or JSON file of settings, which override the recipe's.
        name: The entry's name on a leaderboard; the method's by default.
        resume: Go on from the last finished epoch. A finished run is left as it is.
        overwrite: Replace the run that is in `out`.
        tracker: `tensorboard` or `wandb`.
        threads: CPU threads for each process.
        device: Such as `cpu`, `cuda:1` or `mps`; the GPU by default, where there is one.
        settings: `method`, `recipe`, `init_from` and the rest of docs/training.md. They override `config`.
    """
    sources = list(data) if isinstance(data, list | tuple) else [data]
    chosen = chosen_settings(config, settings)
    check_choices(chosen)
    _check_request(sources, out, chosen, name, threads)
    parent, chosen = load_parent(chosen)
    wanted = resolve(chosen)
    if parent is None:
        describe_backbone(wanted.backbone)
    folder = RunFolder(Path(out))
    inputs = [*sources, wanted.split, config]
    check_free = partial(
        folder.check_free, resume=resume, overwrite=overwrite, inputs=inputs, parent=wanted.init_from
    )
    with processes(folder.path / "logs", tracker, threads, device) as (accelerator, own), ExitStack() as held:
        if wanted.batch_size % accelerator.num_processes:
            raise FairDiscoError(
                f"The batch size of {wanted.batch_size} is shared by all {accelerator.num_processes} "
                "processes. Make --batch-size a multiple of that."
            )
        on_main(accelerator, check_free)
        if earlier := on_main(accelerator, folder.earlier_run) if resume else None:
            chosen = earlier.settings | chosen
        with accelerator.local_main_process_first():
            prepared = prepare_rows(sources, resolve(chosen), parent, earlier)
        final = resolve(chosen, prepared.info.name)
        # A path says nothing of the weights at it.
        published = final.published() | ({"parent_weights": parent.weights_digest()[:16]} if parent else {})
        identity = published, prepared.info.digest
        if resume and (record := on_main(accelerator, lambda: _finished(folder, *identity))):
            return run_report(record, folder.path)
        trainer = Trainer(accelerator, build_encoder(final, prepared, own, parent), prepared)

        def claim() -> ResumeState:
            held.enter_context(folder.locked())
            # Again, now under the lock: another run may have begun while the data was read.
            check_free(datasets=[part.slug for part in prepared.parts])
            folder.begin(*identity, overwrite=overwrite)
            if (folder.path / RECORD).exists():
                raise FairDiscoError(f"Another run has just finished {folder.path}. Nothing is left to do.")
            folder.write_split(prepared)
            return folder.load()

        def save(epochs: ResumeState) -> None:
            folder.save(epochs)
            history.write_history(folder.path, epochs.history)

        state = on_main(accelerator, claim)
        writes = held.enter_context(WriteBehind())  # After the lock, so that its last write ends under it.
        command = command_line(final, sources, prepared.info.name)
        provenance = Provenance(name or final.method, command, published, len(state.history) or None)
        fit(
            trainer,
            state,
            lambda: on_main(accelerator, lambda: writes.start(partial(save, state.snapshot()))),
        )
        on_main(accelerator, writes.wait)
        record = conclude(trainer, folder.path, state, provenance)
        on_main(accelerator, lambda: (folder.path / CHECKPOINT).unlink())
        return run_report(record, folder.path)


def _check_request(
    sources: list[Any], out: str | Path, chosen: dict[str, Any], name: object, threads: object
) -> None:
    if not sources:
        raise FairDiscoError("There is no data to train on. Give at least one dataset.")
    if not isinstance(out, str | os.PathLike):
        raise FairDiscoError(f"out must be the path of the run's folder, and is {out!r}.")
    if not isinstance(name, str | None):
        raise FairDiscoError(f"name must be text, and is {name!r}. Write name={str(name)!r}.")
    if threads is not None and not (isinstance(threads, int) and threads >= 0):
        raise FairDiscoError(f"threads must be a whole number of at least 1, and is {threads!r}.")
    if chosen.get("protocol") == "all":
        raise FairDiscoError(
            "The train split is empty under the protocol all, which makes every row a test row. "
            "Choose another --protocol, or score a model on it with `fairdisco benchmark`."
        )


def _finished(folder: RunFolder, settings: dict[str, Any], data_digest: str) -> Record | None:
    if not folder.is_finished():
        return None
    folder.check_same(settings, data_digest)
    log.info("%s is finished already.", folder.path)
    return read_record(folder.path / RECORD)
