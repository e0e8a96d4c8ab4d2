"""Saliency maps as files, one for each photograph."""

from pathlib import Path
from typing import Any

import numpy as np

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import check_output
from fairdisco_hub.images.overlay import OVERLAY_MARK, overlay_png
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.predictor import Assess
from fairdisco_hub.models.saliency import saliency_maps


def overlay_paths(images: list[Path], folder: Path) -> dict[Path, Path]:
    """Where each image's map goes. Two photographs of one name get a file each."""
    paths: dict[Path, Path] = {}
    taken: set[str] = set()
    for image in dict.fromkeys(images):
        name, number = image.stem, 1
        while name.casefold() in taken:  # Some disks ignore case.
            number += 1
            name = f"{image.stem}-{number}"
        taken.add(name.casefold())
        paths[image] = folder / f"{name}.saliency.png"
    inputs = {image.resolve() for image in paths}
    for path in paths.values():
        if path.resolve() in inputs:
            raise FairDiscoError(
                f"{path} is an input, and would be replaced. Give --saliency a folder of its own."
            )
        check_output(path, OVERLAY_MARK)
    return paths


def with_overlays(model: FairDisCo, assess: Assess) -> Assess:
    """`assess`, adding to each answer a PNG under `saliency`, for the most probable class."""

    def compute(squares: np.ndarray, codes: np.ndarray | None) -> list[dict[str, Any]]:
        views, maps = model.framing.centre(squares), saliency_maps(model, squares, codes, None)
        return [
            one | {"saliency": overlay_png(view, saliency, one["label"])}
            for one, view, saliency in zip(assess(squares, codes), views, maps, strict=True)
        ]

    return compute
