"""Batches from a cache to the device: held there when they fit, else read one batch ahead."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from fairdisco_hub.background import in_batches, read_ahead
from fairdisco_hub.limits import MEBIBYTE

Reader = Callable[[np.ndarray, np.ndarray], object]
"""Fills its second argument with the rows at the positions in its first."""

_ROWS_A_READ = 256


def room_on(device: torch.device) -> int:
    """Bytes that a dataset may take. On the CPU the page cache already holds it, so only small ones stay."""
    return torch.cuda.mem_get_info(device)[0] // 3 if device.type == "cuda" else 64 * MEBIBYTE


class Feed:
    def __init__(
        self, read: Reader, rows: int, shape: Sequence[int], dtype: torch.dtype, device: torch.device
    ) -> None:
        self.read, self.shape, self.dtype, self.device = read, tuple(shape), dtype, device
        self.resident: Tensor | None = None
        if rows * math.prod(shape) * dtype.itemsize <= room_on(device):
            resident = torch.empty((rows, *shape), dtype=dtype, device=device)
            parts = in_batches(np.arange(rows), _ROWS_A_READ)
            for target, batch in zip(resident.split(_ROWS_A_READ), self.batches(parts), strict=True):
                target.copy_(batch)
            self.resident = resident

    def batches(self, positions: Sequence[np.ndarray]) -> Iterator[Tensor]:
        if not positions:
            return
        if self.resident is not None:
            # One transfer for all the indices, since each would wait for the device.
            indices = torch.from_numpy(np.concatenate(positions)).to(self.device)
            yield from (self.resident[batch] for batch in indices.split([len(part) for part in positions]))
            return
        for batch in read_ahead(self._on_host, positions):
            yield batch.to(self.device, non_blocking=batch.is_pinned())

    def _on_host(self, positions: np.ndarray) -> Tensor:
        pinned = self.device.type == "cuda"
        if pinned:
            torch.cuda.set_device(self.device.index or 0)  # A new thread would otherwise open card 0.
        batch = torch.empty((len(positions), *self.shape), dtype=self.dtype, pin_memory=pinned)
        self.read(positions, batch.numpy())
        return batch
