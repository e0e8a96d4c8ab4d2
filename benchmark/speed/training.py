"""Our trainer beside a plain loop and the bare model step: FairDisCo, ResNet-18, 224 pixels, batch 64.

    python benchmark/speed/training.py DATA

Weights are random, which changes no timing. On a GPU, give `synthetic:n=18300 --steps 200`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import plain
import torch
from plain import BATCH

from fairdisco_hub import FairDisCo
from fairdisco_hub.background import in_batches
from fairdisco_hub.data.dataset import Prepared, prepare
from fairdisco_hub.images.framing import Framing
from fairdisco_hub.models.precision import autocast, choose_device, fastest_precision
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.training.feed import Feed

SIZE = 224
DEVICE = choose_device()
PAPER_IMAGES = 20 * 12_809


def measure_rate(batches: Iterable[object]) -> float:
    """Count images a second, after one batch to warm up."""
    synchronise = torch.cuda.synchronize if DEVICE.type == "cuda" else lambda: None
    iterator = iter(batches)
    next(iterator)
    synchronise()
    started = time.perf_counter()
    count = sum(1 for _ in iterator)
    synchronise()
    return count * BATCH / (time.perf_counter() - started)


def build_model() -> FairDisCo:
    return FairDisCo("resnet18").to(DEVICE)


def time_plain_loop(prepared: Prepared, steps: int) -> float:
    model, batches = build_model(), plain.make_loader(plain.Photographs(prepared, "train", SIZE), steps + 1)
    return measure_rate(plain.take_steps(model, torch.optim.Adam(model.parameters(), 1e-4), batches))


def take_bare_steps(precision: str, steps: int, *, train: bool) -> Iterator[None]:
    torch.backends.cudnn.benchmark = True
    model = build_model().to(memory_format=torch.channels_last).train(train)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    images = torch.randn(BATCH, 3, SIZE, SIZE, device=DEVICE).contiguous(memory_format=torch.channels_last)
    labels, groups = (torch.arange(BATCH, device=DEVICE) % count for count in (3, 6))
    for _ in range(steps + 1):
        with torch.set_grad_enabled(train), autocast(DEVICE, precision):
            z = model.forward_head(model.forward_features(images), pre_logits=True)
        if train:
            plain.compute_loss(model, z.float(), labels, groups).backward()
            optimiser.step()
            optimiser.zero_grad()
        yield


def run_our_trainer(data: str, prepared: Prepared, rows: int, *flags: str) -> tuple[pd.Series, float]:
    """Train on `rows` training rows, and return the run's last epoch's history, and its peak memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        split, out = Path(folder, "split.csv"), Path(folder, "run")
        sizes = {"train": rows, "validation": BATCH, "test": BATCH}
        parts = [prepared.rows[prepared.rows["split"] == name].head(size) for name, size in sizes.items()]
        pd.concat(parts)[["id", "split"]].to_csv(split, index=False)
        command = [sys.executable, "-m", "fairdisco_hub.train", "--data", data, "--out", str(out)]
        # Or the run would leave out listed rows that have a copy in another split.
        command += ["--split", str(split), "--no-find-duplicates"]
        process = subprocess.Popen([*command, "--no-pretrained", *flags], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The training run failed.")
        return pd.read_csv(out / "history.csv").iloc[-1], usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--steps", type=int, default=5, help="timed steps of each loop")
    arguments = parser.parse_args()
    data, steps, precision = arguments.data, arguments.steps, fastest_precision(DEVICE)
    prepared = prepare(data, DataOptions(**plain.ROWS), Framing(SIZE))
    print(f"{prepared.info.name} on {DEVICE}, {torch.get_num_threads()} threads; images a second")

    # The trainer first, because a child's peak memory counts its parent's at the time of the fork.
    tiny = ["--backbone", "test_resnet", "--epochs", "1"]
    sizes = [prepared.info.sizes["train"] // 10, prepared.info.sizes["train"]]
    peaks = [run_our_trainer(data, prepared, rows, *tiny)[1] for rows in sizes]
    ours = {
        kind: run_our_trainer(data, prepared, steps * BATCH, "--epochs", "2", "--precision", kind)
        for kind in dict.fromkeys([precision, "fp32"])
    }
    speed = {kind: epoch["images_per_second"] for kind, (epoch, _) in ours.items()}
    bare, baseline = (
        measure_rate(take_bare_steps(precision, steps, train=True)),
        time_plain_loop(prepared, steps),
    )

    def compare(title: str, one: float, against: str, other: float) -> None:
        print(f"{title:32}{one:9.1f}  {against:24}{other:9.1f}  ratio {one / other:.2f}", flush=True)

    compare(f"Our trainer, {precision}", speed[precision], "the bare step", bare)
    for kind in speed:
        compare(f"Our trainer, {kind}", speed[kind], "the plain loop", baseline)

    batches = in_batches(np.random.default_rng(0).integers(len(prepared.rows), size=100 * BATCH), BATCH)
    model, threads = build_model().to(memory_format=torch.channels_last), torch.get_num_threads()
    predicted = measure_rate(
        model.probabilities(prepared.read(at), None, precision) for at in batches[: 2 * steps + 1]
    )
    forward = measure_rate(take_bare_steps(precision, 2 * steps, train=False))
    compare(f"Prediction, {precision}", predicted, "the bare forward pass", forward)

    torch.set_num_threads(1)
    feed = Feed(prepared.read, len(prepared.rows), model.framing.shape, torch.uint8, torch.device("cpu"))
    decoded = measure_rate(plain.make_loader(plain.Photographs(prepared, "train", SIZE), 10, workers=0))
    compare(
        "Batches from the cache, one core", measure_rate(feed.batches(batches)), "the plain loader", decoded
    )
    torch.set_num_threads(threads)

    print(f"20 epochs of 12,809 images at that rate: {PAPER_IMAGES / speed[precision]:,.0f} s")
    print("Peak memory:", ", ".join(f"{peak:.2f} GB in {kind}" for kind, (_, peak) in ours.items()))
    print(
        "With a tiny backbone:",
        ", ".join(f"{p:.2f} GB on {n:,} rows" for p, n in zip(peaks, sizes, strict=True)),
    )


if __name__ == "__main__":
    main()
