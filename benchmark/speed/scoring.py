"""Scoring against the bare forward pass, memory against the number of models, and a board against the demo.

python benchmark/speed/scoring.py [--no-demo]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairdisco_hub import FairDisCo, audit
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.models.precision import autocast, choose_device, fastest_precision, memory_format
from fairdisco_hub.records.outcomes import write_outcomes
from fairdisco_hub.records.result import Record, read_record, write_record
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.scoring.checkpoint import load_checkpoint
from fairdisco_hub.scoring.inference import Compute, score_split

CLASSES = ["benign", "malignant", "non-neoplastic"]
BATCH, IMAGES, ROUNDS = 32, 96, 3
MODELS, ENTRIES, BOARD_ROWS = 8, 50, 5_489
COMMAND = [sys.executable, "-c", "from fairdisco_hub.cli.app import main; main()"]
# From inside, because a child's ru_maxrss starts at that of the process that forked it.
PEAKS = """
import re, sys
from pathlib import Path
from fairdisco_hub import run_benchmark
out, *models = sys.argv[1:]
results = run_benchmark(models, data="synthetic:n=32", protocol="all", out=out)
assert not any(result.error for result in results)
print(int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024)
"""


def time_call(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure_rates(model: Path, precision: str) -> tuple[float, float]:
    """Count images a second from the cache, and through the network alone."""
    checkpoint, device = load_checkpoint(model), choose_device()
    net = checkpoint.net
    assert net is not None
    prepared = prepare(f"synthetic:n={IMAGES}", DataOptions(protocol="all"), checkpoint.classifier.framing)
    batch = torch.randn(BATCH, 3, 224, 224, device=device).contiguous(memory_format=memory_format(device))

    def bare() -> None:
        with torch.no_grad(), autocast(device, precision):
            for _ in range(IMAGES // BATCH):
                logits = net(batch)
        logits.cpu()

    def scored() -> None:
        score_split(checkpoint, prepared, "test", Compute(str(device), precision, BATCH))

    best = np.min([(time_call(scored), time_call(bare)) for _ in range(ROUNDS)], axis=0)
    return IMAGES / best[0], IMAGES / best[1]


def measure_peak_mebibytes(models: list[Path], out: Path) -> float:
    return float(subprocess.check_output([sys.executable, "-c", PEAKS, out, *models]))


def write_made_up_records(like: Record, folder: Path) -> None:
    random = np.random.default_rng(0)
    labels, groups = random.choice(CLASSES, BOARD_ROWS), random.choice(list("123456"), BOARD_ROWS)
    rows = pd.DataFrame({"id": range(BOARD_ROWS), "label": labels, "group": groups})
    for entry, skill in enumerate(np.linspace(0.5, 0.8, ENTRIES)):
        said = np.where(random.random(BOARD_ROWS) < skill, labels, random.choice(CLASSES, BOARD_ROWS))
        figures = audit(labels=labels, predictions=said, groups=groups).audit
        path = folder / f"{entry}.json"
        write_outcomes(path, rows, list(said), CLASSES, list("123456"))
        write_record(like.model_copy(update={"name": f"entry {entry}", "audit": figures}), path)


def time_command(*arguments: object) -> float:
    return time_call(
        lambda: subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)
    )


def print_row(what: str, ours: str, against: str, ratio: str) -> None:
    print(f"{what:<44}{ours:>10}{against:>10}{ratio:>8}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--no-demo", action="store_true", help="do not run the demo, which takes about a minute"
    )
    with_demo = not parser.parse_args().no_demo
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = [folder / f"model-{index}" for index in range(MODELS)]
        for model in models:
            FairDisCo("resnet18", label_names=CLASSES).save_pretrained(model)

        print_row("ResNet-18, 224 pixels, synthetic images", "Measured", "Against", "Ratio")
        for precision in dict.fromkeys(["fp32", fastest_precision(choose_device())]):
            ours, bare = measure_rates(models[0], precision)
            what = f"Images a second, {precision}: scoring / bare"
            print_row(what, f"{ours:.1f}", f"{bare:.1f}", f"{ours / bare:.2f}")

        few, many = (
            measure_peak_mebibytes(models[:2], folder / "few"),
            measure_peak_mebibytes(models, folder / "many"),
        )
        print_row(f"Peak MiB: {MODELS} models / 2", f"{many:.0f}", f"{few:.0f}", f"{many / few:.2f}")

        write_made_up_records(read_record(next((folder / "few").glob("*.json"))), folder / "records")
        board = time_command("leaderboard", folder / "records", "--out", folder / "site")
        demo = time_command("demo", "--out", folder / "demo") if with_demo else float("nan")
        what = f"Seconds: board of {ENTRIES} entries / the demo"
        print_row(what, f"{board:.1f}", f"{demo:.1f}", f"{board / demo:.2f}")


if __name__ == "__main__":
    main()
