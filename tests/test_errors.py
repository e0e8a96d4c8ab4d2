"""What the command line makes of an error."""

import pytest
import torch

from fairdisco_hub.errors import FairDiscoError


def allocate():
    torch.empty(2**60, dtype=torch.uint8)


def allocate_in_python():
    bytearray(2**60)


def allocate_on_a_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


def allocate_and_blame_the_input():
    try:
        allocate()
    except RuntimeError as error:
        raise FairDiscoError("The backbone does not take such images.") from error


def fail_with(monkeypatch, cli, fault):
    monkeypatch.setattr("fairdisco_hub.training.sweeps.sweep.read_suite", lambda name: fault())
    return cli("sweep", "standard", "--dry-run")


@pytest.mark.parametrize(
    "fault", [allocate, allocate_in_python, allocate_on_a_gpu, allocate_and_blame_the_input]
)
def test_running_out_of_memory_is_a_message(monkeypatch, cli, fault):
    result = fail_with(monkeypatch, cli, fault)
    assert result.code == 2 and result.err.startswith("Error: Out of memory") and "--batch-size" in result.err


def test_a_fault_of_ours_keeps_its_traceback(monkeypatch, cli):
    with pytest.raises(RuntimeError, match="size"):
        fail_with(monkeypatch, cli, lambda: torch.ones(2) @ torch.ones(3))
