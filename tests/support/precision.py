from contextlib import contextmanager

import torch


@contextmanager
def choosing_fp32_precision(chosen):
    """monkeypatch cannot undo these settings, which are no real attributes."""
    before = {owner: owner.fp32_precision for owner in (torch.backends, torch.backends.cudnn.conv)}
    try:
        for owner in before:
            owner.fp32_precision = chosen
        yield
    finally:
        for owner, value in before.items():
            owner.fp32_precision = value
