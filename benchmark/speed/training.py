"""Our trainer beside a plain loop and the bare model step: FairDisCo, ResNet-18, 224 pixels, batch 64.

    python benchmark/speed/training.py DATA [--against COMMIT]

The trainers and the bare step take turns, and each keeps its best round.
Weights are random, which changes no timing. On a GPU, give `synthetic:n=18300 --steps 200`.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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
PRECISION = fastest_precision(DEVICE)
ROOT = Path(__file__).parents[2]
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


def run_trainer(
    data: str, prepared: Prepared, rows: int, *flags: str, checkout: Path | None = None
) -> tuple[float, float]:
    """Train on `rows` training rows, and give the last epoch's images a second, and the peak memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        split, out = Path(folder, "split.csv"), Path(folder, "run")
        sizes = {"train": rows, "validation": BATCH, "test": BATCH}
        parts = [prepared.rows[prepared.rows["split"] == name].head(size) for name, size in sizes.items()]
        pd.concat(parts)[["id", "split"]].to_csv(split, index=False)
        command = [sys.executable, "-P", "-m", "fairdisco_hub.train", "--data", data, "--out", str(out)]
        command += ["--split", str(split), "--no-pretrained", *flags]
        environment = dict(os.environ)
        if checkout:
            environment |= {"PYTHONPATH": str(checkout), "FAIRDISCO_CACHE": str(checkout / "cache")}
        else:  # Or the run would leave out listed rows that have a copy in another split.
            command.append("--no-find-duplicates")
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The training run failed.")
        return pd.read_csv(out / "history.csv")["images_per_second"].iloc[-1], usage.ru_maxrss * 1024 / 1e9


def run_apart(measure: Callable[..., float], *arguments: object) -> float:
    """Keep this process small, since a child's peak memory counts its parent's at the time of the fork."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def time_bare_steps(precision: str, steps: int) -> float:
    return measure_rate(take_bare_steps(precision, steps, train=True))


def print_ratio(title: str, one: float, against: str, other: float) -> None:
    print(f"{title:34}{one:9.1f}  {against:24}{other:9.1f}  ratio {one / other:.2f}", flush=True)


def compare_with_steps(asked: argparse.Namespace, prepared: Prepared) -> float:
    """Time the trainer, an earlier commit's and the bare step in turn, and give the trainer's best rate."""
    flags = ("--epochs", "2", "--precision", PRECISION)
    train = partial(run_trainer, asked.data, prepared, asked.steps * BATCH, *flags)
    runs, bare, earlier = [], [], []
    with tempfile.TemporaryDirectory() as checkout:
        if asked.against:
            archive = subprocess.check_output(["git", "archive", asked.against, "fairdisco_hub"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        for _ in range(asked.rounds):
            runs.append(train())
            bare.append(run_apart(time_bare_steps, PRECISION, asked.steps))
            earlier += [train(checkout=Path(checkout))[0]] if asked.against else []
    ours, peak = np.max(runs, axis=0)
    print_ratio(f"Our trainer, {PRECISION}", ours, "the bare step", max(bare))
    trainers = {"Our trainer": ours}
    if earlier:
        trainers[asked.against] = max(earlier)
        print_ratio(f"Our trainer, {PRECISION}", ours, asked.against, max(earlier))
    print(
        "By round:", *(np.round(rates, 1) for rates in ([rate for rate, _ in runs], bare, earlier) if rates)
    )
    in_fp32 = run_apart(time_bare_steps, "fp32", asked.steps)
    for name, rate in trainers.items():
        print_ratio(f"{name}, {PRECISION}", rate, "the bare step in fp32", in_fp32)
    print(f"20 epochs of 12,809 images at our rate: {PAPER_IMAGES / ours:,.0f} s")
    print(f"Peak memory in {PRECISION}: {peak:.2f} GB", flush=True)
    return float(ours)


def compare_with_plain_loop(asked: argparse.Namespace, prepared: Prepared, fastest: float) -> None:
    ours, peak = run_trainer(
        asked.data, prepared, asked.steps * BATCH, "--epochs", "2", "--precision", "fp32"
    )
    print(f"Peak memory in fp32: {peak:.2f} GB")
    sizes = [prepared.info.sizes["train"] // 10, prepared.info.sizes["train"]]
    for rows in sizes:
        _, peak = run_trainer(asked.data, prepared, rows, "--backbone", "test_resnet", "--epochs", "1")
        print(f"Peak memory with a tiny backbone, on {rows:,} rows: {peak:.2f} GB", flush=True)
    baseline = time_plain_loop(prepared, asked.steps)
    for precision, rate in {PRECISION: fastest, "fp32": ours}.items():
        print_ratio(f"Our trainer, {precision}", rate, "the plain loop", baseline)


def compare_reading(prepared: Prepared, steps: int) -> None:
    batches = in_batches(np.random.default_rng(0).integers(len(prepared.rows), size=100 * BATCH), BATCH)
    model = build_model().to(memory_format=torch.channels_last)
    predicted = measure_rate(
        model.probabilities(prepared.read(at), None, PRECISION) for at in batches[: 2 * steps + 1]
    )
    forward = measure_rate(take_bare_steps(PRECISION, 2 * steps, train=False))
    print_ratio(f"Prediction, {PRECISION}", predicted, "the bare forward pass", forward)
    torch.set_num_threads(1)
    feed = Feed(prepared.read, len(prepared.rows), model.framing.shape, torch.uint8, torch.device("cpu"))
    decoded = measure_rate(plain.make_loader(plain.Photographs(prepared, "train", SIZE), 10, workers=0))
    cached = measure_rate(feed.batches(batches))
    print_ratio("Batches from the cache, one core", cached, "the plain loader", decoded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--steps", type=int, default=5, help="timed steps of each loop")
    parser.add_argument("--rounds", type=int, default=2, help="turns of the trainers and the bare step")
    parser.add_argument("--against", metavar="COMMIT", help="also time the trainer of this earlier commit")
    asked = parser.parse_args()
    prepared = prepare(asked.data, DataOptions(**plain.ROWS), Framing(SIZE))
    print(f"{prepared.info.name} on {DEVICE}, {torch.get_num_threads()} threads; images a second")
    compare_with_plain_loop(asked, prepared, compare_with_steps(asked, prepared))
    compare_reading(prepared, asked.steps)


if __name__ == "__main__":
    main()
