"""The ways to classify a photograph, each in a process of its own that stays started between rounds."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import psutil

SMALL_MODEL = str(Path(__file__).parents[2] / "model_cards/fairdisco-dinov2-small")
Classify = Callable[[list[str]], list[dict[str, Any]]]


class Way:
    """`kind` is predict, pipeline or bare. The process is started, and asked about `first`."""

    def __init__(self, kind: str, model: str | Path, precision: str, batch: int, first: str) -> None:
        started = time.perf_counter()
        command = [sys.executable, __file__, kind, str(model), precision, str(batch)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.classify([first])
        self.seconds_to_first_answer = time.perf_counter() - started

    def classify(self, files: list[str]) -> tuple[float, list[dict[str, Any]]]:
        """Give the photographs a second, and the answers of `predict`."""
        assert self.process.stdout
        print(json.dumps(files), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            sys.exit(f"This stopped: {self.process.args!r}")
        seconds, answers = json.loads(line)
        return len(files) / seconds, answers

    def measure_megabytes(self) -> tuple[float, float]:
        """Give the memory that the process holds now, and the most that it has held. This needs Linux."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        peak = 1024 * int(status.split("VmHWM:")[1].split()[0])
        return psutil.Process(self.process.pid).memory_info().rss / 1e6, peak / 1e6

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


def list_photographs(folder: Path, count: int) -> list[str]:
    from fairdisco_hub.images.decoding import list_image_files

    return list(map(str, list_image_files(folder)[:count]))


def start_predict(model: str, precision: str, batch: int) -> Classify:
    from fairdisco_hub.models.opening import open_model

    opened = open_model(model, None, "cpu")
    return lambda files: opened.assess(files, precision=precision, batch_size=batch)


def start_pipeline(model: str, precision: str, batch: int) -> Classify:
    from transformers import pipeline

    dtype = {"fp32": "float32", "bf16": "bfloat16"}[precision]
    opened = pipeline("image-classification", model=model, device="cpu", dtype=dtype)

    def classify(files: list[str]) -> list[dict[str, Any]]:
        opened(files, batch_size=batch)
        return []

    return classify


def start_bare(model: str, precision: str, batch: int) -> Classify:
    """The network alone, on a batch that is already in place."""
    import torch

    from fairdisco_hub import FairDisCo
    from fairdisco_hub.models.precision import autocast

    network = FairDisCo.from_pretrained(model)
    size = network.spec.image_size
    pixels = torch.randn(batch, 3, size, size).contiguous(memory_format=torch.channels_last)

    def classify(files: list[str]) -> list[dict[str, Any]]:
        with torch.no_grad(), autocast(network.device, precision):
            for start in range(0, len(files), batch):
                network(pixels[: len(files) - start])
        return []

    return classify


def answer_requests(kind: str, model: str, precision: str, batch: str) -> None:
    start = {"predict": start_predict, "pipeline": start_pipeline, "bare": start_bare}[kind]
    classify = start(model, precision, int(batch))
    for line in sys.stdin:
        started = time.perf_counter()
        answers = classify(json.loads(line))
        print(json.dumps([time.perf_counter() - started, answers]), flush=True)


if __name__ == "__main__":
    answer_requests(*sys.argv[1:])
