import json
import subprocess
import sys
from pathlib import Path

import torch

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
