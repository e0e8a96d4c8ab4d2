"""The processes of a run, and the little that they must tell each other."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedType, InitProcessGroupKwargs
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import broadcast_object_list, parse_flag_from_env
from torch import Tensor, distributed

from fairdisco_hub.errors import FairDiscoError, require_extra, unknown
from fairdisco_hub.losses import scale_gradient
from fairdisco_hub.models.precision import choose_device
from fairdisco_hub.training.launcher import Launch, refuse_setting

Result = TypeVar("Result")
TRACKERS = ("tensorboard", "wandb")


@contextmanager
def start_processes(
    launch: Launch,
    logs: Path,
    tracker: str | None,
    threads: int | None,
    device: str | torch.device | None = None,
) -> Iterator[tuple[Accelerator, torch.device]]:
    """Yield the accelerator, and this process's device: the one asked for, or else accelerate's choice."""
    if tracker and tracker not in TRACKERS:
        raise unknown("tracker", tracker, TRACKERS)
    if tracker:
        require_extra(tracker, tracker)
    several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    asked = None if device in (None, "auto") else choose_device(device)
    if several and asked and (asked.index is not None or asked.type == "mps"):
        raise FairDiscoError(f"Several processes cannot share {asked}. Give --device cuda or cpu, or none.")
    if asked and asked.type != "cpu" and parse_flag_from_env("ACCELERATE_USE_CPU"):
        raise FairDiscoError(f"--device {asked} contradicts accelerate's --cpu. Give one of them.")
    with _set_aside_state():
        accelerator = Accelerator(
            # Without this, CPU processes would each take themselves for the only one.
            cpu=several and (asked or choose_device()).type == "cpu",
            # The trainer casts and compiles the backbone alone, and leaves the losses as they are.
            mixed_precision="no",
            dynamo_backend="no",
            log_with=tracker,
            project_dir=str(logs),
            # The others wait while one process fills the cache.
            kwargs_handlers=[InitProcessGroupKwargs(timeout=timedelta(hours=6))],
        )
        _check_processes(accelerator, launch)
        if not accelerator.is_main_process:
            logging.getLogger("fairdisco_hub").setLevel(logging.ERROR)
        before = torch.get_num_threads()
        by_default = _count_own_cores() if before == 1 and _was_launched() else before
        torch.set_num_threads(threads or launch.threads or by_default)
        try:
            own = accelerator.device if several or asked is None else asked
            with torch.cuda.device(own if own.type == "cuda" else -1):
                yield accelerator, own
        finally:
            torch.set_num_threads(before)
            for started in accelerator.trackers:
                started.finish()


@contextmanager
def _set_aside_state() -> Iterator[None]:
    """Keep a caller's own `Accelerator`, made before or after, apart from ours.

    All of a process's accelerators share these dictionaries, and the first fixes their precision and device.
    """
    shared = [kind._shared_state for kind in (PartialState, AcceleratorState, GradientState)]
    theirs = [dict(state) for state in shared]
    for state in shared:
        state.clear()
    try:
        yield
    finally:
        for state, kept in zip(shared, theirs, strict=True):
            state.clear()
            state.update(kept)


def _check_processes(accelerator: Accelerator, launch: Launch) -> None:
    if accelerator.distributed_type == DistributedType.XLA:
        raise refuse_setting("tpu")
    if launch.processes not in (None, accelerator.num_processes):
        raise FairDiscoError(
            f"accelerate's --num_processes is {launch.processes}, and it started "
            f"{accelerator.num_processes}. For several, launch with --multi_gpu, on CPUs too, and a number "
            f"that the machines can share evenly. Or give --num_processes {accelerator.num_processes}."
        )


def leave_processes() -> bool:
    """Leave the group of processes, if there is one, and tell whether this was its main one."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return True
    is_main = distributed.get_rank() == 0
    distributed.destroy_process_group()
    return is_main


def _was_launched() -> bool:
    """Launchers leave a process one thread, which would idle the other cores."""
    return "ACCELERATE_MIXED_PRECISION" in os.environ or "LOCAL_WORLD_SIZE" in os.environ


def _count_own_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


def on_main(accelerator: Accelerator, action: Callable[[], Result]) -> Result:
    """Run `action` in the main process alone. All get its result, or all stop with its error."""
    if accelerator.num_processes == 1:
        return action()
    outcome: list[Any] = [None, None]
    if accelerator.is_main_process:
        try:
            outcome[0] = action()
        except (FairDiscoError, OSError) as error:
            outcome[1] = error
    result, failure = broadcast_object_list(outcome)
    if failure:
        raise failure
    return result


def gather_with_gradient(own: Tensor, process_count: int) -> Tensor:
    """Gather every process's rows in rank order. Accelerate's own gather would detach them."""
    if process_count == 1:
        return own
    rows = own.detach().contiguous()
    parts = [torch.empty_like(rows) for _ in range(process_count)]
    distributed.all_gather(parts, rows)
    # Every process computes the same loss on the whole batch, so their gradients here are equal, and
    # their sum is ours times their number. DDP's mean over processes then gives the true gradient.
    parts[distributed.get_rank()] = scale_gradient(own, process_count)
    return torch.cat(parts)
