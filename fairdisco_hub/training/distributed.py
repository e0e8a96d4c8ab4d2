"""The processes of a run, and the little that they must tell each other."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list
from torch import Tensor, distributed

from fairdisco_hub.errors import FairDiscoError, require_extra, unknown
from fairdisco_hub.losses import scale_gradient
from fairdisco_hub.models.precision import choose_device

Result = TypeVar("Result")
TRACKERS = ("tensorboard", "wandb")


@contextmanager
def start_processes(
    logs: Path, tracker: str | None, threads: int | None, device: str | torch.device | None = None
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
    accelerator = Accelerator(
        # Without this, CPU processes would each take themselves for the only one.
        cpu=several and (asked or choose_device()).type == "cpu",
        # Accelerate fixes one precision for the life of a process; a sweep needs one for each run.
        mixed_precision="no",
        log_with=tracker,
        project_dir=str(logs),
        # The others wait while one process fills the cache.
        kwargs_handlers=[InitProcessGroupKwargs(timeout=timedelta(hours=6))],
    )
    if not accelerator.is_main_process:
        logging.getLogger("fairdisco_hub").setLevel(logging.ERROR)
    before = torch.get_num_threads()
    torch.set_num_threads(threads or (_count_own_cores() if before == 1 and _was_launched() else before))
    try:
        own = accelerator.device if several or asked is None else asked
        with torch.cuda.device(own if own.type == "cuda" else -1):
            yield accelerator, own
    finally:
        torch.set_num_threads(before)
        for started in accelerator.trackers:
            started.finish()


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
