"""Saliency maps as files, one for each photograph."""

from pathlib import Path
from typing import Any

import numpy as np

from fairdisco_hub.errors import FairDiscoError
from fairdisco_hub.files import check_output
from fairdisco_hub.images.overlay import OVERLAY_MARK, overlay_png
from fairdisco_hub.models.classifier import FairDisCo
from fairdisco_hub.models.predictor import Assess
from fairdisco_hub.models.saliency import class_position, saliency_maps
from fairdisco_hub.records.operating_point import OperatingPoint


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


def explained_class(answer: dict[str, Any], point: OperatingPoint | None) -> str:
    """What a map should speak for: the class that was flagged, or else the most probable."""
    if not (point and answer["above_threshold"]):
        return str(answer["label"])
    chances = answer["probabilities"]
    return str(max((list(chances)[output] for output in point.outputs), key=chances.__getitem__))


def with_overlays(model: FairDisCo, assess: Assess) -> Assess:
    """`assess`, adding to each answer a PNG under `saliency`."""
    point = model.operating_point

    def compute(squares: np.ndarray, codes: np.ndarray | None) -> list[dict[str, Any]]:
        answers, views = assess(squares, codes), model.framing.centre(squares)
        labels = np.array([explained_class(answer, point) for answer in answers])
        for label in map(str, np.unique(labels)):
            rows = np.flatnonzero(labels == label)
            own_codes = None if codes is None else codes[rows]
            maps = saliency_maps(model, squares[rows], own_codes, class_position(model, label))
            for row, saliency in zip(rows, maps, strict=True):
                answers[row]["saliency"] = overlay_png(views[row], saliency, label)
        return answers

    return compute
