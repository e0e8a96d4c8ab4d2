"""Whether a model flags a cancer at the end of a long frame as it does in the middle.

    python benchmark/studies/long_frames.py MODEL DATA [--count 40]

Each malignant photograph that the model did not train on is cropped square and laid in a frame of 2:1. The
rest of the frame has the median colour of the square's border. The ends are taken in turn: left, right, top
and bottom.
"""

import argparse

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from fairdisco_hub import FairDisCo
from fairdisco_hub.data.dataset import prepare
from fairdisco_hub.data.overlap import find_trained_on
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables.diagnoses import MALIGNANT_KINDS

SIDE = 256


def lay_in_frame(photograph: Image.Image, place: float, *, upright: bool) -> Image.Image:
    """`place` runs from 0 at one end of the frame to 1 at the other."""
    square = ImageOps.fit(photograph, (SIDE, SIDE))
    pixels = np.asarray(square)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    colour, offset = tuple(np.median(border, axis=0).astype(int).tolist()), round(place * SIDE)
    frame = Image.new("RGB", (SIDE, 2 * SIDE) if upright else (2 * SIDE, SIDE), colour)
    frame.paste(square, (0, offset) if upright else (offset, 0))
    return frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--count", type=int, default=40, help="the most photographs")
    asked = parser.parse_args()
    model = FairDisCo.from_pretrained(asked.model)
    prepared = prepare(asked.data, DataOptions(protocol="all"), model.framing)
    rows = prepared.rows
    wanted = rows.get("diagnosis", rows["label"]).isin([*MALIGNANT_KINDS, "malignant"]).to_numpy()
    if hashes := model.attachments.training_hashes:
        wanted = wanted & ~find_trained_on(hashes, prepared)
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(wanted))[: asked.count]
    if not len(chosen):
        parser.error("the data has no malignant photograph that the model did not train on")
    photographs = [decode(prepared.paths[position]) for position in chosen]
    verdicts = {}
    for where in ("middle", "end"):
        frames = [
            lay_in_frame(one, 0.5 if where == "middle" else turn % 2, upright=turn % 4 > 1)
            for turn, one in enumerate(photographs)
        ]
        verdicts[where] = pd.Series([answer["verdict"] for answer in model.assess(frames)]).value_counts()
    print(f"{len(chosen)} malignant photographs of {prepared.info.name}")
    print(pd.DataFrame(verdicts).fillna(0).astype(int))


if __name__ == "__main__":
    main()
