"""A run from start to end: settings, data, epochs with their checkpoints, and the record."""

import logging
import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from fairdisco_hub.background import WriteBehind
from fairdisco_hub.data.combine import leave_out, prepare_several
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.data.overlap import find_trained_on
from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.models.backbones.building import describe_backbone
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.records.data import TRAINED_ON
from fairdisco_hub.records.result import Record, read_record
from fairdisco_hub.records.settings import Settings
from fairdisco_hub.reports.runs import RunReport, attach_folder
from fairdisco_hub.training.building import build_encoder, load_parent
from fairdisco_hub.training.conclusion import conclude
from fairdisco_hub.training.distributed import on_main, start_processes
from fairdisco_hub.training.fitting import fit, write_history
from fairdisco_hub.training.launcher import Launch, read_launch
from fairdisco_hub.training.loop import Trainer
from fairdisco_hub.training.run_folder import CHECKPOINT, RUN_RECORD, EarlierRun, ResumeState, RunFolder
from fairdisco_hub.training.settings import check_choices, choose_settings, resolve, spell_command

log = logging.getLogger(__name__)


def prepare_rows(
    sources: list[Any], settings: Settings, parent: FairDisCo | None, earlier: EarlierRun | None
) -> Prepared:
    framing = Framing(settings.image_size, settings.whole_frame)
    if earlier and earlier.split is not None:
        return prepare_several(sources, settings, framing, stored_split=earlier.split)
    prepared = prepare_several(sources, settings, framing)
    if parent is None or parent.attachments.training_hashes is None:
        return prepared
    seen = find_trained_on(parent.attachments.training_hashes, prepared)
    if not seen.any():
        return prepared
    unseen = prepared.rows[(prepared.rows["split"] == "test") & ~seen]
    for part in prepared.parts or [prepared]:
        if unseen.empty or (prepared.parts and part.info.name not in set(unseen["dataset"])):
            raise FairDiscoError(
                f"{settings.init_from} was trained on every test photograph of {part.info.name}, so nothing "
                "is left to test on. Give the --fold and --split that it was trained with, or other --data."
            )
    log.warning(
        "%s was trained on %s of the %s test photographs, which are left out.",
        *(settings.init_from, f"{seen.sum():,}", f"{prepared.info.sizes['test']:,}"),
    )
    return leave_out(prepared, seen, TRAINED_ON)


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
    chosen = choose_settings(config, settings)
    check_choices(chosen)
    _check_request(sources, out, chosen, name, threads)
    own_launch = read_launch()
    parent, chosen = load_parent(chosen)
    wanted = resolve(chosen)
    if parent is None:
        describe_backbone(wanted.backbone)
    folder = RunFolder(Path(out))
    inputs = [*sources, wanted.split, config]
    check_free = partial(
        folder.check_free, resume=resume, overwrite=overwrite, inputs=inputs, parent=wanted.init_from
    )
    with (
        start_processes(own_launch, folder.path / "logs", tracker, threads, device) as (accelerator, own),
        ExitStack() as held,
    ):
        if wanted.batch_size % accelerator.num_processes:
            raise FairDiscoError(
                f"The batch size of {wanted.batch_size} is shared by all {accelerator.num_processes} "
                "processes. Make --batch-size a multiple of that."
            )
        on_main(accelerator, check_free)
        if earlier := on_main(accelerator, folder.earlier_run) if resume else None:
            chosen = earlier.settings | chosen
        launch = on_main(accelerator, lambda: own_launch)  # Machines that disagreed would wait for ever.
        chosen = _follow_launch(chosen, launch)
        with accelerator.local_main_process_first():
            prepared = prepare_rows(sources, resolve(chosen), parent, earlier)
        final = resolve(chosen, prepared.info.name)
        # A path says nothing of the weights at it.
        published = final.published() | ({"parent_weights": parent.weights_digest()[:16]} if parent else {})
        identity = published, prepared.info.digest
        if resume and (record := on_main(accelerator, lambda: _read_finished_run(folder, *identity))):
            return attach_folder(record, folder.path)
        trainer = Trainer(accelerator, build_encoder(final, prepared, own, parent), prepared, launch)

        def claim() -> ResumeState:
            held.enter_context(folder.locked())
            # Again, now under the lock: another run may have begun while the data was read.
            check_free(datasets=[part.slug for part in prepared.parts])
            folder.begin(*identity, overwrite=overwrite)
            if (folder.path / RUN_RECORD).exists():
                raise FairDiscoError(f"Another run has just finished {folder.path}. Nothing is left to do.")
            folder.write_split(prepared)
            return folder.load()

        def save(epochs: ResumeState) -> None:
            folder.save(epochs)
            write_history(folder.path, epochs.history)

        state = on_main(accelerator, claim)
        writes = held.enter_context(WriteBehind())  # After the lock, so that its last write ends under it.
        command = spell_command(final, sources, prepared.info.name)
        resumed_from = len(state.history) or None
        request = {"name": name or final.method, "settings": published, "resumed_from_epoch": resumed_from}
        fit(
            trainer,
            state,
            lambda: on_main(accelerator, lambda: writes.start(partial(save, state.snapshot()))),
        )
        on_main(accelerator, writes.wait)
        record = conclude(trainer, folder.path, state, command, **request)
        on_main(accelerator, lambda: (folder.path / CHECKPOINT).unlink())
        return attach_folder(record, folder.path)


def _follow_launch(chosen: dict[str, Any], launch: Launch) -> dict[str, Any]:
    """Add the launcher's accumulation to the settings, and say where the run's own override the launcher."""
    for name in ("precision", "gradient_accumulation_steps"):
        theirs, ours = getattr(launch, name), chosen.get(name, "auto")
        if theirs and ours not in ("auto", theirs):
            log.warning("This run's %s is %s, which overrides accelerate's %s.", name, ours, theirs)
    steps = launch.gradient_accumulation_steps
    return ({"gradient_accumulation_steps": steps} if steps else {}) | chosen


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


def _read_finished_run(folder: RunFolder, settings: dict[str, Any], data_digest: str) -> Record | None:
    if not folder.is_finished():
        return None
    folder.check_same(settings, data_digest)
    log.info("%s is finished already.", folder.path)
    return read_record(folder.path / RUN_RECORD)
