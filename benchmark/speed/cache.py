"""Checking and caching images: how time and memory grow, what cores add, and what a second run costs.

    python benchmark/speed/cache.py [IMAGES]

The images are generated JPEGs of 640 x 480. Each case runs in a process of its own, on Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.records.settings import DataOptions


class Square:
    key = "benchmark-256"
    shape = (256, 256, 3)
    decoded = 0

    def __call__(self, image: Image.Image) -> np.ndarray:
        self.decoded += 1
        return np.asarray(image.resize((256, 256), Image.Resampling.BILINEAR))


def write_dataset(folder: Path, count: int) -> Path:
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(count):
        # Each is another picture, since copies of one would all stay on one side of the split.
        coarse = Image.fromarray(random.integers(0, 256, (60, 80, 3), dtype=np.uint8))
        coarse.resize((640, 480), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
    lines = [f"{number}.jpg,{number % 3},{number // 3 % 6 + 1}" for number in range(count)]
    (folder / "table.csv").write_text("\n".join(["image,label,skin_type", *lines]))
    return folder


def measure(folder: Path, cores: int) -> dict[str, float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    scaler, start = Square(), time.perf_counter()
    prepared = prepare(folder, DataOptions(), scaler)
    seconds, start = time.perf_counter() - start, time.perf_counter()
    batch = np.empty((64, *scaler.shape), dtype=np.uint8)
    order = np.random.default_rng(0).permutation(len(prepared.rows))
    for first in range(0, len(order), len(batch)):
        prepared.read(order[first : first + len(batch)], batch)
    reads = len(order) / (time.perf_counter() - start)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return {"seconds": seconds, "decoded": scaler.decoded, "peak": peak, "reads": reads}


def measure_apart(folder: Path, cache: Path, cores: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--measure", str(folder), str(cores)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"FAIRDISCO_CACHE": str(cache)}))


def main(count: int) -> None:
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        few, many = write_dataset(root / "few", count), write_dataset(root / "many", 10 * count)
        cases = {
            f"{count:,} images, one core": measure_apart(few, root / "a", 1),
            f"{count:,} images, {cores} cores": measure_apart(few, root / "b", cores),
            f"{10 * count:,} images, {cores} cores": measure_apart(many, root / "c", cores),
            "the same again": measure_apart(many, root / "c", cores),
        }
    print(f"{'':26}{'Seconds':>9}{'Decoded':>9}{'Peak MiB':>10}{'Reads a second':>16}")
    for case, got in cases.items():
        print(f"{case:26}{got['seconds']:9.2f}{got['decoded']:9,}{got['peak']:10.0f}{got['reads']:16,.0f}")
    single, small, large, again = cases.values()
    print(f"Ten times the images: {large['seconds'] / small['seconds']:.1f} times the time")
    print(f"Ten times the images: {large['peak'] / small['peak']:.2f} times the memory")
    print(f"{cores} cores against one: {single['seconds'] / small['seconds']:.1f} times as fast")
    print(f"A second run: {large['seconds'] / again['seconds']:.0f} times as fast as the first")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(Path(sys.argv[2]), int(sys.argv[3]))))
    else:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 600)
