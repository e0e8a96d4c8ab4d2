"""How often a model gives no answer for unseen skin photographs, by dataset and band, and for other pictures.

    python benchmark/studies/unfamiliar.py MODEL [--data DATA... [--split NAMES]] [--elsewhere CLINIC...]
                                           [--other FOLDER]

With --data, the test rows of fold 0 are scored, so give a run of fold 0 and the data and split that it had.
Each subfolder of --other is a kind of picture that shows no skin, such as animals or documents.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairdisco_hub import FairDisCo
from fairdisco_hub.data.combine import prepare_several
from fairdisco_hub.data.dataset import Prepared, prepare
from fairdisco_hub.images.decoding import list_image_files
from fairdisco_hub.models.features import cache_features, cut_before_classifier
from fairdisco_hub.records.settings import DataOptions
from fairdisco_hub.tables.groups import Banding


def find_refused(model: FairDisCo, paths: list[Path] | list[str], precision: str) -> list[bool]:
    """Ask the check itself, so that one which `assess` does not trust is measured too."""
    check = model.familiarity
    assert check

    def compute(squares: np.ndarray, codes: np.ndarray | None) -> np.ndarray:
        return check.is_unfamiliar(model._outputs(squares, codes, precision).z)

    return list(map(bool, model._each(compute, paths, [None] * len(paths), batch_size=16)))


def count_refused(refused: list[bool], parts: Iterable[str]) -> pd.DataFrame:
    counts = pd.Series(refused).groupby(list(parts)).agg(["sum", "count"])
    counts.loc["all"] = counts.sum()
    return counts.assign(share=(counts["sum"] / counts["count"]).round(3)).rename(
        columns={"sum": "no answer"}
    )


def count_by_band(model: FairDisCo, prepared: Prepared, precision: str) -> pd.DataFrame:
    tested = np.flatnonzero(prepared.rows["split"] == "test")
    banding = Banding(prepared.info.scale, prepared.info.attribute, {})
    bands = prepared.rows["group"].iloc[tested].map(banding.band_of, na_action="ignore")
    if model.spec.standardise and model.familiarity:  # Its check reads the frozen features, which are cached.
        contents, cut = prepared.rows["content"].tolist(), cut_before_classifier(model)
        pooled = cache_features(model, prepared.cache, contents, tested, cut, precision).read(tested)
        refused = model.familiarity.is_unfamiliar(
            model.heads.standardiser(torch.from_numpy(pooled)).numpy()
        ).tolist()
    else:
        refused = find_refused(model, [prepared.paths[position] for position in tested], precision)
    return count_refused(refused, bands.fillna("unknown"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--data", action="append", default=[])
    parser.add_argument("--split")
    parser.add_argument("--elsewhere", action="append", default=[], help="a dataset that it never saw")
    parser.add_argument("--other", type=Path, help="a folder of pictures that show no skin")
    parser.add_argument("--precision", default="fp32")
    asked = parser.parse_args()
    model = FairDisCo.from_pretrained(asked.model)
    if model.familiarity is None:
        parser.error("the model has no check for unfamiliar pictures")
    if not model._probe_familiarity():
        print("Its check passes a sample picture, so `assess` does not use it. If it did:")
    if asked.other:
        files = list_image_files(asked.other)
        refused = find_refused(model, files, asked.precision)
        print(f"\nNo skin\n{count_refused(refused, (file.parent.name for file in files))}")
        passed = [file.name for file, one in zip(files, refused, strict=True) if not one]
        print("Passed:", ", ".join(passed) or "none", flush=True)
    sets = []
    if asked.data:
        together = prepare_several(asked.data, DataOptions(split=asked.split), model.framing)
        sets += together.parts or [together]
    sets += [prepare(data, DataOptions(protocol="all"), model.framing) for data in asked.elsewhere]
    for prepared in sets:
        print(f"\n{prepared.info.name}\n{count_by_band(model, prepared, asked.precision)}", flush=True)


if __name__ == "__main__":
    main()
