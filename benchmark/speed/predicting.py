"""`fairdisco predict` from a model's folder and from its ONNX file, beside transformers' pipeline.

    python benchmark/speed/predicting.py PHOTOGRAPHS [--model FOLDER] [--count N]

Each time is that of a whole process, and the best of several rounds.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fairdisco_hub.images.decoding import list_image_files

OURS = [sys.executable, "-c", "from fairdisco_hub.cli.app import main; main()"]
PIPELINE = """
import sys
from pathlib import Path
from transformers import pipeline
model, batch, folder = sys.argv[1:]
files = sorted(map(str, Path(folder).iterdir()))
pipeline("image-classification", model=model, device="cpu")(files, batch_size=int(batch))
"""
SHIPPED = Path(__file__).parents[2] / "model_cards/fairdisco-dinov2-small"


def time_command(command: list[object]) -> tuple[float, bytes]:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED)
    parser.add_argument("--count", type=int, default=200, help="photographs in the folder")
    parser.add_argument("--rounds", type=int, default=2)
    asked = parser.parse_args()
    files = list_image_files(asked.photographs)[: asked.count]
    with tempfile.TemporaryDirectory() as scratch:
        one, many, exported = (Path(scratch, name) for name in ("one", "many", "model.onnx"))
        for folder, chosen in ((one, files[:1]), (many, files)):
            folder.mkdir()
            for file in chosen:
                shutil.copy(file, folder)
        time_command([*OURS, "export", asked.model, "--out", exported])
        predict, pipeline = [*OURS, "predict", "--json"], [sys.executable, "-c", PIPELINE]
        ways: dict[str, list[object]] = {
            "predict, ONNX": [*predict, exported],
            "predict, PyTorch": [*predict, "--device=cpu", asked.model],
            "pipeline, one at a time": [*pipeline, asked.model, 1],
            "pipeline, in batches of 8": [*pipeline, asked.model, 8],
        }
        print(f"| | One photograph, s | {len(files)} photographs, s | Photographs a second, once started |")
        print("|---|---|---|---|")
        answers = []
        for name, command in ways.items():
            (first, _), (whole, printed) = (
                min(time_command([*command, folder]) for _ in range(asked.rounds)) for folder in (one, many)
            )
            print(
                f"| {name} | {first:.1f} | {whole:.1f} | {(len(files) - 1) / (whole - first):.1f} |",
                flush=True,
            )
            if printed:
                answers.append(
                    [value for item in json.loads(printed) for value in item["probabilities"].values()]
                )
    difference = max(abs(a - b) for a, b in zip(*answers, strict=True))
    print(f"\nThe two ways of predict differ by at most {difference:.1g} in a probability.")


if __name__ == "__main__":
    main()
