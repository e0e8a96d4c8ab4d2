"""Reading and writing in a second thread, so that the device never waits for the disk."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Rows = TypeVar("Rows")


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_batches(positions: np.ndarray, size: int) -> list[np.ndarray]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def read_ahead(read: Callable[[np.ndarray], Rows], batches: Sequence[np.ndarray]) -> Iterator[Rows]:
    """Yield what `read` gives for each batch, and read the next while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.map(read, batches[:1])
        for following in range(1, len(batches) + 1):
            rows = next(ahead)
            ahead = reader.map(read, batches[following : following + 1])
            yield rows


class WriteBehind(ThreadPoolExecutor):
    """One write at a time, in order. A failure is raised by the next `start` or `wait`.

    Even after Ctrl-C, leaving its `with` block finishes a write that has begun.
    """

    _pending: Future[None] | None = None

    def start(self, write: Callable[[], None]) -> None:
        self.wait()
        self._pending = self.submit(write)

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()
