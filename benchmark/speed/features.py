"""Filling the feature cache, against the bare forward pass, on synthetic images and random weights.

python benchmark/speed/features.py [BACKBONE ...]
"""

import argparse
import shutil
import time

import numpy as np
import torch

from fairdisco_hub import FairDisCo
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.models.features import (
    cache_features,
    choose_pass_size,
    cut_before_classifier,
    name_features_folder,
)
from fairdisco_hub.models.precision import autocast, choose_device, fastest_precision, memory_format
from fairdisco_hub.records.settings import DataOptions

SIZE, ROUNDS = 224, 3


def measure_rates(backbone: str, precision: str, images: int) -> tuple[float, float]:
    """Count images a second into an empty cache, and through the network alone."""
    device = choose_device()
    layout, size = memory_format(device), choose_pass_size(device, precision)
    model = FairDisCo(backbone, image_size=SIZE).eval().requires_grad_(False)
    model.to(device).to(memory_format=layout)
    prepared = prepare(f"synthetic:n={images}", DataOptions(protocol="all"), model.framing)
    cut, batch = (
        cut_before_classifier(model),
        torch.randn(size, 3, SIZE, SIZE).to(device, memory_format=layout),
    )
    folder, passes = name_features_folder(model, cut, precision), -(-images // size)
    contents = prepared.rows["content"].tolist()

    def time_round() -> tuple[float, float]:
        started = time.perf_counter()
        cache_features(model, prepared.cache, contents, np.arange(images), cut, precision)
        cached = time.perf_counter()
        with torch.no_grad(), autocast(device, precision):
            for _ in range(passes):
                logits = model.net(batch)
        logits.cpu()
        finished = time.perf_counter()
        shutil.rmtree(folder)
        return images / (cached - started), passes * size / (finished - cached)

    ours, bare = np.max([time_round() for _ in range(ROUNDS)], axis=0)
    return ours, bare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbones", nargs="*", default=["vit_small_patch14_dinov2"])
    parser.add_argument("--images", type=int, default=192)
    arguments = parser.parse_args()
    precision = fastest_precision(choose_device())
    print(f"{'Images a second, ' + precision:<36}{'Cached':>10}{'Bare':>10}{'Ratio':>8}")
    for backbone in arguments.backbones:
        ours, bare = measure_rates(backbone, precision, arguments.images)
        print(f"{backbone:<36}{ours:>10.1f}{bare:>10.1f}{ours / bare:>8.2f}", flush=True)


if __name__ == "__main__":
    main()
