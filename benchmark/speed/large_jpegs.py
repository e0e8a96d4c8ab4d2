"""`predict` on JPEG files of a phone's size, decoded at reduced size and at full size.

    python benchmark/speed/large_jpegs.py PHOTOGRAPHS [--model MODEL_OR_ONNX] [--count N]

The photographs are enlarged to 12 megapixels, so they have less fine detail than a phone's.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from predicting import list_probabilities
from ways import SMALL_MODEL, list_photographs

from fairdisco_hub.images.decoding import decode
from fairdisco_hub.models.opening import open_model

PHONE_SIZE = (4032, 3024)
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--count", type=int, default=32)
    asked = parser.parse_args()
    model = open_model(asked.model, None, "cpu")
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for number, source in enumerate(list_photographs(asked.photographs, asked.count)):
            files.append(Path(folder, f"{number}.jpg"))
            decode(source).resize(PHONE_SIZE, Image.Resampling.LANCZOS).save(files[-1], quality=92)
        # A PIL image is decoded at full size, in the threads that decode a file.
        inputs = {"reduced": lambda: files, "full": lambda: [Image.open(file) for file in files]}
        rates: dict[str, list[float]] = {size: [] for size in inputs}
        answers = {}
        for _ in range(ROUNDS):
            for size, list_inputs in inputs.items():
                started = time.perf_counter()
                answers[size] = model.assess(list_inputs())
                rates[size].append(len(files) / (time.perf_counter() - started))
    for size, rounds in rates.items():
        print(f"At {size} size: {np.median(rounds):.1f} photographs a second")
    print(f"Ratio: {np.median(np.divide(rates['reduced'], rates['full'])):.2f}")
    difference = np.abs(list_probabilities(answers["reduced"]) - list_probabilities(answers["full"])).max()
    changed = sum(one["verdict"] != other["verdict"] for one, other in zip(*answers.values(), strict=True))
    print(f"Probabilities within {difference:.1g}; {changed} of {len(files)} verdicts changed")


if __name__ == "__main__":
    main()
