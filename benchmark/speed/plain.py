"""The stated baseline: a loop in the usual style, in fp32, with PIL decoding and augmenting every epoch."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler
from torchvision import transforms

from fairdisco_hub import FairDisCo
from fairdisco_hub.data.dataset import Prepared
from fairdisco_hub.losses import confusion_loss, contrastive_loss

BATCH = 64
# The plain loss needs a skin type in every row, and the published figures are for this split.
ROWS: dict[str, Any] = {"keep_unknown_groups": False, "find_duplicates": False}
NORMALISE = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]


class Photographs(Dataset):
    def __init__(self, prepared: Prepared, split: str, size: int) -> None:
        rows = prepared.rows.assign(path=prepared.paths).query("split == @split")
        self.paths = list(rows["path"])
        self.labels = pd.Index(prepared.classes).get_indexer(rows["label"])
        self.groups = pd.Index(prepared.groups).get_indexer(rows["group"])
        side = size * 8 // 7
        steps = [transforms.Resize(side)]
        if split == "train":
            crop = transforms.RandomResizedCrop(side, scale=(0.8, 1.0))
            steps = [crop, transforms.RandomRotation(15), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose([*steps, transforms.CenterCrop(size), *NORMALISE])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int, int]:
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), self.labels[index], self.groups[index]


def make_loader(photographs: Photographs, steps: int, *, workers: int | None = None) -> DataLoader:
    """Draw class-balanced batches, by default with a worker for each core."""
    weights = 1 / np.bincount(photographs.labels)[photographs.labels]
    sampler = WeightedRandomSampler(weights.tolist(), steps * BATCH)
    workers = os.cpu_count() or 1 if workers is None else workers
    return DataLoader(photographs, BATCH, sampler=sampler, num_workers=workers)


def compute_loss(
    model: FairDisCo, z: torch.Tensor, labels: torch.Tensor, groups: torch.Tensor
) -> torch.Tensor:
    """Compute the paper's Equation 3."""
    return (
        functional.cross_entropy(model.get_classifier()(z), labels)
        + confusion_loss(model.heads.group(z))
        + functional.cross_entropy(model.heads.group(z.detach()), groups)
        + 0.8 * contrastive_loss(model.heads.projection(z), labels, 0.1)
    )


def take_steps(model: FairDisCo, optimiser: torch.optim.Optimizer, batches: DataLoader) -> Iterator[float]:
    """Train, yielding each step's loss."""
    model.train()
    for batch in batches:
        images, labels, groups = (part.to(model.device) for part in batch)
        z = model.forward_head(model.forward_features(images), pre_logits=True)
        loss = compute_loss(model, z, labels, groups)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()
