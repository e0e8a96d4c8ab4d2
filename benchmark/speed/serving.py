"""`fairdisco app` under many clients at once, beside `predict` on the same photographs.

    python benchmark/speed/serving.py PHOTOGRAPHS [--model MODEL_OR_ONNX] [--clients 16] [--seconds 60]

It starts the app on this computer, whose cores the clients share. `predict` is timed before and after, and
every answer is compared with its own for that photograph. A failure or a wrong answer exits with 1.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil
from ways import SMALL_MODEL, Way, list_photographs

ROUNDING = 1e-4
MEMORY_READINGS = 6
Case = tuple[bytes, dict[str, Any]]
"""A photograph, and the answer of `predict`."""


@contextmanager
def run_app(model: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-c", "from fairdisco_hub.cli.app import main; main()", "app", model]
    with subprocess.Popen([*command, "--device=cpu", "--json"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            printed = ""
            while not printed.rstrip().endswith("}"):
                printed += server.stdout.readline() or sys.exit("The app stopped.")
            yield urlsplit(json.loads(printed)["url"]).netloc, psutil.Process(server.pid)
        finally:
            server.terminate()


def is_same(answer: dict[str, Any], expected: dict[str, Any]) -> bool:
    errors = [
        abs(chance - expected["probabilities"][name]) for name, chance in answer["probabilities"].items()
    ]
    return answer["verdict"] == expected["verdict"] and max(errors) <= ROUNDING


def keep_asking(address: str, cases: list[Case], first: int, until: float) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    with closing(HTTPConnection(address, timeout=60)) as connection:
        for turn in count(first):
            if time.perf_counter() >= until:
                break
            photograph, expected = cases[turn % len(cases)]
            try:
                connection.request("POST", "/assess", photograph)
                response = connection.getresponse()
                body = response.read()
            except (OSError, HTTPException):
                outcomes["failed"] += 1
                connection.close()
                continue
            if response.status != HTTPStatus.OK:
                outcomes["failed"] += 1
            else:
                outcomes["right" if is_same(json.loads(body)[0], expected) else "wrong"] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--count", type=int, default=64, help="different photographs")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=60)
    asked = parser.parse_args()
    files = list_photographs(asked.photographs, asked.count)
    with Way("predict", asked.model, "fp32", 32, files[0]) as predict, run_app(asked.model) as (address, app):
        before, answers = predict.classify(files)
        cases = [(Path(file).read_bytes(), answer) for file, answer in zip(files, answers, strict=True)]
        started, memory = time.perf_counter(), []
        with ThreadPoolExecutor(asked.clients) as pool:
            clients = [
                pool.submit(keep_asking, address, cases, first, started + asked.seconds)
                for first in np.linspace(0, len(cases), asked.clients, endpoint=False, dtype=int).tolist()
            ]
            for _ in range(MEMORY_READINGS):
                time.sleep(asked.seconds / MEMORY_READINGS)
                memory.append(app.memory_info().rss / 1e6)
            outcomes = sum((client.result() for client in clients), Counter[str]())
        rate = outcomes["right"] / (time.perf_counter() - started)
        after, _ = predict.classify(files)
    print(
        f"{Path(asked.model).name}: {asked.clients} clients for {asked.seconds:g} s, {len(files)} photographs"
    )
    print(
        f"{outcomes.total():,} requests: {outcomes['failed']} failed, {outcomes['wrong']} got a wrong answer"
    )
    print(f"{rate:.1f} a second; predict {before:.1f} before and {after:.1f} after")
    print(f"Ratio: {rate / np.mean([before, after]):.2f}")
    print(f"MB, every {asked.seconds / MEMORY_READINGS:.3g} s:", ", ".join(f"{one:.0f}" for one in memory))
    sys.exit(outcomes["right"] < outcomes.total())


if __name__ == "__main__":
    main()
