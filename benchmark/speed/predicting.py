"""`predict` in PyTorch and from each ONNX file, beside transformers' pipeline and the bare forward pass.

    python benchmark/speed/predicting.py PHOTOGRAPHS [--model MODEL] [--count N]

The ways take turns on the CPU, round after round. A rate is the median of its rounds, and a ratio is the
median of the rounds' ratios. The pipeline and the bare pass count at their faster batch size.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from ways import SMALL_MODEL, Way, list_photographs

from fairdisco_hub.models import storage
from fairdisco_hub.models.precision import fastest_precision

COMMAND = [sys.executable, "-c", "from fairdisco_hub.cli.app import main; main()"]
DEFAULT_BATCH = 32


class Plan(NamedTuple):
    kind: str
    model: str | Path
    precision: str
    batch: int = DEFAULT_BATCH


def plan_ways(model: str, exports: Path) -> dict[str, Plan]:
    precisions = dict.fromkeys(["fp32", fastest_precision(torch.device("cpu"))])
    plans = {f"predict, PyTorch, {one}": Plan("predict", model, one) for one in precisions}
    for precision in ("fp32", "fp16", "int8"):
        if not (path := exports / f"{Path(model).name}.{precision}.onnx").exists():
            export = [*COMMAND, "export", model, "--out", str(path), "--precision", precision]
            subprocess.run(export, check=True, stdout=sys.stderr)
        plans[f"predict, ONNX, {precision}"] = Plan("predict", path, "fp32")
    if storage.read_spec(storage.locate(model)[0]).stock_form:  # transformers loads no other.
        for precision in precisions:
            for batch in (1, 8):
                plans[f"pipeline, {precision}, batches of {batch}"] = Plan(
                    "pipeline", model, precision, batch
                )
    return plans | {f"bare pass, fp32, batches of {n}": Plan("bare", model, "fp32", n) for n in (2, 8)}


def format_ratio(rates: dict[str, list[float]], plans: dict[str, Plan], name: str, kind: str) -> str:
    """Set a way of ours against the fastest way of `kind` in its precision; an ONNX file, against fp32."""
    own = plans[name]
    rivals = [
        rates[one] for one, plan in plans.items() if (plan.kind, plan.precision) == (kind, own.precision)
    ]
    if own.kind != "predict" or not rivals:
        return ""
    return f"{np.median(np.divide(rates[name], max(rivals, key=np.median))):.2f}"


def list_probabilities(answers: list[dict[str, Any]]) -> np.ndarray:
    return np.array([list(answer["probabilities"].values()) for answer in answers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--count", type=int, default=64, help="photographs in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--exports", type=Path, help="a folder that keeps the ONNX files for the next run")
    asked = parser.parse_args()
    files = list_photographs(asked.photographs, asked.count)
    with ExitStack() as stack:
        plans = plan_ways(
            asked.model, asked.exports or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        )
        ways = {name: stack.enter_context(Way(*plan, files[0])) for name, plan in plans.items()}
        rates: dict[str, list[float]] = {name: [] for name in ways}
        answers = {}
        for _ in range(asked.rounds):
            for name, way in ways.items():
                rate, answers[name] = way.classify(files)
                rates[name].append(rate)
        print(f"{Path(asked.model).name}, {len(files)} photographs, {torch.get_num_threads()} threads\n")
        print(
            "| | A second | Against the pipeline | Against the bare pass | First answer, s | MB | Peak MB |"
        )
        print("|---|---|---|---|---|---|---|")
        for name, way in ways.items():
            cells = [name, f"{np.median(rates[name]):.1f}"]
            cells += [format_ratio(rates, plans, name, kind) for kind in ("pipeline", "bare")]
            cells += [f"{way.seconds_to_first_answer:.1f}", *(f"{n:,.0f}" for n in way.measure_megabytes())]
            print("|", " | ".join(cells), "|")
    print()
    exact = list_probabilities(answers["predict, PyTorch, fp32"])
    for name in ways:
        notes = ["rounds of " + ", ".join(f"{rate:.1f}" for rate in rates[name])]
        if answers[name]:
            difference = np.abs(list_probabilities(answers[name]) - exact).max()
            notes.append(f"probabilities within {difference:.1g} of PyTorch's in fp32")
        print(f"{name}: {'; '.join(notes)}")


if __name__ == "__main__":
    main()
