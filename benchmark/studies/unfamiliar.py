"""How often a run's check calls unseen skin photographs unfamiliar, by dataset and group, and other pictures.

    python benchmark/studies/unfamiliar.py RUN --data DATA... [--split NAMES] [--elsewhere CLINIC]

The test rows of fold 0 are scored, so give a run of fold 0 and the data and split that it had.
"""

import argparse
import io
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_images

from fairdisco_hub import FairDisCo
from fairdisco_hub.data.combine import prepare_several
from fairdisco_hub.data.dataset import Prepared, prepare
from fairdisco_hub.records.settings import DataOptions


def other_pictures() -> Iterator[tuple[str, Image.Image]]:
    for colour in ("black", "white", "grey", "tan", "saddlebrown"):
        yield f"blank {colour}", Image.new("RGB", (256, 256), colour)
    yield "noise", Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 256, 3), dtype=np.uint8))
    chart, drawn = Figure(), io.BytesIO()
    chart.subplots().bar(list("abcd"), [3, 1, 4, 2])
    chart.savefig(drawn)
    yield "a chart", Image.open(drawn)
    yield from zip(("a building", "a flower"), map(Image.fromarray, load_sample_images().images), strict=True)


def flagged(model: FairDisCo, prepared: Prepared) -> pd.DataFrame:
    tested = np.flatnonzero(prepared.rows["split"] == "test")
    answers = model.assess([prepared.paths[position] for position in tested])
    groups = prepared.rows["group"].iloc[tested].fillna("unknown").to_numpy()
    counts = pd.Series([one["unfamiliar"] for one in answers]).groupby(groups).agg(["sum", "count"])
    counts.loc["all"] = counts.sum()
    return counts.assign(share=counts["sum"] / counts["count"]).rename(columns={"sum": "unfamiliar"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--data", action="append", required=True)
    parser.add_argument("--split")
    parser.add_argument("--elsewhere", help="a dataset that the run never saw")
    asked = parser.parse_args()
    model = FairDisCo.from_pretrained(asked.run)
    for name, picture in other_pictures():
        print(f"{name}: {'unfamiliar' if model.assess(picture)[0]['unfamiliar'] else 'passes'}")
    sets = [prepare_several(asked.data, DataOptions(split=asked.split), model.framing)]
    if asked.elsewhere:
        sets.append(prepare(asked.elsewhere, DataOptions(protocol="all"), model.framing))
    for prepared in sets:
        print(f"\n{prepared.info.name}\n{flagged(model, prepared).round(3)}", flush=True)


if __name__ == "__main__":
    main()
