import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from fairdisco_hub import FairDisCo

LABELS = ["benign", "malignant", "non-neoplastic"]


def tiny(backbone="test_resnet", **options):
    """A small model whose output depends strongly on its input."""
    torch.manual_seed(0)
    model = FairDisCo(backbone, label_names=LABELS, image_size=48, **options)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model.eval()


def stock_answers(pictures, *folders):
    script = Path(__file__).with_name("stock_loaders.py")
    return json.loads(subprocess.check_output([sys.executable, script, pictures, *folders]))


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    rng = np.random.default_rng(0)
    for index, size in enumerate([(97, 61), (60, 83), (54, 54), (30, 200)]):
        coarse = Image.fromarray(rng.integers(0, 256, (9, 9, 3), dtype=np.uint8))
        coarse.resize(size).save(folder / f"{index}.png")
    return folder
