import threading

import numpy as np
import pytest

from fairdisco_hub.background import WriteBehind, in_batches, read_ahead


def test_the_next_batch_is_read_while_this_one_is_used():
    begun = [threading.Event() for _ in range(3)]

    def read(batch):
        begun[batch[0] // 2].set()
        return batch.tolist()

    batches = read_ahead(read, in_batches(np.arange(5), 2))
    assert next(batches) == [0, 1]
    assert begun[1].wait(30) and not begun[2].is_set()
    assert list(batches) == [[2, 3], [4]]


def test_a_write_does_not_hold_up_the_caller_and_its_failure_is_not_lost():
    go = threading.Event()

    def write():
        go.wait(30)
        raise OSError("disk full")

    with WriteBehind() as writes:
        writes.start(write)
        go.set()
        with pytest.raises(OSError, match="disk full"):
            writes.start(lambda: None)
