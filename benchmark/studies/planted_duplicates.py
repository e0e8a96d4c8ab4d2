"""How many planted copies `--find-duplicates` finds among real photographs, and what else it pairs.

    python benchmark/studies/planted_duplicates.py DATA [--copies 100] [--seed 1]

Each kind of copy is made from its own random photographs. A copy counts as found only if it is paired with
its own original. The search's thresholds were chosen with seed 0; other seeds measure them.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from fairdisco_hub.data.protocols import find_clusters
from fairdisco_hub.data.sources.opening import open_source
from fairdisco_hub.duplicates.by_embedding import find_duplicates
from fairdisco_hub.images.decoding import decode
from fairdisco_hub.records.settings import DataOptions

Change = Callable[[Image.Image, np.random.Generator], Image.Image]
Pairs = set[frozenset[str]]


def rescale(image: Image.Image, random: np.random.Generator) -> Image.Image:
    factor = random.uniform(0.5, 0.75)
    return image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.LANCZOS)


def crop(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Cut off a fifth of the width and of the height, at a random place, so that 64% of the area stays."""
    left, top = random.uniform(0, 0.2, 2) * image.size
    return image.crop((left, top, left + 0.8 * image.width, top + 0.8 * image.height))


def mirror(image: Image.Image, _: np.random.Generator) -> Image.Image:
    return ImageOps.mirror(image)


# The changes of each kind of copy, and the JPEG quality that it is saved with.
KINDS: dict[str, tuple[list[Change], int]] = {
    "rescaled": ([rescale], 90),
    "recompressed": ([], 40),
    "cropped": ([crop], 90),
    "mirrored": ([mirror], 90),
    "all four at once": ([crop, rescale, mirror], 40),
}


def plant(photographs: pd.DataFrame, folder: Path, copies: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    planted = photographs.iloc[random.choice(len(photographs), copies * len(KINDS), replace=False)]
    planted = planted.assign(original=planted["id"], kind=np.repeat(list(KINDS), copies))
    paths = [folder / f"{number}.jpg" for number in range(len(planted))]
    for original, kind, path in zip(planted["path"], planted["kind"], paths, strict=True):
        image = decode(original)
        changes, quality = KINDS[kind]
        for change in changes:
            image = change(image, random)
        image.save(path, quality=quality)
    return planted.assign(id="copy of " + planted["id"], path=paths)


def as_sets(pairs: pd.DataFrame) -> Pairs:
    return set(map(frozenset, zip(pairs["a"], pairs["b"], strict=True)))


def measure(pairs: pd.DataFrame, planted: pd.DataFrame, reference: Pairs | None) -> dict[str, object]:
    found = as_sets(pairs)
    hit = [frozenset(pair) in found for pair in zip(planted["id"], planted["original"], strict=True)]
    figures = (
        pd.Series(hit).groupby(planted["kind"].to_numpy(), sort=False).mean().map("{:.0%}".format).to_dict()
    )
    others = {pair for pair in found if not pair & set(planted["id"])}
    figures["other pairs with a copy"] = len(found) - len(others) - sum(hit)
    figures["pairs among the photographs"] = len(others)
    ids = sorted(set().union(*others))
    figures["their images"] = len(ids)
    figures["largest cluster"] = (
        pd.Series(find_clusters(ids, [(a, b) for a, b in others])).value_counts().max()
    )
    if reference is not None:
        figures[f"also among the folder's {len(reference)} pairs"] = len(others & reference)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--copies", type=int, default=100, help="of each kind")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    source = open_source(arguments.data, DataOptions())
    photographs = source.rows[source.rows["path"].notna()].sort_values("id")
    reference = as_sets(pd.read_csv(source.duplicates, dtype=str)) if source.duplicates else None
    with tempfile.TemporaryDirectory() as folder:
        planted = plant(photographs, Path(folder), arguments.copies, arguments.seed)
        rows = pd.concat([photographs, planted], ignore_index=True)
        figures = measure(find_duplicates(rows), planted, reference)
    print(f"{len(photographs):,} photographs of {source.about.name}, {arguments.copies} copies of each kind")
    print(pd.Series(figures).to_string())


if __name__ == "__main__":
    main()
